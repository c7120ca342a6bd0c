import re

import pytest

from autoscaler.core.decide import decide
from autoscaler.core.goals.staffing import standing_workers
from autoscaler.core.model.observation import ENDLESS, JobFacts, Observation, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers
from autoscaler.core.plan import History
from autoscaler.policy import parse_policy
from autoscaler.simulator import Item, Settings, simulate
from autoscaler.simulator.arrivals.patterns import Pattern, generate
from tests.support.deciding import JOB, REPLICA_SET

NOW = 1e9
PATIENT = Settings(grace=7200)


def policy(kind="Deployment", wait="5m", queries="inFlight: b, throughput: c", extra=""):
    return parse_policy(
        f"target: {{kind: {kind}, name: a}}\nqueue: {{depth: a, {queries}}}\n"
        f"goal: {{maxWait: {wait}}}\nmax: 1000\n{extra}"
    )


def seen(at, depth, busy=0, throughput=0.0, size=None, job=None, **pods):
    size = busy if size is None else size
    workers = Workers(**{"running_since": (NOW - 3600,) * size} | pods)
    target = Target("u", JOB if job else REPLICA_SET, "a", size, workers, job or ENDLESS)
    return Observation(Reading(depth, NOW + at + 1, NOW + at, busy, throughput), (target,))


def play(observations, rules=None):
    history, decisions = History(), []
    for observation in observations:
        plan = decide(rules or policy(), observation, history, observation.queue.read_at)
        (decision,), history = plan.decisions, plan.history
        decisions.append(decision)
    return decisions, history


def test_an_idle_system_is_settled_until_one_item_starts_one_worker():
    idle = decide(policy(), seen(0, 0), History(), NOW + 1)
    woken = decide(policy(), seen(86400, 1), idle.history, NOW + 86401)
    assert (idle.decisions[0].desired, idle.decisions[0].reason, idle.is_settled) == (
        0,
        Reason.QUEUE_EMPTY,
        True,
    )
    assert (woken.decisions[0].desired, woken.is_settled) == (1, False)


def test_items_that_end_a_long_quiet_are_not_taken_to_be_old():
    after_a_day, _ = play([seen(0, 0), seen(86400, 500)])
    after_a_scrape, _ = play([seen(0, 0), seen(15, 500)])
    assert after_a_day[-1].desired == after_a_scrape[-1].desired < 100


def test_a_reading_is_learned_from_once_however_it_is_dated():
    once = [seen(0, 50, 10, 0.5), seen(15, 60, 10, 0.5)]
    _, history = play(once)
    _, again = play([*once, once[-1], seen(15.004, 60, 10, 0.5), seen(14.997, 60, 10, 0.5)])
    assert again.learned == history.learned


def test_a_depth_that_moves_counts_even_if_its_date_does_not():
    decisions, _ = play([seen(0, 5, 10, 0.5), seen(0, 2000, 10, 0.5)])
    assert decisions[-1].desired > 100


def test_a_failover_leaves_a_system_in_balance_as_it_is_and_says_why():
    decisions, history = play([seen(at, 100, 20, 1.0) for at in range(0, 600, 15)])
    assert {decision.desired for decision in decisions} == {20}
    assert history.learned.item_duration == pytest.approx(20)
    assert decisions[-1].stages[0].message.startswith("100 waiting, the oldest for about 1m")
    assert "1.0/s arrive, 20s an item, 30s to start" in decisions[-1].stages[0].message


def test_missing_data_holds():
    _, history = play([seen(0, 100, 20, 1.0)])
    blind = Observation(Missing(Reason.QUERY_TIMEOUT), seen(0, 0, 20).targets)
    (decision,) = decide(policy(), blind, history, NOW + 900).decisions
    assert (decision.desired, decision.reason) == (20, Reason.QUERY_TIMEOUT)


def test_workers_that_take_nothing_are_reported_and_not_multiplied():
    decisions, _ = play([seen(at, 500 + at, 0, size=5) for at in range(0, 900, 15)])
    assert (decisions[-1].desired, decisions[-1].reason) == (5, Reason.NO_PROGRESS)
    assert [finding.reason for finding in decisions[-1].conditions] == [Reason.NO_PROGRESS]


def test_pods_that_never_run_are_reported_but_slow_ones_are_not():
    pulling = {"size": 5, "running_since": (), "starting": 5}
    decisions, _ = play([seen(at, 50, **pulling) for at in range(0, 900, 15)])
    assert [decisions[at // 15].reason for at in (300, 800)] == [Reason.NO_EVIDENCE, Reason.NO_PROGRESS]


def test_workers_that_hang_are_reported_long_before_max():
    items = generate(Pattern.STEADY, items=3600, span=3600, duration=20)
    hung = [Item(item.arrival, 4000) if 1200 < item.arrival < 3000 else item for item in items]
    decisions = []
    simulate(hung, policy(extra="interval: 15s"), PATIENT, on_decision=decisions.append)
    during = [decision for decision in decisions if 1800 < decision.at - PATIENT.start < 4800]
    assert {decision.reason for decision in during} == {Reason.NO_PROGRESS}
    assert max(decision.desired for decision in during) < 100


def test_pods_that_do_not_come_are_not_asked_for_again_and_again():
    stuck = {"running_since": (NOW - 3600,) * 10, "unscheduled": 5, "unschedulable": 5}
    decisions, _ = play([seen(at, 10 * at, 10, 0.5, size=15, **stuck) for at in range(0, 900, 15)])
    assert {decision.desired for decision in decisions[1:]} == {15}


def test_a_work_queue_job_says_which_queries_it_lacks():
    (decision,), _ = play([seen(0, 500, size=3, job=JobFacts(started_at=NOW))], policy("Job", queries=""))
    assert (decision.desired, decision.reason) == (3, Reason.GOAL_UNSUPPORTED)
    assert "queue.inFlight and queue.throughput" in decision.message


@pytest.mark.parametrize(
    ("rules", "pattern", "duration", "sigma", "most_cost"),
    [
        pytest.param(policy(), Pattern.BURSTS, 60, 0.8, 1.15, id="bursts"),
        pytest.param(policy(), Pattern.BATCH, 60, 0.8, 1.4, id="a cold start on a backlog"),
        pytest.param(policy(), Pattern.BURSTS, 600, 0, 1.1, id="items longer than the wait"),
        pytest.param(
            policy(extra="worker: {concurrency: 4}"), Pattern.SPIKE, 60, 0.8, 0.35, id="concurrency"
        ),
        pytest.param(policy("Job", queries=""), Pattern.SPIKE, 60, 0.8, 1.55, id="a Job with only depth"),
        pytest.param(
            policy(queries="inFlight: b", extra="worker: {itemDuration: 45}"),
            *(Pattern.BURSTS, 60, 0.8, 1.2),
            id="a low hint in place of throughput",
        ),
    ],
)
def test_items_start_in_time_at_little_cost(rules, pattern, duration, sigma, most_cost):
    items = generate(pattern, items=1500, span=7200, duration=duration, sigma=sigma)
    scores = simulate(items[:600] if pattern is Pattern.BATCH else items, rules, PATIENT).scores
    assert scores.within_goal >= 0.99
    assert scores.worker_seconds / scores.work_seconds < most_cost


def test_a_wait_shorter_than_start_up_keeps_workers_standing_by():
    items = generate(Pattern.STEADY, items=1500, span=7200, duration=60)
    result = simulate(items, policy(wait="20s"), PATIENT)
    # Nothing can help the items that arrive before the first worker is up.
    waits = [wait for at, wait in zip(result.arrivals, result.waits, strict=True) if at > 300]
    assert sum(wait <= 20 for wait in waits) >= 0.99 * len(waits)
    assert result.scores.worker_seconds < 2.2 * result.scores.work_seconds


@pytest.mark.parametrize("factor", [3, 1 / 3])
@pytest.mark.parametrize("rules", [policy(), policy("Job", queries="")], ids=["long-lived", "one-item"])
def test_a_change_in_duration_is_followed(rules, factor):
    items = generate(Pattern.STEADY, items=2000, span=5400, duration=45)
    changed = [Item(at, duration * (factor if at > 2700 else 1)) for at, duration in items]
    decisions = []
    result = simulate(changed, rules, PATIENT, on_decision=decisions.append)
    later = next(d.stages[0] for d in decisions if d.at - PATIENT.start > 4500)
    assert result.scores.within_goal >= 0.99
    minutes, seconds = re.search(r"(?:(\d+)m)?(?:(\d+)s)? an item", later.message).groups(0)
    assert 60 * int(minutes) + int(seconds) == pytest.approx(45 * factor, rel=0.25)


def test_start_up_time_is_measured_and_replaces_the_hint():
    items = generate(Pattern.STEADY, items=100, span=900, duration=30)
    rules = policy(extra="worker: {startup: 5}")
    assert simulate(items, rules, Settings(startup=70)).learned.startup.seconds(rules) == 70


@pytest.mark.parametrize(("load", "exact"), [(2, 7), (10, 19), (100, 125)])
def test_standing_workers_are_near_erlang_c(load, exact):
    assert standing_workers(load, 60, 0, 99) == pytest.approx(exact, abs=1.5)

import datetime
import math
import random
from zoneinfo import ZoneInfo

import pytest

from autoscaler.core.decide import decide
from autoscaler.core.goals.due import next_time_of_day
from autoscaler.core.goals.estimates.durations import Runs, add_runs, age_groups, fit
from autoscaler.core.model.observation import JobFacts, JobPhase, Observation, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers
from autoscaler.core.plan import History
from autoscaler.policy import Annotations, parse_policy
from autoscaler.simulator import Item, simulate
from autoscaler.simulator.arrivals.patterns import Pattern, generate
from tests.support.deciding import JOB

START = 1e9
HINTS = "worker: {itemDuration: 59, startup: 0}"
RATIO = {"goal": "itemsPerWorker: 100", "extra": f"{HINTS}\nqueue: {{depth: a}}"}


def policy(goal="finishWithin: 1h", extra=HINTS, most=200):
    return parse_policy(f"target: {{kind: CronJob, name: a}}\ngoal: {{{goal}}}\nmax: {most}\n{extra}")


def decision(rules, after=0.0, due=None, others=(), **job):
    job = JobFacts(**{"completions": 1000, "started_at": START} | job)
    target = Target("u", JOB, "a", 1, Workers(starting=1), job, Annotations(deadline=due))
    now = START + after
    queue = rules.queue and Reading(1000, now, now)
    return decide(rules, Observation(queue, (target, *others)), History(), now).decisions[0]


def conditions(decided):
    return [finding.reason for finding in decided.conditions]


def test_a_hint_gives_the_fewest_workers_that_keep_the_margin():
    decided = decision(policy())
    # 1,000 minutes of work in 54 minutes are 18.5 workers.
    assert (decided.desired, decided.reason) == (19, Reason.DEADLINE)
    assert decided.deadline == START + 3600
    assert 3000 < decided.eta - START <= 3240
    assert decided.message.startswith("1000 items left at 59s each and 1s to start: 19 workers take 5")


def test_with_no_evidence_it_runs_at_max():
    decided = decision(policy(extra=""))
    assert (decided.desired, decided.reason, decided.eta) == (200, Reason.NO_EVIDENCE, None)


def test_a_finished_job_teaches_the_next():
    pods = Workers(runs=(50.0, 68.0) * 50, startups=(0.0,) * 100)
    earlier = Target("e", JOB, "e", 5, pods, JobFacts(100, 100, phase=JobPhase.FINISHED))
    assert decision(policy(extra=""), others=[earlier]).desired == 19


def test_once_late_it_runs_at_max():
    decided = decision(policy(), after=3601)
    assert (decided.desired, conditions(decided)) == (200, [Reason.DEADLINE_PASSED])


def test_a_deadline_beyond_max_is_at_risk_from_the_start():
    decided = decision(policy(most=10))
    assert (decided.desired, conditions(decided)) == (10, [Reason.DEADLINE_AT_RISK])
    assert "even 10 workers need 1h4" in decided.conditions[0].message


def test_the_annotation_overrides_the_policy_but_not_kubernetes():
    assert decision(policy(), due=START + 7200).desired == 10
    assert decision(policy(), due=START + 7200, active_deadline=3600).desired == 19


def test_under_another_goal_the_annotation_sizes_and_active_deadline_only_warns():
    plain = decision(policy(**RATIO))
    assert (plain.desired, plain.deadline) == (10, None)
    assert plain.eta - START == pytest.approx(6000, rel=0.05)
    assert decision(policy(**RATIO), due=START + 3600).desired == 19
    warned = decision(policy(**RATIO), active_deadline=200)
    assert (warned.desired, conditions(warned)) == (10, [Reason.DEADLINE_AT_RISK])


def test_missing_data_is_no_reason_to_run_at_max():
    rules = policy(extra="queue: {depth: a, inFlight: b, throughput: c}")
    target = Target("u", JOB, "a", 3, Workers(starting=3), JobFacts(started_at=START))
    (decided,) = decide(
        rules, Observation(Missing(Reason.QUERY_FAILED), (target,)), History(), START
    ).decisions
    assert (decided.stages[0].workers, decided.reason) == (3, Reason.QUERY_FAILED)


def test_a_job_of_unknown_size_is_held():
    decided = decision(policy(), completions=None)
    assert (decided.desired, conditions(decided)) == (1, [Reason.GOAL_UNSUPPORTED])


@pytest.mark.parametrize(
    ("time", "started", "due"),
    [
        ("06:00", "2030-01-10T04:59Z", "2030-01-10T05:00Z"),
        ("06:00", "2030-01-10T05:00Z", "2030-01-11T05:00Z"),
        ("06:00", "2030-03-30T22:00Z", "2030-03-31T04:00Z"),  # A short night.
        ("06:00", "2030-10-26T22:00Z", "2030-10-27T05:00Z"),  # A long one.
        ("02:30", "2030-03-30T22:00Z", "2030-03-31T01:00Z"),  # The clocks skip it.
        ("02:30", "2030-10-26T22:00Z", "2030-10-27T00:30Z"),  # They show it twice.
        ("02:30", "2030-10-27T00:45Z", "2030-10-27T01:30Z"),
    ],
)
def test_finish_by_follows_the_clocks_in_berlin(time, started, due):
    after, expected = (datetime.datetime.fromisoformat(text).timestamp() for text in (started, due))
    assert next_time_of_day(datetime.time.fromisoformat(time), ZoneInfo("Europe/Berlin"), after) == expected


def test_the_first_pods_to_finish_do_not_pass_for_typical():
    rng = random.Random(1)
    lengths = [rng.lognormvariate(math.log(100) - 0.32, 0.8) for _ in range(400)]
    done = sorted(length for length in lengths if length < 90)
    running = [0.0] * (len(lengths) - len(done))
    shape = fit(add_runs(Runs(), done, None, len(running)), age_groups(running, 90), None, None)
    assert sum(done) / len(done) < 55
    assert shape.mean == pytest.approx(100, rel=0.2)


@pytest.mark.parametrize("hint", [60, 20, 180, None])
def test_a_job_ends_a_little_early_whatever_the_hint(hint):
    items = generate(Pattern.BATCH, items=1000, span=1, duration=60)
    result = simulate(items, policy(extra=f"worker: {{itemDuration: {hint}}}" if hint else ""))
    assert 0.8 * 3600 < result.last_finish < 0.97 * 3600
    assert (result.scores.interrupted, result.conditions) == (0, ())
    if hint == 60:
        assert result.scores.peak_workers <= 1.25 * 1000 * 91 / 3600


def test_a_run_three_times_as_slow_as_the_last_is_still_on_time():
    rules = policy(extra="")
    learned = simulate(generate(Pattern.BATCH, items=600, span=1, duration=40), rules).learned
    result = simulate(generate(Pattern.BATCH, items=600, span=1, duration=120), rules, learned=learned)
    assert result.last_finish < 3600
    assert result.scores.peak_workers < 60


def test_a_work_queue_job_is_sized_from_its_queue():
    queries = "queue: {depth: a, inFlight: b, throughput: c}"
    rules = policy(extra=f"{queries}\nworker: {{lifetime: long-lived, itemDuration: 40}}")
    result = simulate(generate(Pattern.BATCH, items=1000, span=1, duration=60), rules)
    assert 0.6 * 3600 < result.last_finish < 3600
    assert result.scores.peak_workers < 28


@pytest.mark.parametrize("position", [20, 60, 150])
def test_one_very_long_item_does_not_send_the_job_to_max(position):
    items = [Item(0, 1500 if number == position else 50 + number % 20) for number in range(300)]
    rules = parse_policy(
        "target: {kind: Job, name: a}\ngoal: {finishWithin: 2h}\nworker: {itemDuration: 60}\nmax: 200"
    )
    scores = simulate(items, rules).scores
    assert scores.within_goal == 1
    assert scores.peak_workers <= 8  # 5 would do.


@pytest.mark.parametrize(
    ("lengths", "budget", "keeps"),
    [((59, 59), "", False), ((10, 10, 10, 206), "", True), ((10, 10, 10, 206), "budget: {name: a}", False)],
)
def test_a_lead_is_kept_only_if_items_vary_and_nobody_shares_the_places(lengths, budget, keeps):
    pods = Workers(running_since=(START,) * 30, runs=lengths * 100, startups=(0.0,) * 100)
    target = Target("u", JOB, "a", 30, pods, JobFacts(10_000, started_at=START))
    [decided] = decide(
        policy("finishWithin: 10h", budget), Observation(None, (target,)), History(), START
    ).decisions
    assert decided.stages[0].workers in ([30] if keeps else range(18, 26))

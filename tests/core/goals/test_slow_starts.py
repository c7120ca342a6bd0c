"""Workers that load a model: learning how long that takes, and starting few of them, late."""

import random

import pytest
from msgspec.structs import replace

from autoscaler.core.model.observation import JobFacts
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import PodFacts, PodStage, Workers
from autoscaler.core.plan import History
from autoscaler.policy import parse_policy
from autoscaler.simulator import Item, Settings, loop, simulate
from tests.support.deciding import OUTAGE, START, Loop, deployment_target, job_target, policy_of

LAUNCHED, DEPLOYMENT = "kind: CronJob, launch: true", "kind: Deployment"
GPU = Settings(startup=90, loading=89, start=0)
QUERIES = "inFlight: b, throughput: 'rate(c[1m])'"


def policy(target=LAUNCHED, worker="lifetime: long-lived, startup: 90", queries=QUERIES, extra=""):
    return parse_policy(
        f"target: {{{target}, name: a}}\nqueue: {{depth: a, {queries}}}\ngoal: {{maxWait: 5m}}\n"
        f"worker: {{{worker}}}\nmax: 50\n{extra}"
    )


def trickle(seed=0, items=200):
    rng = random.Random(seed)
    return [Item(rng.uniform(0, 72 * items), rng.uniform(5, 15)) for _ in range(items)]


@pytest.mark.parametrize("target", [LAUNCHED, DEPLOYMENT])
@pytest.mark.parametrize("arrival", [0, 16, 22, 29])
def test_a_burst_gets_the_few_workers_that_it_needs(target, arrival):
    result = simulate([Item(arrival, 10)] * 60, policy(target), GPU)
    assert (result.scores.within_goal, result.conditions) == (1, ())
    assert result.scores.peak_workers in (4, 5)
    assert result.scores.worker_seconds <= 18 * 60
    assert result.learned.item_duration == pytest.approx(10, rel=0.15)


def test_and_so_it_does_at_a_fifth_of_every_time():
    rules = policy(
        worker="lifetime: long-lived, startup: 18", queries="inFlight: b, throughput: 'rate(c[12s])'"
    )
    rules = rules.model_copy(
        update={"interval": 1.0, "goal": rules.goal.model_copy(update={"max_wait": 60.0})}
    )
    scores = simulate([Item(4, 2)] * 60, rules, Settings(startup=18, loading=18, scrape=3)).scores
    assert (scores.within_goal, scores.peak_workers <= 5) == (1, True)


@pytest.mark.parametrize("hint", ["", ", startup: 30", ", startup: 90", ", startup: 200"])
@pytest.mark.parametrize("lifetime", ["long-lived", "one-item"])
def test_loading_is_learned_whatever_the_hint_and_is_no_part_of_an_item(lifetime, hint):
    rules = policy(worker=f"lifetime: {lifetime}{hint}")
    result = simulate([Item(at, 30) for at, _ in trickle(items=40)], rules, GPU)
    assert 90 <= result.learned.startup.seconds(rules) <= 105
    assert result.learned.item_duration == pytest.approx(30, abs=15)
    assert (result.scores.within_goal, result.conditions) == (1, ())


def test_the_depth_alone_shows_when_the_first_pods_take_work():
    rules = policy(worker="", queries="")
    assert 90 <= simulate([Item(16, 60)] * 5, rules, GPU).learned.startup.seconds(rules) <= 105


def test_five_minutes_of_loading_raise_no_warning():
    rules, slow = policy(worker="lifetime: long-lived"), Settings(startup=300, loading=299)
    assert simulate([Item(16, 10)] * 20, rules, slow).conditions == ()


@pytest.mark.parametrize(("hint", "by"), [("", 480), (", startup: 90", 240)])
def test_workers_that_never_finish_loading_are_reported_and_not_multiplied(hint, by):
    decisions, never = [], Settings(startup=1500, loading=1499, start=0)
    simulate(
        [Item(16, 10)] * 60, policy(worker=f"lifetime: long-lived{hint}"), never, on_decision=decisions.append
    )
    late = [decision for decision in decisions if by < decision.at < 1400]
    assert {decision.reason for decision in late} == {Reason.NO_PROGRESS}
    assert max(decision.desired for decision in late) < 20


def pods(*ages_and_stages, now, **fields):
    facts = [PodFacts(f"p{n}", stage, now - age) for n, (age, stage) in enumerate(ages_and_stages)]
    return Workers(**fields).with_pods(facts, 0)


def test_a_readiness_probe_dates_the_loading_and_a_later_failure_of_it_does_not():
    driver = Loop(policy_of(), job_target(1))
    for age, stage in [(0, "running"), (70, "ready"), (300, "running"), (500, "ready")]:
        workers = pods((age, PodStage(stage)), now=START + age, startups=() if age else (2.0,))
        driver.targets = [job_target(1, workers=workers)]
        driver.step(5, after=START + age - driver.now)
    assert driver.history.learned.startup.seconds(driver.policy) == 72


def test_items_fetched_ahead_are_no_sign_that_a_new_pod_has_loaded():
    driver = Loop(policy(DEPLOYMENT), deployment_target(1))
    for age in range(-15, 60, 15):
        now = START + 30 + age
        workers = Workers(running_since=(START - 999, *[START + 30] * (age >= 0)), startups=(1.0,))
        driver.targets = [replace(deployment_target(2), workers=workers)]
        driver.step(Reading(50, now, now, 4, 0.1), after=now - driver.now, write=False)
    assert driver.history.learned.startup.seconds(driver.policy) == 90


@pytest.mark.parametrize("target", [LAUNCHED, DEPLOYMENT])
@pytest.mark.parametrize("seed", range(2))
def test_a_trickle_gathers_so_that_one_start_serves_many(target, seed):
    result = simulate(trickle(seed), policy(target), GPU)
    assert (result.scores.within_goal, result.conditions) == (1, ())
    assert result.scores.worker_seconds <= 1.7 * 3600


def test_a_stated_window_keeps_an_idle_worker():
    items = [Item(0, 20), Item(1000, 20)]
    rules = (policy(DEPLOYMENT, extra=extra) for extra in ("", "scaleDown: {stabilize: 60}"))
    own, stated = (simulate(items, each, GPU).scores.worker_seconds for each in rules)
    assert own <= 2 * (90 + 20 + 16) < stated - 100


def interfering(monkeypatch, tick):
    usual = loop.Autoscaler.tick
    monkeypatch.setattr(
        loop.Autoscaler, "tick", lambda scaler: tick(scaler, scaler._cluster.now) or usual(scaler)
    )


@pytest.mark.parametrize("target", [LAUNCHED, DEPLOYMENT])
@pytest.mark.parametrize("crash", range(1010, 1200, 20))
def test_no_item_is_late_for_a_restart_while_it_gathered(monkeypatch, target, crash):
    def down_for_a_failover(scaler, now):
        if is_down := crash <= now < crash + 17:
            scaler.history, scaler._is_settled = History(), False
        return is_down

    interfering(monkeypatch, down_for_a_failover)
    items = [*[Item(0, 10)] * 8, *(Item(at, 10) for at in (991, 992, 1030, 1100))]
    assert simulate(items, policy(target), GPU).scores.within_goal == 1


@pytest.mark.parametrize("target", [LAUNCHED, DEPLOYMENT])
def test_nor_for_data_that_goes_missing_meanwhile(monkeypatch, target):
    usual = loop.Autoscaler._read
    monkeypatch.setattr(
        loop.Autoscaler, "_read", lambda s: OUTAGE if 1050 < s._cluster.now < 3000 else usual(s)
    )
    scores = simulate([*[Item(0, 10)] * 3, Item(1000, 10), Item(4000, 10)], policy(target), GPU).scores
    assert scores.within_goal == 1
    assert scores.writes == (3 if target == LAUNCHED else 6)


def test_a_guessed_start_up_raises_no_alarm_but_a_slow_one_does():
    rules = parse_policy(
        "target: {kind: Job, name: a}\ngoal: {finishWithin: 30m}\nworker: {itemDuration: 7}\nmax: 12"
    )
    items = [Item(0, 7)] * 2000
    quick = simulate(items, rules, Settings(startup=0.5))
    assert (quick.conditions, quick.scores.within_goal) == ((), 1)
    job = JobFacts(completions=2000, started_at=START)
    driver = Loop(rules, job_target(12, job=job, workers=Workers(starting=12)))
    driver.step(None, after=0)
    assert not driver.decision.conditions
    driver.step(None, after=20)
    assert [each.reason for each in driver.decision.conditions] == [Reason.DEADLINE_AT_RISK]

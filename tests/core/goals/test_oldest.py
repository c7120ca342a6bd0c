import math
import statistics

import pytest

from autoscaler.core.decide import decide
from autoscaler.core.goals.oldest import oldest_item, oldest_of_each
from autoscaler.core.model.readings import Missing, Reading, combined
from autoscaler.core.model.reasons import Reason
from autoscaler.core.plan import History
from autoscaler.policy import parse_policy
from autoscaler.simulator import Settings, loop, simulate
from autoscaler.simulator.arrivals.patterns import Pattern, generate
from tests.support.deciding import OUTAGE, Loop, deployment_target, job_target, policy_of

QUERIES = {"depth": "a", "inFlight": "b", "throughput": "c"}


def oldest_after(driver, reading):
    driver.step(reading, after=0)
    return oldest_item(driver.history.learned, reading)


@pytest.mark.parametrize("goal", [{"itemsPerWorker": 8}, {"maxWait": 300}], ids=str)
@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_the_estimate_is_near_the_true_age_under_any_goal(monkeypatch, kind, goal):
    seen = []

    def noting(policy, observation, *rest):
        plan = decide(policy, observation, *rest)
        seen.append((observation.queue, oldest_item(plan.history.learned, observation.queue)))
        return plan

    monkeypatch.setattr(loop, "decide", noting)
    items = generate(Pattern.STEADY, items=1200, span=3600, duration=30)
    rules = policy_of(kind, queue=QUERIES, goal=goal, scaleDown={"mode": "idle"})
    result = simulate(items, rules, Settings(start=0))
    errors = []
    for reading, oldest in seen[::5]:
        at = reading.sampled_at
        waiting = (came for came, wait in zip(result.arrivals, result.waits, strict=True) if came + wait > at)
        errors.append(abs(oldest.age(at) - max(at - next(waiting, at), 0)))
        assert oldest.source in ("estimated", "at_least")
    assert statistics.mean(errors) < 15 < statistics.mean(result.waits) / 4


def ages_in(monkeypatch, items, rules, restart_every=math.inf):
    """(source, age, true age) at each decision. A restart loses only what a report reads."""
    seen, watcher = [], {"history": History(), "since": 0}

    def noting(policy, observation, history, at, *rest):
        if at - watcher["since"] > restart_every:
            watcher.update(history=History(), since=at)
        watcher["history"] = decide(policy, observation, watcher["history"], at).history
        seen.append((observation.queue, oldest_item(watcher["history"].learned, observation.queue)))
        return decide(policy, observation, history, at, *rest)

    monkeypatch.setattr(loop, "decide", noting)
    result = simulate(items, rules, Settings(start=0))
    spans = sorted((came, came + wait) for came, wait in zip(result.arrivals, result.waits, strict=True))
    for reading, oldest in seen[::3]:
        at = reading.sampled_at
        first = next((came for came, started in spans if started > at), at)
        yield oldest.source, oldest.age(at), max(at - first, 0)


@pytest.mark.parametrize("restart_every", [math.inf, 700])
@pytest.mark.parametrize("pattern", list(Pattern))
@pytest.mark.parametrize("queries", ["depth", "depth inFlight", "depth inFlight throughput"])
def test_what_cannot_be_estimated_is_a_bound_that_holds(monkeypatch, queries, pattern, restart_every):
    items = generate(pattern, items=900, span=3000, duration=30)
    queue = {name: QUERIES[name] for name in queries.split()}
    rules = policy_of("Deployment", queue=queue, goal={"itemsPerWorker": 8}, max=14)
    ages = list(ages_in(monkeypatch, items, rules, restart_every))

    assert ("throughput" not in queue) == any(source in ("at_most", "unknown") for source, *_ in ages)
    scrape = 15
    assert all(said <= true + scrape for source, said, true in ages if source == "at_least")
    assert all(said >= true - 2 * scrape for source, said, true in ages if source == "at_most")
    errors = [abs(said - true) for source, said, true in ages if source == "estimated"]
    assert statistics.median(errors or [0]) < scrape


def test_a_backlog_that_was_there_at_first_has_a_lower_bound_until_it_is_worked_off():
    driver = Loop(policy_of("Deployment", queue=QUERIES, max=2), deployment_target(2), now=1000)
    found = [oldest_after(driver, Reading(10, at, at, 2, 0.2)) for at in range(1000, 1076, 15)]
    assert [(each.source, each.arrived_at) for each in found[:4]] == [("at_least", 1000)] * 4
    assert found[-1].source == "estimated"


def test_without_a_pace_the_age_is_an_estimate_only_until_a_worker_runs():
    driver = Loop(policy_of("Deployment"), deployment_target(0), now=0)
    sources = [oldest_after(driver, Reading(n, 15 * at, 15 * at)).source for at, n in enumerate((0, 5, 6, 0))]
    assert sources == ["estimated", "estimated", "at_most", "estimated"]
    restarted = Loop(policy_of("Deployment"), deployment_target(2), now=0)
    assert oldest_after(restarted, Reading(5, 0, 0)).source == "unknown"


def test_a_pace_that_goes_missing_with_the_workers_hides_no_wait():
    rules = policy_of("Deployment", queue=QUERIES, goal={"maxWait": 60})
    driver, gap = Loop(rules, deployment_target(1), now=0), Missing(Reason.NO_SERIES)
    oldest_after(driver, Reading(0, 0, 0, gap=gap))
    assert oldest_after(driver, Reading(5, 15, 15, gap=gap)).source == "estimated"


def test_items_that_end_a_long_stillness_are_new():
    driver = Loop(policy_of("Deployment", max=0), deployment_target(0), now=0)
    assert oldest_after(driver, Reading(0, 0, 0)).age(50) == 0
    assert oldest_after(driver, Reading(3, 9000, 9000)).age(9100) == pytest.approx(100, abs=15)


def test_the_brokers_figure_is_used_and_missing_data_gives_none():
    driver = Loop(policy_of("Deployment"), deployment_target(0), now=1000)
    oldest = oldest_after(driver, Reading(3, 1000, 990, oldest_age=200))
    assert (oldest.age(1000), oldest.source) == (210, "measured")
    assert oldest_after(driver, OUTAGE) is None


def test_several_queues_have_an_age_each_and_the_highest_together():
    queues = ", ".join(f"{{name: {name}, depth: {name}, goal: {{itemsPerWorker: 1}}}}" for name in "ab")
    rules = parse_policy(f"target: {{kind: Job, name: work}}\nqueues: [{queues}]\nmax: 9")
    driver = Loop(rules, job_target(0), now=0)
    oldest_after(driver, combined((("a", Reading(1, 0, 0)), ("b", Reading(0, 0, 0)))))
    both = combined((("a", Reading(1, 90, 90)), ("b", Reading(2, 90, 90, oldest_age=20))))
    assert oldest_after(driver, both).age(90) == 90
    each = oldest_of_each(driver.history.learned, both)
    assert {name: (item.age(90), item.source) for name, item in each.items()} == {
        "a": (90, "at_least"),
        "b": (20, "measured"),
    }
    assert oldest_after(driver, combined((("a", OUTAGE), ("b", Reading(2, 95, 95))))) is None


def test_after_a_restart_max_wait_plans_by_the_brokers_age():
    def workers(age):
        rules = policy_of("Deployment", queue=QUERIES, goal={"maxWait": 300}, worker={"itemDuration": 20})
        return Loop(rules, deployment_target(0), now=1000).step(Reading(40, 1005, 1005, 0, 0, oldest_age=age))

    assert workers(0) == workers(None) == 4
    assert workers(200) >= 40 / 3


@pytest.mark.parametrize(("first", "second"), [(15, 0.5), (0.5, 15)], ids=["dates begin", "dates end"])
def test_an_age_does_not_jump_when_samples_begin_or_cease_to_be_dated(first, second):
    driver = Loop(policy_of("Deployment", max=0, interval=1), deployment_target(0), now=0)
    oldest_after(driver, Reading(0, 50, 50 - first))
    before, after = Reading(3, 100, 100 - first), Reading(3, 120, 120 - second)
    ages = [oldest_after(driver, reading).age(reading.sampled_at) for reading in (before, after)]
    assert ages[1] - ages[0] == pytest.approx(20, abs=2)


def test_with_quick_scrapes_the_first_items_are_not_taken_to_be_older():
    driver = Loop(policy_of("Deployment", max=0, interval=1), deployment_target(0), now=0)
    oldest_after(driver, Reading(0, 0, 0))
    assert oldest_after(driver, Reading(3, 100, 100)).age(100) == 1.5
    assert oldest_after(driver, Reading(4, 101, 101)).age(101) == 1.5

import statistics

import pytest

from autoscaler.core.decide import decide
from autoscaler.core.goals.oldest import oldest_item, oldest_of_each
from autoscaler.core.model.readings import Reading, combined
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
        assert not oldest.is_measured
    assert statistics.mean(errors) < 15 < statistics.mean(result.waits) / 4


def test_items_that_end_a_long_stillness_are_new():
    driver = Loop(policy_of("Deployment", max=0), deployment_target(0), now=0)
    assert oldest_after(driver, Reading(0, 0, 0)).age(50) == 0
    assert oldest_after(driver, Reading(3, 9000, 9000)).age(9100) == pytest.approx(100, abs=15)


def test_the_brokers_figure_is_used_and_missing_data_gives_none():
    driver = Loop(policy_of("Deployment"), deployment_target(0), now=1000)
    oldest = oldest_after(driver, Reading(3, 1000, 990, oldest_age=200))
    assert (oldest.age(1000), oldest.is_measured) == (210, True)
    assert oldest_after(driver, OUTAGE) is None


def test_several_queues_have_an_age_each_and_the_highest_together():
    queues = ", ".join(f"{{name: {name}, depth: {name}, goal: {{itemsPerWorker: 1}}}}" for name in "ab")
    rules = parse_policy(f"target: {{kind: Job, name: work}}\nqueues: [{queues}]\nmax: 9")
    driver = Loop(rules, job_target(0), now=0)
    oldest_after(driver, combined((("a", Reading(1, 0, 0)), ("b", Reading(0, 0, 0)))))
    both = combined((("a", Reading(1, 90, 90)), ("b", Reading(2, 90, 90, oldest_age=20))))
    assert oldest_after(driver, both).age(90) == 90
    each = oldest_of_each(driver.history.learned, both)
    assert {name: (item.age(90), item.is_measured) for name, item in each.items()} == {
        "a": (90, False),
        "b": (20, True),
    }
    assert oldest_after(driver, combined((("a", OUTAGE), ("b", Reading(2, 95, 95))))) is None


def test_after_a_restart_max_wait_plans_by_the_brokers_age():
    def workers(age):
        rules = policy_of("Deployment", queue=QUERIES, goal={"maxWait": 300}, worker={"itemDuration": 20})
        return Loop(rules, deployment_target(0), now=1000).step(Reading(40, 1005, 1005, 0, 0, oldest_age=age))

    assert workers(0) == workers(None) == 4
    assert workers(200) >= 40 / 3


def test_with_quick_scrapes_the_first_items_are_not_taken_to_be_older():
    driver = Loop(policy_of("Deployment", max=0, interval=1), deployment_target(0), now=0)
    oldest_after(driver, Reading(0, 0, 0))
    oldest_after(driver, Reading(3, 100, 100))
    assert oldest_after(driver, Reading(4, 101, 101)).age(101) == 1.5

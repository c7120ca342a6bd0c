"""A simulation finishes or refuses in a bounded number of steps, however long or large its input."""

import math

import pytest

from autoscaler.policy import parse_policy
from autoscaler.simulator import (
    InputError,
    Item,
    Settings,
    loop,
    lulls,
    simulate,
    simulate_hpa,
    simulate_keda,
)

DAY = 86400
QUEUE = "{depth: d, inFlight: sum by (pod) (f), throughput: 'sum(rate(x[1m]))', maxAge: 1m, lag: 20s}"


def policy(goal, kind="Deployment", rest="max: 10"):
    return parse_policy(f"target: {{kind: {kind}, name: a}}\nqueue: {QUEUE}\ngoal: {{{goal}}}\n{rest}")


@pytest.mark.parametrize("items", [[Item(0, 90 * DAY)], [Item(0, 5), Item(90 * DAY, 5)]], ids=["item", "gap"])
@pytest.mark.parametrize(
    "scaler", [policy("maxWait: 5m"), policy("itemsPerWorker: 1", "Job"), policy("finishWithin: 95d", "Job")]
)
def test_ninety_days_take_few_steps(items, scaler):
    decisions = []
    result = simulate(items, scaler, on_decision=lambda each: decisions.append(each.at))
    assert result.scores.finished == len(items)
    assert result.last_finish == pytest.approx(90 * DAY, abs=120)
    assert max(len(decisions), len(result.series)) < 5000
    assert "StaleData" not in result.conditions


def test_the_models_leap_too():
    items, bounds = [Item(0, 90 * DAY)], policy("itemsPerWorker: 1")
    for result in (simulate_hpa(items, bounds, target=1), simulate_keda(items, bounds, accurate=True)):
        assert result.scores.finished == 1
        assert len(result.series) < 5000


def test_leaping_changes_no_score(monkeypatch):
    items = [Item(0, 30_000), Item(12_000, 50), Item(45_000, 9000)]
    leaping = simulate(items, policy("maxWait: 5m"))
    monkeypatch.setattr(lulls, "LULL_AFTER", math.inf)
    walking = simulate(items, policy("maxWait: 5m"))
    assert leaping.scores == walking.scores
    assert len(leaping.series) < 0.7 * len(walking.series)


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("max: 2000000000", "1,000,000 workers are asked for"),
        ("max: 50000", "too many idle"),
        ("max: 90000\nworker: {concurrency: 5000}", "too many idle"),
    ],
)
def test_a_goal_that_asks_for_a_million_workers_an_item_is_refused(rest, words):
    items = [Item(60 * number, 60) for number in range(500)]
    with pytest.raises(InputError, match=words):
        simulate(items, policy("itemsPerWorker: 0.000001", rest=rest))


def test_a_run_in_which_nothing_ever_finishes_is_refused(monkeypatch):
    monkeypatch.setattr(loop, "MAX_DECISIONS_BETWEEN_ITEMS", 1000)
    busy = policy("itemsPerWorker: 1", rest="max: 9\nschedule: [{cron: '0 * * * *', duration: 30m, min: 5}]")
    with pytest.raises(InputError, match="no item finishes in 1,000 decisions"):
        simulate([Item(0, 90 * DAY)], busy, Settings())

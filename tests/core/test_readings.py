"""What counts as data."""

import math

import pytest

from autoscaler.core.model.readings import Missing, QueryRound, Reading, Series, combined
from autoscaler.core.model.reasons import Reason
from tests.support.deciding import OUTAGE, policy_of

ZERO = {"onMissingSeries": "zero", "heartbeat": "up"}
UP = (Series({}, 1),)


def read(key=None, queue=None, **answers):
    return QueryRound(policy_of(queue={"depth": "depth", **(queue or {})}).queue, 100, **answers).reading(key)


@pytest.mark.parametrize("value", [math.nan, math.inf, -1, 1e300])
def test_an_impossible_value_is_no_data_even_where_absence_is_zero(value):
    assert read(queue=ZERO, depth=(Series({}, value),), heartbeat=UP).reason is Reason.INVALID_VALUE


@pytest.mark.parametrize(
    "heartbeat", [(), (Series({}, 0),), (*UP, Series({}, 0)), (Series({}, math.nan),), OUTAGE]
)
def test_absence_is_zero_only_under_a_whole_heartbeat(heartbeat):
    assert read(queue=ZERO, depth=(), heartbeat=UP).depth == 0
    assert isinstance(read(queue=ZERO, depth=(), heartbeat=heartbeat), Missing)


def test_a_query_that_dropped_the_series_label_empties_no_queue():
    reading = read("a", {**ZERO, "seriesLabel": "queue"}, depth=(Series({}, 500),), heartbeat=UP)
    assert reading.reason is Reason.NO_SERIES


def test_one_queue_of_a_grouped_query_fails_alone():
    depth = tuple(Series({"queue": name}, value) for name, value in (("a", 1), ("a", 2), ("b", 3)))
    assert read("a", {"seriesLabel": "queue"}, depth=depth).reason is Reason.TOO_MANY_SERIES
    assert read("b", {"seriesLabel": "queue"}, depth=depth).depth == 3


def test_in_flight_may_have_one_series_a_pod_but_not_two():
    pods = (Series({"pod": "x"}, 2), Series({"pod": "y"}, 0))
    reading = read(depth=UP, in_flight=pods)
    assert (reading.in_flight, reading.in_flight_by_pod) == (2, {"x": 2, "y": 0})
    assert read(depth=UP, in_flight=(*pods, pods[0])).gap.reason is Reason.TOO_MANY_SERIES


def test_a_sample_is_dated_by_its_age_and_the_exporters_lag():
    assert read(queue={"lag": 30}, depth=UP, sample_age=4).sampled_at == 66


def test_the_oldest_age_is_the_highest_of_a_queues_own_series():
    ages = tuple(Series({"queue": name}, value) for name, value in (("a", 7), ("a", 40), ("b", 90)))
    depth = (Series({"queue": "a"}, 3),)
    assert read("a", {"seriesLabel": "queue"}, depth=depth, oldest_age=ages).oldest_age == 40


@pytest.mark.parametrize("age", [(), OUTAGE, (Series({}, math.nan),), (Series({}, -5),)])
def test_a_reading_is_whole_without_its_oldest_age(age):
    reading = read(queue=ZERO, depth=UP, heartbeat=UP, oldest_age=age)
    assert (reading.depth, reading.gap, reading.oldest_age) == (1, None, None)


@pytest.mark.parametrize(("depth", "age", "oldest"), [(2, 50, 50), (2, None, None), (0, None, 20)])
def test_several_queues_have_an_oldest_age_if_each_with_items_has(depth, age, oldest):
    parts = (("a", Reading(1, 0, 0, oldest_age=20)), ("b", Reading(depth, 0, 0, oldest_age=age)))
    assert combined(parts).oldest_age == oldest

"""One Job for each worker that is needed, and none for an item that another has or will take."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Annotations
from tests.core.launch.stream import Stream

DEPTH_ONLY = {"queue": {"depth": "d"}}


@settings(max_examples=60)
@given(
    scrape=st.sampled_from([1, 15, 60, 200]),
    duration=st.integers(1, 90),
    most=st.integers(1, 12),
    bursts=st.lists(st.tuples(st.integers(1, 6), st.integers(1, 70)), min_size=1, max_size=4),
    fields=st.sampled_from([{}, DEPTH_ONLY, {"goal": {"itemsPerWorker": 3}}, {"goal": {"maxWait": "1m"}}]),
)
def test_every_item_gets_exactly_one_job_however_old_the_scrape(scrape, duration, most, bursts, fields):
    stream, items = Stream(scrape=scrape, duration=duration, max=most, **fields), 0
    for count, gap in bursts:
        stream.put(count).run(gap)
        items += count
    while stream.done < items and stream.now < 8000:
        assert len(stream.run(10).pods) <= most
    assert (stream.run(2 * scrape + 10).done, len(stream.launches), stream.pods) == (items, items, [])


def test_without_in_flight_a_new_item_does_not_wait_for_busy_workers():
    stream = Stream(duration=1000, **DEPTH_ONLY).put(3).run(20).put(1).run(40)
    assert (len(stream.pods), stream.depth) == (4, 0)


def test_a_backlog_is_worked_off_between_scrapes():
    assert Stream(scrape=60, duration=3, max=2).put(20).run(55).done == 20


def test_a_worker_that_exits_on_an_empty_queue_ends_launching_for_that_sample():
    stream = Stream(loops=True, scrape=60, duration=1, max=2, worker={"lifetime": "long-lived"})
    assert (stream.put(20).run(100).done, len(stream.launches)) == (20, 2)


def test_items_that_another_consumer_holds_get_no_job():
    stream = Stream()
    stream.abandoned = 5
    assert len(stream.put(2).run(10).launches) == 2


@pytest.mark.parametrize("fields", [{}, DEPTH_ONLY])
def test_spare_workers_wait_on_top_of_demand(fields):
    stream = Stream(waits=True, duration=100, spare=2, **fields).run(60)
    assert len(stream.pods) == 2
    stream.put(5).run(60)
    assert (stream.depth, sum(pod.has_item for pod in stream.pods)) == (0, 5)
    assert len(stream.pods) == 7
    assert (len(stream.run(200).pods), len(stream.launches), stream.reasons) == (2, 7, set())


def test_a_rate_limit_holds_back_growth_and_not_the_replacing_of_workers():
    stream = Stream(duration=3, scaleUp={"maxPerMinute": 2}).put(1000).run(59)
    assert (len(stream.pods), stream.decision.reason) == (2, Reason.SCALE_UP_LIMITED)
    assert stream.done > 20
    assert len(stream.run(10).pods) == 4


def test_without_data_only_the_fallback_launches():
    stream = Stream(duration=20, fallback={"after": "1m", "workers": 2}, max=5).put(100).run(5)
    stream.has_data = False
    assert (len(stream.run(55).launches), stream.pods) == (5, [])
    assert (len(stream.run(200).pods), stream.decision.reason) == (2, Reason.FALLBACK)


def test_a_lower_number_removes_nothing():
    stream = Stream(duration=100).put(4).run(10)
    stream.annotations = Annotations(pinned=1)
    assert (stream.run(10).decision.desired, stream.decision.reason) == (4, Reason.DRAINING)


def test_workers_that_linger_on_an_empty_queue_are_reported():
    stream = Stream(waits=True, loops=True).put(2).run(120)
    assert "exit when they find no item" in stream.decision.message


def test_the_tolerance_keeps_no_item_waiting():
    assert Stream(duration=1000).put(30).run(20).put(1).run(20).depth == 0

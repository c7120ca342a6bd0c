"""The brake holds back workers that end in vain, and no others."""

import pytest

from autoscaler.core.model.reasons import Reason
from tests.core.launch.stream import Stream

WITH_THROUGHPUT = {"queue": {"depth": "d", "inFlight": "f", "throughput": "t"}}
scrapes = pytest.mark.parametrize("scrape", [1, 15, 60])


@scrapes
@pytest.mark.parametrize(
    ("conduct", "reason"), [("crashes", Reason.WORKERS_FAILING), ("quits", Reason.WORKERS_EXITING)]
)
def test_workers_that_take_nothing_are_tried_ever_more_rarely_and_recover_unaided(scrape, conduct, reason):
    stream = Stream(scrape=scrape, conduct=conduct).put(3).run(190)
    assert len(stream.launches) <= 14
    assert stream.conditions == {reason}
    before = len(stream.run(1000).launches)
    assert 10 <= len(stream.run(3600).launches) - before <= 12

    stream.conduct = "works"
    assert (stream.run(450).done, stream.conditions) == (3, set())


@pytest.mark.parametrize(("conduct", "fields"), [("crashes", {}), ("quits", WITH_THROUGHPUT)])
def test_arrivals_do_not_release_it(conduct, fields):
    stream = Stream(conduct=conduct, max=5, **fields).run(100, arriving=1)
    before = len(stream.launches)
    assert len(stream.run(600, arriving=1).launches) - before <= 5


def test_a_new_template_releases_it_at_once():
    stream = Stream(conduct="crashes").put(3).run(1000)
    stream.conduct, stream.revision = "works", "2"
    assert (len(stream.run(1).pods), stream.conditions) == (3, set())


def test_a_try_that_keeps_running_releases_it_before_its_item_ends():
    stream = Stream(conduct="crashes", duration=10_000).put(3).run(60)
    stream.conduct = "works"
    assert len(stream.run(60).pods) == 3


@scrapes
def test_failures_that_consume_their_items_slow_nothing(scrape):
    good, bad = (Stream(scrape=scrape, duration=1, max=4, conduct=each) for each in ("works", "spoils"))
    assert bad.put(200).run(300).launches == good.put(200).run(300).launches
    assert not bad.reasons


@pytest.mark.parametrize("arriving", [0.1, 0.77, 5])
@pytest.mark.parametrize(
    ("conduct", "fields"), [("works", {}), ("works", {"queue": {"depth": "d"}}), ("spoils", WITH_THROUGHPUT)]
)
def test_arrivals_that_hide_the_workers_progress_do_not_set_it_off(arriving, conduct, fields):
    assert not Stream(duration=1, max=4, conduct=conduct, **fields).run(600, arriving).reasons


def test_items_that_arrive_like_clockwork_are_hardly_held_up():
    stream, braked = Stream(duration=1, max=4), 0
    for _ in range(3600):
        braked += bool(stream.run(1, arriving=1).conditions)
    assert braked < 120
    assert stream.done > 3550


@scrapes
def test_an_item_left_in_flight_gets_rare_tries_and_delays_no_other(scrape):
    stream = Stream(scrape=scrape)
    stream.abandoned = 1
    assert 1 <= len(stream.run(180).launches) <= 5
    assert stream.run(1020).decision.reason is Reason.ITEMS_ABANDONED

    before = len(stream.launches)
    assert stream.put(4).run(scrape + 20).done == 4
    assert len(stream.launches) - before <= 5

    stream.abandoned = 0
    assert (stream.run(scrape + 5).decision.reason, stream.conditions) == (Reason.QUEUE_EMPTY, set())


@pytest.mark.parametrize("fields", [{"min": 2}, {"spare": 2}])
def test_standing_workers_that_exit_on_an_empty_queue_are_braked_until_an_item_comes(fields):
    stream = Stream(**fields).run(100)
    before = len(stream.launches)
    assert len(stream.run(800).launches) - before <= 6
    assert stream.conditions == {Reason.WORKERS_EXITING}
    assert stream.put(3).run(15).done == 3


def test_failures_on_an_empty_queue_do_not_hold_up_the_first_item():
    stream = Stream(conduct="crashes", min=1).run(900)
    stream.conduct = "works"
    assert stream.put(3).run(15).done == 3


def test_a_fallback_does_not_launch_crashing_workers_without_end():
    stream = Stream(conduct="crashes", fallback={"after": "10s", "workers": 3})
    stream.has_data = False
    assert len(stream.run(600).launches) <= 16


def test_a_wait_goal_tries_a_worker_for_an_abandoned_item_too():
    stream = Stream(goal={"maxWait": "1m"})
    stream.abandoned = 1
    assert 1 <= len(stream.run(180).launches) <= 5
    assert stream.conditions == {Reason.ITEMS_ABANDONED}


def test_an_abandoned_item_that_is_removed_from_a_busy_queue_is_no_longer_reported():
    stream = Stream(max=5, duration=1000)
    stream.abandoned = 1
    assert stream.run(100).put(20).run(60).conditions == {Reason.ITEMS_ABANDONED}
    stream.abandoned = 0
    assert stream.run(30).conditions == set()


def test_a_dry_run_beside_another_scaler_reports_no_abandoned_items():
    stream = Stream(dryRun=True)
    stream.abandoned = 3
    assert not stream.run(100).reasons

"""When a drain takes a step, and what it believes about the Job controller's lag."""

import math
import random

import pytest
from msgspec.structs import replace

from autoscaler.core.model.job_controller import BATCH_PERIOD, FILLED_WITHIN
from autoscaler.core.model.observation import JobFacts
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Finish, Workers
from autoscaler.core.ways import stuck_drain
from autoscaler.core.ways.timed.floor import LONGEST_DEFERRAL, MARGIN, drain_floor
from autoscaler.core.ways.timed.lag import Lag, Measurement, estimate_lag, is_news
from autoscaler.core.ways.timed.model import Timing
from tests.support.deciding import START, Loop, job_target, policy_of, running

PROMPT = {"scaleDown": {"stabilize": 0}}


def ended(at, **fields):
    return Finish(START + at, acknowledged=False, **fields)


def draining(*finishes, started=3, current=None, **fields):
    workers = replace(running(started), finishes=finishes)
    return job_target(current or started + len(finishes), workers=workers, **fields)


def floor_of(target, lag, now):
    return drain_floor(target, target.observed, lag, now)


def first_step(target, lag):
    """When the floor first falls, and to what, by following its own times for a recheck."""
    now = START
    while (floor := floor_of(target, lag, now)).workers == target.size:
        if floor.falls_at is None:
            return None
        now = floor.falls_at
    return now - START, floor.workers


def test_unscheduled_pods_and_unfilled_places_go_at_once_and_bound_pods_stay():
    workers = replace(running(2), starting=1, unscheduled=3, unschedulable=3)
    loop = Loop(policy_of(**PROMPT), job_target(10, workers=workers))
    assert loop.step(0) == 3
    assert loop.decision.reason is Reason.DRAINING


def test_a_pod_that_may_be_bound_at_any_moment_keeps_its_place():
    target = job_target(3, workers=replace(running(2), unscheduled=1, queued_since=(START,)))
    assert first_step(target, lag=0.5) == (0.5 + BATCH_PERIOD, 2)


def test_pods_that_only_the_job_controller_has_seen_keep_their_places():
    assert floor_of(job_target(9, started=2, job=JobFacts(100, active=5)), 0, START).workers == 5


def test_unknown_pods_hold_a_drain():
    loop = Loop(policy_of(**PROMPT), job_target(5, workers=Workers(known=False)))
    assert (loop.step(0), loop.decision.reason) == (5, Reason.PODS_UNKNOWN)


@pytest.mark.parametrize("lag", [0, 0.3, 4])
def test_a_step_comes_after_the_finish_is_seen_and_before_the_pod_is_replaced(lag):
    at, workers = first_step(draining(ended(0)), lag)
    assert workers == 3
    assert lag < at < lag + 0.1


def test_with_no_measurement_no_step_is_taken():
    assert first_step(draining(ended(0), observed=Timing(math.inf)), 0) is None


def test_after_an_outage_no_end_is_taken_as_seen_until_the_job_controller_must_be_back():
    target = draining(ended(-8, succeeded=False), ended(-0.6))
    floors = [
        floor_of(replace(target, observed=Timing(resumed_at=START - ago)), 0, START).workers
        for ago in (1, 61)
    ]
    assert floors == [5, 3]


def test_a_step_waits_for_a_gap_between_finishes_but_not_for_long():
    assert first_step(draining(ended(0), ended(0.03)), 0) == (pytest.approx(0.03 + MARGIN, abs=1e-4), 3)
    at, _ = first_step(draining(*(ended(n / 50) for n in range(100))), 0)
    assert at < LONGEST_DEFERRAL + 0.2


def test_no_step_is_taken_into_a_sync_that_may_be_replacing_the_pod():
    assert first_step(draining(ended(0), observed=Timing(syncs=(START + 0.5,))), 0)[0] < 0.1
    assert first_step(draining(ended(0), observed=Timing(syncs=(START + 0.05,))), 0)[0] > 0.2
    slow_server = Timing(syncs=(START + 0.2,), round_trip=0.2)
    assert first_step(draining(ended(0), observed=slow_server), 0)[0] > 0.7


def test_a_job_grows_in_steps_and_each_waits_for_the_pods_of_the_last():
    loop, sizes = Loop(policy_of(max=200, **PROMPT), job_target(0, started=0)), []
    loop.creates_slowly = True
    while loop.sizes != [150]:
        sizes.append(size := loop.step(150 - loop.sizes[0], after=1))
        loop.targets = [job_target(size, started=size - 10)]
        assert loop.step(160 - size, after=0.1) == size
        loop.targets = [job_target(size, started=size)]
    assert sizes == [20, 40, 60, 80, 100, 125, 150]


def test_unfilled_places_are_kept_for_as_long_as_pods_keep_coming():
    loop = Loop(policy_of(**PROMPT), job_target(20, started=0))
    loop.creates_slowly = True
    for started in range(10):
        loop.targets = [job_target(20, started=started)]
        assert loop.step(0, after=FILLED_WITHIN - 1) == 20
    assert loop.plan.look_again_at == loop.now + FILLED_WITHIN
    assert loop.step(0, after=FILLED_WITHIN) == 9


def test_no_step_follows_one_that_is_unanswered():
    target = draining(ended(-0.6), ended(-0.3), current=4)
    assert floor_of(target, 0, START).workers == 4


def test_an_overdue_acknowledgement_stops_the_steps():
    assert floor_of(draining(ended(-0.9)), 0, START).workers == 3
    assert floor_of(draining(ended(-2), ended(-0.5)), 0, START).workers == 5


def test_the_place_of_a_failed_pod_goes_during_the_back_off():
    target = draining(ended(-8, succeeded=False), job=JobFacts(100, active=4), observed=Timing(math.inf))
    assert floor_of(target, 0, START).workers == 3


def test_a_step_is_taken_back_if_a_new_pod_overtook_it():
    loop = Loop(policy_of(**PROMPT), job_target(4, started=3))
    assert loop.step(0) == 3
    loop.targets = [job_target(3, started=4)]
    assert loop.step(0, after=0.1, write=False) == 4
    assert loop.step(0, after=60) == 3


def test_a_step_that_the_job_controller_saw_late_is_taken_back_in_spite_of_earlier_growth():
    loop = Loop(policy_of(**PROMPT), job_target(1, started=1))
    assert loop.step(3) == 4
    loop.targets = [job_target(4, started=3)]
    assert loop.step(0) == 3
    loop.targets = [job_target(3, started=4)]
    assert loop.step(0, after=20) == 4


@pytest.mark.parametrize(("size", "after", "expected"), [(3, 1, 4), (3, 61, 3), (2, 1, 2)])
def test_a_new_leader_takes_back_the_last_step_of_the_one_before(size, after, expected):
    loop = Loop(policy_of(**PROMPT), job_target(3, started=3, ever_resized=True))
    loop.took_over_at = START
    loop.step(0, after=0)
    loop.targets = [job_target(size, started=4)]
    assert loop.step(0, after=after) == expected


def test_a_shrink_by_hand_is_not_taken_back():
    loop = Loop(policy_of(**PROMPT), job_target(5, started=4))
    assert loop.step(0) == 4
    loop.targets = [job_target(2, started=4)]
    assert loop.step(0, after=0.1) == 2


@pytest.mark.parametrize(
    ("in_flight", "after"), [(0, stuck_drain.STUCK_ON_EMPTY_AFTER), (1, stuck_drain.STUCK_AFTER)]
)
def test_a_drain_that_stands_still_is_reported(in_flight, after):
    loop = Loop(policy_of(**PROMPT), job_target(3, started=3))

    def reason_after(seconds):
        loop.step(Reading(0, loop.now + seconds, loop.now + seconds, in_flight), after=seconds)
        assert not loop.plan.is_settled
        return loop.decision.reason

    assert [reason_after(0), reason_after(after - 1)] == [Reason.DRAINING] * 2
    assert reason_after(2) is Reason.DRAIN_STUCK
    loop.targets = [job_target(3, started=2)]
    assert reason_after(1) is Reason.DRAINING


def busy_measurements(lag, count, seed=0):
    chance = random.Random(seed)
    return [Measurement(lag + chance.uniform(0, BATCH_PERIOD)) for _ in range(count)]


def test_the_lag_is_unknown_until_it_is_sighted():
    assert estimate_lag([]) == Lag(0, math.inf)
    assert estimate_lag([Measurement(3.0, full_wait=True)]) == Lag(2.0, 0)
    assert estimate_lag([Measurement(3.0)]) == Lag(2.0, 1.0)


@pytest.mark.parametrize("lag", [0, 0.2, 1, 7])
def test_the_estimate_closes_in_on_the_lag_of_a_busy_job(lag):
    for seed in range(20):
        estimate = estimate_lag(busy_measurements(lag, 48, seed))
        assert lag - MARGIN < estimate.seconds + estimate.margin < lag + 0.1


def test_one_measurement_shows_a_rise_and_one_a_fall():
    risen = [*busy_measurements(0, 48), Measurement(2.5)]
    assert estimate_lag(risen) == Lag(1.5, 1.0)
    assert estimate_lag([*risen, Measurement(0.4)]) == Lag(0, 0.4)


def test_our_own_steps_do_not_move_the_estimate():
    lag = Lag(2.0, 0)
    assert not is_news(Measurement(2.55, unhurried=False), lag)
    assert not is_news(Measurement(0.001), lag)
    assert is_news(Measurement(1.5, unhurried=False), lag)
    assert is_news(Measurement(3.5, unhurried=False), lag)

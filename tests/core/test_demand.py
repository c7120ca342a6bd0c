"""The stages between a queue and a size."""

import datetime

import pytest

from autoscaler.core.model.observation import JobFacts, JobPhase
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Annotations
from tests.support.deciding import OUTAGE, START, Loop, deployment_target, job_target, policy_of

AT_ONCE = {"stabilize": 0}


def deployment(current, **fields):
    return Loop(policy_of("Deployment", **{"scaleDown": AT_ONCE, **fields}), deployment_target(current))


@pytest.mark.parametrize(
    ("depth", "in_flight", "ratio", "workers"),
    [(0, 0, 10, 0), (1, 0, 10, 1), (95, 6, 10, 11), (0, 3, 1, 3), (0.3, 0, 0.1, 3), (1e-12, 0, 10, 1)],
)
def test_items_per_worker_rounds_up(depth, in_flight, ratio, workers):
    loop = deployment(0, goal={"itemsPerWorker": ratio})
    assert loop.step(Reading(depth, START, START, in_flight)) == workers


def test_tolerance_compares_with_the_last_accepted_goal_so_drift_adds_up():
    loop = deployment(50)
    assert [loop.step(depth) for depth in (53, 55, 56, 52, 50)] == [50, 50, 56, 56, 50]


@pytest.mark.parametrize(
    ("current", "depth", "fields"),
    [(0, 1, {}), (1, 0, {}), (48, 50, {"max": 50}), (21, 20, {"min": 20})],
)
def test_tolerance_blocks_neither_zero_nor_a_bound(current, depth, fields):
    assert deployment(current, tolerance=0.9, **fields).step(depth) == depth


def test_a_shrink_waits_for_the_highest_goal_to_leave_the_window():
    loop = deployment(0, scaleDown={"stabilize": 60})
    loop.step(20)
    assert [loop.step(10), loop.step(2, after=30), loop.step(2, after=29)] == [20, 20, 20]
    assert loop.decision.reason is Reason.SCALE_DOWN_STABILIZED
    assert [loop.step(2, after=2), loop.step(2, after=30)] == [10, 2]


def test_a_new_history_starts_from_the_current_size():
    loop = deployment(8, scaleDown={"stabilize": 60})
    assert [loop.step(0), loop.step(0, after=59), loop.step(0, after=2)] == [8, 8, 0]


def test_growth_waits_for_the_lowest_goal_to_leave_the_window():
    loop = deployment(2, scaleUp={"stabilize": 30})
    assert [loop.step(9), loop.step(20, after=20), loop.step(20, after=11)] == [2, 2, 9]


def test_only_a_write_that_succeeded_counts_against_a_rate_limit():
    loop = deployment(0, scaleUp={"maxPerMinute": 4})
    assert [loop.step(50, write=False), loop.step(50), loop.step(50), loop.step(50, after=56)] == [4, 4, 4, 8]
    assert loop.decision.reason is Reason.SCALE_UP_LIMITED


def test_a_percentage_moves_at_least_one_worker():
    loop = deployment(0, scaleUp={"maxPerMinute": "100%"}, scaleDown={"maxPerMinute": "10%", **AT_ONCE})
    assert [loop.step(50, after=61) for _ in range(4)] == [1, 2, 4, 8]
    assert [loop.step(0, after=61), loop.step(0)] == [7, 7]


def test_an_outage_abandons_a_shrink_and_restarts_its_window():
    loop = deployment(8, scaleDown={"stabilize": 60})
    loop.step(0)
    assert loop.step(OUTAGE, after=600) == 8
    assert loop.decision.reason is Reason.QUERY_FAILED
    assert [loop.step(0), loop.step(0, after=61)] == [8, 0]


def test_an_outage_stops_a_shrink_that_is_within_tolerance_of_its_goal():
    loop = deployment(60, scaleDown={"maxPerMinute": 8, **AT_ONCE})
    assert [loop.step(50), loop.step(OUTAGE, after=61)] == [52, 52]


def test_a_held_wait_goal_does_not_count_finished_jobs():
    finished = job_target(9, name="old", job=JobFacts(None, 1, phase=JobPhase.FINISHED))
    loop = Loop(policy_of(goal={"maxWait": "5m"}), job_target(2, started=2, job=JobFacts(None)), finished)
    assert [loop.step(100) for _ in range(3)] == [2, 2, 2]
    assert loop.decision.reason is Reason.GOAL_UNSUPPORTED


def test_a_good_depth_with_a_failed_in_flight_grows_but_does_not_shrink():
    loop = deployment(8)
    assert [loop.step(Reading(depth, START, START, gap=OUTAGE)) for depth in (2, 12)] == [8, 12]


def test_the_later_stages_still_apply_without_data():
    loop = Loop(policy_of(max=6), job_target(10, completions=4))
    assert loop.step(OUTAGE) == 4


@pytest.mark.parametrize("target", [deployment_target(2), job_target(2)])
def test_fallback_raises_after_its_time_and_never_lowers(target):
    loop = Loop(
        policy_of(
            "Job" if target.job.runs_to_completion else "Deployment",
            fallback={"after": "1m", "workers": 5},
        ),
        target,
    )
    assert [loop.step(OUTAGE), loop.step(OUTAGE, after=59), loop.step(OUTAGE, after=2)] == [2, 2, 5]
    assert loop.decision.reason is Reason.FALLBACK
    assert [loop.step(9), loop.step(OUTAGE), loop.step(OUTAGE, after=600)] == [9, 9, 9]


def test_the_pin_beats_bounds_and_the_cap_beats_the_pin():
    pinned = Annotations(pinned=30)
    assert Loop(policy_of(max=5), job_target(1, annotations=pinned)).step(0) == 30
    assert Loop(policy_of(max=5), job_target(1, completions=12, annotations=pinned)).step(0) == 12


@pytest.mark.parametrize(
    ("job", "lowest"), [(JobFacts(9), 0), (JobFacts(None), 1), (JobFacts(9, from_cron=True), 1)]
)
def test_a_job_that_would_never_end_at_zero_keeps_one_worker(job, lowest):
    assert Loop(policy_of(scaleDown=AT_ONCE), job_target(3, job=job)).step(0) == lowest


def test_jobs_divide_a_queue_and_pass_on_what_they_cannot_use():
    targets = [job_target(0, name="a", completions=2), job_target(0, name="b"), job_target(0, name="c")]
    paused = job_target(3, name="d", started=3, annotations=Annotations(paused=True))
    loop = Loop(policy_of(), *targets, paused)
    loop.step(Reading(22, START, START, in_flight=3))
    assert loop.sizes == [2, 10, 10, 3]


def size_at(window, moment):
    now = datetime.datetime.fromisoformat(moment).timestamp()
    policy = policy_of("Deployment", schedule=[{"min": 7, **window}], scaleDown=AT_ONCE)
    return Loop(policy, deployment_target(0), now=now).step(0, after=0)


OFFICE = {"cron": "0 9 * * mon-fri", "duration": "8h", "timezone": "Europe/Berlin"}
SMALL_HOURS = {"cron": "30 2 * * *", "duration": "1h", "timezone": "Europe/Berlin"}


@pytest.mark.parametrize(
    ("window", "moment", "is_open"),
    [
        (OFFICE, "2030-01-07T07:59:59Z", False),
        (OFFICE, "2030-01-07T08:00:00Z", True),
        (OFFICE, "2030-01-07T16:00:00Z", False),
        (OFFICE, "2030-07-08T07:00:00Z", True),
        (OFFICE, "2030-07-07T10:00:00Z", False),  # A Sunday.
        # 02:30 does not happen on this night, so the window opens when the clocks jump.
        (SMALL_HOURS, "2030-03-31T00:59:00Z", False),
        (SMALL_HOURS, "2030-03-31T01:10:00Z", True),
        # It happens twice on this one, and the window opens once.
        (SMALL_HOURS, "2030-10-27T00:40:00Z", True),
        (SMALL_HOURS, "2030-10-27T01:10:00Z", True),
        (SMALL_HOURS, "2030-10-27T01:40:00Z", False),
    ],
)
def test_a_schedule_follows_its_time_zone(window, moment, is_open):
    assert size_at(window, moment) == (7 if is_open else 0)


def test_a_window_max_beats_the_policy_min():
    policy = policy_of("Deployment", min=5, schedule=[{"cron": "* * * * *", "duration": "5m", "max": 2}])
    assert Loop(policy, deployment_target(5)).step(50) == 2

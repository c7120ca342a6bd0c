"""The moment of a drain step, from the events that the controller sees, and what is put down to a step."""

import pytest

from tests.support.policies import quick_policy

GONE = "2030-01-01T00:00:00Z"


async def measure_lag(rig, lag, name="other"):
    """A pod of a calm Job gets ready, and is counted a batch period after the Job controller sees that."""
    rig.busy_job(1, name)
    await rig.start(quick_policy(name, "depth", min=1), name)
    rig.pod(f"{name}-1", "Pending")
    await rig.advance(5)
    rig.pod(f"{name}-1")
    await rig.advance(lag + 1)
    rig.job(name, status={"active": 2, "ready": 2})


async def draining(rig, pods=4, *, lag=None, **policy):
    if lag is not None:
        await measure_lag(rig, lag)
    rig.busy_job(pods)
    await rig.start(quick_policy("work", "depth", interval="1h", **policy))
    await rig.advance(10)
    rig.mark()


@pytest.mark.parametrize(("lag", "moment"), [(None, None), (0, 40), (0.3, 340), (2, 2040)])
async def test_the_step_comes_just_after_the_lag_once_that_is_measured(rig, lag, moment):
    await draining(rig, lag=lag)
    rig.pod("work-0", "Succeeded")
    await rig.advance(5)
    assert rig.writes == ([(moment, "work", 3)] if moment else [])


async def test_another_tenants_slow_job_does_not_move_the_step(rig):
    await draining(rig, lag=0)
    rig.namespace = "other"
    await measure_lag(rig, 20, "slow")
    assert rig.services.lag_in("other") == pytest.approx(20)

    rig.mark()
    rig.pod("work-0", "Succeeded")
    await rig.advance(5)
    assert rig.writes == [(40, "work", 3)]


async def test_so_it_does_when_an_earlier_event_has_started_the_timer(rig):
    await draining(rig, lag=0.3)
    rig.pod("work-3", "Unknown")  # Any event starts the Job controller's timer.
    await rig.advance(0.2)
    rig.pod("work-0", "Succeeded")
    await rig.advance(5)
    assert rig.writes == [(540, "work", 3)]


async def test_a_pod_that_ends_just_before_a_sync_is_left_to_be_replaced(rig):
    await draining(rig, lag=0)
    rig.pod("work-3", "Unknown")
    await rig.advance(0.97)
    rig.pod("work-0", "Succeeded")
    await rig.advance(0.05)
    rig.pod("work-4", "Pending")
    rig.pod("work-0", "Succeeded", tracked=False)
    await rig.advance(5)
    assert rig.writes == []


async def test_the_next_step_waits_until_the_last_is_answered(rig):
    await draining(rig, lag=0)
    rig.pod("work-0", "Succeeded")
    await rig.advance(0.1)
    rig.pod("work-1", "Succeeded")
    await rig.advance(0.15)
    rig.job(status={"active": 3, "succeeded": 1})
    rig.pod("work-0", "Succeeded", tracked=False)
    await rig.advance(0.1)
    assert rig.writes == [(40, "work", 3), (250, "work", 2)]


async def test_a_step_that_a_new_pod_overtook_is_taken_back_at_once(rig):
    await draining(rig, lag=0)
    rig.pod("work-0", "Succeeded")
    await rig.advance(0.05)
    rig.pod("work-4", "Pending", node="")
    await rig.advance(0.1)
    assert rig.writes == [(40, "work", 3), (50, "work", 4)]


@pytest.mark.parametrize(("after", "counted"), [(29.999, 1), (30.001, 0)])
async def test_a_deletion_is_put_down_to_a_shrink_of_the_last_30_s(rig, after, counted):
    await draining(rig, lag=0)
    rig.pod("work-0", "Succeeded")
    await rig.advance(0.04 + after)

    for name in ("work-1", "work-2"):  # The step was of one place, and explains no more.
        rig.pod(name, tracked=False, deletionTimestamp=GONE)
    await rig.advance()

    assert rig.report("work").interrupted_pods == counted
    assert [reason for reason, _ in rig.events].count("WorkInterrupted") == counted


@pytest.mark.parametrize(("after", "counted"), [(0.499, 1), (0.501, 0)])
async def test_a_finished_pod_counts_only_if_it_goes_straight_after_its_finalizer(rig, after, counted):
    await draining(rig, lag=0)
    rig.pod("work-0", "Succeeded")
    await rig.advance(0.6)
    rig.pod("work-0", "Succeeded", tracked=False)
    await rig.advance(after)

    rig.pod("work-0", "Succeeded", tracked=False, deletionTimestamp=GONE)
    await rig.advance()

    assert rig.report("work").removed_pods == counted


async def test_a_pod_that_someone_else_deletes_is_not_counted(rig):
    await draining(rig, lag=0)
    rig.pod("work-0", "Succeeded")
    await rig.advance(0.6)
    rig.pod("work-1", deletionTimestamp=GONE)
    await rig.advance()
    assert rig.report("work").removed_pods == 0

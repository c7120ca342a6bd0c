"""Several queues, spare workers, and windows that end by a cron expression."""

import datetime
import random

import pytest

from autoscaler.core.demand.schedule import open_window
from autoscaler.core.model.observation import Target
from autoscaler.core.model.readings import Reading, combined
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import PodFacts, PodStage, Workers
from autoscaler.policy import PolicyError
from tests.support.deciding import OUTAGE, REPLICA_SET, START, Loop, deployment_target, job_target, policy_of

URGENT = {"name": "urgent", "depth": "a", "inFlight": "b", "goal": {"itemsPerWorker": 1}}
BULK = {"name": "bulk", "depth": "c", "inFlight": "d", "goal": {"itemsPerWorker": 20}}


def several(kind="Deployment", queues=(URGENT, BULK), **fields):
    fields.setdefault("scaleDown", {"stabilize": 0})
    return policy_of(kind, queue=None, goal=None, queues=list(queues), **fields)


def step(loop, urgent, bulk, after=5):
    """Each is a depth, or what was read."""
    now = loop.now + after
    readings = (Reading(each, now, now, 0) if isinstance(each, int) else each for each in (urgent, bulk))
    return loop.step(combined(tuple(zip(("urgent", "bulk"), readings, strict=True))), after=after)


@pytest.mark.parametrize(("combine", "workers"), [(None, 8), ("sum", 8), ("max", 5)])
@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_each_queue_is_sized_by_its_own_goal(kind, combine, workers):
    loop = Loop(several(kind, combine=combine), job_target(0) if kind == "Job" else deployment_target(0))
    assert step(loop, 3, 81) == workers
    assert {name: need.workers for name, need in loop.decision.needs.items()} == {
        "urgent": 3,
        "bulk": 5,
    }


def test_while_one_queue_has_no_data_the_target_grows_and_never_shrinks():
    chance = random.Random(1)
    for combine in ("sum", "max"):
        loop = Loop(several(combine=combine, tolerance=0), deployment_target(5))
        for _ in range(300):
            before, depth, bulk = loop.sizes[0], chance.randrange(30), chance.choice([0, OUTAGE])
            assert step(loop, depth, bulk) == (max(before, depth) if bulk is OUTAGE else depth)
            said = [each.message for each in loop.decision.conditions if each.reason is Reason.QUERY_FAILED]
            assert [text.partition(":")[0] for text in said] == ["bulk"] * (bulk is OUTAGE)


@pytest.mark.parametrize("urgent", [0, OUTAGE])
def test_fallback_applies_to_one_queues_outage_as_to_all(urgent):
    loop = Loop(several(fallback={"after": "1m", "workers": 4}), deployment_target(1))
    assert [step(loop, urgent, OUTAGE, after=40) for _ in range(3)] == [1, 1, 4]


def test_mode_idle_removes_only_pods_that_are_idle_on_every_queue():
    pods = tuple(PodFacts(name, PodStage.READY, START - 100) for name in "abc")
    target = Target("uid", REPLICA_SET, "work", 3, Workers(running_since=(START - 100,) * 3, pods=pods))
    loop = Loop(several(combine="max", scaleDown={"mode": "idle", "stabilize": 0}), target)
    urgent, bulk = (
        Reading(0, START, START, 1, None, {name: int(name == busy) for name in "abc"}) for busy in "ab"
    )
    assert step(loop, urgent, bulk) == 2
    assert loop.plan.actions[0].first.pods == ("c",)


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"queues": [URGENT, URGENT]}, "two queues are named urgent"),
        ({"queues": [URGENT | {"goal": {"finishWithin": "1h"}}]}, "a deadline is for a whole Job"),
        (
            {
                "queues": [URGENT | {"goal": {"maxWait": "1m"}}, BULK | {"inFlight": None}],
                "worker": {"itemDuration": 5},
            },
            "inFlight",
        ),
        ({"queues": [URGENT, BULK | {"inFlight": None}], "scaleDown": {"mode": "idle"}}, "every queue"),
        ({"queues": [URGENT | {"name": f"q{number}"} for number in range(21)]}, "20"),
        ({"queues": []}, "goal"),
    ],
)
def test_queues_that_cannot_work_are_refused(fields, culprit):
    with pytest.raises(PolicyError, match=culprit):
        several(**fields)


def test_queues_replace_queue_and_goal():
    with pytest.raises(PolicyError, match="cannot be used with queues"):
        policy_of(queues=[URGENT])


def test_spare_workers_come_on_top_at_every_load_within_max():
    loop = Loop(policy_of("Deployment", spare=2, max=50, scaleDown={"stabilize": 0}), deployment_target(0))
    assert [loop.step(depth) for depth in (0, 1, 40, 41, 49, 0)] == [2, 3, 42, 43, 50, 2]
    assert loop.decision.reason is Reason.SPARE


def test_spare_workers_are_added_once_to_several_queues_and_shared_by_targets():
    assert step(Loop(several(spare=2), deployment_target(0)), 3, 20) == 6
    loop = Loop(policy_of(spare=2), job_target(0, name="a"), job_target(0, name="b"))
    loop.step(4)
    assert loop.sizes == [3, 3]


def test_spare_workers_do_not_pile_up_while_the_size_is_held():
    queue = {"depth": "a", "inFlight": "b", "throughput": "c"}
    loop = Loop(policy_of("Deployment", spare=2, queue=queue, goal={"maxWait": "1h"}), deployment_target(6))
    assert {loop.step(OUTAGE) for _ in range(10)} == {6}
    assert max(loop.step(Reading(0, loop.now + 5, loop.now + 5, 4, 0)) for _ in range(50)) == 6


def test_a_jobs_remaining_completions_limit_its_spare_workers():
    assert Loop(policy_of(spare=5), job_target(0, completions=3)).step(1) == 3


def open_hours(start, end, day):
    """The hours of that day, in UTC, at whose half the window is open."""
    schedule = policy_of(
        schedule=[{"cron": start, "end": end, "timezone": "Europe/Berlin", "min": 1}]
    ).schedule
    midnight = datetime.datetime.fromisoformat(f"{day}T00:30Z").timestamp()
    return [hour for hour in range(24) if open_window(schedule, midnight + hour * 3600)]


@pytest.mark.parametrize(
    ("start", "end", "day", "hours"),
    [
        pytest.param("0 8 * * *", "0 11 * * *", "2030-01-07", [7, 8, 9], id="a plain day"),
        pytest.param("0 23 * * *", "0 3 * * *", "2030-01-07", [0, 1, 22, 23], id="over midnight"),
        pytest.param("0 22 * * fri", "0 3 * * mon", "2030-01-07", [0, 1], id="a weekend's end"),
        pytest.param("0 8 * * mon-fri", "0 11 * * *", "2030-01-06", [], id="an end with no opening"),
        pytest.param("0 1 * * *", "0 5 * * *", "2030-03-31", [0, 1, 2, 23], id="spring is an hour short"),
        pytest.param("0 2 * * *", "30 2 * * *", "2030-03-31", [], id="a window that spring skips"),
        pytest.param("0 2 * * *", "0 5 * * *", "2030-10-27", [0, 1, 2, 3], id="autumn is an hour long"),
    ],
)
def test_a_window_closes_at_its_end_by_the_local_clock(start, end, day, hours):
    assert open_hours(start, end, day) == hours


@pytest.mark.parametrize(
    ("window", "why"),
    [
        ({}, "or end"),
        ({"end": "0 9 * * *", "duration": "1h"}, "keep one"),
        ({"end": "@daily"}, "never close"),
        ({"end": "0 0 * * 0-6"}, "never close"),
    ],
)
def test_a_window_needs_one_real_end(window, why):
    with pytest.raises(PolicyError, match=why):
        policy_of(schedule=[{"cron": "0 0 * * *", "min": 1, **window}])

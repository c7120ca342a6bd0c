"""Growths that the Job controller needs many seconds to answer."""

import asyncio

from tests.bench.drain import rig as rigs
from tests.support import consistently, eventually
from tests.support.policies import apply_policy, quick_policy

COLUMNS = ("Job", "Story", "Pods started", "Most at once", "Started pods removed", "Writes taken back")
SIZE = 150
_INTERRUPTED_AT, _LOWERED_TO = 40, 10
_LONG, _SHORT = 3600.0, 8.0
# The Job controller has long since acted on any write by then.
_AT_REST = 7.0


async def _begin(rig, name, duration, *, priority=0):
    queue = rig.node.queue(name)
    await rig.create_job(name, queue, completions=1000)
    policy = quick_policy(
        name,
        queue.depth_query,
        queue={"inFlight": queue.in_flight_query},
        max=SIZE,
        budget={"name": rigs.BUDGET, "priority": priority},
    )
    apply_policy(rig.api, policy, config_map=name)
    for _ in range(SIZE):
        queue.put(duration)
    return policy


async def _has_pods(rig, count):
    await eventually(lambda: len(rig.node.ledger.pods) >= count, timeout=90, interval=0.01)


async def _comes_to_rest(rig):
    def state():
        return [(pod.bound, pod.deleted) for pod in rig.node.ledger.pods], len(rig.logs("scaled"))

    async def is_at_rest():
        await consistently(state, equals=state(), duration=_AT_REST)
        return True

    await eventually(is_at_rest, timeout=120)


async def max_is_lowered(rig):
    policy = await _begin(rig, "work", _LONG)
    await _has_pods(rig, _INTERRUPTED_AT)
    await asyncio.to_thread(apply_policy, rig.api, policy | {"max": _LOWERED_TO}, config_map="work")
    await _comes_to_rest(rig)


async def budget_is_claimed(rig):
    await _begin(rig, "work", _LONG)
    await _has_pods(rig, _INTERRUPTED_AT)
    await _begin(rig, "urgent", _LONG, priority=1)
    await _comes_to_rest(rig)


async def burst(rig):
    await _begin(rig, "work", _SHORT)
    await eventually(lambda: len(rig.node.ledger.finished), equals=SIZE, timeout=120)
    await _comes_to_rest(rig)


STORIES = {story.__name__.replace("_", "-"): story for story in (max_is_lowered, budget_is_claimed, burst)}


def taken_back(rig):
    return sum(line["to"] > line["from"] and line["reason"] == "Draining" for line in rig.logs("scaled"))


async def measure(options, kind, story):
    async with rigs.running(kind, "distant", limit=SIZE, startup=options.startup) as rig:
        await STORIES[story](rig)
        started = [pod for pod in rig.node.ledger.pods if pod.bound]
        removed = sum(pod.removed_after_start for pod in started)
        return kind, story, len(started), rig.node.ledger.peak(), removed, taken_back(rig)

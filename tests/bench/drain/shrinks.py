"""Jobs that are shrunk and grown again until their items are gone."""

import asyncio
import contextlib
import math
import random
import statistics
import sys
import time
from typing import NamedTuple

from tests.bench.drain import rig as rigs
from tests.support import eventually
from tests.support.policies import apply_policy, quick_policy

COLUMNS = (
    "Job",
    "Condition",
    "Items",
    "Shrinks",
    "Started pods removed",
    "Items harmed",
    "Pods an item",
    "Most pods, of the budget",
    "Jobs completed",
    "Time ÷ fastest lossless",
    "Wait at the gate",
)
_NEIGHBOURS, _NEIGHBOUR_SIZE = 3, 8


class Shrink(NamedTuple):
    job: str
    asked: float
    until: float  # When the Job was allowed to grow again.


async def measure(options, kind, condition):
    is_real = condition == "real-node"
    items = (
        options.real_items if is_real else options.items if kind in ("auto", "gated") else options.timed_items
    )
    high, low = (options.high // 3, options.low // 3) if is_real else (options.high, options.low)
    neighbours = _NEIGHBOURS * (condition == "neighbours")
    # Enough for all but a few pods, so that it binds whenever the Jobs are high together.
    limit = options.jobs * high + neighbours * _NEIGHBOUR_SIZE - low // 2
    names = [f"work-{n}" for n in range(options.jobs)]
    async with rigs.running(kind, condition, limit=limit, startup=options.startup) as rig:
        shrinks = []
        for number in range(neighbours):
            name = f"neighbour-{number}"
            queue = await _start(options, rig, name, items * 10, options.duration / 3)
            await _set_max(rig, name, queue, _NEIGHBOUR_SIZE)
        # Beside them the Job controller is too slow to keep many pods at short items.
        slower = 3 if neighbours else 1
        count, mean = math.ceil(items / options.jobs / slower), options.duration * slower
        drivers = [_drive(options, rig, name, count, mean, (high, low), shrinks) for name in names]
        try:
            async with asyncio.timeout(options.timeout):
                await asyncio.gather(*drivers)
        except TimeoutError:
            for target in (await rig.replicas[-1].status())["targets"]:
                print(f"{kind}, {condition} timed out: {target['message']}", file=sys.stderr)
        with contextlib.suppress(AssertionError):
            await eventually(lambda: _completed(rig.api, names), equals=len(names), timeout=10, interval=0.5)
        ledger = rig.node.ledger
        started, taken = [pod for pod in ledger.pods if pod.bound], len(ledger.started)
        times = [pair for shrink in shrinks if (pair := _shrink_times(ledger, shrink, low))]
        took, fastest = (statistics.fmean(column) for column in zip(*times or [(math.nan,) * 2], strict=True))
        waits = [pod.ungated - pod.created for pod in started if not _made_during(pod, shrinks)]
        return (
            kind,
            condition,
            f"{len(ledger.finished):,}",
            len(times),
            sum(pod.removed_after_start for pod in started) + len(ledger.deleted_after_success),
            len(ledger.disturbed),
            f"{len(started) / taken:.2f}",
            f"{ledger.peak()} of {limit}",
            f"{_completed(rig.api, names)} of {len(names)}",
            f"{took:.2f} s ÷ {fastest:.2f} s = {took / fastest:.2f}",
            f"{statistics.median(waits):.3f} s" if kind in ("auto", "gated") else "",
        )


async def _start(options, rig, name, count, mean):
    """A Job with an item for each completion. Every other one is Indexed."""
    queue, chance = rig.node.queue(name), random.Random(f"{options.seed} {name}")
    for _ in range(count):
        queue.put(mean * chance.lognormvariate(-(options.sigma**2) / 2, options.sigma))
    shape = {"completionMode": "Indexed"} if int(name[-1]) % 2 else {}
    await rig.create_job(name, queue, completions=count, **shape)
    return queue


async def _set_max(rig, name, queue, size):
    policy = quick_policy(
        name,
        queue.depth_query,
        queue={"inFlight": queue.in_flight_query},
        mode="immediate" if rig.kind == "immediate" else "drain",
        max=size,
        budget={"name": rigs.BUDGET},
    )
    await asyncio.to_thread(apply_policy, rig.api, policy, config_map=name)


async def _drive(options, rig, name, count, mean, sizes, shrinks):
    """Edits the policy's `max` between the two sizes."""
    api, chance, (high, low) = rig.api, random.Random(f"{options.seed} {name} pauses"), sizes
    queue = await _start(options, rig, name, count, mean)

    def working():
        return sum(bool(pod.bound and not _end(pod)) for pod in rig.node.ledger.pods_of(app=name))

    async def until(check):
        """From a depth below `high` the Job would shrink by itself."""
        await eventually(lambda: check() or queue.depth < high, timeout=options.timeout, interval=0.1)
        return queue.depth >= high

    while True:
        await _set_max(rig, name, queue, high)
        await asyncio.sleep(options.duration * chance.uniform(1, 3))
        if not await until(lambda: working() > low * 1.5):
            break
        asked = time.time()
        await _set_max(rig, name, queue, low)
        await eventually(lambda: working() <= low, timeout=options.timeout, interval=0.2)
        await asyncio.sleep(chance.uniform(2, 4))
        shrinks.append(Shrink(name, asked, time.time()))

    async def is_over():
        """A Job that has counted a success twice completes with an item left."""
        if queue.in_flight:
            return False
        return queue.depth == 0 or await asyncio.to_thread(_completed, api, [name])

    await eventually(is_over, timeout=options.timeout, interval=0.5)


def _end(pod):
    return pod.exited or pod.gone


def _completed(api, names):
    return sum("Complete" in api.conditions(f"jobs/{name}") for name in names)


def _made_during(pod, shrinks):
    return any(each.job == pod.labels["app"] and each.asked < pod.created < each.until for each in shrinks)


def _shrink_times(ledger, shrink, low):
    """How long the shrink took and how long it had to, or None if it had nothing to do."""
    pods = [pod for pod in ledger.pods_of(app=shrink.job) if pod.bound and pod.bound < shrink.until]
    exits = {pod: _end(pod) or time.time() for pod in pods}
    due = exits | {
        attempt.pod: attempt.started + item.duration
        for item in ledger.items
        for attempt in item.attempts
        if attempt.interrupted
    }
    ends = sorted((due[pod] for pod in pods if pod.bound <= shrink.asked < exits[pod]), reverse=True)
    if len(ends) <= low:
        return None
    running, reached = 0, shrink.asked
    for at, change in sorted([(pod.bound, 1) for pod in pods] + [(exits[pod], -1) for pod in pods]):
        running += change
        if (running, change) == (low, -1) and at < shrink.until:
            reached = max(at, reached)
    return reached - shrink.asked, ends[low] - shrink.asked

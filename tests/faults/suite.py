"""Runs faults against a rig in a seeded order and at seeded moments, and measures what each one does."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass

from tests.support import eventually

# Back-off starts quickly, so a few more tries are fair however short the fault.
_FAIR_TRIES = 20
_FAIR_TRIES_A_SECOND = 1
# Twice what a round takes when every query, and the age of each, has to go alone.
_FAIR_QUERIES_A_ROUND = 36


@dataclass(frozen=True)
class Outcome:
    """Rates are of both replicas, during the fault. Times are from its end."""

    title: str
    seconds: float
    api_requests: int
    queries: int
    rounds: float
    most_failures: int  # Of one request by one replica.
    crashes: int
    wrong_changes: int
    harmed_items: int
    two_leaders: int
    failed_probes: int
    leader_after: float
    scaling_after: float
    drain_after: float

    def broken_promises(self):
        tries = _FAIR_TRIES + _FAIR_TRIES_A_SECOND * self.seconds
        promises = {
            "no crash": self.crashes == 0,
            "no retry storm": self.most_failures <= tries,
            "no query storm": self.queries <= _FAIR_QUERIES_A_ROUND * (1 + self.rounds),
            "no shrink on bad data": self.wrong_changes == 0,
            "no item interrupted": self.harmed_items == 0,
            "never two leaders": self.two_leaders == 0,
            "no failed probe": self.failed_probes == 0,
        }
        return [promise for promise, kept in promises.items() if not kept]


async def run(rig, scenarios):
    """Yields each outcome. Raises AssertionError if the controller does not recover."""
    chance, scenarios = random.Random(rig.options.seed), list(scenarios)
    chance.shuffle(scenarios)
    await eventually(rig.workload.followers_are_right, timeout=rig.options.patience, interval=0.1)
    for scenario in scenarios:
        await rig.replace_ended()
        await rig.workload.be_in_mid_drain()
        await asyncio.sleep(chance.uniform(0, rig.options.interval / 2))
        try:
            yield await _suffer(rig, scenario)
        except AssertionError as error:
            error.add_note(f"under the fault {scenario.name}")
            raise


async def _suffer(rig, scenario):
    workload, before, looks, began = rig.workload, _harm(rig), rig.looks, time.time()
    async with scenario.fault(rig):
        workload.move_followers()
        await asyncio.sleep(rig.options.hold if scenario.lasts else 0)
    ended, since = time.time(), time.monotonic()
    workload.edit_policy()
    # A step that was already due when the fault struck shows no recovery.
    step = workload.drain_step(after=0 if scenario.lasts else 1)
    leader, scaling, drain = await asyncio.gather(_leading(rig), _scaling(rig), step)
    ended = ended if scenario.lasts else time.time()
    await eventually(lambda: rig.looks > looks)

    def during(proxy):
        return [request for request in proxy.requests if began <= request.time <= ended]

    return Outcome(
        scenario.title,
        seconds=ended - began,
        api_requests=sum(len(during(proxy)) for proxy in rig.api_proxies),
        queries=len(during(rig.prometheus_proxy)),
        rounds=(ended - began) / rig.options.interval,
        most_failures=max(_most_failures(during(proxy)) for proxy in rig.api_proxies),
        **{name: count - before[name] for name, count in _harm(rig).items()},
        leader_after=leader - since,
        scaling_after=scaling - since,
        drain_after=drain - since,
    )


async def _leading(rig):
    await rig.leader()
    return time.monotonic()


async def _scaling(rig):
    for check in (rig.workload.edit_is_in_force, rig.workload.followers_are_right):
        await eventually(check, timeout=rig.options.patience, interval=0.2)
    return time.monotonic()


def _harm(rig):
    return {
        "crashes": rig.crashes(),
        "wrong_changes": rig.workload.wrong_changes(),
        "harmed_items": rig.workload.harmed_items(),
        "two_leaders": rig.two_leaders + rig.writes_out_of_turn(),
        "failed_probes": rig.failed_probes,
    }


def _most_failures(requests):
    """The Lease is polled at a fixed pace, and Events share one path, so neither counts."""
    failed = Counter(
        (request.method, request.path, request.query.get("labelSelector"), request.watch)
        for request in requests
        if (request.fault is not None or request.status is None or request.status >= 500)
        and "/leases" not in request.path
        and "/events" not in request.path
    )
    return max(failed.values(), default=0)

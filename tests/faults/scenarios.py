"""The faults. Each is a context manager, which the fault lasts for."""

import asyncio
import json
import re
import signal
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import unquote_plus

from tests.faults.workload import STEADY_JOBS
from tests.rigs import faults
from tests.support import eventually

NOT_LEASES = r"^(?!.*/leases)"
TARGETS = r"/(jobs|deployments)/"


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    fault: Callable
    group: str
    lasts: bool = True  # Otherwise it strikes once, and the controller has to get over it by itself.


SCENARIOS = {}


def scenario(title, group, *, lasts=True):
    def register(fault):
        name = fault.__name__.replace("_", "-")
        SCENARIOS[name] = Scenario(name, title, asynccontextmanager(fault), group, lasts)

    return register


@asynccontextmanager
async def _biting(rig, proxies):
    """Ends the injected faults, but not before one of them has met a request."""
    before = [len(proxy.requests) for proxy in proxies]
    try:
        yield
        await eventually(
            lambda: any(r.fault for p, start in zip(proxies, before, strict=True) for r in p.requests[start:])
        )
    finally:
        rig.clear()


async def _break_watches(rig, fault, path=""):
    await eventually(lambda: rig.break_watches(fault, path=path))


@scenario("API server killed and restarted", "servers")
async def api_killed(rig):
    await asyncio.to_thread(rig.sandbox.kubernetes.kill_api_server)
    try:
        yield
    finally:
        await asyncio.to_thread(rig.sandbox.kubernetes.start_api_server)


@scenario("410 on every watch", "api")
async def expired(rig):
    async with _biting(rig, rig.api_proxies):
        rig.inject(faults.Expire())
        await _break_watches(rig, faults.Expire())
        yield


@scenario("429 with `Retry-After: 2`", "api")
async def throttled(rig):
    async with _biting(rig, rig.api_proxies):
        # As on a real server, where leader election has a priority level of its own.
        rig.inject(faults.too_many_requests(2), path=NOT_LEASES)
        yield


@scenario("500, 503 and HTML pages", "api")
async def server_errors(rig):
    async with _biting(rig, rig.api_proxies):
        replies = (faults.status(500), faults.status(503), faults.html(502), faults.html(200))
        for number, reply in enumerate(replies):
            rig.inject(reply, probability=1 / (len(replies) - number))
        await _break_watches(rig, faults.Reset())
        yield


@scenario("Half of all connections reset", "api")
async def resets(rig):
    async with _biting(rig, rig.api_proxies):
        rig.inject(faults.Reset(), probability=0.5)
        await _break_watches(rig, faults.Reset())
        yield


@scenario("Pod watches go silent", "api", lasts=False)
async def silent_pods(rig):
    await _break_watches(rig, faults.Silence(), "/pods$")
    yield


@scenario("All watches go silent", "api", lasts=False)
async def silent_watches(rig):
    await _break_watches(rig, faults.Silence())
    yield


@scenario("Replies to writes lost", "api")
async def lost_replies(rig):
    async with _biting(rig, rig.api_proxies):
        rig.inject(faults.LoseReply(), method="PATCH", path=TARGETS)
        yield


@scenario("409 on every write", "api")
async def conflicts(rig):
    async with _biting(rig, rig.api_proxies):
        rig.inject(faults.conflict(), method="PATCH", path=TARGETS)
        yield


@scenario("Prometheus killed and restarted", "servers")
async def prometheus_killed(rig):
    await asyncio.to_thread(rig.sandbox.prometheus.kill)
    try:
        yield
    finally:
        await asyncio.to_thread(rig.sandbox.prometheus.start)


@scenario("Prometheus answers 3 intervals late", "prometheus")
async def prometheus_slow(rig):
    async with _biting(rig, [rig.prometheus_proxy]):
        rig.prometheus_proxy.inject(faults.Slow(3 * rig.options.interval))
        yield


def _vector(*values, **more):
    result = [{"metric": {"shard": str(n)}, "value": [0, value]} for n, value in enumerate(values)]
    body = {"status": "success", "data": {"resultType": "vector", "result": result}, **more}
    return faults.Reply(200, json.dumps(body).encode())


# Each could be taken for an empty queue.
RUBBISH = (
    _vector(),
    _vector("NaN"),
    _vector("-1"),
    _vector("-Inf"),
    _vector("0", "0"),
    _vector("0", warnings=["a store did not answer"]),
    faults.Reply(200, _vector("0").body[:-3]),
    faults.Reply(200, b"{}"),
    faults.Reply(200),
    faults.html(200),
    faults.rubbish(),
)


@scenario("Prometheus answers rubbish", "prometheus")
async def prometheus_rubbish(rig):
    unserved = set(range(STEADY_JOBS))

    def answer(request):
        """Each steady Job gets a kind of its own. A joint request gets an answer that fits no part of it."""
        numbers = re.findall(r"\+ 0 \* (\d+)", unquote_plus(request.body.decode()))
        if len(numbers) != 1:
            return _vector("0", "0")
        unserved.discard(int(numbers[0]))
        return RUBBISH[int(numbers[0])]

    assert len(RUBBISH) == STEADY_JOBS
    with rig.prometheus_proxy.inject(faults.Computed(answer)):
        yield
        await eventually(lambda: not unserved)


async def _signal_leader(rig, number):
    leader = await rig.leader()
    leader.expected_up = False
    leader.process.send_signal(number)
    return leader


@scenario("Leader killed", "leader", lasts=False)
async def leader_killed(rig):
    await _signal_leader(rig, signal.SIGKILL)
    yield


@scenario("Leader stopped with SIGTERM", "leader", lasts=False)
async def leader_stopped(rig):
    await _signal_leader(rig, signal.SIGTERM)
    yield


@scenario("Leader frozen until it is replaced", "leader")
async def leader_frozen(rig):
    frozen = await _signal_leader(rig, signal.SIGSTOP)
    try:
        yield
        await rig.leader()
    finally:
        frozen.process.send_signal(signal.SIGCONT)
        frozen.expected_up = True

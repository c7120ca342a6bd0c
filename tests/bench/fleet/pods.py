"""The large fleet with its pods, under the real Job controller, while other Jobs drain."""

import asyncio
import itertools
import time

from tests.bench.fleet.cluster import PODS_PER_JOB, jobs_path, pod_name, pods_path
from tests.bench.fleet.rows import FLEET, GROUPED, INTERVAL, ITEMS_PER_WORKER, job_names
from tests.bench.fleet.servers import Named, Sizes, meanwhile
from tests.bench.fleet.specimens import pod_status
from tests.rigs import Node
from tests.support.manifests import job
from tests.support.waiting import eventually

DRAINS = "drains"
_DRAINING_JOBS = ("first", "second")
_HIGH, _LOW = 12, 2
_ITEMS = 5000
# With an item in each pod, as many as its pods are for.
_DEPTH = PODS_PER_JOB * (ITEMS_PER_WORKER - 1)


class Churn:
    """Finishes pods at a steady rate, and starts those that the Job controller makes in their place."""

    def __init__(self, bench, names):
        self.replaced = 0
        self._bench = bench
        self._pods = [pod_name(name, number) for name in names for number in range(PODS_PER_JOB)]
        bench.random.shuffle(self._pods)

    async def finish_pods(self):
        times = itertools.count(time.monotonic(), 1 / self._bench.options.churn)
        for name, due in zip(self._pods, times, strict=False):
            await asyncio.sleep(due - time.monotonic())
            patch = {"status": pod_status(finished=True)}
            await self._bench.servers.send("PATCH", f"{pods_path(FLEET)}/{name}/status", patch)

    async def start_pods(self, version):
        async for pod in self._bench.servers.watch(
            pods_path(FLEET), version, Named, fieldSelector="spec.nodeName="
        ):
            await self._bench.cluster.start_pod(FLEET, pod.metadata.name)
            self.replaced += 1


class Drains:
    """Jobs of one-item pods on the stand-in node, pinned high and low in turn."""

    def __init__(self, bench, node):
        self.finished = 0
        self.sizes = Sizes()
        self._bench = bench
        self._node = node

    async def create(self):
        for name in _DRAINING_JOBS:
            queue = self._node.queue(name)
            self._node.run({"app": name}, queue, one_item=True)
            for _ in range(_ITEMS):
                queue.put(self._bench.random.uniform(3, 8))
            manifest = job(name, parallelism=0, completions=_ITEMS, annotations=_pin(0))
            await self._bench.servers.send("POST", jobs_path(DRAINS), manifest)
            policy = {
                "target": {"kind": "Job", "name": name},
                "queue": {"depth": queue.depth_query, "inFlight": queue.in_flight_query},
                "goal": {"itemsPerWorker": 1},
                "max": _HIGH,
            }
            await self._bench.cluster.add_policies(DRAINS, {name: policy})

    async def cycle(self, name):
        while True:
            await self._resize(name, _HIGH)
            await eventually(lambda: self._running(name) > _HIGH / 2, timeout=120)
            await asyncio.sleep(self._bench.random.uniform(0, 3))
            await self._resize(name, _LOW)
            self.finished += 1

    def _running(self, name):
        return sum(pod.live and pod.ready is not None for pod in self._node.ledger.pods_of(app=name))

    async def _resize(self, name, size):
        patch = {"metadata": {"annotations": _pin(size)}}
        await self._bench.servers.send("PATCH", f"{jobs_path(DRAINS)}/{name}", patch)
        await self.sizes.reach({name: size})


def _pin(size):
    return {"batch-autoscaler/pinned": str(size)}


async def _keep_moving(bench, names):
    """Every depth changes in every interval, though never by enough to need another worker."""
    for depth in itertools.cycle(range(_DEPTH - ITEMS_PER_WORKER // 2 + 1, _DEPTH + 1)):
        bench.cluster.depths.publish(dict.fromkeys(names, depth))
        await asyncio.sleep(INTERVAL / 2)


async def pods(bench):
    cluster, servers, names = bench.cluster, bench.servers, job_names(bench.options.large)
    kubernetes = servers.sandbox.kubernetes
    await cluster.add_jobs(FLEET, names, running=True)
    await cluster.add_pods(FLEET, names, PODS_PER_JOB)
    await cluster.add_policies(FLEET, {"fleet": GROUPED})
    await bench.ready(names, _DEPTH)
    await asyncio.to_thread(kubernetes.start_controller_manager)
    await servers.create_namespace(DRAINS)
    with Node(servers.sandbox, DRAINS, startup=0.5) as node:
        churn, drains = Churn(bench, names), Drains(bench, node)
        await drains.create()
        async with bench.controller() as controller:
            await controller.decided_on([*_DRAINING_JOBS, *names])
            version, began = await servers.version(pods_path(DRAINS)), time.monotonic()
            async with meanwhile(
                churn.finish_pods(),
                churn.start_pods(version),
                drains.sizes.follow(servers, jobs_path(DRAINS), version),
                *map(drains.cycle, _DRAINING_JOBS),
            ):
                await asyncio.sleep(bench.options.settle)
                still = await controller.usage_over(bench.options.window)
                async with meanwhile(_keep_moving(bench, names)):
                    moving = await controller.usage_over(bench.options.window)
            rate = churn.replaced / (time.monotonic() - began)
        kubernetes.kill_controller_manager()
        ledger = node.ledger
        steps = sum(
            entry["namespace"] == DRAINS and entry["to"] < entry["from"]
            for entry in controller.controller.logs("scaled")
        )
        resized = sum(entry["namespace"] == FLEET for entry in controller.controller.logs("scaled"))
        assert steps, "the drains made no step"
        assert not resized, f"the fleet at rest had {resized} resizes"
        drained = (
            f"{len(ledger.disturbed)} of {len(ledger.started)} items interrupted and "
            f"{len(ledger.deleted_after_success)} completions lost, "
            f"in {drains.finished} drains of {steps} steps in all"
        )
    await cluster.clear(DRAINS)
    case = f"{len(names):,} Jobs with {len(names) * PODS_PER_JOB:,} pods, {rate:.0f} replaced a second"
    yield case, "400 MiB", f"{still}; first pass {controller.first_pass:.1f} s"
    yield "The same, and every depth changes in every interval", "400 MiB", str(moving)
    yield "Drains during those two", "lossless", drained

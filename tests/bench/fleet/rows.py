"""The cases. Each fills the cluster, runs a fresh controller, and yields (case, goal, measured) rows."""

import asyncio
import math
import random
import statistics
import time
from contextlib import asynccontextmanager

from tests.bench.fleet.cluster import job_name, jobs_path, namespace_name, pod_name
from tests.bench.fleet.process import running_controller
from tests.bench.fleet.servers import DEPTH, Sizes, in_parallel, meanwhile

INTERVAL = 5
ITEMS_PER_WORKER = 10
FLEET = namespace_name(0)
_COMMON = {"goal": {"itemsPerWorker": ITEMS_PER_WORKER}, "max": 50, "interval": INTERVAL}
GROUPED = {
    "target": {"kind": "Job", "selector": "team=media"},
    "queue": {"depth": f"sum by (queue) ({DEPTH})", "seriesLabel": "queue"},
    **_COMMON,
}


def own_policy(name):
    return {
        "target": {"kind": "Job", "name": name},
        "queue": {"depth": f'sum({DEPTH}{{queue="{name}"}})'},
        **_COMMON,
    }


def job_names(count, first=0):
    return [job_name(number) for number in range(first, first + count)]


class Bench:
    def __init__(self, cluster, options, env=None):
        self.env = env  # Chooses another revision's controller.
        self.cluster = cluster
        self.servers = cluster.servers
        self.options = options
        self.random = random.Random(options.seed)
        self.quiet_grouped = {}  # Usage and first pass, by the number of Jobs.

    @asynccontextmanager
    async def controller(self, *flags):
        self.cluster.watched = True
        async with running_controller(
            self.servers, "--kube-api-qps", 500, *flags, env=self.env
        ) as controller:
            yield controller
        self.cluster.watched = False

    async def parked_fleet(self, count, policy=GROUPED):
        names = job_names(count)
        await self.cluster.add_jobs(FLEET, names)
        await self.cluster.add_policies(FLEET, {"fleet": policy})
        await self.ready(names)
        return names

    async def ready(self, names, depth=0):
        await self.cluster.depths.show(dict.fromkeys(names, depth), only=True)
        await self.cluster.caught_up()

    async def events_reach(self, count):
        async with asyncio.timeout(60):
            while (await self.servers.served())["events"] < count:  # noqa: ASYNC110
                await asyncio.sleep(1)

    async def settled_usage(self, controller, names):
        await controller.decided_on(names)
        await asyncio.sleep(self.options.settle)
        return await controller.usage_over(self.options.window)

    async def quiet(self, names):
        async with self.controller() as controller:
            usage = await self.settled_usage(controller, names)
        served = usage.served
        text = (
            f"{usage}; first pass {controller.first_pass:.1f} s; {served['writes']:.0f} writes; "
            f"{served['queries']:.0f} queries in {usage.seconds / INTERVAL:g} intervals; "
            f"{served['reads'] / usage.seconds:.2f} API reads a second; {controller.series:,} series"
        )
        return usage, controller.first_pass, text

    async def grouped_quiet(self, count):
        if count not in self.quiet_grouped:
            await self.cluster.clear()
            self.quiet_grouped[count] = await self.quiet(await self.parked_fleet(count))
        return self.quiet_grouped[count]


async def grouped(bench):
    count = bench.options.small
    goal = "0.04 cores, 120 MiB; no writes; one query an interval"
    yield f"{count:,} Jobs, one grouped policy, quiet", goal, (await bench.grouped_quiet(count))[2]


async def _policy_each(bench, namespaces):
    names = job_names(bench.options.small)
    for number in range(namespaces):
        share = names[number::namespaces]
        await bench.cluster.add_jobs(namespace_name(number), share)
        await bench.cluster.add_policies(namespace_name(number), {name: own_policy(name) for name in share})
    await bench.ready(names)
    return (await bench.quiet(names))[2]


async def each(bench):
    case = f"{bench.options.small:,} Jobs, a policy and a query each, quiet"
    yield case, "0.10 cores, 140 MiB", await _policy_each(bench, 1)


async def spread(bench):
    count = bench.options.namespaces
    case = f"{bench.options.small:,} Jobs, a policy and a query each, over {count} namespaces, quiet"
    yield case, "0.15 cores", await _policy_each(bench, count)


async def large(bench):
    count = bench.options.large
    goal = "0.25 cores, 300 MiB; first pass 15 s"
    yield f"{count:,} Jobs, one grouped policy, quiet", goal, (await bench.grouped_quiet(count))[2]


async def growth(bench):
    few, many = bench.options.small, bench.options.large
    (before, first_before, _), (after, first_after, _) = [await bench.grouped_quiet(n) for n in (few, many)]
    measured = (
        f"CPU {after.cores / before.cores:.1f} times, memory {after.mib / before.mib:.1f} times "
        f"({(after.mib - before.mib) * 1024 / (many - few):.1f} KiB a Job), "
        f"first pass {first_after / first_before:.1f} times"
    )
    yield f"From {few:,} to {many:,} Jobs", f"at most {many / few:g} times", measured


async def unrelated(bench):
    cluster, count = bench.cluster, bench.options.large
    others = job_names(count, first=500_000)

    async def keep_changing():
        while True:
            name = bench.random.choice(others)
            await cluster.store(each.copy(FLEET, name) for each in (cluster.other_pod, cluster.config_map))
            await asyncio.sleep(0.04)

    for original in (cluster.other_pod, cluster.config_map):
        await cluster.store(original.copy(FLEET, name) for name in others)
    names = await bench.parked_fleet(bench.options.small)
    async with meanwhile(keep_changing()):
        measured = (await bench.quiet(names))[2]
    case = (
        f"{len(names):,} Jobs, grouped, beside {count:,} other pods and {count:,} ConfigMaps, some changing"
    )
    yield case, "as without them", measured


async def burst(bench):
    servers, path = bench.servers, jobs_path(FLEET)
    names = await bench.parked_fleet(bench.options.small, GROUPED | {"scaleDown": {"stabilize": 0}})
    sizes, bare, totals, spans = Sizes(), [], [], []

    async def bare_loop(size):
        began, patch = time.monotonic(), {"spec": {"parallelism": size}}
        await in_parallel(lambda name: servers.send("PATCH", f"{path}/{name}", patch), names)
        return time.monotonic() - began

    async def fill(size):
        """Then wait for the Events too, so that the next round starts in peace."""
        events = (await servers.served())["events"] + len(names)
        visible = await bench.cluster.depths.show(dict.fromkeys(names, size * ITEMS_PER_WORKER))
        patched = (await sizes.reach(dict.fromkeys(names, size))).values()
        await bench.events_reach(events)
        return visible, min(patched), max(patched)

    async with meanwhile(sizes.follow(servers, path, await servers.version(path))):
        bare = [await bare_loop(size) for size in (1, 0, 1)]
        await bench.cluster.depths.show(dict.fromkeys(names, ITEMS_PER_WORKER))
        async with bench.controller() as controller:
            await controller.decided_on(names)
            for _ in range(bench.options.bursts):
                # The worst moment is just after a tick, and emptying the queues shows when the ticks fall.
                _, tick, _ = await fill(0)
                await asyncio.sleep((tick - time.monotonic()) % INTERVAL)
                visible, first, last = await fill(5)
                totals.append(last - visible)
                spans.append(last - first)
    needed = statistics.median(bare)
    goal = f"{INTERVAL + 1.5 * needed:.1f} s: one interval plus 1.5 times a bare loop's {needed:.2f} s"
    measured = (
        f"{max(totals):.1f} s at worst of {len(totals)}; {max(spans):.2f} s from the first patch to the last"
    )
    yield f"{len(names):,} queues fill at once, just after a tick", goal, measured


async def change_one_by_one(bench, names, sizes):
    visible = {}
    for name in bench.random.sample(names, bench.options.changes):
        visible[name] = await bench.cluster.depths.show({name: ITEMS_PER_WORKER})
    patched = await sizes.reach(dict.fromkeys(visible, 1))
    delays = sorted(patched[name] - visible[name] for name in visible)
    p99 = delays[math.ceil(0.99 * len(delays)) - 1]
    return (
        f"p99 {p99:.2f} s, mean {statistics.mean(delays):.2f} s, worst {delays[-1]:.2f} s, of {len(delays)}"
    )


async def single(bench):
    servers, path = bench.servers, jobs_path(FLEET)
    names, sizes = await bench.parked_fleet(bench.options.large), Sizes()
    async with (
        bench.controller() as controller,
        meanwhile(sizes.follow(servers, path, await servers.version(path))),
    ):
        await controller.decided_on(names)
        measured = await change_one_by_one(bench, names, sizes)
    yield f"One queue changes among {len(names):,}", f"p99 {INTERVAL + 0.5} s", measured


async def waves(bench):
    """Each Job comes with a pod, is resized once, and goes."""
    cluster, path, size = bench.cluster, jobs_path(FLEET), bench.options.large // 5
    await bench.parked_fleet(0)
    sizes, after = Sizes(), []
    async with (
        bench.controller() as controller,
        meanwhile(sizes.follow(bench.servers, path, await bench.servers.version(path))),
    ):
        for wave in range(bench.options.waves):
            names = job_names(size, first=wave * size)
            events = (await bench.servers.served())["events"] + size
            await cluster.depths.show(dict.fromkeys(names, ITEMS_PER_WORKER), only=True)
            await cluster.add_pods(FLEET, names, 1)
            await cluster.add_jobs(FLEET, names)
            await sizes.reach(dict.fromkeys(names, 1))
            await controller.decided_on(names)
            await cluster.remove("jobs", FLEET, names)
            await cluster.remove("pods", FLEET, [pod_name(name, 0) for name in names])
            await controller.decided_on([])
            await bench.events_reach(events)
            after.append(controller.mib())
    measured = f"{', '.join(f'{mib:.0f}' for mib in after)} MiB after each wave"
    yield f"{len(after) * size:,} Jobs come and go, {size:,} at a time", "flat", measured

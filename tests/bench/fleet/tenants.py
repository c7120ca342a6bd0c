"""Many namespaces, and what one of them, or a crowd of readers, can do to another."""

import asyncio
import contextlib
import itertools
import json
import time

from tests.bench.fleet.cluster import job_name, jobs_path, namespace_name
from tests.bench.fleet.rows import (
    GROUPED,
    INTERVAL,
    ITEMS_PER_WORKER,
    change_one_by_one,
    job_names,
    own_policy,
)
from tests.bench.fleet.servers import DEPTH, Sizes, in_parallel, meanwhile
from tests.policy.test_bounded_work import costly_policy
from tests.support.manifests import policy_configmap
from tests.support.waiting import eventually

_ALL_JOBS = "/apis/batch/v1/jobs"
_BYSTANDER, _ITS_JOB = namespace_name(999), job_name(999_999)
_ELSEWHERE = "fleet-x{:02}"
_OTHER_CHANGES_A_SECOND = 25
_READERS = 16
_ANY_KIND = {"scaleDown": {"mode": "immediate"}}
_FIRST_SIZE = 900


async def _many_namespaces(bench):
    """Two Jobs in each, under one policy with a query of its own."""
    names = job_names(2 * bench.options.tenants)

    async def fill(number):
        own = names[2 * number : 2 * number + 2]
        depth = f'sum by (queue) ({DEPTH}{{queue=~"{"|".join(own)}"}})'
        await bench.cluster.add_jobs(namespace_name(number), own)
        policy = GROUPED | {"queue": GROUPED["queue"] | {"depth": depth}}
        await bench.cluster.add_policies(namespace_name(number), {"own": policy})

    await in_parallel(fill, range(bench.options.tenants), 8)
    await bench.ready(names)
    return names


async def namespaces(bench):
    cluster, options, names = bench.cluster, bench.options, await _many_namespaces(bench)
    case, sizes = f"{options.tenants:,} namespaces, a policy and a query each, two Jobs each", Sizes()
    async with bench.controller() as controller:
        alone = await bench.settled_usage(controller, names)
        measured = (
            f"{alone}; first pass {controller.first_pass:.1f} s; "
            f"{alone.served['queries'] / alone.seconds * INTERVAL:.0f} queries an interval"
        )
        yield f"{case}, quiet", "0.10 cores, 180 MiB; first pass 15 s", measured
        yield (
            "Connections to the API server",
            "do not grow with the namespaces",
            str(controller.connections()),
        )
        async with meanwhile(sizes.follow(bench.servers, _ALL_JOBS, await bench.servers.version(_ALL_JOBS))):
            yield (
                "One queue changes among them",
                f"p99 {INTERVAL + 0.5} s",
                await change_one_by_one(bench, names, sizes),
            )

    def other_pod(number):
        """A Job's, since the API server would filter out any other."""
        job = job_name(500_000 + number)
        return cluster.job_pod.copy(_ELSEWHERE.format(number % 50), f"{job}-00000", job)

    async def keep_changing():
        for due in itertools.count(time.monotonic(), 1 / _OTHER_CHANGES_A_SECOND):
            await asyncio.sleep(due - time.monotonic())
            await cluster.store([other_pod(bench.random.randrange(count))])

    count = 5 * options.large
    await cluster.store(map(other_pod, range(count)))
    await cluster.caught_up()
    async with bench.controller() as controller, meanwhile(keep_changing()):
        beside = await bench.settled_usage(controller, names)
    measured = (
        f"{beside.cores - alone.cores:+.3f} cores, {beside.peak_mib - alone.peak_mib:+.0f} MiB; "
        f"first pass {controller.first_pass:.1f} s"
    )
    case = f"Beside {count:,} pods of Jobs in other namespaces, {_OTHER_CHANGES_A_SECOND} changing a second"
    yield case, "+0.02 cores, +30 MiB", measured


class Bystander:
    """A namespace with one Job, whose queue changes as soon as it is resized, and a kubelet's probes."""

    def __init__(self, bench):
        self._bench = bench
        self._sizes = Sizes()
        # Downwards: no Job controller runs here, and a Job that gets no pods is not grown.
        self._next_size = itertools.count(_FIRST_SIZE, -1)
        self._waiting_since = None
        self._delays, self._probes = [], []

    async def create(self):
        await self._bench.cluster.add_jobs(_BYSTANDER, [_ITS_JOB])
        policy = own_policy(_ITS_JOB) | {"interval": 1, "max": _FIRST_SIZE, "tolerance": 0}
        policy["scaleDown"] = {"stabilize": 0, "mode": "immediate"}
        await self._bench.cluster.add_policies(_BYSTANDER, {"own": policy})

    @contextlib.asynccontextmanager
    async def watching(self, controller):
        servers, path = self._bench.servers, jobs_path(_BYSTANDER)
        async with meanwhile(
            self._sizes.follow(servers, path, await servers.version(path)),
            self._react(),
            self._probe(controller),
        ):
            yield

    def worst(self):
        """Since the last call, with a reaction that has yet to come."""
        self._delays.append(time.monotonic() - (self._waiting_since or time.monotonic()))
        text = (
            f"{len(self._delays) - 1} reactions, at most {max(self._delays) - 1:+.2f} s beyond the interval; "
            f"a probe at most {max(self._probes):.2f} s"
        )
        self._delays.clear()
        self._probes.clear()
        return text

    async def _react(self):
        for size in self._next_size:
            self._waiting_since = None
            visible = self._waiting_since = await self._bench.cluster.depths.show(
                {_ITS_JOB: size * ITEMS_PER_WORKER}
            )
            self._delays.append((await self._sizes.reach({_ITS_JOB: size}))[_ITS_JOB] - visible)

    async def _probe(self, controller):
        for path in itertools.cycle(("healthz", "readyz")):
            began = time.monotonic()
            async with self._bench.servers.http.get(
                f"{controller.controller.url}/{path}", raise_for_status=True
            ):
                self._probes.append(time.monotonic() - began)
            await asyncio.sleep(0.1)


def _config_maps(policies, each):
    texts = [policy if isinstance(policy, str) else json.dumps(policy) for policy in policies]
    return [
        policy_configmap(
            f"set-{start}", {f"p{n}.yaml": text for n, text in enumerate(texts[start : start + each])}
        )
        for start in range(0, len(texts), each)
    ]


def _nuisances(names):
    """The ConfigMaps of one namespace each."""

    def windows(cron, zone):
        return [{"cron": cron(number), "duration": 60, "timezone": zone, "min": 0} for number in range(50)]

    policies = [own_policy(name) | {"interval": 1} for name in names]
    misspelt = windows(lambda number: "0 8 * * *", "Europe/Berln")
    long_crons = windows(lambda number: "*/1," * 240 + f"{number} * * * *", "Europe/Berlin")
    return [
        _config_maps([policy | {"schedule": misspelt} for policy in policies[:80]], 80),
        _config_maps([policy | {"schedule": long_crons} for policy in policies[:60]], 15),
        _config_maps(
            [GROUPED | {"target": {"kind": "Job", "selector": f"team,n!={n}"}} for n in range(1000)], 1
        ),
        _config_maps(
            [each | {"queue": {"depth": f"no_function(a{n})"}} for n, each in enumerate(policies)], 500
        ),
        _config_maps(
            [
                each | {"target": {"kind": f"Jbo{n}", "name": "a"}} | _ANY_KIND
                for n, each in enumerate(policies)
            ],
            500,
        ),
        _config_maps(map(costly_policy, range(100)), 15),
        _config_maps(["a"] * 100_000, 50_000) + _config_maps(["a"] * 8000, 2000)[1:],
    ]


async def noisy(bench):
    cluster, servers, bystander = bench.cluster, bench.servers, Bystander(bench)
    names, posts = job_names(bench.options.small), []
    for number, config_maps in enumerate(_nuisances(names)):
        await cluster.add_jobs(namespace_name(number), names[: None if number == 3 else 300])
        posts += [(f"/api/v1/namespaces/{namespace_name(number)}/configmaps", each) for each in config_maps]
    await bystander.create()
    await bench.ready([*names, _ITS_JOB])

    @contextlib.asynccontextmanager
    async def leader(lease):
        flags = ("--leader-elect", "--leader-election-namespace", _BYSTANDER, "--leader-election-id", lease)
        began = time.monotonic()
        async with bench.controller(*flags) as controller:

            async def is_ready():
                return (await controller.controller.get("/readyz")).is_success

            await eventually(is_ready, timeout=60)
            controller.ready_after = time.monotonic() - began
            await eventually(lambda: controller.controller.logs("leading"))
            async with bystander.watching(controller):
                yield controller
                await asyncio.sleep(bench.options.window)
            lost = len(controller.controller.logs("standing by"))
            controller.outcome = (
                f"{bystander.worst()}; Lease lost {lost} times; {controller.mib('VmHWM'):.0f} MiB"
            )

    async with leader("first") as controller:
        await in_parallel(lambda post: servers.send("POST", *post), posts, 2)
    yield (
        "Seven namespaces apply costly ConfigMaps at once",
        "+1 s; no probe fails; the Lease is kept",
        controller.outcome,
    )
    async with leader("second") as controller:
        pass
    yield (
        "A new process meets them",
        "ready in 10 s",
        f"ready in {controller.ready_after:.1f} s; {controller.outcome}",
    )


async def readers(bench):
    bystander, replies = Bystander(bench), itertools.count()
    await bystander.create()
    names = await bench.parked_fleet(bench.options.large)

    async def keep_reading(url):
        while True:
            async with bench.servers.http.get(url, raise_for_status=True, auto_decompress=False) as reply:
                async for _ in reply.content.iter_any():
                    pass
            next(replies)

    async with bench.controller() as controller:
        await controller.decided_on([_ITS_JOB, *names])
        urls = [f"{controller.controller.url}/{path}" for path in ("status", "metrics")] * (_READERS // 2)
        async with bystander.watching(controller), meanwhile(*map(keep_reading, urls)):
            await asyncio.sleep(bench.options.window)
        measured = f"{bystander.worst()}; {next(replies)} replies; {controller.mib('VmHWM'):.0f} MiB"
    yield f"{_READERS} readers of /status and /metrics, with {len(names):,} Jobs", "+1 s", measured

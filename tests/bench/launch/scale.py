"""The cost of many quiet templates, and of many launched Jobs. docs/benchmarks.md has the method."""

import argparse
import asyncio
import time
from datetime import UTC, datetime

import msgspec

from autoscaler.controller.kinds.job_template import KEEP_SUCCEEDED
from autoscaler.kube.model.templates import ExpiringJob
from tests.bench.fleet.cluster import job_name, jobs_path, pods_path
from tests.bench.fleet.process import running_controller
from tests.bench.fleet.servers import DEPTH, Depths, Servers, in_parallel, meanwhile
from tests.bench.launch.manifests import policy, template
from tests.rigs import Sandbox
from tests.support import eventually, policy_configmap

WORKERS = 32
READINGS = 4


async def add(servers, namespace, names, scaling):
    await servers.create_namespace(namespace)
    path = f"/apis/batch/v1/namespaces/{namespace}/cronjobs"
    await in_parallel(lambda name: servers.send("POST", path, template(name, labels={"team": "a"})), names)
    config_map = policy_configmap("scaling", {"policy.yaml": scaling})
    await servers.send("POST", f"/api/v1/namespaces/{namespace}/configmaps", config_map)


async def quiet(servers, depths, options):
    names = [job_name(number) for number in range(options.templates)]
    scaling = policy("", {"depth": f"sum by (queue) ({DEPTH})", "seriesLabel": "queue"})
    scaling["target"] = {"kind": "CronJob", "selector": "team=a", "launch": True}
    await add(servers, "quiet", names, scaling)
    await depths.show(dict.fromkeys(names, 0), only=True)
    async with running_controller(servers, "--watch-namespace", "quiet") as controller:
        await controller.decided_on(names)
        await asyncio.sleep(5)
        usage = await controller.usage_over(options.window)
    served = usage.served
    print(
        f"{len(names):,} quiet templates: {usage}; {served['writes']:.0f} writes and "
        f"{served['queries']:.0f} queries in {usage.seconds} s; {controller.series:,} series",
        flush=True,
    )


class Lifecycles:
    """Plays Kubernetes' part in each Job's life, with the fewest writes: a pod, its success, the clean-up."""

    def __init__(self, servers, namespace):
        self.finished = 0
        self._servers, self._jobs, self._pods = servers, jobs_path(namespace), pods_path(namespace)

    async def run(self):
        servers, started = self._servers, set()
        async with asyncio.TaskGroup() as tasks:
            async for job in servers.watch(self._jobs, await servers.version(self._jobs), ExpiringJob):
                if job.spec.ttl_seconds_after_finished == KEEP_SUCCEEDED:
                    started.discard(job.metadata.uid)
                    tasks.create_task(self._delete(job.metadata.name))
                elif job.metadata.uid not in started:
                    started.add(job.metadata.uid)
                    tasks.create_task(self._work(job.metadata))

    async def _work(self, job):
        send, now = self._servers.send, datetime.now(UTC).strftime("%FT%TZ")
        owner = {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "name": job.name,
            "uid": job.uid,
            "controller": True,
        }
        metadata = {"name": job.name, "labels": {"job-name": job.name}, "ownerReferences": [owner]}
        await send(
            "POST", self._pods, {"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}}
        )
        await send("PATCH", f"{self._pods}/{job.name}/status", {"status": {"phase": "Succeeded"}})
        conditions = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
        status = {"succeeded": 1, "startTime": now, "completionTime": now, "conditions": conditions}
        await send("PATCH", f"{self._jobs}/{job.name}/status", {"status": status})
        self.finished += 1

    async def _delete(self, name):
        for path in (self._jobs, self._pods):
            await self._servers.send("DELETE", f"{path}/{name}", allow=(404,), propagationPolicy="Background")


async def many(servers, depths, options):
    await add(servers, "many", ["work"], policy("work", {"depth": f"sum({DEPTH})"}, max=WORKERS))
    lifecycles = Lifecycles(servers, "many")

    async def count_down():
        while True:
            depths.publish({"work": 2 * options.jobs + 1000 - lifecycles.finished}, only=True)
            await asyncio.sleep(0.5)

    flags = ("--watch-namespace", "many", "--kube-api-qps", 500)
    async with meanwhile(lifecycles.run(), count_down()), running_controller(servers, *flags) as controller:
        began = time.monotonic()
        print("\n| Jobs finished | Seconds | MiB | Series | Jobs that exist |\n|---|---|---|---|---|")
        for part in range(1, READINGS + 1):
            due = part * options.jobs // READINGS
            await eventually(lambda due=due: lifecycles.finished >= due, timeout=3600, interval=0.1)
            await controller.scrape()
            page = msgspec.json.decode(await servers.send("GET", jobs_path("many"), limit=1))
            exist = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
            seconds = time.monotonic() - began
            print(
                f"| {due:,} | {seconds:.0f} | {controller.mib():.0f} | {controller.series} | {exist:,} |",
                flush=True,
            )


async def run(sandbox, options):
    async with Servers(sandbox) as servers:
        depths = Depths(servers)
        if options.templates:
            await quiet(servers, depths, options)
        if options.jobs:
            await many(servers, depths, options)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.launch.scale", description=__doc__)
    parser.add_argument("--templates", type=int, default=1000, help="0 skips that case (default 1000)")
    parser.add_argument(
        "--window", type=int, default=30, help="seconds over which CPU is measured (default 30)"
    )
    parser.add_argument("--jobs", type=int, default=20_000, help="0 skips that case (default 20000)")
    options = parser.parse_args()
    with Sandbox(controllers=()) as sandbox:
        asyncio.run(run(sandbox, options))


if __name__ == "__main__":
    main()

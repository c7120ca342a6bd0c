"""Pods run and time waited when launching real containers. docs/benchmarks.md has the method.

Run it as `python -m tests.rigs.realnode -m tests.bench.launch.bursts`.
"""

import argparse
import asyncio
import random
import statistics
import time

from autoscaler.sandbox.work.queue import DEPTH
from tests.bench.launch.manifests import policy, template
from tests.rigs import IN_CLUSTER_CONTROLLERS, RealNode, Sandbox
from tests.support import Api, eventually
from tests.support.controller import Controllers
from tests.support.policies import apply_policy

SCRAPE = 15
ITEMS_A_BURST = 6
CRASHING_ITEMS = 3


class Case:
    """One template, with a namespace, a queue and a controller of its own."""

    def __init__(self, sandbox, node, options, name):
        self.node, self.options, self.name = node, options, name
        self.api = Api(sandbox, name)
        self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        self.queue = node.queue(name)
        self.controllers = Controllers(sandbox.kubeconfig, sandbox.prometheus_url, name, quiet=True)

    async def start(self, container, *flags, **fields):
        queries = {"depth": self.queue.depth_query, "inFlight": self.queue.in_flight_query}
        self.api.create(template(self.name, pod_spec={"containers": [container]}))
        apply_policy(self.api, policy(self.name, queries, **fields))
        controller = await self.controllers.spawn(*flags)
        await eventually(lambda: controller.reason(self.name), equals="QueueEmpty", timeout=90)
        return controller

    @property
    def pods(self):
        return self.node.ledger.pods_of(app=self.name)

    async def bursts(self, title, scraped_at, during_second=None):
        durations, items, between = random.Random(self.options.seed), [], 0
        for number in range(self.options.bursts):
            # Evenly over the time between two scrapes, so that the mean wait for one is half of it.
            phase = (number + 0.5) / self.options.bursts
            await asyncio.sleep(scraped_at + (1 + 4 * number + phase) * SCRAPE - time.time())
            between += sum(pod.live for pod in self.pods)
            before = len(self.pods)
            items += [self.queue.put(durations.uniform(4, 30))[0] for _ in range(ITEMS_A_BURST)]
            if number == min(1, self.options.bursts - 1) and during_second:
                await eventually(lambda before=before: len(self.pods) > before, timeout=60, interval=0.005)
                during_second()
        await eventually(lambda: all(item.finished for item in items), timeout=180)
        await asyncio.sleep(SCRAPE + 5)  # Time for a Job too many.
        between += sum(pod.live for pod in self.pods)
        first_takes = {}
        for item in sorted(items, key=lambda item: item.started):
            first_takes.setdefault(item.pod, item.started - item.pod.created)
        wait, startup = statistics.mean(item.wait for item in items), statistics.mean(first_takes.values())
        return (
            f"| {title} | {len(items)} | {len(self.pods)} | {wait:.1f} s | "
            f"{startup:.1f} s | {sum(i.interrupted for i in items)} | {between} |"
        )


async def until_empty(case, begin):
    await case.start(case.node.worker(case.queue, exit_when_empty=True), worker={"lifetime": "long-lived"})
    return await case.bursts("Exit on an empty queue", await begin())


async def one_item(case, begin):
    await case.start(case.node.worker(case.queue, one_item=True, exit_when_empty=True))
    return await case.bursts("One item each", await begin() + SCRAPE)


async def killed(case, begin):
    flags = ("--leader-elect", "--leader-election-namespace", case.name)
    leader = await case.start(case.node.worker(case.queue, one_item=True, exit_when_empty=True), *flags)
    await case.controllers.spawn(*flags)
    return await case.bursts("One item each, leader killed", await begin() + 2 * SCRAPE, leader.process.kill)


async def crashing(case, begin):
    controller = await case.start(case.node.worker(case.queue) | {"args": ["sh", "-c", "exit 1"]})
    await begin()
    case.queue.put(1, count=CRASHING_ITEMS)
    await asyncio.sleep(case.options.crash_for)
    return (
        f"\n{CRASHING_ITEMS} items and a worker that crashes at once: {len(case.api.list('jobs'))} Jobs in "
        f"{case.options.crash_for} s, and the reason is {await controller.reason(case.name)}."
    )


async def run(sandbox, node, options):
    cases = (until_empty, one_item, killed, crashing)
    ready = asyncio.Barrier(len(cases))

    async def begin():
        await ready.wait()
        return await asyncio.to_thread(sandbox.prometheus.value, f"max(timestamp({DEPTH}))")

    async def play(steps):
        case = Case(sandbox, node, options, steps.__name__.replace("_", "-"))
        with case.api:
            async with case.controllers:
                return await steps(case, begin)

    rows = await asyncio.gather(*map(play, cases))
    print("| Workers | Items | Pods run | Mean wait | Start-up | Interrupted | Pods between bursts |")
    print("|---|---|---|---|---|---|---|", *rows, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bursts", type=int, default=4, help=f"of {ITEMS_A_BURST} items each (default 4)")
    parser.add_argument("--crash-for", type=int, default=180, help="seconds (default 180)")
    parser.add_argument("--seed", type=int, default=1, help="for the items' durations (default 1)")
    options = parser.parse_args()
    with (
        Sandbox(controllers=IN_CLUSTER_CONTROLLERS, scrape_interval=SCRAPE) as sandbox,
        RealNode(sandbox) as node,
    ):
        asyncio.run(run(sandbox, node, options))


if __name__ == "__main__":
    main()

"""The cost of thousands of queues on one template, against one queue. docs/benchmarks.md has the method."""

import argparse
import asyncio
import random

from autoscaler.sandbox.servers.exporter import ExportedSample
from autoscaler.sandbox.work.queue import DEPTH, IN_FLIGHT
from tests.bench.fleet.process import running_controller
from tests.bench.fleet.servers import Servers
from tests.bench.launch.manifests import policy
from tests.bench.launch.scale import add
from tests.rigs import Sandbox
from tests.support import eventually
from tests.support.customer_node import CustomerNode


async def measure(servers, namespace, queues, busy, options):
    sandbox, chance = servers.sandbox, random.Random(1)
    empty = [
        ExportedSample(name, {"team": namespace, "queue": f"customer-{number}"}, 0)
        for number in range(busy, queues)
        for name in (DEPTH, IN_FLIGHT)
    ]
    sandbox.exporter.add(empty.copy)
    with CustomerNode(sandbox, namespace) as node:
        for number in range(busy):
            queue = node.customer(f"customer-{number}")
            for _ in range(max(20_000 // busy, 5)):
                queue.put(options.item * chance.uniform(0.5, 1.5))
        scaling = policy("work", node.queries, max=options.max)
        if queues == 1:
            del scaling["queue"]["each"]
            node.run({"app": "work"}, queue, one_item=True)
        await add(servers, namespace, ["work"], scaling)
        async with running_controller(servers, "--watch-namespace", namespace) as controller:
            await eventually(lambda: len(node.ledger.finished) >= options.max, timeout=300)
            await asyncio.sleep(options.warm_up)
            before = len(node.ledger.finished)
            usage = await controller.usage_over(options.window)
            done = len(node.ledger.finished) - before
            await controller.scrape()
    sandbox.exporter.remove(empty.copy)
    return (
        f"| {queues:,} | {busy:,} | {done} | {usage.cores:.3f} | {usage.mib:.0f} | "
        f"{usage.served['queries']:.0f} | {controller.series} |"
    )


async def run(sandbox, *case):
    async with Servers(sandbox) as servers:
        return await measure(servers, "customers", *case)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.launch.queues", description=__doc__)
    parser.add_argument("--queues", type=int, default=5000, help="default 5000")
    parser.add_argument("--busy", type=int, default=200, help="default 200")
    parser.add_argument("--max", type=int, default=100, help="default 100")
    parser.add_argument("--item", type=float, default=40, help="mean seconds of an item (default 40)")
    parser.add_argument("--warm-up", type=int, default=30, help="seconds (default 30)")
    parser.add_argument("--window", type=int, default=45, help="seconds that are measured (default 45)")
    options = parser.parse_args()
    print("| Queues | Busy | Items done | Cores | MiB | Requests | Series |\n|---|---|---|---|---|---|---|")
    for queues, busy in ((1, 1), (options.queues, options.busy)):
        with Sandbox(scrape_interval=5) as sandbox:
            print(asyncio.run(run(sandbox, queues, busy, options)), flush=True)


if __name__ == "__main__":
    main()

"""Two replicas at their default timings, and a draining Job, under each fault in turn."""

import argparse
import asyncio
import sys
from contextlib import aclosing

from autoscaler.controller.runtime.settings import DEFAULT_QPS
from tests.faults import suite
from tests.faults.rig import Options, Rig
from tests.faults.scenarios import SCENARIOS
from tests.rigs import Sandbox
from tests.support.chart import ChartAccount

COLUMNS = {
    "Fault": lambda each: each.title,
    "API requests/s": lambda each: f"{each.api_requests / each.seconds:.1f}",
    "Queries/s": lambda each: f"{each.queries / each.seconds:.1f}",
    "Wrong changes": lambda each: each.wrong_changes,
    "Items harmed": lambda each: each.harmed_items,
    "Two leaders": lambda each: each.two_leaders,
    "Leader after": lambda each: f"{each.leader_after:.1f} s",
    "Scaling after": lambda each: f"{each.scaling_after:.1f} s",
    "Drain after": lambda each: f"{each.drain_after:.1f} s",
}


def row(cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


async def measure(sandbox, account, options, scenarios):
    async with Rig.running(sandbox, account, options) as rig, aclosing(suite.run(rig, scenarios)) as outcomes:
        row(COLUMNS)
        row("---" for _ in COLUMNS)
        seen = []
        async for outcome in outcomes:
            row(cell(outcome) for cell in COLUMNS.values())
            seen.append(outcome)
        print(f"\nItems finished: {rig.workload.finished_items()}.", end=" ")
    print(f"Crashes: {sum(each.crashes for each in seen)}.", end=" ")
    print(f"Failed probes: {sum(each.failed_probes for each in seen)}.")
    return [f"{each.title}: {promise}" for each in seen for promise in each.broken_promises()]


def bounded(kind, low, high):
    def convert(text):
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)

    return convert


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hold", type=bounded(float, 1, 120), default=12, help="Seconds that a fault lasts.")
    parser.add_argument("--workers", type=bounded(int, 6, 200), default=40, help="Of the draining Job.")
    parser.add_argument("--followers", type=bounded(int, 2, 500), default=100, help="Jobs that need a write.")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), metavar="FAULT")
    arguments = parser.parse_args()
    options = Options(
        arguments.seed,
        arguments.hold,
        arguments.workers,
        longest_item=60,
        followers=arguments.followers,
        interval=5,
        qps=DEFAULT_QPS,
    )
    with Sandbox() as sandbox:
        scenarios = [SCENARIOS[name] for name in arguments.only]
        broken = asyncio.run(measure(sandbox, ChartAccount(sandbox), options, scenarios))
    if broken:
        sys.exit("Promises broken:\n" + "\n".join(broken))


if __name__ == "__main__":
    main()

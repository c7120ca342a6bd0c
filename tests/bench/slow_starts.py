"""Workers that load for 90 s, live and simulated: `python -m tests.bench.slow_starts`.

It also times each scrape until the write that it leads to.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import time

import yaml

from autoscaler.policy import parse_policy
from autoscaler.sandbox.servers.exporter import ExportedSample
from autoscaler.simulator import Item, Settings, simulate
from tests.bench.fidelity import compare, percentile_95
from tests.bench.launch.manifests import template
from tests.bench.workloads import log_normal
from tests.rigs import Sandbox
from tests.support import Api, deployment, eventually
from tests.support.controller import Controllers
from tests.support.loading import LoadingNode
from tests.support.policies import apply_policy

LOADING, ITEM, MAX_WAIT, SCRAPE, INTERVAL = 90, 10, 300, 15, 5
LEARNING_SCRAPES = 3


def scenarios(span, seed):
    """The kind of target and the items, at full scale."""
    rng = random.Random(seed)

    def stream(gap):
        return sorted(
            Item(rng.uniform(0, span), log_normal(rng, ITEM, 0.3)) for _ in range(round(span / gap))
        )

    burst = {"burst": ("CronJob", [Item(7, ITEM)] * 60)}
    return (
        burst | {"trickle": ("CronJob", stream(72)), "stream": ("Deployment", stream(15))} if span else burst
    )


def prepare(api, node, name, kind, speed):
    queue, launches = node.queue(name), kind == "CronJob"
    time.sleep(2.1 * SCRAPE / speed)  # A rate needs two samples.
    node.run({"app": name}, queue, exit_when_empty=launches)
    policy = {
        "target": {"kind": kind, "name": name, **({"launch": True} if launches else {})},
        "queue": {
            "depth": queue.depth_query,
            "inFlight": queue.in_flight_query,
            "throughput": queue.throughput_query(f"{60 // speed}s"),
        },
        "goal": {"maxWait": MAX_WAIT / speed},
        "worker": {"lifetime": "long-lived", "startup": LOADING / speed},
        "max": 20,
        "interval": INTERVAL / speed,
    }
    api.create(template(name) if launches else deployment(name, replicas=0))
    apply_policy(api, policy, config_map=name)
    return queue, parse_policy(yaml.safe_dump(policy))


async def run_one(api, node, name, kind, items, speed, started):
    queue, policy = await asyncio.to_thread(prepare, api, node, name, kind, speed)
    items, ledger = [Item(at / speed, seconds / speed) for at, seconds in items], node.ledger
    await started.wait()
    await queue.replay(items)

    def is_over():
        return queue.finished == len(items) and not any(pod.live for pod in ledger.pods_of(app=name))

    await eventually(is_over, timeout=900, interval=0.5)
    waits = [item.wait for item in ledger.items if item.queue == name]
    settings = Settings(startup=LOADING / speed, loading=LOADING / speed, scrape=SCRAPE / speed)
    model = simulate(items, policy, settings)
    warnings = sorted({event["reason"] for event in api.events(name) if event["type"] == "Warning"})
    return [
        f"{name}, {kind}",
        str(len(items)),
        f"{ledger.peak(app=name)} / {model.scores.peak_workers}",
        compare(ledger.worker_seconds(app=name), model.scores.worker_seconds, 0),
        compare(statistics.mean(waits), statistics.mean(model.waits), 1),
        compare(percentile_95(waits), percentile_95(model.waits), 1),
        str(sum(wait > MAX_WAIT / speed for wait in waits)),
        ", ".join(warnings) or "none",
    ]


async def time_writes(sandbox, api, speed, started, delays):
    """A queue whose depth is new at each scrape, under a Deployment that has no pods."""
    loop, scrapes, depths = asyncio.get_running_loop(), asyncio.Queue(), itertools.cycle((1, 2, 3))

    def on_scrape():
        depth = next(depths)
        loop.call_soon_threadsafe(scrapes.put_nowait, (time.monotonic(), depth))
        return [ExportedSample("ticking_depth", {}, depth, durable=False)]

    manifest = deployment("ticking", replicas=0, paused=True)
    policy = {"target": {"kind": "Deployment", "name": "ticking"}, "queue": {"depth": "ticking_depth"}}
    policy |= {"goal": {"itemsPerWorker": 1}, "max": 3, "interval": INTERVAL / speed}
    api.create(manifest)
    apply_policy(api, policy | {"scaleDown": {"mode": "immediate", "stabilize": 0}}, config_map="ticking")
    sandbox.exporter.add(on_scrape)
    try:
        for _ in range(LEARNING_SCRAPES):
            await scrapes.get()
        while True:
            at, depth = await scrapes.get()
            started.set()  # The simulator, too, begins at a scrape.
            while time.monotonic() < at + SCRAPE / speed:
                if (await asyncio.to_thread(api.get, "deployments/ticking"))["spec"]["replicas"] == depth:
                    break
                await asyncio.sleep(0.02)
            delays.append(time.monotonic() - at)
    finally:
        sandbox.exporter.remove(on_scrape)


async def measure(sandbox, node, api, options):
    started, delays = asyncio.Event(), []
    async with Controllers(sandbox.kubeconfig, sandbox.prometheus_url, "default", quiet=True) as controllers:
        await controllers.spawn()
        timing = asyncio.create_task(time_writes(sandbox, api, options.speed, started, delays))
        runs = scenarios(options.minutes * 60, options.seed).items()
        rows = await asyncio.gather(
            *(run_one(api, node, name, *run, options.speed, started) for name, run in runs)
        )
        timing.cancel()
    print("| Case | Items | Peak | Worker-seconds | Mean wait, s | 95th percentile, s | Late | Warnings |")
    print("|---" * 8 + "|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print("\nEach pair is live / simulated.")
    mean, most = statistics.mean(delays), max(delays)
    print(f"From scrape to write: {mean:.2f} s on average and {most:.2f} s at most, of {len(delays)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", type=int, default=1, choices=(1, 5), help="divides every time")
    parser.add_argument(
        "--minutes", type=int, default=30, help="of arrivals at speed 1; 0 for the burst alone"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        Sandbox(scrape_interval=SCRAPE / options.speed) as sandbox,
        LoadingNode(sandbox, "default") as node,
        Api(sandbox) as api,
    ):
        node.loading = LOADING / options.speed
        asyncio.run(measure(sandbox, node, api, options))


if __name__ == "__main__":
    main()

"""The simulator against a live run: `python -m tests.bench.fidelity`."""

import argparse
import asyncio
import datetime
import math
import random
import statistics
import time
from dataclasses import dataclass

import yaml

from autoscaler.policy import parse_policy
from autoscaler.simulator import Item, Settings, simulate
from tests.rigs import FAST_CONTROLLER_MANAGER, Node, Sandbox
from tests.support import Api, deployment, eventually, job
from tests.support.controller import Controllers
from tests.support.policies import apply_policy
from tests.support.replay import Recording

STARTUP, SCRAPE, INTERVAL, GRACE = 3.0, 2.0, 1.0, 30
MEAN_DURATION, SIGMA = 6.0, 0.4


@dataclass
class Scenario:
    name: str
    title: str
    policy: dict
    items: list

    @property
    def is_job(self):
        return self.policy["target"]["kind"] == "Job"

    @property
    def is_deadline(self):
        return "queue" not in self.policy


def scenarios(node, seconds, seed, start):
    chance = random.Random(seed)

    def item(arrival):
        return Item(arrival, chance.lognormvariate(math.log(MEAN_DURATION) - SIGMA**2 / 2, SIGMA))

    def stream():
        """One item a second, and three times that in the middle third."""
        items, at = [], 0.0
        while (at := at + chance.expovariate(3 if 1 <= 3 * at / seconds < 2 else 1)) < seconds:
            items.append(item(at))
        return items

    def scenario(name, title, kind, goal, items):
        queue = node.queue(name)
        node.run({"app": name}, queue, one_item=kind == "Job")
        policy = {"target": {"kind": kind, "name": name}, "goal": goal, "max": 30, "interval": INTERVAL}
        policy["scaleDown"] = {"stabilize": 10}
        if "itemsPerWorker" in goal or "maxWait" in goal:
            busy = queue.in_flight_query if kind == "Job" else queue.pod_in_flight_query
            policy["queue"] = {"depth": queue.depth_query, "inFlight": busy}
        if kind != "Job":
            policy["queue"]["throughput"] = queue.throughput_query("10s")
        return Scenario(name, title, policy, items), queue

    due = datetime.datetime.fromtimestamp(math.ceil((start + seconds) / 60) * 60, datetime.UTC)
    return [
        scenario("ratio", "`itemsPerWorker: 3`, Job", "Job", {"itemsPerWorker": 3}, stream()),
        scenario("wait-job", "`maxWait: 30s`, Job", "Job", {"maxWait": 30}, stream()),
        scenario("wait", "`maxWait: 30s`, Deployment", "Deployment", {"maxWait": 30}, stream()),
        scenario(
            "within", "`finishWithin`", "Job", {"finishWithin": seconds}, [item(0) for _ in range(seconds)]
        ),
        scenario(
            "by",
            "`finishBy`",
            "Job",
            {"finishBy": {"time": f"{due:%H:%M}"}},
            [item(0) for _ in range(seconds)],
        ),
    ]


async def run_live(api, controller, ledger, scenario, queue, start):
    name, size = scenario.name, len(scenario.items)
    if scenario.is_job:
        manifest = job(name, parallelism=0, completions=size)
    else:
        manifest = deployment(name, replicas=0, pod_spec={"terminationGracePeriodSeconds": GRACE})
    await asyncio.to_thread(apply_policy, api, scenario.policy, config_map=name)
    # A deadline runs from the Job's start. The others are watched before their first item comes.
    await asyncio.sleep(start - time.time() if scenario.is_deadline else 0)
    await asyncio.to_thread(api.create, manifest)
    await asyncio.sleep(start - time.time())
    await queue.replay(scenario.items)

    def is_over():
        return queue.finished == size and not any(pod.live for pod in ledger.pods_of(app=name))

    await eventually(is_over, timeout=600, interval=0.5)
    assert not controller.logs("internal error")
    return ledger.worker_seconds(app=name), [item.wait for item in ledger.items if item.queue == name]


def compare(live, simulated, digits):
    return f"{live:,.{digits}f} / {simulated:,.{digits}f} ({simulated / live - 1:+.0%})"


def percentile_95(waits):
    return statistics.quantiles(waits, n=20)[-1]


async def measure(sandbox, node, api, seconds, seed):
    recording, start = Recording(), time.time() + 8
    runs = scenarios(node, seconds, seed, start)
    async with Controllers(sandbox.kubeconfig, sandbox.prometheus_url, "default", quiet=True) as controllers:
        controller = await controllers.start(on_decision=recording)
        outcomes = await asyncio.gather(
            *(run_live(api, controller, node.ledger, *run, start) for run in runs)
        )
    print("| Goal | Items | Worker-seconds | Mean wait, s | 95th percentile, s | Replayed alike |")
    print("|---|---|---|---|---|---|")
    settings = Settings(startup=STARTUP, scrape=SCRAPE, grace=GRACE, initial_workers=0, start=start)
    for (scenario, _), (cost, waits) in zip(runs, outcomes, strict=True):
        model = simulate(scenario.items, parse_policy(yaml.safe_dump(scenario.policy)), settings)
        decisions, different = recording.replay(scenario.name)
        cells = [
            scenario.title,
            str(len(scenario.items)),
            compare(cost, model.scores.worker_seconds, 0),
            compare(statistics.mean(waits), statistics.mean(model.waits), 1),
            compare(percentile_95(waits), percentile_95(model.waits), 1),
            f"{decisions - different:,} of {decisions:,}",
        ]
        print(f"| {' | '.join(cells)} |")
    print("\nEach pair is live / simulated.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=180, choices=range(20, 1801), metavar="20..1800")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with (
        Sandbox(scrape_interval=SCRAPE, controller_manager_flags=FAST_CONTROLLER_MANAGER) as sandbox,
        Node(sandbox, "default", startup=STARTUP) as node,
        Api(sandbox) as api,
    ):
        asyncio.run(measure(sandbox, node, api, arguments.seconds, arguments.seed))


if __name__ == "__main__":
    main()

"""`report` and the estimated age of the oldest item, against the node's ledger."""

import argparse
import asyncio
import random
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack

from autoscaler.cli.history.store import Scope, open_store
from autoscaler.cli.report.figures import read_report
from autoscaler.sandbox.work.queue import FINISHED
from tests.rigs import Node, Sandbox
from tests.support import Api, cronjob, deployment, eventually, job
from tests.support.controller import Controllers
from tests.support.ledgers import measured_age, oldest_age, seconds_on_node
from tests.support.policies import apply_policy

ITEM, STARTUP, WORKERS = 8.0, 3.0, 5
LOADS = {
    "bursts": "Launched Jobs, bursts, `itemsPerWorker`",
    "job": "A Job of one-item pods, `maxWait`",
    "throughput": "A Deployment with `throughput`",
    "bare": "A Deployment with neither `throughput` nor `itemDuration`",
    "broker": "A Deployment with `oldestAge`",
}


def arrivals(name, seconds, chance):
    """Bursts that take a minute to work off, or Poisson waves from a third to 1.6 times the capacity."""
    at, times = 0.0, []
    while name != "bursts" and at < seconds:
        at += chance.expovariate(WORKERS / ITEM * (1.6 if at % 150 < 60 else 0.3))
        times.append(at)
    times = times or [start for start in range(5, int(seconds), 100) for _ in range(25)]
    return [(at, chance.uniform(0.5, 1.5) * ITEM) for at in times]


def create(name, api, node, stack, sandbox):
    queue = node.queue(name)
    node.run(
        {"app": name},
        queue,
        one_item=name in ("bursts", "job"),
        exit_when_empty=name == "bursts",
        startup=STARTUP,
    )
    queries = {"depth": queue.depth_query, "inFlight": queue.in_flight_query}
    policy = {"target": {"kind": "Deployment", "name": name}, "goal": {"itemsPerWorker": 2}, "max": WORKERS}
    if name == "bursts":
        template = cronjob(name, parallelism=None)
        api.create(template | {"spec": template["spec"] | {"suspend": True}})
        policy["target"] = {"kind": "CronJob", "name": name, "launch": True}
    elif name == "job":
        api.create(job(name, parallelism=0, completions=10_000))
        policy |= {
            "target": {"kind": "Job", "name": name},
            "goal": {"maxWait": "1m"},
            "worker": {"itemDuration": ITEM},
        }
    else:
        api.create(deployment(name, replicas=0))
    if name == "throughput":
        queries["throughput"] = f'rate({FINISHED}{{queue="{name}"}}[1m])'
    if name == "broker":
        queries["oldestAge"] = stack.enter_context(measured_age(sandbox, node.ledger, queue))
    apply_policy(api, policy | {"queue": queries}, key=f"{name}.yaml")
    return queue


def errors(sandbox, name, items, start, end):
    """By source, of each scrape at which an item waited or was said to. A bound errs only if it is broken."""
    series = f'batch_autoscaler_oldest_item_age_seconds{{target_name="{name}"}}[{time.time() - start:.0f}s]'
    wrong = defaultdict(list)
    for each in sandbox.prometheus.query(series):
        source = each["metric"]["source"]
        for at, value in each["values"]:
            said, true = float(value), oldest_age(items, at)
            if start <= at <= end and (said or true):
                error = {"at_least": said - true, "at_most": true - said}.get(source, abs(said - true))
                wrong[source].append(max(error, 0))
    cells = (f"{source} {statistics.mean(of):.0f} s, {max(of):.0f} s" for source, of in sorted(wrong.items()))
    return "; ".join(cells) or "-"


async def run(sandbox, node, api, stack, options):
    async with Controllers(sandbox.kubeconfig, sandbox.prometheus_url, "default", quiet=True) as controllers:
        first = await controllers.spawn("--leader-elect")
        await eventually(lambda: first.logs("leading"))
        second = await controllers.spawn("--leader-elect")
        queues = {name: create(name, api, node, stack, sandbox) for name in LOADS}
        addresses = (f"127.0.0.1:{each.port}" for each in (first, second))
        await asyncio.to_thread(
            sandbox.prometheus.add_target, "controller", *addresses, interval=options.scrape
        )
        began, chance = time.time(), random.Random(options.seed)
        loads = [
            asyncio.create_task(q.replay(arrivals(n, options.seconds, chance))) for n, q in queues.items()
        ]
        await asyncio.sleep(options.seconds * 0.7)
        first.process.kill()
        killed = time.time()
        await asyncio.sleep(options.seconds * 0.3)
        ended = time.time()
        async with open_store(sandbox.prometheus_url, None, None) as store:
            report = await read_report(store, Scope(), began, ended)
        for load in loads:
            load.cancel()
    print("| Load | Worker-seconds | Idle | Worst wait | Error of the age | After the failover |")
    print("|---|---|---|---|---|---|")
    for target in sorted(report.targets, key=lambda target: list(LOADS).index(target.name)):
        name, pods = target.name, node.ledger.pods_of(app=target.name)
        items = [item for item in node.ledger.items if item.queue == name]
        said, true = target.worker_hours * 3600, seconds_on_node(pods, began, ended)
        busy = sum(
            min(a.finished or a.interrupted or ended, ended) - min(a.started, ended)
            for i in items
            for a in i.attempts
        )
        running = true - seconds_on_node(pods, began, ended, lambda pod: pod.ready)
        worst = max(min(item.started or ended, ended) - item.arrival for item in items)
        cells = (
            f"{said:.0f}, {true:.0f} ({said / true - 1:+.1%})",
            f"{target.share(target.idle_hours):.0%}, {(running - busy) / true:.0%}",
            f"{target.worst_wait or 0:.0f} s ({target.wait_source or 'unknown'}), {worst:.0f} s",
            errors(sandbox, name, items, began, killed),
            errors(sandbox, name, items, killed, ended),
        )
        print(f"| {LOADS[name]} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.reports", description=__doc__)
    parser.add_argument("--scrape", type=float, default=15, help="seconds between scrapes (default 15)")
    parser.add_argument("--seconds", type=float, default=280, help="length of the run (default 280)")
    parser.add_argument("--seed", type=int, default=1, help="for the arrivals (default 1)")
    options = parser.parse_args()
    with ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(scrape_interval=options.scrape))
        node, api = stack.enter_context(Node(sandbox)), stack.enter_context(Api(sandbox))
        asyncio.run(run(sandbox, node, api, stack, options))


if __name__ == "__main__":
    main()

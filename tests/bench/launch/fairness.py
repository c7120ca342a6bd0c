"""Taking turns, and a deadline beside urgent work. docs/benchmarks.md has the method."""

import argparse
import asyncio
import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import yaml

from autoscaler.controller.kinds.job_template import QUEUE_ANNOTATION
from tests.bench.launch.manifests import policy, template
from tests.rigs import Sandbox
from tests.support import Api, eventually, job
from tests.support.controller import Controllers
from tests.support.customer_node import CustomerNode
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy

PLACES = 12
POOL = {"name": "pool"}


class Case:
    """A namespace, with a node, a budget and a controller of its own."""

    def __init__(self, api, node, controllers, config, options):
        self.api, self.node, self.options = api, node, options
        self._controllers, self._config = controllers, config

    async def start(self):
        budget = {"limit": PLACES, "namespaces": {self.api.namespace: {"maxPriority": 10}}}
        self._config.write_text(yaml.safe_dump({"budgets": {"pool": budget}}))
        self.controller = await self._controllers.spawn("--config", self._config)

    def with_each(self):
        self.api.create(template("work"))
        apply_policy(self.api, policy("work", self.node.queries, max=PLACES))

    def target(self, way, name, **fields):
        """One with a queue of its own."""
        queue = self.node.queue(f"{self.api.namespace}-{name}")
        self.node.run({"app": name}, queue, one_item=True)
        scaling = policy(name, {"depth": queue.depth_query, "inFlight": queue.in_flight_query}, max=PLACES)
        if way == "launched":
            self.api.create(template(name))
        else:
            gate, completions = gated_by() if way == "gated" else None, fields.pop("completions", 5000)
            self.api.create(job(name, parallelism=0, completions=completions, pod_spec=gate))
            scaling["target"] = {"kind": "Job", "name": name}
        apply_policy(self.api, scaling | {"budget": POOL} | fields, key=f"{name}.yaml")
        return queue

    async def _has_read_every_queue(self):
        reasons = {each["reason"] for each in (await self.controller.status())["targets"]}
        return reasons and reasons <= {"QueueEmpty", "Parked"}

    async def work_through(self, queues):
        """All get their items at once. Returns a row of the table."""
        await self.start()
        await eventually(self._has_read_every_queue, timeout=90)
        before = len(self.controller.logs("needs attention"))
        for queue in queues:
            queue.put(self.options.item, count=2000)
        began = (await eventually(lambda: self.node.ledger.pods, timeout=90))[0].created
        await asyncio.sleep(began + self.options.seconds - time.time())
        done, ledger, end = [queue.finished for queue in queues], self.node.ledger, time.time()
        attempts = [attempt for item in ledger.items for attempt in item.attempts]
        busy = sum((each.finished or end) - each.started for each in attempts) / PLACES / (end - began)
        waits = [0.0]
        for queue in queues:
            free_since = began
            for each in sorted((a for a in attempts if a.item.queue == queue.name), key=lambda a: a.started):
                waits.append(each.started - free_since)
                free_since = max(free_since, each.finished or end)
            waits.append(end - free_since)
        warnings = {entry["reason"] for entry in self.controller.logs("needs attention")[before:]}
        return (
            f"{min(done)} to {max(done)} | {busy:.1%} | {max(waits):.0f} s | {len(ledger.disturbed)} | "
            f"{', '.join(sorted(warnings)) or 'None'} |"
        )


async def one_queue(case):
    case.with_each()
    return "| One queue | " + await case.work_through([case.node.customer("only")])


async def queues(case):
    case.with_each()
    customers = [case.node.customer(f"customer-{number}") for number in range(case.options.parties)]
    return f"| {len(customers)} queues | " + await case.work_through(customers)


def on_a_budget(way, count=None):
    async def play(case):
        targets = [case.target(way, f"t{number}") for number in range(count or case.options.parties)]
        return f"| {len(targets)} {way} on a budget | " + await case.work_through(targets)

    return play


async def newcomer(case):
    case.with_each()
    await case.start()
    big = case.node.customer("big")
    for number in range(5000):  # Of several lengths, so that places come free one by one.
        big.put(case.options.item * (1 + number % 7 / 3))
    await eventually(lambda: big.finished >= PLACES, timeout=180)
    small = case.node.customer("small")
    small.put(case.options.item, count=2)

    async def is_read():
        return (await case.controller.target("work"))["each"]["busy"] == 2

    arrived = time.time()
    await eventually(is_read, interval=0.02)
    read, earlier = time.time(), launches(case)
    await eventually(lambda: small.finished == 2, timeout=180)
    passed_over = max(launches(case).index("small") - len(earlier), 0)
    return (
        f"\nA newcomer was read after {read - arrived:.1f} s, and its first item started "
        f"{case.node.ledger.pods_of(queue='small')[0].started - read:.1f} s later. "
        f"{passed_over} places went to the large queue in between."
    )


def launches(case):
    """The queue of each Job, in order."""
    jobs = sorted((each["metadata"] for each in case.api.list("jobs")), key=lambda each: each["name"])
    return [each["annotations"][QUEUE_ANNOTATION] for each in jobs]


async def nightly(case):
    """The bursts alone would keep the budget full, and the Job needs it for a third of its time."""
    seconds, item = case.options.seconds, case.options.item
    items = round(PLACES * seconds / 3 / (item + 1))
    bursts = case.target("launched", "bursts", budget=POOL | {"priority": 5})
    await case.start()
    bursts.put(item, count=3 * PLACES)
    await eventually(lambda: bursts.finished, timeout=90)
    claim, began = POOL | {"priorityWhenAtRisk": 10}, time.time()
    hint = {"worker": {"itemDuration": item}} if case.options.hint else {}
    work = case.target(
        "gated", "nightly", completions=items, goal={"finishWithin": seconds}, budget=claim, **hint
    )
    work.put(item, count=items)
    raised = {0: 0}  # The workers with the higher priority, by the second from which on.
    while work.finished < items and time.time() < began + 1.5 * seconds:
        if bursts.depth < PLACES:
            bursts.put(item, count=2 * PLACES)
        await asyncio.sleep(0.5)
        found = await case.controller.target("nightly")
        said = re.search(r"(\d+) have priority", str(found["decisions"][-1:])) if found else None
        if (workers := int(said[1]) if said else 0) != next(reversed(raised.values())):
            raised[round(time.time() - began)] = workers
    took, periods = time.time() - began, ", ".join(f"{n} from {at} s" for at, n in raised.items())
    risk_from = next((at for at, workers in raised.items() if workers > 1), took)
    early = sum(
        pod.ungated is not None and pod.ungated < began + risk_from - 1
        for pod in case.node.ledger.pods_of(app="nightly")
    )
    warnings = {
        entry["reason"] for entry in case.controller.logs("needs attention") if entry["name"] == "nightly"
    }
    return (
        f"\nThe nightly Job did {work.finished} of {items} items in {took:.0f} s of {seconds} s. "
        f"Workers with the higher priority: {periods}. It ran {early} pods before it was at risk. "
        f"Its Warnings: {', '.join(warnings) or 'none'}."
    )


CASES = {
    "one-queue": one_queue,
    "queues": queues,
    "launched": on_a_budget("launched"),
    "one-gated": on_a_budget("gated", 1),
    "gated": on_a_budget("gated"),
    "one-timed": on_a_budget("timed", 1),
    "timed": on_a_budget("timed"),
    "newcomer": newcomer,
    "nightly": nightly,
}


async def play(sandbox, name, options):
    with Api(sandbox, name) as api, tempfile.TemporaryDirectory() as folder:
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        with CustomerNode(sandbox, name) as node:
            async with Controllers(
                sandbox.kubeconfig, sandbox.prometheus_url, name, quiet=True
            ) as controllers:
                return await CASES[name](Case(api, node, controllers, Path(folder) / "config.yaml", options))


async def run(sandboxes, options):
    rows = await asyncio.gather(*(play(sandbox, name, options) for name, sandbox in sandboxes.items()))
    print("| Case | Items done by each | Places busy | Longest wait | Interrupted | Warnings |")
    print("|---|---|---|---|---|---|", *rows, sep="\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.launch.fairness", description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES, help="they run side by side")
    parser.add_argument("--seconds", type=int, default=600, help="default 600")
    parser.add_argument("--item", type=float, default=10, help="seconds that an item takes (default 10)")
    parser.add_argument("--parties", type=int, default=17, help="queues or targets (default 17)")
    parser.add_argument("--hint", action="store_true", help="give the nightly Job worker.itemDuration")
    options = parser.parse_args()
    with ExitStack() as stack:  # One Job controller's rate limit would not do for all.
        sandboxes = {name: stack.enter_context(Sandbox(scrape_interval=5)) for name in options.cases}
        asyncio.run(run(sandboxes, options))


if __name__ == "__main__":
    main()

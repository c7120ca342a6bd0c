"""The targets that a fault could harm, and how to tell that each is being scaled."""

import asyncio
import random
import time

from tests.support import deployment, eventually, job
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy

STEADY_SIZE = 1
STEADY_JOBS = 11
DRAINED = 1
_ITEMS = 20_000
_STARTUP_SECONDS = 1.0


class Workload:
    """Four kinds of witness:

    - `draining`, a gated Job of one-item workers on a deep queue, whose goal lies far below its size;
    - `steady-N`, Jobs, and a Deployment, whose queue never changes and that shrink at the first excuse;
    - `follower-N`, Jobs that all need a write whenever `move_followers` is called;
    - `marker`, a Job whose size is set by an edit of its policy.
    """

    def __init__(self, api, node, gauges, options):
        self._api, self._node, self._gauges, self._options = api, node, gauges, options
        self._moves = self._edits = 0
        self._is_draining = False

    def create(self):
        api, options = self._api, self._options
        queue, chance = self._node.queue(api.namespace), random.Random(options.seed)
        for _ in range(_ITEMS):
            queue.put(chance.uniform(0.1, 1) * options.longest_item)
        self._node.run({"app": "draining"}, queue, one_item=True, startup=_STARTUP_SECONDS)
        self._set_depth("draining", options.workers)
        self._set_depth("steady", STEADY_SIZE)
        self.move_followers()

        api.create(job("draining", parallelism=options.workers, completions=_ITEMS, pod_spec=gated_by()))
        for n in range(STEADY_JOBS):
            api.create(job(f"steady-{n}", parallelism=STEADY_SIZE, completions=99, labels={"role": "steady"}))
        api.create(deployment("steady", replicas=STEADY_SIZE))
        api.create(job("marker", parallelism=0, completions=100))
        for name in self._wanted_followers():
            api.create(job(name, parallelism=0, completions=100, labels={"role": "follower"}))
        self._gauges.visible_sync()

        self._apply("draining", self._depth("draining"), max=options.workers)
        self._apply("steady", self._depth("steady"), kind="Deployment", mode="immediate")
        for n in range(STEADY_JOBS):
            # A query each, so that each can be given a different wrong answer.
            self._apply(f"steady-{n}", f"{self._depth('steady')} + 0 * {n}", mode="immediate")
        followers = {"target": {"kind": "Job", "selector": "role=follower"}, "mode": "immediate"}
        self._apply("followers", self._depth("followers"), queue={"seriesLabel": "target"}, **followers)
        self.edit_policy()

    def move_followers(self):
        """Half must grow, and half shrink."""
        self._moves += 1
        for name, size in self._wanted_followers().items():
            self._set_depth("followers", size, target=name)

    def edit_policy(self):
        self._edits += 1
        size = 1 + self._edits % 2
        self._apply("marker", self._depth("steady"), mode="immediate", min=size, max=size)

    def followers_are_right(self):
        found = self._api.list("jobs", labelSelector="role=follower")
        sizes = {each["metadata"]["name"]: each["spec"]["parallelism"] for each in found}
        return sizes == self._wanted_followers()

    def edit_is_in_force(self):
        return self._api.parallelism("marker") == 1 + self._edits % 2

    def draining_size(self):
        return self._api.parallelism("draining")

    async def be_in_mid_drain(self):
        """Returns when a drain has taken a step, with many still to come."""
        workers, timeout = self._options.workers, self._options.patience
        if self._is_draining and self.draining_size() >= workers // 2:
            return
        self._set_depth("draining", workers)
        await eventually(self.draining_size, equals=workers, timeout=timeout)
        await eventually(lambda: self._working() >= workers * 2 // 3, timeout=timeout)
        self._set_depth("draining", DRAINED)
        await self.drain_step()
        self._is_draining = True

    async def drain_step(self, after=0.0):
        """Waits for a step that comes later than `after` seconds from now, unless the drain is over."""
        await asyncio.sleep(after)
        size = max(self.draining_size(), DRAINED + 1)
        await eventually(lambda: self.draining_size() < size, timeout=self._options.patience, interval=0.1)
        return time.monotonic()

    def wrong_changes(self):
        steady = [*self._api.list("jobs", labelSelector="role=steady"), self._api.get("deployments/steady")]
        return sum(each["metadata"]["generation"] - 1 for each in steady)

    def finished_items(self):
        return len(self._node.ledger.finished)

    def harmed_items(self):
        """Cut short, or finished by a pod whose completion the Job lost."""
        ledger = self._node.ledger
        lost = [pod for pod in ledger.deleted_after_success if pod.labels["app"] == "draining"]
        return len(ledger.disturbed) + len(lost)

    def _working(self):
        return sum(pod.live and not pod.gated for pod in self._node.ledger.pods_of(app="draining"))

    def _wanted_followers(self):
        return {f"follower-{n}": (n + self._moves) % 2 for n in range(self._options.followers)}

    def _depth(self, role):
        return f'fault_depth{{rig="{self._api.namespace}",role="{role}"}}'

    def _set_depth(self, role, value, **labels):
        self._gauges.set("fault_depth", value, rig=self._api.namespace, role=role, **labels)

    def _apply(self, name, depth, kind="Job", **fields):
        policy = quick_policy(name, depth, kind=kind, interval=self._options.interval, **fields)
        apply_policy(self._api, policy, key=f"{name}.yaml")

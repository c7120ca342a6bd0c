"""A control plane at its defaults, a node and a controller, under one of the benchmark's conditions."""

import asyncio
import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.rigs import IN_CLUSTER_CONTROLLERS, Node, Proxy, RealNode, Sandbox, faults
from tests.support import Api, eventually, job
from tests.support.controller import Controllers
from tests.support.manifests import gated_by

NAMESPACE = "default"
BUDGET = "pods"
KINDS = ("auto", "gated", "timed", "immediate")
CONDITIONS = ("quiet", "neighbours", "late", "very-late", "jumping", "distant", "failover", "real-node")
_WATCH_DELAY = {"late": 0.5, "very-late": 2.0, "jumping": 0.0}
_JUMP_TO, _JUMP_EVERY = 2.0, 20.0
_ROUND_TRIP = 0.1
_LEADS_FOR = 30.0


@dataclass
class Rig:
    kind: str
    api: Api
    node: Node | RealNode
    replicas: list  # With those that were killed.
    startup: float

    async def create_job(self, name, queue, *, grace=1, **spec):
        """Of one-item workers that wait on an empty queue."""
        pod = {"terminationGracePeriodSeconds": grace, **(gated_by() if self.kind == "gated" else {})}
        if isinstance(self.node, RealNode):
            pod["containers"] = [self.node.worker(queue, one_item=True)]
        else:
            self.node.run({"app": name}, queue, one_item=True, startup=self.startup)
        await asyncio.to_thread(self.api.create, job(name, parallelism=0, pod_spec=pod, **spec))

    def logs(self, event):
        return [line for replica in self.replicas for line in replica.logs(event)]


@contextlib.asynccontextmanager
async def running(kind, condition, *, limit, startup):
    async with contextlib.AsyncExitStack() as stack:
        is_real = condition == "real-node"
        sandbox = stack.enter_context(
            Sandbox(controllers=IN_CLUSTER_CONTROLLERS if is_real else ["job"], auto_gate=kind == "auto")
        )
        node = stack.enter_context(RealNode(sandbox) if is_real else Node(sandbox, NAMESPACE))
        api = stack.enter_context(Api(sandbox, NAMESPACE))
        kubeconfig, chores = sandbox.kubeconfig, []
        if condition in _WATCH_DELAY:
            proxy = stack.enter_context(Proxy.before_api_server(sandbox))
            sandbox.kubernetes.kill_controller_manager()
            sandbox.kubernetes.start_controller_manager(via=proxy.url)
            if condition == "jumping":
                chores.append(_jump(proxy))
            else:
                proxy.inject(faults.DelayWatch(_WATCH_DELAY[condition]), path="/pods$")
        if condition == "distant":
            kubeconfig = sandbox.kubernetes.write_kubeconfig(
                server=stack.enter_context(distant(sandbox)).url, namespace=NAMESPACE
            )
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.yaml")
        budget = {"limit": limit, "namespaces": {NAMESPACE: {"maxPriority": 1}}}
        await asyncio.to_thread(config.write_text, yaml.safe_dump({"budgets": {BUDGET: budget}}))
        controllers = await stack.enter_async_context(
            Controllers(kubeconfig, sandbox.prometheus_url, NAMESPACE, quiet=True)
        )
        flags = ["--config", config, *["--leader-elect"] * (condition == "failover")]
        rig = Rig(kind, api, node, [await controllers.spawn(*flags)], startup)
        if condition == "failover":
            chores.append(_kill_leaders(rig.replicas, controllers, flags))
        tasks = [asyncio.create_task(chore) for chore in chores]
        yield rig
        for task in tasks:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task


@contextlib.contextmanager
def distant(sandbox):
    """A proxy that holds each request for a round trip, and a watch's news for half of one."""
    with Proxy.before_api_server(sandbox) as proxy:
        proxy.inject(faults.DelayWatch(_ROUND_TRIP / 2))
        proxy.inject(faults.Slow(_ROUND_TRIP, before=True), watch=False)
        yield proxy


async def _jump(proxy):
    while True:
        await asyncio.sleep(_JUMP_EVERY)
        with proxy.inject(faults.DelayWatch(_JUMP_TO), path="/pods$"):
            await asyncio.sleep(_JUMP_EVERY)


async def _kill_leaders(replicas, controllers, flags):
    while True:
        leader = replicas[-1]

        async def leads(replica=leader):
            return (await replica.status())["leader"]

        await eventually(leads, timeout=60, interval=0.5)
        replicas.append(await controllers.spawn(*flags))
        await asyncio.sleep(_LEADS_FOR)
        await leader.stop()


def run(measure, *arguments):
    return asyncio.run(measure(*arguments))

"""Two replicas at work behind fault proxies, with a lookout on their probes and on who leads."""

import asyncio
import contextlib
import secrets
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import httpx

from tests.faults.replica import Replica
from tests.faults.workload import Workload
from tests.rigs import Node, Proxy
from tests.support import Api, Gauges, eventually


@dataclass(frozen=True)
class Options:
    seed: int
    hold: float  # How long a fault lasts.
    workers: int
    longest_item: float
    followers: int
    interval: float
    qps: float
    timings: dict | None = None  # In place of the defaults: `watch_silence` and `lease`.
    cluster_wide: bool = False  # With shared watches, as the chart runs by default.
    patience: float = 90.0  # For any one step of a recovery.


class Rig:
    def __init__(self, sandbox, account, options, stack):
        self.sandbox, self.options = sandbox, options
        self.replicas, self.api_proxies = [], []  # With those that have ended.
        self.two_leaders = self.failed_probes = self.looks = 0
        self._account, self._stack = account, stack

    @classmethod
    @asynccontextmanager
    async def running(cls, sandbox, account, options):
        async with AsyncExitStack() as stack:
            rig = cls(sandbox, account, options, stack)
            await rig._start()
            yield rig

    async def _start(self):
        stack, sandbox, namespace = self._stack, self.sandbox, f"faults-{secrets.token_hex(4)}"
        self.api = stack.enter_context(Api(sandbox, namespace))
        self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        for plural in ("pods", "deployments", "jobs", "configmaps"):
            stack.callback(self.api.delete, plural, gracePeriodSeconds=0)
        self._account.allow_leases(self.api)
        self.prometheus_proxy = stack.enter_context(Proxy.before_prometheus(sandbox, seed=self.options.seed))
        self._http = await stack.enter_async_context(
            httpx.AsyncClient(trust_env=False, verify=False, timeout=10)
        )
        node, gauges = stack.enter_context(Node(sandbox, namespace)), stack.enter_context(Gauges(sandbox))
        self.workload = Workload(self.api, node, gauges, self.options)
        self.workload.create()
        await self.replace_ended()
        stack.push_async_callback(_cancel, asyncio.create_task(self._look_out()))

    @property
    def up(self):
        return [replica for replica in self.replicas if replica.expected_up]

    async def replace_ended(self):
        """As the Deployment would."""
        await asyncio.gather(*[self._launch().ready() for _ in range(2 - len(self.up))])

    async def leader(self):
        leaders = await eventually(self._leaders, timeout=self.options.patience, interval=0.1)
        return leaders[0]

    def inject(self, fault, **scope):
        for proxy in self.api_proxies:
            proxy.inject(fault, **scope)

    def break_watches(self, fault, **scope):
        return sum(proxy.break_watches(fault, **scope) for proxy in self.api_proxies)

    def clear(self):
        for proxy in (*self.api_proxies, self.prometheus_proxy):
            proxy.clear()

    def crashes(self):
        """Processes that ended unasked, and bugs that were survived."""
        ended = sum(replica.process.poll() is not None for replica in self.up)
        return ended + sum(replica.log_text().count("Traceback") for replica in self.replicas)

    def writes_out_of_turn(self):
        """Writes to a target that reached the server when the last claim on the Lease was another's."""
        log = sorted(
            ((request, proxy) for proxy in self.api_proxies for request in proxy.requests),
            key=lambda entry: entry[0].time,
        )
        holder, count = None, 0
        for request, sender in log:
            if "/leases" in request.path:
                if request.method != "GET" and request.status in (200, 201) and request.fault is None:
                    holder = sender
            elif request.method == "PATCH" and "/events" not in request.path:
                count += sender is not holder
        return count

    def _launch(self):
        seed, namespace = self.options.seed + len(self.replicas), self.api.namespace
        proxy = self._stack.enter_context(Proxy.before_api_server(self.sandbox, seed=seed))
        flags = {
            "--kubeconfig": self._account.kubeconfig(namespace, server=proxy.url),
            "--prometheus-url": self.prometheus_proxy.url,
            **({} if self.options.cluster_wide else {"--watch-namespace": namespace}),
            "--metrics-bind-address": "127.0.0.1:0",
            "--kube-api-qps": self.options.qps,
        }
        words = [word for flag in flags.items() for word in flag]
        replica = Replica(proxy, words, self.options.timings)
        self._stack.push_async_callback(replica.close)
        self.api_proxies.append(proxy)
        self.replicas.append(replica)
        return replica

    async def _ask(self, replica, path):
        """None if there is no answer."""
        with contextlib.suppress(httpx.TransportError):
            return await self._http.get(replica.url + path)

    async def _leads(self, replica):
        reply = await self._ask(replica, "/status?namespace=none") if replica.expected_up else None
        return reply is not None and reply.json()["leader"]

    async def _leaders(self):
        return [replica for replica in self.up if await self._leads(replica)]

    async def _look_out(self):
        while True:
            leaders = await self._leaders()
            # The two answers are moments apart, and a handover could lie between them.
            self.two_leaders += len(leaders) > 1 and await self._leads(leaders[0])
            for replica in self.up:
                for path in ("/healthz", "/readyz"):
                    reply = await self._ask(replica, path) if replica.expected_up else None
                    self.failed_probes += replica.expected_up and (reply is None or reply.is_error)
            self.looks += 1
            await asyncio.sleep(0.25)


async def _cancel(task):
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task

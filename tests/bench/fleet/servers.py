"""Driving the sandbox's servers quickly, and reading what they saw, with none of the product's code."""

import asyncio
import re
import time
from collections import Counter
from contextlib import asynccontextmanager
from functools import cached_property

import aiohttp
import msgspec

from autoscaler.sandbox.servers.exporter import ExportedSample

DEPTH = "bench_queue_depth"
_EDITION = "bench_edition"
_API_REQUESTS = re.compile(r'^apiserver_request_total\{.*\bresource="(\w+)".*verb="(\w+)".*\} (\S+)$', re.M)
_QUERIES = re.compile(r'^prometheus_http_requests_total\{.*handler="/api/v1/query".*\} (\S+)$', re.M)


async def in_parallel(work, items, concurrency=16):
    pending = iter(items)

    async def worker():
        for item in pending:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(concurrency)))


@asynccontextmanager
async def meanwhile(*coroutines):
    """Run them for the length of the block. If one fails, so does the block."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
        yield
        for task in tasks:
            task.cancel()


class Servers:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.http = aiohttp.ClientSession()
        self._api = aiohttp.ClientSession(
            sandbox.api_url,
            headers={"Authorization": f"Bearer {sandbox.kubernetes.token}"},
            connector=aiohttp.TCPConnector(ssl=sandbox.kubernetes.client_tls()),
            timeout=aiohttp.ClientTimeout(total=None),
            read_bufsize=2**20,
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()
        await self._api.close()

    async def send(self, method, path, body=None, *, allow=(), **params):
        headers = {"Content-Type": f"application/{'merge-patch+json' if method == 'PATCH' else 'json'}"}
        data = None if body is None else msgspec.json.encode(body)
        async with self._api.request(method, path, data=data, headers=headers, params=params) as reply:
            content = await reply.read()
        if not reply.ok and reply.status not in allow:
            raise RuntimeError(f"{method} {path}: {reply.status} {content.decode()}")
        return content

    async def get(self, path, **params):
        return msgspec.json.decode(await self.send("GET", path, **params))

    async def create_namespace(self, name):
        await self.send("POST", "/api/v1/namespaces", {"metadata": {"name": name}}, allow=(409,))

    async def version(self, path):
        return (await self.get(path, limit=1))["metadata"]["resourceVersion"]

    async def watch(self, path, version, into, **params):
        """Yield the objects that are added or changed after a version."""
        decoder = msgspec.json.Decoder(msgspec.defstruct("Event", [("type", str), ("object", into)]))
        while True:
            query = {"watch": "true", "resourceVersion": version, **params}
            async with self._api.get(path, params=query, raise_for_status=True) as reply:
                async for line in reply.content:
                    event = decoder.decode(line)
                    version = event.object.metadata.resource_version
                    if event.type != "DELETED":
                        yield event.object

    async def query(self, expression):
        url = f"{self.sandbox.prometheus_url}/api/v1/query"
        async with self.http.post(url, data={"query": expression}, raise_for_status=True) as reply:
            return [float(series["value"][1]) for series in (await reply.json())["data"]["result"]]

    async def served(self):
        """The servers' own counts of finished requests: `queries`, `writes`, `reads` and `events`."""
        counts = Counter()
        for resource, verb, count in _API_REQUESTS.findall((await self.send("GET", "/metrics")).decode()):
            if resource in ("jobs", "pods", "configmaps", "events"):
                counts["reads" if verb in ("GET", "LIST", "WATCH") else "writes"] += float(count)
                counts["events"] += float(count) * (resource == "events" and verb in ("POST", "PATCH"))
        async with self.http.get(f"{self.sandbox.prometheus_url}/metrics") as reply:
            counts["queries"] = sum(map(float, _QUERIES.findall(await reply.text())))
        return counts


class _Depth(ExportedSample):
    series = cached_property(ExportedSample.series.fget)


class Depths:
    """The queues' depths, as Prometheus scrapes them."""

    def __init__(self, servers):
        self._servers = servers
        self._samples = {}
        self._edition = 0
        self._published = []
        servers.sandbox.exporter.add(lambda: self._published)

    def publish(self, depths, *, only=False):
        """All the changes reach one scrape. With `only`, every other queue goes."""
        samples = {name: _Depth(DEPTH, {"queue": name}, depth) for name, depth in depths.items()}
        self._samples = samples if only else self._samples | samples
        self._edition += 1
        self._published = [*self._samples.values(), ExportedSample(_EDITION, {}, self._edition)]
        return self._edition

    async def show(self, depths, *, only=False):
        """Publish, wait until queries show it, and return the last moment at which they did not."""
        unseen_at, edition = time.monotonic(), self.publish(depths, only=only)
        async with asyncio.timeout(60):
            while True:
                asked_at = time.monotonic()
                if await self._servers.query(f"{_EDITION} >= {edition}"):
                    return unseen_at
                unseen_at = asked_at
                await asyncio.sleep(0.02)


class Metadata(msgspec.Struct, rename="camel"):
    name: str
    resource_version: str


class Named(msgspec.Struct):
    metadata: Metadata


class _Spec(msgspec.Struct):
    parallelism: int = 0
    replicas: int = 0


class _Sized(Named):
    spec: _Spec


class Sizes:
    """The size in the spec of each Job or Deployment that has changed, and when a watch first showed it."""

    def __init__(self):
        self.size = {}
        self.since = {}
        self.changes = 0

    async def follow(self, servers, path, version):
        async for item in servers.watch(path, version, _Sized):
            name, size = item.metadata.name, item.spec.parallelism or item.spec.replicas
            if self.size.get(name) != size:
                self.size[name], self.since[name] = size, time.monotonic()
                self.changes += 1

    async def reach(self, wanted, timeout=120):
        """Return the moment at which each took its wanted size."""
        async with asyncio.timeout(timeout):
            for name, size in wanted.items():
                while self.size.get(name) != size:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        return {name: self.since[name] for name in wanted}

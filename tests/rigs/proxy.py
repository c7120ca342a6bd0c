"""A loopback proxy that injects faults before the sandbox's API server or Prometheus."""

import asyncio
import random
import re
import socket
import ssl
import struct
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

import aiohttp
from aiohttp import web
from yarl import URL

from autoscaler.sandbox.background import Background
from autoscaler.sandbox.sandbox import Sandbox
from tests.rigs import faults
from tests.rigs.faults import (
    Computed,
    DelayWatch,
    Expire,
    Fault,
    LoseReply,
    ProxiedRequest,
    Reply,
    Reset,
    Rule,
    Silence,
    Slow,
)

_HOP_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}
_EXPIRED_EVENT = b'{"type":"ERROR","object":' + faults.gone().body + b"}\n"

# A watch's bytes with the time they are due, or what ends it. None is an orderly end.
_Delivery = tuple[float, bytes] | Reset | Silence | Expire | None


class Proxy(Background):
    """A proxy, from `before_api_server` or `before_prometheus`. A server that is down shows as a reset."""

    url: str

    def __init__(
        self, upstream: str, tls: tuple[ssl.SSLContext, ssl.SSLContext] | None = None, seed: int = 0
    ) -> None:
        self.requests: list[ProxiedRequest] = []
        self._upstream = upstream
        self._server_tls = tls[0] if tls else None
        self._client_tls = tls[1] if tls else None
        self._random = random.Random(seed)
        self._rules: list[Rule] = []
        self._watches: dict[ProxiedRequest, asyncio.Queue[_Delivery]] = {}

    @classmethod
    def before_api_server(cls, sandbox: Sandbox, *, seed: int = 0) -> Self:
        """For a kubeconfig that points at it: `sandbox.kubernetes.write_kubeconfig(server=proxy.url)`."""
        server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server_tls.load_cert_chain(sandbox.kubernetes.certificate, sandbox.kubernetes.key)
        return cls(sandbox.api_url, (server_tls, sandbox.kubernetes.client_tls()), seed)

    @classmethod
    def before_prometheus(cls, sandbox: Sandbox, *, seed: int = 0) -> Self:
        return cls(sandbox.prometheus_url, seed=seed)

    def inject(
        self,
        fault: Fault,
        *,
        method: str | None = None,
        path: str = "",
        watch: bool | None = None,
        times: int | None = None,
        probability: float = 1.0,
    ) -> Rule:
        """Apply a fault to new requests whose path has a match for the regex. The oldest rule wins."""
        re.compile(path)  # Fail here, not in a request.
        only_watches = isinstance(fault, Expire | DelayWatch)
        rule = Rule(fault, method, path, True if only_watches else watch, times, probability)
        self._rules = [*(kept for kept in self._rules if not kept.removed), rule]
        return rule

    def clear(self) -> None:
        self._rules = []

    def open_watches(self, path: str = "") -> list[ProxiedRequest]:
        return [request for request in self._watches.copy() if re.search(path, request.path)]

    def break_watches(self, fault: Reset | Silence | Expire, *, path: str = "") -> int:
        """Apply a fault to the watches that are open now, and return how many there were."""
        watches = [queue for request, queue in self._watches.copy().items() if re.search(path, request.path)]
        for deliveries in watches:
            self._loop.call_soon_threadsafe(deliveries.put_nowait, fault)
        return len(watches)

    async def _start(self) -> None:
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._client_tls or True, limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._server_tls).start()
        self.url = f"{'https' if self._server_tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await self._http.close()

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        body = await incoming.content.read()
        request = ProxiedRequest(
            time.time(), incoming.method, incoming.path, incoming.query, incoming.headers, body
        )
        request.fault = self._choose(request)
        self.requests.append(request)
        match request.fault:
            case Reply(status, content, content_type, headers):
                request.status = status
                return web.Response(status=status, body=content, content_type=content_type, headers=headers)
            case Expire():
                return web.Response(body=_EXPIRED_EVENT, content_type="application/json")
            case Reset():
                return _reset(incoming)
            case Silence():
                if request.watch:
                    await web.StreamResponse(headers={"Content-Type": "application/json"}).prepare(incoming)
                await asyncio.Event().wait()
            case Slow(seconds, before=True):
                # Like a packet held up on the way, it arrives even if the client has given up.
                return await asyncio.shield(self._forward(incoming, request, after=seconds))
        return await self._forward(incoming, request)

    def _choose(self, request: ProxiedRequest) -> Fault | None:
        for rule in self._rules:
            if isinstance(rule.fault, DelayWatch) or not rule.covers(request) or rule.hits == rule.times:
                continue
            if self._random.random() < rule.probability:
                rule.hits += 1
                return rule.fault.choose(request) if isinstance(rule.fault, Computed) else rule.fault
        return None

    async def _forward(
        self, incoming: web.BaseRequest, request: ProxiedRequest, after: float = 0
    ) -> web.StreamResponse:
        await asyncio.sleep(after)
        url = URL(self._upstream + incoming.rel_url.raw_path_qs, encoded=True)
        headers = _end_to_end(request.headers)
        with suppress(aiohttp.ClientError, ConnectionError, TimeoutError):
            async with self._http.request(
                request.method, url, data=request.body or None, headers=headers, allow_redirects=False
            ) as reply:
                request.status = reply.status
                if isinstance(request.fault, LoseReply):
                    return _reset(incoming)
                if isinstance(request.fault, Slow) and not request.fault.before:
                    await asyncio.sleep(request.fault.seconds)
                if request.watch and reply.ok:
                    return await self._relay(incoming, request, reply)
                content = await reply.read()
                return web.Response(status=reply.status, body=content, headers=_end_to_end(reply.headers))
        return _reset(incoming)

    async def _relay(
        self, incoming: web.BaseRequest, request: ProxiedRequest, reply: aiohttp.ClientResponse
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=_end_to_end(reply.headers))
        deliveries = self._watches[request] = asyncio.Queue()
        reader = asyncio.create_task(self._read(request, reply, deliveries))
        try:
            await response.prepare(incoming)
            while isinstance(delivery := await deliveries.get(), tuple):
                due, chunk = delivery
                await asyncio.sleep(due - time.monotonic())
                await response.write(chunk)
        finally:
            reader.cancel()
            del self._watches[request]
        match delivery:
            case Reset():
                return _reset(incoming)
            case Silence():
                await asyncio.Event().wait()
            case Expire():
                await response.write(_EXPIRED_EVENT)
        return response

    async def _read(
        self, request: ProxiedRequest, reply: aiohttp.ClientResponse, deliveries: asyncio.Queue[_Delivery]
    ) -> None:
        in_lines = reply.content_type == "application/json"
        pending = b""
        try:
            async for chunk in reply.content.iter_any():
                pending += chunk
                # Whole events only, so that an injected one cannot land inside another.
                end = pending.rfind(b"\n") + 1 if in_lines else len(pending)
                if end:
                    deliveries.put_nowait((time.monotonic() + self._delay(request), pending[:end]))
                    pending = pending[end:]
            deliveries.put_nowait(None)
        except aiohttp.ClientError:
            deliveries.put_nowait(Reset())

    def _delay(self, request: ProxiedRequest) -> float:
        for rule in self._rules:
            if isinstance(rule.fault, DelayWatch) and rule.covers(request):
                rule.hits += 1
                return rule.fault.seconds
        return 0.0


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_HEADERS]


def _reset(incoming: web.BaseRequest) -> web.Response:
    if transport := incoming.transport:
        if connection := transport.get_extra_info("socket"):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()
    return web.Response()  # Never sent.

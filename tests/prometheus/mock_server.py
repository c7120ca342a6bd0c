"""A loopback server for faults and credentials. What is healthy is tested on the real Prometheus."""

import asyncio
import re
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import parse_qs

from aiohttp import web

from autoscaler.prometheus.joining import PART_LABEL

_PART = re.compile(rf'label_replace\(\((\w+)\),"{PART_LABEL}","(\d+)"')


def vector(*samples, **extra):
    result = [{"metric": labels, "value": [0, str(value)]} for labels, value in samples]
    return web.json_response(
        {"status": "success", "data": {"resultType": "vector", "result": result}, **extra}
    )


def error(status, kind, text):
    return web.json_response({"status": "error", "errorType": kind, "error": text}, status=status)


class Mock:
    """Answers `anything_7` with 7. A query that mentions `hang` waits for `release`."""

    def __init__(self):
        self.url = ""
        self.requests = []
        self.release = asyncio.Event()
        self.override = lambda request: None
        self.open = self.most_open = 0

    def queries(self):
        return [request.query for request in self.requests]

    async def handle(self, incoming):
        body = await incoming.read()
        query = parse_qs(body.decode() or incoming.rel_url.raw_query_string)["query"][0]
        request = SimpleNamespace(query=query, body=body, headers=incoming.headers, target=incoming.raw_path)
        request.certificate = incoming.transport.get_extra_info("peercert")
        request.method = incoming.method
        request.abort = incoming.transport.abort
        self.requests.append(request)
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            reply = self.override(request)
            if asyncio.iscoroutine(reply):
                reply = await reply
            if reply is not None:
                return reply
            if "hang" in query:
                await self.release.wait()
        finally:
            self.open -= 1
        parts = [({PART_LABEL: index}, name) for name, index in _PART.findall(query)] or [({}, query)]
        values = [(labels, name.rpartition("_")[2]) for labels, name in parts]
        return vector(*((labels, value) for labels, value in values if value.isdigit()))


@asynccontextmanager
async def serve(tls=None):
    mock = Mock()
    runner = web.ServerRunner(
        web.Server(mock.handle, handler_cancellation=True, access_log=None, max_line_size=70_000),
        shutdown_timeout=0.1,
    )
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    mock.url = f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield mock
    finally:
        mock.release.set()
        await runner.cleanup()

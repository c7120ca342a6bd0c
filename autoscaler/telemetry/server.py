"""The read-only HTTP endpoints."""

import asyncio
import itertools
import time
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web
from prometheus_client import generate_latest

from autoscaler.telemetry.labels import Families
from autoscaler.telemetry.metrics import Metrics, budget_families, policy_families
from autoscaler.telemetry.outcome_metrics import outcome_lines
from autoscaler.telemetry.rendering import Renderer
from autoscaler.telemetry.reports import Board, BudgetReport, PolicyReport, TargetReport
from autoscaler.telemetry.status import Status, status_without_targets, target_status
from autoscaler.telemetry.target_metrics import TargetExposition

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_GZIP = 16 + zlib.MAX_WBITS


class Endpoints:
    """The HTTP server for metrics, status and probes."""

    def __init__(self, board: Board, metrics: Metrics) -> None:
        self._board = board
        self._metrics = metrics
        self._targets = TargetExposition()
        self._renderer = Renderer()
        self._policies: tuple[Sequence[PolicyReport] | None, bytes] = (None, b"")

    @asynccontextmanager
    async def serve(self, host: str | None, port: int) -> AsyncIterator[int]:
        """Gives the port that is bound. Raises OSError if it cannot be."""
        app = web.Application()
        app.add_routes(
            [
                web.get("/metrics", self._scrape),
                web.get("/healthz", self._health),
                web.get("/readyz", self._readiness),
                web.get("/status", self._status),
            ]
        )
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _health(self, _: web.Request) -> web.Response:
        return _probe(self._board.why_unhealthy())

    async def _readiness(self, _: web.Request) -> web.Response:
        return _probe(self._board.why_not_ready())

    async def _scrape(self, request: web.Request) -> web.Response:
        board, compress = self._board, "gzip" in request.headers.get("Accept-Encoding", "")

        async def build() -> bytes:
            self._metrics.leader.set(board.is_leader())
            return await asyncio.to_thread(
                self._exposition, board.targets(), board.policies(), board.budgets(), compress
            )

        body = await self._renderer.render(compress, build)
        headers = {"Content-Type": _EXPOSITION} | ({"Content-Encoding": "gzip"} if compress else {})
        return web.Response(body=body, headers=headers)

    def _exposition(
        self,
        targets: Sequence[TargetReport],
        policies: Sequence[PolicyReport],
        budgets: Sequence[BudgetReport],
        compress: bool,
    ) -> bytes:
        if policies != self._policies[0]:
            self._policies = (policies, generate_latest(Families(policy_families(policies))))
        now = time.time()
        pieces = [
            generate_latest(self._metrics.registry),
            self._policies[1],
            generate_latest(Families(budget_families(budgets))),
        ]
        text = itertools.chain(
            pieces, self._targets.render(targets, now), outcome_lines(targets, self._metrics.meters, now)
        )
        if not compress:
            return b"".join(text)
        compressor = zlib.compressobj(1, wbits=_GZIP)
        return b"".join([*map(compressor.compress, text), compressor.flush()])

    async def _status(self, request: web.Request) -> web.Response:
        namespace, kind, name = (request.query.get(key) or None for key in ("namespace", "kind", "name"))
        queue = request.query.get("queue") if name else None

        async def build() -> bytes:
            reports = [
                report
                for report in self._board.targets()
                if namespace in (None, report.namespace)
                and name in (None, report.name)
                and (kind is None or kind.lower() == report.kind.lower())
            ]
            status = status_without_targets(self._board, time.time(), namespace)
            return await asyncio.to_thread(_encode, status, reports, name is not None, queue)

        body = await self._renderer.render((namespace, kind, name, queue), build)
        return web.Response(body=body, content_type="application/json")


def _encode(status: Status, reports: list[TargetReport], with_decisions: bool, queue: str | None) -> bytes:
    reports.sort(key=lambda report: (report.namespace, report.kind, report.name))
    status.targets = [target_status(report, with_decisions=with_decisions, queue=queue) for report in reports]
    return msgspec.json.encode(status)


def _probe(problem: str | None) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

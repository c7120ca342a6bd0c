"""The operator's config as it stands, with a client for each of its sources."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from autoscaler.controller.runtime.settings import ControllerSettings
from autoscaler.policy import OperatorConfig, Policy, PolicyError, Problem, parse_config, read_file
from autoscaler.prometheus import PrometheusClient, Source
from autoscaler.telemetry.logs import Log
from autoscaler.telemetry.metrics import Metrics
from autoscaler.telemetry.reports import ConfigReport

_CHECK_EVERY = 1.0


class ConfigReloader:
    """The config in force, kept in step with its file. Raises ValueError if the first is unusable."""

    def __init__(self, settings: ControllerSettings, metrics: Metrics, log: Log) -> None:
        self._path = settings.config
        self._default = None if settings.prometheus_url is None else Source(settings.prometheus_url)
        self._metrics = metrics
        self._log = log
        self._content = None if self._path is None else read_file(self._path)
        # A pipe can be read only once: a second read would hang, or give an empty config.
        self._reloadable = self._path is not None and self._path.is_file()
        self._complaint = ""
        self.clients: dict[str, PrometheusClient] = {}
        self.config = OperatorConfig()
        self._adopt(self._content)
        metrics.config_valid.set(1)

    def refusals(self, policy: Policy, namespace: str) -> list[Problem]:
        return self.config.refusals(policy, namespace, has_default=self._default is not None)

    def report(self) -> ConfigReport:
        return ConfigReport(self.config.paused, is_valid=not self._complaint)

    def longest_timeout(self) -> float:
        return max((client.source.timeout for client in self.clients.values()), default=0.0)

    async def follow(self, on_change: Callable[[], None]) -> NoReturn:
        """Compares contents, since a mounted ConfigMap changes by a swap of symbolic links."""
        seen = self._content
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            if self._path is None or not self._reloadable:
                continue
            try:
                previous, seen = seen, await asyncio.to_thread(read_file, self._path)
                # The same twice running: a half-written file can be valid and lack a restriction.
                if seen == previous and (seen != self._content or self._complaint):
                    retired = self._adopt(seen)
                    self._complain("")
                    self._log.info("config reloaded")
                    on_change()
                    await asyncio.gather(*(client.aclose() for client in retired))
            except (PolicyError, ValueError) as error:
                self._complain(str(error))

    async def aclose(self) -> None:
        await asyncio.gather(*(client.aclose() for client in self.clients.values()))

    def _adopt(self, content: bytes | None) -> list[PrometheusClient]:
        """Returns the clients that are no longer needed."""
        config = OperatorConfig() if content is None else parse_config(content, str(self._path))
        sources = {name: Source(**source.connection()) for name, source in config.sources.items()}
        if self._default is not None:
            if "default" in sources:
                raise ValueError(f"{self._path} has a source named default, which --prometheus-url also sets")
            sources["default"] = self._default
        kept = {name: client for name, client in self.clients.items() if client.source == sources.get(name)}
        retired = [client for name, client in self.clients.items() if name not in kept]
        self.clients = {
            name: kept.get(name) or PrometheusClient(source, partial(self._count_request, name))
            for name, source in sources.items()
        }
        self.config, self._content = config, content
        for direction in ("down", "up"):
            self._metrics.paused.labels(direction).set(config.paused in (True, direction))
        return retired

    def _complain(self, complaint: str) -> None:
        if complaint and complaint != self._complaint:
            self._metrics.errors.labels("config").inc()
            self._log.error("config not reloaded; the last good one stays in force", error=complaint)
        self._complaint = complaint
        self._metrics.config_valid.set(not complaint)

    def _count_request(self, source: str, seconds: float, outcome: str) -> None:
        self._metrics.query_requests.labels(source, outcome).inc()
        self._metrics.query_duration.observe(seconds)
        if outcome != "Success":
            self._metrics.errors.labels("query").inc()

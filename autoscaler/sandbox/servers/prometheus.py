"""The sandbox's Prometheus."""

import json
from pathlib import Path
from typing import Any

import httpx

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.servers.exporter import SETTLED_SCRAPE, Exporter
from autoscaler.sandbox.servers.processes import Processes

NAME = "prometheus"


class Prometheus:
    """A real Prometheus that scrapes the sandbox's exporter, as job `sandbox`."""

    def __init__(
        self, processes: Processes, programs: Path, exporter: Exporter, scrape_interval: float
    ) -> None:
        self._processes = processes
        self._program = programs / NAME
        self._exporter = exporter
        self._config = processes.directory / "prometheus.yml"
        self._jobs: dict[str, dict[str, Any]] = {}
        self._address = f"127.0.0.1:{processes.reserve_port()}"
        self.url = f"http://{self._address}"
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)
        self._set_job("sandbox", [exporter.address], scrape_interval, honor_labels=True)

    def start(self, *, wait: bool = True) -> None:
        """Start, or restart, on the same port and data. The first scrape comes some 5 s later."""
        flags = [
            f"--config.file={self._config}",
            f"--storage.tsdb.path={self._processes.directory / 'prometheus-data'}",
            f"--web.listen-address={self._address}",
            "--web.enable-lifecycle",
        ]
        self._processes.start(self._program, flags)
        if wait:
            self.wait_for_scrape()

    def close(self) -> None:
        self._http.close()

    def query(self, expression: str) -> list[dict[str, Any]]:
        """Return the `result` of an instant query."""
        reply = self._http.post("/api/v1/query", data={"query": expression})
        if reply.is_error:
            raise SandboxError(f"Prometheus answered {expression} with {reply.status_code}: {reply.text}")
        return list(reply.json()["data"]["result"])

    def add_target(self, job: str, *addresses: str, interval: float = 1.0, wait: bool = True) -> None:
        """Scrape `host:port` addresses as a job, in place of any of that name. It takes up to 10 s."""
        self._set_job(job, list(addresses), interval)
        self._reload()
        for address in addresses if wait else ():
            self._wait_for(f"up{{job={json.dumps(job)},instance={json.dumps(address)}}} == 1")

    def wait_for_scrape(self) -> None:
        """Wait until queries show what the exporter holds now, removals included."""
        self._wait_for(f"{SETTLED_SCRAPE} > {self._exporter.scrapes}")

    def _set_job(self, job: str, addresses: list[str], interval: float, **settings: Any) -> None:
        self._jobs[job] = {
            "job_name": job,
            "scrape_interval": f"{round(interval * 1000)}ms",
            "static_configs": [{"targets": addresses}],
            **settings,
        }
        self._write_config()

    def _write_config(self) -> None:
        self._config.write_text(json.dumps({"scrape_configs": list(self._jobs.values())}))

    def _reload(self) -> None:
        reply = self._http.post("/-/reload")
        if reply.is_error:
            raise SandboxError(f"Prometheus refused its configuration: {reply.text}")

    def _wait_for(self, expression: str) -> None:
        def holds() -> bool:
            try:
                return bool(self.query(expression))
            except (httpx.TransportError, SandboxError):  # Still starting.
                return False

        self._processes.wait_until(NAME, holds)

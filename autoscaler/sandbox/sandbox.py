"""Starts and stops the servers together."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from autoscaler.sandbox.servers.auto_gate import API_SERVER_FLAGS
from autoscaler.sandbox.servers.exporter import Exporter
from autoscaler.sandbox.servers.kubernetes import DEFAULT_CONTROLLERS, ControlPlane
from autoscaler.sandbox.servers.processes import Processes
from autoscaler.sandbox.servers.programs import ETCD, KUBERNETES_VERSION, PROMETHEUS, Progress, install
from autoscaler.sandbox.servers.prometheus import Prometheus


class Sandbox:
    """A real control plane and Prometheus on free loopback ports, for the length of a `with` block.

    With no `controllers` there is no controller manager, and with `prometheus=False` no Prometheus.
    `auto_gate` adds mutating admission policies, and the chart's. Every method blocks: in a running event
    loop, call the slow ones through `asyncio.to_thread`.
    """

    kubernetes: ControlPlane
    prometheus: Prometheus
    exporter: Exporter
    processes: Processes
    _control_plane_class = ControlPlane
    _prometheus_class = Prometheus

    def __init__(
        self,
        *,
        version: str = KUBERNETES_VERSION,
        controllers: Sequence[str] = DEFAULT_CONTROLLERS,
        controller_manager_flags: Sequence[str] = (),
        api_server_flags: Sequence[str] = (),
        auto_gate: bool = True,
        prometheus: bool = True,
        scrape_interval: float = 1.0,
        progress: Progress | None = None,
    ) -> None:
        self._version = version
        self._controllers = controllers
        self._controller_manager_flags = controller_manager_flags
        self._api_server_flags = (*api_server_flags, *(API_SERVER_FLAGS if auto_gate else ()))
        self._auto_gate = auto_gate
        self._with_prometheus = prometheus
        self._progress = progress
        self._cleanup = ExitStack()
        self.scrape_interval = scrape_interval

    @property
    def kubeconfig(self) -> Path:
        return self.kubernetes.kubeconfig

    @property
    def api_url(self) -> str:
        return self.kubernetes.url

    @property
    def prometheus_url(self) -> str:
        return self.prometheus.url

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _start(self, cleanup: ExitStack) -> None:
        kubernetes_programs = install(f"kubernetes-server=={self._version}", self._progress)
        etcd_programs = install(ETCD, self._progress)
        prometheus_programs = install(PROMETHEUS, self._progress) if self._with_prometheus else None
        if self._progress:
            self._progress(f"Starting Kubernetes {self._version}{' and Prometheus' * self._with_prometheus}")

        self.processes = cleanup.enter_context(closing(Processes()))
        self.exporter = cleanup.enter_context(closing(Exporter()))
        if prometheus_programs:  # First, since it idles for 5 s before it scrapes.
            self.prometheus = self._prometheus_class(
                self.processes, prometheus_programs, self.exporter, self.scrape_interval
            )
            cleanup.callback(self.prometheus.close)
            self.prometheus.start(wait=False)
        self.kubernetes = self._control_plane_class(
            self.processes,
            kubernetes_programs,
            controllers=self._controllers,
            api_server_flags=self._api_server_flags,
            controller_manager_flags=self._controller_manager_flags,
        )
        self.kubernetes.start_etcd(etcd_programs)
        self.kubernetes.start_api_server()
        if self._controllers:
            self.kubernetes.start_controller_manager()
        if self._auto_gate:
            self.kubernetes.install_auto_gate()
        if prometheus_programs:
            self.prometheus.wait_for_scrape()

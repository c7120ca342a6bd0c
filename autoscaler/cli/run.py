"""`batch-autoscaler run`."""

import asyncio
import gc
import os
import re
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autoscaler.cli import options
from autoscaler.cli.errors import CommandError
from autoscaler.cli.options import NAMESPACE_NAME
from autoscaler.controller.runtime.settings import DEFAULT_NAME, DEFAULT_PORT, DEFAULT_QPS, ControllerSettings
from autoscaler.policy import Selector
from autoscaler.telemetry.logs import LogFormat, LogLevel, make_log

if TYPE_CHECKING:
    from autoscaler.controller.process.controller import Controller

_OBJECT_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_HOST = re.compile(r"([-\w]{1,63}\.?)?(?:(?<=\.)[-\w]{1,63}\.?)*|\[[0-9a-fA-F:.]+(%\w+)?]", re.ASCII)


def _flag(name: str, description: str, **more: Any) -> Any:
    variable = "BATCH_AUTOSCALER_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=description, **more)


def command(
    prometheus_url: Annotated[
        str | None, _flag("prometheus-url", "The Prometheus to query: the source named default.")
    ] = None,
    config: Annotated[Path | None, _flag("config", "The operator's config: sources and budgets.")] = None,
    watch_namespace: Annotated[
        list[str] | None, _flag("watch-namespace", "Serve only this namespace. Repeatable. Default: all.")
    ] = None,
    policy_selector: Annotated[
        str | None, _flag("policy-selector", "Serve only the policy ConfigMaps that also match this.")
    ] = None,
    metrics_bind_address: Annotated[
        str, _flag("metrics-bind-address", "Where to serve /metrics, /healthz, /readyz and /status.")
    ] = f":{DEFAULT_PORT}",
    leader_elect: Annotated[bool, _flag("leader-elect", "Scale only while holding a Lease.")] = False,
    leader_election_namespace: Annotated[
        str | None, _flag("leader-election-namespace", "The Lease's namespace. Default: our own.")
    ] = None,
    leader_election_id: Annotated[str, _flag("leader-election-id", "The Lease's name.")] = DEFAULT_NAME,
    kube_api_qps: Annotated[
        float, _flag("kube-api-qps", "The most requests a second to the API server, watches aside.")
    ] = DEFAULT_QPS,
    dry_run: Annotated[bool, _flag("dry-run", "Decide and report; change no target.")] = False,
    auto_gate: Annotated[
        bool | None,
        typer.Option(
            "--auto-gate/--no-auto-gate",
            envvar="BATCH_AUTOSCALER_AUTO_GATE",
            show_default=False,
            help="Label Jobs so that their pods are gated. Default: if the cluster has mutating policies.",
        ),
    ] = None,
    log_level: Annotated[
        LogLevel, _flag("log-level", "The least to log.", case_sensitive=False)
    ] = LogLevel.INFO,
    log_format: Annotated[
        LogFormat, _flag("log-format", "How to log.", case_sensitive=False)
    ] = LogFormat.JSON,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Run the controller."""
    from prometheus_client import disable_created_metrics

    from autoscaler.controller.process.controller import Controller, StartError

    namespaces = tuple(name.strip() for names in watch_namespace or () for name in names.split(","))
    for name in namespaces:
        _require(NAMESPACE_NAME.fullmatch(name), "--watch-namespace", f"{name!r} is not a namespace's name")
    lease_namespace = NAMESPACE_NAME.fullmatch(leader_election_namespace or "default")
    _require(lease_namespace, "--leader-election-namespace", "it is not a namespace's name")
    _require(_OBJECT_NAME.fullmatch(leader_election_id), "--leader-election-id", "it is not a Lease's name")
    _require(0 < kube_api_qps <= 1e6, "--kube-api-qps", "it must be above 0, and at most a million")
    host, port = _address(metrics_bind_address)
    settings = ControllerSettings(
        kubeconfig=kubeconfig,
        context=context,
        prometheus_url=_url(prometheus_url),
        config=config,
        watch_namespaces=namespaces,
        policy_selector=_selector(policy_selector),
        host=host,
        port=port,
        leader_elect=leader_elect,
        leader_election_namespace=leader_election_namespace or None,
        leader_election_id=leader_election_id,
        pod_name=os.environ.get("POD_NAME"),
        kube_api_qps=kube_api_qps,
        dry_run=dry_run,
        auto_gate=auto_gate,
    )
    log = make_log(log_level, log_format)
    if not (prometheus_url or config):
        log.warning("neither --prometheus-url nor --config is given, so only deadline policies can run")
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # The default would walk a large fleet's long-lived objects again and again.
    gc.set_threshold(20_000, 20, 20)
    # While a thread renders /metrics, the event loop waits this long after each of its system calls.
    sys.setswitchinterval(0.0005)
    try:
        asyncio.run(_run_until_signalled(Controller(settings, log)))
    except StartError as error:
        raise CommandError(str(error)) from None


async def _run_until_signalled(controller: "Controller") -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, controller.stop)
    await controller.run()


def _require(satisfied: object, flag: str, message: str) -> None:
    if not satisfied:
        raise typer.BadParameter(message, param_hint=flag)


def _address(text: str) -> tuple[str | None, int]:
    host, _, port = text.strip().rpartition(":")
    valid = port.isascii() and port.isdecimal() and len(port) < 6 and int(port) < 65536
    advice = "write it as HOST:PORT, or :PORT for every interface"
    _require(valid and _HOST.fullmatch(host), "--metrics-bind-address", advice)
    return host.strip("[]") or None, int(port)


def _url(text: str | None) -> str | None:
    from autoscaler.prometheus import Source

    try:
        return Source(text).url if text else None
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--prometheus-url") from None


def _selector(text: str | None) -> str | None:
    try:
        return str(Selector.parse(text)) if text else None
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--policy-selector") from None

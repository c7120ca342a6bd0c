"""`batch-autoscaler scale`."""

import asyncio
import shlex
import signal
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autoscaler.cli import options
from autoscaler.cli.errors import CommandError
from autoscaler.limits import MAX_SIZE

if TYPE_CHECKING:
    from autoscaler.cli.scale.scaler import ManualScaler, Order
    from autoscaler.kube import ObjectRef


def _duration(value: object) -> float:
    from autoscaler.policy import parse_duration

    try:
        return parse_duration(value)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def command(
    target: options.Target,
    replicas: Annotated[
        int, typer.Option(min=0, max=MAX_SIZE, metavar="N", help="The new size: a Job's parallelism.")
    ],
    current_replicas: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Only if the size is this now.")
    ] = None,
    resource_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Only if the object is at this version.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            parser=_duration,
            metavar="TIME",
            help="Wait this long, such as 2m, for pods to finish or be ready.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it kills started Job pods, or a policy would undo it.")
    ] = False,
    namespace: options.Namespace = None,
    as_json: options.Json = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Resize a Job, or anything with /scale, by hand."""
    kind, name = options.split_target(target)

    from autoscaler.cli.scale.scaler import ManagedError, ManualScaler, Order, ScaleError
    from autoscaler.cli.text import warn
    from autoscaler.kube import KubeClient, KubeError

    order = Order(replicas, current_replicas, resource_version, force, timeout)

    signals: list[int] = []

    async def scale() -> None:
        _cancel_once_on_signals(signals)
        async with KubeClient.connect(kubeconfig, context) as client:
            scaler = await ManualScaler.find(client, kind, namespace or client.namespace, name)
            try:
                await _carry_out(scaler, order, timeout, as_json)
            except ManagedError as refusal:
                for doubt in refusal.doubts:
                    warn(doubt)
                pin = _pin_command(scaler.target, replicas, kubeconfig, context)
                raise ScaleError(
                    f"{refusal}. To hold it at {replicas}:\n"
                    f"  {pin}\nRemove the annotation to hand it back. --force changes it anyway."
                ) from None

    try:
        asyncio.run(scale())
    except asyncio.CancelledError:
        raise typer.Exit(128 + signals[0]) from None
    except ScaleError as error:
        raise CommandError(f"{target}: {error}") from None
    except KubeError as error:
        raise CommandError(str(error)) from None


def _cancel_once_on_signals(received: list[int]) -> None:
    """So that a drain gets to take its label off, even if the user insists or the terminal has gone."""
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task is not None

    def cancel(number: int) -> None:
        if not received:
            received.append(number)
            task.cancel()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, cancel, number)


async def _carry_out(scaler: "ManualScaler", order: "Order", timeout: float | None, as_json: bool) -> None:
    from autoscaler.cli.text import print_json, print_lines, warn

    began = time.monotonic()
    change, target = await scaler.scale(order), scaler.target
    label, replicas = f"{target.resource.kind.lower()}/{target.name}", change.size.replicas
    if not as_json:
        unchanged = change.previous == replicas
        outcome = f"is already at {replicas}" if unchanged else f"scaled from {change.previous} to {replicas}"
        print_lines([f"{label} {outcome}"])
        for warning in change.warnings:
            warn(warning)
    ready = None
    try:
        if timeout:
            ready = await scaler.wait(change.size, timeout, began)
    finally:
        # The change stands even if the wait fails.
        if as_json:
            print_json(
                {
                    "namespace": target.namespace,
                    "kind": target.resource.kind,
                    "name": target.name,
                    "previous": change.previous,
                    "replicas": replicas,
                    "resource_version": change.size.resource_version,
                    "ready": ready,
                    "warnings": change.warnings,
                }
            )
    if ready is not None and not as_json:
        print_lines([f"{label} has {ready} ready"])


def _pin_command(target: "ObjectRef", replicas: int, kubeconfig: Path | None, context: str | None) -> str:
    from autoscaler.policy import PINNED_ANNOTATION

    words = ["kubectl", "annotate", f"{target.resource}/{target.name}", "-n", target.namespace]
    words += [f"{PINNED_ANNOTATION}={replicas}", "--overwrite"]
    words += ["--kubeconfig", str(kubeconfig)] if kubeconfig else []
    words += ["--context", context] if context else []
    return shlex.join(words)

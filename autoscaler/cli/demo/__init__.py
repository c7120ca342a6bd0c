"""`batch-autoscaler demo`."""

import asyncio
import signal
import sys
from typing import Annotated

import typer

from autoscaler.cli.errors import CommandError


def command(
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave the cluster up afterwards, to try commands on.")
    ] = False,
) -> None:
    """Scale a Job, then launch Jobs for a stream, on a real local control plane.

    Needs Linux and the demo extra, but no cluster and no containers. It never reads your kubeconfig.
    """
    from autoscaler.cli.demo.run import perform
    from autoscaler.cli.demo.view import choose_view
    from autoscaler.sandbox import Node, Sandbox, SandboxError

    # Unwind as Ctrl-C does, which stops the servers and restores the cursor.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with (
            choose_view() as view,
            Sandbox(controllers=("job", "garbagecollector"), progress=view.progress) as sandbox,
            Node(sandbox) as node,
        ):
            status = asyncio.run(perform(sandbox, node, view, keep=keep))
    except SandboxError as error:
        raise CommandError(str(error)) from None
    raise typer.Exit(status)

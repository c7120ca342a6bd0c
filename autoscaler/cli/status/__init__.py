"""`batch-autoscaler status`."""

import asyncio
from typing import Annotated

import typer

from autoscaler.cli import options
from autoscaler.cli.errors import CommandError


def command(
    namespace: options.Namespace = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Show every namespace. The default with --url.")
    ] = False,
    url: options.Url = None,
    as_json: options.Json = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show each target's queue, workers, ETA and reason."""
    from autoscaler.cli.leaders.search import find_leaders
    from autoscaler.cli.status.text import status_lines
    from autoscaler.cli.text import print_json, print_lines, terminal_width

    async def report() -> None:
        async with find_leaders(url, kubeconfig, context, namespace, everywhere=all_namespaces) as leaders:
            status = await leaders.read()
        if as_json:
            print_json(status)
        else:
            print_lines(status_lines(status, leaders.namespace, terminal_width()))
        if leaders.failures:
            raise CommandError("the report leaves out an installation: " + "\n".join(leaders.failures))

    asyncio.run(report())

"""`batch-autoscaler explain`."""

import asyncio
from typing import Annotated

import typer

from autoscaler.cli import options


def command(
    target: options.Target,
    namespace: options.Namespace = None,
    last: Annotated[
        int, typer.Option("--last", min=1, metavar="N", help="How many decisions to show; 8 are kept.")
    ] = 3,
    url: options.Url = None,
    as_json: options.Json = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show why a target has its size, stage by stage.

    cronjob/NAME explains the CronJob's latest Jobs.
    """
    kind, name = options.split_target(target)

    from autoscaler.cli.explain.search import look_up
    from autoscaler.cli.explain.text import explanation
    from autoscaler.cli.leaders.search import find_leaders
    from autoscaler.cli.text import print_json, print_lines, terminal_width, warn

    async def report() -> None:
        async with find_leaders(url, kubeconfig, context, namespace, everywhere=False) as leaders:
            status = await look_up(leaders, kind, name)
        for found in status.targets:
            found.decisions = found.decisions[-last:]
        if as_json:
            print_json(status)
        else:
            print_lines(explanation(status, terminal_width()))
        for failure in leaders.failures:
            warn(failure.partition("\n")[0])

    asyncio.run(report())

"""`batch-autoscaler report`."""

import asyncio
import time
from typing import Annotated

import typer

from autoscaler.cli import options


def command(
    target: Annotated[
        str | None, typer.Argument(metavar="[KIND/NAME]", help="One target, with a chart. Default: all.")
    ] = None,
    since: Annotated[
        str, typer.Option("--since", metavar="TIME", help="The start: 24h ago, 02:10 or RFC 3339.")
    ] = "24h",
    until: Annotated[str, typer.Option("--until", metavar="TIME", help="The end, likewise.")] = "now",
    namespace: options.AnyNamespace = None,
    prometheus_url: options.PrometheusUrl = None,
    config: options.Config = None,
    source: options.SourceName = None,
    as_json: options.Json = False,
) -> None:
    """Show what a period cost, how long items waited, and what to change.

    It reads the controller's metrics from the Prometheus that scrapes them, and needs no kubeconfig.
    """
    from autoscaler.cli.history.moments import parse_moment
    from autoscaler.cli.history.store import Scope, open_store
    from autoscaler.cli.report.compose import advised_report, report_text
    from autoscaler.cli.text import print_json, print_lines, terminal_width

    scope = Scope(namespace) if target is None else Scope.named(namespace, *options.split_target(target))
    now = time.time()
    start, end = parse_moment(since, now, "--since"), parse_moment(until, now, "--until")
    if end.seconds - start.seconds < 1:
        raise typer.BadParameter("the period must begin before it ends", param_hint="--since")

    async def report() -> None:
        async with open_store(prometheus_url, config, source) as store:
            found = await advised_report(store, scope, start.seconds, end.seconds)
            if as_json:
                print_json(found)
            else:
                print_lines(await report_text(store, found, start, terminal_width()))

    asyncio.run(report())

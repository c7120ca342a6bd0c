"""`batch-autoscaler explain`."""

import asyncio
import time
from typing import Annotated

import typer

from autoscaler.cli import options

_CHANGES = 8  # Rows.


def command(
    target: options.Target,
    namespace: options.Namespace = None,
    last: Annotated[
        int,
        typer.Option(
            "--last",
            min=1,
            metavar="N",
            help="How many decisions to show, of the 8 kept. More than that shows more changes of size. "
            "With --at, the changes on each side.",
        ),
    ] = 3,
    at: Annotated[
        str | None,
        typer.Option(
            "--at", metavar="TIME", help="Explain the past, from Prometheus: 02:10, 2h or RFC 3339."
        ),
    ] = None,
    queue: Annotated[
        str | None,
        typer.Option("--queue", metavar="NAME", help="Explain one of the queues that queue.each finds."),
    ] = None,
    prometheus_url: options.PrometheusUrl = None,
    config: options.Config = None,
    source: options.SourceName = None,
    url: options.Url = None,
    as_json: options.Json = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show why a target has its size, stage by stage.

    cronjob/NAME explains the CronJob's latest Jobs.
    """
    from autoscaler.cli.text import print_json, print_lines, terminal_width, warn

    kind, name = options.split_target(target)

    if at is not None and queue is not None:
        raise typer.BadParameter(
            "the metrics record only the totals of a target's queues", param_hint="--queue"
        )
    if at is not None:
        from autoscaler.cli.explain.past import read_past
        from autoscaler.cli.explain.past_text import past_lines
        from autoscaler.cli.history.moments import parse_moment
        from autoscaler.cli.history.store import Scope, open_store

        now = time.time()
        moment, scope = parse_moment(at, now, "--at"), Scope.named(namespace, kind, name)

        async def recall() -> None:
            async with open_store(prometheus_url, config, source) as store:
                past = await read_past(store, scope, moment, now, last)
            if as_json:
                print_json(past)
            else:
                print_lines(past_lines(past, moment, terminal_width()))

        asyncio.run(recall())
        return

    from autoscaler.cli.explain.queues import asked_queue, one_queue
    from autoscaler.cli.explain.search import look_up
    from autoscaler.cli.explain.text import explanation
    from autoscaler.cli.leaders.search import find_leaders
    from autoscaler.telemetry.changes import condensed

    async def report() -> None:
        async with find_leaders(url, kubeconfig, context, namespace, everywhere=False) as leaders:
            status = await look_up(leaders, kind, name, queue)
        asked = (
            [] if queue is None else [(each, asked_queue(each, each.each, queue)) for each in status.targets]
        )
        for found in status.targets:
            found.decisions = found.decisions[-last:]
        if as_json:
            print_json(status)
        elif asked:
            for found, its_queue in asked:
                print_lines(one_queue(found, its_queue, status.time, terminal_width()))
        else:
            for found in status.targets:
                found.changes = condensed(found.changes, max(last, _CHANGES))
            print_lines(explanation(status, terminal_width()))
        for failure in leaders.failures:
            warn(failure.partition("\n")[0])

    asyncio.run(report())

"""`batch-autoscaler validate`."""

import asyncio
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autoscaler.cli import options
from autoscaler.cli.errors import CommandError
from autoscaler.core.model.readings import Answer, Answers, Missing
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import (
    NamedQueueSpec,
    OperatorConfig,
    Parsed,
    PolicyError,
    Problem,
    QueueSpec,
    load_config,
    parse_file,
    read_file,
    read_stream,
)
from autoscaler.text import printable

if TYPE_CHECKING:
    from autoscaler.prometheus import PrometheusClient

_MAX_FINDINGS = 5


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Policies or Kubernetes manifests; - is standard input."),
    ] = None,
    prometheus_url: Annotated[
        str | None,
        typer.Option("--prometheus-url", metavar="URL", help="Also run the queries on this Prometheus."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            "--config", metavar="FILE", help="Check the operator's config, and the policies against it."
        ),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also run the queries on the sources in --config.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Check policies or ConfigMap manifests, without a cluster."""
    if not files and config is None:
        raise typer.BadParameter("name a FILE, - for standard input, or --config")
    if live and config is None:
        raise typer.BadParameter("--live needs --config")
    policies, problems = _read(files or [])
    operator = None
    if config is not None:
        try:
            operator = load_config(config)
        except PolicyError as error:
            problems += error.problems
        else:
            policies = [_admit(parsed, operator) for parsed in policies]
    readings: list[dict[str, str]] = [{} for _ in policies]
    if prometheus_url is not None or live:
        policies = asyncio.run(_run_queries(policies, readings, prometheus_url, operator if live else None))

    problems += (problem for parsed in policies for problem in (*parsed.errors, *parsed.warnings))
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        _print_json(policies, readings, problems, valid=not errors)
    else:
        _print_text(policies, readings, problems, config if operator else None)
    if errors:
        raise CommandError(f"found {errors} error{'s' * (errors > 1)}")


def _read(files: list[Path]) -> tuple[list[Parsed], list[Problem]]:
    policies: list[Parsed] = []
    problems: list[Problem] = []
    for path in files:
        try:
            if str(path) == "-":
                found = parse_file(read_stream(sys.stdin.buffer), "<stdin>")
            else:
                found = parse_file(read_file(path), str(path))
        except PolicyError as error:
            problems += error.problems
        else:
            policies += found.policies
            problems += found.problems
    if files and not policies and all(problem.severity == "warning" for problem in problems):
        hint = "give a policy, or a ConfigMap that holds one under a key ending in .yaml"
        problems.append(Problem("found no policy", str(files[0]) if len(files) == 1 else "", suggestion=hint))
    return policies, problems


def _admit(parsed: Parsed, operator: OperatorConfig) -> Parsed:
    if parsed.policy is None:
        return parsed
    # `run` may be given the default source as --prometheus-url.
    return parsed.with_problems(operator.refusals(parsed.policy, parsed.namespace, has_default=True))


async def _run_queries(
    policies: list[Parsed], readings: list[dict[str, str]], url: str | None, operator: OperatorConfig | None
) -> list[Parsed]:
    from autoscaler.prometheus import PrometheusClient, Source

    sources = operator.sources if operator else {}
    try:
        clients = {name: PrometheusClient(Source(**source.connection())) for name, source in sources.items()}
        if url is not None:
            clients["default"] = PrometheusClient(Source(url))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--prometheus-url") from None

    async def check(parsed: Parsed, reading: dict[str, str]) -> Parsed:
        problems: list[Problem] = []
        for field, queue in parsed.policy.queue_fields().items() if parsed.policy else ():
            values: dict[str, str] = {}
            if client := clients.get(queue.source) or clients.get("default"):
                found = await _try_queue(client, queue, parsed.namespace or "", values)
            else:
                found = [Problem("has no URL", field="queue.source", suggestion="give --prometheus-url")]
            problems += (replace(each, field=each.field.replace("queue", field, 1)) for each in found)
            prefix = f"{queue.name}." if isinstance(queue, NamedQueueSpec) else ""
            reading.update((prefix + name, value) for name, value in values.items())
        return parsed.with_problems(problems)

    try:
        return await asyncio.gather(*map(check, policies, readings))
    finally:
        for client in clients.values():
            await client.aclose()


async def _try_queue(
    client: "PrometheusClient", queue: QueueSpec, scope: str, reading: dict[str, str]
) -> list[Problem]:
    queries = queue.queries()
    answers = await asyncio.gather(*(client.query(query, scope, queue.max_age) for query in queries.values()))
    problems = []
    named = dict(zip(queries, answers, strict=True))
    for name, answer in named.items():
        if isinstance(answer, Missing):
            reading[name] = answer.reason.value
            problems.append(Problem(f"{answer.reason.value}: {answer.detail}", field=f"queue.{name}"))
        else:
            reading[name] = f"{answer[0].value:.10g}" if len(answer) == 1 else f"{len(answer)} series"
    return problems or list(_judge(queue, named))[:_MAX_FINDINGS]


def _judge(queue: QueueSpec, named: dict[str, Answer]) -> Iterator[Problem]:
    """What the controller would make of these answers."""
    depth, label = named["depth"], queue.series_label
    answers = Answers(
        queue,
        0.0,
        depth=depth,
        in_flight=named.get("inFlight"),
        throughput=named.get("throughput"),
        heartbeat=named.get("heartbeat"),
    )
    keys = (
        {series.labels.get(label, "") for series in depth}
        if label and not isinstance(depth, Missing)
        else None
    )
    found: dict[Missing, bool] = {}
    for key in sorted(keys) if keys else [None]:
        reading = answers.reading(key)
        if isinstance(reading, Missing):
            found[reading] = True
        elif reading.gap is not None:
            # Figures that the workers export are absent while none runs.
            found[reading.gap] = reading.gap.reason is not Reason.NO_SERIES
    for missing, is_error in found.items():
        field, _, detail = missing.detail.partition(" ")
        message = f"{missing.reason.value}: {detail}"
        hint = "check the metric's name and labels" if missing.reason is Reason.NO_SERIES else ""
        yield Problem(
            message, field=field.rstrip(":"), suggestion=hint, severity="error" if is_error else "warning"
        )


def _print_text(
    policies: list[Parsed], readings: list[dict[str, str]], problems: list[Problem], config: Path | None
) -> None:
    if config is not None:
        print(printable(f"{config}: valid config"))
    for parsed, reading in zip(policies, readings, strict=True):
        if parsed.policy is not None:
            values = ", ".join(f"{name} {value}" for name, value in reading.items())
            print(printable(f"{parsed.file}: {parsed.name} is valid" + (f" ({values})" if values else "")))
    sys.stdout.flush()
    for problem in problems:
        print(problem, file=sys.stderr)


def _print_json(
    policies: list[Parsed], readings: list[dict[str, str]], problems: list[Problem], valid: bool
) -> None:
    report = {
        "valid": valid,
        "policies": [
            {
                "name": parsed.name,
                "namespace": parsed.namespace,
                "file": parsed.file,
                "valid": parsed.policy is not None,
                "policy": parsed.policy
                and parsed.policy.model_dump(mode="json", by_alias=True, exclude_none=True),
                "readings": reading,
            }
            for parsed, reading in zip(policies, readings, strict=True)
        ],
        "problems": [asdict(problem) for problem in problems],
    }
    print(json.dumps(report, indent=2))

"""`batch-autoscaler validate`."""

import asyncio
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autoscaler.cli import options
from autoscaler.cli.errors import CommandError
from autoscaler.policy import (
    OperatorConfig,
    Parsed,
    PolicyError,
    Problem,
    load_config,
    parse_file,
    read_file,
    read_stream,
)
from autoscaler.text import printable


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
        from autoscaler.cli.validate.live import run_queries

        policies = asyncio.run(run_queries(policies, readings, prometheus_url, operator if live else None))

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
    importable: set[str] = set()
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
            importable |= found.importable
    if files and not policies and all(problem.severity == "warning" for problem in problems):
        hint = "give a policy, or a ConfigMap that holds one under a key ending in .yaml"
        if importable:
            hint = f"`batch-autoscaler import` makes one from a {' or '.join(sorted(importable))}"
        problems.append(Problem("found no policy", str(files[0]) if len(files) == 1 else "", suggestion=hint))
    return policies, problems


def _admit(parsed: Parsed, operator: OperatorConfig) -> Parsed:
    if parsed.policy is None:
        return parsed
    # `run` may be given the default source as --prometheus-url.
    return parsed.with_problems(operator.refusals(parsed.policy, parsed.namespace, has_default=True))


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

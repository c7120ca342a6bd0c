"""`batch-autoscaler simulate`."""

import asyncio
import datetime
import importlib.util
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from autoscaler.cli import options
from autoscaler.cli.errors import CommandError
from autoscaler.core.goals.wording import span as spoken
from autoscaler.policy import Policy, PolicyError, load_policies, parse_duration
from autoscaler.simulator import (
    InputError,
    Item,
    Result,
    Settings,
    report,
    simulate,
    simulate_hpa,
    simulate_keda,
)
from autoscaler.simulator.arrivals.cells import DateOrder, Decimal
from autoscaler.simulator.arrivals.patterns import Pattern, generate
from autoscaler.simulator.arrivals.trace import MAX_TRACE_BYTES, Trace, read_trace
from autoscaler.simulator.assumptions import notes
from autoscaler.simulator.bound import bound_for
from autoscaler.simulator.settings import DEFAULT_START, MAX_DAYS, MAX_SECONDS
from autoscaler.text import printable

_PLOT_ENDINGS = (".png", ".svg", ".pdf")
_HPA_TARGET = 5.0
_PROGRESS_AFTER = 2.0


def _time(text: str, lowest: float = 0.0, *, shown: bool = True) -> Any:
    """An option that takes 90s, 1m30s or a number of seconds."""

    def parse(value: object) -> float:
        try:
            seconds = parse_duration(value)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        if not lowest <= seconds <= MAX_SECONDS:
            raise typer.BadParameter(f"must lie between {lowest:g}s and {MAX_DAYS}d")
        return seconds

    return typer.Option(parser=parse, metavar="TIME", help=text, show_default=shown)


def _finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter("must be a number")
    return value


def _amount(text: str, lowest: float, highest: float | None = None) -> Any:
    return typer.Option(min=lowest, max=highest, callback=_finite, metavar="N", help=text)


def _moment(text: str) -> float:
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("write it as 2030-01-31T06:00:00Z") from None
    if not 1970 < moment.year < 5000:
        raise typer.BadParameter("is out of range")
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def command(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="POLICY...", help="Policies or their ConfigMaps.")],
    trace: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Rows of arrival,duration; - is standard input.")
    ] = None,
    pattern: Annotated[Pattern | None, typer.Option(case_sensitive=False, help="Generate arrivals.")] = None,
    arrival_rate: Annotated[
        str | None, typer.Option(metavar="PROMQL", help="Replay this query's history: arrivals a second.")
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Replay what the first policy's own queries recorded.")
    ] = False,
    prometheus_url: Annotated[
        str | None, typer.Option(metavar="URL", help="For --history and --arrival-rate.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In its place: the policy's source in this config.")
    ] = None,
    series: Annotated[
        str | None, typer.Option(metavar="VALUE", help="For --history: which value of seriesLabel.")
    ] = None,
    items: Annotated[int, typer.Option(min=1, metavar="N", help="How many a pattern has.")] = 5000,
    span: Annotated[float | None, _time("The length of a pattern (4h) or of the history (24h).", 1)] = None,
    item_duration: Annotated[
        float | None, _time("The mean, without a trace. Default: the policy's hint, or 60s.", 0.001)
    ] = None,
    sigma: Annotated[float, _amount("The spread of those durations, which are log-normal.", 0, 3)] = 0.5,
    seed: Annotated[int, typer.Option(metavar="N", help="For generated arrivals and durations.")] = 0,
    start: Annotated[
        float | None, typer.Option(parser=_moment, metavar="RFC3339", help="When the simulation begins.")
    ] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The trace's decimal mark, if unclear.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="The trace's dates, if unclear.")] = None,
    startup: Annotated[
        float, _time("From a pod's creation to its first item. Default: worker.startup, or 30s.", shown=False)
    ] = 30,
    loading: Annotated[float, _time("The last part of that, in which the pod already runs.")] = 0,
    scrape: Annotated[float, _time("Prometheus's scrape interval.", 1)] = 15,
    grace: Annotated[float, _time("How long a removed pod has to finish its item.")] = 30,
    rate_window: Annotated[float | None, _time("Default: the throughput query's range, or 1m.", 1)] = None,
    per_pod: Annotated[
        bool | None, typer.Option(help="Whether inFlight has a pod label. Default: as its query suggests.")
    ] = None,
    gated: Annotated[bool, typer.Option("--gated", help="The Job's pods have the scheduling gate.")] = False,
    budget: Annotated[float | None, _amount("The limit of a policy's budget.", 0)] = None,
    max_wait: Annotated[
        float | None,
        _time("Scores itemsPerWorker policies. Default: another policy's maxWait, or 5m.", 0.001),
    ] = None,
    baseline: Annotated[bool, typer.Option("--baseline", help="Add models of the HPA and of KEDA.")] = False,
    hpa_target: Annotated[
        float | None, _amount("The HPA model's items a worker. Default: the first policy's, or 5.", 0.001)
    ] = None,
    hpa_window: Annotated[float, _time("The HPA model's scale-down window.")] = 300,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw queue, workers and waits: .png, .svg or .pdf.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Try policies on a trace, a generated pattern or Prometheus's history, in virtual time.

    For example: batch-autoscaler simulate policy.yaml --pattern bursts --baseline
    """
    if history + sum(source is not None for source in (trace, pattern, arrival_rate)) != 1:
        raise typer.BadParameter(
            "give exactly one of --trace CSV, --pattern NAME, --history and --arrival-rate PROMQL"
        )
    if (history or arrival_rate is not None) != (prometheus_url is not None) + (config is not None):
        raise typer.BadParameter("--history and --arrival-rate go with one of --prometheus-url and --config")
    if series is not None and not history:
        raise typer.BadParameter("--series goes with --history")
    if trace is not None and (span is not None or item_duration is not None):
        raise typer.BadParameter("a trace has its own times: drop --span and --item-duration")
    if plot is not None:
        _check_plot(plot)
    policies = _load(files)
    first = next(iter(policies.values()))
    duration = item_duration or first.worker.item_duration
    try:
        if trace is not None:
            work = _read(trace, decimal, date_order)
        elif pattern is not None:
            length = span or 4 * 3600
            work = Trace(
                generate(pattern, items=items, span=length, duration=duration or 60.0, sigma=sigma, seed=seed)
            )
        else:
            from autoscaler.cli.replay import Replay

            length = span or 24 * 3600
            start = time.time() - length if start is None else start
            past = Replay(first, prometheus_url, config, start, length, duration, sigma, seed)
            work = Trace(
                asyncio.run(past.of_queues(series) if arrival_rate is None else past.of_rate(arrival_rate))
            )
        stated = (goal.max_wait for policy in policies.values() for goal in policy.goals)
        settings = Settings(
            startup=startup,
            loading=loading,
            scrape=scrape,
            grace=grace,
            rate_window=rate_window,
            per_pod=per_pod,
            max_wait=max_wait or next(filter(None, stated), Settings().max_wait),
            budget=budget,
            gated=gated,
            start=start or work.start or DEFAULT_START,
        )
        source = context.get_parameter_source("startup")
        own = _settings_of_each(policies, settings) if source and source.name == "DEFAULT" else {}
        entries = [
            _run_ours(name, work.items, policy, own.get(name, settings)) for name, policy in policies.items()
        ]
        settings = next(iter(own.values()), settings)
        if baseline:
            target = hpa_target or first.goals[0].items_per_worker or _HPA_TARGET
            entries += _baselines(work.items, first, settings, target, hpa_window)
    except InputError as error:
        raise CommandError(printable(str(error))) from None

    title = _describe(work.items, settings)
    print(
        json.dumps(report.as_json(entries), indent=2) if as_json else f"{title}\n\n{report.as_table(entries)}"
    )
    sys.stdout.flush()
    for policy, entry in zip(policies.values(), entries, strict=False):
        its_own = own.get(entry.name, settings)
        differs = [f"start-up {spoken(its_own.startup)}, as its worker.startup says"] * (its_own != settings)
        for note in (*differs, *notes(policy, settings, entry.result)):
            print(printable(f"note: {entry.name}: {note}"), file=sys.stderr)
    if plot is not None:
        from autoscaler.simulator.plot import draw

        try:
            draw(entries, title, plot)
        except OSError as error:
            raise CommandError(printable(f"cannot write {plot}: {error.strerror}")) from None


def _check_plot(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_ENDINGS:
        raise typer.BadParameter("the file must end in .png, .svg or .pdf", param_hint="--plot")
    if importlib.util.find_spec("matplotlib") is None:
        raise CommandError("--plot needs matplotlib: install batch-autoscaler with its plot extra")
    if not path.parent.is_dir():
        raise CommandError(printable(f"cannot write {path}: there is no folder {path.parent}"))


def _load(files: list[Path]) -> dict[str, Policy]:
    policies: dict[str, Policy] = {}
    for path in files:
        try:
            for name, policy in load_policies(path).items():
                policies[f"{path}: {name}" if name in policies else name] = policy
        except PolicyError as error:
            raise CommandError("\n".join(["a policy cannot be used", *map(str, error.problems)])) from None
    return policies


def _read(path: Path, decimal: Decimal | None, date_order: DateOrder | None) -> Trace:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as stream:
            content = stream.read(MAX_TRACE_BYTES + 1)
        return read_trace(content, decimal=decimal, date_order=date_order)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _settings_of_each(policies: dict[str, Policy], settings: Settings) -> dict[str, Settings]:
    """With each policy's worker.startup. One that has none takes the first that another states."""
    stated = (policy.worker.startup for policy in policies.values())
    usual = next((seconds for seconds in stated if seconds is not None), settings.startup)
    return {
        name: replace(settings, startup=usual if policy.worker.startup is None else policy.worker.startup)
        for name, policy in policies.items()
    }


def _run_ours(name: str, items: list[Item], policy: Policy, settings: Settings) -> report.Entry:
    entry = _run(name, partial(simulate, items, policy, settings), len(items))
    return entry._replace(least=bound_for(items, policy, settings, entry.result.max_wait))


def _baselines(
    items: list[Item], policy: Policy, settings: Settings, target: float, window: float
) -> list[report.Entry]:
    models = {
        f"HPA model, {target:g} a worker": partial(simulate_hpa, target=target, window=window),
        "KEDA ScaledJob model, default": partial(simulate_keda, accurate=False),
        "KEDA ScaledJob model, accurate": partial(simulate_keda, accurate=True),
    }
    return [
        _run(name, partial(model, items, policy, settings), len(items))._replace(is_model=True)
        for name, model in models.items()
    ]


def _run(name: str, simulation: Callable[..., Result], total: int) -> report.Entry:
    with _progress(printable(name), total) as show:
        return report.Entry(name, simulation(progress=show))


@contextmanager
def _progress(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """One line that is redrawn on a terminal; in a log, a new line now and then."""
    live = sys.stderr.isatty()
    due, shown = time.monotonic() + (_PROGRESS_AFTER / 4 if live else _PROGRESS_AFTER), False

    def show(finished: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due:
            due, shown = time.monotonic() + (0.1 if live else 5.0), True
            text = f"simulating {name}: {finished * 100 // total}% of {total:,} items"
            print(text, end="\r" if live else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if live and shown:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def _describe(items: list[Item], settings: Settings) -> str:
    mean, last = sum(item.duration for item in items) / len(items), items[-1].arrival
    arriving = f"over {spoken(last)}" if last else "at once"
    return (
        f"{len(items):,} item{'s' * (len(items) > 1)} {arriving}, {spoken(mean)} each on average; start-up "
        f"{spoken(settings.startup)}, scrape {spoken(settings.scrape)}, grace {spoken(settings.grace)}"
    )

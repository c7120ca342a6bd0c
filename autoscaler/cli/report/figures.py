"""What a period cost each target, how long its items waited, and what held it back."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, field

from autoscaler.cli.errors import CommandError
from autoscaler.cli.history.coverage import (
    COUNTING_SINCE,
    HOW_TO_SCRAPE,
    LEADER,
    Gap,
    Seam,
    coverage_of,
    scraped_from,
)
from autoscaler.cli.history.store import BY_TARGET, Scope, Store, TargetKey, together
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.reasons import Reason

REPORT_VERSION = 1
CAUSES = ("max", "budget", "missing_data", "stall", "pause")
AGE, KNOWN_AGE = "oldest_item_age_seconds", f'source=~"{AgeSource.MEASURED}|{AgeSource.ESTIMATED}"'
_STEPS = 1440
# How far before the period a counter's earlier value is looked for.
_LOOKBACK = 300
# A new leader's totals begin this much before it leads.
_TAKEOVER = 20
# A seam that is less than this part of the period is not worth its queries.
_NEGLIGIBLE = 0.002
_HOURS = {
    "worker_hours": "worker_seconds_total",
    "starting_hours": "starting_seconds_total",
    "idle_hours": "idle_seconds_total",
    "cpu_core_hours": "requested_cpu_core_seconds_total",
    "memory_gib_hours": "requested_memory_byte_seconds_total",
    "gpu_hours": "requested_gpu_seconds_total",
}
_COUNTS = {
    "failed_pods": ("failed_pods_total",),
    "evicted_pods": ("evicted_pods_total",),
    "interrupted_pods": ("interrupted_pods_total",),
    "deadlines_met": ("deadlines_total", 'outcome="met"'),
    "deadlines_missed": ("deadlines_total", 'outcome="missed"'),
}
# Workers are wanted and do not come, or come and do nothing.
STALLS = (
    Reason.STALLED,
    Reason.PODS_NOT_CREATED,
    Reason.UNSCHEDULABLE,
    Reason.PODS_FAILING,
    Reason.PODS_NOT_STARTING,
    Reason.SIDECAR_RUNNING,
    Reason.FAILURE_BACKOFF,
    Reason.AWAITING_TERMINATION,
    Reason.WAITING_FOR_QUOTA,
    Reason.WORKERS_FAILING,
    Reason.WORKERS_EXITING,
    Reason.NO_PROGRESS,
    Reason.SUSPENDED,
    Reason.WRITE_FAILED,
)


class Held(Struct):
    """The time for which one thing held a target back, and the part in which its wait goal was missed."""

    seconds: float = 0.0
    goal_missed_seconds: float = 0.0


class TargetFigures(Struct):
    """One target's period. A figure is None if nothing was exported for it."""

    namespace: str
    kind: str
    name: str
    policies: list[str] = []
    dry_run: bool = False
    max: int | None = None
    worker_hours: float = 0.0
    starting_hours: float = 0.0
    idle_hours: float | None = None
    cpu_core_hours: float | None = None
    memory_gib_hours: float | None = None
    gpu_hours: float | None = None
    worst_wait: float | None = None
    typical_wait: float | None = None
    wait_source: str | None = None
    max_wait: float | None = None
    wait_unknown_seconds: float = 0.0  # Items waited, and at best a bound of their age was known.
    within_goal: float | None = None  # The share of the time in which that was known.
    goal_missed_seconds: float | None = None
    deadlines_met: int = 0
    deadlines_missed: int = 0
    failed_pods: int = 0
    evicted_pods: int = 0
    interrupted_pods: int = 0
    held_back: dict[str, Held] = field(default_factory=dict)
    max_per_queue_seconds: float = 0.0  # The part of the time at max in which that was the limit.
    conditions: dict[str, float] = field(default_factory=dict)  # The seconds for which each stood.
    advice: list[str] = []

    @property
    def key(self) -> TargetKey:
        return TargetKey(self.namespace, self.kind, self.name)

    def share(self, hours: float | None) -> float | None:
        return min(hours / self.worker_hours, 1.0) if hours is not None and self.worker_hours else None


class Report(Struct):
    """What `report --json` prints. The dearest target comes first."""

    version: int
    start: float
    end: float
    gaps: list[Gap]
    failovers: int
    targets: list[TargetFigures]


async def read_report(store: Store, scope: Scope, start: float, end: float) -> Report:
    period = max(round(end - start), 1)  # PromQL looks back by whole seconds.
    end = math.floor(end * 8) / 8  # So that the times which are sent are exact.
    start = end - period
    coverage = await coverage_of(store, start, end)
    if not coverage.has_leader:
        if not coverage.gaps:
            raise CommandError("no scrape of a leader falls in so short a period; choose a longer one")
        seen = "only standbys" if coverage.gaps[0].standby_scraped else "no sample of the controller"
        raise CommandError(
            f"the controller is not being scraped, or was not then: Prometheus at {store.address} has {seen} "
            f"for that period; {HOW_TO_SCRAPE}"
        )
    if not coverage.has_totals:
        raise CommandError("the controller of that period was older than 0.3, and exported no costs or waits")
    # The steps are not spent on the time before scraping began.
    scraped = min(math.ceil(end - scraped_from(coverage.gaps, start, end)), period)
    step = max(scraped // _STEPS, 1)
    figures, shadows = await _read_targets(store, scope, scraped, step, end)
    queries = _totals(scope, period, start) | _samples(scope, scraped, step)
    answers = await together({name: store.at(query, end) for name, query in queries.items()})
    found: dict[str, dict[TargetKey, float]] = {name: defaultdict(float) for name in answers}
    for name, rows in answers.items():
        for labels, value in rows:
            if (TargetKey.of(labels), labels.get("instance")) not in shadows:
                found[name][TargetKey.of(labels)] += value
    for seam in coverage.seams:
        if abs(seam.seconds) > _NEGLIGIBLE * period:
            await _mend(store, scope, seam, found)
    for key in found["worker_hours"].keys() - figures.keys():  # It came and went between two scrapes.
        figures[key] = TargetFigures(*key)
    for key, target in figures.items():
        _fill(target, {name: values[key] for name, values in found.items() if key in values}, step, period)
    targets = [target for key, target in sorted(figures.items()) if scope.holds(key)]
    return Report(
        REPORT_VERSION,
        start,
        end,
        coverage.gaps,
        coverage.failovers,
        sorted(targets, key=lambda t: -t.worker_hours),
    )


async def _read_targets(
    store: Store, scope: Scope, period: int, step: int, end: float
) -> tuple[dict[TargetKey, TargetFigures], set[tuple[TargetKey, str]]]:
    """Also the replicas that only ran a target dry beside another that scaled it, and counted it too."""
    conditions = f"max by ({BY_TARGET}, reason) ({scope.series('condition')})"
    info, age = scope.series("target_info"), scope.series(AGE)
    queries = {
        "info": f"count by ({BY_TARGET}, policy, dry_run, instance) (count_over_time({info}[{period}s]))",
        "waits": f"max by ({BY_TARGET}, source) (max_over_time({age}[{period}s]))",
        "conditions": f"count_over_time(({conditions})[{period}s:{step}s])",
    }
    found = await together({name: store.at(query, end) for name, query in queries.items()})
    figures: dict[TargetKey, TargetFigures] = {}
    for name, rows in found.items():
        for labels, value in sorted(rows, key=lambda row: row[1]):
            target = figures.setdefault(TargetKey.of(labels), TargetFigures(*TargetKey.of(labels)))
            if name == "info":
                target.policies = sorted({*target.policies, labels.get("policy", "")})
                target.dry_run |= labels.get("dry_run") == "true"
            elif name == "waits":  # The worst comes last.
                target.worst_wait, target.wait_source = value, labels.get("source")
            else:
                target.conditions[labels.get("reason", "")] = min(value * step, period)
    modes = [(TargetKey.of(each), each.get("instance", ""), each.get("dry_run")) for each, _ in found["info"]]
    real = {(key, instance) for key, instance, dry_run in modes if dry_run != "true"}
    scaled = {key for key, _ in real}
    return figures, {(key, instance) for key, instance, _ in modes if key in scaled} - real


def _totals(scope: Scope, period: int, start: float) -> dict[str, str]:
    counters = {name: (metric,) for name, metric in _HOURS.items()} | _COUNTS
    counters |= {"goal": ("wait_goal_seconds_total",), "missed": ("wait_goal_missed_seconds_total",)}
    return {name: _gained(scope.series(*series), period, start) for name, series in counters.items()}


def _samples(scope: Scope, period: int, step: int) -> dict[str, str]:
    age, late = scope.once(AGE, KNOWN_AGE), surely_late(scope)
    finished = scope.once("reason", f'reason="{Reason.FINISHED}"')
    waiting = f"({scope.once('queue_depth')} > 0 unless {finished})"
    capped = scope.once(AGE, f'source!="{AgeSource.AT_LEAST}"')
    queries = {"typical_wait": f"quantile_over_time(0.5, ({age} > 0)[{period}s:{step}s])"}
    queries["uncapped"] = f"count_over_time(({waiting} unless {capped})[{period}s:{step}s])"
    queries["waiting"] = f"count_over_time({waiting}[{period}s:{step}s])"
    queries["unknown"] = f"count_over_time(({waiting} unless {age})[{period}s:{step}s])"
    for name, metric in (("max_wait", "max_wait_seconds"), ("max", "max_workers")):
        queries[name] = f"max by ({BY_TARGET}) (last_over_time({scope.series(metric)}[{period}s]))"
    per_queue = scope.once("reason", f'reason="{Reason.AT_MAX_PER_QUEUE}"')
    queries["per_queue"] = f"count_over_time(({per_queue})[{period}s:{step}s])"
    for cause, holds in _causes(scope).items():
        queries[f"held {cause}"] = f"count_over_time(({holds})[{period}s:{step}s])"
        queries[f"late {cause}"] = f"count_over_time((({holds}) and {late})[{period}s:{step}s])"
    return queries


def surely_late(scope: Scope) -> str:
    """The query that has a series while an item is known to be past the goal."""
    at_least = scope.once(AGE, f'source!="{AgeSource.AT_MOST}"')
    return f"({at_least} > {scope.once('max_wait_seconds')})"


def _causes(scope: Scope) -> dict[str, str]:
    """For each thing that can hold a target back, the query that has a series while it does."""

    def among(metric: str, reasons: Iterable[Reason]) -> str:
        return scope.once(metric, f'reason=~"{"|".join(reasons)}"')

    def while_items_wait(query: str) -> str:
        return f"({query}) unless {scope.once('queue_depth')} == 0"

    # A deadline asks for no more than max.
    hurried = (
        f"{among('condition', [Reason.DEADLINE_AT_RISK])} or {among('reason', [Reason.DEADLINE_PASSED])}"
    )
    full = f"{scope.once('desired_workers')} >= {scope.once('max_workers')} and ({hurried})"
    shared = (Reason.BUDGET_SHARE, Reason.BUDGET_WAITING, Reason.BUDGET_BELOW_MIN)
    short = f"{scope.once('wanted_workers')} > {scope.once('budget_share_workers')}"
    # Without a budget, turns are taken at max.
    turns, budgeted = among("reason", [Reason.AWAITING_TURN]), scope.once("budget_share_workers")
    at_max = among("reason", [Reason.AT_MAX, Reason.AT_MAX_PER_QUEUE])
    return {
        "max": while_items_wait(f"{at_max} or ({full}) or ({turns} unless {budgeted})"),
        "budget": while_items_wait(f"{among('reason', shared)} or {short} or ({turns} and {budgeted})"),
        "missing_data": f"{scope.once('data_missing')} == 1",
        "stall": while_items_wait(among("condition", STALLS)),
        "pause": while_items_wait(among("reason", [Reason.PAUSED, Reason.SCALE_UP_PAUSED, Reason.PINNED])),
    }


def _gained(counter: str, period: int, start: float) -> str:
    """For each replica. `increase` alone would miss first samples, and guess at the ends."""
    within, before = f"{counter}[{period}s]", f"{counter}[{_LOOKBACK}s] offset {period}s"
    latest, restarted = (
        f"last_over_time({within})",
        f"resets({counter}[{period + _LOOKBACK}s]) > resets({before})",
    )
    # Otherwise scraping began in the period, and the first sample holds all that came before.
    is_new = (
        f"last_over_time({LEADER}[{_LOOKBACK}s] offset {period}s) "
        f"or max_over_time({COUNTING_SINCE}[{period}s]) >= {start - _TAKEOVER:.0f}"
    )
    cases = (
        f"increase({within}) and resets({within}) > 0",
        f"({latest} - last_over_time({before})) unless {restarted}",
        f"{latest} and ignoring ({BY_TARGET}, policy, outcome) ({is_new})",
        f"{latest} - min_over_time({within})",
    )
    # A replica may be scraped by two jobs.
    return f"max by ({BY_TARGET}, policy, instance) (({') or ('.join(cases)}))"


async def _mend(store: Store, scope: Scope, seam: Seam, found: dict[str, dict[TargetKey, float]]) -> None:
    """What a leader counted after its last scrape went with it, so its last rates stand in for that."""
    counters = {
        name: scope.series(each, f"instance={json.dumps(seam.instance)}") for name, each in _HOURS.items()
    }
    queries = {
        name: f"max by ({BY_TARGET}) (irate({each}[3m]) and {each})" for name, each in counters.items()
    }
    rates = await together({name: store.by_target(query, seam.at + 0.01) for name, query in queries.items()})
    for name, of_targets in rates.items():
        for key, rate in of_targets.items():
            found[name][key] = max(found[name].get(key, 0.0) + rate * seam.seconds, 0.0)


def _fill(target: TargetFigures, values: dict[str, float], step: int, period: int) -> None:
    for name in _HOURS.keys() & values.keys():
        setattr(target, name, values[name] / 3600 / (2**30 if name == "memory_gib_hours" else 1))
    for name in {*_COUNTS, "max"} & values.keys():
        setattr(target, name, round(values[name]))
    target.max_per_queue_seconds = min(values.get("per_queue", 0) * step, period)
    target.max_wait = values.get("max_wait")
    target.wait_unknown_seconds = min(values.get("unknown", 0) * step, period)
    _fill_waits(target, values)
    if judged := values.get("goal"):
        target.goal_missed_seconds = min(values.get("missed", 0.0), judged)
        target.within_goal = 1 - target.goal_missed_seconds / judged
    for cause in CAUSES:
        held, late = (min(values.get(f"{which} {cause}", 0) * step, period) for which in ("held", "late"))
        target.held_back[cause] = Held(held, late)


def _fill_waits(target: TargetFigures, values: dict[str, float]) -> None:
    """The highest age that was exported says little if there were times in which any was possible."""
    is_mostly_known = values.get("unknown", 0) <= values.get("waiting", 0) / 2
    if values.get("uncapped"):
        if not target.worst_wait or target.wait_source == AgeSource.AT_MOST:
            target.worst_wait = target.wait_source = None
        elif not is_mostly_known:
            target.wait_source = AgeSource.AT_LEAST
    if is_mostly_known:
        target.typical_wait = values.get("typical_wait", 0.0 if target.worst_wait == 0 else None)

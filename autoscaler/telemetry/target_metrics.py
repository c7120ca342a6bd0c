"""The metrics of each target."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from autoscaler.core.model.decision import Decision
from autoscaler.core.model.readings import Reading, whole
from autoscaler.telemetry.labels import TARGET_LABELS, Families
from autoscaler.telemetry.metrics import PREFIX
from autoscaler.telemetry.reports import TargetReport

_SHARDS = 128
_RAW = -zlib.MAX_WBITS  # With no checksum.


class Family(NamedTuple):
    """The definition of a metric that targets have."""

    name: str
    description: str
    labels: tuple[str, ...] = ()  # With these, a target's value is rows of label values and then the number.


FAMILIES = (
    Family("target_info", "Always 1.", ("mode", "dry_run", "budget")),
    Family("queue_depth", "Items waiting. Absent without data."),
    Family("queue_in_flight", "Items being worked on. Absent without data."),
    Family("max_wait_seconds", "The goal for the age of the oldest item."),
    Family("data_missing", "1 while a query gives no usable data."),
    Family("named_queue_depth", "Items waiting in one of several queues. Absent without data.", ("queue",)),
    Family("named_queue_in_flight", "Its items being worked on. Absent without data.", ("queue",)),
    Family("named_queue_data_missing", "1 while one of its queries gives no usable data.", ("queue",)),
    Family("named_queue_needed_workers", "The workers that its goal needs.", ("queue",)),
    Family("wanted_workers", "The size asked for, before the budget and the scale-down mode."),
    Family("desired_workers", "The size decided on."),
    Family("current_workers", "Pods that exist and are not finished, terminating or gated."),
    Family("gated_pods", "Pods that wait behind our scheduling gate. Only for a gated Job."),
    Family("ready_workers", "Pods that are Ready."),
    Family("max_workers", "The max in force."),
    Family("budget_share_workers", "The workers that the target is due from its budget."),
    Family("completions", "The Job's completions."),
    Family("remaining_completions", "Completions still to come: the cap."),
    Family("eta_seconds", "Time until the Job should finish."),
    Family("deadline_timestamp_seconds", "When the Job must have finished."),
    Family("reason", "1 for the reason of the latest decision.", ("reason",)),
    Family("condition", "1 for each thing about the target that needs attention.", ("reason",)),
    Family("changes_total", "Resizes that were applied.", ("direction",)),
    Family("launched_jobs_total", "Jobs that were launched. Only for a template."),
    Family("failed_jobs_total", "Its Jobs that failed, or were deleted unfinished. Only for a template."),
    Family("removed_pods_total", "Started pods that a resize removed."),
    Family(
        "interrupted_pods_total", "Started pods that a resize removed, and that were not known to be idle."
    ),
)


def _source(report: TargetReport, decision: Decision, now: float) -> tuple[Any, ...]:
    """What `_row` is made from, which is quicker to compare than to work out. It keeps no decision alive."""
    counts = report.scale_ups + report.scale_downs + report.removed_pods  # They only rise.
    failure = report.write_failure or report.side_failure
    return report, report.policy, id(decision), decision.at, counts, failure, decision.eta and now


def _row(report: TargetReport, decision: Decision, now: float) -> tuple[Any, ...]:
    """The target's labels, then a value for each of `FAMILIES`."""
    target, figures = decision.target, decision.summary.figures
    policy, job = decision.policy, target.job
    queue = whole(decision.queue)
    budget = "" if policy.budget is None else policy.budget.name
    reasons = dict.fromkeys(finding.reason for finding in report.conditions)
    missing = decision.missing
    return (
        report.labels,
        ((decision.mode, "true" if policy.dry_run else "false", budget, 1),),
        None if queue is None else queue.depth,
        None if queue is None else queue.in_flight,
        policy.goal.max_wait if report.wait is None else report.wait.goal,
        int(missing is not None and missing.reason in reasons) if policy.all_queues else None,
        *_of_each_queue(decision),
        decision.wanted,
        decision.desired,
        target.workers.active,
        figures.get("gated_pods"),
        target.workers.ready,
        decision.bounds.max,
        None if decision.share is None else decision.share.entitled,
        job.completions,
        job.remaining,
        None if decision.eta is None else round(max(decision.eta - now, 0)),
        decision.deadline,
        ((decision.reason.value, 1),),
        tuple((reason.value, 1) for reason in reasons),
        (("up", report.scale_ups), ("down", report.scale_downs)),
        figures.get("launched_jobs_total"),
        figures.get("failed_jobs_total"),
        report.removed_pods,
        report.interrupted_pods,
    )


def _of_each_queue(decision: Decision) -> tuple[tuple[tuple[str, float], ...], ...]:
    if decision.queue is None or not decision.queue.parts:
        return (), (), (), ()
    known = {name: part for name, part in decision.queue.parts if isinstance(part, Reading)}
    # The workers' own series are absent while none runs, which is no fault.
    reported = any(each.reason is decision.missing.reason for each in decision.conditions if decision.missing)
    return (
        tuple((name, part.depth) for name, part in known.items()),
        tuple((name, part.in_flight) for name, part in known.items() if part.in_flight is not None),
        tuple(
            (name, int(name not in known or (reported and known[name].gap is not None)))
            for name, _ in decision.queue.parts
        ),
        tuple((name, need.workers) for name, need in (decision.needs or {}).items()),
    )


def _render(family: Family, targets: Sequence[tuple[str, ...]], values: Sequence[Any]) -> bytes:
    kind = CounterMetricFamily if family.name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"{PREFIX}_{family.name}", family.description, labels=TARGET_LABELS + family.labels)
    for labels, value in zip(targets, values, strict=True):
        if family.labels:
            for *more, number in value:
                metric.add_metric((*labels, *more), number)
        elif value is not None:
            metric.add_metric(labels, value)
    return generate_latest(Families([metric]))


def header_of(family: Family) -> bytes:
    return _render(family, (), ())


class TargetExposition:
    """The targets' metrics as text.

    Formatting a large fleet is slow, so the text is kept in packed pieces and only changed ones are redone.
    It may run in a thread, one call at a time: it reads only whole, frozen decisions.
    """

    def __init__(self) -> None:
        self._headers = [header_of(family) for family in FAMILIES]
        self._fingerprints: list[list[int | None]] = [[None] * len(FAMILIES) for _ in range(_SHARDS)]
        self._sources: list[list[tuple[Any, ...]]] = [[] for _ in range(_SHARDS)]
        self._pieces = [[b""] * len(FAMILIES) for _ in range(_SHARDS)]

    def render(self, reports: Sequence[TargetReport], now: float) -> Iterator[bytes]:
        shards: list[dict[tuple[str, ...], TargetReport]] = [{} for _ in range(_SHARDS)]
        for report in reports:
            # A name's old and new owners may overlap for a moment, and a series must not appear twice.
            key = report.labels
            shards[hash(key) % _SHARDS][key] = report
        for number, shard in enumerate(shards):
            decided = [(report, decision) for report in shard.values() if (decision := report.decision)]
            sources = [_source(report, decision, now) for report, decision in decided]
            if sources != self._sources[number]:
                self._sources[number] = sources
                self._refresh(number, [_row(report, decision, now) for report, decision in decided])
        for index, header in enumerate(self._headers):
            yield header
            yield from (zlib.decompress(pieces[index], _RAW) for pieces in self._pieces if pieces[index])

    def _refresh(self, shard: int, rows: list[tuple[Any, ...]]) -> None:
        targets, *columns = zip(*rows, strict=True) if rows else [()] * (len(FAMILIES) + 1)
        of_targets = hash(targets)
        for index, values in enumerate(columns):
            # Hashing the text, as numbers collide too readily: hash(2.0**61) is 1.
            fingerprint = hash((of_targets, repr(values)))
            if fingerprint != self._fingerprints[shard][index]:
                self._fingerprints[shard][index] = fingerprint
                text = _render(FAMILIES[index], targets, values)[len(self._headers[index]) :]
                self._pieces[shard][index] = text and zlib.compress(text, 1, _RAW)

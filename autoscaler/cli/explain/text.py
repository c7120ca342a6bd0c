"""The report of `explain`."""

from collections.abc import Iterator

from autoscaler.cli.explain.queues import longest_waiting
from autoscaler.cli.status.text import PAUSES, label_of, oldest_item, policy_notes
from autoscaler.cli.text import number, table, wrapped
from autoscaler.cli.waits import HOW_TO_KNOW
from autoscaler.core.goals.wording import pace, span
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.ways.gated.model import GATE
from autoscaler.policy import Mode
from autoscaler.promql import one_line
from autoscaler.telemetry.changes import ChangeStatus
from autoscaler.telemetry.status import (
    DecisionStatus,
    QueueStatus,
    ShareStatus,
    Status,
    TargetStatus,
    WorkersStatus,
)

_LABEL = 15


def explanation(status: Status, width: int | None) -> Iterator[str]:
    for index, target in enumerate(status.targets):
        if index:
            yield ""
        yield f"{label_of(target)} in namespace {target.namespace}"
        for label, text in _summary(target, status):
            yield from wrapped(f"  {label:<{_LABEL}}", text, width)
        if target.each is not None:
            yield from ("", *longest_waiting(target.each, status.time, width))
        newer = None
        for decision in reversed(target.decisions):
            yield ""
            yield from _decision(decision, newer, target, status.time, width)
            newer = decision
        if target.changes:
            yield from ("", "Changes of the size decided on:")
            rows = [_change(change, status.time) for change in reversed(target.changes)]
            yield from table([("  WHEN", "SIZE", "QUEUE", "REASON"), *rows], width, right=(2,))


def _change(change: ChangeStatus, now: float) -> tuple[str, ...]:
    when, size = _relative(min(change.time, now), now), f"{change.before} -> {change.after}"
    if change.count > 1:
        when = f"{span(round(now - change.since))} to {when}"
        size += f" ({change.count} changes, {change.lowest} to {change.highest})"
    return f"  {when}", size, number(change.depth), change.reason


def _summary(target: TargetStatus, status: Status) -> Iterator[tuple[str, str]]:
    limits = "" if target.mode is None else f": min {target.min}, max {target.max}, mode {target.mode}"
    yield "policy", target.policy + limits + (", dry run" if target.dry_run else "")
    yield "reason", f"{target.reason}: {target.message}"
    for pause in status.paused:
        yield "paused", f"{PAUSES.get(pause)}, by the operator's config"
    if target.paused:
        yield "paused", f"{PAUSES.get(target.paused)}, by its annotation"
    if target.oldest_item_source in (AgeSource.AT_MOST, AgeSource.UNKNOWN):
        yield "wait", f"{oldest_item(target)}; to know it, {HOW_TO_KNOW}"
    elif target.oldest_item_age:
        yield "wait", oldest_item(target)
    if target.eta is not None:
        yield "ETA", _relative(target.eta, status.time)
    if target.deadline is not None:
        yield "deadline", _relative(target.deadline, status.time)
    changes = f"{target.scale_ups} up, {target.scale_downs} down"
    yield (
        "changes",
        f"{changes}; {target.removed_pods} started pods removed, {target.interrupted_pods} in mid-work",
    )
    if target.failed_pods or target.evicted_pods:
        yield "lost pods", f"{target.failed_pods} failed, {target.evicted_pods} evicted"
    if target.protection is not None:
        yield "protection", f"{target.protection}: {target.protection_detail}"
    if target.protection == "timed":
        yield "tip", f"use the chart's autoGate, or give the next Job the scheduling gate {GATE}"
    for condition in target.conditions:
        yield "condition", f"{condition.reason}: {condition.message}"
    for policy in status.policies:
        if (policy.namespace, policy.name) == (target.namespace, target.policy):
            yield from (("policy note", note) for note in policy_notes(policy))


def _decision(
    decision: DecisionStatus,
    newer: DecisionStatus | None,
    target: TargetStatus,
    now: float,
    width: int | None,
) -> Iterator[str]:
    """`newer` is the one shown above it. Only the newest has every stage and every query."""
    if target.gated and target.mode == Mode.DRAIN and not target.dry_run:
        outcome = f"let {decision.desired} run, with parallelism at {decision.size}"
    elif decision.size == decision.desired:
        outcome = f"stayed at {decision.size}"
    elif decision.applied:
        outcome = f"scaled {decision.size} -> {decision.desired}"
    else:
        why = "dry run" if target.dry_run else "not written"
        outcome = f"chose {decision.size} -> {decision.desired}, {why}"
    yield f"{_relative(min(decision.time, now), now)}: {outcome} ({decision.reason})"
    queries = [
        ("query", f"{name}: {one_line(query)}")
        for name, query in decision.queries.items()
        if newer is None or newer.queries.get(name) != query
    ]
    for label, text in (*queries, *_inputs(decision)):
        yield from wrapped(f"  {label:<{_LABEL}}", text, width)
    digits = max((len(str(stage.workers)) for stage in decision.stages), default=1)
    for stage in decision.stages:
        if stage.reason or newer is None:
            said = f"{stage.reason}: {stage.message}" if stage.reason else ""
            yield from wrapped(f"  > {stage.stage:<{_LABEL - 2}} {stage.workers:>{digits}}  ", said, width)


def _inputs(decision: DecisionStatus) -> Iterator[tuple[str, str]]:
    if not decision.queues:
        yield "queue", _reading(decision.queue, decision.time)
    for queue in decision.queues:
        yield "queue", f"{queue.name}: {_reading(queue.reading, decision.time)}"
        if queue.missing is not None:
            yield "", f"{queue.missing.reason}: {queue.missing.message}"
        if queue.needed is not None:
            yield "", f"needs {queue.needed} ({queue.reason}: {queue.message})"
    yield "pods", _pods(decision.workers)
    if decision.remaining_completions is not None:
        yield "completions", f"{decision.remaining_completions} left"
    if decision.budget is not None:
        yield "budget", _share(decision.budget)


def _reading(queue: QueueStatus | None, decided_at: float) -> str:
    if queue is None:
        return "no reading"
    parts = [f"{number(queue.depth)} waiting"]
    parts += [] if queue.in_flight is None else [f"{number(queue.in_flight)} in flight"]
    parts += [] if queue.throughput is None else [f"{pace(queue.throughput)} finishing"]
    return f"{', '.join(parts)}; sampled {span(round(decided_at - queue.sampled_at, 1))} before"


def _pods(workers: WorkersStatus) -> str:
    others = {
        "starting": workers.starting,
        "unscheduled": workers.unscheduled,
        "terminating": workers.terminating,
        "gated": workers.gated,
    }
    parts = [f"{count} {state}" for state, count in others.items() if count]
    return ", ".join([f"{workers.running} running ({workers.ready} ready)", *parts])


def _share(share: ShareStatus) -> str:
    return f"{share.name}: entitled to {share.entitled} workers, granted {share.granted}, holds {share.held}"


def _relative(moment: float, now: float) -> str:
    """Against the controller's clock, so that ours need not agree with it."""
    seconds = round(moment - now)
    return "now" if not seconds else f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago"

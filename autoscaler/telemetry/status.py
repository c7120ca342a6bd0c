"""The JSON of `/status`. Within a version, keys are only ever added. Times are seconds since the epoch."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from autoscaler.core.model.decision import Decision, Step
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.readings import Missing, Reading, whole
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.changes import ChangeStatus, unpacked, with_change
from autoscaler.telemetry.queues import EachStatus, each_status
from autoscaler.telemetry.reports import Board, TargetReport

STATUS_VERSION = 1
KEPT_DECISIONS = 8
# The first byte of a kept decision. A reason that flaps must not push out the changes of size.
_RESIZED, _ONLY_REASON = b"s", b"r"
_KEPT_REASONS = 3
_BAD_CONFIG = "the operator's config cannot be used, so the last good one is in force; the log says why"


class Condition(Struct, gc=False):
    """Something about a target or a policy that needs attention."""

    reason: str
    message: str


class QueueStatus(Struct, gc=False):
    """The reading of the queue that a decision used."""

    depth: float
    in_flight: float | None
    throughput: float | None
    sampled_at: float


class NamedQueueStatus(Struct, gc=False):
    """One of a policy's `queues`: its reading, and the workers that its goal needs."""

    name: str
    reading: QueueStatus | None
    missing: Condition | None
    needed: int | None
    reason: str | None
    message: str | None


class WorkersStatus(Struct, gc=False):
    """A target's pods, counted. `current` is all but the finished, the terminating and the gated ones."""

    current: int
    unscheduled: int
    starting: int
    running: int
    ready: int
    terminating: int
    gated: int = 0


class StageStatus(Struct, gc=False, omit_defaults=True):
    """One stage of a decision. Without a reason, it passed the number on unchanged."""

    stage: str
    workers: int
    reason: str | None = None
    message: str | None = None


class ShareStatus(Struct, gc=False):
    """A target's share of a budget, in workers."""

    name: str
    entitled: int
    granted: int
    held: int


class DecisionStatus(Struct, gc=False):
    """One decision, with its inputs and its stages."""

    time: float
    size: int
    wanted: int
    desired: int
    reason: str
    message: str
    applied: bool
    queue: QueueStatus | None
    workers: WorkersStatus
    remaining_completions: int | None
    budget: ShareStatus | None
    stages: list[StageStatus]
    queues: list[NamedQueueStatus] = []
    queries: dict[str, str] = {}


class TargetStatus(Struct, gc=False):
    """One target, with its recent decisions."""

    namespace: str
    kind: str
    name: str
    policy: str
    reason: str
    message: str
    conditions: list[Condition]
    scale_ups: int
    scale_downs: int
    removed_pods: int
    interrupted_pods: int
    failed_pods: int = 0
    evicted_pods: int = 0
    # These are null until the first decision.
    mode: str | None = None
    dry_run: bool | None = None
    gated: bool | None = None
    protection: str | None = None  # gate, autoGate or timed, for a Job in mode drain.
    protection_detail: str | None = None
    size: int | None = None
    wanted: int | None = None
    desired: int | None = None
    min: int | None = None
    max: int | None = None
    queue: QueueStatus | None = None
    queues: list[NamedQueueStatus] = []
    workers: WorkersStatus | None = None
    completions: int | None = None
    remaining_completions: int | None = None
    eta: float | None = None
    deadline: float | None = None
    budget: ShareStatus | None = None
    paused: str | None = None
    oldest_item_age: float | None = None
    oldest_item_source: str | None = None
    max_wait: float | None = None
    each: EachStatus | None = None
    # Oldest first, and only when one name is asked for.
    decisions: list[DecisionStatus] = []
    changes: list[ChangeStatus] = []


class PolicyStatus(Struct, gc=False):
    """One policy, and what is wrong with it."""

    namespace: str
    name: str
    valid: bool
    in_force: bool
    targets: int
    problems: list[Condition]
    warnings: list[str]


class BudgetStatus(Struct, gc=False):
    """One budget, in its units."""

    name: str
    limit: float
    used: float
    wanted: float
    problems: list[str] = []


class Status(Struct):
    """What a batch-autoscaler process is doing. A standby lists nothing."""

    version: int
    instance: str
    leader: bool
    time: float
    targets: list[TargetStatus]
    policies: list[PolicyStatus]
    budgets: list[BudgetStatus]
    paused: list[str] = []
    problems: list[str] = []


def status_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Status)
    root = schema["$defs"].pop("Status")
    root["properties"]["version"]["const"] = STATUS_VERSION
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": schema["$defs"]}


def status_without_targets(board: Board, now: float, namespace: str | None) -> Status:
    policies = [
        PolicyStatus(
            p.namespace, p.name, p.valid, p.in_force, p.targets, _conditions(p.problems), list(p.warnings)
        )
        for p in sorted(board.policies(), key=lambda policy: (policy.namespace, policy.name))
        if namespace in (None, p.namespace)
    ]
    budgets = [BudgetStatus(b.name, b.limit, b.used, b.wanted, list(b.problems)) for b in board.budgets()]
    status, config = (
        Status(STATUS_VERSION, board.instance, board.is_leader(), now, [], policies, budgets),
        board.config(),
    )
    status.paused = [str(config.paused).lower()] if config.paused else []
    status.problems = [] if config.is_valid else [_BAD_CONFIG]
    return status


def target_status(report: TargetReport, *, with_decisions: bool, queue: str | None = None) -> TargetStatus:
    decision = report.decision
    status = TargetStatus(
        report.namespace,
        report.kind,
        report.name,
        report.policy,
        Reason.AWAITING_DATA if decision is None else decision.reason,
        "waiting for the first reading" if decision is None else decision.message,
        _conditions(report.conditions),
        report.scale_ups,
        report.scale_downs,
        report.removed_pods,
        report.interrupted_pods,
        report.failed_pods,
        report.evicted_pods,
    )
    if decision is None:
        return status
    job = decision.target.job
    status.mode, status.dry_run = decision.mode, decision.policy.dry_run
    status.size, status.wanted, status.desired = decision.target.size, decision.wanted, decision.desired
    status.gated = decision.summary.has_gate
    status.protection, status.protection_detail = decision.summary.protection or (None, None)
    status.min, status.max = decision.bounds.min, decision.bounds.max
    status.queue, status.workers, status.budget = _queue(decision), _workers(decision), _share(decision)
    status.queues, status.each = _queues(decision), each_status(decision, listed=with_decisions, asked=queue)
    status.eta, status.deadline = decision.eta, decision.deadline
    status.completions, status.remaining_completions = job.completions, job.remaining
    paused, wait = decision.target.annotations.paused, report.wait
    status.paused = str(paused).lower() if paused else None
    status.max_wait = decision.policy.goal.max_wait if wait is None else wait.goal
    if wait is not None:
        status.oldest_item_source = wait.source
        status.oldest_item_age = None if wait.source is AgeSource.UNKNOWN else wait.age(time.time())
    if with_decisions:
        status.changes = unpacked(report.changes)
        earlier = [msgspec.msgpack.decode(kept[1:], type=DecisionStatus) for kept in report.earlier]
        fresh = not earlier or earlier[-1].time != decision.at + decision.wall_offset
        status.decisions = [*earlier, _decision(decision, applied=False)] if fresh else earlier
        ran = (*report.earlier_queries, decision.policy.named_queries())
        for each, queries in zip(status.decisions, ran, strict=False):
            each.stages, each.queries = _every_stage(each.stages), queries
    return status


def keep(report: TargetReport, decision: Decision, *, applied: bool, resized: bool = True) -> None:
    """Remember a decision for `explain`."""
    kept, ran, queries = list(report.earlier), list(report.earlier_queries), decision.policy.named_queries()
    kept.append(
        (_RESIZED if resized else _ONLY_REASON) + msgspec.msgpack.encode(_decision(decision, applied=applied))
    )
    ran.append(ran[-1] if ran and ran[-1] == queries else queries)
    if len(kept) > KEPT_DECISIONS:
        minor = [index for index, each in enumerate(kept) if each.startswith(_ONLY_REASON)]
        dropped = minor[0] if len(minor) > _KEPT_REASONS else 0
        del kept[dropped], ran[dropped]
    report.earlier, report.earlier_queries = tuple(kept), tuple(ran)


def keep_change(report: TargetReport, decision: Decision, before: int) -> None:
    at, after, queue = decision.at + decision.wall_offset, decision.desired, whole(decision.queue)
    sizes = before, after, min(before, after), max(before, after)
    change = ChangeStatus(at, at, 1, *sizes, decision.reason, None if queue is None else queue.depth)
    report.changes = with_change(report.changes, change)


def _decision(decision: Decision, *, applied: bool) -> DecisionStatus:
    return DecisionStatus(
        decision.at + decision.wall_offset,
        decision.target.size,
        decision.wanted,
        decision.desired,
        decision.reason,
        decision.message,
        applied,
        _queue(decision),
        _workers(decision),
        decision.target.job.remaining,
        _share(decision),
        [StageStatus(s.step, s.workers, s.reason, s.message) for s in decision.stages],
        _queues(decision),
    )


def _every_stage(effective: list[StageStatus]) -> list[StageStatus]:
    if effective[0].stage == Step.HOLD:
        return effective
    stages: list[StageStatus] = []
    for step in Step:
        found = [stage for stage in effective if stage.stage == step]
        if found or step not in (Step.SPARE, Step.STUCK, Step.PAUSE, Step.QUOTA, Step.HOLD):
            stages += found or [StageStatus(step, stages[-1].workers)]
    return stages


def _queue(decision: Decision) -> QueueStatus | None:
    return _reading(whole(decision.queue), decision)


def _queues(decision: Decision) -> list[NamedQueueStatus]:
    found = []
    for name, part in decision.queue.parts if decision.queue else ():
        gap, need = part.gap if isinstance(part, Reading) else part, (decision.needs or {}).get(name)
        missing = None if gap is None else Condition(gap.reason, gap.detail)
        goal = (None, None, None) if need is None else (need.workers, need.reason, need.message)
        found.append(NamedQueueStatus(name, _reading(part, decision), missing, *goal))
    return found


def _reading(queue: Reading | Missing | None, decision: Decision) -> QueueStatus | None:
    if not isinstance(queue, Reading):
        return None
    return QueueStatus(
        queue.depth, queue.in_flight, queue.throughput, queue.sampled_at + decision.wall_offset
    )


def _workers(decision: Decision) -> WorkersStatus:
    w, gated = decision.target.workers, decision.summary.figures.get("gated_pods", 0)
    return WorkersStatus(w.active, w.unscheduled, w.starting, w.running, w.ready, w.terminating, gated)


def _share(decision: Decision) -> ShareStatus | None:
    share, claim = decision.share, decision.policy.budget
    if share is None or claim is None:
        return None
    return ShareStatus(claim.name, share.entitled, share.granted, share.held)


def _conditions(findings: tuple[Finding, ...]) -> list[Condition]:
    return [Condition(finding.reason, finding.message) for finding in findings]

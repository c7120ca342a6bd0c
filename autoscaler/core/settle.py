"""Settle: from a target's demand and its share of a budget to the size that is safe to write."""

from msgspec.structs import replace

from autoscaler.core.budget.allocation import within_share
from autoscaler.core.demand.holds import contest
from autoscaler.core.model.decision import Decision, Demand, Share, Stage, Step
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import Finding, Observation, Target, is_one_item
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.shrink.drain.floor import drain_floor, overtaken
from autoscaler.core.shrink.drain.growth import filling_until, in_steps, track_filling
from autoscaler.core.shrink.idle import idle_floor
from autoscaler.policy import Mode

STUCK_AFTER = 600.0
STUCK_AFTER_ITEMS = 3
# Pods that outlive an empty queue are waiting for items, not working on them.
STUCK_ON_EMPTY_AFTER = 60.0

_BLOCKAGES = frozenset(
    (
        Reason.PODS_NOT_CREATED,
        Reason.PODS_FAILING,
        Reason.UNSCHEDULABLE,
        Reason.FAILURE_BACKOFF,
        Reason.AWAITING_TERMINATION,
    )
)
# What explains a target's state better than the stage that happened to set its number.
_OVERRIDING = _BLOCKAGES | {Reason.DRAIN_STUCK}


def settle(demand: Demand, observation: Observation, share: Share | None, now: float) -> Decision:
    target, history, current = demand.target, demand.history, demand.target.current
    stages, conditions = list(demand.stages), list(demand.conditions)
    if demand.left_alone:
        last = stages[-1]
        return Decision(
            now,
            demand,
            demand.stages,
            last.reason,
            last.message,
            _admit(history, target, current, now),
            demand.conditions,
            share,
            wall_offset=observation.wall_offset,
            steady=demand.steady,
        )

    if share is not None and (limited := within_share(demand, share)):
        stages.append(limited)
    if target.timing.creates_slowly and demand.policy.mode is Mode.DRAIN and not demand.policy.dry_run:
        history = track_filling(history, target, now)
        if step := in_steps(stages[-1].workers, target):
            stages.append(step)
    wanted = stages[-1].workers
    floor, removable, recheck_at = _floor(demand, history, wanted, observation.controller_lag, now)
    held = floor is not None and floor.workers > wanted
    if floor is not None and held:
        stages.append(floor)

    history = _track_drain(history, stages[-1], now)
    if stuck := _stuck_drain(demand, history, now):
        conditions.append(stuck)
    if contested := contest(history):
        conditions.append(contested[0])
        # A gate holds its Job to the number whatever another writer does to the size.
        if now < contested[1] and stages[-1].workers != current and not target.sized_by_gate:
            stages.append(Stage(Step.HOLD, current, Reason.CONTESTED, contested[0].message))

    desired = stages[-1].workers
    reason, message = _headline(demand, stages, conditions)
    remaining = demand.bounds.cap
    if desired == 0 and demand.target.traits.runs_to_completion:
        left = "it cannot finish" if remaining is None else f"{remaining} completions remain"
        state = "no gate is opened" if target.sized_by_gate else "the Job is at parallelism 0"
        conditions.append(Finding(Reason.PARKED, f"{state} and {left}"))
        if current == 0 and reason is Reason.QUEUE_EMPTY:
            reason, message = Reason.PARKED, f"the queue is empty and {left}; it resumes when items arrive"
    return Decision(
        now,
        demand,
        demand.stages if len(stages) == len(demand.stages) else tuple(stages),
        reason,
        message,
        _admit(history, target, desired, now),
        tuple(conditions),
        share,
        idle_pods=removable if desired < current else (),
        controller_lag=observation.controller_lag,
        wall_offset=observation.wall_offset,
        steady=demand.steady and desired == current == target.spec_size and not held and not history.reverts,
        recheck_at=recheck_at if held else None,
        contested_until=contested[1] if contested else 0.0,
    )


def _admit(history: TargetHistory, target: Target, workers: int, now: float) -> TargetHistory:
    """At a gate, a number takes effect when it is decided."""
    if target.gates is None or target.gates.admission is None:
        return history
    changes = history.changes
    if target.sized_by_gate and workers != target.current:
        changes = (*history.recent_changes(now), (now, workers - target.current))
    admitted = workers if target.sized_by_gate else target.spec_size
    return replace(history, changes=changes, admission=replace(target.gates.admission, workers=admitted))


def _floor(
    demand: Demand, history: TargetHistory, wanted: int, lag: float, now: float
) -> tuple[Stage | None, tuple[str, ...], float | None]:
    policy, target = demand.policy, demand.target
    if target.template is not None:
        message = f"{wanted} wanted; {target.current} Jobs are unfinished, and none is ever removed"
        return Stage(Step.FLOOR, target.current, Reason.DRAINING, message), (), None
    if policy.mode is Mode.DRAIN and target.gates is not None and target.workers.known:
        message = (
            f"{wanted} wanted; {target.workers.active} pods are open, and no more start until enough finish"
        )
        return Stage(Step.FLOOR, target.workers.active, Reason.DRAINING, message), (), None
    if policy.mode is Mode.DRAIN and (restored := overtaken(target, history, lag, now)):
        message = f"{wanted} wanted, but a pod was created just before the last step, and drain keeps it"
        return Stage(Step.FLOOR, restored, Reason.DRAINING, message), (), None
    if wanted >= target.current:
        return None, (), None
    if policy.target.elastic:
        ended = target.job.succeeded + target.job.failed_indexes
        ended += sum(not end.acknowledged for end in target.workers.finishes)
        message = f"{ended} indexes have ended, and with no more than that the Job would be marked complete"
        return Stage(Step.FLOOR, min(ended + 1, target.current), Reason.ELASTIC_FLOOR, message), (), None
    if policy.mode is Mode.IMMEDIATE:
        return None, (), None
    if not target.workers.known:
        message = f"{wanted} wanted, but the pods cannot be watched just now"
        return Stage(Step.FLOOR, target.current, Reason.PODS_UNKNOWN, message), (), None
    if demand.bounds.cap is not None and wanted >= demand.bounds.cap >= target.workers.started:
        return None, (), None  # The Job controller already keeps to the cap.
    if policy.mode is Mode.DRAIN and now < filling_until(history):
        message = f"{wanted} wanted, but the Job controller may still be making pods for {target.current}"
        return Stage(Step.FLOOR, target.current, Reason.DRAINING, message), (), filling_until(history)
    if policy.mode is Mode.DRAIN:
        drain = drain_floor(target, lag, now)
        message = f"{wanted} wanted; only drain keeps {drain.workers}, until started pods finish"
        return Stage(Step.FLOOR, drain.workers, Reason.DRAINING, message), (), drain.falls_at
    idle = idle_floor(policy, demand.queue, target)
    stage = Stage(Step.FLOOR, idle.workers, Reason.WORKERS_BUSY, f"{wanted} wanted; {idle.message}")
    return stage, idle.removable, None


def _track_drain(history: TargetHistory, last: Stage, now: float) -> TargetHistory:
    if last.reason is not Reason.DRAINING:
        return history if history.held_since is None else replace(history, held_since=None)
    if history.held_since is None or last.workers < history.held_at:
        return replace(history, held_since=now, held_at=last.workers)
    return history


def _stuck_drain(demand: Demand, history: TargetHistory, now: float) -> Finding | None:
    if history.held_since is None:
        return None
    queue, held_for = demand.queue, now - history.held_since
    advice = "give them work, or use scaleDown.mode idle"
    if demand.target.template is not None:
        advice = "make workers exit when they find no item"
    if isinstance(queue, Reading) and queue.depth == 0 == queue.in_flight:
        if held_for < STUCK_ON_EMPTY_AFTER:
            return None
        cause = "pods are waiting on an empty queue"
    elif demand.target.template is not None or held_for < max(
        STUCK_AFTER, STUCK_AFTER_ITEMS * (demand.item_duration or 0)
    ):
        return None
    elif is_one_item(demand.policy, demand.target):
        cause = "no pod has finished for a long time"
    else:
        cause = "these workers are long-lived"
    message = f"the drain stands at {history.held_at}: {cause}; {advice}"
    return Finding(Reason.DRAIN_STUCK, message)


def _headline(demand: Demand, stages: list[Stage], conditions: list[Finding]) -> tuple[Reason, str]:
    """The reason that a person most needs: as a rule, that of the last stage to change the number."""
    last, goal = stages[-1], stages[0]
    if last.workers == demand.target.current and last.step is not Step.HOLD:
        queue = demand.queue
        missing = queue.gap if isinstance(queue, Reading) else queue
        if missing is not None and goal.reason is missing.reason and last.step not in _DELIBERATE:
            return goal.reason, goal.message
        for condition in reversed(conditions):
            if condition.reason in _OVERRIDING:
                return condition.reason, condition.message
    return last.reason, last.message


_DELIBERATE = (Step.FALLBACK, Step.PIN, Step.BUDGET, Step.FLOOR)

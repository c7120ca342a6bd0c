"""What to change, where a target's figures say so."""

from collections.abc import Iterator

from autoscaler.cli.report.figures import STALLS, Held, TargetFigures
from autoscaler.cli.text import percent
from autoscaler.cli.waits import HOW_TO_KNOW
from autoscaler.core.goals.wording import span
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.reasons import Reason

# A limit is worth a word once it has held for a minute, or for this part of a shorter period.
_NOTICEABLE = 0.05
# Without a goal to judge by, once it has held for this part.
_LASTING = 0.25
_WASTEFUL = 0.3
_TOLERATED_MISSES = 0.01
_ENDED_WITH_BACKLOG = (Reason.SEALED_WITH_BACKLOG, Reason.FINISHED_WITH_BACKLOG)
_STALL_REMEDIES = {
    Reason.UNSCHEDULABLE: "add nodes, or lower the pods' requests",
    Reason.PODS_NOT_CREATED: "look for a ResourceQuota or an admission rule",
    Reason.WAITING_FOR_QUOTA: "raise its quota in Kueue",
    Reason.SIDECAR_RUNNING: "make the sidecar a native one",
    Reason.WRITE_FAILED: "read the controller's log for the API server's answer",
    **dict.fromkeys(
        (Reason.WORKERS_FAILING, Reason.WORKERS_EXITING, Reason.FAILURE_BACKOFF, Reason.NO_PROGRESS),
        "read the workers' logs",
    ),
}


def advice_for(target: TargetFigures, period: float) -> list[str]:
    return [
        *_on_limits(target, period),
        *_on_waits(target, period),
        *_on_cost(target),
        *_on_lost_work(target),
    ]


def _on_limits(target: TargetFigures, period: float) -> Iterator[str]:
    held, has_goal = target.held_back, target.max_wait is not None or target.deadlines_met
    worst = max(STALLS, key=lambda reason: target.conditions.get(reason, 0))
    is_per_queue = target.max_per_queue_seconds > held["max"].seconds / 2
    remedies = {
        "max": ("at max", "raise maxPerQueue" if is_per_queue else f"raise max above {target.max}"),
        "budget": ("held back by its budget", "raise its budget.priority, or have the budget's limit raised"),
        "missing_data": (
            "without data",
            "check the queries with validate --prometheus-url, and set fallback",
        ),
        "stall": (
            f"stalled ({worst})",
            _STALL_REMEDIES.get(worst, "read the Events of the target and its pods"),
        ),
        "pause": ("paused or pinned with items waiting", "remove the pause or the pin"),
    }
    for cause, (state, remedy) in remedies.items():
        each = held[cause]
        if each.seconds < _noticeable(period):
            continue
        if each.goal_missed_seconds or target.deadlines_missed:
            yield f"{state} for {span(each.seconds)}, {_harm(each)}: {remedy}"
        elif cause in ("missing_data", "stall"):
            yield f"{state} for {span(each.seconds)}: {remedy}"
        elif not has_goal and each.seconds >= _LASTING * period:
            worst_wait = target.wait_source != AgeSource.AT_MOST and target.worst_wait
            wait = f"if a wait of {span(worst_wait)} is too long" if worst_wait else "to go faster"
            yield f"{state} for {span(each.seconds)}: {wait}, {remedy}"
    missed, explained = (
        target.goal_missed_seconds or 0,
        sum(each.goal_missed_seconds for each in held.values()),
    )
    if explained < missed / 2 and (target.within_goal or 0) < 1 - _TOLERATED_MISSES:
        yield (
            f"the goal was missed for {span(missed)}, mostly with no limit in the way: keep workers "
            "ready with min or spare, check scaleUp and worker.startup, or raise maxWait"
        )
    if target.deadlines_missed and not any(each.seconds for each in held.values()):
        yield "it missed its deadline with no limit in the way: set worker.itemDuration or raise goal.margin"


def _on_waits(target: TargetFigures, period: float) -> Iterator[str]:
    ended = sum(target.conditions.get(reason, 0) for reason in _ENDED_WITH_BACKLOG)
    if ended >= _noticeable(period):
        yield (
            f"it left items in the queue, which it could not take for {span(ended)}: "
            "create a new Job, or launch Jobs from a template"
        )
    if target.wait_unknown_seconds >= _noticeable(period) and target.typical_wait is None:
        unknown = f"the wait was unknown for {span(target.wait_unknown_seconds)}"
        if target.wait_source != AgeSource.AT_LEAST:
            yield f"{unknown}: {HOW_TO_KNOW}"
        elif target.max_wait is not None:  # Many a Job begins on a full queue.
            yield f"{unknown}: set queue.oldestAge"


def _noticeable(period: float) -> float:
    return min(60, _NOTICEABLE * period)


def _harm(held: Held) -> str:
    if not held.goal_missed_seconds:
        return "and the deadline was missed"
    return f"during which the goal was missed for {span(held.goal_missed_seconds)}"


def _on_cost(target: TargetFigures) -> Iterator[str]:
    if (idle := target.share(target.idle_hours) or 0) >= _WASTEFUL:
        yield f"workers were idle for {percent(idle)} of their time: lower min, spare or scaleDown.stabilize"
    if (starting := target.share(target.starting_hours) or 0) >= _WASTEFUL:
        yield (
            f"workers spent {percent(starting)} of their time starting: "
            "give each more items, or make them start faster"
        )


def _on_lost_work(target: TargetFigures) -> Iterator[str]:
    for_jobs = " and a podFailurePolicy" * (target.kind in ("Job", "CronJob"))
    for count, what, remedy in (
        (target.failed_pods, "failed or crashed", "read the logs of the failed ones"),
        (target.evicted_pods, "evicted", f"add a PodDisruptionBudget{for_jobs}"),
        (target.interrupted_pods, "removed in mid-work", "use scaleDown.mode idle, or drain with the gate"),
    ):
        if count:
            yield f"{count} pod{'s' * (count > 1)} {what}: {remedy}"

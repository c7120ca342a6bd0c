"""The one reason, of all the stages and conditions, that a person most needs."""

from autoscaler.core.model.decision import Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason

# What explains a target's state better than the stage that happened to set its number.
_OVERRIDING = frozenset(
    (
        Reason.PODS_NOT_CREATED,
        Reason.PODS_FAILING,
        Reason.PODS_NOT_STARTING,
        Reason.SIDECAR_RUNNING,
        Reason.UNSCHEDULABLE,
        Reason.FAILURE_BACKOFF,
        Reason.AWAITING_TERMINATION,
        Reason.WAITING_FOR_QUOTA,
        Reason.DRAIN_STUCK,
        Reason.SUSPENDED,
        Reason.STALLED,
    )
)
_DELIBERATE = (Step.FALLBACK, Step.PIN, Step.PAUSE, Step.BUDGET, Step.FLOOR)


def headline(draft: Draft) -> tuple[Reason, str]:
    """As a rule, that of the last stage to change the number."""
    last, goal, job = draft.stages[-1], draft.stages[0], draft.target.job
    if last.workers != draft.count.current or last.step is Step.HOLD:
        return last.reason, last.message
    missing = draft.queue.gap if isinstance(draft.queue, Reading) else draft.queue
    if missing is not None and goal.reason is missing.reason and last.step not in _DELIBERATE:
        return goal.reason, goal.message
    for condition in reversed(draft.conditions):
        if condition.reason in _OVERRIDING:
            return condition.reason, condition.message
    if last.reason is Reason.QUEUE_EMPTY and not last.workers and job.runs_to_completion:
        return Reason.PARKED, f"the queue is empty and {what_remains(draft)}; it resumes when items arrive"
    return last.reason, last.message


def what_remains(draft: Draft) -> str:
    """Of a Job that is to run no pod."""
    return "it cannot finish" if draft.bounds.cap is None else f"{draft.bounds.cap} completions remain"

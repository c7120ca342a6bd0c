"""What a simulation assumes about a policy, where a reader might expect otherwise."""

from collections.abc import Iterator

from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Mode, Policy
from autoscaler.simulator.engine import shape_of
from autoscaler.simulator.result import Result
from autoscaler.simulator.settings import Settings, shows_pods

_WORTH_A_NOTE = {
    Reason.DEADLINE_AT_RISK: "at some point max, or the budget, was too small for the deadline",
    Reason.NO_PROGRESS: "growth was held while no item finished; for long items, set worker.itemDuration",
    Reason.GOAL_UNSUPPORTED: "its queries cannot support its goal; see `batch-autoscaler validate`",
    Reason.STALE_DATA: "queue.maxAge is shorter than the scrape interval",
    Reason.DRAIN_STUCK: "pods that do not exit kept it from shrinking",
}


def notes(policy: Policy, settings: Settings, result: Result) -> Iterator[str]:
    shape = shape_of(policy, 1)
    if policy.target.launch:
        work = "takes one item" if shape.one_item else "works until the queue is empty"
        yield f"each Job {work}, and {'waits' if shape.waits else 'exits'} if it finds none at first"
    elif shape.completions is not None:
        yield "a Job with one completion, and so one pod's start-up, for each item"
        if policy.goal.is_deadline and policy.worker.item_duration is None:
            yield "a first run: with no worker.itemDuration, it starts at max"
    elif policy.target.is_batch and not policy.target.elastic:
        yield "a Job whose workers stay until the last item is done"
    if policy.goal.is_deadline and policy.queue is None and result.arrivals[-1] > 0:
        yield "with no queue it takes all items to be there from the start, as with --pattern batch"
    if policy.mode is Mode.IDLE and not shows_pods(policy, settings):
        yield "inFlight has no pod label, so it shrinks only when all are idle; --per-pod overrides that"
    if policy.target.selector is not None or any(queue.series_label for queue in policy.all_queues):
        yield "one target on one queue" if not policy.queues else "one target"
    if policy.each is not None:
        yield "all items are in one of the queues that queue.each finds, which has the template to itself"
    if policy.queues:
        yield "workers take the oldest item of any queue; with no queue column, items go to each in turn"
    if policy.budget is not None and settings.budget is None:
        yield f"the budget {policy.budget.name} has no limit; give one with --budget"
    if policy.dry_run:
        yield "dryRun is ignored"
    for reason in result.conditions:
        if reason in _WORTH_A_NOTE:
            yield f"{reason.value}: {_WORTH_A_NOTE[reason]}"

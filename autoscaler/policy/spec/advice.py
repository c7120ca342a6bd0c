"""Warnings: what a valid policy probably does not mean."""

from collections.abc import Iterator
from dataclasses import replace

from autoscaler.policy.problems import Problem
from autoscaler.policy.spec.placeholder import is_placeholder
from autoscaler.policy.spec.policy import Policy
from autoscaler.policy.spec.sections import Lifetime, Mode, QueueSpec, field_in_queues
from autoscaler.promql import drops_label, fills_gaps, is_bare_selector


def advise(policy: Policy) -> Iterator[Problem]:
    if policy.spare > policy.max and not policy.schedule:
        yield warning("spare", f"is above max ({policy.max}), which wins", "lower it")
    yield from _on_sharing(policy)
    if not policy.queues:
        if "combine" in policy.model_fields_set:
            yield warning("combine", "has no effect without queues", "remove it")
        yield from _on_one_queue(policy)
    yield from dict.fromkeys(
        replace(problem, field=field_in_queues(problem.field, index))
        for index, queue in enumerate(policy.queues)
        for problem in _on_one_queue(policy.for_queue(queue))
    )


def _on_sharing(policy: Policy) -> Iterator[Problem]:
    most, claim = policy.max_per_queue, policy.budget
    highest = max([policy.max, *(window.max or 0 for window in policy.schedule)])
    if most is not None and most > highest:
        yield warning("maxPerQueue", f"is above max ({highest}), which wins", "lower it")
    if policy.worker.lifetime is Lifetime.LONG_LIVED:
        keep = "workers that run until their queue is empty never give a place back"
        bound = "have each worker exit after a few items or minutes"
        if policy.each is not None and (most or highest) >= highest:
            yield warning(
                "worker.lifetime",
                f"{keep}, so one busy queue can keep all the others waiting",
                f"set maxPerQueue below max, and {bound}",
            )
        elif policy.each is None and claim is not None and policy.mode is not Mode.IMMEDIATE:
            yield warning(
                "worker.lifetime",
                f"{keep}, so they can keep the other targets of budget {claim.name} waiting",
                f"keep max below the budget's limit, and {bound}",
            )
    if claim and claim.raised_priority is not None and (policy.target.launch or not policy.target.is_batch):
        yield warning("budget.priorityWhenAtRisk", "has no effect: only a Job has a deadline", "remove it")


def _on_one_queue(policy: Policy) -> Iterator[Problem]:
    goal = policy.goal
    if policy.queue is not None:
        yield from _on_queries(policy.queue)
        yield from _on_goal(policy, policy.queue)
    if "percentile" in goal.model_fields_set and goal.max_wait is None:
        yield warning("goal.percentile", "has no effect without goal.maxWait", "remove it")
    if policy.max == 0 and not policy.schedule:
        yield warning("max", "0 lets no worker start", "raise it")
    if policy.fallback is not None and policy.fallback.workers > policy.max:
        yield warning("fallback.workers", f"is above max ({policy.max}), which wins", "lower it")
    if goal.max_wait is not None and (policy.worker.startup or 0) >= goal.max_wait and not policy.min:
        yield warning("goal.maxWait", "is over before a worker has started", "set min to keep some running")


def _on_queries(queue: QueueSpec) -> Iterator[Problem]:
    label = queue.each or queue.series_label
    for name, query in queue.queries().items():
        if label is not None and name != "heartbeat" and drops_label(query, label):
            yield warning(
                f"queue.{name}",
                f"drops the label {label}, which tells the queues apart",
                f"add `by ({label})`",
            )
        if is_placeholder(query):
            yield warning(f"queue.{name}", "is a placeholder, not a query", "fill it in, then remove dryRun")
        if name in ("depth", "inFlight", "oldestAge", "heartbeat") and fills_gaps(query):
            yield warning(
                f"queue.{name}",
                "a default such as `or vector(0)` turns an outage into a number",
                "remove it; for series that vanish, use queue.onMissingSeries: zero with queue.heartbeat",
            )
    if queue.heartbeat is not None and not is_bare_selector(queue.heartbeat):
        yield warning("queue.heartbeat", "is not a bare selector", 'use one such as up{job="rabbitmq"}')


def _on_goal(policy: Policy, queue: QueueSpec) -> Iterator[Problem]:
    if policy.goal.items_per_worker is not None and queue.in_flight is None:
        yield warning(
            "queue.inFlight",
            "is not set, so itemsPerWorker overlooks busy workers",
            "add a query for the items being worked on",
        )
    lifetime = policy.worker.lifetime or (Lifetime.ONE_ITEM if policy.target.launch else None)
    if policy.goal.max_wait is None or lifetime is Lifetime.ONE_ITEM:
        return
    if lacking := policy.lacking_for_long_lived():
        yield warning(
            "goal.maxWait",
            "these queries are enough only if each pod exits after one item",
            f"set worker.lifetime: one-item if so; otherwise add {lacking}",
        )
    elif queue.throughput is None:
        yield warning(
            "queue.throughput",
            "is not set, so worker.itemDuration is never corrected for long-lived workers",
            "add a query for the items finished a second",
        )


def warning(field: str, message: str, suggestion: str) -> Problem:
    return Problem(message, field=field, suggestion=suggestion, severity="warning")

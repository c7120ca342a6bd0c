"""Deciding for each queue as if it had the template to itself, so that every rule holds for each.

A pod's event concerns one queue of perhaps thousands, so a plan stands until its own inputs change.
"""

import math
from collections.abc import Mapping
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from autoscaler.core.goals.estimates.learning import Learned, borrowing
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import NOTHING_PENDING, Observation, Target
from autoscaler.core.model.readings import Missing, Reading, says_the_same
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.launched.each.model import QueuePlan, QueueWorkers
from autoscaler.core.ways.launched.model import Template
from autoscaler.core.ways.way import Decide
from autoscaler.policy import Annotations, Policy

_NO_WORKERS = QueueWorkers([], [], [], [])


def workers_by_queue(template: Template, workers: Workers) -> dict[str, QueueWorkers]:
    """A Job that was not launched for a queue is in none."""
    by_queue: dict[str, QueueWorkers] = {}
    by_job = {}
    for job in template.jobs:
        if job.works_on is not None:
            if job.works_on not in by_queue:
                by_queue[job.works_on] = QueueWorkers([], [], [], [])
            own = by_job[job.uid] = by_queue[job.works_on]
            own.jobs.append(job)
    for pod in workers.pods:
        if pod.owner in by_job:
            by_job[pod.owner].pods.append(pod)
    for pod in workers.leaving:
        if pod.owner in by_job:
            by_job[pod.owner].leaving.append(pod)
    for end in workers.finishes:
        if end.owner in by_job:
            by_job[end.owner].finishes.append(end)
    return by_queue


class Planner:
    """One pass over the queues of one template."""

    def __init__(
        self,
        decide: Decide,
        policy: Policy,
        observation: Observation,
        target: Target,
        template: Template,
        learned: Learned,
        now: Now,
    ) -> None:
        """`policy` is that for one queue. `target` is as it was observed, and `learned` from all its pods."""
        self._decide, self._policy, self._observation = decide, policy, observation
        self._target, self._template, self._learned, self._now = target, template, learned, now
        self._annotations = _for_one_queue(target.annotations)

    def plan(self, known: Mapping[str, QueuePlan], *, afresh: bool) -> dict[str, QueuePlan]:
        """`afresh` says that no plan stands."""
        total, now, plans = self._observation.queue, self._now, {}
        assert total is not None
        by_queue = workers_by_queue(self._template, self._target.workers)
        for name, reading in _readings(total, by_queue, known).items():
            plan, workers = known.get(name), by_queue.get(name, _NO_WORKERS)
            if plan is None or afresh or not _stands(plan, reading, workers, now.stamp):
                plan = self._plan_for(reading, workers, plan)
            if plan.look_again_at is not None:
                now.reached(plan.look_again_at)
            if not plan.is_settled:
                now.read()
            plans[name] = plan
        return plans

    def _plan_for(self, reading: Reading | Missing, own: QueueWorkers, old: QueuePlan | None) -> QueuePlan:
        now = self._now.stamp
        launched_at = max([old.launched_at if old else -math.inf, *(job.created_at for job in own.jobs)])
        target = replace(
            self._target,
            observed=replace(self._template, jobs=tuple(own.jobs), launched_at=launched_at),
            size=0,  # The way counts it.
            workers=self._workers(own),
            annotations=self._annotations,
            pending=NOTHING_PENDING,
            in_flux=False,
        )
        observation = replace(
            self._observation, queue=reading, targets=(target,), departed=(), on_tick=True, read_only=True
        )
        plan = self._decide(self._policy, observation, self._history(old), now)
        [decision] = plan.decisions
        unserved_since = None
        if decision.wanted and not decision.current:
            unserved_since = now if old is None or old.unserved_since is None else old.unserved_since
        return QueuePlan(
            reading,
            own,
            _without_stall(decision),
            plan.history,
            plan.look_again_at,
            plan.is_settled,
            launched_at,
            unserved_since,
        )

    def _workers(self, own: QueueWorkers) -> Workers:
        everyone = self._target.workers
        if not own.jobs:
            return Workers(known=everyone.known)
        runs = (end.at - end.began for end in own.finishes if end.began is not None) if everyone.runs else ()
        uids = {job.uid for job in own.jobs} if everyone.setbacks else ()
        return Workers(
            held_since=everyone.held_since[
                : max(sum(job.ended_at is None for job in own.jobs) - len(own.pods), 0)
            ],
            finishes=tuple(own.finishes),
            runs=tuple([run for run in runs if run in everyone.runs]),
            names=tuple([pod.name for pod in (*own.pods, *own.leaving)]),
            leaving=tuple(own.leaving),
            known=everyone.known,
            setbacks=tuple([each for each in everyone.setbacks if each.owner in uids]),
        ).with_pods(own.pods, len(own.leaving))

    def _history(self, old: QueuePlan | None) -> History:
        history = old.history if old else History()
        return History(history.targets, borrowing(history.learned, self._learned))


def _readings(
    total: Reading | Missing, by_queue: Mapping[str, QueueWorkers], known: Mapping[str, QueuePlan]
) -> dict[str, Reading | Missing]:
    """For the queues that have items, or have lately had workers. Without data, none is forgotten."""
    if isinstance(total, Missing):
        return dict.fromkeys((*known, *by_queue), total)
    gone = Reading(0.0, total.read_at, total.sampled_at)
    empty = replace(gone, in_flight=total.in_flight and 0.0, throughput=total.throughput and 0.0)
    idle = {name: empty if name in total.empty_queues else gone for name in by_queue}
    return {**idle, **(total.busy_queues or {})}


def _stands(plan: QueuePlan, reading: Reading | Missing, workers: QueueWorkers, now: float) -> bool:
    if plan.workers != workers or (plan.look_again_at is not None and plan.look_again_at <= now):
        return False
    if isinstance(reading, Missing):
        return plan.reading == reading
    return plan.reading == reading or (plan.is_settled and says_the_same(plan.reading, reading))


def _for_one_queue(annotations: Annotations) -> Annotations:
    """A pin and a pause of growth limit all queues together, which go on taking turns."""
    own, everyones = (each == "down" and each for each in (annotations.paused, annotations.all_paused))
    return replace_fields(annotations, pinned=None, paused=own, all_paused=everyones)


def _without_stall(decision: Decision) -> Decision:
    """One that goes short waits for its turn."""
    if decision.wanted <= decision.current or not decision.conditions:
        return decision
    return replace(
        decision, conditions=tuple(c for c in decision.conditions if c.reason is not Reason.STALLED)
    )

"""Pods that hold a place and take no item. No goal counts on them, and their items get other workers."""

from msgspec.structs import replace

from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.wording import span
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Target
from autoscaler.core.model.readings import Missing, Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import END_TIME, Finish, PodFacts
from autoscaler.policy import Policy

# A node's refusal, or a registry's, may pass in moments.
REPLACE_AFTER = 30.0
# When the replacements are stuck too, more are tried this rarely.
LONGEST_REPLACEMENT_PAUSE = 600.0
# Many sidecars end by themselves, a little after the worker.
SIDECAR_PATIENCE = 10.0
# Starts that were measured say nothing of a new node, which has yet to pull the image.
START_LIMIT = 300.0
START_LIMIT_WITH_HINT = 60.0
USUAL_STARTS = 3


def start_limit(policy: Policy, learned: Learned) -> float:
    """The longest that a start should take."""
    hint, boot = policy.worker.startup, learned.startup.boot
    least = START_LIMIT if hint is None else min(START_LIMIT_WITH_HINT, START_LIMIT)
    return max(USUAL_STARTS * max(hint or 0.0, boot.mean + boot.spread), least)


def set_aside_stuck_pods(draft: Draft, queue: Reading | Missing | None, limit: float, now: Now) -> Target:
    """Reports them, and returns the target without them. `limit` is the longest that a start should take."""
    target, workers = draft.target, draft.target.workers
    if not workers.pods or not workers.known:
        return target
    unstarted = _that_do_not_start(draft, limit, now) if workers.starting else []
    outlived = _outlived_by_sidecars(draft, queue, now) if target.observed.workers_exit else []
    if not unstarted and not outlived:
        return target
    draft.stuck_pods = [*unstarted, *outlived]
    names = {pod.name for pod in draft.stuck_pods}
    exits = [Finish(p.exit.at, p.running_since, p.exit.succeeded, pod=p.name) for p in outlived if p.exit]
    others = workers.with_pods([pod for pod in workers.pods if pod.name not in names], workers.terminating)
    others = replace(
        others,
        unscheduled=workers.unscheduled,  # Some may not be among the pods yet.
        finishes=tuple(sorted((*workers.finishes, *exits), key=END_TIME)),
    )
    return replace(target, workers=others)


def _that_do_not_start(draft: Draft, limit: float, now: Now) -> list[PodFacts]:
    workers, stuck, failing = draft.target.workers, [], []
    for pod in workers.pods:
        if pod.running_since is not None or pod.bound_at is None:
            continue
        if (
            pod.trouble
        ):  # With no pod Ready the fault is likely to be in the spec, and the next would have it.
            is_stuck = workers.ready > 0 and now.reached(pod.bound_at + REPLACE_AFTER)
        elif pod.refusal:
            failing.append((pod.name, f"is Pending with the reason {pod.refusal}"))
            is_stuck = now.reached(pod.bound_at + REPLACE_AFTER)
        elif is_stuck := now.reached(pod.bound_at + limit):
            failing.append((pod.name, f"has not started in {span(limit)}, which worker.startup can raise"))
        if is_stuck:
            stuck.append(pod)
    if failing:
        name, cause = min(failing)
        message = f"{len(failing)} pods have a node and do not start: {name} {cause}; read its Events"
        draft.conditions.append(Finding(Reason.PODS_NOT_STARTING, message))
    return stuck


def _outlived_by_sidecars(draft: Draft, queue: Reading | Missing | None, now: Now) -> list[PodFacts]:
    workers = draft.target.workers
    pods = [p for p in workers.pods if p.exit and not p.trouble and now.reached(p.exit.at + SIDECAR_PATIENCE)]
    if pods and isinstance(queue, Reading) and (queue.in_flight or 0) > workers.running - len(pods):
        # Some of them hold items, so what has ended in those was a helper, and the worker goes on.
        pods = [pod for pod in pods if pod.exit and not pod.exit.succeeded]
    if pods and (end := pods[0].exit):
        message = (
            f"in {len(pods)} pods the container {end.container} has exited, and the sidecar {end.survivor} "
            "keeps the pod running; make that a native sidecar by moving it to initContainers with "
            "restartPolicy: Always, and delete those pods"
        )
        draft.conditions.append(Finding(Reason.SIDECAR_RUNNING, message))
    return pods


def replacements(draft: Draft, now: Now) -> Stage | None:
    """The goal's workers, on top of those that take no item."""
    if not draft.inert or not draft.workers:
        return None
    wanted = draft.workers + draft.inert
    unstarted = [pod.bound_at for pod in draft.stuck_pods if pod.bound_at and pod.running_since is None]
    if len(unstarted) > draft.workers and not now.reached(max(unstarted) + LONGEST_REPLACEMENT_PAUSE):
        wanted = min(wanted, max(draft.workers, draft.count.current))
    message = f"{draft.workers} wanted, beside {draft.inert} that take no item"
    return Stage(Step.STUCK, wanted, Reason.REPLACING_STUCK, message)

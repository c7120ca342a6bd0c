"""Gated Jobs: a pod starts only when we open its gate, and `parallelism` gives up only gated pods.

The Job controller deletes the pods beyond `parallelism` by its own cache, which may be late by any amount:
unbound pods first, and of those the newest, to the second. It cannot tell a gated pod from one whose gate has
just opened. These rules therefore read no clock and estimate no lag. tests/core/gate explores every ordering.

1. Open gates, oldest first, while fewer pods are open than are wanted. Opening none is the shrink.
2. Lower `parallelism` only by gated pods that are sure to go first (`_spare_pods`), and only to below
   `status.active`, so that the Job controller has to answer.
3. Then open nothing and resize nothing until it has. `status.active` at or below the size shows that it has
   seen the size, since a status write carries the Job's version. But that count may be too low, so the pods
   must be few enough too, in a view that a fresh list has shown to be no older.

Rule 3 rests on nothing that we remember, so a new leader starts with it.
"""

from msgspec.structs import replace

from autoscaler.core.model.actions import Action, OpenGates, Recount, Resize
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.gates import Admission, Answer, Gates
from autoscaler.core.model.observation import JobPhase, Target
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Mode, Policy

# So that a long batch of patches does not put off the next decision.
MOST_AT_ONCE = 50


def at_the_gate(policy: Policy, target: Target, admission: Admission | None) -> Target:
    """The target as the other rules are to see it: its size is the number of pods that may be open."""
    gates = target.gates
    if gates is None:
        return target
    size = gates.parallelism
    admission = admission or Admission(size, size)
    if admission.parallelism != size:
        admission = replace(admission, workers=size, parallelism=size, answer=Answer.UNKNOWN)
    if target.job.is_sealed() or _is_answered(admission, gates):  # A sealed Job deletes no pod.
        admission = replace(admission, answer=Answer.COMPLETE)
    opening = [pod for pod in gates.shut if pod.name in admission.opening]
    names = frozenset(pod.name for pod in opening)
    gates = replace(
        gates,
        shut=tuple(pod for pod in gates.shut if pod.name not in names),
        others=gates.others + len(opening),
        newest_other=max([gates.newest_other, *(pod.second for pod in opening)]),
        admission=replace(admission, opening=names, unsure=admission.unsure & names),
        sizes_the_job=policy.mode is Mode.DRAIN and not policy.dry_run,
    )
    workers = replace(
        target.workers, unscheduled=target.workers.unscheduled + len(opening), gated=len(gates.shut)
    )
    return replace(
        target, current=admission.workers if gates.sizes_the_job else size, workers=workers, gates=gates
    )


def left_alone(target: Target, reason: Reason) -> Target:
    """A Job that we do not size runs as it would without the gate. A sealed one must run its pods to end."""
    if target.gates is None:
        return target
    if reason is Reason.SEALED and target.sized_by_gate:
        return replace(target, current=max(target.current, 1))
    return replace(target, current=target.gates.parallelism, gates=replace(target.gates, sizes_the_job=False))


def gate_actions(decision: Decision, *, may_lower: bool) -> list[Action]:
    target = decision.target
    gates, job = target.gates, target.job
    assert gates is not None
    assert gates.admission is not None
    if job.phase is not JobPhase.RUNNING or job.remaining == 0 or target.deleting or not target.workers.known:
        return []
    size, admission = gates.parallelism, gates.admission
    if target.pending.lost_at is not None and target.pending.size < size:
        # A lowering without a reply may yet land. Sent again, it settles that one way or the other.
        return [Resize(decision, target.pending.size, removes=size - target.pending.size)]

    resizes = (
        gates.sizes_the_job and not decision.demand.left_alone and decision.contested_until <= decision.at
    )
    wanted = size if decision.demand.policy.dry_run else decision.desired
    allowed = wanted
    if decision.share is not None and not decision.demand.policy.dry_run:
        allowed = min(wanted, decision.share.granted)  # Even if the Job is left alone.
    to_open = gates.shut[: max(min(allowed - target.workers.active, MOST_AT_ONCE), 0)]
    if admission.answer is not Answer.COMPLETE:
        has_work = bool(to_open) or (resizes and wanted != size)
        is_due = admission.answer is not Answer.RECOUNTED and _has_seen_size(target)
        return [Recount(decision, thorough=admission.answer is Answer.UNKNOWN)] if has_work and is_due else []

    actions: list[Action] = []
    if to_open or admission.unsure:
        actions.append(OpenGates(decision, (*sorted(admission.unsure), *(pod.name for pod in to_open))))
    if resizes and wanted > size:
        actions.append(Resize(decision, wanted))
    elif resizes and may_lower and (lower := _lowest_size(target, wanted, len(to_open))) < size:
        actions.append(Resize(decision, lower, removes=size - lower))
    return actions


def _has_seen_size(target: Target) -> bool:
    return target.job.active <= target.spec_size


def _is_answered(admission: Admission, gates: Gates) -> bool:
    return admission.answer is Answer.RECOUNTED and gates.counted <= gates.parallelism


def _lowest_size(target: Target, wanted: int, opening: int) -> int:
    gates, job = target.gates, target.job
    assert gates is not None
    size = max(wanted, gates.counted - _spare_pods(gates, opening, job.ready))
    # A pod that is stuck terminating would keep rule 3 waiting.
    if size < gates.counted and _forces_an_answer(size, target) and not gates.others_leaving:
        return size
    # The Job controller already keeps to the completions that remain.
    return gates.parallelism if job.remaining is None else max(wanted, job.remaining)


def _forces_an_answer(size: int, target: Target) -> bool:
    return size < target.job.active


def _spare_pods(gates: Gates, opening: int, ready: int) -> int:
    """The gated pods that the Job controller would delete before any open one."""
    if not opening and ready >= gates.others:
        return len(gates.shut)  # It counts every open pod as Ready, so it knows that they are bound.
    newest_open = max([gates.newest_other, *(pod.second for pod in gates.shut[:opening])])
    return sum(pod.second > newest_open for pod in gates.shut)


def after_opening(admission: Admission, pods: tuple[str, ...]) -> Admission:
    """A gate counts as open from the moment that we decide to open it."""
    return replace(admission, opening=admission.opening.union(pods))


def after_gate_replies(
    admission: Admission, *, opened: set[str], refused: set[str], unsure: set[str]
) -> Admission:
    still_unsure = (admission.unsure | unsure) - opened
    return replace(admission, opening=admission.opening - (refused - still_unsure), unsure=still_unsure)


def after_recount(admission: Admission, parallelism: int, active: int) -> Admission:
    """With the Job's size and `status.active` as they were read before the pods were listed."""
    has_seen_size = active <= parallelism == admission.parallelism
    return replace(admission, answer=Answer.RECOUNTED) if has_seen_size else admission


def after_gated_resize(admission: Admission, resize: Resize) -> Admission:
    lowered = resize.size < resize.before and not resize.follows_cap
    waits = lowered and admission.answer is not Answer.UNKNOWN
    return replace(admission, parallelism=resize.size, answer=Answer.AWAITED if waits else admission.answer)

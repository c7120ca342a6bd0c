"""From a decision to its actions, and to the times at which it runs out."""

from collections.abc import Iterator

from autoscaler.core.model.actions import Action, ExpireJobs, Launch, MarkIdle, Resize
from autoscaler.core.model.decision import Decision, Step
from autoscaler.core.model.launching import Template
from autoscaler.core.model.traits import Victims
from autoscaler.core.shrink.gate import gate_actions
from autoscaler.policy import Mode

# For deletion costs to reach the ReplicaSet controller's cache, beyond its measured lag.
_SPREAD = 0.1
# No decision is made while Jobs are being created, which takes a second for this many.
LAUNCH_AT_ONCE = 50


def actions_for(decision: Decision, *, on_tick: bool) -> list[Action]:
    target, now = decision.target, decision.at
    if target.template is not None:
        return _launch(decision, target.template)
    # A write that only tidies up is not worth making at every pod event.
    at_leisure = on_tick or target.pending.failed
    actions = [] if target.sized_by_gate else _resize(decision, at_leisure)
    if target.gates is not None and not actions:
        actions = gate_actions(decision, may_lower=at_leisure)
    gates_retry_at = target.gates.retry_at if target.gates else 0.0
    return [
        a for a in actions if now >= (target.pending.retry_at if isinstance(a, Resize) else gates_retry_at)
    ]


def _launch(decision: Decision, template: Template) -> list[Action]:
    target = decision.target
    if decision.demand.policy.dry_run or decision.demand.left_alone:
        return []
    actions: list[Action] = [ExpireJobs(decision)] if template.to_expire else []
    if decision.desired > target.current and decision.at >= target.pending.retry_at:
        actions.append(Launch(decision, min(decision.desired, target.current + LAUNCH_AT_ONCE)))
    return actions


def _resize(decision: Decision, at_leisure: bool) -> list[Action]:
    target, policy = decision.target, decision.demand.policy
    if not decision.changes_target or policy.dry_run or decision.at < target.pending.retry_at:
        return []
    if decision.follows_cap(decision.desired):
        return [Resize(decision, decision.desired)] if at_leisure else []
    shrinks = decision.desired < target.current
    protects = shrinks and policy.mode is not Mode.IMMEDIATE
    # A drain step races the Job controller, and so does the taking back of one.
    urgent = target.traits.runs_to_completion and (protects or decision.stages[-1].step is Step.FLOOR)
    # A Job may have made pods that we have not seen, and its finalizers tell our deletions from others'.
    pods = target.current if target.traits.runs_to_completion else min(target.workers.active, target.current)
    removes = max(pods - decision.desired, 0)
    return [Resize(decision, decision.desired, _marks(decision), protects, urgent, removes)]


def _marks(decision: Decision) -> MarkIdle | None:
    target, idle = decision.target, decision.idle_pods
    if target.traits.victims is not Victims.LOWEST_COST or not 0 < len(idle) < target.workers.active:
        return None
    victims = idle[: max(target.workers.active - decision.desired, 0)]
    return MarkIdle(victims, _SPREAD + decision.controller_lag)


def look_again_at(decision: Decision) -> Iterator[float]:
    """The moments at which time alone changes something, and which no tick is sure to meet."""
    demand, pending, now = decision.demand, decision.target.pending, decision.at
    if decision.recheck_at is not None:
        yield decision.recheck_at
    if pending.lost_at is not None:
        yield pending.lost_at
    gates = decision.target.gates
    if (decision.changes_target or gates) and now < pending.retry_at:
        yield pending.retry_at
    if gates is not None and now < gates.retry_at:
        yield gates.retry_at
    if demand.eta is not None and decision.steady:  # Pods that overrun raise no event.
        yield max(demand.eta - decision.wall_offset, now + demand.policy.interval)

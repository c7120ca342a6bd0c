"""The heart: demand, allocate, settle."""

from collections.abc import Sequence

from msgspec.structs import replace

from autoscaler.core.budget.allocation import allocate, request_of
from autoscaler.core.demand.demands import demands
from autoscaler.core.model.decision import Decision, Share
from autoscaler.core.model.history import History, after_write
from autoscaler.core.model.observation import Observation
from autoscaler.core.settle import settle
from autoscaler.policy import Policy


def decide(
    policy: Policy, observation: Observation, history: History, now: float, *, budget: float | None = None
) -> tuple[list[Decision], History]:
    """A decision for each target on one queue, and the history to pass in next time.

    `budget` is the limit of a budget that these targets have to themselves. Where a budget spans queues,
    the controller runs the same three steps with every claimant in the middle one.
    """
    wanted, learned = demands(policy, observation, history, now)
    shares: Sequence[Share | None] = [None] * len(wanted)
    if budget is not None and policy.budget is not None:
        shares = allocate(budget, [request_of(demand) for demand in wanted])
    decisions = [
        settle(demand, now, share=share, controller_lag=observation.controller_lag)
        for demand, share in zip(wanted, shares, strict=True)
    ]
    return decisions, History({decision.target.uid: decision.history for decision in decisions}, learned)


def record_write(history: History, decision: Decision, now: float) -> History:
    """Only a write that succeeded counts against a rate limit."""
    target = decision.target
    written = after_write(history.targets[target.uid], target.current, decision.desired, now)
    return replace(history, targets={**history.targets, target.uid: written})

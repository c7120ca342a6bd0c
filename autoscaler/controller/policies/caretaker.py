"""What stands in for a policy with no usable version. It resizes nothing.

It keeps gated Jobs running, and keeps the targets of a budget charged.
"""

import math

from autoscaler.policy import GoalSpec, Parsed, Policy, Selector, TargetSpec

_ANY_JOB = TargetSpec(kind="Job", name="any")
_ANY_GOAL = GoalSpec.model_validate({"itemsPerWorker": 1})
_AFTER_EVERY_CONFIG_MAP = 1e18


def caretaker_for(parsed: Parsed, *, may_guess: bool, dry_run: bool) -> Policy:
    """Without `may_guess`, an unclaimed object may be another installation's. See `has_target`."""
    remnant = parsed.remnant
    target = parsed.stated_target or (remnant.target if remnant else None)
    if target is None:
        kind = (remnant.kind if remnant else None) or _ANY_JOB
        target = kind.model_copy(update={"name": None, "selector": Selector(()) if may_guess else None})
    return Policy.model_construct(
        target=target,
        goal=_ANY_GOAL,
        max=0,
        budget=remnant.claim if remnant else None,
        dry_run=remnant is not None and (remnant.dry_run or dry_run),
    )


def has_target(caretaker: Policy) -> bool:
    return caretaker.target.name is not None or caretaker.target.selector is not None


def caretaker_rank(caretaker: Policy) -> float:
    """In place of a ConfigMap's age: one that knows its target, then one with a budget, then the rest."""
    if caretaker.target.selector != Selector(()):
        return _AFTER_EVERY_CONFIG_MAP
    return math.inf if caretaker.budget is None else 2 * _AFTER_EVERY_CONFIG_MAP

"""What stands in for a policy with no usable version. It resizes nothing.

It keeps gated Jobs running, and keeps the targets of a budget charged.
"""

import math

from autoscaler.policy import GoalSpec, Policy, Selector, TargetSpec
from autoscaler.policy.readable_parts import ReadableParts

_EVERY_JOB = TargetSpec.model_construct(kind="Job", selector=Selector(()))
_NO_JOB = TargetSpec.model_construct(kind="Job")
_ANY_GOAL = GoalSpec.model_validate({"itemsPerWorker": 1})
_AFTER_EVERY_CONFIG_MAP = 1e18


def stand_in_for(parts: ReadableParts, *, alone: bool, dry_run: bool) -> Policy | None:
    """None if it would have nothing to do. Unless we are `alone`, a Job may be another installation's."""
    target = parts.target or (_EVERY_JOB if alone else _NO_JOB)
    if parts.claim is None and (target is _NO_JOB or not target.is_batch):
        return None
    return Policy.model_construct(
        target=target, goal=_ANY_GOAL, max=0, budget=parts.claim, dry_run=parts.dry_run or dry_run
    )


def stand_in_rank(parts: ReadableParts) -> float:
    """In place of a ConfigMap's age: one that knows its target, then one with a budget, then the rest."""
    if parts.target is not None:
        return _AFTER_EVERY_CONFIG_MAP
    return math.inf if parts.claim is None else 2 * _AFTER_EVERY_CONFIG_MAP

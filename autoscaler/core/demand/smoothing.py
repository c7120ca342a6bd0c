"""Tolerance, stabilisation and rate limits: what keeps a noisy goal from becoming a noisy size."""

import math

from msgspec.structs import replace

from autoscaler.core.model.decision import Bounds, Stage, Step
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.now import Now
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy, Rate

_ROUNDING = 1e-9


def tolerate(goal: int, accepted: int, tolerance: float, bounds: Bounds, *, urgent: bool) -> Stage | None:
    if goal == accepted or 0 in (goal, accepted) or abs(goal - accepted) > tolerance * accepted + _ROUNDING:
        return None
    if goal > accepted and (urgent or accepted < bounds.ceiling <= goal):
        return None
    if goal <= bounds.min < accepted:
        return None
    message = f"{goal} is within {tolerance:.0%} of the last goal, {accepted}"
    return Stage(Step.TOLERANCE, accepted, Reason.WITHIN_TOLERANCE, message)


def remember(history: TargetHistory, goal: int, policy: Policy, down: float, now: Now) -> TargetHistory:
    """Accept `goal`, and forget what has left the windows or can no longer be their extreme.

    `down` is the window for shrinking.
    """
    peaks, troughs = history.peaks, history.troughs
    if goal == history.accepted and not peaks and not troughs:
        return history
    superseded = (history.accepted, now.stamp)
    up = policy.scale_up.stabilize
    return replace(
        history,
        accepted=goal,
        peaks=tuple(
            [each for each in (*peaks, superseded) if each[0] > goal and not now.reached(each[1] + down)]
        ),
        troughs=tuple(
            [each for each in (*troughs, superseded) if each[0] < goal and not now.reached(each[1] + up)]
        ),
    )


def stabilize(history: TargetHistory, current: int, policy: Policy, down: float) -> Stage | None:
    goal = history.accepted
    if goal < current and history.peaks:
        peak = history.peaks[0][0]
        message = f"{goal} wanted, but {peak} within the last {down:g}s"
        return Stage(Step.STABILIZATION, min(peak, current), Reason.SCALE_DOWN_STABILIZED, message)
    if goal > current and history.troughs:
        trough = history.troughs[0][0]
        message = f"{goal} wanted, but {trough} within the last {policy.scale_up.stabilize:g}s"
        return Stage(Step.STABILIZATION, max(trough, current), Reason.SCALE_UP_STABILIZED, message)
    return None


def limit_rate(workers: int, current: int, history: TargetHistory, policy: Policy, now: Now) -> Stage | None:
    growing = workers > current
    rate = policy.scale_up.max_per_minute if growing else policy.scale_down.max_per_minute
    if rate is None or workers == current:
        return None
    steps = history.recent_steps(now)
    used = sum(abs(step) for step in steps if (step > 0) == growing)
    left = max(_allowance(rate, current - sum(steps), growing) - used, 0)
    if history.is_inherited(now):
        left = 0
    if abs(workers - current) <= left:
        return None
    limit = f"{rate.amount:g}{'%' if rate.percent else ''}"
    if growing:
        message = f"{workers} wanted; scaleUp.maxPerMinute is {limit}"
        return Stage(Step.RATE_LIMIT, current + left, Reason.SCALE_UP_LIMITED, message)
    message = f"{workers} wanted; scaleDown.maxPerMinute is {limit}"
    return Stage(Step.RATE_LIMIT, current - left, Reason.SCALE_DOWN_LIMITED, message)


def _allowance(rate: Rate, size_a_minute_ago: int, growing: bool) -> int:
    if not rate.percent:
        return int(rate.amount)
    share = size_a_minute_ago * rate.amount / 100
    # At least one, or a small target could never move.
    return max(math.ceil(share - _ROUNDING) if growing else math.floor(share + _ROUNDING), 1)

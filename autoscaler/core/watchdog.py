"""Noticing, by its outcome, a stall that no other rule has a name for."""

from msgspec.structs import replace

from autoscaler.core.budget.service import TURN
from autoscaler.core.goals.wording import span
from autoscaler.core.model.decision import Step
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# With no pod on its way, only Kubernetes' controllers and ours have anything to do.
PATIENCE = 60.0

# These say nothing of why no worker starts.
_BESIDE_THE_POINT = frozenset(
    (
        Reason.PARKED,
        Reason.PARKED_WITH_DEADLINE,
        Reason.DEADLINE_AT_RISK,
        Reason.DEADLINE_PASSED,
        Reason.GOAL_UNSUPPORTED,
        Reason.ITEMS_ABANDONED,
    )
)


def watch_progress(policy: Policy, draft: Draft, wanted: int, start_limit: float, now: Now) -> None:
    """`wanted` is from before the budget. `start_limit` is the longest that a start should take."""
    history, workers = draft.history, draft.target.workers
    due, turned_at = _workers_due(draft, wanted), draft.share.turned_at if draft.share else None
    if due <= workers.running or policy.dry_run or not _items_wait(draft) or _is_explained(draft):
        if history.stalled_since is not None:
            draft.history = replace(history, stalled_since=None)
        return
    since = max(
        (
            now.stamp if history.stalled_since is None else history.stalled_since,
            *workers.running_since[-1:],
            *(end.began or end.at for end in workers.finishes[-1:]),
            turned_at or 0.0,  # While the others take their turns, its own draws nearer.
        )
    )
    if since != history.stalled_since:
        draft.history = replace(history, stalled_since=since)
    is_on_its_way = workers.active + workers.held > workers.running
    patience = PATIENCE + (start_limit if is_on_its_way or not wanted else 0.0)
    patience += TURN if turned_at is not None and draft.share and draft.share.awaits_turn else 0.0
    patience += draft.share.handover if draft.share and history.risk else 0.0
    if not now.reached(since + patience):
        return
    last = draft.stages[-1]
    facts = (
        f"items wait, {workers.running} of {due} workers run, and none has started for over {span(patience)}"
    )
    reason = Reason.SUSPENDED if last.reason is Reason.SUSPENDED else Reason.STALLED
    is_cause = last.step in (Step.BUDGET, Step.SURPLUS, Step.HOLD)
    advice = last.message if is_cause else "read the Events of the target and of its pods"
    if workers.held and not is_cause:
        advice = f"{workers.held} pods wait for another controller to remove its scheduling gate"
    draft.conditions.append(Finding(reason, f"{facts}: {advice}"))


def _workers_due(draft: Draft, wanted: int) -> int:
    last, share, cap = draft.stages[-1], draft.share, draft.bounds.cap
    if draft.left_alone:
        size = wanted if cap is None else min(wanted, cap)
        return {Reason.PAUSED: size, Reason.SUSPENDED: max(size, 1)}.get(last.reason, 0)
    if not wanted:  # A sample that never moves on can make every item look taken.
        return int(last.step is Step.SURPLUS)
    if draft.can_yield_for is not None and share is not None:
        return share.granted
    # A part of a budget is a limit like max, but none at all is a stall.
    return min(wanted, share.entitled) if share is not None and share.entitled else wanted


def _items_wait(draft: Draft) -> bool:
    if draft.queue is None:
        return (draft.target.job.remaining or 0) > draft.target.workers.running
    return isinstance(draft.queue, Reading) and draft.queue.depth > 0


def _is_explained(draft: Draft) -> bool:
    named = any(each.reason not in _BESIDE_THE_POINT for each in draft.conditions)
    return named or draft.target.pending.is_reported

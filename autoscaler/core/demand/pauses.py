"""One-way pauses: a target that may only grow, or only shrink."""

from msgspec.structs import replace

from autoscaler.core.demand.holds import how_to_resume
from autoscaler.core.model.decision import Bounds, Stage, Step
from autoscaler.core.model.draft import Count, Draft
from autoscaler.core.model.observation import Target
from autoscaler.core.model.reasons import Reason


def with_pauses(bounds: Bounds, target: Target, count: Count) -> Bounds:
    """Replacing a worker that has left is no growth."""
    down, up = target.annotations.pauses("down"), target.annotations.pauses("up")
    if not down and not up:
        return bounds
    most = max(count.current, count.level or 0)
    return replace(bounds, least=count.current if down else None, most=most if up else None)


def keep_level(draft: Draft) -> Stage | None:
    """Workers that leave by themselves are replaced. The surplus stage ends that once items run out."""
    level = draft.count.level
    if draft.bounds.least is None or level is None or level <= max(draft.workers, draft.count.current):
        return None
    return _paused_down(draft, level)


def within_pauses(draft: Draft, useful: int) -> Stage | None:
    """`useful` is the number from before the bounds and the pin."""
    least, most = draft.bounds.least, draft.bounds.most
    if least is not None and draft.workers < (kept := max(least, min(draft.count.level or 0, useful))):
        return _paused_down(draft, kept)
    if most is not None and draft.workers > most:
        message = f"{draft.workers} wanted, but growth is paused; {how_to_resume(draft.target, 'up')}"
        return Stage(Step.PAUSE, most, Reason.SCALE_UP_PAUSED, message)
    return None


def _paused_down(draft: Draft, workers: int) -> Stage:
    message = f"{draft.workers} wanted, but shrinking is paused; {how_to_resume(draft.target, 'down')}"
    return Stage(Step.PAUSE, workers, Reason.SCALE_DOWN_PAUSED, message)

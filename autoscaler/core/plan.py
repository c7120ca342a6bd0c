"""What `decide` returns, and how the outcome of an action enters the next call."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from autoscaler.core.budget.ledger import Account
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.actions import Action, Launch, OpenGates, Recount, Resize
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.shrink.gate import after_gated_resize, after_opening, after_recount


class History(Struct, frozen=True, gc=False):
    """What is remembered of one queue and its targets. A target without an entry starts from its size."""

    targets: Mapping[str, TargetHistory] = {}
    learned: Learned = field(default_factory=Learned)


class Plan(Struct, frozen=True, gc=False):
    """The result of one pass over a queue."""

    decisions: Sequence[Decision]  # None for a target in flux, or one that waits for its budget's division.
    actions: Sequence[Action]
    look_again_at: float | None  # Even if nothing changes and no tick comes.
    history: History
    accounts: Mapping[str, Account]  # Those of the budget that have changed, by UID.
    steady: bool  # A tick that reads the same would decide the same.


def after_asking(history: TargetHistory, actions: Sequence[Action]) -> TargetHistory:
    for action in actions:
        if isinstance(action, OpenGates) and history.admission is not None:
            history = replace(history, admission=after_opening(history.admission, action.pods))
    return history


def after_resize(history: TargetHistory, resize: Resize, now: float) -> TargetHistory:
    """Only a write that succeeded counts against a rate limit."""
    if isinstance(resize, Launch):  # It is counted when its Jobs are seen.
        return history
    if history.admission is not None:
        history = replace(history, admission=after_gated_resize(history.admission, resize))
    if resize.decision.target.sized_by_gate:  # The change was counted when it was decided.
        return replace(history, written=resize.size)
    changes = (*history.recent_changes(now), (now, resize.size - resize.before))
    return replace(history, changes=changes, written=resize.size)


def record_resize(history: History, resize: Resize, now: float) -> History:
    uid = resize.decision.target.uid
    return replace(history, targets={**history.targets, uid: after_resize(history.targets[uid], resize, now)})


def record_recount(history: History, recount: Recount) -> History:
    """For a caller whose view of the cluster is never late."""
    target = recount.decision.target
    known = history.targets[target.uid]
    assert known.admission is not None
    admission = after_recount(known.admission, target.spec_size, target.job.active)
    return replace(history, targets={**history.targets, target.uid: replace(known, admission=admission)})

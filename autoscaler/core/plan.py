"""What `decide` returns."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from autoscaler.core.budget.ledger import Account
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.actions import Action
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.history import TargetHistory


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
    is_settled: bool  # A tick that reads the same would decide the same, and may be skipped.

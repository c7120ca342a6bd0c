"""A share, with what the rules need to know of it beyond what a person is shown."""

from autoscaler.core.model.decision import Share


class Allotment(Share, frozen=True, gc=False):
    """One party's part of a division."""

    exact: float = 0.0  # Its share, if workers could be split.
    drift: float = 0.0  # To be added to its lead in place-seconds.
    own: int | None = None  # If it has one place more by turn: those that stay its own when a worker ends.
    awaits_turn: bool = False
    # When its own turn began or, while it waits, about when another's last did.
    turned_at: float | None = None
    # With `budget.priorityWhenAtRisk`: the workers that it could count on at that priority, and the
    # seconds until their places would be free.
    within_reach: int = 0
    handover: float = 0.0

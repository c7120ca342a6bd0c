"""What every kind of goal returns."""

from msgspec import Struct

from autoscaler.core.model.observation import Finding
from autoscaler.core.model.reasons import Reason


class Goal(Struct, frozen=True, gc=False):
    """The workers that a goal needs, and why."""

    workers: int
    reason: Reason
    message: str
    urgent: bool = False  # Growth to this number must not be lost to the tolerance.
    conditions: tuple[Finding, ...] = ()

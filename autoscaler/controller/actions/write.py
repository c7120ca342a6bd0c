"""The state of our writes to one target.

    IDLE --start--> SENDING --applied, or withdrawn before it left--> IDLE
                       |----one of the first few conflicts----------> IDLE
                       '----a later conflict, or a failure----------> BACKING_OFF --its time passes--> IDLE

A write is never repeated: whatever its outcome, the next step is to decide again. One whose reply was lost
stays unconfirmed, beside any later ones, until the target's version moves on.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from autoscaler.core.model.actions import Action, SizeChange
from autoscaler.core.model.observation import NOTHING_PENDING, Pending
from autoscaler.kube import Conflict, KubeError, Transient, WriteRefused
from autoscaler.kube.backoff import jittered_pause

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
FREE_CONFLICTS = 3
FIRST_CONFLICT_PAUSE, LONGEST_CONFLICT_PAUSE = 0.05, 5.0
# The API server gives up on a request after a minute.
LOST_AFTER = 120.0


class Phase(Enum):
    """Where a write is."""

    IDLE = auto()
    SENDING = auto()
    BACKING_OFF = auto()


class Outcome(StrEnum):
    """How a write ended, as the metric's label."""

    APPLIED = "applied"
    WITHDRAWN = "withdrawn"
    CONFLICT = "conflict"
    FAILED = "failed"


class _Unconfirmed(NamedTuple):
    """A change of size without a reply."""

    change: SizeChange
    version: str
    lost_at: float


class Write:
    """The state machine above. Time is passed in."""

    __slots__ = ("_conflict_at", "_conflicts", "_failures", "_retry_at", "_sending", "_unconfirmed")

    def __init__(self) -> None:
        self._sending: tuple[Action, str] | None = None
        self.reset()

    def reset(self) -> None:
        self._unconfirmed: _Unconfirmed | None = None
        self._failures = self._conflicts = 0
        self._retry_at = self._conflict_at = 0.0

    def phase(self, now: float) -> Phase:
        if self._sending is not None:
            return Phase.SENDING
        return Phase.BACKING_OFF if now < self._retry_at else Phase.IDLE

    def pending(self) -> Pending:
        lost = self._unconfirmed
        if not (self._sending or lost or self._failures or self._retry_at):
            return NOTHING_PENDING
        sending = self._sending[0] if self._sending else None
        size = max(sending.size if isinstance(sending, SizeChange) else 0, lost.change.size if lost else 0)
        return Pending(size, self._failures > 0, self._retry_at, lost.lost_at if lost else None)

    def start(self, action: Action, version: str) -> None:
        assert self._sending is None
        self._sending = (action, version)

    def end(self, error: Exception | None, now: float) -> Outcome:
        assert self._sending is not None
        (action, version), self._sending = self._sending, None
        if error is None:
            self.reset()
            return Outcome.APPLIED
        if isinstance(error, WriteRefused):
            return Outcome.WITHDRAWN
        self._failures += 1
        if isinstance(error, Conflict):
            self._back_off_from_conflict(now)
            return Outcome.CONFLICT
        if isinstance(error, Transient) and isinstance(action, SizeChange):
            self._unconfirmed = _Unconfirmed(action, version, now + LOST_AFTER)
        pause = LONGEST_PAUSE  # For a bug.
        if isinstance(error, KubeError):
            pause = max(jittered_pause(FIRST_PAUSE, self._failures, LONGEST_PAUSE), error.retry_after or 0)
        self._retry_at = now + pause
        return Outcome.FAILED

    def nothing_to_write(self) -> None:
        self._failures = 0

    def resolve(self, version: str, size: int | None, now: float) -> SizeChange | None:
        """The unconfirmed change, once it proves to have landed."""
        lost = self._unconfirmed
        if lost is None or self._sending or (version == lost.version and now < lost.lost_at):
            return None
        self._unconfirmed = None
        if size != lost.change.size:
            return None
        self.reset()
        return lost.change

    def _back_off_from_conflict(self, now: float) -> None:
        # Counted apart from failures, which start again whenever a drain has no step to take.
        in_a_row = now - self._conflict_at < 2 * LONGEST_CONFLICT_PAUSE
        self._conflicts, self._conflict_at = self._conflicts + 1 if in_a_row else 1, now
        if (excess := self._conflicts - FREE_CONFLICTS) > 0:
            self._retry_at = now + jittered_pause(FIRST_CONFLICT_PAUSE, excess, LONGEST_CONFLICT_PAUSE)

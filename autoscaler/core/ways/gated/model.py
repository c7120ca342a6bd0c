"""What the gate's rules observe, remember and do."""

from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.actions import Action, Resize
from autoscaler.core.model.history import Memory, TargetHistory
from autoscaler.core.model.observation import Observed

GATE = "batch-autoscaler/admit"


class GatedPod(Struct, frozen=True, gc=False, order=True):
    """A pod that still has our gate."""

    second: int  # Of its creation, by the API server. Only its order matters.
    name: str
    held: bool = False  # By another gate as well. Ours opens last, so that a pod without it is a worker.


class Gates(Observed, frozen=True, gc=False):
    """The pods that the Job controller may still count as active, finished ones included."""

    shut: tuple[GatedPod, ...] = ()  # Oldest first.
    others: int = 0
    newest_other: int = 0  # Its second.
    others_leaving: bool = False  # Some of those are terminating.
    lingering: int = 0  # Those of the others that have failed or are terminating. They may stay for good.

    @property
    def openable(self) -> list[GatedPod]:
        return [pod for pod in self.shut if not pod.held]

    @property
    def counted(self) -> int:
        return len(self.shut) + self.others


class Lowering(Enum):
    """How far the Job controller is known to have dealt with the last lowering of `parallelism`."""

    UNKNOWN = auto()  # Someone else may have lowered it, and opened gates too.
    AWAITED = auto()
    RECOUNTED = auto()  # It has seen the size, and our view of the pods is no older than that.
    RAISED = auto()  # We have raised the size above all the pods, and wait for it to see that.
    COMPLETE = auto()  # It has no pod to delete.


class Admission(Memory, frozen=True, gc=False):
    """What one pass over a gated Job hands to the next."""

    workers: int  # How many pods may be open.
    parallelism: int  # As we last saw or wrote it.
    lowering: Lowering = Lowering.UNKNOWN
    opening: frozenset[str] = frozenset()  # Pods whose gates we have opened, and the watch still shows shut.
    unsure: frozenset[str] = frozenset()  # Those of them whose patch got no reply.
    active_when_raised: int = 0
    is_listed: bool = False  # For one pass after a recount.


class AroundDrain(Memory, frozen=True, gc=False):
    """The memory of a way that leaves the drain to another."""

    drain: Memory | None = None


class GatedResize(Resize, frozen=True, gc=False):
    """Setting `parallelism`, which by itself starts no pod."""

    only_follows: bool = False  # The gate holds the Job to its number, which was counted when it was decided.
    asks_for_answer: bool = False

    @property
    def places(self) -> int:
        return 0

    def landed(self, history: TargetHistory, at: float) -> TargetHistory:
        history = replace(history, written=self.size) if self.only_follows else super().landed(history, at)
        if (admission := _admission_in(history)) is None:
            return history
        if self.asks_for_answer:
            active = self.decision.target.job.active
            admission = replace(admission, lowering=Lowering.RAISED, active_when_raised=active)
        lowered = self.size < self.before and not self.decision.follows_cap(self.size)
        waits = lowered and admission.lowering is not Lowering.UNKNOWN
        lowering = Lowering.AWAITED if waits else admission.lowering
        return _with(history, replace(admission, parallelism=self.size, lowering=lowering))


class OpenGates(Action, frozen=True, gc=False):
    """Letting these pods start."""

    pods: tuple[str, ...]

    @property
    def places(self) -> int:
        return self.decision.target.workers.active + len(self.pods)


class Recount(Action, frozen=True, gc=False):
    """Reading a Job and listing its pods afresh, and waiting until the watch has caught up with that."""

    thorough: bool  # Finished pods too, which may be thousands.


def after_opening(
    history: TargetHistory, opened: set[str], refused: set[str], unsure: set[str]
) -> TargetHistory:
    if (admission := _admission_in(history)) is None:
        return history
    still_unsure = (admission.unsure | unsure) - opened
    opening = admission.opening - (refused - still_unsure)
    return _with(history, replace(admission, opening=opening, unsure=still_unsure))


def after_recount(history: TargetHistory, parallelism: int, active: int) -> TargetHistory:
    """With the Job's size and `status.active` as they were read before the pods were listed."""
    admission = _admission_in(history)
    if admission is None or not active <= parallelism == admission.parallelism:
        return history
    lowering = Lowering.COMPLETE if admission.lowering is Lowering.COMPLETE else Lowering.RECOUNTED
    return _with(history, replace(admission, lowering=lowering, is_listed=True))


def _admission_in(history: TargetHistory) -> Admission | None:
    memory = history.memory.drain if isinstance(history.memory, AroundDrain) else history.memory
    return memory if isinstance(memory, Admission) else None


def _with(history: TargetHistory, admission: Admission) -> TargetHistory:
    outer = history.memory
    return replace(
        history, memory=replace(outer, drain=admission) if isinstance(outer, AroundDrain) else admission
    )

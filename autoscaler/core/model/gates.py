"""A gated Job's pods as the gate's rules see them, and what those rules remember."""

from enum import Enum, auto

from msgspec import Struct

GATE = "batch-autoscaler/admit"


class GatedPod(Struct, frozen=True, gc=False, order=True):
    """A pod that still has our gate."""

    second: int  # Of its creation, by the API server. Only its order matters.
    name: str


class Answer(Enum):
    """How far the Job controller is known to have dealt with the last lowering of `parallelism`."""

    UNKNOWN = auto()  # Someone else may have lowered it, and opened gates too.
    AWAITED = auto()
    RECOUNTED = auto()  # It has seen the size, and our view of the pods is no older than that.
    COMPLETE = auto()  # It has no pod to delete.


class Admission(Struct, frozen=True, gc=False):
    """What one pass over a gated Job hands to the next."""

    workers: int  # How many pods may be open.
    parallelism: int  # As we last saw or wrote it.
    answer: Answer = Answer.UNKNOWN
    opening: frozenset[str] = frozenset()  # Pods whose gates we have opened, and the watch still shows shut.
    unsure: frozenset[str] = frozenset()  # Those of them whose patch got no reply.


class Gates(Struct, frozen=True, gc=False):
    """The pods that the Job controller may still count as active, finished ones included."""

    parallelism: int
    shut: tuple[GatedPod, ...] = ()  # Oldest first.
    others: int = 0
    newest_other: int = 0  # Its second.
    others_leaving: bool = False  # Some of those are terminating.
    retry_at: float = 0.0  # After a failure to open a gate or to recount.
    # Filled in by `decide`.
    admission: Admission | None = None
    sizes_the_job: bool = False  # The gate holds the Job to its number, and `parallelism` only follows.

    @property
    def counted(self) -> int:
        return len(self.shut) + self.others

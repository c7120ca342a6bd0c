"""What a decision asks to have done to the cluster. A way of running workers may add actions of its own."""

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.decision import Decision
from autoscaler.core.model.history import TargetHistory


class Action(Struct, frozen=True, gc=False):
    """One thing to do, and the decision that asks for it."""

    decision: Decision

    @property
    def places(self) -> int:
        """The workers that the target may run once this is done, if it adds any."""
        return 0


class SizeChange(Action, frozen=True, gc=False):
    """An action after which the target has another size."""

    size: int

    @property
    def before(self) -> int:
        return self.decision.target.size

    @property
    def places(self) -> int:
        return self.size

    @property
    def is_routine(self) -> bool:
        """Whether it is too common to be worth an Event."""
        return False

    def landed(self, history: TargetHistory, at: float) -> TargetHistory:
        return history


class MarkIdle(Struct, frozen=True, gc=False):
    """Giving these pods, and no others, the lowest deletion cost."""

    pods: tuple[str, ...]
    spreads_within: float  # Seconds for the marks to reach the cache that Kubernetes deletes by.


class Resize(SizeChange, frozen=True, gc=False):
    """Setting a target's `replicas` or `parallelism`."""

    first: MarkIdle | None = None
    protects: bool = False  # It spares the pods that were observed, so a pod's arrival or start voids it.
    urgent: bool = False  # It races the Job controller.
    removes: int = 0  # The most pods that Kubernetes may delete for it.
    idle_pods: tuple[str, ...] = ()  # Those that may go, in the order in which they should.
    one_at_a_time: bool = False  # Each pod goes only when the last has gone.

    def landed(self, history: TargetHistory, at: float) -> TargetHistory:
        """Only a write that succeeded counts against a rate limit."""
        return replace(history.with_change(self.size - self.before, at), written=self.size)

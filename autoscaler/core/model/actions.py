"""What a decision asks to have done to the cluster."""

from msgspec import Struct

from autoscaler.core.model.decision import Decision


class MarkIdle(Struct, frozen=True, gc=False):
    """Giving these pods, and no others, the lowest deletion cost."""

    pods: tuple[str, ...]
    spreads_within: float  # Seconds for the marks to reach the cache that Kubernetes deletes by.


class Resize(Struct, frozen=True, gc=False):
    """Setting a target's size."""

    decision: Decision
    size: int
    first: MarkIdle | None = None
    protects: bool = False  # It spares the pods that were observed, so a pod's arrival or start voids it.
    urgent: bool = False  # It races the Job controller.
    removes: int = 0  # The most pods that Kubernetes may delete for it.

    @property
    def before(self) -> int:
        return self.decision.target.spec_size

    @property
    def follows_cap(self) -> bool:
        return self.decision.follows_cap(self.size)


class Launch(Resize, frozen=True, gc=False):
    """Creating Jobs from a template, until it has `size` unfinished ones."""

    @property
    def only_replaces(self) -> bool:
        launching = self.decision.history.launching
        return launching is not None and self.size <= launching.level


class ExpireJobs(Struct, frozen=True, gc=False):
    """Having Kubernetes delete a template's successful Jobs soon."""

    decision: Decision


class OpenGates(Struct, frozen=True, gc=False):
    """Letting these pods start."""

    decision: Decision
    pods: tuple[str, ...]


class Recount(Struct, frozen=True, gc=False):
    """Reading a Job and listing its pods afresh, and waiting until the watch has caught up with that."""

    decision: Decision
    thorough: bool  # Finished pods too, which may be thousands.


Action = Resize | ExpireJobs | OpenGates | Recount

"""What one ScaledJob, ScaledObject or HPA becomes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autoscaler.cli.importing.inputs import InputObject
from autoscaler.cli.importing.servers import Servers
from autoscaler.policy.spec.placeholder import placeholder


class PrometheusAccess(NamedTuple):
    """How a trigger reached its Prometheus. Triggers with equal ones can share a source."""

    url: str  # Without credentials or parameters.
    needs: tuple[str, ...]  # What the source must be given, in words that hold no value.
    fingerprint: str  # Of those values, to tell tenants apart. Never shown.


@dataclass(slots=True)
class ImportedQueue:
    """A trigger or a metric, as one of a policy's queues."""

    name: str
    queries: dict[str, str]  # The fields of `queue`.
    per_worker: float
    activation: float = 0.0
    access: PrometheusAccess | None = None
    may_vanish: bool = False  # An idle queue may give no series, where the original read 0.


@dataclass(slots=True)
class Translation:
    """One object's policy as it is put together, and all that its owner must be told."""

    original: InputObject
    servers: Servers
    target: dict[str, Any] = field(default_factory=dict)
    queues: list[ImportedQueue] = field(default_factory=list)
    combine: str = "max"
    settings: dict[str, Any] = field(default_factory=dict)  # The policy's other fields.
    metadata: dict[str, Any] = field(default_factory=dict)  # Labels and annotations for its ConfigMap.
    manifests: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    prerequisites: list[str] = field(default_factory=list)  # Said once for all the objects.
    dry_run: bool = False
    unfinished: bool = False  # It cannot run until a person has written a part of it.
    refusal: str | None = None

    def note(self, where: str, text: str) -> None:
        self.notes.append(f"{where}: {text}")

    def leave_out(self, why: Exception) -> None:
        """Without one of its inputs a policy would run too few workers, so it only reports."""
        self.notes.append(str(why))
        self.dry_run = True

    def to_fill_in(self, why: Exception, name: str, origin: str, per_worker: float | None) -> ImportedQueue:
        """A queue with a placeholder for its query. `origin` names what that stands for."""
        unknown = "" if per_worker else ". Set itemsPerWorker too: 1 is a guess"
        self.notes.append(f"{why}{unknown}")
        self.dry_run = self.unfinished = True
        return ImportedQueue(
            name, {"depth": placeholder(f"PromQL for what {origin} measured")}, per_worker or 1
        )


def duration(seconds: int) -> str:
    return f"{seconds // 60}m" if seconds and not seconds % 60 else f"{seconds}s"


def tidy(number: float) -> float:
    return int(number) if number == int(number) else float(f"{number:.6g}")

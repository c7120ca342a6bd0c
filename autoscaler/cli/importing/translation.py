"""What one ScaledJob, ScaledObject or HPA becomes."""

import re
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autoscaler.cli.importing.inputs import InputObject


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


@dataclass(slots=True)
class Translation:
    """One object's policy as it is put together, and all that its owner must be told."""

    original: InputObject
    target: dict[str, Any] = field(default_factory=dict)
    queues: list[ImportedQueue] = field(default_factory=list)
    combine: str = "max"
    settings: dict[str, Any] = field(default_factory=dict)  # The policy's other fields.
    metadata: dict[str, Any] = field(default_factory=dict)  # Labels and annotations for its ConfigMap.
    manifests: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    prerequisites: list[str] = field(default_factory=list)  # Said once for all the objects.
    dry_run: bool = False
    refusal: str | None = None

    def note(self, where: str, text: str) -> None:
        self.notes.append(f"{where}: {text}")

    def leave_out(self, why: Exception) -> None:
        """Without one of its inputs a policy would run too few workers, so it only reports."""
        self.notes.append(str(why))
        self.dry_run = True


def duration(seconds: int) -> str:
    return f"{seconds // 60}m" if seconds and not seconds % 60 else f"{seconds}s"


def tidy(number: float) -> float:
    return int(number) if number == int(number) else float(f"{number:.6g}")


def shortened(name: str, limit: int) -> str:
    """Long names that differ only at their ends stay different."""
    if len(name) <= limit:
        return name
    return f"{name[: limit - 9].rstrip('-.')}-{zlib.crc32(name.encode()):08x}"


def unique_name(wanted: str, taken: set[str]) -> str:
    """A name for a queue or a source, which is added to `taken`."""
    name = stem = re.sub(r"[^-A-Za-z0-9_.]+", "-", wanted).strip("-_.")[:56] or "unnamed"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    taken.add(name)
    return name

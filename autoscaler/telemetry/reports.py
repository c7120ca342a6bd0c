"""What the controller keeps up to date, for the metrics and `/status` to render."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from autoscaler.core.model.decision import Decision
from autoscaler.core.model.observation import Finding
from autoscaler.telemetry.labels import label_text
from autoscaler.telemetry.waits import Wait


@dataclass(slots=True, eq=False)
class TargetReport:
    """What the endpoints show of one target: its latest decisions and its counts."""

    namespace: str
    kind: str
    name: str
    policy: str
    decision: Decision | None = None
    earlier: tuple[bytes, ...] = ()  # Encoded, which is a fraction of the size. Oldest first.
    earlier_queries: tuple[dict[str, str], ...] = ()  # Of each of those. Apart, so that they share the text.
    changes: bytes = b""  # Of its size, as changes.py packs them.
    wait: Wait | None = None
    write_failure: Finding | None = None
    side_failure: Finding | None = None  # Of opening gates, or of cleaning up launched Jobs.
    scale_ups: int = 0
    scale_downs: int = 0
    removed_pods: int = 0
    interrupted_pods: int = 0
    failed_pods: int = 0
    evicted_pods: int = 0
    _written: tuple[str, str] | None = None  # A policy, and the text of the labels under it.

    @property
    def labels(self) -> tuple[str, str, str, str]:
        return self.namespace, self.kind, self.name, self.policy

    @property
    def label_text(self) -> str:
        """Its labels, as a scrape writes them."""
        written = self._written
        if written is None or written[0] != self.policy:
            labels = self.labels
            written = self._written = labels[-1], label_text(labels)
        return written[1]

    @property
    def conditions(self) -> tuple[Finding, ...]:
        decision, failure = self.decision, self.write_failure or self.side_failure
        conditions = () if decision is None else decision.conditions
        return conditions if failure is None else (*conditions, failure)


@dataclass(frozen=True, slots=True)
class PolicyReport:
    """What the endpoints show of one policy."""

    namespace: str
    name: str
    valid: bool
    in_force: bool  # Possibly as its last good version.
    targets: int
    problems: tuple[Finding, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class BudgetReport:
    """What the endpoints show of one budget, in its units."""

    name: str
    limit: float
    used: float
    wanted: float
    problems: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ConfigReport:
    """What the endpoints show of the operator's config."""

    paused: bool | str = False
    is_valid: bool = True


class Board(Protocol):
    """The controller, as its endpoints see it. A standby lists nothing."""

    instance: str

    def is_leader(self) -> bool: ...

    def why_unhealthy(self) -> str | None: ...

    def why_not_ready(self) -> str | None: ...

    def config(self) -> ConfigReport: ...

    def targets(self) -> Sequence[TargetReport]: ...

    def policies(self) -> Sequence[PolicyReport]: ...

    def budgets(self) -> Sequence[BudgetReport]: ...

"""What a policy gives its reconcilers to go by."""

from typing import Any

from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.reconcile.budget import Budget
from autoscaler.controller.runtime.services import Services
from autoscaler.core.budget.terms import Terms
from autoscaler.core.model.observation import Finding
from autoscaler.policy import Policy

# An outage under a policy of thousands of targets is told by the metrics, not by thousands of Events.
_WARNINGS_A_MINUTE = 30


class ActivePolicy:
    """A policy as it is in force. Its `ManagedPolicy` writes it, and the reconcilers read it."""

    def __init__(self, services: Services, namespace: str, name: str) -> None:
        self.services = services
        self.namespace = namespace
        self.name = name
        self.policy: Policy | None = None
        self.hold: Finding | None = None
        self.budget: Budget | None = None
        self.terms: Terms | None = None  # Set with the budget.
        self.informers: tuple[Informer[Any], ...] = ()  # Those that must have synced before it decides.
        self._warnings = (0.0, 0)

    def can_decide(self) -> bool:
        synced = bool(self.informers) and all(informer.synced for informer in self.informers)
        return synced and self.policy is not None and self.services.role.active

    def may_warn(self) -> bool:
        since, count = self._warnings
        now = self.services.clock.now()
        self._warnings = (now, 1) if now - since >= 60 else (since, count + 1)
        return self._warnings[1] <= _WARNINGS_A_MINUTE

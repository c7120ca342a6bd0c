"""A policy's text as it stands, its last good version, and what is wrong with it."""

from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import ObjectRef
from autoscaler.policy import Parsed, Policy, PolicyError


class PolicyVersions:
    """One policy's latest text, the version in force, and its problems."""

    def __init__(self, services: Services, config_map: ObjectRef, created_at: float, parsed: Parsed) -> None:
        self._services = services
        self.name = parsed.name
        self.config_map = config_map
        self.created_at = created_at
        self.parsed = parsed
        self.in_force: Policy | None = None
        self.problems: dict[Reason, Finding] = {}
        self._told: dict[Reason, Finding] = {}

    def choose_version(self) -> None:
        """A broken edit, or one that the operator's config refuses, leaves the last good version in force."""
        latest, error = self.parsed.policy, self.parsed.error
        if latest is not None:
            error = str(PolicyError(self._services.reloader.refusals(latest, self.config_map.namespace)))
            if self._services.settings.dry_run:
                latest = latest.model_copy(update={"dry_run": True})
            # Even refused, a first version holds its targets, so that their status says what is wrong.
            if (
                not error or self.in_force is None or self._is_refused(self.in_force)
            ) and latest != self.in_force:
                self.in_force = latest
        if error and self.in_force is not None and self.in_force != latest:
            error += "; the last good version stays in force"
        self.set_problem(Reason.INVALID_POLICY, error)

    def _is_refused(self, policy: Policy) -> bool:
        return bool(self._services.reloader.refusals(policy, self.config_map.namespace))

    def set_problem(self, reason: Reason, message: str | None) -> None:
        if message:
            self.problems[reason] = Finding(reason, message)
            self.tell()
        elif reason in self.problems:
            del self.problems[reason]
            self._told.pop(reason, None)

    def tell(self) -> None:
        """An Event and a log line for each new problem. A standby tells them when it takes over."""
        services = self._services
        if not services.role.active:
            return
        for reason, problem in self.problems.items():
            if self._told.get(reason) != problem:
                self._told[reason] = problem
                names = {"namespace": self.config_map.namespace, "policy": self.name}
                services.log.warning("policy problem", **names, reason=reason.value, message=problem.message)
                services.events.record(self.config_map, "Warning", reason, f"{self.name}: {problem.message}")

"""The metrics of the process, of its policies and of its budgets."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric

from autoscaler import __version__
from autoscaler.telemetry.meters import Meters
from autoscaler.telemetry.reports import BudgetReport, PolicyReport

PREFIX = "batch_autoscaler"
ERROR_SOURCES = ("watch", "write", "query", "event", "lease", "config", "internal")
WRITE_OUTCOMES = ("applied", "conflict", "withdrawn", "failed")
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class _Registry(CollectorRegistry):
    """A registry without `_created` series, which the library can omit only for the whole process."""

    def collect(self) -> Iterator[Metric]:
        for family in super().collect():
            family.samples = [each for each in family.samples if each.name != f"{family.name}_created"]
            yield family


class Metrics:
    """The metrics of the process itself, as opposed to those of its targets."""

    def __init__(self) -> None:
        self.registry = _Registry()
        ProcessCollector(namespace=PREFIX, registry=self.registry)
        self._gauge("build_info", "The running version.", "version").labels(__version__).set(1)
        self.leader = self._gauge("leader", "1 while this process is the one that scales.")
        self.config_valid = self._gauge("config_valid", "0 while the operator's config file cannot be used.")
        self.paused = self._gauge("paused", "1 while the operator's config pauses that.", "direction")
        self.meters = Meters()
        self._gauge(
            "counting_since_timestamp_seconds", "From when this leader counts its targets' totals, or 0."
        ).set_function(lambda: self.meters.since or 0)
        self.failing_watches = self._gauge("failing_watches", "Watches that are not receiving changes.")
        self.controller_lag = self._gauge(
            "job_controller_lag_seconds",
            "How far the Job controller's view of pods is estimated to lag ours.",
        )
        self.errors = self._counter("errors", "Failures, by where they arose.", "source")
        self.writes = self._counter("writes", "Attempts to resize a target.", "outcome")
        self.kube_requests = self._counter("kube_requests", "Requests to the API server.", "verb", "code")
        self.query_requests = self._counter("query_requests", "Requests to Prometheus.", "source", "outcome")
        self.query_duration = self._histogram("query_duration_seconds", "Time of a request to Prometheus.")
        self.decision_duration = self._histogram("decision_duration_seconds", "Time to decide for one queue.")
        self.loop_lag = self._histogram("loop_lag_seconds", "Time from a change to the decision on it.")
        self.write_duration = self._histogram(
            "write_duration_seconds", "Time from a decision to its applied write, rate limiting included."
        )
        # A counter that first appears at 1 shows no increase.
        for source in ERROR_SOURCES:
            self.errors.labels(source)
        for outcome in WRITE_OUTCOMES:
            self.writes.labels(outcome)

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(name, description, labels, namespace=PREFIX, registry=self.registry)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(name, description, labels, namespace=PREFIX, registry=self.registry)

    def _histogram(self, name: str, description: str) -> Histogram:
        return Histogram(name, description, namespace=PREFIX, registry=self.registry, buckets=_SECONDS)


def policy_families(policies: Sequence[PolicyReport]) -> Iterator[Metric]:
    labels = ["target_namespace", "policy"]
    valid = GaugeMetricFamily(f"{PREFIX}_policy_valid", "0 if its latest text cannot be used.", labels=labels)
    targets = GaugeMetricFamily(f"{PREFIX}_policy_targets", "Targets that the policy holds.", labels=labels)
    problem = GaugeMetricFamily(
        f"{PREFIX}_policy_problem", "1 for each problem that the policy has.", labels=[*labels, "reason"]
    )
    for policy in policies:
        valid.add_metric((policy.namespace, policy.name), policy.valid)
        targets.add_metric((policy.namespace, policy.name), policy.targets)
        for finding in policy.problems:
            problem.add_metric((policy.namespace, policy.name, finding.reason.value), 1)
    yield from (valid, targets, problem)


def budget_families(budgets: Sequence[BudgetReport]) -> Iterator[Metric]:
    for field, description in (
        ("limit", "Units in the budget."),
        ("used", "Units that its targets hold, terminating pods included."),
        ("wanted", "Units that its targets would take without it."),
    ):
        family = GaugeMetricFamily(f"{PREFIX}_budget_{field}", description, labels=["budget"])
        for budget in budgets:
            family.add_metric((budget.name,), getattr(budget, field))
        yield family

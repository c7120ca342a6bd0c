"""API objects, cut down to the fields that an autoscaler reads. The rest is skipped while decoding."""

from datetime import datetime

import msgspec

CRASH_LOOP = "CrashLoopBackOff"


class Narrow(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """The base of every decoded type. JSON has no cycles, so the collector need not track it."""


class OwnerReference(Narrow, frozen=True):
    """An object that another belongs to."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Narrow, frozen=True):
    """An object's identity, labels and lifetime."""

    name: str
    uid: str
    resource_version: str
    namespace: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class KubeObject(Narrow, frozen=True):
    """Any object, of which only the metadata is read."""

    metadata: Metadata


class StatusCondition(Narrow, frozen=True):
    """One entry of an object's `status.conditions`."""

    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class HasConditions(Narrow, frozen=True):
    """A status with conditions."""

    conditions: tuple[StatusCondition, ...] = ()

    def condition(self, name: str) -> StatusCondition | None:
        for condition in self.conditions:
            if condition.type == name:
                return condition
        return None

    def is_true(self, name: str) -> bool:
        condition = self.condition(name)
        return condition is not None and condition.status == "True"


class MatchExpression(Narrow, frozen=True):
    """One term of a selector's `matchExpressions`."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Narrow, frozen=True):
    """A selector as manifests write it."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[MatchExpression, ...] = ()


class SchedulingGate(Narrow, frozen=True):
    """A hold on a pod: it is not scheduled while it has one."""

    name: str = ""


class PodSpec(Narrow, frozen=True):
    """Where a pod runs, and what keeps it from being scheduled."""

    node_name: str = ""
    scheduling_gates: tuple[SchedulingGate, ...] = ()

    def has_gate(self, name: str) -> bool:
        return any(gate.name == name for gate in self.scheduling_gates)


class Resources(Narrow, frozen=True):
    """What a container or a pod requests, as quantities. The API server fills in those that have a limit."""

    requests: dict[str, str] = {}


class Container(Narrow, frozen=True):
    """A container's spec."""

    resources: Resources = Resources()
    restart_policy: str = ""


class SizedPodSpec(PodSpec, frozen=True):
    """With what the pod takes of its node, which need not be read of a template."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: dict[str, str] = {}


class PodTemplate(Narrow, frozen=True):
    """What a Job makes its pods from."""

    spec: PodSpec = PodSpec()


class JobSpec(Narrow, frozen=True):
    """What a Job is asked to do."""

    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    managed_by: str | None = None
    manual_selector: bool = False
    selector: LabelSelector | None = None
    active_deadline_seconds: int | None = None
    pod_replacement_policy: str | None = None
    template: PodTemplate = PodTemplate()


class UncountedPods(Narrow, frozen=True):
    """UIDs of finished pods that the Job's counters do not include yet."""

    succeeded: tuple[str, ...] = ()


class JobStatus(HasConditions, frozen=True):
    """A Job's progress, as the Job controller last counted it."""

    active: int = 0
    ready: int | None = None
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
    uncounted_terminated_pods: UncountedPods = UncountedPods()
    start_time: datetime | None = None
    completion_time: datetime | None = None
    terminating: int = 0


class Job(KubeObject, frozen=True):
    """A batch/v1 Job."""

    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class Running(Narrow, frozen=True):
    """The state of a container that has started."""

    started_at: datetime | None = None


class Terminated(Narrow, frozen=True):
    """The state of a container that has ended."""

    started_at: datetime | None = None
    finished_at: datetime | None = None
    exit_code: int = 0


class Waiting(Narrow, frozen=True):
    """The state of a container that has yet to start, or to start again."""

    reason: str = ""


class ContainerState(Narrow, frozen=True):
    """A container's state."""

    waiting: Waiting | None = None
    running: Running | None = None
    terminated: Terminated | None = None


class ContainerStatus(Narrow, frozen=True):
    """One container's part of a pod's status."""

    name: str = ""
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()
    restart_count: int = 0


class PodStatus(HasConditions, frozen=True):
    """A pod's progress, as its kubelet last reported it."""

    phase: str = "Pending"
    reason: str = ""
    start_time: datetime | None = None
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def trouble(self) -> str | None:
        """Why a container cannot start, such as ImagePullBackOff."""
        for each in self.init_container_statuses + self.container_statuses:
            waiting = each.state.waiting
            if waiting and waiting.reason not in ("", "ContainerCreating", "PodInitializing"):
                return waiting.reason
            # A kubelet may show the last exit for much of a back-off.
            if each.restart_count and (end := each.state.terminated) and end.exit_code:
                return CRASH_LOOP
        return None

    @property
    def runs_a_container(self) -> bool:
        return any(each.state.running for each in self.container_statuses)

    @property
    def started_at(self) -> datetime | None:
        """When the first container started."""
        runs = (each.state.running or each.state.terminated for each in self.container_statuses)
        return min((run.started_at for run in runs if run and run.started_at), default=None)

    @property
    def finished_at(self) -> datetime | None:
        """When the last container ended, once all have."""
        ends = [each.state.terminated for each in self.container_statuses]
        if not all(ends):
            return None
        return max((end.finished_at for end in ends if end and end.finished_at), default=None)


class Pod(KubeObject, frozen=True):
    """A v1 Pod."""

    spec: SizedPodSpec = SizedPodSpec()
    status: PodStatus = PodStatus()


class Ordinals(Narrow, frozen=True):
    """How a StatefulSet numbers its pods."""

    start: int = 0


class StatefulSetSpec(Narrow, frozen=True):
    """What `/scale` does not show of a StatefulSet."""

    ordinals: Ordinals = Ordinals()


class StatefulSet(KubeObject, frozen=True):
    """A StatefulSet."""

    spec: StatefulSetSpec = StatefulSetSpec()


class ConfigMap(KubeObject, frozen=True):
    """A v1 ConfigMap."""

    data: dict[str, str] = {}


class ScaleTargetRef(Narrow, frozen=True):
    """The object that an HPA scales."""

    api_version: str = ""
    kind: str = ""
    name: str = ""


class HpaSpec(Narrow, frozen=True):
    """An HPA's spec, of which only the target is read."""

    scale_target_ref: ScaleTargetRef = ScaleTargetRef()


class Hpa(KubeObject, frozen=True):
    """A HorizontalPodAutoscaler of any version."""

    spec: HpaSpec = HpaSpec()


class LeaseSpec(Narrow, frozen=True):
    """Who holds a Lease, and for how long."""

    holder_identity: str = ""
    lease_duration_seconds: int | None = None
    renew_time: datetime | None = None
    lease_transitions: int = 0


class Lease(KubeObject, frozen=True):
    """A coordination.k8s.io/v1 Lease."""

    spec: LeaseSpec = LeaseSpec()


def is_older(version: str, other: str) -> bool:
    """Of two resource versions of one kind. False if they are not numbers."""
    return version.isdecimal() and other.isdecimal() and int(version) < int(other)


def selector_string(selector: LabelSelector) -> str:
    """The selector in kubectl's syntax. An empty selector gives "", which matches everything."""
    terms = [f"{key}={value}" for key, value in sorted(selector.match_labels.items())]
    for requirement in selector.match_expressions:
        key, values = requirement.key, ",".join(sorted(requirement.values))
        forms = {
            "In": f"{key} in ({values})",
            "NotIn": f"{key} notin ({values})",
            "Exists": key,
            "DoesNotExist": f"!{key}",
        }
        if requirement.operator not in forms:
            raise ValueError(f"unknown selector operator {requirement.operator!r}")
        terms.append(forms[requirement.operator])
    return ",".join(terms)

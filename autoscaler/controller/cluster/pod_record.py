"""The little that is kept of a pod."""

import sys
from collections.abc import Callable, Mapping
from datetime import datetime

from autoscaler import kube
from autoscaler.controller.cluster.pod_requests import requests_of
from autoscaler.core.model.workers import ContainerExit, PodFacts, PodStage
from autoscaler.core.ways.gated.model import GATE
from autoscaler.kube.model.objects import CRASH_LOOP, StatusCondition

TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
# The deletion cost that steers a ReplicaSet to an idle pod. Its oddness tells it from a user's own.
IDLE_COST = -2_147_483_000
# A kubelet's reasons for ending a pod to relieve its node. Before 1.26 they come without a condition.
_KUBELET_EVICTIONS = ("Evicted", "Preempting", "Shutdown", "NodeShutdown", "Terminated")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class PodRecord(PodFacts, frozen=True, gc=False, kw_only=True):
    """One pod, which may have ended, with its times on our own monotonic clock."""

    gated: bool  # By our gate.
    held: bool  # By another's.
    second: int  # Of its creation, by the API server.
    ended_at: float | None
    succeeded: bool
    terminating: bool
    tracked: bool  # It has the finalizer that the Job controller removes when it has dealt with a pod.
    released_at: float | None  # When we saw that finalizer go.
    disruption: str | None  # Why the cluster is about to end it, or has.
    disrupted_at: float | None
    restarts: int
    last_exit_failed: bool  # Of a container that was restarted.
    marked_idle: bool
    labels: Mapping[str, str] | None

    @property
    def ready(self) -> bool:
        return self.stage is PodStage.READY and self.ended_at is None and not self.terminating

    @property
    def evicted(self) -> bool:
        has_failed = self.ended_at is not None and not self.succeeded
        return self.disruption is not None and (self.terminating or has_failed)


def record_of(
    pod: kube.Pod, old: PodRecord | None, now: float, wall_offset: float, *, live: bool, labels: bool
) -> PodRecord:
    """`live` changes are dated by our own clock: the pod's times are coarse and from other machines."""
    metadata, status = pod.metadata, pod.status

    def when(known: float | None, stated: datetime | None) -> float:
        if known is not None:
            return known
        return now if live or stated is None else min(stated.timestamp() - wall_offset, now)

    ended = status.phase in ("Succeeded", "Failed")
    if status.phase == "Pending":
        stage = PodStage.STARTING if pod.spec.node_name else PodStage.UNSCHEDULED
    else:
        stage = PodStage.READY if status.is_true("Ready") else PodStage.RUNNING
    ended_at = when(old.ended_at if old else None, status.finished_at) if ended else None
    running_since = old.running_since if old else None
    if running_since is None and ended_at is not None:
        # Never seen running: it was brief, or it ran before we looked.
        began, finished = status.started_at, status.finished_at
        running_since = ended_at - (finished - began).total_seconds() if began and finished else None
    elif running_since is None and status.phase != "Pending":
        running_since = when(None, status.started_at or status.start_time)
    scheduled = status.condition("PodScheduled") if stage is PodStage.UNSCHEDULED else None
    owner, created = metadata.controller, metadata.creation_timestamp
    gated = pod.spec.has_gate(GATE)
    held = len(pod.spec.scheduling_gates) > gated
    is_let_through = old is not None and (old.gated or old.held) and not (gated or held)
    tracked = TRACKING_FINALIZER in metadata.finalizers
    released_at = None if old is None or tracked else now if old.tracked else old.released_at
    trouble, restarted_at = status.trouble, old.restarted_at if old else None
    if old is not None and old.trouble == CRASH_LOOP and trouble is None:
        restarted_at = now
    bound_at, placed_at = None, old.placed_at if old else None
    if placed_at is None and stage is not PodStage.UNSCHEDULED:
        bound = status.condition("PodScheduled")
        placed_at = when(None, (bound and bound.last_transition_time) or created)
    if stage is PodStage.STARTING and not any(each.state.running for each in status.init_container_statuses):
        bound = status.condition("PodScheduled")
        bound_at = when(old.bound_at if old else None, (bound and bound.last_transition_time) or created)
    gone_by = old.gone_by if old else None
    if gone_by is None and metadata.deletion_timestamp is not None:
        gone_by = metadata.deletion_timestamp.timestamp() - wall_offset
    disruption, disrupted_at = _disruption(pod), None
    if disruption is not None:
        disrupted_at = when(old.disrupted_at if old else None, disruption.last_transition_time)
    restarts = sum([each.restart_count for each in status.container_statuses])
    return PodRecord(
        name=metadata.name,
        owner=sys.intern(owner.uid) if owner else "",
        stage=stage,
        gated=gated,
        held=held,
        second=old.second if old else int(created.timestamp()) if created else 0,
        created_at=now if is_let_through else when(old.created_at if old else None, created),
        running_since=running_since,
        ended_at=ended_at,
        succeeded=status.phase == "Succeeded",
        terminating=metadata.deletion_timestamp is not None,
        unschedulable=scheduled is not None
        and scheduled.status == "False"
        and scheduled.reason != "SchedulingGated",
        trouble=trouble,
        crashed=trouble is not None and stage is PodStage.RUNNING and not status.runs_a_container,
        restarted_at=restarted_at,
        bound_at=bound_at,
        refusal=(status.reason or None) if stage is PodStage.STARTING else None,
        exit=None if ended else _container_exit(pod, old.exit if old else None, when),
        gone_by=gone_by,
        tracked=tracked,
        released_at=released_at,
        disruption=None if disruption is None else disruption.reason or disruption.type,
        disrupted_at=disrupted_at,
        restarts=restarts,
        last_exit_failed=restarts > 0
        and any((end := each.last_state.terminated) and end.exit_code for each in status.container_statuses),
        placed_at=placed_at,
        was_ready=stage is PodStage.READY or (old is not None and old.was_ready),
        requests=requests_of(pod.spec),
        marked_idle=metadata.annotations.get(kube.DELETION_COST) == str(IDLE_COST),
        labels={sys.intern(k): sys.intern(v) for k, v in metadata.labels.items()} if labels else None,
    )


def _disruption(pod: kube.Pod) -> StatusCondition | None:
    status = pod.status
    if (condition := status.condition("DisruptionTarget")) is not None and condition.status == "True":
        return condition
    if status.phase == "Failed" and status.reason in _KUBELET_EVICTIONS:
        return StatusCondition(
            reason=status.reason, last_transition_time=status.finished_at or status.start_time
        )
    return None


def _container_exit(
    pod: kube.Pod, known: ContainerExit | None, when: Callable[[float | None, datetime | None], float]
) -> ContainerExit | None:
    """Any container may be the worker, unless the pod names its default one."""
    containers, default = pod.status.container_statuses, pod.metadata.annotations.get(_DEFAULT_CONTAINER)
    survivor = next((each.name for each in containers if each.state.running), None)
    for each in containers if survivor is not None else ():
        if (end := each.state.terminated) and default in (None, each.name):
            at = when(known.at if known else None, end.finished_at)
            return ContainerExit(at, each.name, not end.exit_code, survivor or "")
    return None

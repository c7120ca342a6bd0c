"""From a Job as the API server gives it to the facts that the core decides on."""

from collections.abc import Mapping
from datetime import datetime

from autoscaler import kube
from autoscaler.core.model.observation import JobFacts, JobPhase
from autoscaler.core.ways.gated.model import GATE
from autoscaler.core.ways.gated_on_demand.label import LABEL, LENT_UNTIL

_BUILT_IN_CONTROLLER = "kubernetes.io/job-controller"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
_KUEUE_ELASTIC = "kueue.x-k8s.io/elastic-job"


def facts_of(job: kube.Job) -> JobFacts:
    spec, status = job.spec, job.status
    ending = next(
        (c for c in status.conditions if c.type in ("Complete", "Failed") and c.status == "True"), None
    )
    if ending is not None:
        phase = JobPhase.FINISHED
    elif status.is_true("SuccessCriteriaMet") or status.is_true("FailureTarget"):
        phase = JobPhase.FINISHING
    else:
        phase = JobPhase.SUSPENDED if spec.suspend else JobPhase.RUNNING
    finished = status.completion_time or (ending.last_transition_time if ending else None)
    return JobFacts(
        completions=spec.completions,
        succeeded=status.succeeded + len(status.uncounted_terminated_pods.succeeded),
        failed_indexes=count_indexes(status.failed_indexes),
        active=status.active,
        indexed=spec.completion_mode == "Indexed",
        phase=phase,
        started_at=status.start_time.timestamp() if status.start_time else None,
        finished_at=finished.timestamp() if finished else None,
        active_deadline=spec.active_deadline_seconds,
        from_cron=cron_job_of(job) is not None,
        replaces_terminating=spec.pod_replacement_policy != "Failed",
        manager=_manager(job),
        ready=status.ready or 0,
        quota_queue=job.metadata.labels.get(KUEUE_QUEUE, "") if _has_gate(job, _KUEUE_ELASTIC) else None,
        has_failed=ending is not None and ending.type == "Failed",
    )


def is_gated(job: kube.Job) -> bool:
    return _has_gate(job, GATE)


def is_labelled(labels: Mapping[str, str]) -> bool:
    return labels.get(LABEL) == "true"


def why_ungateable(job: kube.Job) -> str | None:
    """Why the admission policy would not gate its pods."""
    if job.spec.template.spec.node_name:
        return "a pod with nodeName can have no gate"
    return "the Job has a manual selector" if job.spec.manual_selector else None


def lent_until(metadata: kube.Metadata) -> float | None:
    try:
        return datetime.fromisoformat(metadata.annotations[LENT_UNTIL]).timestamp()
    except (KeyError, ValueError, OverflowError):
        return None


def cron_job_of(job: kube.Job) -> str | None:
    owner = job.metadata.controller
    is_cron = owner is not None and owner.kind == "CronJob" and owner.api_version.startswith("batch/")
    return owner.name if owner is not None and is_cron else None


def count_indexes(intervals: str) -> int:
    """Counts a list such as "1,3-5"."""
    count = 0
    for interval in filter(None, intervals.split(",")):
        first, _, last = interval.partition("-")
        if first.isdecimal() and (last or first).isdecimal():
            count += int(last or first) - int(first) + 1
    return count


def _manager(job: kube.Job) -> str | None:
    if job.spec.managed_by not in (None, _BUILT_IN_CONTROLLER):
        return job.spec.managed_by
    metadata, owner = job.metadata, job.metadata.controller
    if owner is not None and owner.kind == "JobSet" and owner.api_version.startswith("jobset.x-k8s.io/"):
        return "JobSet"
    queued = KUEUE_QUEUE in metadata.labels or KUEUE_QUEUE in metadata.annotations
    # The annotation of the same name only asks. Kueue adds its gate if its elastic feature is on.
    return "Kueue" if queued and not _has_gate(job, _KUEUE_ELASTIC) else None


def _has_gate(job: kube.Job, name: str) -> bool:
    return job.spec.template.spec.has_gate(name)

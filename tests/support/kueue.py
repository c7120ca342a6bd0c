"""A stand-in for Kueue, which counts its quota in pods.

It admits a suspended Job whose queue it knows, admits an elastic Job's growth whole or not at all, and
releases that many of its pods, lowest names first. It evicts a Job whose pods stay short of Ready, and like
Kueue it does not look at them again while growth waits. `queued` and `elastic` do the part of its webhook.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from autoscaler.sandbox.background import Background
from tests.support.api import Api, ApiError

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
ELASTIC = "kueue.x-k8s.io/elastic-job"
_LOOK_EVERY = 0.1


def queued(job, queue):
    """A Job or a `jobTemplate`, as Kueue's webhook leaves it."""
    job.setdefault("metadata", {}).setdefault("labels", {})[QUEUE_LABEL] = queue
    job["spec"]["suspend"] = True
    return job


def elastic(job, queue):
    queued(job, queue)["metadata"].setdefault("annotations", {})[ELASTIC] = "true"
    job["spec"]["template"]["spec"].setdefault("schedulingGates", []).append({"name": ELASTIC})
    return job


@dataclass
class _Admission:
    queue: str
    pods: int
    unready_since: float | None


class Kueue(Background):
    """For the Jobs of one namespace. `ready_timeout` is that of `waitForPodsReady`."""

    def __init__(self, sandbox, namespace, ready_timeout):
        self._api = Api(sandbox, namespace)
        self._ready_timeout = ready_timeout
        self._quotas = {}
        self._admitted = {}
        self._evicted = []
        self._to_evict = set()

    def set_quota(self, queue, pods):
        self._quotas[queue] = pods

    def preempt(self, job):
        self._to_evict.add(job)

    def timed_out(self):
        """The Jobs that were evicted because their pods were not Ready."""
        return list(self._evicted)

    async def _start(self):
        self._task = asyncio.create_task(self._run())

    async def _stop(self):
        self._task.cancel()
        with self._api, contextlib.suppress(asyncio.CancelledError):
            await self._task

    async def _run(self):
        while True:
            jobs = self._api.list("jobs", labelSelector=QUEUE_LABEL)
            jobs = {job["metadata"]["name"]: job for job in jobs if not _is_over(job)}
            self._admitted = {name: each for name, each in self._admitted.items() if name in jobs}
            for name, job in jobs.items():
                try:
                    self._attend_to(name, job)
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise
            await asyncio.sleep(_LOOK_EVERY)

    def _attend_to(self, name, job):
        spec, status, queue = job["spec"], job["status"], job["metadata"]["labels"][QUEUE_LABEL]
        size = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
        admission, now = self._admitted.get(name), time.monotonic()
        if admission is None or size > admission.pods:
            used = sum(
                each.pods for each in self._admitted.values() if each.queue == queue and each is not admission
            )
            is_stopping = spec["suspend"] and status.get("active")
            if size + used <= self._quotas.get(queue, -1) and not is_stopping:
                admission = self._admitted[name] = _Admission(queue, size, now)
        if admission is None:
            return
        if size <= admission.pods:
            admission.pods = size
            is_ready = status.get("ready", 0) + status.get("succeeded", 0) >= size
            admission.unready_since = None if is_ready else admission.unready_since or now
        is_late = now - (admission.unready_since or now) > self._ready_timeout
        if is_late or name in self._to_evict:
            if size <= admission.pods:  # While growth waits, Kueue 0.19.2 only takes the quota away.
                self._api.patch(f"jobs/{name}", {"spec": {"suspend": True}})
            self._evicted += [name] * is_late
            self._to_evict.discard(name)
            del self._admitted[name]
        elif spec["suspend"]:
            self._api.patch(f"jobs/{name}", {"spec": {"suspend": False}})
        elif ELASTIC in job["metadata"].get("annotations", {}):
            self._release(name, admission.pods)

    def _release(self, job, most):
        pods = self._api.list("pods", labelSelector=f"batch.kubernetes.io/job-name={job}")
        pods = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
        held = [
            pod["metadata"]["name"]
            for pod in pods
            if {"name": ELASTIC} in pod["spec"].get("schedulingGates", ())
        ]
        without_gate = {"spec": {"schedulingGates": [{"name": ELASTIC, "$patch": "delete"}]}}
        for name in sorted(held)[: max(most - (len(pods) - len(held)), 0)]:
            self._api.patch(f"pods/{name}", without_gate, "application/strategic-merge-patch+json")


def _is_over(job):
    conditions = job["status"].get("conditions", ())
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)

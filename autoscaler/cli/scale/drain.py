"""Holding a Job's new pods at the gate until it can shrink without a loss."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from autoscaler.cli.scale.census import Census, why_inert
from autoscaler.controller.actions.ungating import can_gate, ungate
from autoscaler.controller.cluster.pod_record import PodRecord, record_of
from autoscaler.controller.cluster.pod_set import PodSet
from autoscaler.controller.kinds.job_facts import facts_of, is_gated, why_ungateable
from autoscaler.controller.runtime.clock import Clock
from autoscaler.core.ways.gated_on_demand.by_hand import can_lower
from autoscaler.core.ways.gated_on_demand.label import LABEL, LENT_UNTIL, TAKES_EFFECT_WITHIN
from autoscaler.kube import PODS, JobResizer, KubeClient, ObjectRef, Pod, Size, Transient

# If we are killed, a controller takes the label off after this long.
_CLAIM_FOR = 60.0
_SHORTEST_POLL = 0.25


class NoGateError(Exception):
    """A pod has come without the gate."""


async def can_drain(client: KubeClient, job: ObjectRef, size: Size, census: Census) -> bool:
    if size.job is None or is_gated(size.job) or why_ungateable(size.job) or facts_of(size.job).manager:
        return False
    return census.from_pods and await can_gate(client, (job.namespace,))


class Drain:
    """One Job, from labelling it to letting its pods through."""

    def __init__(self, client: KubeClient, job: ObjectRef) -> None:
        self._client, self._job, self._resizer = client, job, JobResizer(client)
        self._pods, self._records = PodSet(), dict[str, PodRecord]()
        self._labelled_at = self._claimed_at = self._changed_at = 0.0
        self._counts: tuple[int, ...] = ()
        self.started = 0

    @contextlib.asynccontextmanager
    async def labelled(self) -> AsyncIterator[None]:
        try:
            await self._claim()
            self._labelled_at = time.monotonic()
            yield
        finally:
            await ungate(self._client, Clock(), self._job, lent=True)

    async def until_safe(self, replicas: int, *, waits_for_work: bool) -> Size:
        """The Job as it was when it could be lowered or, unless `waits_for_work`, had too many pods."""
        while True:
            began = time.monotonic()
            with contextlib.suppress(Transient):
                if began > self._claimed_at + _CLAIM_FOR / 3:
                    await self._claim()
                size = await self._resizer.read(self._job)
                await self._follow_pods(size)
                if self._is_safe(size, replicas) or (self.started > replicas and not waits_for_work):
                    return size
            await asyncio.sleep(max(_SHORTEST_POLL, 4 * (time.monotonic() - began)))

    async def _claim(self) -> None:
        until = datetime.fromtimestamp(time.time() + _CLAIM_FOR, UTC).isoformat(timespec="seconds")
        await self._resizer.label(self._job, {LABEL: "true"}, {LENT_UNTIL: until})
        self._claimed_at = time.monotonic()

    async def _follow_pods(self, size: Size) -> None:
        listed = await self._client.list_all(PODS, Pod, self._job.namespace, label_selector=size.selector)
        now, before, self._records = time.monotonic(), self._records, {}
        for pod in listed:
            uid, old = pod.metadata.uid, before.pop(pod.metadata.uid, None)
            new = record_of(pod, old, now, time.time() - now, live=False, labels=False)
            if new.owner == size.uid:
                self._records[uid] = new
                if new != old:
                    self._pods.update(uid, old, new, now)
        for uid in before:
            self._pods.remove(uid, now)
        if self._pods.ungated_at > max(self._labelled_at + TAKES_EFFECT_WITHIN, self._pods.gated_at):
            raise NoGateError

    def _is_safe(self, size: Size, replicas: int) -> bool:
        assert size.job is not None
        now, job, gates = time.monotonic(), facts_of(size.job), self._pods.gates()
        workers = self._pods.observe(now, known=True, lag=0)
        self.started = workers.started
        if (counts := (gates.counted, workers.started, job.succeeded, job.active)) != self._counts:
            self._counts, self._changed_at = counts, now
        census = Census(workers.active, workers.started, workers.ready, workers.uncounted_successes)
        return why_inert(size, census) is not None or can_lower(
            job,
            gates,
            started=self.started,
            size=size.replicas,
            to=replicas,
            still_for=now - self._changed_at,
        )

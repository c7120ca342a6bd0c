"""Giving back the Jobs that have our label, or pods behind its gate, and no policy."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from autoscaler import kube
from autoscaler.controller.actions.ungating import can_gate, ungate
from autoscaler.controller.cluster.informer import Informer
from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.kinds.job import JobWorkload
from autoscaler.controller.kinds.job_facts import lent_until
from autoscaler.controller.reconcile.reporting import EventReason
from autoscaler.controller.runtime.services import Services
from autoscaler.core.ways.gated_on_demand.label import LABEL
from autoscaler.kube import JOBS, KubeError, KubeObject, NotFound, ObjectRef, WriteRefused

# Time for a policy that has just been read to find its Jobs.
_CLAIMED_WITHIN = 5.0
_LOOK_EVERY = 1.0
_RETRY_AFTER = 10.0
# Of the 30 s that a pod has to stop.
_STOP_WITHIN = 15.0


class _Labelled(NamedTuple):
    """A Job with the label."""

    ref: ObjectRef
    lent_until: float  # Wall.


class StrayGates:
    """The finder of such Jobs. A watch shows those that lost their policy while we were down."""

    def __init__(self, services: Services) -> None:
        self.held: set[str] = set()  # The UIDs of the targets that have a policy.
        self._services = services
        self._labelled: dict[str, _Labelled] = {}
        self._due: dict[ObjectRef, float] = {}
        self._timer = services.timer(self._sweep)

    async def run(self, on_known: Callable[[], None]) -> None:
        services, settings = self._services, self._services.settings
        if services.auto_gate.is_on is None:
            retrying = AsyncRetrying(
                retry=retry_if_exception_type(kube.Transient), wait=wait_random_exponential(0.1, 1)
            )
            services.auto_gate.is_on = await retrying(can_gate, services.client, settings.watch_namespaces)
            on_known()
        for scope in (settings.watch_namespaces or (None,)) if services.auto_gate.is_on else ():
            Informer(
                services,
                JOBS,
                KubeObject,
                scope,
                selector=f"{LABEL}=true",
                on_change=self._changed,
                on_delete=lambda uid, _: self._forget(uid),
                known_uids=partial(self._uids_in, scope),
                on_health=lambda: None,
            )

    def let_go(self, workload: Workload) -> None:
        self.held.discard(workload.ref.uid)
        if isinstance(workload, JobWorkload) and workload.may_hold_gates and workload.is_readable:
            self._due[workload.ref] = -math.inf
            self._timer.set(self._services.clock.now())

    def labelled_and_held(self) -> list[ObjectRef]:
        ours = (job.ref for uid, job in self._labelled.items() if uid in self.held)
        return [] if self._services.settings.dry_run else [ref for ref in ours if not self._is_lent(ref)]

    async def let_go_of_all(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_WITHIN):
                await asyncio.gather(*(self._ungate(ref, lambda: True) for ref in self.labelled_and_held()))

    def _uids_in(self, scope: str | None) -> list[str]:
        return [uid for uid, job in self._labelled.items() if scope in (None, job.ref.namespace)]

    def _changed(self, job: KubeObject) -> None:
        metadata = job.metadata
        ref = ObjectRef(JOBS, metadata.namespace, metadata.name, metadata.uid)
        self._labelled[ref.uid] = _Labelled(ref, lent_until(metadata) or -math.inf)
        self._timer.set(self._services.clock.now() + _LOOK_EVERY)

    def _forget(self, uid: str) -> None:
        self._labelled.pop(uid, None)

    def _is_lent(self, ref: ObjectRef) -> bool:
        job, clock = self._labelled.get(ref.uid), self._services.clock
        return job is not None and job.lent_until > clock.now() + clock.wall_offset()

    def _is_stray(self, ref: ObjectRef) -> bool:
        services = self._services
        is_free = ref.uid not in self.held and not self._is_lent(ref)
        return is_free and services.role.active and not services.settings.dry_run

    def _sweep(self) -> None:
        services, now = self._services, self._services.clock.now()
        if not services.settings.policy_selector:  # With one, it may be another installation's.
            for job in self._labelled.values():
                self._due.setdefault(job.ref, now + _CLAIMED_WITHIN)
        self._due = {ref: at for ref, at in self._due.items() if at == math.inf or self._is_stray(ref)}
        for ref in [ref for ref, at in self._due.items() if at <= now]:
            self._due[ref] = math.inf
            services.chores.spawn(self._give_back(ref), "ungate")
        if self._labelled or self._due:
            self._timer.set(now + _LOOK_EVERY)

    async def _give_back(self, ref: ObjectRef) -> None:
        if await self._ungate(ref, lambda: self._is_stray(ref)):
            del self._due[ref]
        else:
            self._due[ref] = self._services.clock.now() + _RETRY_AFTER

    async def _ungate(self, ref: ObjectRef, guard: kube.Guard) -> bool:
        """Returns whether nothing is left to do."""
        services, names = self._services, {"namespace": ref.namespace, "name": ref.name}
        try:
            opened = await ungate(services.client, services.clock, ref, guard)
        except (NotFound, WriteRefused):
            return True
        except KubeError as error:
            services.metrics.errors.labels("write").inc()
            services.log.warning("ungating failed", **names, error=str(error))
            message = f"its pods may wait at the gate, and no policy holds it: {error}"
            services.events.record(ref, "Warning", EventReason.LEFT_GATED, message)
            return False
        services.log.info("ungated", **names, pods=opened)
        return True

"""One change of size by hand."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field, replace
from typing import Self

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from autoscaler.cli.scale.census import Census, reachable, take_census, why_inert
from autoscaler.cli.scale.drain import Drain, NoGateError, can_drain
from autoscaler.cli.scale.owner import OwnerCheck
from autoscaler.cli.text import warn
from autoscaler.controller.kinds.job_facts import facts_of, is_gated, lent_until
from autoscaler.core.ways.gated.model import GATE
from autoscaler.kube import (
    CRON_JOBS,
    JOBS,
    Conflict,
    Discovery,
    JobResizer,
    KubeClient,
    NotScalable,
    ObjectRef,
    Resizer,
    ScaleClient,
    ScaleResizer,
    Size,
    Transient,
)

CONFLICT_ATTEMPTS = 12
_FIRST_POLL, _SLOWEST_POLL = 0.1, 2.0
# Without --timeout, for the Job controller to make the pods that it was asked for.
_SETTLES_WITHIN = 30.0


class ScaleError(Exception):
    """A change that was refused or failed. The message says why, and what to do."""


class ManagedError(ScaleError):
    """A refusal because a policy manages the target."""

    def __init__(self, policy: str, doubts: list[str]) -> None:
        super().__init__(f"policy {policy} manages it, and would undo the change")
        self.doubts = doubts


@dataclass(frozen=True)
class Order:
    """The size that the user asks for, and on what conditions."""

    replicas: int
    current_replicas: int | None = None
    resource_version: str | None = None
    force: bool = False
    timeout: float | None = None  # How long started pods may take to finish.


@dataclass
class Change:
    """A change that was made, and what the user should know about it."""

    previous: int
    size: Size
    warnings: list[str] = field(default_factory=list)


class ManualScaler:
    """The maker of one change to one target, with its checks and its wait."""

    def __init__(self, client: KubeClient, discovery: Discovery, target: ObjectRef) -> None:
        self._client = client
        self._discovery = discovery
        self.target = target
        self._resizer: Resizer = (
            JobResizer(client) if target.resource == JOBS else ScaleResizer(ScaleClient(client, discovery))
        )

    @classmethod
    async def find(cls, client: KubeClient, kind: str, namespace: str, name: str) -> Self:
        discovery = Discovery(client)
        resource = await discovery.resolve_kind(kind)
        if (resource.group, resource.plural) == (CRON_JOBS.group, CRON_JOBS.plural):
            raise NotScalable("a CronJob has no size: scale one of its Jobs, as job/NAME")
        if not resource.namespaced:
            raise NotScalable(f"{resource} belong to no namespace, and only kinds that do can be scaled")
        return cls(client, discovery, ObjectRef(resource, namespace, name))

    async def scale(self, order: Order) -> Change:
        owner = OwnerCheck(self._client, self._discovery, self.target)
        first = await self._resizer.read(self.target)
        policy = await owner.managing_policy(first.job)
        if policy is not None and not order.force:
            raise ManagedError(policy, owner.doubts)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Conflict),
            wait=wait_random_exponential(0.02, 0.5),
            stop=stop_after_attempt(CONFLICT_ATTEMPTS),
            reraise=True,
        )
        try:
            change: Change = await retrying(self._attempt, order, first.uid)
        except Conflict:
            raise ScaleError(f"it changed under each of {CONFLICT_ATTEMPTS} attempts; try again") from None
        change.warnings += owner.doubts
        if policy is not None:
            change.warnings.append(f"policy {policy} manages it, and will undo this change")
        return change

    async def _attempt(self, order: Order, uid: str) -> Change:
        """After a conflict, every check is made again."""
        size = await self._read(uid)
        if order.resource_version not in (None, size.resource_version):
            raise ScaleError(f"its resource version is {size.resource_version}, not {order.resource_version}")
        if order.current_replicas not in (None, size.replicas):
            raise ScaleError(f"its size is {size.replicas}, not {order.current_replicas}")
        warnings = []
        inert = None
        if size.job is not None:
            census = await take_census(self._client, self.target.namespace, size)
            inert = why_inert(size, census)
            if not inert and order.replicas < reachable(size):
                drains = not order.force and await can_drain(self._client, self.target, size, census)
                if drains and (order.timeout or census.started <= order.replicas):
                    if (written := await self._drain(order, size)) is not None:
                        return Change(size.replicas, written, _caveats(written))
                    size = await self._read(uid)
                    census, drains = await take_census(self._client, self.target.namespace, size), False
                if order.replicas < census.started:
                    warnings.append(_permit_removal(order, census, could_drain=drains))
            elif not inert and order.replicas < min(size.replicas, census.started):
                warnings.append(_permit_removal(order, census, could_drain=False))
        written = size if size.replicas == order.replicas else await self._write(order.replicas, size)
        return Change(size.replicas, written, [inert] if inert else warnings + _caveats(written))

    async def _drain(self, order: Order, first: Size) -> Size | None:
        """None if the gate did not get it to that size."""
        assert first.job is not None
        if (lent_until(first.job.metadata) or 0) > time.time():
            raise ScaleError(
                "another scale command is draining it; if that was killed, run batch-autoscaler ungate"
            )
        drain, waits = Drain(self._client, replace(self.target, uid=first.uid)), bool(order.timeout)
        try:
            async with drain.labelled(), asyncio.timeout(order.timeout or _SETTLES_WITHIN):
                while True:
                    size = await drain.until_safe(order.replicas, waits_for_work=waits)
                    if size.replicas != first.replicas:
                        raise ScaleError(f"another writer has set its size to {size.replicas}")
                    if drain.started > order.replicas:
                        return None
                    with contextlib.suppress(Conflict):
                        return await self._write(order.replicas, size)
        except NoGateError:
            warn("its pods came without the gate: is the chart's autoGate policy installed?")
        except TimeoutError:
            if waits:
                state = f"after {order.timeout:g}s, {drain.started} started pods have yet to finish"
                raise ScaleError(f"{state}, so its size is still {first.replicas}") from None
        return None

    async def _write(self, replicas: int, size: Size) -> Size:
        try:
            return await self._resizer.resize(self.target, replicas, resource_version=size.resource_version)
        except Transient as error:
            raise ScaleError(f"the change may or may not have been made: {error}") from None

    async def _read(self, uid: str) -> Size:
        size = await self._resizer.read(self.target)
        if size.uid != uid:
            raise ScaleError("it was deleted and created again meanwhile")
        return size

    async def wait(self, written: Size, timeout: float, since: float) -> int:
        """Until as many pods are ready as it can run, and no more are left. Returns how many are ready."""
        state, pause = "the API server has not answered", _FIRST_POLL
        try:
            async with asyncio.timeout(max(since + timeout - time.monotonic(), min(timeout, _SLOWEST_POLL))):
                while True:
                    try:
                        size = await self._read(written.uid)
                        census = await take_census(self._client, self.target.namespace, size)
                    except Transient as error:
                        state = str(error)
                    else:
                        if _has_settled(size, census, written.replicas):
                            return census.ready
                        state = _progress(size, census)
                    await asyncio.sleep(pause)
                    pause = min(pause * 1.3, _SLOWEST_POLL)
        except TimeoutError:
            raise ScaleError(
                f"its size is set to {written.replicas}, but after {timeout:g}s {state}"
            ) from None


def _progress(size: Size, census: Census) -> str:
    gated = f"; {census.gated} wait for the controller to open their gate" if census.gated else ""
    return f"{census.ready} of {reachable(size)} pods are ready, and {census.active} exist{gated}"


def _has_settled(size: Size, census: Census, replicas: int) -> bool:
    if size.job is not None and (
        size.job.status.is_true("Failed") or size.job.status.is_true("FailureTarget")
    ):
        raise ScaleError("the Job has failed")
    if why_inert(size, census):
        return True
    if size.replicas != replicas:
        raise ScaleError(f"another writer has set its size to {size.replicas}")
    # A pod that has just succeeded was ready, and at the Job's tail none will replace it.
    return census.ready + census.uncounted >= reachable(size) and census.active <= replicas


def _permit_removal(order: Order, census: Census, *, could_drain: bool) -> str:
    count = census.started - order.replicas
    pods = f"{count} started pod{'s' * (count > 1)}" if census.from_pods else f"up to {count} started pods"
    if order.force:
        return f"this kills {pods}; the Job counts no completion for a killed pod"
    remedy = "With --timeout, this shrinks it" if could_drain else "A policy shrinks a Job"
    raise ScaleError(
        f"that would kill {pods}, and the Job counts no completion for a killed pod.\n"
        f"The lowest safe size now is {census.started}. {remedy} as its pods finish; --force kills them."
    )


def _caveats(size: Size) -> list[str]:
    if size.job is None:
        return []
    job, caveats = facts_of(size.job), []
    if (most := reachable(size)) < size.replicas:
        left = "1 completion remains" if most == 1 else f"{most} completions remain"
        caveats.append(f"only {left}, so parallelism above {most} has no effect")
    if size.replicas == 0:
        caveats.append("at parallelism 0 the Job waits, and cannot finish until it is scaled up")
    elif is_gated(size.job):
        caveats.append(f"its pods have the gate {GATE}, and start only while a policy holds the Job")
    if job.manager is not None:
        caveats.append(f"{job.manager} manages this Job, and may ignore or undo the change")
    return caveats

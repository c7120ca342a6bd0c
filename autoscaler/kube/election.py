"""Leader election on a Lease. No decision compares two machines' clocks."""

import asyncio
import contextlib
import math
import secrets
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NoReturn

from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from autoscaler.kube.connection.client import KubeClient
from autoscaler.kube.errors import Conflict, KubeError, NotFound, Transient
from autoscaler.kube.model.objects import Lease
from autoscaler.kube.model.resources import LEASES


def _steady_clock() -> float:
    """Keeps counting while the process is stopped and, on Linux, while the machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass(frozen=True)
class LeaseTimings:
    """The intervals of an election, in seconds."""

    duration: int = 15
    """A standby takes over after it has seen no renewal for this long."""
    valid_for: float = 10.0
    """A leader acts this long after sending a renewal. The rest of `duration` lets its writes land."""
    renew_every: float = 2.0
    poll_every: float = 1.0
    request_timeout: float = 3.0

    def __post_init__(self) -> None:
        if not 0 < self.renew_every < self.valid_for < self.duration:
            raise ValueError("lease timings need 0 < renew_every < valid_for < duration")


class LeaderElection:
    """One process's campaign for a Lease.

    Pass `is_leader` as the guard of every write, and stop the writers before cancelling `run`.

    `labels` and `annotations` are put on the Lease while we hold it.
    """

    def __init__(
        self,
        client: KubeClient,
        namespace: str,
        name: str,
        identity: str,
        *,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        on_gain: Callable[[], None] = lambda: None,
        on_loss: Callable[[], None] = lambda: None,
        on_error: Callable[[KubeError], None] = lambda error: None,
        timings: LeaseTimings | None = None,
        clock: Callable[[], float] = _steady_clock,
    ) -> None:
        # Two processes given one name must not both take the Lease for their own.
        self.identity = f"{identity}_{secrets.token_hex(6)}"
        self.leading = asyncio.Event()
        """Set while we lead. It can lag `is_leader` by a turn of the event loop."""
        self.predecessor_renewed: datetime | None = None
        """The last renewal before our own term. It dates metrics, and no decision rests on it."""
        self._client = client
        self._namespace = namespace
        self._name = name
        self._labels = dict(labels or {})
        self._annotations = dict(annotations or {})
        self._on_gain = on_gain
        self._on_loss = on_loss
        self._on_error = on_error
        self._timings = timings or LeaseTimings()
        self._clock = clock
        self._valid_until = -math.inf
        self._expiry: asyncio.TimerHandle | None = None
        self._lease: Lease | None = None
        self._deleted = False
        self._changed_at = -math.inf

    def is_leader(self) -> bool:
        """True only while the Lease cannot have passed to another."""
        return self._clock() < self._valid_until

    @property
    def holder(self) -> str | None:
        """Who held the Lease when we last looked."""
        return (self._lease.spec.holder_identity or None) if self._lease else None

    async def run(self) -> NoReturn:
        """Campaigns, again after any loss, until cancelled; then releases the Lease."""
        try:
            while True:
                pause = await self._round()
                await asyncio.sleep(pause)
        finally:
            self._step_down()
            await self._release()

    async def is_taken_over(self, within: float) -> bool:
        """After we have let go. It is taken to be so if the Lease cannot be read."""
        give_up_at = self._clock() + within
        try:
            while self.holder in (None, self.identity) and self._clock() < give_up_at:
                await asyncio.sleep(self._timings.poll_every / 4)
                async with asyncio.timeout(self._timings.request_timeout):
                    await self._observe()
        except (KubeError, TimeoutError):
            return True
        return self.holder not in (None, self.identity)

    async def _round(self) -> float:
        """Returns how long to wait for the next."""
        timings = self._timings
        try:
            async with asyncio.timeout(timings.request_timeout):
                await self._campaign()
        except TimeoutError:
            self._on_error(Transient(f"no answer about Lease {self._name} in {timings.request_timeout:g}s"))
            return timings.poll_every
        except Conflict:
            return timings.poll_every
        except KubeError as error:
            self._on_error(error)
            return max(timings.poll_every, min(error.retry_after or 0.0, timings.valid_for))
        return timings.renew_every if self.is_leader() else timings.poll_every

    async def _campaign(self) -> None:
        if self.is_leader():
            # Either error means that the Lease was edited, or that a reply was lost: look again.
            with contextlib.suppress(Conflict, NotFound):
                return await self._claim()
        await self._observe()
        if self.holder != self.identity:
            self._step_down()
        if self._may_claim():
            if not self.is_leader():
                self.predecessor_renewed = self._lease.spec.renew_time if self._lease else None
            await self._claim()
        return None

    async def _observe(self) -> None:
        try:
            lease = await self._client.get(
                LEASES, Lease, self._namespace, self._name, priority=None, attempts=1
            )
        except NotFound:
            if not self._deleted:
                self._deleted, self._changed_at = True, self._clock()
            return
        if self._deleted or self._lease is None or lease.spec != self._lease.spec:
            self._changed_at = self._clock()
        self._lease, self._deleted = lease, False

    def _may_claim(self) -> bool:
        if self._lease is None:
            return True
        if self._deleted:
            # Whoever held the deleted Lease may not have noticed yet.
            if self.is_leader():
                return True
        elif self.holder in (None, self.identity):
            return True
        duration = self._lease.spec.lease_duration_seconds or self._timings.duration
        return self._clock() - self._changed_at >= duration

    async def _claim(self) -> None:
        sent_at, now = self._clock(), _timestamp()
        lease = None if self._deleted else self._lease
        metadata: dict[str, object] = {"labels": self._labels, "annotations": self._annotations}
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._timings.duration,
            "renewTime": now,
        }
        if lease is None or self.holder != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": lease.spec.lease_transitions + 1 if lease else 0}
        if lease is None:
            body = {"metadata": {**metadata, "name": self._name}, "spec": spec}
            self._lease = await self._client.create(LEASES, Lease, self._namespace, body, priority=None)
        else:
            self._lease = await self._patch(lease, metadata, spec)
        self._deleted, self._changed_at = False, self._clock()
        self._lead_until(sent_at + self._timings.valid_for)

    async def _patch(self, lease: Lease, metadata: Mapping[str, object], spec: Mapping[str, object]) -> Lease:
        body = {"metadata": {**metadata, "resourceVersion": lease.metadata.resource_version}, "spec": spec}
        return await self._client.patch(LEASES, Lease, self._namespace, self._name, body, priority=None)

    def _lead_until(self, deadline: float) -> None:
        if not self.is_leader():
            # After a pause the timer may not have fired yet, and a lapse must be seen as a loss.
            self._step_down()
        left = deadline - self._clock()
        if left <= 0:
            return
        if self._expiry is not None:
            self._expiry.cancel()
        self._valid_until = deadline
        self._expiry = asyncio.get_running_loop().call_later(left, self._step_down)
        if not self.leading.is_set():
            self.leading.set()
            self._on_gain()

    def _step_down(self) -> None:
        self._valid_until = -math.inf
        if self._expiry is not None:
            self._expiry.cancel()
        if self.leading.is_set():
            self.leading.clear()
            self._on_loss()

    async def _release(self) -> None:
        async def attempt() -> None:
            # Read first: a claim that was cancelled in flight may have gone through.
            await self._observe()
            if self._lease is not None and not self._deleted and self.holder == self.identity:
                metadata = {"annotations": dict.fromkeys(self._annotations)}
                spec = {"holderIdentity": None, "renewTime": _timestamp()}
                self._lease = await self._patch(self._lease, metadata, spec)

        retrying = AsyncRetrying(retry=retry_if_exception_type((Conflict, Transient)), wait=wait_fixed(0.25))
        # If this fails, the Lease simply runs out.
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(min(2.0, self._timings.request_timeout)):
                await retrying(attempt)

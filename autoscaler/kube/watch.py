"""Follows a set of objects for good: list, resume, and start again after any fault."""

import asyncio
import random
import time
from collections.abc import Callable, Iterable
from contextlib import aclosing
from typing import Generic, NoReturn, TypeVar

import msgspec
from tenacity import AsyncRetrying, retry_if_exception_type

from autoscaler.kube.backoff import backoff
from autoscaler.kube.connection.client import (
    PAGE_SIZE,
    KubeClient,
    ListMetadata,
    accept_header,
    selector_query,
)
from autoscaler.kube.connection.replies import ApiRequest, ErrorStatus, decode, failure, read_status
from autoscaler.kube.errors import Gone, Invalid, KubeError, Transient
from autoscaler.kube.model.objects import KubeObject
from autoscaler.kube.model.resources import Resource

T = TypeVar("T", bound=KubeObject)

# A stream that has been open this long was accepted, and has had time to replay what we missed.
_SETTLE_SECONDS = 0.5
# A stream that breaks after this long is reopened at once, and the back-off starts afresh.
_STABLE_SECONDS = 2.0
# Two watches are in no order, so a change that one implies gets this long to arrive on the other.
_EXPECTED_WITHIN = 0.75
# How long a list may keep the event loop at a time.
_LIST_SLICE = 0.005
MAX_BACKOFF = 8.0


class _WatchEvent(msgspec.Struct, gc=False):
    """One line of a watch stream, with its object still undecoded."""

    type: str
    object: msgspec.Raw


class _Bookmark(msgspec.Struct):
    """An event that only moves the version to resume from."""

    metadata: ListMetadata


class _Identifiers(msgspec.Struct, rename="camel", gc=False):
    """Which object changed, where, and to which version."""

    uid: str
    resource_version: str
    namespace: str = ""


class _Identified(msgspec.Struct, gc=False):
    """All that is read of an object that may not concern us, or that fails to decode."""

    metadata: _Identifiers


class Watch(Generic[T]):
    """A list and watch of one kind, which reports changes through callbacks and keeps no objects.

    A list reports every object as changed, and then what vanished, with None for the final object; so a
    name's new owner may be reported before its old one is deleted. An object that stops matching the
    selector counts as deleted. `known_uids` gives the UIDs that the caller holds from this watch.
    An exception from a callback ends `run`.
    """

    def __init__(
        self,
        client: KubeClient,
        resource: Resource,
        into: type[T],
        namespace: str | None = None,
        label_selector: str | None = None,
        metadata_only: bool = False,
        *,
        on_change: Callable[[T], None],
        on_delete: Callable[[str, T | None], None],
        on_error: Callable[[KubeError], None],
        on_current: Callable[[], None],
        known_uids: Callable[[], Iterable[str]],
        silence_timeout: float = 30.0,
        page_size: int = PAGE_SIZE,
    ) -> None:
        self.resource = resource
        self.namespace = namespace
        self.synced = asyncio.Event()
        """Set once the first list has been delivered in full."""
        self.current = False
        """Whether changes are arriving, as far as can be told. Routine reconnections do not clear it."""
        self.last_error: KubeError | None = None
        """Why the watch is not current."""
        self._client = client
        self._decoder = msgspec.json.Decoder(into)
        self._label_selector = label_selector
        self._metadata_only = metadata_only
        self._on_change = on_change
        self._on_delete = on_delete
        self._on_error = on_error
        self._on_current = on_current
        self._known_uids = known_uids
        self._reading = ApiRequest("read", str(resource))
        self._silence = silence_timeout
        self._page_size = page_size
        self._version: str | None = None
        self._heard_at = 0.0
        self._patience: asyncio.Timeout | None = None

    @property
    def version(self) -> str | None:
        """The resource version up to which changes have been delivered."""
        return self._version

    async def run(self) -> NoReturn:
        """Runs until cancelled."""
        retrying = AsyncRetrying(retry=retry_if_exception_type(KubeError), wait=backoff(0.2, MAX_BACKOFF))
        try:
            while True:
                await retrying(self._list_and_follow)
        finally:
            self.current = False

    def expect_change(self, happened_within: float) -> None:
        """Something has changed in the last so many seconds: a stream that has not said so is reopened."""
        patience = self._patience
        if patience and patience.when() is None and time.monotonic() - self._heard_at > happened_within:
            patience.reschedule(asyncio.get_running_loop().time() + _EXPECTED_WITHIN)

    async def _list_and_follow(self) -> None:
        following_since = None
        try:
            if self._version is None:
                await self._list()
            following_since = time.monotonic()
            await self._follow()
            if time.monotonic() - following_since < _SETTLE_SECONDS:
                raise Transient(f"the watch of {self.resource} ended as soon as it began")
        except KubeError as error:
            if isinstance(error, Gone):
                self._version = None
            self.current, self.last_error = False, error
            self._on_error(error)
            stable = following_since is not None and time.monotonic() - following_since >= _STABLE_SECONDS
            if error.retry_after or not stable:
                raise

    async def _list(self) -> None:
        vanished = set(self._known_uids())
        version = None
        async for page in self._client.pages(
            self.resource,
            msgspec.Raw,
            self.namespace,
            label_selector=self._label_selector,
            metadata_only=self._metadata_only,
            page_size=self._page_size,
            priority=None,
            attempts=2,  # One lost page should not cost all the earlier ones.
        ):
            pause_at = time.monotonic() + _LIST_SLICE
            for raw in page.items or ():
                vanished.discard(self._deliver(raw, deleted=False)[0])
                if time.monotonic() > pause_at:
                    await asyncio.sleep(0)
                    pause_at = time.monotonic() + _LIST_SLICE
            version = page.metadata.resource_version
            await asyncio.sleep(0)
        for uid in vanished:
            self._on_delete(uid, None)
        self._version, self._heard_at = version, time.monotonic()
        self.synced.set()
        self._become_current()

    async def _follow(self) -> None:
        # The server ends a healthy stream before the silence timeout, so quiet is not taken for a fault.
        lifetime = max(1, int(self._silence * random.uniform(0.6, 0.8)))
        query = {
            **selector_query(self._label_selector),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version or "",
            "timeoutSeconds": str(lifetime),
        }
        path, accept = self.resource.path(self.namespace), accept_header(self._metadata_only)
        request = ApiRequest("watch", path, self.resource, self.namespace, query=query, accept=accept)
        settling = None
        try:
            async with (
                asyncio.timeout(None) as self._patience,
                aclosing(self._client.stream(request, self._silence)) as batches,
            ):
                async for lines in batches:
                    if settling is None:
                        settling = asyncio.get_running_loop().call_later(
                            _SETTLE_SECONDS, self._become_current
                        )
                    else:
                        self._heard_at = time.monotonic()
                        if self._patience.when() is not None and not self._patience.expired():
                            self._patience.reschedule(None)
                    for line in lines:
                        if line and not line.isspace():
                            self._handle(decode(line, _WatchEvent, request), request)
        except TimeoutError:
            raise Transient(f"the watch of {self.resource} is silent about a change: reopening it") from None
        finally:
            self._patience = None
            if settling is not None:
                settling.cancel()

    def _handle(self, event: _WatchEvent, request: ApiRequest) -> None:
        if event.type in ("ADDED", "MODIFIED", "DELETED"):
            self._version = self._deliver(event.object, deleted=event.type == "DELETED")[1]
        elif event.type == "BOOKMARK":
            self._version = decode(event.object, _Bookmark, request).metadata.resource_version
        else:
            status = read_status(event.object) or ErrorStatus(message="an event of no known type")
            raise failure(request, status.code, status.message, {})

    def _deliver(self, raw: msgspec.Raw, *, deleted: bool) -> tuple[str, str]:
        """Returns the object's UID and version."""
        try:
            item = self._decoder.decode(raw)
            uid, version = item.metadata.uid, item.metadata.resource_version
        except ValueError as error:
            # One unreadable object must not hide all the others.
            identifiers = self._identify(raw)
            item, uid, version = None, identifiers.uid, identifiers.resource_version
            self._on_error(Invalid(f"cannot read {self.resource.kind} {uid!r}: {error}"))
        if deleted:
            self._on_delete(uid, item)
        elif item is not None:
            self._on_change(item)
        return uid, version

    def _identify(self, raw: msgspec.Raw) -> _Identifiers:
        return decode(raw, _Identified, self._reading).metadata

    def _become_current(self) -> None:
        if not self.current:
            self.current, self.last_error = True, None
            self._on_current()

"""One watch of a kind across the cluster, shared by the namespaces that need it.

Each namespace still lists only itself, so nothing is ever listed or kept of the others. It collects the
stream's events from before its list begins, and afterwards takes those that are newer than the list.
Where we may not watch the whole cluster, each namespace has a stream of its own.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, NoReturn, TypeVar

import msgspec

from autoscaler.kube.connection.client import KubeClient
from autoscaler.kube.errors import Forbidden, Gone, KubeError
from autoscaler.kube.model.objects import KubeObject, is_older
from autoscaler.kube.model.resources import Resource
from autoscaler.kube.watch import Watch

T = TypeVar("T", bound=KubeObject)

_LISTS_AT_ONCE = 4
_ASK_AGAIN_FOR_RIGHTS = 60.0


class SharedStream(Watch[KubeObject]):
    """The changes to one kind in every namespace, handed to the `NamespaceWatch`es that have joined."""

    def __init__(
        self,
        client: KubeClient,
        resource: Resource,
        label_selector: str | None,
        metadata_only: bool,
        *,
        on_error: Callable[[KubeError], None],
        on_current: Callable[[], None],
        silence_timeout: float,
    ) -> None:
        super().__init__(
            client,
            resource,
            KubeObject,
            None,
            label_selector,
            metadata_only,
            on_change=lambda item: None,
            on_delete=lambda uid, item: None,
            on_error=self._failed,
            on_current=self._resumed,
            known_uids=tuple,
            silence_timeout=silence_timeout,
        )
        self.members: dict[str, list[NamespaceWatch[Any]]] = {}
        self.forbidden = False
        self.settled = asyncio.Event()
        """Set while it has a version to follow from, or is known to be forbidden."""
        self.list_slots = asyncio.Semaphore(_LISTS_AT_ONCE)
        self._report, self._report_current = on_error, on_current

    async def _list(self) -> None:
        """Only to learn the present version."""
        pages = self._client.pages(
            self.resource, msgspec.Raw, None, metadata_only=True, page_size=1, priority=None, attempts=1
        )
        async with aclosing(pages):
            self._version = (await anext(pages)).metadata.resource_version
        self._become_current()

    def _deliver(self, raw: msgspec.Raw, *, deleted: bool) -> tuple[str, str]:
        place = self._identify(raw)
        for member in tuple(self.members.get(place.namespace, ())):
            member.receive(raw, place.resource_version, deleted=deleted)
        return "", place.resource_version

    def _everyone(self) -> list["NamespaceWatch[Any]"]:
        return [member for members in self.members.values() for member in members]

    def _resumed(self) -> None:
        self.forbidden = False
        self.settled.set()
        self._report_current()
        for member in self._everyone():
            member.stream_resumed()

    def _failed(self, error: KubeError) -> None:
        if isinstance(error, Forbidden):
            self.forbidden, error.retry_after = True, _ASK_AGAIN_FOR_RIGHTS
            self.settled.set()
        if not self.forbidden:
            self._report(error)
            if isinstance(error, Gone):
                self.settled.clear()
        for member in self._everyone():
            if isinstance(error, Forbidden | Gone):
                member.part_from_stream()
            elif not self.forbidden:
                member.stream_failed(error)


class NamespaceWatch(Watch[T]):
    """A `Watch` of one namespace that follows a `SharedStream` whenever that is allowed.

    The stream reports its own errors. `on_interrupted` is called when one keeps changes from arriving here.
    """

    def __init__(
        self, stream: SharedStream, on_interrupted: Callable[[], None], *arguments: Any, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._stream = stream
        self._on_interrupted = on_interrupted
        self._listed = ""  # The version of its last list.
        self._alone = False  # It has, or is about to open, a stream of its own.
        self._parting: asyncio.Future[None] | None = None  # Set while it takes the shared stream's events.
        self._early: list[tuple[msgspec.Raw, str, bool]] | None = None  # Those that came during its list.

    @property
    def version(self) -> str | None:
        own, shared = self._version, self._stream.version
        is_following = self._parting is not None and self._early is None
        return shared if is_following and own and shared and is_older(own, shared) else own

    async def run(self) -> NoReturn:
        assert self.namespace is not None
        members = self._stream.members.setdefault(self.namespace, [])
        members.append(self)
        try:
            if (error := self._stream.last_error) and not self._stream.forbidden:
                self.stream_failed(error)
            await super().run()
        finally:
            members.remove(self)
            if not members:
                del self._stream.members[self.namespace]

    def expect_change(self, happened_within: float) -> None:
        if self._parting is None:
            super().expect_change(happened_within)
        elif time.monotonic() - self._heard_at > happened_within:
            self._stream.expect_change(happened_within)

    def receive(self, raw: msgspec.Raw, version: str, *, deleted: bool) -> None:
        if self._early is not None:
            self._early.append((raw, version, deleted))
        elif self._parting is not None and version != self._listed and not is_older(version, self._listed):
            self._version = self._deliver(raw, deleted=deleted)[1]

    def stream_failed(self, error: KubeError) -> None:
        if not self._alone and (self.current or str(error) != str(self.last_error)):
            self.current, self.last_error = False, error
            self._on_interrupted()

    def stream_resumed(self) -> None:
        if self._parting is not None and self._early is None:
            self._become_current()

    def part_from_stream(self) -> None:
        if self._parting is not None:
            if not self._parting.done():
                self._parting.set_result(None)
            self._parting = self._early = None

    async def _list(self) -> None:
        stream = self._stream
        self._alone = False
        async with stream.list_slots:
            await stream.settled.wait()
            self._alone = stream.forbidden
            if not self._alone:
                self._parting, self._early = asyncio.get_running_loop().create_future(), []
            try:
                await super()._list()
            except BaseException:
                self.part_from_stream()
                raise
        early, self._early, self._listed = self._early, None, self._version or ""
        for raw, version, deleted in early or ():
            self.receive(raw, version, deleted=deleted)

    async def _follow(self) -> None:
        if self._parting is not None:
            await self._parting
        if not self._stream.forbidden:
            raise Gone(f"the shared watch of {self.resource} has begun anew")
        self._alone = True
        await super()._follow()

    def _become_current(self) -> None:
        if self._parting is None or self._stream.current:
            super()._become_current()
        else:
            self.last_error = self._stream.last_error
            self._on_interrupted()

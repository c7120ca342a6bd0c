"""A small Kubernetes client: raw bytes from the transport, decoded into narrow types."""

import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import msgspec

from autoscaler.kube.backoff import retrying_transient
from autoscaler.kube.connection.limiter import Priority, RateLimiter
from autoscaler.kube.connection.replies import JSON, ApiRequest, Guard, decode
from autoscaler.kube.errors import Transient, WriteRefused
from autoscaler.kube.model.objects import KubeObject, Narrow
from autoscaler.kube.model.resources import Resource

if TYPE_CHECKING:
    from autoscaler.kube.connection.transport import Transport

T = TypeVar("T")

FIELD_MANAGER = "batch-autoscaler"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PAGE_SIZE = 500
READ_ATTEMPTS = 3
TIMEOUT_SECONDS = 10.0
_WRITE_QUERY = {"fieldManager": FIELD_MANAGER}


class ListMetadata(Narrow, frozen=True):
    """A list's version, and where its next page starts."""

    # Required, so that a stray `{}` is not taken for an empty list.
    resource_version: str
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct, Generic[T]):
    """One page of a list."""

    metadata: ListMetadata
    items: list[T] | None = None


def accept_header(metadata_only: bool, *, many: bool = False) -> str:
    kind = "PartialObjectMetadataList" if many else "PartialObjectMetadata"
    return f"{JSON};as={kind};g=meta.k8s.io;v=v1,{JSON}" if metadata_only else JSON


def selector_query(label_selector: str | None) -> dict[str, str]:
    return {"labelSelector": label_selector} if label_selector else {}


class _Throttle:
    """The pause that an overloaded API server has asked for.

    One object's 429 may be a webhook's doing. Two objects' in a row are the server's, and concern all.
    """

    def __init__(self) -> None:
        self._refused_path: str | None = None
        self._paused_until = 0.0

    def check(self) -> None:
        """Fails, where waiting would send a write that has grown stale meanwhile."""
        if (left := self._paused_until - time.monotonic()) > 0:
            raise Transient("the API server asked for a pause (HTTP 429 with Retry-After)", retry_after=left)

    def note(self, request: ApiRequest, error: Transient | None) -> None:
        if error is None or error.status != 429 or not error.retry_after:
            self._refused_path = None
            return
        if self._refused_path not in (None, request.path):
            self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)
        self._refused_path = request.path


class KubeClient:
    """A connection to one cluster's API server.

    Reads are retried; writes never are. A `priority` of None bypasses the rate limiter and any pause.

    `timeout` covers one attempt, from when it leaves the limiter. Every failure is a `KubeError`.
    """

    def __init__(self, transport: "Transport", limiter: RateLimiter, namespace: str) -> None:
        self._transport = transport
        self._throttle = _Throttle()
        self.limiter = limiter
        self.server = transport.server
        self.namespace = namespace
        """The context's namespace, or the pod's own."""

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
        qps: float = 50.0,
        *,
        on_request: Callable[[str, str], None] | None = None,
        environ: Mapping[str, str] = os.environ,
        service_account: Path = SERVICE_ACCOUNT,
    ) -> AsyncIterator[Self]:
        """`on_request` gets each request's verb and its HTTP status, or "error" if there was no reply."""
        # kubernetes-asyncio is slow to import, and a command's --help should not pay for it.
        from autoscaler.kube.auth.credentials import load_credentials
        from autoscaler.kube.connection.transport import Transport

        limiter = RateLimiter(qps)
        credentials = await load_credentials(kubeconfig, context, environ, service_account)
        transport = Transport(credentials, on_request)
        try:
            await transport.open()
            yield cls(transport, limiter, credentials.namespace)
        finally:
            await transport.close()

    async def get(
        self,
        resource: Resource,
        into: type[T],
        namespace: str | None,
        name: str,
        *,
        subresource: str | None = None,
        metadata_only: bool = False,
        priority: Priority | None = Priority.NORMAL,
        attempts: int = READ_ATTEMPTS,
    ) -> T:
        path = resource.path(namespace, name, subresource)
        request = ApiRequest(
            "get", path, resource, namespace, subresource, accept=accept_header(metadata_only)
        )
        return await self.read(request, into, priority=priority, attempts=attempts)

    async def pages(
        self,
        resource: Resource,
        into: type[T],
        namespace: str | None = None,
        *,
        label_selector: str | None = None,
        field_selector: str | None = None,
        metadata_only: bool = False,
        page_size: int = PAGE_SIZE,
        priority: Priority | None = Priority.NORMAL,
        attempts: int = READ_ATTEMPTS,
    ) -> AsyncGenerator[Page[T], None]:
        """One consistent list, a page at a time."""
        query = {**selector_query(label_selector), "limit": str(page_size)}
        if field_selector:
            query["fieldSelector"] = field_selector
        accept = accept_header(metadata_only, many=True)
        request = ApiRequest(
            "list", resource.path(namespace), resource, namespace, query=query, accept=accept
        )
        page_type = Page[into]  # type: ignore[valid-type]  # msgspec needs the item type at run time.
        while True:
            page = await self.read(
                request, page_type, priority=priority, attempts=attempts, timeout=TIMEOUT_SECONDS * 3
            )
            yield page
            if not page.metadata.next_page:
                return
            if page.metadata.next_page == query.get("continue"):
                raise Transient(f"{request}: the server sends the same page again and again")
            query["continue"] = page.metadata.next_page

    async def list_all(
        self,
        resource: Resource,
        into: type[T],
        namespace: str | None = None,
        *,
        label_selector: str | None = None,
        field_selector: str | None = None,
        metadata_only: bool = False,
        priority: Priority | None = Priority.NORMAL,
    ) -> list[T]:
        pages = self.pages(
            resource,
            into,
            namespace,
            label_selector=label_selector,
            field_selector=field_selector,
            metadata_only=metadata_only,
            priority=priority,
        )
        return [item async for page in pages for item in page.items or ()]

    async def create(
        self,
        resource: Resource,
        into: type[T],
        namespace: str | None,
        body: object,
        *,
        priority: Priority | None = Priority.NORMAL,
        guard: Guard | None = None,
    ) -> T:
        request = ApiRequest("create", resource.path(namespace), resource, namespace, query=_WRITE_QUERY)
        return decode(await self._write(request, body, priority, guard), into, request)

    async def patch(
        self,
        resource: Resource,
        into: type[T],
        namespace: str | None,
        name: str,
        body: object,
        *,
        subresource: str | None = None,
        strategic: bool = False,
        priority: Priority | None = Priority.NORMAL,
        guard: Guard | None = None,
    ) -> T:
        """A merge patch. With `metadata.resourceVersion` in it, a stale one raises `Conflict`."""
        path = resource.path(namespace, name, subresource)
        accept = accept_header(into is KubeObject and subresource is None)
        request = ApiRequest("patch", path, resource, namespace, subresource, _WRITE_QUERY, accept)
        request.content_type = f"application/{'strategic-' * strategic}merge-patch+json"
        return decode(await self._write(request, body, priority, guard), into, request)

    async def read(
        self,
        request: ApiRequest,
        into: type[T],
        *,
        priority: Priority | None = Priority.NORMAL,
        attempts: int = READ_ATTEMPTS,
        timeout: float | None = None,
    ) -> T:
        """Any read, such as of a discovery document or through a pod's proxy."""

        async def attempt() -> T:
            return decode(await self.send(request, priority, timeout), into, request)

        value: T = await (attempt() if attempts == 1 else retrying_transient(attempts)(attempt))
        return value

    async def send(
        self, request: ApiRequest, priority: Priority | None, timeout: float | None = None
    ) -> bytes:
        """One attempt at any request."""
        if priority is None:
            return await self._send_now(request, timeout)
        self._throttle.check()
        await self.limiter.acquire(priority, request.namespace or "")
        try:
            self._throttle.check()
            # Events can have a rate limit of their own on the server, which must not pause scaling.
            if priority is Priority.BACKGROUND:
                return await self._send_now(request, timeout)
            try:
                reply = await self._send_now(request, timeout)
            except Transient as error:
                self._throttle.note(request, error)
                raise
            self._throttle.note(request, None)
            return reply
        finally:
            self.limiter.release()

    def stream(self, request: ApiRequest, silence: float) -> AsyncGenerator[list[bytes], None]:
        """The lines of a long reply, in batches, outside the rate limiter."""
        return self._transport.stream(request, silence)

    async def _send_now(self, request: ApiRequest, timeout: float | None) -> bytes:
        # The transport asks again at the last moment, but a refusal there costs the connection.
        if request.guard is not None and not request.guard():
            raise WriteRefused(f"{request}: no longer allowed")
        return await self._transport.send(request, timeout or TIMEOUT_SECONDS)

    async def _write(
        self, request: ApiRequest, body: object, priority: Priority | None, guard: Guard | None
    ) -> bytes:
        request.body, request.guard = msgspec.json.encode(body), guard
        return await self.send(request, priority)

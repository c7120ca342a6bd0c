"""What the proxy can do to a request, and to which."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Reply:
    """An answer given in the server's place."""

    status: int
    body: bytes = b""
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reset:
    """A reset of the connection, with nothing forwarded."""


@dataclass(frozen=True)
class LoseReply:
    """A reset of the connection, once the server has answered the request."""


@dataclass(frozen=True)
class Slow:
    """A delay of the answer, or with `before` of the request."""

    seconds: float
    before: bool = False


@dataclass(frozen=True)
class Silence:
    """A connection that stays open and sends nothing more. A new watch gets its headers first."""


@dataclass(frozen=True)
class Expire:
    """The end of a watch whose version is too old: a 410 in an ERROR event."""


@dataclass(frozen=True)
class DelayWatch:
    """A delay of a watch's bytes, which stay in order. It also acts on watches that are already open."""

    seconds: float


@dataclass(frozen=True)
class Computed:
    """The fault that a function of the request gives, or none. It is called in the proxy's thread."""

    choose: Callable[["ProxiedRequest"], "Fault | None"]


Fault = Reply | Reset | LoseReply | Slow | Silence | Expire | DelayWatch | Computed


@dataclass(eq=False)
class ProxiedRequest:
    """An entry of the request log. `status` is the server's, or that of an injected reply."""

    time: float
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    fault: Fault | None = None
    status: int | None = None

    @property
    def watch(self) -> bool:
        return self.query.get("watch", "").lower() in ("1", "true")


@dataclass(eq=False)
class Rule:
    """A fault in force, until `remove` or the end of a `with` block."""

    fault: Fault
    method: str | None
    path: str
    watch: bool | None
    times: int | None
    probability: float
    hits: int = 0
    removed: bool = False

    def remove(self) -> None:
        self.removed = True

    def covers(self, request: ProxiedRequest) -> bool:
        return (
            not self.removed
            and self.method in (None, request.method)
            and self.watch in (None, request.watch)
            and re.search(self.path, request.path) is not None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def status(code: int, reason: str = "InternalError", headers: Mapping[str, str] | None = None) -> Reply:
    """A Kubernetes Status."""
    body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason}
    return Reply(code, json.dumps({**body, "message": f"injected {reason}"}).encode(), headers=headers or {})


def conflict() -> Reply:
    return status(409, "Conflict")


def gone() -> Reply:
    return status(410, "Expired")


def too_many_requests(retry_after: int = 1) -> Reply:
    """In plain text, as the API server sends it."""
    return Reply(429, b"Too many requests\n", "text/plain", {"Retry-After": str(retry_after)})


def html(code: int = 502) -> Reply:
    """A load balancer's error page."""
    return Reply(code, f"<html><body><h1>Error {code}</h1></body></html>".encode(), "text/html")


def rubbish() -> Reply:
    """A 200 that claims to be JSON and is not even UTF-8."""
    return Reply(200, b'{"items": [\xff\x00\x1b[31m\n')

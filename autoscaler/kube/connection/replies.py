"""What is asked of the server, and how its reply becomes a value or a typed error."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

import msgspec

from autoscaler.kube import errors
from autoscaler.kube.model.resources import Resource
from autoscaler.text import printable

T = TypeVar("T")

Guard = Callable[[], bool]
"""Asked, perhaps more than once, whether a write may still be sent."""

JSON = "application/json"
MAX_RETRY_AFTER_SECONDS = 60.0
_MAX_MESSAGE_LENGTH = 1000
# The authorizer's own words. An admission policy or a webhook answers 403 too, in words of its own.
_REFUSED_BY_RBAC = re.compile(r'forbidden: User ".*?" cannot \w+ (resource|path) "')
_METHODS = {"create": "POST", "patch": "PATCH"}
_ERRORS: dict[int, type[errors.KubeError]] = {
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    408: errors.Transient,
    409: errors.Conflict,
    410: errors.Gone,
    429: errors.Transient,
}


@dataclass(slots=True)
class ApiRequest:
    """One request to the API server. `verb` is RBAC's: get, list, watch, create or patch."""

    verb: str
    path: str
    resource: Resource | None = None
    namespace: str | None = None
    subresource: str | None = None
    query: Mapping[str, str] = field(default_factory=dict)
    accept: str = JSON
    body: bytes | None = None
    guard: Guard | None = None
    content_type: str = JSON

    @property
    def method(self) -> str:
        return _METHODS.get(self.verb, "GET")

    def __str__(self) -> str:
        return f"{self.verb} {self.path}"


class ErrorStatus(msgspec.Struct):
    """The Status object in which the API server explains a failure."""

    kind: str = ""
    code: int = 500
    message: str = ""


def decode(body: bytes | msgspec.Raw, into: type[T], request: ApiRequest) -> T:
    try:
        return msgspec.json.decode(body, type=into)
    except (ValueError, RecursionError) as error:
        raise errors.Transient(f"{request}: the reply is not what Kubernetes sends ({error})") from None


def read_status(body: bytes | msgspec.Raw) -> ErrorStatus | None:
    try:
        status = msgspec.json.decode(body, type=ErrorStatus)
    except (ValueError, RecursionError):
        return None
    return status if status.kind == "Status" else None


def failure(request: ApiRequest, code: int, message: str, headers: Mapping[str, str]) -> errors.KubeError:
    """`message` is that of the reply's Status. Other bodies are never quoted: a proxy may echo headers."""
    kind = _ERRORS.get(code, errors.Invalid if 400 <= code < 500 else errors.Transient)
    if "Too large resource version" in message:
        kind = errors.Gone
    elif code != 401 and "html" in headers.get("Content-Type", ""):
        # A proxy's error page says nothing about the object.
        kind, message = errors.Transient, "an HTML page, not a reply from Kubernetes"
    text = printable(" ".join(message[:_MAX_MESSAGE_LENGTH].split()))
    if kind is errors.Unauthorized:
        text = "the API server rejected the credentials"
    elif kind is errors.Forbidden and _REFUSED_BY_RBAC.search(text):
        kind, text = errors.MissingRight, f"{text}. {_rule_to_add(request)}"
    elif kind is errors.Forbidden and not text:
        text = f"forbidden, with no cause given. A right may be missing. {_rule_to_add(request)}"
    return kind(
        f"{text} (HTTP {code} on {request})" if text else f"HTTP {code} on {request}",
        status=code,
        retry_after=_retry_after(headers.get("Retry-After")),
    )


def _rule_to_add(request: ApiRequest) -> str:
    if request.resource is None:
        return f'Add to a ClusterRole: {{nonResourceURLs: ["{request.path}"], verbs: ["get"]}}'
    role = f"a Role in namespace {request.namespace}" if request.namespace else "a ClusterRole"
    name = request.resource.plural + (f"/{request.subresource}" if request.subresource else "")
    verbs = '"list", "watch"' if request.verb == "watch" else f'"{request.verb}"'
    return (
        f'Add to {role}: {{apiGroups: ["{request.resource.group}"], resources: ["{name}"], verbs: [{verbs}]}}'
    )


def _retry_after(header: str | None) -> float | None:
    if header is None:
        return None
    try:
        if header.isdecimal():
            seconds = float(header)
        else:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except (TypeError, ValueError):
        return None
    return min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS)

"""Keeps a source's access token fresh, without holding up queries or hammering its issuer."""

import asyncio
import math
import re
from collections.abc import Callable

from autoscaler.prometheus.causes import SourceCredentialsError, root_cause
from autoscaler.prometheus.issuers import AccessToken

RETRY_AFTER = 10.0
RENEW_AT = 0.8  # Of a token's lifetime.
# A signed token, such as the pod's own; and what makes each of Azure's refusals differ from the last.
_UNSHOWN = re.compile(r"eyJ[-\w.]++|\s*Trace ID:.*", re.DOTALL)


class TokenCache:
    """The current token of one source. It is renewed in the background while the old one still holds."""

    def __init__(self, extra: str, issue: Callable[[], AccessToken], patience: float) -> None:
        self._extra, self._issue, self._patience = extra, issue, patience
        self._token = ""
        self._failure = ""
        self._asked_at = self._due = self._expires = -math.inf
        self._renewal: asyncio.Task[None] | None = None

    async def current(self) -> str:
        """Raises SourceCredentialsError."""
        if self._renewal is None and _now() >= self._due:
            self._renewal = asyncio.create_task(self._renew())
        if self._renewal is not None and _now() >= self._expires:
            await asyncio.wait([self._renewal], timeout=self._patience)
        if _now() < self._expires:
            return self._token
        why = self._failure or f"its issuer gave no answer within {self._patience:g}s"
        raise SourceCredentialsError(f"no {self._extra} token: {why}")

    def note_refusal(self) -> None:
        """The server may have revoked it."""
        self._due = min(self._due, self._asked_at + RETRY_AFTER)

    async def _renew(self) -> None:
        self._asked_at = _now()
        try:
            text, lifetime = await asyncio.to_thread(self._issue)
            if not (text and text.isascii() and text.isprintable() and lifetime > 0):
                raise ValueError("its issuer gave one that is empty, malformed or expired")
        except Exception as error:  # Each library has kinds of its own.
            self._failure, self._due = self._explain(error), _now() + RETRY_AFTER
        else:
            self._token, self._failure = text, ""
            self._expires, self._due = self._asked_at + lifetime, self._asked_at + RENEW_AT * lifetime
        finally:
            self._renewal = None

    def _explain(self, error: Exception) -> str:
        if isinstance(error, ImportError):
            extra = self._extra
            return f"install batch-autoscaler[{extra}], or run an image built with EXTRAS={extra}"
        if isinstance(error, KeyError | AttributeError | TypeError):
            return "its issuer's answer holds none"
        cause = root_cause(error)
        if cause != type(error).__name__ and not isinstance(error, FileNotFoundError | PermissionError):
            return f"cannot reach its issuer: {cause}"
        return _UNSHOWN.sub("", str(error)) or cause


def _now() -> float:
    return asyncio.get_running_loop().time()

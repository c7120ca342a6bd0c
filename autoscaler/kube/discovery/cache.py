"""Remembers what discovery found, and asks again, sparingly, about what it did not."""

import asyncio
import copy
import time
from collections import defaultdict
from typing import Any, TypeVar

from autoscaler.kube.discovery.resolver import Discovery, ScaleEndpoint
from autoscaler.kube.errors import KubeError
from autoscaler.kube.model.resources import Resource

T = TypeVar("T")

# Looking through every group costs many requests, so it is repeated this much less often.
_SWEEP_FACTOR = 15


class CachedDiscovery:
    """A resolver that remembers. Each document is fetched at most once in `min_refresh` seconds."""

    def __init__(self, plain: Discovery, *, min_refresh: float = 2.0) -> None:
        self._fetch = plain.fetch
        self._resolver = plain.through(self._document)
        self._min_refresh = min_refresh
        self._documents: dict[str, tuple[float, Any]] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._endpoints: dict[tuple[str, str, str | None], ScaleEndpoint] = {}
        self._kinds: dict[tuple[str, str | None], Resource] = {}

    async def resolve_scale(self, group: str, plural: str, version: str | None = None) -> ScaleEndpoint:
        key = (group, plural, version)
        if key not in self._endpoints:
            endpoint = await self._resolver.resolve_scale(group, plural, version)
            self._endpoints[key] = endpoint
        return self._endpoints[key]

    async def resolve_kind(self, kind: str, api_version: str | None = None) -> Resource:
        key = (kind.lower(), api_version)
        if key not in self._kinds:
            resource = await self._resolver.resolve_kind(kind, api_version)
            self._kinds[key] = resource
        return self._kinds[key]

    def forget(self, group: str, plural: str) -> None:
        """Call this after a 404 that may mean that the resource has moved to another version."""
        stale = (group, plural)
        self._endpoints = {key: found for key, found in self._endpoints.items() if key[:2] != stale}
        self._kinds = {
            key: found for key, found in self._kinds.items() if (found.group, found.plural) != stale
        }

    async def _document(self, path: str, into: type[T], sweep: bool) -> T:
        max_age = self._min_refresh * (_SWEEP_FACTOR if sweep else 1)
        outcome: T | KubeError
        async with self._locks[path]:
            known = self._documents.get(path)
            if known is not None and time.monotonic() - known[0] < max_age:
                outcome = known[1]
            else:
                try:
                    outcome = await self._fetch(path, into, sweep)
                except KubeError as error:
                    outcome = error
                self._documents[path] = (time.monotonic(), outcome)
        if isinstance(outcome, KubeError):
            # Raising one instance again and again would grow its traceback without end.
            raise copy.copy(outcome)
        return outcome

"""The Prometheus that scrapes the controller, and the targets that a command asks it about."""

import asyncio
import json
import math
import re
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import typer

from autoscaler.cli.errors import CommandError
from autoscaler.cli.options import answers_to
from autoscaler.core.model.readings import Missing
from autoscaler.policy import PolicyError, TargetSpec, load_config
from autoscaler.prometheus import PrometheusClient, RangeSeries, Source
from autoscaler.telemetry.metrics import PREFIX

BY_TARGET = "target_namespace, target_kind, target_name"
_TIMEOUT = 120.0
_MOST_BYTES = 256 * 1024 * 1024
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class TargetKey(NamedTuple):
    """A target, under whichever policies have held it."""

    namespace: str
    kind: str
    name: str

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "TargetKey":
        return cls(*(labels.get(label, "") for label in BY_TARGET.split(", ")))

    @property
    def label(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


@dataclass(frozen=True)
class Scope:
    """The targets that were asked for. A CronJob stands for its scheduled Jobs too."""

    namespace: str | None = None
    kind: str | None = None
    name: str | None = None

    @classmethod
    def named(cls, namespace: str | None, kind: str, name: str) -> "Scope":
        return cls(namespace, TargetSpec.model_validate({"kind": kind, "name": name}).kind, name)

    def series(self, metric: str, *more: str) -> str:
        matchers = [f"target_namespace={json.dumps(self.namespace)}"] if self.namespace else []
        if self.name is not None and self.kind == "CronJob":
            matchers.append(f"target_name=~{json.dumps(re.escape(self.name) + '(-[0-9]{8,})?')}")
        elif self.name is not None:
            matchers.append(f"target_name={json.dumps(self.name)}")
        return f"{PREFIX}_{metric}{{{', '.join((*matchers, *more))}}}"

    def once(self, metric: str, *more: str) -> str:
        """Around a failover, the old leader's series and the new one's both exist."""
        return f"max by ({BY_TARGET}) ({self.series(metric, *more)})"

    def holds(self, key: TargetKey) -> bool:
        return self.kind is None or answers_to(key.kind, self.kind if key.name == self.name else "Job")

    def __str__(self) -> str:
        what = f"{self.kind.lower()}/{self.name}" if self.kind else "any target"
        return f"{what} in namespace {self.namespace}" if self.namespace else what


class Store:
    """Queries that raise CommandError if they fail."""

    def __init__(self, client: PrometheusClient) -> None:
        self._client = client
        self.address = client.source.address

    async def between(self, query: str, start: float, end: float, step: float) -> tuple[RangeSeries, ...]:
        answer = await self._client.query_range(query, start, end, step)
        if isinstance(answer, Missing):
            raise CommandError(f"cannot read Prometheus at {self.address}: {answer.reason}: {answer.detail}")
        return answer

    async def at(self, query: str, moment: float) -> list[tuple[Mapping[str, str], float]]:
        found = await self.between(query, moment, moment, 1)
        return [
            (each.labels, value) for each in found for _, value in each.points[-1:] if math.isfinite(value)
        ]

    async def by_target(self, query: str, moment: float) -> dict[TargetKey, float]:
        return {TargetKey.of(labels): value for labels, value in await self.at(query, moment)}


async def together(queries: Mapping[_Key, Coroutine[Any, Any, _Value]]) -> dict[_Key, _Value]:
    """A few at a time, to spare a server that others use."""
    turn = asyncio.Semaphore(4)

    async def ask(query: Coroutine[Any, Any, _Value]) -> _Value:
        try:
            async with turn:
                return await query
        finally:
            query.close()

    return dict(zip(queries, await asyncio.gather(*map(ask, queries.values())), strict=True))


@asynccontextmanager
async def open_store(url: str | None, config: Path | None, name: str | None) -> AsyncIterator[Store]:
    source = _source(url, config, name)
    limits: dict[str, Any] = {
        "timeout": max(source.timeout, _TIMEOUT),
        "max_response_bytes": max(source.max_response_bytes, _MOST_BYTES),
    }
    async with PrometheusClient(replace(source, **limits)) as client:
        yield Store(client)


def _source(url: str | None, config: Path | None, name: str | None) -> Source:
    """A source's credentials go to another URL than its own only if the source is named."""
    try:
        given = None if url is None else Source(url)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--prometheus-url") from None
    if config is None:
        if given is None or name is not None:
            need = "--source needs --config" if name else "give --prometheus-url or --config"
            raise typer.BadParameter(f"{need}, for the Prometheus that scrapes the controller")
        return given
    try:
        sources = {key: Source(**each.connection()) for key, each in load_config(config).sources.items()}
    except (PolicyError, ValueError) as error:
        raise CommandError(str(error)) from None
    if given is not None and name is None:
        same = (each for each in sources.values() if each.endpoint("").path == given.endpoint("").path)
        return next((each for each in same if each.address == given.address), given)
    chosen = name or (next(iter(sources)) if len(sources) == 1 else "default")
    if chosen not in sources:
        advice = f"choose one of {', '.join(sources)} with --source" if sources else "give --prometheus-url"
        raise CommandError(f"{config} has no source {chosen}; {advice}")
    return sources[chosen] if given is None else replace(sources[chosen], url=given.url)

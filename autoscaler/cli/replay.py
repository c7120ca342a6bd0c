"""The items for `simulate`, from what Prometheus recorded."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from autoscaler.core.goals.wording import span as spoken
from autoscaler.core.model.readings import MAX_VALUE, Missing
from autoscaler.policy import NamedQueueSpec, Policy, PolicyError, QueueSpec, load_config
from autoscaler.prometheus import PrometheusClient, Source
from autoscaler.prometheus.decoding import RangeSeries
from autoscaler.simulator import InputError, Item
from autoscaler.simulator.arrivals.history import Figures, recorded_arrivals, why_not_a_rate
from autoscaler.simulator.arrivals.patterns import Pattern, from_rates, generate
from autoscaler.simulator.settings import QueuedItem
from autoscaler.text import printable

_TIMEOUT = 60.0
_USUAL_DURATION = 60.0
_STEPS = 5760
_MOST_NAMED = 5


@dataclass(frozen=True)
class Replay:
    """A stretch of the past, where to read it, and how to make items of it."""

    policy: Policy
    url: str | None
    config: Path | None
    start: float
    span: float
    duration: float | None
    sigma: float
    seed: int

    async def of_rate(self, query: str) -> list[Item]:
        step, queues = min(max(self.span / 1440, 1.0), 60.0), self.policy.all_queues
        found = await self._ask(
            queues[0].source if queues else "default", "--arrival-rate", query, step, step
        )
        if len(found) != 1:
            advice = "wrap it in sum()" if found else "check its name and labels, --start and --span"
            raise InputError(f"--arrival-rate gave {len(found)} series, not one: {advice}")
        # A rate describes the time before it.
        points = [(max(at - self.start - step, 0.0), rate) for at, rate in found[0].points if _usable(rate)]
        if why := why_not_a_rate(query, [rate for _, rate in points], queues):
            raise InputError(
                f"--arrival-rate must give items a second, but {why}. --history needs no such rate"
            )
        if sum(rate for _, rate in points) * step <= 0.5:
            raise InputError("--arrival-rate shows no arrivals in that time; it must give items a second")
        self._note_gaps(len(points), step)
        duration = self.duration or _USUAL_DURATION
        return from_rates(points, step, duration=duration, sigma=self.sigma, seed=self.seed)

    async def of_queues(self, series: str | None) -> list[Item]:
        """`series` is the value of `seriesLabel` to replay."""
        if not self.policy.all_queues:
            raise InputError("--history needs a policy with a queue")
        if series is not None and not any(
            queue.series_label or queue.each for queue in self.policy.all_queues
        ):
            raise InputError("--series needs a policy with queue.seriesLabel")
        items: list[Item] = []
        for number, (field, queue) in enumerate(self.policy.queue_fields().items()):
            found = await self._of_queue(field, queue, series, self.seed + number)
            items += (
                [QueuedItem.of(item, queue.name) for item in found]
                if isinstance(queue, NamedQueueSpec)
                else found
            )
        if not items:
            raise InputError("the policy's queries show no items in that time; check --start and --span")
        return sorted(items)

    async def _of_queue(self, field: str, queue: QueueSpec, series: str | None, seed: int) -> list[Item]:
        if queue.throughput is None and (queue.in_flight is None or self.duration is None):
            raise InputError(
                "depth alone cannot show the items that were taken at once: --history needs "
                f"{field}.throughput, or {field}.inFlight with --item-duration"
            )
        step = float(min(max(math.ceil(self.span / _STEPS), 15), 60))
        figures = await self._figures(field, queue, series, step)
        finished = [value for value in figures.get("throughput", ()) if value is not None]
        if queue.throughput and (why := why_not_a_rate(queue.throughput, finished, [queue])):
            raise InputError(f"{field}.throughput must give items a second, but {why}")
        busy = sum(value or 0.0 for value in figures.get("inFlight", ()))
        duration = self.duration or _USUAL_DURATION
        if self.duration is None and busy and any(finished):
            duration = busy / sum(finished)  # Little's law.
            _note(f"{field}: items took {spoken(duration)} on average, by inFlight over throughput")
        self._note_gaps(sum(depth is not None for depth in figures["depth"]), step)
        at_first, counts = recorded_arrivals(queue, figures, step, duration)
        rates = [(index * step, count / step) for index, count in enumerate(counts)]
        return [
            *generate(Pattern.BATCH, items=at_first, span=0, duration=duration, sigma=self.sigma, seed=seed),
            *from_rates(rates, step, duration=duration, sigma=self.sigma, seed=seed),
        ]

    async def _figures(
        self, field: str, queue: QueueSpec, series: str | None, step: float
    ) -> Mapping[str, Figures]:
        """Each query's value at each step. The depth is None where the controller would have had no data."""
        found = {
            name: await self._ask(queue.source, f"{field}.{name}", query, step)
            for name, query in queue.queries().items()
            if name != "oldestAge"
        }
        beats = found.pop("heartbeat", None)
        if label := queue.series_label or queue.each:
            series = series or self._only_series(queue, label, found["depth"])
            found = {
                name: [each for each in all_ if each.labels.get(label) == series]
                for name, all_ in found.items()
            }
        for name, each in found.items():
            # Unless absence means zero, a queue that was only ever empty still has its series.
            if not each and (name != "depth" or queue.on_missing_series != "zero"):
                raise InputError(
                    f"{field}.{name} matched no series in that time; check it, --start and --span"
                )
        figures = {
            name: [sum(at) if at else None for at in self._by_step(each, step)]
            for name, each in found.items()
        }
        if beats is not None:
            absent = 0.0 if queue.on_missing_series == "zero" else None
            figures["depth"] = [
                (absent if depth is None else depth) if beat and all(beat) else None
                for depth, beat in zip(figures["depth"], self._by_step(beats, step), strict=True)
            ]
        if all(depth is None for depth in figures["depth"]):
            raise InputError(
                f"{field} had no usable data in that time; check its heartbeat, --start and --span"
            )
        return figures

    def _only_series(self, queue: QueueSpec, label: str, depths: list[RangeSeries]) -> str:
        if self.policy.target.name and queue.target_label is None:
            return self.policy.target.name
        values = sorted({each.labels[label] for each in depths if label in each.labels})
        if len(values) > 1:
            raise InputError(f"choose one {label} with --series, such as {', '.join(values[:_MOST_NAMED])}")
        return values[0] if values else ""

    def _by_step(self, found: list[RangeSeries], step: float) -> list[list[float]]:
        steps: list[list[float]] = [[] for _ in range(int(self.span / step) + 1)]
        for series in found:
            for at, value in series.points:
                # Up, since VictoriaMetrics moves the start back to a multiple of the step.
                index = math.ceil((at - self.start) / step - 0.01)
                if 0 <= index < len(steps) and _usable(value):
                    steps[index].append(value)
        return steps

    async def _ask(
        self, source: str, what: str, query: str, step: float, after: float = 0
    ) -> list[RangeSeries]:
        async with PrometheusClient(self._source(source)) as client:
            answer = await client.query_range(query, self.start + after, self.start + self.span, step)
        if isinstance(answer, Missing):
            raise InputError(f"{what}: {answer.reason.value}: {answer.detail}")
        return list(answer)

    def _source(self, name: str) -> Source:
        if self.config is None:
            try:
                return Source(self.url or "", timeout=_TIMEOUT)
            except ValueError as error:
                raise typer.BadParameter(str(error), param_hint="--prometheus-url") from None
        try:
            source = load_config(self.config).sources.get(name)
        except PolicyError as error:
            raise InputError(str(error)) from None
        if source is None:
            raise InputError(f"{self.config} has no source {name}")
        return replace(Source(**source.connection()), timeout=max(source.timeout, _TIMEOUT))

    def _note_gaps(self, points: int, step: float) -> None:
        if (lacking := self.span - points * step) > 1.5 * step:
            _note(f"{spoken(lacking)} of {spoken(self.span)} have no data, and so no arrivals")


def _usable(value: float) -> bool:
    return 0 <= value <= MAX_VALUE


def _note(text: str) -> None:
    print(printable(f"note: {text}"), file=sys.stderr)

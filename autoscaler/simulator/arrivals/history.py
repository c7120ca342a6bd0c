"""Arrivals from a queue's recorded figures: what came in is what was finished, plus what piled up."""

import math
import re
from collections.abc import Mapping, Sequence

from autoscaler import promql
from autoscaler.policy import QueueSpec

# One figure at each step. None is no data.
Figures = Sequence[float | None]

_OUT_OF_STEP = 120.0  # Seconds, beside the lag: two slow scrapes.
_MAX_REACH = 240  # Steps.
_PER_SECOND = {"rate", "irate", "deriv", "ideriv", "rate_over_sum", "rollup_rate", "/", "*"}
_PER_RANGE = {"increase", "increase_pure", "delta", "idelta"}
_NAMED_AS_RATE = re.compile(r"(?:^|[_:])i?rate|per_?sec", re.IGNORECASE)


def recorded_arrivals(
    queue: QueueSpec, figures: Mapping[str, Figures], step: float, duration: float
) -> tuple[int, list[float]]:
    """The items there at first, and those that came in each step. `figures` goes by the queries' names."""
    depths = figures["depth"]
    busy = [value or 0.0 for value in figures.get("inFlight", [0.0] * len(depths))]
    backlog = [None if depth is None else depth + taken for depth, taken in zip(depths, busy, strict=True)]
    if queue.throughput is None:
        starts = [taken / duration for taken in busy]
        return round(depths[0] or 0), arrivals(depths, starts, step, lag=duration / 2)
    # A rate describes the middle of its range. Without inFlight, an item is out of sight while it runs.
    lag = max((promql.first_window(queue.throughput) or 0) - step, 0) / 2
    lag += duration if queue.in_flight is None else 0
    throughput = [value or 0.0 for value in figures["throughput"]]
    return round(backlog[0] or 0), arrivals(backlog, throughput, step, lag)


def arrivals(backlog: Figures, throughput: Sequence[float], step: float, lag: float) -> list[float]:
    """How many came in each step. An item shows in `throughput` `lag` seconds after it left the backlog."""
    shift = round(lag / step)
    counts, last = [0.0] * len(backlog), backlog[0] or 0.0
    for index, now in enumerate(backlog):
        if index and now is not None:
            counts[index] = now - last + throughput[min(index + shift, len(throughput) - 1)] * step
            last = now
    _cancel_dips(counts, reach=min(math.ceil((2 * lag + _OUT_OF_STEP) / step), _MAX_REACH))
    return counts[1:]


def _cancel_dips(counts: list[float], reach: int) -> None:
    """A dip is the figures' being out of step, and is taken from its neighbours. What is left was a purge."""
    for index in range(len(counts)):
        owed = max(-counts[index], 0.0)
        counts[index] += owed
        for distance in range(1, reach + 1):
            if not owed:
                break
            for other in (index - distance, index + distance):
                if 0 <= other < len(counts) and counts[other] > 0:
                    paid = min(owed, counts[other])
                    counts[other] -= paid
                    owed -= paid


def why_not_a_rate(query: str, values: Sequence[float], queues: Sequence[QueueSpec]) -> str | None:
    """What shows that a query does not give items a second, if anything does."""
    read = _selectors(query)
    for queue in queues:
        for name, gauge in (("depth", queue.depth), ("inFlight", queue.in_flight)):
            if read and read <= _selectors(gauge or "") and not any("_total" in text for text in read):
                return f"it reads only the gauge of queue.{name}"
    words = {text.lower() for kind, text in promql.terms(query) if kind in ("name", "symbol")}
    if words & _PER_SECOND or any(map(_NAMED_AS_RATE.search, read)):
        return None
    if counted := words & _PER_RANGE:
        return f"{min(counted)}() counts over its whole range; use rate()"
    if any(word.endswith("_total") for word in words):
        return "it reads a counter; wrap that in rate()"
    if len(set(values)) > 2 and all(value == math.floor(value) for value in values):
        return "its values are all whole numbers, like a gauge's; if it is a rate, append `* 1`"
    return None


def _selectors(query: str) -> set[str]:
    return {"".join(text.split()) for text, _ in promql.selectors(query)}

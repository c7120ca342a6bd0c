"""Generated arrivals, for trying a policy with no trace at hand."""

import bisect
import itertools
import math
import random
from collections.abc import Callable, Sequence
from enum import StrEnum

from autoscaler.simulator.settings import MAX_ITEMS, InputError, Item

_SLICES = 1440


class Pattern(StrEnum):
    """A built-in shape of arrivals over time."""

    STEADY = "steady"
    DAILY = "daily"
    BURSTS = "bursts"
    SPIKE = "spike"
    RAMP = "ramp"
    BATCH = "batch"


def _bump(x: float, centre: float, width: float) -> float:
    return math.exp(-(((x - centre) / width) ** 2) / 2)


_BURSTS = ((0.12, 0.02, 6), (0.34, 0.008, 16), (0.58, 0.04, 7), (0.84, 0.012, 10))  # Centre, width, height.
# The relative rate of arrivals, from the start (0) to the end (1).
_RATES: dict[Pattern, Callable[[float], float]] = {
    Pattern.STEADY: lambda x: 1.0,
    Pattern.DAILY: lambda x: 1.15 - math.cos(2 * math.pi * x),
    Pattern.BURSTS: lambda x: 0.4 + sum(height * _bump(x, at, width) for at, width, height in _BURSTS),
    Pattern.SPIKE: lambda x: 15.0 if 0.4 <= x < 0.45 else 1.0,
    Pattern.RAMP: lambda x: x,
}


def generate(
    pattern: Pattern, *, items: int, span: float, duration: float, sigma: float = 0.5, seed: int = 0
) -> list[Item]:
    """Random arrivals over `span` seconds, with log-normal durations whose mean is `duration`."""
    _check_count(items)
    rng = random.Random(seed)
    if pattern is Pattern.BATCH:
        return _with_durations([0.0] * items, duration, sigma, rng)
    rates = [_RATES[pattern]((index + 0.5) / _SLICES) for index in range(_SLICES)]
    slices = rng.choices(range(_SLICES), rates, k=items)
    arrivals = [(index + rng.random()) * span / _SLICES for index in slices]
    return _with_durations(arrivals, duration, sigma, rng)


def from_rates(
    points: Sequence[tuple[float, float]], step: float, *, duration: float, sigma: float = 0.5, seed: int = 0
) -> list[Item]:
    """Random arrivals at the given rates. A point is a time, and the items a second in the step from it."""
    totals = list(itertools.accumulate(rate * step for _, rate in points))
    count = round(totals[-1]) if totals else 0
    _check_count(count)
    rng = random.Random(seed)
    starts = (points[bisect.bisect(totals, rng.random() * totals[-1])][0] for _ in range(count))
    return _with_durations([start + rng.random() * step for start in starts], duration, sigma, rng)


def _check_count(items: int) -> None:
    if items > MAX_ITEMS:
        raise InputError(f"{items:,} items are more than the limit of {MAX_ITEMS:,}")


def _with_durations(arrivals: list[float], mean: float, sigma: float, rng: random.Random) -> list[Item]:
    return [Item(at, mean * rng.lognormvariate(-sigma * sigma / 2, sigma)) for at in sorted(arrivals)]

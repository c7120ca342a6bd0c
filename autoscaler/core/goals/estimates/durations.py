"""How long a pod runs, from those that have finished and those that have not.

The first pods to finish are the quick ones, so their mean alone is too low. Each running pod therefore counts
with the length to be expected of one that has lasted so long, taking run times to be log-normal.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

from msgspec import Struct

SHORTEST = 0.001
MEMORY = 500  # Runs.
# Until runs say otherwise, their spread is that of a log-normal with sigma 0.5.
USUAL_VARIANCE = 0.28
USUAL_VARIANCE_WEIGHT = 5.0
# Recent runs this many standard deviations to one side, on average, mean that the work has changed.
SHIFT = 0.8
RECENT = 16
HINT_WEIGHT = 25.0
# Real run times have outliers that no log-normal explains. A plan that believed them would go to its most.
MOST_VARIANCE = 1.5
OUTLIER = 5.0  # Times the mean.
OUTLIER_SHIFT = 0.1  # The most that a longer one moves the mean.
_GROUPS = 8
_MOST_ROUNDS = 40

normal_quantile = NormalDist().inv_cdf


class Runs(Struct, frozen=True, gc=False):
    """Finished runs, the older ones fading."""

    count: float = 0.0
    mean: float = 0.0
    mean_square: float = 0.0
    recent_mean: float = 0.0
    shift: float = 0.0
    crowd: float = 0.0  # The most pods that ran at once, lately.


class Shape(Struct, frozen=True, gc=False):
    """A log-normal distribution of seconds."""

    mean: float
    variance: float = USUAL_VARIANCE  # Relative to the square of the mean.
    evidence: float = 1.0  # The number of runs that it rests on.

    @property
    def sigma(self) -> float:
        return math.sqrt(math.log1p(max(self.variance, 1e-4)))

    def quantile(self, deviations: float) -> float:
        sigma = self.sigma
        return self.mean * math.exp(sigma * (deviations - sigma / 2))

    def deviations(self, seconds: float) -> float:
        sigma = self.sigma
        return math.log(max(seconds, SHORTEST) / self.mean) / sigma + sigma / 2

    def beyond(self, age: float) -> tuple[float, float]:
        """The mean, and the mean square, of the runs that last longer than `age`."""
        sigma = self.sigma
        z = math.log(max(age, SHORTEST) / self.mean) / sigma + sigma / 2
        if z > 6:  # Too rare for the arithmetic.
            length = age * (1 + sigma / 5)
            return length, length * length
        share = _above(z)
        square = self.mean * self.mean * math.exp(sigma * sigma)
        return self.mean * _above(z - sigma) / share, square * _above(z - 2 * sigma) / share


def _above(z: float) -> float:
    return math.erfc(z * 0.7071067811865476) / 2


def add_runs(runs: Runs, lengths: Sequence[float], shape: Shape | None, running: int) -> Runs:
    count, mean, square, recent, shift = runs.count, runs.mean, runs.mean_square, runs.recent_mean, runs.shift
    crowd = max(running + len(lengths), runs.crowd - len(lengths) / 4)
    # The first wave finishes in order of length, and so does the last: neither must look like a change.
    window = max(RECENT, 2 * crowd)
    for length in lengths:
        length = max(length, SHORTEST)
        count = min(count + 1, max(MEMORY, 4 * crowd))
        counted = min(length, _longest_to_count(count, mean))
        mean += (counted - mean) / count
        square += (counted * counted - square) / count
        recent += (length - recent) / min(count, window / 2)
        if shape is not None and count > window:
            shift += (min(max(shape.deviations(length), -2.5), 2.5) - shift) / window
            if abs(shift) > SHIFT:
                count, square, mean, shift = window / 2, square * (recent / mean) ** 2, recent, 0.0
    return Runs(count, mean, square, recent, shift, crowd)


def _longest_to_count(count: float, mean: float) -> float:
    return mean * max(OUTLIER, OUTLIER_SHIFT * count) if count > USUAL_VARIANCE_WEIGHT else math.inf


def age_groups(running_since: Sequence[float], now: float) -> list[tuple[float, int]]:
    """The ages of running pods in a few groups, oldest first, each with its size."""
    ordered = sorted(running_since)
    size = -(-len(ordered) // _GROUPS) or 1
    groups = (ordered[first : first + size] for first in range(0, len(ordered), size))
    return [(max(now - sum(group) / len(group), 0.0), len(group)) for group in groups]


def fit(
    runs: Runs, ages: Sequence[tuple[float, int]], hint: float | None, guess: Shape | None
) -> Shape | None:
    """Expectation-maximisation from `guess`. None with neither a finished run nor a hint."""
    if not runs.count and hint is None:
        return None
    count = runs.count
    shape = guess or Shape(max(hint or runs.mean, SHORTEST))
    # The first runs to finish may be the quick few, so only a lone straggler is taken for an outlier.
    if ages and ages[0][1] == 1:
        ages = [(min(ages[0][0], _longest_to_count(count, runs.mean)), 1), *ages[1:]]
    for _ in range(_MOST_ROUNDS):
        pods, total, squares = count, count * runs.mean, count * runs.mean_square
        for age, size in ages:
            length, square = shape.beyond(age)
            pods, total, squares = pods + size, total + size * length, squares + size * square
        mean = max(total / pods if pods else hint or 0.0, SHORTEST)
        seen = min(max(squares / pods / (mean * mean) - 1, 0.0), MOST_VARIANCE) if count else 0.0
        variance = (seen * count + USUAL_VARIANCE * USUAL_VARIANCE_WEIGHT) / (count + USUAL_VARIANCE_WEIGHT)
        weight = 0.0
        if hint is not None:
            # The hint stands while chance could explain its distance from the runs, and no longer.
            surprise = math.log(mean / hint) ** 2 * (count + 1) / variance / 4
            weight = max(pods - count, HINT_WEIGHT) / (1 + surprise * surprise)
            mean = (mean * pods + hint * weight) / (pods + weight)
        settled = abs(mean - shape.mean) < 0.004 * mean
        shape = Shape(mean, variance, count + weight)
        if settled:
            break
    return shape

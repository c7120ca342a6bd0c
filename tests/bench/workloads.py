"""Workloads on public arrival traces. The arrivals are real; the durations are modelled."""

import csv
import datetime
import math
import random
from pathlib import Path

from autoscaler.simulator import Item

NAMES = ("code", "conv", "spike", "elb", "taxi")


def log_normal(rng, mean, sigma):
    return rng.lognormvariate(math.log(mean) - sigma * sigma / 2, sigma)


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _requests(path, stretch, tokens_a_second):
    rows = _rows(path)
    times = [datetime.datetime.fromisoformat(row["TIMESTAMP"]) for row in rows]
    return [
        Item(
            (time - times[0]).total_seconds() * stretch,
            int(row["ContextTokens"]) / 200 + int(row["GeneratedTokens"]) / tokens_a_second,
        )
        for time, row in zip(times, rows, strict=True)
    ]


def _counts(path, first, rows, period, mean, rng, divisor=1):
    counts = [round(float(row["value"]) / divisor) for row in _rows(path)[first : first + rows]]
    return sorted(
        Item((index + rng.random()) * period, log_normal(rng, mean, 0.8))
        for index, count in enumerate(counts)
        for _ in range(count)
    )


def workload(folder: Path, name: str, variant: int = 0) -> list[Item]:
    """Variant 0 is the published one. Others take later rows, other seeds and other stretches of time."""
    rng = random.Random(f"{name}-{variant}")
    if name == "code":
        return _requests(folder / "AzureLLMInferenceTrace_code.csv", (10, 5, 20, 14, 7)[variant % 5], 2)
    if name == "conv":
        return _requests(folder / "AzureLLMInferenceTrace_conv.csv", (4, 8, 2, 16, 6)[variant % 5], 10)
    if name == "spike":
        return _counts(folder / "nab_Twitter_volume_AAPL.csv", 1300 + 1600 * variant, 288, 300, 30, rng)
    if name == "elb":
        return _counts(folder / "nab_elb_request_count_8c0756.csv", 400 * variant, 288, 300, 60, rng)
    return _counts(folder / "nab_nyc_taxi.csv", 1000 * variant, 96, 1800, 60, rng, divisor=20)


def drifted(items, factor):
    """From halfway through, by time, items take `factor` times as long."""
    half = items[-1].arrival / 2
    return [item if item.arrival < half else Item(item.arrival, item.duration * factor) for item in items]


def thinned(items, an_hour=30):
    """A random sample of the items, which keeps their bursts and lulls."""
    rng, share = random.Random(len(items)), an_hour * items[-1].arrival / 3600 / len(items)
    return [item for item in items if rng.random() < share]


def request_durations(folder: Path, name: str) -> list[float]:
    """Of `code` or `conv`: they follow the requests' measured sizes, and are far from log-normal."""
    return [item.duration for item in workload(folder, name)]

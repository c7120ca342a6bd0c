"""finishWithin on seeded Jobs, against the lowest constant parallelism that would have sufficed."""

import heapq
import math
import random
import statistics
from typing import NamedTuple

from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.job_controller import BATCH_PERIOD
from autoscaler.policy import parse_policy
from autoscaler.simulator import Item, Settings, simulate
from tests.bench.workloads import log_normal

MAX = 200
OVERHEAD = Settings().startup + BATCH_PERIOD
EVIDENCE = ("an earlier run", "a true hint", "a hint half too low", "a hint twice too high", "none")
_HINTS = {"a true hint": 1, "a hint half too low": 0.5, "a hint twice too high": 2}


class Outcome(NamedTuple):
    on_time: bool
    peak_ratio: float
    time_used: float
    interrupted: int


def run_time(durations, parallelism):
    free = [0.0] * parallelism
    for duration in durations:
        heapq.heapreplace(free, free[0] + OVERHEAD + duration)
    return max(free) - BATCH_PERIOD


def _policy(seconds, hint=None):
    worker = f"worker: {{itemDuration: {hint:.3f}}}" if hint else ""
    return parse_policy(
        f"target: {{kind: CronJob, name: job}}\ngoal: {{finishWithin: {seconds:.3f}}}\nmax: {MAX}\n{worker}"
    )


def run_job(seed, evidence, measured=None):
    """With `measured` durations, the items are drawn from those, scaled to the Job's mean."""
    rng = random.Random(seed)
    completions = round(50 * 100 ** rng.random())
    mean, sigma, slack = 30 * 20 ** rng.random(), rng.uniform(0.2, 0.8), rng.uniform(2, 10)
    scale = mean / statistics.fmean(measured) if measured else 0.0
    durations, earlier = (
        [
            scale * rng.choice(measured) if measured else log_normal(rng, mean, sigma)
            for _ in range(completions)
        ]
        for _ in range(2)
    )
    deadline = slack * run_time(durations, MAX)
    lowest = next(
        parallelism
        for parallelism in range(math.ceil(sum(durations) / deadline), MAX + 1)
        if run_time(durations, parallelism) <= deadline
    )
    learned = Learned()
    if evidence == "an earlier run":
        before = Settings(start=Settings().start - 7 * 86400)
        learned = simulate([Item(0, duration) for duration in earlier], _policy(deadline), before).learned
    policy = _policy(deadline, mean * _HINTS.get(evidence, 0))
    result = simulate([Item(0, duration) for duration in durations], policy, learned=learned)
    scores = result.scores
    on_time = scores.finished == completions and result.last_finish <= deadline
    return Outcome(on_time, scores.peak_workers / lowest, result.last_finish / deadline, scores.interrupted)

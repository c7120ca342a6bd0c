"""When a Job's remaining work will be done, and the parallelism that gets it done by a given time."""

import math

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.goals.estimates.durations import Shape, age_groups, normal_quantile
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.goals.places import REPLACEMENT
from autoscaler.core.model.observation import Observation, Target, counts_completions
from autoscaler.core.model.readings import whole
from autoscaler.policy import Policy

EVEN_ODDS = 0.5
# With this many waves to go, the ages of the running pods make no difference.
MANY_WAVES = 30


class Work(Struct, frozen=True, gc=False):
    """What a Job has left. A place is a worker, or one of its slots if it runs several items at once."""

    shape: Shape
    waiting: float  # Items not yet started.
    running: float
    under_way: float  # Seconds of work left in the running items.
    longest: float  # Seconds until the last of those should end.
    overhead: float  # Seconds that an item holds its place before it starts.
    lead: float = 0.0  # Seconds before any place is up.
    concurrency: int = 1
    loading: float = 0.0  # The part of `shape` that a pod spends before its item.

    def seconds(self, workers: int, risk: float = EVEN_ODDS) -> float:
        """The time that it takes, but for a chance of `risk`."""
        if not self.waiting:
            return self.longest
        places = workers * self.concurrency
        if places <= 0:
            return math.inf
        shape, turn = self.shape, self.shape.mean + self.overhead
        last_start = 0.0
        if self.waiting + self.running > places:
            total = max(max(self.waiting - 1, 0.0) * turn + self.under_way, 0.0)
            # When the last item starts, the other places still hold part of an item each, unless items are
            # so alike that they move in waves.
            mixed = min(2 * math.sqrt(shape.variance * total / turn / places), 1.0)
            held = (turn + min(shape.variance, 1.0) * shape.mean * shape.mean / turn) / 2
            last_start = max(total / places - mixed * (1 - 1 / places) * held, 0.0)
        return max(self.lead + last_start + self.overhead + self._last_wave(places, risk), self.longest)

    def _last_wave(self, places: float, risk: float) -> float:
        """From the last item's start to the end of whichever runs longest."""
        shape = self.shape
        rivals = max(min(places, self.waiting), 1.0)
        if self.waiting + self.running > places:
            # Earlier items have a head start, so only those begun within a long item's usual overrun count.
            z = max(normal_quantile((1 - risk) ** (1 / min(rivals, 1e6))), 1.0)
            overrun = shape.quantile(z) * shape.sigma / z
            rivals = 1 + min(places * overrun / (shape.mean + self.overhead), max(self.waiting - 1, 0.0))
        return shape.quantile(normal_quantile((1 - risk) ** (1 / min(rivals, 1e6))))

    def workers_for(self, seconds: float, risk: float, ceiling: int, guess: int) -> int:
        """The fewest that take no longer, or `ceiling`."""
        low, high, work = 1, ceiling, replace(self, longest=0.0)  # None can hurry a running item.
        # The answer is usually that of the last decision.
        probes = [guess - 1, guess]
        while low < high:
            probe = probes.pop() if probes else (low + high) // 2
            if low <= probe < high:
                if work.seconds(probe, risk) <= seconds:
                    high = probe
                else:
                    low = probe + 1
        return high


def _under_way(shape: Shape, running_since: tuple[float, ...], now: float) -> tuple[float, float]:
    """The seconds that running pods have left: in all, and the one that has most."""
    if not running_since:
        return 0.0, 0.0
    left = [(shape.beyond(age)[0] - age, size) for age, size in age_groups(running_since, now)]
    rivals = 1 + (len(running_since) - 1) * min(shape.sigma, 1.0)
    slowest = shape.quantile(normal_quantile(EVEN_ODDS ** (1 / rivals))) - max(now - max(running_since), 0.0)
    return sum(seconds * size for seconds, size in left), max(slowest, max(left)[0])


def work_left(
    policy: Policy, learned: Learned, observation: Observation, target: Target, now: float
) -> Work | None:
    """None while nothing says how much there is, or how long an item takes."""
    job, workers = target.job, target.workers
    known, loading = learned.startup, learned.startup.loading(policy)
    # A guess would raise alarms, and workers, that the first pods may refute within seconds.
    startup = known.so_far(now) if known.is_guess(policy) else known.seconds(policy)
    if job.remaining is not None and counts_completions(policy, target):
        shape = learned.shape
        if shape is None:
            return None
        waiting = max(job.remaining - workers.uncounted_successes - workers.running, 0)
        if waiting > MANY_WAVES * workers.running:
            under_way, longest = workers.running * shape.mean * (1 + shape.variance) / 2, 0.0
        else:
            under_way, longest = _under_way(shape, workers.running_since, now)
        return Work(
            shape,
            waiting=waiting,
            running=workers.running,
            # Pods that are starting have half of their start-up behind them.
            under_way=under_way - workers.starting * (startup - loading) / 2,
            longest=longest,
            overhead=startup - loading + REPLACEMENT,
            loading=loading,
        )
    queue, flow, duration = whole(observation.queue), learned.flow, learned.item_duration
    if queue is None or flow is None or duration is None:
        return None
    part = 1 / max(learned.queue_jobs, 1)
    return Work(
        Shape(duration, evidence=max(flow.finished, 1.0)),
        waiting=queue.depth * part,
        running=flow.busy * part,
        under_way=flow.busy * part * duration * 0.7,
        longest=duration if flow.busy else 0.0,
        overhead=0.0,
        lead=0.0 if workers.running_by(now - loading) else startup,
        concurrency=policy.worker.concurrency,
    )

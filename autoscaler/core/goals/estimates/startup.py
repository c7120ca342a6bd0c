"""Start-up: the time from a pod's creation until it takes work.

The pod's status dates the first part, until it runs. The second part, its loading, shows only in a readiness
probe or in the queue: while items wait, a pod that holds none is not ready for one.
"""

import math
from bisect import bisect_right
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.observation import Observation
from autoscaler.core.model.readings import Reading, each_reading, whole
from autoscaler.core.model.workers import PodStage
from autoscaler.policy import Combine, Policy

USUAL_STARTUP = 30.0
MEMORY = 20  # Starts.
# One scrape is dated a few milliseconds differently each time it is read.
SAME_SAMPLE = 0.5
# A pod that has taken no item by then has some other trouble, unless loading is known to take that long.
LONGEST_LOADING = 600.0


class Seconds(Struct, frozen=True, gc=False):
    """How long something has lately taken."""

    mean: float = 0.0
    spread: float = 0.0  # The mean distance from `mean`.
    longest: float = 0.0  # It rises at once, and fades.
    count: int = 0

    def add(self, seconds: float) -> "Seconds":
        count = min(self.count + 1, MEMORY)
        mean = self.mean + (seconds - self.mean) / count
        spread = self.spread + (abs(seconds - self.mean) - self.spread) / count if self.count else 0.0
        return Seconds(mean, spread, max(seconds, self.longest + (mean - self.longest) / MEMORY), count)


class Startup(Struct, frozen=True, gc=False):
    """What the pods so far have shown. They are known by the moment at which they began to run."""

    boot: Seconds = Seconds()  # From creation to running.
    load: Seconds = Seconds()  # From running to the first item.
    first_asked_at: float | None = None  # Since when pods have been on their way, with none yet measured.
    newest: float = -math.inf
    unready: tuple[float, ...] = ()  # Those that have yet to be Ready, or to take an item.
    loaded_by: float = -math.inf  # Those up to this one had loaded when the queue was last sampled.
    sampled_at: float = -math.inf
    depth: float = 0.0
    is_exact: bool = False  # Then, nothing was in flight beyond what the loaded pods could hold.
    loading_for: float = 0.0  # Then, the oldest of the others had let items wait for this long.

    def loading(self, policy: Policy) -> float:
        """From running to the first item. The hint stands until there is evidence against it."""
        if self.load.count or policy.worker.startup is None:
            return self.load.mean
        return max(policy.worker.startup - self.boot.mean, 0.0) if self.boot.count else 0.0

    def seconds(self, policy: Policy) -> float:
        if self.boot.count:
            return self.boot.mean + self.loading(policy)
        return USUAL_STARTUP if policy.worker.startup is None else policy.worker.startup

    def is_guess(self, policy: Policy) -> bool:
        return not self.boot.count and policy.worker.startup is None

    def so_far(self, now: float) -> float:
        """What the first pods have taken, while none has been measured."""
        if self.first_asked_at is not None:
            return now - self.first_asked_at
        return 0.0 if self.load.count else self.boot.mean + self.loading_for

    def loaded_at(self, sampled_at: float) -> float:
        """The pods up to this one had loaded by that sample."""
        return min(self.loaded_by, sampled_at) if self.newest > self.loaded_by else sampled_at

    @property
    def spread(self) -> float:
        return self.boot.spread + self.load.spread

    @property
    def slow(self) -> float | None:
        """What hardly any start exceeds. None until one has been seen through to its first item."""
        if not self.boot.count or not self.load.count:
            return None
        return sum(max(part.mean + 3 * part.spread, part.longest) for part in (self.boot, self.load))


NO_STARTUP = Startup()


def follow_startup(policy: Policy, known: Startup, observation: Observation, now: float) -> Startup:
    pod_sets = [target.workers for target in observation.targets]
    boot, is_coming = known.boot, False
    for workers in pod_sets:
        is_coming = is_coming or workers.active > workers.running
        for seconds in workers.startups:
            boot = boot.add(max(seconds, 0.0))
    asked_at = None
    if is_coming and not boot.count:
        asked_at = now if known.first_asked_at is None else known.first_asked_at
    if boot is not known.boot or asked_at != known.first_asked_at:
        known = replace(known, boot=boot, first_asked_at=asked_at)
    if not boot.count:
        return known
    known = _by_readiness(policy, known, observation, now)
    if (
        not known.load.count
        and policy.worker.startup
        and any(run < known.loading(policy) for each in pod_sets for run in each.runs)
    ):
        known = replace(known, load=known.load.add(0.0))  # A whole run was shorter, so the hint is wrong.
    queue = whole(observation.queue)
    has_new_pods = is_coming or known.newest > known.loaded_by
    if not has_new_pods or queue is None or queue.sampled_at < known.sampled_at + SAME_SAMPLE:
        return known
    return _by_queue(policy, known, observation, queue)


def _by_readiness(policy: Policy, known: Startup, observation: Observation, now: float) -> Startup:
    """A probe may pass long before the work begins, so it is never evidence against a longer time."""
    pod_sets = [target.workers for target in observation.targets]
    newest = max([known.newest, *(each.running_since[-1] for each in pod_sets if each.running_since)])
    if newest == known.newest and not known.unready:
        return known
    load, unready, watched = known.load, [], set(known.unready)
    since = max(known.newest, now - LONGEST_LOADING)
    for pod in (pod for each in pod_sets if watched or each.ready < each.running for pod in each.pods):
        began = pod.running_since
        if began is None or not (began in watched or began > since) or pod.trouble or pod.restarted_at:
            continue
        if pod.stage is not PodStage.READY:
            unready.append(began)
        elif began in watched and now - began > known.loading(policy):
            load = load.add(now - began)
    return replace(known, load=load, newest=newest, unready=tuple(unready))


class _Sample(NamedTuple):
    """A queue's sample, set against the pods that have run since the one before."""

    began: list[float]  # Oldest first.
    working: int | None  # How many of them have had an item, if the sample says.


def _by_queue(policy: Policy, known: Startup, observation: Observation, queue: Reading) -> Startup:
    at, expected = queue.sampled_at, known.loading(policy)
    began, working = _count_working(policy, known, observation, queue)
    loaded = bisect_right(began, known.loaded_by)
    load, loaded_by, loading_for, unready = known.load, known.loaded_by, 0.0, known.unready
    # With more or fewer in flight than the loaded pods account for, the count says nothing of the others.
    if working is not None and working >= loaded and known.is_exact:
        if loaded < min(working, len(began)):
            load = load.add(_between(known.loading_for, at - began[loaded], expected))
            loaded = min(working, len(began))
            loaded_by = began[loaded - 1]
            unready = tuple(each for each in unready if each > loaded_by)
        if loaded < len(began) and all(each.depth for each in each_reading(queue)):
            loading_for = at - began[loaded]
    if not 0 < loading_for < max(LONGEST_LOADING, 3 * expected):
        loading_for, expected = 0.0, load.mean if load.count else expected
        loaded_by = max(loaded_by, min([at - expected, *(each - SAME_SAMPLE for each in unready)]))
    return replace(
        known,
        load=load,
        unready=unready,
        loaded_by=loaded_by,
        sampled_at=at,
        depth=queue.depth,
        is_exact=(working or 0) <= bisect_right(began, loaded_by),
        loading_for=loading_for,
    )


def _between(least: float, most: float, expected: float) -> float:
    """Samples only bracket the moment. Unless they bear out what was expected, the latest is taken."""
    return expected if least <= expected <= most else most


def _count_working(policy: Policy, known: Startup, observation: Observation, queue: Reading) -> _Sample:
    at, done, leaving = queue.sampled_at, 0, 0
    began: list[float] = []
    for target in observation.targets:
        workers = target.workers
        began += workers.running_since[: workers.running_by(at)]
        leaving += workers.terminating
        for end in workers.ended_since(known.sampled_at):
            if end.began is not None and end.began <= at and (end.succeeded or end.at > at):
                began.append(end.began)
                done += end.at <= at
    began.sort()
    has_fallen = queue.depth < known.depth
    is_cold = bool(began) and began[0] > known.loaded_by
    counts = [each.in_flight for each in each_reading(queue) if each.in_flight is not None]
    if counts:
        in_flight = max(counts) if policy.combine is Combine.MAX else sum(counts)
        working = max(math.ceil(in_flight / policy.worker.concurrency) - leaving, 0) + done
        return _Sample(began, max(working, is_cold and has_fallen))  # Quick items slip between samples.
    # The depth alone speaks only of the first pods, and only while no arrivals hide what they take.
    if is_cold and queue.depth <= known.depth and not any(goal.items_per_worker for goal in policy.goals):
        return _Sample(began, max(math.ceil(known.depth - queue.depth), done))
    return _Sample(began, None)

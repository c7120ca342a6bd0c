"""Virtual time: items arrive, Prometheus scrapes, a scaler ticks."""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from autoscaler.core.goals.due import deadline_of
from autoscaler.core.goals.estimates.flow import rate_window
from autoscaler.core.goals.estimates.learning import Learned
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.observation import JobFacts, Target
from autoscaler.core.plan import History
from autoscaler.core.scrapes import GRID, LEAST_MARGIN, step_for
from autoscaler.core.ways.timed.model import Timing
from autoscaler.policy import Lifetime, Policy
from autoscaler.simulator.baselines import HPA_WINDOW, KEDA_POLLING, HpaModel, ScaledJobModel
from autoscaler.simulator.cluster import Cluster, TargetShape
from autoscaler.simulator.loop import Autoscaler
from autoscaler.simulator.lulls import LONGEST_LEAP_WITH_SCHEDULE, Lulls
from autoscaler.simulator.result import Point, Result, score
from autoscaler.simulator.scraper import Scraper
from autoscaler.simulator.settings import (
    MAX_DAYS,
    MAX_ITEMS,
    MAX_SECONDS,
    MAX_WORKERS,
    InputError,
    Item,
    Settings,
    queue_numbers,
    queue_shows_pods,
    shows_pods,
)

# After the last item, workers are paid for until they are gone, but for no longer than this.
WIND_DOWN = 3600.0
# With items left and none finishing, give up after this long. A schedule may open only once a week.
PATIENCE = 86400.0
SCHEDULE_PATIENCE = 8 * 86400.0

Progress = Callable[[int], None]  # Told the number of finished items, now and then.
_DEFAULTS = Settings()


class _Scaler(Protocol):
    """Whatever sizes the simulated workers: our autoscaler, or a model of another."""

    interval: float

    def tick(self) -> None: ...


def simulate(
    items: Iterable[Item],
    policy: Policy,
    settings: Settings = _DEFAULTS,
    *,
    learned: Learned | None = None,
    progress: Progress | None = None,
    on_decision: Callable[[Decision], None] | None = None,
) -> Result:
    """Run the controller's own `decide` on one target. Raises InputError."""
    if policy.each is not None:
        policy = policy.for_one_of_each(policy.max)
    if settings is _DEFAULTS and policy.worker.startup is not None:
        settings = Settings(startup=policy.worker.startup)
    run = _Run(items, policy, settings)
    history = History() if learned is None else History(learned=learned)
    scaler = Autoscaler(policy, run.cluster, run.scraper, history, on_decision)
    result = run.play(scaler, progress, ends_with_work=policy.target.is_batch and not policy.target.launch)
    return replace(result, conditions=tuple(scaler.conditions), learned=scaler.history.learned)


def simulate_hpa(
    items: Iterable[Item],
    policy: Policy,
    settings: Settings = _DEFAULTS,
    *,
    target: float,
    window: float = HPA_WINDOW,
    progress: Progress | None = None,
) -> Result:
    """A model of the HPA on a Deployment, within the policy's bounds and scored against its goal."""
    run = _Run(items, policy, settings, TargetShape(concurrency=policy.worker.concurrency))
    scaler = HpaModel(
        run.cluster, run.scraper, target=target, window=window, lowest=policy.min or 0, highest=policy.max
    )
    return run.play(scaler, progress, ends_with_work=False)


def simulate_keda(
    items: Iterable[Item],
    policy: Policy,
    settings: Settings = _DEFAULTS,
    *,
    accurate: bool,
    one_item: bool = True,
    target: float = 1.0,
    polling: float = KEDA_POLLING,
    progress: Progress | None = None,
) -> Result:
    """A model of KEDA's ScaledJob, within the policy's max and scored against its goal."""
    shape = TargetShape(one_item, 1 if one_item else policy.worker.concurrency, replaces=False)
    run = _Run(items, policy, replace(settings, initial_workers=0), shape)
    scaler = ScaledJobModel(
        run.cluster, run.scraper, accurate=accurate, target=target, polling=polling, highest=policy.max
    )
    return run.play(scaler, progress, ends_with_work=False)


def shape_of(policy: Policy, items: int) -> TargetShape:
    """A Job has one completion an item, unless the policy says that its workers are long-lived."""
    target, lifetime = policy.target, policy.worker.lifetime
    if target.launch:
        one_item = lifetime is not Lifetime.LONG_LIVED
        stands_by = bool(policy.spare or policy.min or any(window.min for window in policy.schedule))
        concurrency = 1 if one_item else policy.worker.concurrency
        return TargetShape(one_item, concurrency, replaces=False, waits=stands_by)
    has_completions = target.is_batch and not target.elastic and lifetime is not Lifetime.LONG_LIVED
    one_item = has_completions or (lifetime is Lifetime.ONE_ITEM and not target.elastic)
    return TargetShape(
        one_item=one_item,
        concurrency=1 if one_item else policy.worker.concurrency,
        completions=items if has_completions else None,
        ordinals=target.elastic or target.kind == "StatefulSet",
        redoes_deleted=has_completions and not policy.all_queues,
    )


class _Run:
    """One simulation: its cluster, its scrapes and its scores."""

    def __init__(
        self, items: Iterable[Item], policy: Policy, settings: Settings, peer: TargetShape | None = None
    ) -> None:
        self._items = sorted(items, key=lambda item: item.arrival)
        self._policy, self._settings = policy, settings
        gated = settings.gated and policy.target.is_batch and not policy.target.launch
        shape = peer or replace(shape_of(policy, len(self._items)), gated=gated)
        _check(self._items, policy, settings, shape)
        self.cluster = Cluster(self._items, shape, settings)
        queue = policy.queue
        self.scraper = Scraper(
            self.cluster,
            window=settings.rate_window or rate_window(queue and queue.throughput),
            lag=policy.lag,
            per_pod=peer is None and shows_pods(policy, settings),
            shows_age=bool(queue and queue.oldest_age),
        )
        if peer is None:
            self.cluster.queue_numbers = queue_numbers(self._items, policy)
            self.scraper.parts = [
                Scraper(
                    self.cluster,
                    window=settings.rate_window or rate_window(each.throughput),
                    lag=each.lag,
                    per_pod=queue_shows_pods(each, settings),
                    shows_age=bool(each.oldest_age),
                    number=number,
                )
                for number, each in enumerate(policy.queues)
            ]
        initial = settings.initial_workers
        self.cluster.size = (policy.min or 0) if initial is None else initial

    def play(self, scaler: _Scaler, progress: Progress | None, *, ends_with_work: bool) -> Result:
        cluster, policy, settings, items = self.cluster, self._policy, self._settings, self._items
        start, events, total = settings.start, cluster.events, len(items)
        series: list[Point] = []
        patience = SCHEDULE_PATIENCE if policy.schedule else PATIENCE
        patience += max(cluster.durations) + settings.startup
        over = False
        windows = [settings.rate_window or rate_window(queue.throughput) for queue in policy.all_queues]
        lulls = Lulls(
            cluster,
            memory=policy.lag + max(windows, default=0.0),
            longest=LONGEST_LEAP_WITH_SCHEDULE if policy.schedule else math.inf,
        )

        def scrape(leapt: float) -> None:
            nonlocal over
            if leapt:
                self.scraper.postpone(leapt)
            self.scraper.scrape()
            pods = len(cluster.active) + len(cluster.terminating)
            series.append(
                Point(cluster.now - start, len(cluster.queue), cluster.in_flight, cluster.size, pods)
            )
            # The heap's two earliest entries are among its first three, and one may be the tick.
            leap = lulls.leap(
                min([arrivals[arrived], *(at for at, _, do, _ in events[:3] if do is not tick)])
            )
            cluster.at(cluster.now + settings.scrape + leap, scrape, leap)
            if progress is not None:
                progress(cluster.finished)
            quiet = cluster.now - max(cluster.last_finish, start + items[-1].arrival)
            if cluster.finished == total:
                over = pods <= max(policy.min or 0, policy.spare) or quiet > WIND_DOWN
            else:
                over = quiet > patience or cluster.now - start > 2 * MAX_SECONDS

        step, delay, spread = _ticks(scaler, policy, settings.scrape)
        first_tick = start + delay

        def tick(count: int) -> None:
            if cluster.now < lulls.until:
                count = max(count, math.ceil((lulls.until - first_tick) / step))
            else:
                scaler.tick()
                lulls.ticked = True
            # Without jitter, pods with round durations would end at the very instant of a tick.
            jitter = (count * 0.618 % 1 - 0.5) * spread
            cluster.at(first_tick + count * step + jitter, tick, count + 1)

        cluster.reconcile()
        cluster.at(start, scrape, 0.0)
        cluster.at(first_tick, tick, 1)
        arrivals, arrived = [*cluster.arrivals, math.inf], 0
        while not over and not (ends_with_work and cluster.finished == total):
            if arrivals[arrived] <= events[0][0]:
                cluster.now = arrivals[arrived]
                cluster.arrive(arrived)
                arrived += 1
            else:
                cluster.now, _, action, argument = heapq.heappop(events)
                action(argument)
        cluster.close()
        series.append(Point(cluster.now - start, len(cluster.queue), cluster.in_flight, cluster.size, 0))

        due = deadline_of(policy, Target("", Timing(), "", 0, job=JobFacts(started_at=start)), start)
        deadline = None if due is None else due - start
        max_wait = (policy.goal.max_wait or settings.max_wait) if due is None else None
        limits = [queue.goal.max_wait for queue in policy.queues]
        scores, waits = score(cluster, items, max_wait, deadline, limits)
        times = [item.arrival for item in items]
        return Result(scores, series, times, waits, cluster.last_finish - start, max_wait, deadline)


def _ticks(scaler: _Scaler, policy: Policy, scrape: float) -> tuple[float, float, float]:
    """The time between two ticks, from the first scrape to the first tick, and by which each may stray."""
    interval = scaler.interval
    if isinstance(scaler, Autoscaler) and policy.all_queues and (step := step_for(scrape, interval)):
        return step, LEAST_MARGIN + GRID / 2, GRID
    # Out of step with the scrapes, a sample waits half a period for its tick, on average.
    return interval, min(interval, scrape) / 2 if policy.all_queues else 0.0, min(interval / 5, 1.0)


def _check(items: list[Item], policy: Policy, settings: Settings, shape: TargetShape) -> None:
    if not items:
        raise InputError("there are no items to simulate")
    if len(items) > MAX_ITEMS:
        raise InputError(f"{len(items):,} items are more than the limit of {MAX_ITEMS:,}")
    if not all(0 <= item.arrival < math.inf and 0 <= item.duration < math.inf for item in items):
        raise InputError("arrivals and durations must be finite and not negative")
    if not 0 <= settings.loading <= settings.startup:
        raise InputError("loading is a part of the start-up time, and cannot be longer")
    if not settings.scrape > 0:
        raise InputError("the scrape interval must be above 0")
    if max(item.arrival + item.duration for item in items) > MAX_SECONDS:
        raise InputError(
            f"the items span more than the limit of {MAX_DAYS} days; are their times in seconds?"
        )
    most = max([policy.max, *(window.max or 0 for window in policy.schedule)])
    if most and sum(item.duration for item in items) / (most * shape.concurrency) > MAX_SECONDS:
        raise InputError(f"at max {most} the work takes more than the limit of {MAX_DAYS} days")
    floors = [policy.min, settings.initial_workers, *(window.min for window in policy.schedule)]
    if max(floor or 0 for floor in floors) > MAX_WORKERS:
        raise InputError(f"at most {MAX_WORKERS:,} workers can be simulated")

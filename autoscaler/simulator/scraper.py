"""What Prometheus would know of the cluster: samples, as old as their scrape."""

from collections import deque
from typing import NamedTuple

from autoscaler.simulator.cluster import Cluster


class Sample(NamedTuple):
    """What one scrape saw of the queue."""

    at: float
    depth: int
    in_flight: int
    throughput: float
    by_pod: dict[str, float] | None
    finished: int = 0
    oldest_age: float = 0.0


class Scraper:
    """Prometheus's stand-in: it samples the simulated queue at intervals."""

    def __init__(
        self,
        cluster: Cluster,
        *,
        window: float,
        lag: float,
        per_pod: bool,
        shows_age: bool,
        number: int | None = None,
    ) -> None:
        """With a `number`, it sees only the items of that one of the policy's `queues`."""
        self._cluster, self._lag, self._per_pod, self._number = cluster, lag, per_pod, number
        self._shows_age = shows_age
        self.parts: list[Scraper] = []  # One for each of `queues`.
        # rate() needs two samples, and spans those that fall within its range.
        points = max(int(window / cluster.settings.scrape), 2)
        self._counter: deque[tuple[float, int]] = deque([(cluster.now - window, 0)], maxlen=points)
        self._samples = deque([Sample(cluster.now - lag, 0, 0, 0.0, {} if per_pod else None)])

    def scrape(self) -> None:
        cluster, number = self._cluster, self._number
        depth, in_flight, finished = len(cluster.queue), cluster.in_flight, cluster.finished
        by_pod = self._items_by_pod() if self._per_pod or number is not None else {}
        if number is not None:
            in_flight, finished = int(sum(by_pod.values())), cluster.finished_in[number]
            depth = cluster.arrived_in[number] - in_flight - finished
        self._counter.append((cluster.now, finished))
        since, before = self._counter[0]
        throughput = (finished - before) / (cluster.now - since)
        shown = by_pod if self._per_pod else None
        own = (item for item in cluster.queue if number is None or cluster.queue_numbers[item] == number)
        age = cluster.now - cluster.arrivals[next(own)] if depth and self._shows_age else 0.0
        self._samples.append(Sample(cluster.now, depth, in_flight, throughput, shown, cluster.finished, age))
        for part in self.parts:
            part.scrape()

    def postpone(self, seconds: float) -> None:
        """As if it had gone on scraping for that long, and seen no change."""
        self._counter = deque(((at + seconds, count) for at, count in self._counter), self._counter.maxlen)
        self._samples = deque(sample._replace(at=sample.at + seconds) for sample in self._samples)
        for part in self.parts:
            part.postpone(seconds)

    def _items_by_pod(self) -> dict[str, float]:
        cluster, number = self._cluster, self._number
        cluster.visit_pods()
        workers = {name: cluster.active[name] for name in cluster.running_since} | cluster.terminating
        if number is None:
            return {name: len(worker.items) for name, worker in workers.items()}
        return {
            name: sum(cluster.queue_numbers[item] == number for item in worker.items)
            for name, worker in workers.items()
        }

    def latest(self) -> Sample:
        samples = self._samples
        while len(samples) > 1 and samples[1].at + self._lag <= self._cluster.now:
            samples.popleft()
        return samples[0]

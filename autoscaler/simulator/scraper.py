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


class Scraper:
    """Prometheus's stand-in: it samples the simulated queue at intervals."""

    def __init__(self, cluster: Cluster, *, window: float, lag: float, per_pod: bool) -> None:
        self._cluster, self._lag, self._per_pod = cluster, lag, per_pod
        # rate() needs two samples, and spans those that fall within its range.
        points = max(int(window / cluster.settings.scrape), 2)
        self._counter: deque[tuple[float, int]] = deque([(cluster.now - window, 0)], maxlen=points)
        self._samples = deque([Sample(cluster.now - lag, 0, 0, 0.0, {} if per_pod else None)])

    def scrape(self) -> None:
        cluster = self._cluster
        self._counter.append((cluster.now, cluster.finished))
        since, before = self._counter[0]
        by_pod: dict[str, float] | None = None
        if self._per_pod:
            by_pod = {name: len(cluster.active[name].items) for name in cluster.running_since}
            by_pod.update((name, len(worker.items)) for name, worker in cluster.terminating.items())
        throughput = (cluster.finished - before) / (cluster.now - since)
        self._samples.append(
            Sample(cluster.now, len(cluster.queue), cluster.in_flight, throughput, by_pod, cluster.finished)
        )

    def latest(self) -> Sample:
        samples = self._samples
        while len(samples) > 1 and samples[1].at + self._lag <= self._cluster.now:
            samples.popleft()
        return samples[0]

"""Models of two peers, written from their documented rules. They are not the peers' own code."""

import math
from collections import deque

from autoscaler.simulator.cluster import Cluster
from autoscaler.simulator.scraper import Scraper

HPA_TOLERANCE = 0.1
HPA_WINDOW = 300.0
KEDA_POLLING = 30.0


class HpaModel:
    """An HPA on an external metric (items waiting and in flight) with an AverageValue target.

    It may scale to zero, which the real one needs KEDA or a feature gate for.
    """

    interval = 15.0

    def __init__(
        self, cluster: Cluster, scraper: Scraper, *, target: float, window: float, lowest: int, highest: int
    ) -> None:
        self._cluster, self._scraper = cluster, scraper
        self._target, self._window, self._lowest, self._highest = target, window, lowest, highest
        self._peaks = deque([(cluster.now, cluster.size)])  # Falling, so the first is the window's highest.

    def tick(self) -> None:
        cluster, sample, peaks = self._cluster, self._scraper.latest(), self._peaks
        current, exact = cluster.size, (sample.depth + sample.in_flight) / self._target
        wanted = current if current and abs(exact / current - 1) <= HPA_TOLERANCE else math.ceil(exact)
        while peaks and peaks[-1][1] <= wanted:
            peaks.pop()
        while peaks and peaks[0][0] <= cluster.now - self._window:
            peaks.popleft()
        peaks.append((cluster.now, wanted))
        # By default it adds the greater of 4 pods and 100% in one period.
        size = min(wanted, max(current + 4, 2 * current)) if wanted > current else min(peaks[0][1], current)
        size = min(max(size, self._lowest), self._highest)
        if size != current:
            cluster.resize(size)


class ScaledJobModel:
    """KEDA's ScaledJob: each poll creates Jobs, which exit if they find no item."""

    def __init__(
        self,
        cluster: Cluster,
        scraper: Scraper,
        *,
        accurate: bool,
        target: float,
        polling: float,
        highest: int,
    ) -> None:
        self.interval, self._target = polling, target
        self._cluster, self._scraper, self._accurate, self._highest = cluster, scraper, accurate, highest

    def tick(self) -> None:
        cluster, sample = self._cluster, self._scraper.latest()
        unfinished = len(cluster.active)
        pending = unfinished - len(cluster.running_since)
        if self._accurate:
            # Meant for a queue length that leaves out the items in flight.
            scale = min(math.ceil(sample.depth / self._target), self._highest)
            new = self._highest - unfinished if scale + unfinished > self._highest else scale - pending
        else:
            new = min(math.ceil((sample.depth + sample.in_flight) / self._target), self._highest) - unfinished
        if new > 0:
            cluster.launch(new)

"""Leaping over time in which nothing happens, so that a long item or a long gap costs little."""

from autoscaler.simulator.cluster import Cluster

# By then every sample shows the same.
LULL_AFTER = 3600.0
# A decision that time alone brings about comes late by at most this part of the lull so far.
LEAP = 0.01
LONGEST_LEAP_WITH_SCHEDULE = 900.0


class Lulls:
    """The tracker of how long the cluster has stood still, which says how many scrapes may be left out."""

    def __init__(self, cluster: Cluster, *, memory: float, longest: float) -> None:
        """`memory` is how far back the queries reach."""
        self.until = 0.0  # The end of the present leap.
        self.ticked = False  # Since the last one.
        self._cluster = cluster
        self._after = LULL_AFTER + memory
        self._longest = longest
        self._state: object = None
        self._since = cluster.now

    def leap(self, next_event: float) -> float:
        """Call at each scrape. Returns the seconds to put off the next one by, in whole scrapes."""
        cluster, scrape = self._cluster, self._cluster.settings.scrape
        state = (cluster.version, cluster.finished, cluster.in_flight, len(cluster.queue))
        if state != self._state:
            self._state, self._since = state, cluster.now
        lull = cluster.now - self._since
        if lull <= self._after or not self.ticked:
            return 0.0
        seconds = (min(LEAP * lull, self._longest, next_event - cluster.now) // scrape - 1) * scrape
        if seconds <= 0:
            return 0.0
        self.until, self.ticked = cluster.now + seconds + scrape, False
        return seconds

"""Timing the Job controller's work on one Job: how late it sees pods, and when it syncs."""

from typing import Protocol

from autoscaler.core.model.job_controller import BATCH_PERIOD, CALM_AFTER
from autoscaler.core.model.observation import JobFacts
from autoscaler.core.model.workers import Finish
from autoscaler.core.ways.timed.lag import LagMeter, Measurement
from autoscaler.core.ways.timed.model import Timing
from autoscaler.core.ways.timed.sync_clock import SyncClock


class PodCounts(Protocol):
    """Running totals of one Job's pods."""

    created: int
    ready: int
    departures: int  # Rises whenever a pod stops being ready.
    was_calm: bool  # Before the latest change.

    @property
    def unfinished(self) -> int: ...

    def backs_off(self, since: float) -> bool: ...


class JobTimer:
    """One Job's sync clock, and its source of measurements of the lag.

    A pod's start is timed as well as its end, so that the lag is known before the first drain step.
    """

    __slots__ = (
        "_clock",
        "_created",
        "_job",
        "_meter",
        "_pods",
        "_readied",
        "_ready",
        "_written_at",
    )

    def __init__(self, meter: LagMeter, pods: PodCounts, job: JobFacts) -> None:
        self._meter, self._pods, self._job = meter, pods, job
        self._clock = SyncClock()
        self._created, self._ready = pods.created, pods.ready
        self._written_at = 0.0
        # When a pod became ready, whether the Job was calm, and its ready pods and departures until then.
        self._readied: tuple[float, bool, int, int] | None = None

    def timing(self, now: float) -> Timing:
        meter = self._meter
        return Timing(meter.estimate.margin, self._clock.syncs(now), meter.round_trip, meter.resumed_at)

    def write_sent(self, now: float) -> None:
        self._written_at = now

    def write_applied(self, now: float) -> None:
        self._meter.add_round_trip(now - self._written_at)

    def pods_changed(self, now: float, *, live: bool) -> None:
        job, pods = self._job, self._pods
        if live:
            if pods.created > self._created:
                self._clock.sign_of_sync(now, self._written_at)
            self._clock.event(now, self._meter.estimate.seconds)
            # Only from a count that both agree on does the next rise mean this pod.
            if pods.ready > self._ready == job.ready and job.active <= pods.unfinished:
                self._readied = (now, pods.was_calm, job.ready, pods.departures)
        self._created, self._ready = pods.created, pods.ready

    def job_touched(self, now: float) -> None:
        """A change of its labels starts the Job controller's timer too."""
        self._clock.event(now)

    def job_changed(self, job: JobFacts, now: float) -> None:
        before, self._job = self._job, job
        if job != before:
            self._clock.sign_of_sync(now, self._written_at)
            self._clock.event(now)
        if self._readied is not None:
            at, calm, ready, departures = self._readied
            if self._pods.departures != departures:
                self._readied = None
            elif job.ready > ready:
                self._readied = None
                self._measured(at, calm, now)

    def finish_acknowledged(self, finish: Finish, now: float) -> None:
        # A kubelet ends a pod in two writes, so the Job is never calm before the second.
        self._measured(finish.at, False, now)

    def _measured(self, at: float, calm: bool, now: float) -> None:
        # After a failure the Job controller backs off, which is no lag.
        if not self._pods.backs_off(at - BATCH_PERIOD):
            unhurried = self._written_at < at - CALM_AFTER
            self._meter.add(Measurement(now - at, calm and unhurried, unhurried), at)

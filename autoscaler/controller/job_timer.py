"""Timing the Job controller's work on one Job: how late it sees pods, and when it syncs."""

from autoscaler.controller.batch_clock import BatchClock
from autoscaler.controller.pod_set import PodSet
from autoscaler.controller.runtime import LagMeter
from autoscaler.core.model.observation import Finish, JobFacts, Timing
from autoscaler.core.shrink.drain.floor import BATCH_PERIOD, CALM_AFTER
from autoscaler.core.shrink.drain.lag import Sighting


class JobTimer:
    """A pod's start is timed as well as its end, so that the lag is known before the first drain step."""

    __slots__ = ("_clock", "_created", "_job", "_meter", "_readied", "_ready")

    def __init__(self, meter: LagMeter) -> None:
        self._meter = meter
        self._clock = BatchClock()
        self._job: JobFacts | None = None
        self._created = self._ready = 0
        # When a pod became ready, whether the Job was calm, and its ready pods and departures until then.
        self._readied: tuple[float, bool, int, int] | None = None

    def timing(self, now: float, grown_at: float) -> Timing:
        syncs = self._clock.syncs(now)
        if now - grown_at < BATCH_PERIOD:
            syncs = (*syncs, grown_at)
        return Timing(self._meter.doubt, syncs, self._meter.round_trip, self._meter.resumed_at)

    def pods_changed(self, pods: PodSet, written_at: float, now: float, *, live: bool) -> None:
        job = self._job
        if live and job is not None:
            if pods.created > self._created:
                self._clock.sign_of_sync(now, written_at)
            self._clock.event(now, self._meter.lag)
            # Only from a count that both agree on does the next rise mean this pod.
            if pods.ready > self._ready == job.ready and job.active <= len(pods.living):
                self._readied = (now, pods.was_calm, job.ready, pods.departures)
        self._created, self._ready = pods.created, pods.ready

    def job_changed(self, job: JobFacts, pods: PodSet, written_at: float, now: float) -> None:
        before, self._job = self._job, job
        if before is None:
            self._created, self._ready = pods.created, pods.ready
        elif job is not before and job != before:
            self._clock.sign_of_sync(now, written_at)
            self._clock.event(now)
        if self._readied is not None:
            at, calm, ready, departures = self._readied
            if pods.departures != departures:
                self._readied = None
            elif job.ready > ready:
                self._readied = None
                self._sighted(at, calm, pods, written_at, now)

    def finish_acknowledged(self, finish: Finish, pods: PodSet, written_at: float, now: float) -> None:
        self._sighted(finish.at, finish.opens_batch, pods, written_at, now)

    def _sighted(self, at: float, calm: bool, pods: PodSet, written_at: float, now: float) -> None:
        # After a failure the Job controller backs off, which is no lag.
        if not pods.backs_off(at - BATCH_PERIOD):
            unhurried = written_at < at - CALM_AFTER
            self._meter.add(Sighting(now - at, calm and unhurried, unhurried), at)

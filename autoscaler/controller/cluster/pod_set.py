"""The pods of one workload, and what they have lately done."""

from typing import Protocol

from msgspec.structs import replace

from autoscaler.controller.cluster.pod_record import PodRecord
from autoscaler.core.model.job_controller import CALM_AFTER
from autoscaler.core.model.workers import END_TIME, NO_WORKERS, Finish, PodStage, Workers
from autoscaler.core.ways.gated.model import GatedPod, Gates

# Long enough to correct a reading from a slow scrape.
REMEMBER_FINISHES = 120.0
_MOST_SAMPLES = 256
_PRUNE_EVERY = 32


class PodListener(Protocol):
    """The workload whose pods they are."""

    def pods_changed(self, now: float) -> None: ...

    def pod_touched(self, now: float) -> None:
        """A pod has changed in nothing that its record holds."""

    def pod_deleted(self, pod: PodRecord, now: float) -> None:
        """Someone has asked for the pod to go."""

    def finish_acknowledged(self, finish: Finish, now: float) -> None: ...


class PodSet:
    """One workload's unfinished pods, its recent finishes, and running totals."""

    __slots__ = (
        "_changed_at",
        "_finishes",
        "_last_failure",
        "_last_success",
        "_runs",
        "_startups",
        "_unreleased",
        "arrivals",
        "created",
        "departures",
        "listener",
        "living",
        "members",
        "ready",
        "was_calm",
    )

    def __init__(self) -> None:
        self.listener: PodListener | None = None
        self.living: dict[str, PodRecord] = {}  # Terminating ones included.
        self.members = 0  # Finished ones included.
        self.arrivals = 0  # Rises whenever a pod appears or starts, which can outdate a shrink.
        self.created = self.ready = 0
        self.was_calm = False  # Before the latest change.
        self.departures = 0  # Rises whenever a pod stops being ready.
        self._changed_at = self._last_success = 0.0
        self._finishes: dict[str, Finish] = {}
        self._unreleased: dict[str, PodRecord] = {}  # Finished, and still with the tracking finalizer.
        self._last_failure: float | None = None
        self._startups: tuple[float, ...] = ()
        self._runs: tuple[float, ...] = ()

    @property
    def unfinished(self) -> int:
        return len(self.living)

    @property
    def is_quiet(self) -> bool:
        """Whether there is nothing to observe."""
        return not (self.living or self._finishes or self._runs or self._startups)

    def take_in(self, other: "PodSet", now: float) -> None:
        """Start with what is known of another set's pods, whose changes are to come here too."""
        self._finishes |= other._finishes
        for uid, pod in other.living.items():
            self.update(uid, None, pod, now)

    def update(self, uid: str, old: PodRecord | None, new: PodRecord, now: float) -> None:
        self.members += old is None
        self._note_event(now)
        readied = new.ready - (old is not None and old.ready)
        self.ready += readied
        self.departures += readied < 0
        self.created += old is None
        if new.ended_at is None:
            self.living[uid] = new
            self.arrivals += old is None or (
                old.stage is PodStage.UNSCHEDULED and (new.stage, new.held) != (old.stage, old.held)
            )
        else:
            self.living.pop(uid, None)
        if new.ended_at is not None and new.tracked:
            self._unreleased[uid] = new
        else:
            self._unreleased.pop(uid, None)
        if new.running_since is not None and (old is None or old.running_since is None):
            self._startups = (*self._startups[-_MOST_SAMPLES:], max(new.running_since - new.created_at, 0))
        if new.ended_at is not None and (old is None or old.ended_at is None):
            self._finish(uid, new, new.ended_at)
        elif not new.tracked:
            self._acknowledge(uid, now)
        if self.listener is not None:
            if new.terminating and old is not None and not old.terminating:
                self.listener.pod_deleted(new, now)
            self.listener.pods_changed(now)

    def touch(self, now: float) -> None:
        self._note_event(now)
        if self.listener is not None:
            self.listener.pod_touched(now)

    def admitted(self) -> list[str]:
        """The UIDs of the unfinished pods that are not behind our gate."""
        return [uid for uid, pod in self.living.items() if not pod.gated]

    def gates(self) -> Gates:
        # The Job controller takes its finalizer off a pod once it no longer counts it.
        counted = [pod for pod in self.living.values() if pod.tracked or not pod.terminating]
        shut = sorted(
            GatedPod(pod.second, pod.name, pod.held) for pod in counted if pod.gated and not pod.terminating
        )
        others = [*(pod for pod in counted if pod.terminating or not pod.gated), *self._unreleased.values()]
        newest = max((pod.second for pod in others), default=0)
        lingering = sum(pod.terminating or (pod.ended_at is not None and not pod.succeeded) for pod in others)
        return Gates(tuple(shut), len(others), newest, any(pod.terminating for pod in others), lingering)

    def forget_startups(self) -> None:
        self._startups = ()

    def remove(self, uid: str, now: float) -> None:
        self.members -= 1
        self._changed_at = now
        self._unreleased.pop(uid, None)
        if (pod := self.living.pop(uid, None)) is not None and pod.ready:
            self.ready -= 1
            self.departures += 1
        if uid in self._finishes:
            self._finishes[uid] = replace(self._finishes[uid], acknowledged=True)
        if self.listener is not None:
            self.listener.pods_changed(now)

    def observe(self, now: float, *, known: bool, lag: float) -> Workers:
        """Hands over the measurements made since the last call. `lag` is that of the policy's queue."""
        self.forget_finishes(now - REMEMBER_FINISHES - lag)
        if known and self.is_quiet and not self._last_failure:
            return NO_WORKERS
        admitted = [pod for pod in self.living.values() if not (pod.gated or pod.held)]
        active = [pod for pod in admitted if not pod.terminating]
        workers = Workers(
            held_since=tuple([p.created_at for p in self.living.values() if p.held and not p.terminating]),
            finishes=tuple(sorted(self._finishes.values(), key=END_TIME)),
            last_failure=self._last_failure if self.backs_off(now) else None,
            startups=self._startups,
            runs=self._runs,
            names=tuple([pod.name for pod in admitted]),
            leaving=tuple([pod for pod in admitted if pod.terminating]),
            known=known,
        ).with_pods(active, len(admitted) - len(active))
        self._startups = self._runs = ()
        return workers

    def backs_off(self, since: float) -> bool:
        """Whether a failure may have been holding the Job controller back at any time since then."""
        return self._last_failure is not None and self._last_failure >= min(since, self._last_success)

    def forget_finishes(self, before: float) -> None:
        if any(finish.at < before for finish in self._finishes.values()):
            self._finishes = {uid: end for uid, end in self._finishes.items() if end.at >= before}

    def _note_event(self, now: float) -> None:
        self.was_calm, self._changed_at = 0 < self._changed_at < now - CALM_AFTER, now

    def _finish(self, uid: str, pod: PodRecord, ended_at: float) -> None:
        if pod.terminating and not pod.tracked:
            return  # It was removed, and the Job counts it neither way.
        if not pod.succeeded:
            self._last_failure = max(ended_at, self._last_failure or 0)
        elif not pod.terminating:
            self._last_success = max(ended_at, self._last_success)
            if pod.running_since is not None:
                self._runs = (*self._runs[-_MOST_SAMPLES:], ended_at - pod.running_since)
        if not pod.terminating:
            self._finishes[uid] = Finish(
                ended_at, pod.running_since, pod.succeeded, not pod.tracked, pod.name, pod.owner
            )
        # Nobody observes a standby's pods, or those of a Job without a policy.
        if len(self._finishes) % _PRUNE_EVERY == 0:
            self.forget_finishes(ended_at - 10 * REMEMBER_FINISHES)

    def _acknowledge(self, uid: str, now: float) -> None:
        finish = self._finishes.get(uid)
        if finish is not None and not finish.acknowledged:
            self._finishes[uid] = replace(finish, acknowledged=True)
            if self.listener is not None:
                self.listener.finish_acknowledged(finish, now)

"""The pods of one workload, and what they have lately done."""

import itertools
import math
from typing import Protocol

from msgspec.structs import replace

from autoscaler.controller.cluster.pod_record import PodRecord
from autoscaler.core.model.job_controller import CALM_AFTER
from autoscaler.core.model.workers import END_TIME, NO_WORKERS, Finish, PodStage, Setback, Workers
from autoscaler.core.ways.gated.model import GatedPod, Gates

# Long enough to correct a reading from a slow scrape.
REMEMBER_FINISHES = 120.0
_MOST_SAMPLES = 256
_PRUNE_EVERY = 32
_SETBACK_NUMBERS = itertools.count(1)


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
        "_observed",
        "_runs",
        "_setbacks",
        "_startups",
        "_unreleased",
        "arrivals",
        "created",
        "departures",
        "gated_at",
        "listener",
        "living",
        "members",
        "ready",
        "ungated_at",
        "was_calm",
    )

    def __init__(self) -> None:
        self.listener: PodListener | None = None
        self.living: dict[str, PodRecord] = {}  # Terminating ones included.
        self.members = 0  # Finished ones included.
        self.arrivals = 0  # Rises whenever a pod appears or starts, which can outdate a shrink.
        self.created = self.ready = 0
        self.gated_at = self.ungated_at = -math.inf  # When the last pod came with our gate, and without.
        self.was_calm = False  # Before the latest change.
        self.departures = 0  # Rises whenever a pod stops being ready.
        self._changed_at = self._last_success = 0.0
        self._finishes: dict[str, Finish] = {}
        self._unreleased: dict[str, PodRecord] = {}  # Finished, and still with the tracking finalizer.
        self._last_failure: float | None = None
        self._startups: tuple[float, ...] = ()
        self._runs: tuple[float, ...] = ()
        self._setbacks: tuple[Setback, ...] = ()
        self._observed: Workers | None = None  # While it would come out the same again.

    @property
    def unfinished(self) -> int:
        return len(self.living)

    @property
    def is_quiet(self) -> bool:
        """Whether there is nothing to observe."""
        return not (self.living or self._finishes or self._runs or self._startups or self._setbacks)

    def take_in(self, other: "PodSet", now: float) -> None:
        """Start with what is known of another set's pods, whose changes are to come here too."""
        self._finishes |= other._finishes
        self._observed = None
        living = {pod.name for pod in other.living.values()}
        self._setbacks += tuple(each for each in other._setbacks if each.pod not in living)
        for uid, pod in other.living.items():
            self.update(uid, None, pod, now)

    def update(self, uid: str, old: PodRecord | None, new: PodRecord, now: float) -> None:
        self.members += old is None
        self._observed = None
        self._note_event(now)
        readied = new.ready - (old is not None and old.ready)
        self.ready += readied
        self.departures += readied < 0
        self.created += old is None
        if old is None and new.gated:
            self.gated_at = max(self.gated_at, new.created_at)
        elif old is None:
            self.ungated_at = max(self.ungated_at, new.created_at)
        if new.ended_at is None:
            self.living[uid] = new
            self.arrivals += old is None or (
                old.stage is PodStage.UNSCHEDULED and (new.stage, new.held) != (old.stage, old.held)
            )
        else:
            self._renew_eviction(self.living.pop(uid, None), now)
        if new.ended_at is not None and new.tracked:
            self._unreleased[uid] = new
        else:
            self._unreleased.pop(uid, None)
        if new.running_since is not None and (old is None or old.running_since is None):
            self._startups = (*self._startups[-_MOST_SAMPLES:], max(new.running_since - new.created_at, 0))
        if (setback := _setback(old, new, now)) is not None and setback.at > now - 10 * REMEMBER_FINISHES:
            self._forget_setbacks(now - 10 * REMEMBER_FINISHES)
            self._setbacks += (setback,)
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

    def was_evicted(self, owner: str) -> bool:
        """Whether that is the last that happened to a pod of this owner."""
        return next((bool(each.eviction) for each in reversed(self._setbacks) if each.owner == owner), False)

    def forget_startups(self) -> None:
        self._startups = ()

    def remove(self, uid: str, now: float) -> None:
        self.members -= 1
        self._changed_at, self._observed = now, None
        self._unreleased.pop(uid, None)
        self._renew_eviction(self.living.get(uid), now)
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
        self._forget_setbacks(now - REMEMBER_FINISHES - lag)
        if known and self._observed is not None:
            return self._observed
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
            setbacks=self._setbacks,
        ).with_pods(active, len(admitted) - len(active))
        repeats = known and not (self._startups or self._runs or self._last_failure)
        self._observed, self._startups, self._runs = workers if repeats else None, (), ()
        return workers

    def backs_off(self, since: float) -> bool:
        """Whether a failure may have been holding the Job controller back at any time since then."""
        return self._last_failure is not None and self._last_failure >= min(since, self._last_success)

    def forget_finishes(self, before: float) -> None:
        if self._finishes and any(finish.at < before for finish in self._finishes.values()):
            self._observed = None
            self._finishes = {uid: end for uid, end in self._finishes.items() if end.at >= before}

    def _forget_setbacks(self, before: float) -> None:
        if self._setbacks and any(each.at < before for each in self._setbacks):
            self._observed = None
            leaving = {pod.name for pod in self.living.values() if pod.terminating}
            self._setbacks = tuple(
                s for s in self._setbacks if max(s.at, s.gone_at) >= before or s.pod in leaving
            )

    def _renew_eviction(self, pod: PodRecord | None, now: float) -> None:
        """Its Job may end only now, after a long grace period."""
        if pod is not None and pod.evicted:
            self._setbacks = tuple(
                replace(s, gone_at=now) if s.pod == pod.name else s for s in self._setbacks
            )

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
                ended_at,
                pod.running_since,
                pod.succeeded,
                not pod.tracked,
                pod.name,
                pod.owner,
                pod.evicted,
                pod.placed_at,
                pod.requests,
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


def _setback(old: PodRecord | None, new: PodRecord, now: float) -> Setback | None:
    """A pod that had no node was no worker yet, and one that was asked to go has not failed."""
    if new.placed_at is None or (old is not None and (old.ended_at is not None or old.evicted)):
        return None
    if new.evicted and not (old is None and new.succeeded) and not (old and old.terminating):
        at = now if old is not None or new.disrupted_at is None else new.disrupted_at
        return Setback(next(_SETBACK_NUMBERS), at, new.name, new.owner, new.disruption)
    has_crashed = old is not None and new.restarts > old.restarts and new.last_exit_failed
    if not new.terminating and (has_crashed or (new.ended_at is not None and not new.succeeded)):
        return Setback(next(_SETBACK_NUMBERS), new.ended_at or now, new.name, new.owner, None)
    return None

"""Taking the series of pods that are gone out of a per-pod `inFlight`.

Unless a scrape marks it as ended, a pod's last sample lives on for minutes, and in a Pushgateway for good. It
would count as work, make the whole reading look old, and fail `maxAge`. A series that only names an unknown
pod stays while it is fresh: that may be an exporter, or another workload on the same queue.
"""

import math
from collections.abc import Set

from msgspec.structs import replace

from autoscaler.core.model.observation import Observation
from autoscaler.core.model.readings import Missing, Reading, combined, each_reading
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import OnMissingSeries, Policy, QueueSpec

# A series this far behind all the others has missed a scrape.
LEFT_BEHIND = 60.0


def without_gone_pods(
    policy: Policy, observation: Observation, ours: frozenset[str]
) -> tuple[Observation, frozenset[str]]:
    """`ours` are the pods in `inFlight` that have been seen among the targets' own. It is handed on."""
    queue = observation.queue
    if not isinstance(queue, Reading):
        return observation, ours
    if not ours and not queue.parts and not queue.in_flight_by_pod:
        return observation, ours
    pod_sets = [target.workers for target in (*observation.targets, *observation.departed)]
    can_tell = all(each.known and len(each.names) >= each.active + each.terminating for each in pod_sets)
    if not can_tell and not any(each.pod_dates for each in each_reading(queue)):
        return observation, ours
    listed = {pod for each in each_reading(queue) for pod in each.in_flight_by_pod or ()}
    if not listed:
        return observation, ours if queue.gap else frozenset()
    ends = {end.pod: end.at for workers in pod_sets for end in workers.finishes}
    ends.update((pod, math.inf) for workers in pod_sets for pod in workers.names)
    ours = frozenset(pod for pod in listed if pod in ends or pod in ours)
    unstaffed = not any(workers.started for workers in pod_sets)

    def mended(spec: QueueSpec, part: Reading) -> Reading:
        # With pods at work that no series names, the label is not the workers'.
        of_workers = can_tell and (unstaffed or not ours.isdisjoint(part.in_flight_by_pod or ()))
        return _without(spec, part, _gone(part, ends, ours) if of_workers else set())

    if policy.queue is not None:
        return replace(observation, queue=mended(policy.queue, queue)), ours
    parts = tuple(
        (name, mended(spec, part) if isinstance(part, Reading) else part)
        for spec, (name, part) in zip(policy.queues, queue.parts, strict=True)
    )
    return replace(observation, queue=combined(parts)), ours


def _gone(reading: Reading, ends: dict[str, float], ours: Set[str]) -> set[str]:
    by_pod, dates = reading.in_flight_by_pod or {}, reading.pod_dates or {}
    at = min((reading.sampled_at, *(date for pod, date in dates.items() if ends.get(pod) == math.inf)))
    # One that has finished since the sample was part of it, and the rules on surplus allow for that.
    absent = [pod for pod in by_pod if ends.get(pod, -math.inf) <= at]
    families = {_family(pod) for pod in ours} if absent else set()
    return {
        pod
        for pod in absent
        if _family(pod) in families or pod in reading.stale_pods or dates.get(pod, at) < at - LEFT_BEHIND
    }


def _family(pod: str) -> str:
    """What the names of one owner's pods begin with."""
    return pod.rpartition("-")[0] or pod


def _without(spec: QueueSpec, reading: Reading, gone: Set[str]) -> Reading:
    """The reading as it would be had those series ended, dated by the oldest of the rest."""
    if reading.in_flight_by_pod is None or not (gone or reading.pod_dates):
        return reading
    by_pod = {pod: items for pod, items in reading.in_flight_by_pod.items() if pod not in gone}
    gap = None
    if stale := reading.stale_pods - gone:
        detail = f"queue.inFlight: pod {min(stale)} has a sample older than {spec.max_age:g}s"
        gap = Missing(Reason.STALE_DATA, detail)
    elif not by_pod and spec.on_missing_series is not OnMissingSeries.ZERO:
        gap = Missing(Reason.NO_SERIES, "queue.inFlight matched only pods that are gone")
    if gap is not None:
        kept = reading.depth, reading.read_at, reading.sampled_at, None, reading.throughput
        return Reading(*kept, gap=gap, oldest_age=reading.oldest_age)
    dates = (date for pod, date in (reading.pod_dates or {}).items() if pod in by_pod)
    return replace(
        reading,
        sampled_at=min((reading.sampled_at, *dates)),
        in_flight=sum(by_pod.values(), 0.0),
        in_flight_by_pod=by_pod,
        pod_dates=None,
        stale_pods=frozenset(),
    )

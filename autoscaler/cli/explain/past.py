"""A target as its metrics recorded it at one time, and the changes around that time."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from autoscaler.cli.errors import CommandError
from autoscaler.cli.history.coverage import HOW_TO_SCRAPE, LEADER
from autoscaler.cli.history.moments import Moment
from autoscaler.cli.history.store import BY_TARGET, Scope, Store, TargetKey, together
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.metrics import PREFIX

PAST_VERSION = 1
_GAUGES = {
    "depth": "queue_depth",
    "in_flight": "queue_in_flight",
    "max_wait": "max_wait_seconds",
    "wanted": "wanted_workers",
    "desired": "desired_workers",
    "current": "current_workers",
    "ready": "ready_workers",
    "gated": "gated_pods",
    "max": "max_workers",
    "budget_share": "budget_share_workers",
    "remaining_completions": "remaining_completions",
    "eta_seconds": "eta_seconds",
    "deadline": "deadline_timestamp_seconds",
}
# How far to look each way, with the step. The wider look is for a side with no change nearby.
_LOOKS = ((900, 1), (6 * 3600, 15))
_SEARCHED = 7 * 86400
_SEARCH_STEP = 300


class Change(Struct):
    """A scrape that showed another size or other conditions than the one before."""

    time: float
    before: float | None  # None if the target had no series.
    desired: float | None
    depth: float | None
    reason: str | None
    began: list[str]
    ended: list[str]


class PastTarget(Struct):
    """One target at the time. A figure is None if it had no series."""

    namespace: str
    kind: str
    name: str
    sampled_at: float
    policy: str = ""
    mode: str = ""
    dry_run: bool = False
    budget: str = ""
    reason: str = ""
    conditions: list[str] = []
    figures: dict[str, float | None] = {}
    wait_source: str | None = None
    changes: list[Change] = []


class Past(Struct):
    """What `explain --at --json` prints."""

    version: int
    time: float
    zone: str
    paused: list[str]  # The directions that the operator's config paused.
    targets: list[PastTarget]


async def read_past(store: Store, scope: Scope, moment: Moment, now: float, most_changes: int) -> Past:
    at, info = moment.seconds, scope.series("target_info")

    def of_newest(series: str) -> str:
        """A leader that has gone may leave its series for five minutes."""
        newest = f"topk by ({BY_TARGET}) (1, timestamp({info}) and {info})"
        return f"{series} and on ({BY_TARGET}, policy, instance) {newest}"

    metrics = _GAUGES | {"reason": "reason", "condition": "condition", "age": "oldest_item_age_seconds"}
    queries = {
        "info": of_newest(f"timestamp({info})"),
        "paused": f"{PREFIX}_paused == 1 and ignoring (direction) {LEADER} == 1",
    }
    queries |= {name: of_newest(scope.series(metric)) for name, metric in metrics.items()}
    found = await together({name: store.at(query, at) for name, query in queries.items()})
    targets: dict[TargetKey, PastTarget] = {}
    for labels, sampled_at in found.pop("info"):
        if scope.holds(key := TargetKey.of(labels)):
            policy, mode, dry_run, budget = (
                labels.get(n, "") for n in ("policy", "mode", "dry_run", "budget")
            )
            targets[key] = PastTarget(*key, sampled_at, policy, mode, dry_run == "true", budget)
            targets[key].figures = dict.fromkeys((*_GAUGES, "oldest_item_age"))
    if not targets:
        raise CommandError(await _why_not(store, scope, moment, now))
    paused = sorted({labels.get("direction", "") for labels, _ in found.pop("paused")})
    for name, rows in found.items():
        for labels, value in rows:
            if (target := targets.get(TargetKey.of(labels))) is None:
                continue
            if name == "reason":
                target.reason = labels.get("reason", "")
            elif name == "condition":
                target.conditions = sorted({*target.conditions, labels.get("reason", "")})
            elif name == "age":
                target.figures["oldest_item_age"], target.wait_source = value, labels.get("source")
            else:
                target.figures[name] = value
    # Of a CronJob's Jobs, those that had finished are of interest only if no other ran.
    targets = {
        key: target
        for key, target in targets.items()
        if key.name == scope.name or target.reason != Reason.FINISHED or target.conditions
    } or targets
    for key, target in targets.items():
        target.changes = await _changes_around(store, key, at, now, most_changes)
    return Past(PAST_VERSION, at, moment.zone_name, paused, [target for _, target in sorted(targets.items())])


async def _changes_around(store: Store, key: TargetKey, at: float, now: float, most: int) -> list[Change]:
    earlier: list[Change] = []
    later: list[Change] = []
    seen = 0  # A wider look dates a change up to a step late, and must not find one of these again.
    for reach, step in _LOOKS:
        if not (earlier and later):
            changes = await _changes(store, key, at - reach, min(at + reach, now), step)
            earlier = earlier or [change for change in changes if change.time <= at]
            later = later or [change for change in changes if change.time > at + seen]
            seen = reach
    return earlier[-most:] + later[:most]


async def _changes(store: Store, key: TargetKey, start: float, end: float, step: int) -> list[Change]:
    scope = Scope(*key)
    reason = scope.series("reason")
    queries = {
        "desired": scope.once("desired_workers"),
        "depth": scope.once("queue_depth"),
        "reason": f"topk by ({BY_TARGET}) (1, timestamp({reason}) and {reason})",
        "condition": scope.series("condition"),
        "leader": f"max({LEADER}) == 1",
    }
    found = await together({name: store.between(query, start, end, step) for name, query in queries.items()})
    values: dict[str, dict[float, float]] = defaultdict(dict)
    words: dict[str, dict[float, set[str]]] = defaultdict(lambda: defaultdict(set))
    for name, series in found.items():
        for each in (each for each in series if name == "leader" or TargetKey.of(each.labels) == key):
            values[name].update(each.points)
            for time, _ in each.points if "reason" in each.labels else ():
                words[name][time].add(each.labels["reason"])
    return list(_differences(values, words))


def _differences(
    values: dict[str, dict[float, float]], words: dict[str, dict[float, set[str]]]
) -> Iterator[Change]:
    """A new leader takes a moment to decide, so only a target's first and last absence count."""
    sizes, conditions = values["desired"], words["condition"]
    first, last = min(sizes, default=0), max(sizes, default=0)
    times = [time for time in sorted({*values["leader"], *sizes}) if time in sizes or not first < time < last]
    for before, time in itertools.pairwise(times):
        old, new = conditions[before], conditions[time]
        if sizes.get(before) != sizes.get(time) or old != new:
            reason, depth = min(words["reason"][time], default=None), values["depth"].get(time)
            yield Change(
                time, sizes.get(before), sizes.get(time), depth, reason, sorted(new - old), sorted(old - new)
            )


async def _why_not(store: Store, scope: Scope, moment: Moment, now: float) -> str:
    at = moment.seconds
    when = f"at {moment.show(at)} ({moment.zone_name})"
    before, after = await _nearest_scrapes(store, scope, at, now)
    if not (replicas := await store.at(LEADER, at)):
        lines = [f"the controller was not being scraped {when}"]
        if before is after is None:
            lines.append(f"Prometheus at {store.address} should have its metrics: {HOW_TO_SCRAPE}")
    elif not any(leads for _, leads in replicas):
        lines = [f"only a standby was scraped {when}, as during a failover"]
    else:
        lines = [f"no policy held {scope} {when}"]
    if nearest := [moment.show(math.ceil(time)) for time in (before, after) if time is not None]:
        lines.append(f"The nearest metrics of it are from {' and from '.join(nearest)}.")
    return "\n".join(lines)


async def _nearest_scrapes(
    store: Store, scope: Scope, at: float, now: float
) -> tuple[float | None, float | None]:
    """The target's last before that time, and its first after it."""
    info = scope.series("target_info")

    async def points(query: str, start: float, end: float, step: int) -> list[tuple[float, float]]:
        series = await store.between(f"max by ({BY_TARGET}) ({query})", start, end, step)
        return [point for each in series if scope.holds(TargetKey.of(each.labels)) for point in each.points]

    # First the steps that hold any scrape, and then the scrapes in the nearest of those.
    steps_after = math.ceil(min(now - at, _SEARCHED) / _SEARCH_STEP)
    seen = f"count_over_time({info}[{_SEARCH_STEP}s])"
    ends = [
        end for end, _ in await points(seen, at - _SEARCHED, at + steps_after * _SEARCH_STEP, _SEARCH_STEP)
    ]
    halfway, scrapes = at + _SEARCH_STEP / 2, []
    nearest = [end for end in ends if end < halfway], [end for end in ends if end > halfway]
    for end in filter(None, (max(nearest[0], default=0), min(nearest[1], default=0))):
        scrapes += [time for _, time in await points(f"timestamp({info})", end - _SEARCH_STEP, end, 1)]
    return max((t for t in scrapes if t <= at), default=None), min(
        (t for t in scrapes if t > at), default=None
    )

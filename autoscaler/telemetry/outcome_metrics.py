"""The metrics of outcome and cost. They change at each scrape, so their text is not kept."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

from autoscaler.core.model.oldest import AgeSource
from autoscaler.telemetry.meters import Meters, Total
from autoscaler.telemetry.metrics import PREFIX
from autoscaler.telemetry.reports import TargetReport
from autoscaler.telemetry.target_metrics import Family, header_of

AGE = Family("oldest_item_age_seconds", "How long the oldest item has waited. Absent without data.")
COUNTERS = {
    Family("worker_seconds_total", "Time that its pods have held a place on a node."): {Total.WORKER: ""},
    Family("starting_seconds_total", "The part before they were first Ready."): {Total.STARTING: ""},
    Family("idle_seconds_total", "The part in which they were known to hold no item."): {Total.IDLE: ""},
    Family("requested_cpu_core_seconds_total", "Its pods' time, by the cores requested."): {Total.CPU: ""},
    Family("requested_memory_byte_seconds_total", "Likewise by bytes of memory."): {Total.MEMORY: ""},
    Family("requested_gpu_seconds_total", "Likewise by GPUs."): {Total.GPU: ""},
    Family("wait_goal_seconds_total", "Time known to be within the goal, or past it."): {Total.GOAL: ""},
    Family("wait_goal_missed_seconds_total", "The part with an item past the goal."): {Total.GOAL_MISSED: ""},
    Family("failed_pods_total", "Pods that failed, and containers that crashed."): {Total.FAILED: ""},
    Family("evicted_pods_total", "Pods that the cluster took away."): {Total.EVICTED: ""},
    Family("deadlines_total", "The Job's deadline, once it is settled."): {
        Total.DEADLINE_MET: ',outcome="met"',
        Total.DEADLINE_MISSED: ',outcome="missed"',
    },
}
_ROWS_AT_ONCE = 500  # So that a large fleet's text is never in memory uncompressed.
_Row = TypeVar("_Row")
_HEADERS = {family: header_of(family) for family in (AGE, *COUNTERS)}


def outcome_lines(reports: Sequence[TargetReport], meters: Meters, now: float) -> Iterator[bytes]:
    unknown = AgeSource.UNKNOWN
    waits = {each.label_text: wait for each in reports if (wait := each.wait) and wait.source is not unknown}
    yield _HEADERS[AGE]
    for some in _in_parts(list(waits.items())):
        lines = [f'{PREFIX}_{AGE.name}{{{text},source="{w.source}"}} {w.age(now):.2f}\n' for text, w in some]
        yield "".join(lines).encode()

    rows = meters.read(now)
    for family, columns in COUNTERS.items():
        yield _HEADERS[family]
        name = f"{PREFIX}_{family.name}"
        for (total, more), part in itertools.product(columns.items(), _in_parts(rows)):
            lines = [
                f"{name}{{{text}{more}}} {n:.2f}\n" for text, row in part if (n := row[total]) is not None
            ]
            yield "".join(lines).encode()


def _in_parts(rows: list[_Row]) -> list[list[_Row]]:
    return [rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE)]

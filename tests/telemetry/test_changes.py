"""The changes of size that `explain` keeps."""

import itertools

from autoscaler.telemetry.changes import MOST_ROWS, ChangeStatus, unpacked, with_change
from autoscaler.telemetry.status import keep, target_status
from tests.telemetry.boards import deployment_report


def test_a_day_of_changes_fits_a_fixed_memory_and_the_latest_stay_apart():
    packed, sizes = b"", [99 if number == 500 else number % 7 for number in range(2881)]
    for number, (before, after) in enumerate(itertools.pairwise(sizes)):
        at = number * 30.0
        packed = with_change(
            packed, ChangeStatus(at, at, 1, before, after, *sorted((before, after)), "AtMax", 5)
        )
    rows = unpacked(packed)

    assert len(rows) == MOST_ROWS
    assert len(packed) < 2500
    assert (rows[0].since, sum(row.count for row in rows), max(row.highest for row in rows)) == (0, 2880, 99)
    assert [row.count for row in rows[-10:]] == [1] * 10
    assert max(row.time - row.since for row in rows) < 8 * 3600
    assert [row.after for row in rows[:-1]] == [row.before for row in rows[1:]]


def test_a_reason_that_flaps_pushes_out_no_resize():
    report = deployment_report()
    for _ in range(5):
        keep(report, report.decision, applied=True)
    for _ in range(100):
        keep(report, report.decision, applied=False, resized=False)
    assert sum(each.applied for each in target_status(report, with_decisions=True).decisions) == 5

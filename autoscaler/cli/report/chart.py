"""One target's queue, workers and wait over the period, in a terminal's characters."""

import math
from collections.abc import Callable, Iterator, Sequence

from autoscaler.cli.history.coverage import scraped_from
from autoscaler.cli.history.moments import Moment
from autoscaler.cli.history.store import Scope, Store, TargetKey, together
from autoscaler.cli.report.figures import AGE, KNOWN_AGE, Report, surely_late
from autoscaler.cli.text import can_print, number
from autoscaler.core.goals.wording import span

_BARS, _PLAIN_BARS = " ▁▂▃▄▅▆▇█", " ...::::#"
_ROWS = 3
_MARGIN = 17
_MOST_COLUMNS = 60
_LATE = "past the goal"
# Each column is the highest of this many points.
_POINTS = 24

Columns = Sequence[float | None]


async def read_chart(store: Store, report: Report, key: TargetKey, width: int | None) -> dict[str, Columns]:
    scope, start = Scope(*key), _start(report)
    period = report.end - start
    count = max(min((width or 80) - _MARGIN - 1, _MOST_COLUMNS), 10)
    step = max(period / count / _POINTS, min(1, period / count / 2))
    queries = {
        "queue": scope.once("queue_depth"),
        "workers": scope.once("current_workers"),
        "wait": scope.once(AGE, KNOWN_AGE),
        _LATE: surely_late(scope),
    }
    found = await together({name: store.between(q, start, report.end, step) for name, q in queries.items()})
    chart: dict[str, Columns] = {}
    for name, series in found.items():
        columns: list[list[float]] = [[] for _ in range(count)]
        for at, value in (
            point for each in series if TargetKey.of(each.labels) == key for point in each.points
        ):
            if not any(gap.start < at < gap.end for gap in report.gaps):
                columns[min(max(int((at - start) / period * count), 0), count - 1)].append(value)
        if any(columns):
            chart[name] = [max(column, default=None) for column in columns]
    return chart


def chart_lines(chart: dict[str, Columns], report: Report, clock: Moment) -> Iterator[str]:
    bars, count = _BARS if can_print(_BARS) else _PLAIN_BARS, 0
    for name, columns in chart.items():
        count = len(columns)
        if name == _LATE:
            yield f"  {name}".ljust(_MARGIN) + "".join(" !"[value is not None] for value in columns)
        else:
            yield from _plot(name, columns, span if name == "wait" else number, bars)
    if chart:
        period = report.end - _start(report)
        form = "%H:%M:%S" if period < 3600 else "%a %H:%M" if period < 6 * 86400 else "%Y-%m-%d"
        first, last = clock.show(_start(report), form), clock.show(report.end, form)
        yield " " * _MARGIN + first + " " + last.rjust(count - len(first) - 1)
    if any(None in columns for name, columns in chart.items() if name != _LATE):
        yield " " * _MARGIN + "? is a time for which it is not known"


def _start(report: Report) -> float:
    return scraped_from(report.gaps, report.start, report.end)


def _plot(name: str, columns: Columns, show: Callable[[float], str], bars: str) -> Iterator[str]:
    top, levels = max(value or 0 for value in columns), len(bars) - 1
    heights = [None if value is None else math.ceil(value / (top or 1) * levels * _ROWS) for value in columns]
    for row in reversed(range(_ROWS if top else 1)):
        cells = (
            " ?"[not row]
            if height is None
            else bars[min(max(height - row * levels, 0), levels)]
            if height or row
            else "_"
            for height in heights
        )
        is_top = row == _ROWS - 1 or not top
        label = f"  {name:<8}{show(top):>6} " if is_top else f"{'0' * (not row):>{_MARGIN - 1}} "
        yield label + "".join(cells)

"""A picture of queue, workers and waits. Importing this needs the `plot` extra."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from autoscaler.core.goals.wording import span
from autoscaler.simulator.report import Entry, percent
from autoscaler.simulator.result import Result
from autoscaler.text import printable

_OURS = ("#0b62d6", "#00926b", "#7b3fbf", "#222222")
_MODELS = ("#e8890c", "#8a8f98", "#cc79a7")
_INK, _FAINT, _GOAL = "#30343b", "#e7e9ec", "#c62828"
_BINS = 240


def draw(entries: Sequence[Entry], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 7.6), dpi=130, layout="constrained")
    arrivals, queue, workers, waits = figure.subplots(4, sharex=True, height_ratios=(1, 2, 2.4, 2))
    first = entries[0].result
    end = max(max(entry.result.last_finish, entry.result.arrivals[-1], 60.0) for entry in entries)
    end = max(end, first.deadline or 0) * 1.02
    unit, unit_name = (
        (86400, "Days") if end > 4 * 86400 else (3600, "Hours") if end > 7200 else (60, "Minutes")
    )
    width = end / _BINS
    middles = [(index + 0.5) * width / unit for index in range(_BINS)]

    counts = [0.0] * _BINS
    for arrival in first.arrivals:
        counts[int(arrival / width)] += 60 / width
    arrivals.fill_between(middles, counts, step="mid", color="#b9c0ca", linewidth=0)
    for entry in entries:
        peers = [other for other in entries if other.is_model == entry.is_model]
        colours = _MODELS if entry.is_model else _OURS
        colour = colours[[other is entry for other in peers].index(True) % len(colours)]
        thickness, layer = (1.0, 2) if entry.is_model else (1.9, 3)
        series = entry.result.series
        times = [point.at / unit for point in series]
        lines = (
            (queue, times, [float(point.depth) for point in series], None),
            (workers, times, [float(point.workers) for point in series], _label(entry)),
            (waits, *_longest_waits(entry.result, width, unit), None),
        )
        for axes, across, up, label in lines:
            axes.plot(across, up, color=colour, linewidth=thickness, zorder=layer, label=label)

    if first.max_wait is not None:
        waits.axhline(first.max_wait / 60, color=_GOAL, linewidth=1, linestyle="--")
        _tag(waits, f"goal: {span(first.max_wait)}", end / unit, first.max_wait / 60)
        waits.set_ylim(top=max(waits.get_ylim()[1], first.max_wait / 60 * 1.2))
    if first.deadline is not None:
        for axes in (queue, workers, waits):
            axes.axvline(first.deadline / unit, color=_GOAL, linewidth=1, linestyle="--")
        _tag(queue, "deadline", first.deadline / unit, queue.get_ylim()[1] * 0.85)
    _style(arrivals, "Arrivals a minute")
    _style(queue, "Items waiting")
    _style(workers, "Workers")
    _style(waits, "Longest wait of the items starting, in minutes")
    waits.set_xlim(0, end / unit)
    waits.set_xlabel(unit_name, color=_INK)
    figure.suptitle(_plain(title), x=0.01, ha="left", fontsize=12, fontweight="bold", color=_INK)
    figure.legend(loc="outside lower left", frameon=False, fontsize=9.5, labelcolor=_INK)
    figure.savefig(path, format=path.suffix[1:].lower() or "png")


def _label(entry: Entry) -> str:
    scores = entry.result.scores
    return _plain(
        f" {entry.name}:  {percent(scores.within_goal)} in time,  {scores.worker_seconds / 3600:,.1f} "
        f"worker-hours,  {scores.interrupted:,} interrupted"
    )


def _plain(text: str) -> str:
    return printable(text).replace("$", r"\$")  # Matplotlib would read a pair as mathematics.


def _longest_waits(result: Result, width: float, unit: float) -> tuple[list[float], list[float]]:
    longest: dict[int, float] = {}
    for arrival, wait in zip(result.arrivals, result.waits, strict=True):
        index = min(int((arrival + wait) / width), _BINS - 1)
        longest[index] = max(wait / 60, longest.get(index, 0.0))
    bins = sorted(longest)
    return [(index + 0.5) * width / unit for index in bins], [longest[index] for index in bins]


def _tag(axes: Axes, text: str, x: float, y: float) -> None:
    axes.annotate(text, (x, y), (-4, 3), textcoords="offset points", ha="right", color=_GOAL, fontsize=9)


def _style(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize=10, color=_INK, pad=4)
    axes.set_ylim(bottom=0)
    axes.grid(axis="y", color=_FAINT)
    axes.set_axisbelow(True)
    axes.tick_params(colors=_INK, labelsize=9, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#b9c0ca")

"""Results side by side, for a person and for a program."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from autoscaler.core.goals.wording import span
from autoscaler.simulator.result import Result
from autoscaler.text import printable


class Entry(NamedTuple):
    """One named result in a report."""

    name: str
    result: Result
    is_model: bool = False  # Of a peer.
    least: float | None = None  # The lower bound on worker-seconds, for its kind of worker.


def as_json(entries: Sequence[Entry]) -> dict[str, Any]:
    """One policy's scores stand at the top level; those of several, in `policies`."""
    ours = [entry for entry in entries if not entry.is_model]
    report = _scores(ours[0]) if len(ours) == 1 else {"policies": _named(ours)}
    if models := [entry for entry in entries if entry.is_model]:
        report["baselines"] = _named(models)
    return report


def _named(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return [{"name": entry.name, **_scores(entry)} for entry in entries]


def _scores(entry: Entry) -> dict[str, Any]:
    bound = {} if entry.least is None else {"least_worker_seconds": round(entry.least, 3)}
    return asdict(entry.result.scores) | bound


def goal_of(result: Result) -> str:
    if result.deadline is not None:
        return f"done in {span(result.deadline)}"
    return f"start in {span(result.max_wait or 0)}"


def percent(fraction: float) -> str:
    """Rounded down, so that a miss never reads as 100%."""
    return f"{int(fraction * 1000 + 1e-9) / 10:.1f}%"


def as_table(entries: Sequence[Entry]) -> str:
    results = [entry.result for entry in entries]
    columns = {
        "": [printable(entry.name) for entry in entries],
        "Goal": [goal_of(result) for result in results],
        "Met": [percent(result.scores.within_goal) for result in results],
        "Done after": [span(result.last_finish) for result in results],
        "Unfinished": [f"{result.scores.items - result.scores.finished:,}" for result in results],
        "p99 wait": [span(result.scores.wait_p99_seconds) for result in results],
        "Interrupted": [f"{result.scores.interrupted:,}" for result in results],
        "Worker-hours": [f"{result.scores.worker_seconds / 3600:,.2f}" for result in results],
        "Cost": [_cost(result) for result in results],
        "Over bound": [
            f"{e.result.scores.worker_seconds / e.least:.2f}" if e.least else "-" for e in entries
        ],
        "Peak": [f"{result.scores.peak_workers:,}" for result in results],
        "Writes": [f"{result.scores.writes:,}" for result in results],
    }
    if len(set(columns["Goal"])) == 1:
        del columns["Goal"]
    if all(result.deadline is None for result in results):
        del columns["Done after"]
    if set(columns["Unfinished"]) == {"0"}:
        del columns["Unfinished"]
    if set(columns["Over bound"]) == {"-"}:
        del columns["Over bound"]
    padded = []
    for title, values in columns.items():
        width = max(map(len, (title, *values)))
        padded.append([text.rjust(width) if title else text.ljust(width) for text in (title, *values)])
    goal = "meet the goal" if "Goal" in columns else _promise(results[0])
    legend = f"Met: items that {goal}, uninterrupted. Cost: worker time over work time."
    if "Over bound" in columns:
        legend += "\nOver bound: worker time over the least that could start every item in time."
    return "\n".join([*("  ".join(row) for row in zip(*padded, strict=True)), "", legend])


def _promise(result: Result) -> str:
    if result.deadline is not None:
        return f"are done within {span(result.deadline)}"
    return f"start within {span(result.max_wait or 0)}"


def _cost(result: Result) -> str:
    scores = result.scores
    return f"{scores.worker_seconds / scores.work_seconds:.2f}" if scores.work_seconds else "-"

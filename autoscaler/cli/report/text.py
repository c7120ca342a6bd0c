"""The text of `report`."""

from collections.abc import Iterable, Iterator, Sequence

from autoscaler.cli.history.coverage import HOW_TO_SCRAPE, Gap
from autoscaler.cli.history.moments import Moment
from autoscaler.cli.report.figures import Report, TargetFigures
from autoscaler.cli.text import number, percent, table, wrapped
from autoscaler.cli.waits import wait_in_a_cell, wait_in_words
from autoscaler.core.goals.wording import span
from autoscaler.core.model.oldest import AgeSource

_CAUSES = {"max": "max", "budget": "budget", "missing_data": "no data", "stall": "stall", "pause": "pause"}
_MARKS = {"~": "is an estimate", ">": "is a lower bound", "<": "is an upper bound"}
_MOST_GAPS = 5
_LABEL = 15


def report_lines(report: Report, clock: Moment, chart: Sequence[str], width: int | None) -> Iterator[str]:
    period = f"From {clock.show(report.start)} to {clock.show_near(report.end)}"
    yield from wrapped("", f"{period} ({clock.zone_name}): {span(report.end - report.start)}", width)
    yield from _gaps(report, clock, width)
    yield ""
    everywhere = len({target.namespace for target in report.targets}) > 1

    def named(target: TargetFigures) -> str:
        return f"{target.namespace} " * everywhere + target.key.label

    if len(report.targets) == 1:
        [target] = report.targets
        yield f"{target.key.label} in namespace {target.namespace}"
        for label, text in _details(target):
            yield from wrapped(f"  {label:<{_LABEL}}", text, width)
        yield from [""] * bool(chart) + [*chart]
    else:
        yield from _tables([(named(each), each) for each in report.targets if _was_active(each)], width)
        if quiet := sum(not _was_active(each) for each in report.targets):
            yield f"Targets that had no workers and no waiting items: {quiet}"
    advice = [(named(target), each) for target in report.targets for each in target.advice]
    yield from ("", "What to change:" if advice else "The figures suggest no change.")
    for name, text in advice:
        yield from wrapped(f"  {name}: ", text, width, indent=4)


def _gaps(report: Report, clock: Moment, width: int | None) -> Iterator[str]:
    if not (gaps := report.gaps):
        return
    total = span(sum(gap.end - gap.start for gap in gaps))
    yield from wrapped(
        "", f"The period has gaps, of {total} in all, in which waits and limits are unknown:", width
    )
    longest = sorted(gaps, key=lambda gap: (gap.end != report.end, gap.start - gap.end))[:_MOST_GAPS]
    for gap in sorted(longest, key=lambda gap: gap.start):
        when = f"{span(gap.end - gap.start)} from {clock.show_near(gap.start)}"
        yield from wrapped("  ", f"{when}: {_why(gap, report)}", width, indent=4)
    if len(gaps) > _MOST_GAPS:
        yield f"  and {len(gaps) - _MOST_GAPS} shorter ones"


def _why(gap: Gap, report: Report) -> str:
    cause = "only a standby was scraped" if gap.standby_scraped else "the controller was not scraped"
    if gap.end == report.end:
        return f"{cause}, up to the end. If a leader runs, it is not being scraped: {HOW_TO_SCRAPE}"
    return f"{cause}; the cost {'includes' if gap.counted else 'leaves out'} this time"


def _was_active(target: TargetFigures) -> bool:
    held = any(each.seconds for each in target.held_back.values())
    waited = target.worst_wait or target.wait_unknown_seconds
    return bool(target.worker_hours or waited or target.deadlines_missed or held)


def _tables(targets: Sequence[tuple[str, TargetFigures]], width: int | None) -> Iterator[str]:
    if not targets:
        return
    cost = [("TARGET", "WORKER-H", "GPU-H", "IDLE", "STARTING", "FAILED", "EVICTED", "INTERRUPTED")]
    waits: list[tuple[str, ...]] = [("TARGET", "WORST WAIT", "TYPICAL", "UNKNOWN FOR", "GOAL", "WITHIN GOAL")]
    held = [("HELD BACK BY", *(name.upper() for name in _CAUSES.values()))]
    for name, t in targets:
        shares = percent(t.share(t.idle_hours)), percent(t.share(t.starting_hours))
        counts = str(t.failed_pods), str(t.evicted_pods), str(t.interrupted_pods)
        cost.append((name, number(t.worker_hours), number(t.gpu_hours), *shares, *counts))
        goal = "deadline" if _deadlines(t) else _seconds(t.max_wait)
        waits.append(
            (
                name,
                wait_in_a_cell(t.worst_wait, t.wait_source),
                wait_in_a_cell(t.typical_wait, _typical_source(t)),
                _seconds(t.wait_unknown_seconds or None),
                goal,
                _deadlines(t) or percent(t.within_goal),
            )
        )
        if any(each.seconds for each in t.held_back.values()):
            held.append((name, *(_seconds(t.held_back[cause].seconds or None) for cause in _CAUSES)))
    if len(targets) > 1:
        gpus = [t.gpu_hours for _, t in targets if t.gpu_hours is not None]
        total = number(sum(t.worker_hours for _, t in targets)), number(sum(gpus) if gpus else None)
        cost.append(("total", *total, "", "", "", "", ""))
    yield from table(cost, width, right=range(1, 8))
    if not any(t.wait_unknown_seconds for _, t in targets):
        waits = [(*row[:3], *row[4:]) for row in waits]
    yield from ("", *table(waits, width, right=range(1, 6)))
    used = {cell[:1] for row in waits for cell in row[1:]}
    if marks := [f"{mark} {meaning}" for mark, meaning in _MARKS.items() if mark in used]:
        yield from wrapped("", f"{', '.join(marks)}. With queue.oldestAge the wait is measured.", width)
    yield from (
        ("", *table(held, width, right=range(1, 6))) if len(held) > 1 else ("", "No target was held back.")
    )


def _details(t: TargetFigures) -> Iterator[tuple[str, str]]:
    yield "policy", ", ".join(t.policies) + ", dry run" * t.dry_run
    shares = {"idle": t.share(t.idle_hours), "starting": t.share(t.starting_hours)}
    parts = [f"{percent(share)} {state}" for state, share in shares.items() if share is not None]
    parts += ["idle time needs queue.inFlight"] if t.worker_hours and t.idle_hours is None else []
    yield "workers", ", ".join([f"{number(t.worker_hours)} worker-hours", *parts])
    amounts = {"GPU-hours": t.gpu_hours, "core-hours": t.cpu_core_hours, "GiB-hours": t.memory_gib_hours}
    yield "requested", _listed((f"{number(n)} {unit}" for unit, n in amounts.items() if n), "nothing")
    yield "wait", _waits(t)
    if t.max_wait is not None:
        missed = f", and missed for {span(t.goal_missed_seconds)}" if t.goal_missed_seconds else ""
        time = "the time in which that is known" if t.wait_unknown_seconds else "the time"
        met = "unknown" if t.within_goal is None else f"met {percent(t.within_goal)} of {time}{missed}"
        yield "goal", f"maxWait {span(t.max_wait)}: {met}"
    if deadlines := _deadlines(t):
        yield "deadline", deadlines
    yield "lost pods", f"{t.failed_pods} failed, {t.evicted_pods} evicted, {t.interrupted_pods} interrupted"
    held = (f"{_CAUSES[cause]} {span(each.seconds)}" for cause, each in t.held_back.items() if each.seconds)
    yield "held back by", _listed(held, "nothing")


def _listed(parts: Iterable[str], otherwise: str) -> str:
    return ", ".join(parts) or otherwise


def _deadlines(target: TargetFigures) -> str:
    counts = {"met": target.deadlines_met, "missed": target.deadlines_missed}
    return _listed((f"{count} {outcome}" for outcome, count in counts.items() if count), "")


def _waits(t: TargetFigures) -> str:
    if t.worst_wait is None:
        return "unknown"
    if not t.worst_wait:
        return "no item was seen waiting"
    parts = [f"worst {wait_in_words(t.worst_wait, t.wait_source)}"]
    parts += [] if t.typical_wait is None else [f"typically {span(t.typical_wait)}"]
    parts += [f"unknown for {span(t.wait_unknown_seconds)}"] if t.wait_unknown_seconds else []
    return ", ".join(parts)


def _typical_source(target: TargetFigures) -> AgeSource:
    """It rests on no bound."""
    return AgeSource.MEASURED if target.wait_source == AgeSource.MEASURED else AgeSource.ESTIMATED


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else span(seconds)

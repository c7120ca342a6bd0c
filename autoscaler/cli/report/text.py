"""The text of `report`."""

from collections.abc import Iterable, Iterator, Sequence

from autoscaler.cli.history.coverage import HOW_TO_SCRAPE, Gap
from autoscaler.cli.history.moments import Moment
from autoscaler.cli.report.figures import Report, TargetFigures
from autoscaler.cli.text import number, percent, table, wrapped
from autoscaler.core.goals.wording import span

_CAUSES = {"max": "max", "budget": "budget", "missing_data": "no data", "stall": "stall", "pause": "pause"}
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
    if report.failovers and any(t.worst_wait and t.wait_source != "measured" for t in report.targets):
        note = "The leader changed, and estimated waits began again from 0 then, so they may be too low."
        yield from ("", *wrapped("", note, width))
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
    return bool(target.worker_hours or target.worst_wait or target.deadlines_missed or held)


def _tables(targets: Sequence[tuple[str, TargetFigures]], width: int | None) -> Iterator[str]:
    if not targets:
        return
    cost = [("TARGET", "WORKER-H", "GPU-H", "IDLE", "STARTING", "FAILED", "EVICTED", "INTERRUPTED")]
    waits = [("TARGET", "WORST WAIT", "TYPICAL", "GOAL", "WITHIN GOAL")]
    held = [("HELD BACK BY", *(name.upper() for name in _CAUSES.values()))]
    for name, t in targets:
        shares = percent(t.share(t.idle_hours)), percent(t.share(t.starting_hours))
        counts = str(t.failed_pods), str(t.evicted_pods), str(t.interrupted_pods)
        cost.append((name, number(t.worker_hours), number(t.gpu_hours), *shares, *counts))
        goal = "deadline" if _deadlines(t) else _seconds(t.max_wait)
        waits.append(
            (
                name,
                _wait(t, t.worst_wait),
                _wait(t, t.typical_wait),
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
    yield from ("", *table(waits, width, right=range(1, 5)))
    if any(cell.startswith("~") for row in waits for cell in row):
        yield "~ is an estimate. With queue.oldestAge the wait is measured."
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
    waits = f"{_seconds(t.worst_wait)} at worst, {_seconds(t.typical_wait)} typically ({t.wait_source})"
    yield "wait", "unknown" if t.worst_wait is None else waits
    if t.max_wait is not None:
        missed = f", and missed for {span(t.goal_missed_seconds)}" if t.goal_missed_seconds else ""
        met = "unknown" if t.within_goal is None else f"met {percent(t.within_goal)} of the time{missed}"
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


def _wait(target: TargetFigures, seconds: float | None) -> str:
    return "~" * bool(seconds and target.wait_source != "measured") + _seconds(seconds)


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else span(seconds)

"""From a period to its report, for the command and for the demo."""

from autoscaler.cli.errors import CommandError
from autoscaler.cli.history.moments import Moment
from autoscaler.cli.history.store import Scope, Store
from autoscaler.cli.report.advice import advice_for
from autoscaler.cli.report.chart import chart_lines, read_chart
from autoscaler.cli.report.figures import Report, read_report
from autoscaler.cli.report.text import report_lines


async def advised_report(store: Store, scope: Scope, start: float, end: float) -> Report:
    report = await read_report(store, scope, start, end)
    if not report.targets:
        gaps = ", which has gaps" if report.gaps else ""
        raise CommandError(f"the controller exported nothing for {scope} in that period{gaps}; check --since")
    scraped = end - start - sum(gap.end - gap.start for gap in report.gaps)
    for target in report.targets:
        target.advice = advice_for(target, max(scraped, 1))
    return report


async def report_text(store: Store, report: Report, clock: Moment, width: int | None) -> list[str]:
    chart = await read_chart(store, report, report.targets[0].key, width) if len(report.targets) == 1 else {}
    return list(report_lines(report, clock, list(chart_lines(chart, report, clock)), width))

"""One target: its queue, its workers, its progress, and why."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard, Row
from grafana_foundation_sdk.models.common import BigValueTextMode

from dashboards.outcome import add_outcome
from dashboards.parts import (
    DATASOURCE,
    FLEET_UID,
    TARGET_UID,
    bars,
    board,
    chart,
    dashed,
    link,
    stat,
    timeline,
    variable,
)
from dashboards.promql import Scope, gained

_INSTALLATION = Scope('job="$job"')
_NAMESPACE = Scope(f'{_INSTALLATION.matchers}, target_namespace="$namespace"')
_POLICY = Scope(f'{_NAMESPACE.matchers}, policy="$policy"')
_KIND = Scope(f'{_POLICY.matchers}, target_kind="$kind"')
_TARGET = Scope(f'{_KIND.matchers}, target_name="$target"')

_NO_JOB = "Not a Job with completions"
_REASON = f"group by (reason) ({_TARGET.reason()})"


def _value(metric: str) -> str:
    return f"max({_TARGET.series(metric)})"


def _count(counter: str, *more: str) -> str:
    return f"sum({gained(_TARGET.series(counter, *more), '$__interval')})"


def target() -> Dashboard:
    built = board(TARGET_UID, "Target", "One target: its queue, its workers, its progress, and why.")
    built.link(link("Fleet", f"/d/{FLEET_UID}?${{datasource:queryparam}}").icon("dashboard").keep_time(True))
    for name, title, series, label in (
        ("job", "Installation", "batch_autoscaler_build_info", "job"),
        ("namespace", "Namespace", _INSTALLATION.series("target_info"), "target_namespace"),
        ("policy", "Policy", _NAMESPACE.series("target_info"), "policy"),
        ("kind", "Kind", _POLICY.series("target_info"), "target_kind"),
        ("target", "Target", _KIND.series("target_info"), "target_name"),
    ):
        built.with_variable(variable(name, title, series, label, many=False))
    for name, colour, count in (
        ("Scaled up", "green", _count("changes_total", 'direction="up"')),
        ("Scaled down", "blue", _count("changes_total", 'direction="down"')),
        ("Work interrupted", "red", _count("interrupted_pods_total")),
    ):
        marks = AnnotationQuery().name(name).title_format(name).icon_color(colour).enable(True)
        built.annotation(marks.datasource(DATASOURCE).expr(f"{count} > 0").step("15s"))
    _add_headlines(built)
    _add_sizing(built.with_row(Row("Queue and workers")))
    add_outcome(built.with_row(Row("Outcome and cost")), _TARGET, fleet=False)
    _add_progress(built.with_row(Row("Progress")))
    return built


def _add_headlines(built: Dashboard) -> None:
    for panel in (
        stat("Reason", "The reason of the latest decision.", _REASON, legend="{{reason}}").text_mode(
            BigValueTextMode.NAME
        ),
        stat("Waiting", "Items in the queue.", _value("queue_depth")).no_value("No data"),
        stat("Running", "Pods that are neither finished nor terminating.", _value("current_workers")),
        stat(
            "Done",
            "The part of a Job's completions that needs no more work.",
            f"1 - {_value('remaining_completions')} / ({_value('completions')} > 0)",
            unit="percentunit",
        ),
        stat("ETA", "Time until the Job should finish.", _value("eta_seconds"), unit="s"),
        stat(
            "Ahead of deadline",
            "The time to spare if the ETA holds. Below 0, the Job will be late.",
            f"{_value('deadline_timestamp_seconds')} - time() - {_value('eta_seconds')}",
            unit="s",
            below="red",
            colours={0: "green"},
        ),
    ):
        built.with_panel(panel)


def _add_sizing(built: Dashboard) -> None:
    workers = chart(
        "Workers",
        "Wanted is the size before the budget and the scale-down mode, and Decided the size after. "
        "The cap, a Job's remaining completions, is drawn once it is no higher than max.",
        {
            "Wanted": _value("wanted_workers"),
            "Decided": _value("desired_workers"),
            "Running": _value("current_workers"),
            "Ready": _value("ready_workers"),
            "Gated": _value("gated_pods"),
            "Max": _value("max_workers"),
            "Cap": f"{_value('remaining_completions')} <= {_value('max_workers')}",
            "Budget share": _value("budget_share_workers"),
            "Needed for {{queue}}": _TARGET.once("named_queue_needed_workers", by="queue"),
        },
    )
    for panel in (
        chart(
            "Queue",
            "As the controller read it: the whole queue, even if other targets share it. "
            "A gap is missing data, not an empty queue. Each of several queues also has lines of its own.",
            {
                "Waiting": _value("queue_depth"),
                "In flight": _value("queue_in_flight"),
                "Waiting in {{queue}}": _TARGET.once("named_queue_depth", by="queue"),
                "In flight from {{queue}}": _TARGET.once("named_queue_in_flight", by="queue"),
            },
        ),
        dashed(workers, "Max", "Cap", "Budget share"),
        timeline("Reason over time", "Why the target had the size that it had.", _REASON, "blue"),
        timeline(
            "Conditions",
            "What needed attention. `batch-autoscaler explain KIND/NAME` gives the details.",
            _TARGET.once("condition", by="reason"),
            "orange",
        ).no_value("None"),
    ):
        built.with_panel(panel)


def _add_progress(built: Dashboard) -> None:
    completions = chart(
        "Completions",
        "Remaining completions cap the workers. An index that failed for good does not remain.",
        {"Remaining": _value("remaining_completions"), "Total": _value("completions")},
        width=8,
    )
    eta = chart(
        "ETA and deadline",
        "The Job is on time while its ETA is below the time to its deadline.",
        {
            "ETA": _value("eta_seconds"),
            "Time to deadline": f"{_value('deadline_timestamp_seconds')} - time()",
        },
        unit="s",
        width=8,
    )
    for panel in (
        dashed(completions, "Total").no_value(_NO_JOB),
        dashed(eta, "Time to deadline").no_value("No estimate"),
        bars(
            "Pods removed",
            "Started pods that a shrink removed, and those of them that were not known to be idle.",
            {"Removed": _count("removed_pods_total"), "Interrupted": _count("interrupted_pods_total")},
            width=8,
        ),
        bars(
            "Launched Jobs",
            "Jobs launched from a template, and its Jobs that failed or were deleted unfinished.",
            {"Launched": _count("launched_jobs_total"), "Failed": _count("failed_jobs_total")},
            width=24,
        ).no_value("Not a template"),
    ):
        built.with_panel(panel)

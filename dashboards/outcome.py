"""Whether the goals were met, and what that cost: for one target, or for many together."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink
from grafana_foundation_sdk.builders.table import Panel

from dashboards.parts import Column, bars, chart, dashed, stat, table
from dashboards.promql import TARGET, Scope, gained

# An upper bound may be far above any wait.
_REACHED = 'source!="at_most"'


def _total(scope: Scope, counter: str, *more: str, by: str = "", window: str = "$__range") -> str:
    return f"sum by ({by}) ({gained(scope.series(counter, *more), window)})"


def _hours(scope: Scope, counter: str, by: str = "") -> str:
    return f"{_total(scope, counter, by=by)} / 3600"


def _share(scope: Scope, part: str, whole: str, by: str = "") -> str:
    return f"{_total(scope, part, by=by)} / ({_total(scope, whole, by=by)} > 0)"


def _within_goal(scope: Scope, by: str = "") -> str:
    return f"1 - {_share(scope, 'wait_goal_missed_seconds_total', 'wait_goal_seconds_total', by)}"


def _worst_wait(scope: Scope, by: str = "") -> str:
    return f"max by ({by}) (max_over_time({scope.series('oldest_item_age_seconds', _REACHED)}[$__range]))"


def add_outcome(built: Dashboard, scope: Scope, *, fleet: bool) -> None:
    def rate(counter: str) -> str:
        return f"sum(rate({scope.series(counter)}[$__rate_interval]))"

    def events(counter: str, *more: str) -> str:
        return _total(scope, counter, *more, window="$__interval")

    oldest = f"topk(10, {scope.once('oldest_item_age_seconds', _REACHED)})"
    ages = (
        {"{{target_namespace}}/{{target_name}}": oldest}
        if fleet
        else {
            "Oldest item, {{source}}": scope.once("oldest_item_age_seconds", by="source"),
            "Goal": f"max({scope.series('max_wait_seconds')})",
        }
    )
    waits = chart(
        "Waits", "The age of the oldest waiting item. It is unknown in a gap.", ages, unit="s", width=8
    )
    for panel in (
        stat(
            "Within goal",
            "The share of the time in which no item was past maxWait, of that in which it is known.",
            _within_goal(scope),
            unit="percentunit",
            below="orange",
            colours={0.99: "green"},
        ),
        stat(
            "Worst wait",
            "The highest age that an item is known or estimated to have reached.",
            _worst_wait(scope),
            unit="s",
        ),
        stat("Worker-hours", "The time that pods had a node.", _hours(scope, "worker_seconds_total")),
        stat("GPU-hours", "By the GPUs that they requested.", _hours(scope, "requested_gpu_seconds_total")),
        stat(
            "Idle",
            "The share of the workers' time in which queue.inFlight showed them to hold no item.",
            _share(scope, "idle_seconds_total", "worker_seconds_total"),
            unit="percentunit",
        ),
        stat(
            "Starting",
            "The share of the workers' time before they were first Ready.",
            _share(scope, "starting_seconds_total", "worker_seconds_total"),
            unit="percentunit",
        ),
        waits if fleet else dashed(waits, "Goal"),
        chart(
            "What is paid for",
            "Pods that have a node, with those of them that are starting or idle, and their requests.",
            {
                "Workers": rate("worker_seconds_total"),
                "Starting": rate("starting_seconds_total"),
                "Idle": rate("idle_seconds_total"),
                "Cores": rate("requested_cpu_core_seconds_total"),
                "GPUs": rate("requested_gpu_seconds_total"),
            },
            width=8,
        ),
        bars(
            "Lost pods and deadlines",
            "An evicted pod does not count as failed.",
            {
                "Failed": events("failed_pods_total"),
                "Evicted": events("evicted_pods_total"),
                "Deadlines met": events("deadlines_total", 'outcome="met"'),
                "Deadlines missed": events("deadlines_total", 'outcome="missed"'),
            },
            width=8,
        ),
    ):
        built.with_panel(panel)


def outcome_table(scope: Scope, labels: Mapping[str, str], row_link: tuple[str, DashboardLink]) -> Panel:
    return table(
        "Cost by target",
        "Over the time range, deleted targets included. `batch-autoscaler report` says what to change.",
        labels,
        f"group by ({TARGET}) (last_over_time({scope.series('worker_seconds_total')}[$__range]))",
        Column("Worker-hours", _hours(scope, "worker_seconds_total", TARGET)),
        Column("GPU-hours", _hours(scope, "requested_gpu_seconds_total", TARGET)),
        Column("Idle", _share(scope, "idle_seconds_total", "worker_seconds_total", TARGET), "percentunit"),
        Column("Worst wait", _worst_wait(scope, TARGET), "s"),
        Column("Within goal", _within_goal(scope, TARGET), "percentunit"),
        row_link=row_link,
    )

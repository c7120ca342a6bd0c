"""The fleet dashboard's panels about the controller itself."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import Column, chart, table
from dashboards.promql import INSTALLATION, Scope

_REPLICA = f"{INSTALLATION}, instance"


def add_health(built: Dashboard, processes: Scope) -> None:
    def rate(metric: str, by: str) -> str:
        return f"sum by ({by}) (rate({processes.series(metric)}[$__rate_interval]))"

    def p99(metric: str) -> str:
        return f"histogram_quantile(0.99, {rate(f'{metric}_seconds_bucket', 'le')})"

    def each(metric: str) -> str:
        return processes.once(metric, by=_REPLICA)

    built.with_panel(
        table(
            "Replicas",
            "Each installation should have one leader, a valid config and no failing watch.",
            {"job": "Installation", "instance": "Instance", "version": "Version"},
            processes.once("build_info", by=f"{_REPLICA}, version"),
            Column("Leader", each("leader"), "bool_yes_no"),
            Column("Config valid", each("config_valid"), "bool_yes_no"),
            Column("Failing watches", each("failing_watches")),
            Column("Up for", f"time() - {each('process_start_time_seconds')}", "s"),
            key=_REPLICA,
        ).height(5)
    )
    for title, description, unit, lines in (
        (
            "Latency",
            "The 99th percentile of each step, from reading a queue to the applied write.",
            "s",
            {
                "Query": p99("query_duration"),
                "Wait for a decision": p99("loop_lag"),
                "Decision": p99("decision_duration"),
                "Write": p99("write_duration"),
            },
        ),
        ("Errors", "Failures, by where they arose.", "ops", {"{{source}}": rate("errors_total", "source")}),
        (
            "Writes",
            "Attempts to resize. Conflicts and withdrawn writes are routine: the target is decided again.",
            "ops",
            {"{{outcome}}": rate("writes_total", "outcome")},
        ),
        (
            "API server requests",
            "By status code, over all replicas. --kube-api-qps limits each one's.",
            "reqps",
            {"{{code}}": rate("kube_requests_total", "code")},
        ),
        (
            "Prometheus requests",
            "By source and outcome. One request may carry many queries.",
            "reqps",
            {"{{source}} {{outcome}}": rate("query_requests_total", "source, outcome")},
        ),
        (
            "Job controller lag",
            "How far its view of pods is estimated to lag ours. Each drain step waits this much longer.",
            "s",
            {"{{job}}": processes.once("job_controller_lag_seconds", by=INSTALLATION)},
        ),
    ):
        built.with_panel(chart(title, description, lines, unit=unit, width=8))
    cpu, memory = rate("process_cpu_seconds_total", _REPLICA), each("process_resident_memory_bytes")
    built.with_panel(chart("CPU", "Cores in use. Near 1, split the installation.", {"{{instance}}": cpu}))
    built.with_panel(chart("Memory", "Each replica's resident set.", {"{{instance}}": memory}, unit="bytes"))

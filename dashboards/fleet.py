"""Every target, the budgets, and the controller's health."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from dashboards.health import add_health
from dashboards.outcome import add_outcome, outcome_table
from dashboards.parts import FLEET_UID, TARGET_UID, Column, bars, board, chart, link, stat, table, variable
from dashboards.promql import INSTALLATION, POLICY, TARGET, Scope, gained

_PROCESSES = Scope('job=~"$job"')
_NAMESPACES = Scope(f'{_PROCESSES.matchers}, target_namespace=~"$namespace"')
_POLICIES = Scope(f'{_NAMESPACES.matchers}, policy=~"$policy"')
_TARGETS = Scope(f'{_POLICIES.matchers}, target_name=~"$target"')

_NOT_ROUTINE = 'reason!="Parked"'
_POLICY_COLUMNS = {"job": "Installation", "target_namespace": "Namespace", "policy": "Policy"}
_TARGET_COLUMNS = _POLICY_COLUMNS | {"target_kind": "Kind", "target_name": "Target"}
_VARIABLE_OF = {
    "job": "job",
    "target_namespace": "namespace",
    "policy": "policy",
    "target_kind": "kind",
    "target_name": "target",
}
_TARGET_URL = f"/d/{TARGET_UID}?${{__url_time_range}}&${{datasource:queryparam}}" + "".join(
    f"&var-{name}=${{__data.fields.{label}:percentencode}}" for label, name in _VARIABLE_OF.items()
)
_TO_TARGET = ("target_name", link("Open this target", _TARGET_URL))


def fleet() -> Dashboard:
    built = board(FLEET_UID, "Fleet", "Every target, the budgets, and the controller's health.")
    for name, title, series, label in (
        ("job", "Installation", "batch_autoscaler_build_info", "job"),
        ("namespace", "Namespace", _PROCESSES.series("policy_valid"), "target_namespace"),
        ("policy", "Policy", _NAMESPACES.series("policy_valid"), "policy"),
        ("target", "Target", _POLICIES.series("target_info"), "target_name"),
    ):
        built.with_variable(variable(name, title, series, label, many=True))
    _add_headlines(built)
    _add_targets(built.with_row(Row("Targets")))
    add_outcome(built.with_row(Row("Outcome and cost")), _TARGETS, fleet=True)
    built.with_panel(outcome_table(_TARGETS, _TARGET_COLUMNS, _TO_TARGET))
    _add_trends(built.with_row(Row("Over time")))
    _add_budgets(built.with_row(Row("Budgets")))
    add_health(built.with_row(Row("Controller")), _PROCESSES)
    return built


def _add_headlines(built: Dashboard) -> None:
    targets = f"count({_TARGETS.once('target_info')})"
    interrupted = gained(_TARGETS.series("interrupted_pods_total"), "$__range")
    for panel in (
        stat(
            "Leaders",
            "The leaders of the chosen installation that has fewest. At 0, none of its targets is scaled.",
            f"min(sum by ({INSTALLATION}) ({_PROCESSES.series('leader')}))",
            colours={0: "red", 1: "green", 2: "orange"},
        ),
        stat("Targets", "Workloads that a policy holds, finished Jobs included.", targets),
        stat(
            "Running workers",
            "Pods that are neither finished nor terminating.",
            f"sum({_TARGETS.once('current_workers')})",
        ),
        stat(
            "Need attention",
            "Targets with a condition other than Parked.",
            # 0 only while targets are being reported: without data, this must not look healthy.
            f"count({_TARGETS.once('condition', _NOT_ROUTINE)}) or 0 * {targets}",
            colours={0: "green", 1: "orange"},
        ),
        stat(
            "Invalid policies",
            "Policies whose latest text cannot be used.",
            f"sum(1 - {_POLICIES.once('policy_valid', by=POLICY)})",
            colours={0: "green", 1: "red"},
        ),
        stat(
            "Interrupted pods",
            "Started pods, not known to be idle, that a shrink removed in the time range. In any mode.",
            f"sum({interrupted})",
            colours={0: "green", 1: "orange"},
        ),
    ):
        built.with_panel(panel)


def _add_targets(built: Dashboard) -> None:
    for panel in (
        table(
            "All targets",
            "Click a name to open it. Targets that share a queue each show the whole queue.",
            _TARGET_COLUMNS | {"reason": "Reason"},
            _TARGETS.reason(),
            Column("Waiting", _TARGETS.once("queue_depth")),
            Column("Wanted", _TARGETS.once("wanted_workers")),
            Column("Running", _TARGETS.once("current_workers")),
            Column("Ready", _TARGETS.once("ready_workers")),
            Column("Max", _TARGETS.once("max_workers")),
            Column("Share", _TARGETS.once("budget_share_workers")),
            Column("Remaining", _TARGETS.once("remaining_completions")),
            Column("ETA", _TARGETS.once("eta_seconds"), "s"),
            row_link=_TO_TARGET,
        ),
        table(
            "Conditions",
            "What needs attention. `batch-autoscaler explain KIND/NAME` gives the details.",
            _TARGET_COLUMNS | {"reason": "Condition"},
            _TARGETS.once("condition", _NOT_ROUTINE, by=f"{TARGET}, reason"),
            width=14,
            row_link=_TO_TARGET,
        ).no_value("None"),
        table(
            "Policy problems",
            "The Events of the policy's ConfigMap give the details.",
            _POLICY_COLUMNS | {"reason": "Problem"},
            _POLICIES.once("policy_problem", by=f"{POLICY}, reason"),
            width=10,
        ).no_value("None"),
    ):
        built.with_panel(panel)


def _add_trends(built: Dashboard) -> None:
    changes = gained(_TARGETS.series("changes_total"), "$__interval")
    for panel in (
        chart(
            "Workers",
            "Summed over targets. Wanted is the size before budgets and the scale-down mode have their say.",
            {
                "Wanted": f"sum({_TARGETS.once('wanted_workers')})",
                "Running": f"sum({_TARGETS.once('current_workers')})",
                "Ready": f"sum({_TARGETS.once('ready_workers')})",
            },
        ),
        chart(
            "Deepest queues",
            "The deepest queue of each policy, for the top ten. Depths are never added up, "
            "as targets may share a queue. A gap is missing data, not an empty queue.",
            {"{{target_namespace}}/{{policy}}": f"topk(10, {_TARGETS.once('queue_depth', by=POLICY)})"},
        ),
        chart(
            "Targets by reason",
            "The reason of each target's latest decision.",
            {"{{reason}}": f"count by (reason) ({_TARGETS.reason()})"},
        ),
        bars("Resizes", "Resizes that were applied.", {"{{direction}}": f"sum by (direction) ({changes})"}),
    ):
        built.with_panel(panel)


def _add_budgets(built: Dashboard) -> None:
    # Joined within each replica, where a target has exactly one budget.
    shares = (
        f"{_TARGETS.series('budget_share_workers')} * ignoring (mode, dry_run, budget) group_left (budget) "
        f"{_TARGETS.series('target_info')}"
    )
    for panel in (
        chart(
            "Budget use",
            "In each budget's own units, over all namespaces. A budget lives within one installation.",
            {
                f"{{{{job}}}}: {{{{budget}}}} {figure}": _PROCESSES.once(
                    f"budget_{figure}", by=f"{INSTALLATION}, budget"
                )
                for figure in ("limit", "used", "wanted")
            },
        ),
        chart(
            "Budget shares",
            "The workers that each policy's targets are due. A worker takes its policy's cost in units.",
            {
                "{{budget}}: {{target_namespace}}/{{policy}}": (
                    f"sum by ({POLICY}, budget) (max by ({TARGET}, budget) ({shares}))"
                )
            },
        ),
    ):
        built.with_panel(panel.no_value("No budget in use"))

"""For each alert, histories on which it fires at a known minute, and look-alikes on which nothing fires."""

from typing import NamedTuple

from tests.dashboards.histories import condition, failover, policy, process, rising, target, turns


class Case(NamedTuple):
    alert: str
    story: str
    fires_at: float | None
    series: list


def _alert(name, *cases):
    return [Case(f"BatchAutoscaler{name}", *case) for case in cases]


def _lasting(name, minutes, reasons, harmless):
    """An alert on conditions that last."""
    first = [condition(reasons[0])]
    return _alert(
        name,
        *((reason, minutes, [condition(reason)]) for reason in reasons),
        ("across a failover with a gap", minutes, failover(first, 1, 0.5)),
        ("across a failover with an overlap", minutes, failover(first, 1, -0.5)),
        ("over in time", None, [condition(reasons[0], until=minutes / 4)]),
        (harmless, None, [condition(harmless)]),
    )


def _at_max(depth, desired=8, highest=8):
    return [target("queue_depth", depth), target("desired_workers", desired), target("max_workers", highest)]


def _parked(depth=3, reason="BudgetShare", highest=8):
    return [
        condition("Parked"),
        target("queue_depth", depth),
        target("max_workers", highest),
        target("remaining_completions", 5),
        target("reason", reason=reason),
    ]


def _gated(desired, gated=3):
    return [
        target("gated_pods", gated, since=0),
        target("desired_workers", desired),
        target("current_workers", 1),
    ]


def _missed(share, start=0.0, **more):
    return target(
        "wait_goal_missed_seconds_total", lambda minute: 59 * share * max(minute - start, 0), **more
    )


def _waiting_for_quota(ready):
    return [condition("WaitingForQuota"), target("ready_workers", ready)]


def _interrupted(count, mode="drain", since=-60):
    return [target("interrupted_pods_total", count, since), target("target_info", 1, since, mode=mode)]


_DRY_RUN = target("target_info", dry_run="true")
_FAILED_WRITES = process("writes_total", rising, outcome="failed")
_STANDBY = process("leader", 0, instance="b")

CASES = [
    *_alert(
        "Absent",
        ("one installation of several vanishes", 5, [process("leader", until=0)]),
        ("a replica is replaced", None, failover([process("leader")], 0, 3)),
    ),
    *_alert(
        "NoLeader",
        ("only standbys", 2, [process("leader", turns(1, 0)), _STANDBY]),
        (
            "a namesake in another namespace leads",
            2,
            [process("leader", turns(1, 0), namespace="one"), process("leader", namespace="two")],
        ),
        ("a failover", None, [process("leader", until=0), process("leader", turns(0, 1, 1), instance="b")]),
    ),
    *_alert(
        "SeveralLeaders",
        ("no election", 5, [process("leader"), process("leader", since=0, instance="b")]),
        ("a failover", None, failover([process("leader")], 0, -2)),
        ("a standby", None, [process("leader"), _STANDBY]),
    ),
    *_alert(
        "ConfigNotReloaded",
        ("on one replica", 5, [process("config_valid"), process("config_valid", turns(1, 0), instance="b")]),
        ("mended in time", None, [process("config_valid", turns(1, 0, until=4))]),
    ),
    *_alert(
        "WatchFailing",
        ("for good", 10, [process("failing_watches", turns(0, 2))]),
        ("the API server restarts", None, [process("failing_watches", turns(0, 2, until=3))]),
    ),
    *_alert(
        "InternalErrors",
        ("again and again", 15, [process("errors_total", rising, source="internal")]),
        ("once", None, [process("errors_total", turns(0, 1), source="internal")]),
        ("of another source", None, [process("errors_total", rising, source="query")]),
    ),
    *_alert(
        "InvalidPolicy",
        ("a broken edit", 5, [policy("policy_valid", turns(1, 0))]),
        ("across a failover", 5, failover([policy("policy_valid", turns(1, 0))], 2, 0.5)),
        ("mended in time", None, [policy("policy_valid", turns(1, 0, until=2))]),
    ),
    *_alert(
        "PolicyNotApplied",
        ("a conflict", 15, [policy("policy_problem", since=0, reason="PolicyConflict")]),
        ("its Job is yet to be created", None, [policy("policy_problem", reason="TargetNotFound")]),
    ),
    *_alert(
        "NoData",
        ("one alert for a policy", 10, [target("data_missing", turns(0, 1), target_name=n) for n in "xyz"]),
        ("across a failover", 10, failover([target("data_missing", turns(0, 1))], 5, 1)),
        ("Prometheus restarts", None, [target("data_missing", turns(0, 1, until=5))]),
        ("an empty queue", None, [target("data_missing", 0), target("queue_depth", 0)]),
    ),
    *_alert(
        "WritesFailing",
        ("for good", 10, [condition("WriteFailed"), _FAILED_WRITES]),
        ("for a while", None, [condition("WriteFailed", until=5), _FAILED_WRITES]),
        (
            "failed once, and not tried since",
            None,
            [condition("WriteFailed"), process("writes_total", turns(0, 1), outcome="failed")],
        ),
        ("conflicts", None, [process("writes_total", rising, outcome="conflict")]),
    ),
    *_alert(
        "WaitGoalMissed",
        ("all the time", 5.5, [_missed(1)]),
        ("for half of the time", 8.5, [_missed(0.5)]),
        ("across a failover", 5.5, [_missed(1, until=2.5), _missed(1, 2.0, since=2, instance="b")]),
        (
            "for two minutes",
            None,
            [target("wait_goal_missed_seconds_total", lambda m: 60 * min(max(m, 0), 2))],
        ),
        ("now and then", None, [_missed(0.1)]),
        ("a dry run", None, [_missed(1), _DRY_RUN]),
    ),
    *_alert(
        "BacklogGrowingAtMax",
        ("steadily", 15, _at_max(rising)),
        ("across a failover", 15, failover(_at_max(rising), 8, 0.5)),
        ("a burst that is worked off", None, _at_max(lambda minute: 0 if minute < 0 else 900 - 10 * minute)),
        ("deep but level", None, _at_max(5000)),
        ("below max", None, _at_max(rising, desired=7)),
        ("a schedule has set max to 0", None, _at_max(rising, desired=0, highest=0)),
        ("a dry run", None, [*_at_max(rising), _DRY_RUN]),
    ),
    *_lasting(
        "CapacityBlocked",
        15,
        [
            "Unschedulable",
            "PodsNotCreated",
            "PodsFailing",
            "PodsNotStarting",
            "FailureBackoff",
            "AwaitingTermination",
            "SidecarRunning",
            "Suspended",
        ],
        "Parked",
    ),
    *_alert(
        "CapacityBlocked",
        ("the cause changes", 15, [condition("Unschedulable", until=7), condition("PodsNotCreated", 7)]),
        ("no quota at all", 15, _waiting_for_quota(0)),
        ("no quota at all, across a failover", 15, failover(_waiting_for_quota(0), 8, 0.5)),
        ("its quota is in use", None, _waiting_for_quota(10)),
        ("its quota is in use by brief workers", None, _waiting_for_quota(lambda minute: int(minute) % 2)),
        ("its quota is in use, and pods fail", 15, [*_waiting_for_quota(10), condition("PodsFailing")]),
    ),
    *_lasting("Stalled", 10, ["Stalled"], "Parked"),
    *_lasting("JobEndedWithBacklog", 10, ["SealedWithBacklog", "FinishedWithBacklog"], "Parked"),
    *_alert(
        "JobParkedWithBacklog",
        ("starved by its budget", 15, _parked()),
        ("across a failover", 15, failover(_parked(), 8, 0.5)),
        ("an empty queue", None, _parked(0, "Parked")),
        ("pinned to 0", None, _parked(reason="Pinned")),
        ("growth is paused", None, _parked(reason="ScaleUpPaused")),
        ("items gather within maxWait", None, _parked(reason="MaxWait")),
        ("another Job takes the items", None, _parked(reason="SharedQueue")),
        ("a schedule has set max to 0", None, _parked(reason="AtMax", highest=0)),
        ("a dry run", None, [*_parked(), _DRY_RUN]),
    ),
    *_lasting("JobParkedWithDeadline", 10, ["ParkedWithDeadline"], "Parked"),
    *_alert("JobParkedWithDeadline", ("a dry run", None, [condition("ParkedWithDeadline"), _DRY_RUN])),
    *_alert(
        "JobParkedForLong",
        ("no more items come", 720, _parked(0, "Parked")),
        ("pinned to 0", None, _parked(0, "Pinned")),
        ("a Job without completions", None, [condition("Parked")]),
        ("a dry run", None, [*_parked(0, "Parked"), _DRY_RUN]),
    ),
    *_alert(
        "WorkInterrupted",
        ("the counter rises", 0, _interrupted(turns(0, 1))),
        ("in mode idle", 0, _interrupted(turns(4, 5), "idle")),
        ("above 0 at its first scrape", 0, _interrupted(2, since=0)),
        ("rose while scrapes failed", 0, _interrupted(lambda m: 0 if m < -20 else None if m < 0 else 1)),
        ("in mode immediate", None, _interrupted(rising, "immediate")),
        ("a new target", None, _interrupted(0, since=0)),
        ("long ago", None, _interrupted(3)),
        ("long ago, and scrapes fail", None, _interrupted(turns(3, None, until=5))),
        ("long ago, and the process restarts", None, _interrupted(turns(3, 0))),
        ("long ago, under another leader", None, failover(_interrupted(turns(3, 0)), 0, 0)),
    ),
    *_lasting("DeadlineAtRisk", 2, ["DeadlineAtRisk"], "Parked"),
    *_alert(
        "DeadlinePassed",
        ("still running", 0, [condition("DeadlinePassed")]),
        (
            "finished in time",
            None,
            [target("deadline_timestamp_seconds"), target("reason", reason="Finished")],
        ),
    ),
    *_lasting("NoProgress", 10, ["NoProgress"], "Parked"),
    *_lasting("LaunchingBraked", 10, ["WorkersFailing", "WorkersExiting", "ItemsAbandoned"], "Parked"),
    *_alert(
        "PodsStayGated",
        ("the patch is refused", 5, _gated(desired=4)),
        ("across a failover", 5, failover(_gated(desired=4), 2, 0.5)),
        ("they are not wanted", None, _gated(desired=1)),
        ("the pods are missing, not gated", None, _gated(desired=4, gated=0)),
    ),
    *_lasting("DrainStuck", 30, ["DrainStuck"], "Parked"),
    *_lasting("Contested", 30, ["Contested"], "Parked"),
    *_alert("Contested", ("two changes by hand are forgotten", None, [condition("Contested", until=20)])),
    *_lasting(
        "TargetNotScaled",
        15,
        [
            "HPAConflict",
            "InvalidAnnotation",
            "NotElastic",
            "BudgetUnavailable",
            "TargetUnreadable",
            "GoalUnsupported",
            "InvalidTemplate",
        ],
        "ManagedElsewhere",
    ),
]

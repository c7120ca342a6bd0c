"""docs/metrics.md lists what exists, and nothing else."""

import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from autoscaler.core.model.decision import Step
from autoscaler.core.model.observation import Finding
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.labels import TARGET_LABELS
from autoscaler.telemetry.metrics import ERROR_SOURCES, WRITE_OUTCOMES
from autoscaler.telemetry.reports import BudgetReport, PolicyReport
from autoscaler.telemetry.status import status_schema
from autoscaler.telemetry.waits import Wait
from tests.telemetry.boards import (
    count_everything,
    deployment_report,
    job_report,
    queues_report,
    samples,
    template_report,
)

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "metrics.md").read_text()
HEADING_OF = {
    "Status": "The answer",
    "TargetStatus": "A target",
    "DecisionStatus": "A decision",
    "ChangeStatus": "A change",
    "StageStatus": "A stage",
    "QueueStatus": "A reading",
    "NamedQueueStatus": "A named queue",
    "EachStatus": "The queues of a template",
    "OneQueueStatus": "One of those queues",
    "QueueRemark": "A remark",
    "WorkersStatus": "Pod counts",
    "ShareStatus": "A share",
    "PolicyStatus": "A policy",
    "BudgetStatus": "A budget",
    "Condition": "A finding",
}


def tables(chapter):
    """Under each heading of a chapter, rows of cells, each as the words in backticks."""
    text = PAGE.split(f"\n## {chapter}\n")[1].split("\n## ")[0]
    return {
        section.partition("\n")[0]: [
            [re.findall(r"`([^`]+)`", cell) for cell in line.split("|")[1:-1]]
            for line in section.splitlines()
            if line.startswith("| `")
        ]
        for section in text.split("\n### ")[1:]
    }


def documented_metrics():
    return {
        f"batch_autoscaler_{name}": {
            *labels,
            *(TARGET_LABELS if heading in ("Targets", "Outcome and cost") else ()),
        }
        for heading, rows in tables("Metrics").items()
        for [name], labels, _ in rows
    }


async def test_the_metrics_and_their_labels(http, board, metrics):
    board.target_reports = [job_report(), queues_report(), template_report()]
    board.target_reports[0].wait = Wait(0, 0, AgeSource.ESTIMATED, 60)
    board.target_reports[0].write_failure = Finding(Reason.WRITE_FAILED, "403")
    board.policy_reports = [
        PolicyReport("team", "p", False, False, 0, (Finding(Reason.INVALID_POLICY, ""),), ())
    ]
    board.budget_reports = [BudgetReport("gpus", 1, 1, 1)]
    metrics.paused.labels("down")
    count_everything(metrics.meters)
    metrics.kube_requests.labels("get", "200").inc()
    metrics.query_requests.labels("default", "Success").inc()

    exported = {
        family.name + "_total" * (family.type == "counter"): {
            label for sample in family.samples for label in sample.labels if label != "le"
        }
        for family in text_string_to_metric_families((await http.get("/metrics")).text)
    }

    assert exported == documented_metrics()


async def test_the_series_of_one_target(http, board):
    stated = re.search(r"has (\d+) series, a Job with every feature\s(\d+)", PAGE).groups()

    for report, count in zip((deployment_report(), job_report()), stated, strict=True):
        board.target_reports = [report]
        found = samples((await http.get("/metrics")).text)
        assert sum("target_name" in sample.labels for sample in found) == int(count)


def test_the_keys_of_the_status():
    schema = status_schema()
    existing = {
        HEADING_OF[name]: sorted(definition["properties"])
        for name, definition in {"Status": schema, **schema["$defs"]}.items()
    }

    assert existing == {
        heading: sorted(key for keys, _ in rows for key in keys) for heading, rows in tables("Status").items()
    }


def test_the_lists_of_values():
    process = {name: words for [name], _, words in tables("Metrics")["The process"]}

    assert process["errors_total"] == list(ERROR_SOURCES)
    assert process["writes_total"] == list(WRITE_OUTCOMES)
    assert tables("Status")["A stage"][0] == [["stage"], list(Step)]


def test_alerts_and_dashboards_read_only_metrics_that_exist():
    files = [ROOT / "deploy" / "alerts.yaml", *(ROOT / "dashboards").glob("*.json")]
    read = {name for path in files for name in re.findall(r"batch_autoscaler_\w+", path.read_text())}

    assert {name.removesuffix("_bucket") for name in read} <= documented_metrics().keys()

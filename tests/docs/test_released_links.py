"""Installed alerts and charts go on pointing at these pages and headings, so they must stay."""

import re
from pathlib import Path

import pytest

from tests.docs.test_links import ROOT, anchors

# Only ever add to these. Each alert's `runbook` annotation leads to the heading of its name.
RELEASED_ALERTS = [
    "Absent",
    "BacklogGrowingAtMax",
    "CapacityBlocked",
    "ConfigNotReloaded",
    "Contested",
    "DeadlineAtRisk",
    "DeadlinePassed",
    "DrainStuck",
    "InternalErrors",
    "InvalidPolicy",
    "JobEndedWithBacklog",
    "JobParkedForLong",
    "JobParkedWithBacklog",
    "LaunchingBraked",
    "NoData",
    "NoLeader",
    "NoProgress",
    "PodsStayGated",
    "PolicyNotApplied",
    "SeveralLeaders",
    "TargetNotScaled",
    "WatchFailing",
    "WorkInterrupted",
    "WritesFailing",
]
RELEASED_LINKS = [
    *(f"docs/runbook.md#batchautoscaler{alert.lower()}" for alert in RELEASED_ALERTS),
    "docs/install.md",  # In deploy/install.yaml.
    "docs/sizing.md",  # In the chart's values.yaml.
    "docs/architecture.md",  # These four are in the installed package.
    "docs/benchmarks.md#shrinking-a-busy-job",
    "docs/reasons.md",
    "docs/scale-down.md",
]


def leads_somewhere(link):
    path, _, anchor = link.partition("#")
    return (ROOT / path).exists() and (not anchor or anchor in anchors(ROOT / path))


@pytest.mark.parametrize("link", RELEASED_LINKS)
def test_a_released_link_leads_somewhere(link):
    assert leads_somewhere(link)


def test_pages_named_outside_the_manual_exist():
    files = [
        path
        for folder in ("autoscaler", "dashboards", "deploy", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml", ".json", ".txt", ".tpl") and path != Path(__file__)
    ]
    named = {link for path in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())}

    assert "docs/runbook.md#batchautoscalerabsent" in named
    assert [link for link in named if not leads_somewhere(link)] == []

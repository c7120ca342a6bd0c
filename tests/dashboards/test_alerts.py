"""The rule file, loaded by a real Prometheus and evaluated by it over a made-up history.

A server cannot be made to run its rules in the past. So each expression, as the server parsed it, runs as a
range query, and an alert counts as firing once it has held for the `for` that the server read.
"""

import re
import time
from collections import defaultdict

import pytest

from autoscaler.core.model.reasons import Reason
from tests.dashboards.alert_cases import CASES
from tests.dashboards.evaluator import RULE_FILE, RULES, evaluator
from tests.dashboards.histories import STEP
from tests.support.waiting import eventually_sync

# Samples go on past the present, so that the server's own evaluation sees them however slow the machine.
AHEAD = 10
# The history before this is there for the rules to look back on.
WATCHED_FROM = -4


def _job(case):
    return f"{case.alert}: {case.story}"


def _length(case):
    """Minutes from the start of the trouble to the present. A look-alike gets every chance to fire."""
    if case.fires_at is not None:
        return case.fires_at + 1
    return 730 if case.alert == "BatchAutoscalerJobParkedForLong" else 60


@pytest.fixture(scope="module")
def now():
    return int(time.time())


@pytest.fixture(scope="module")
def prometheus(now):
    history = [
        series.stored(_job(case), now - 60 * _length(case), _length(case) + AHEAD)
        for case in CASES
        for series in case.series
    ]
    with evaluator([(labels, values) for labels, values in history if values]) as running:
        yield running


def _loaded(prometheus):
    return {rule["name"]: rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]}


def _firing(prometheus, rule, start, end):
    """The labels of each alert with the times at which it fires."""
    step = STEP * 60
    for labels, values in prometheus.over(rule["query"], start, end, step):
        times, since = [], None
        for at in values:
            since = since if at - step in values else at
            if at - since >= rule["duration"]:
                times.append(at)
        yield labels, times


@pytest.fixture(scope="module")
def firings(prometheus, now):
    by_job = defaultdict(list)
    for name, rule in _loaded(prometheus).items():
        for labels, times in _firing(prometheus, rule, now - 60 * (max(map(_length, CASES)) + 10), now):
            by_job[labels.get("job")].append((name, times))
    return by_job


@pytest.mark.parametrize("case", CASES, ids=_job)
def test_an_alert_fires_on_time_and_alone(case, firings, now):
    origin = now - 60 * _length(case)
    seen = [
        (name, minutes)
        for name, times in firings[_job(case)]
        if (minutes := [(at - origin) / 60 for at in times if at >= origin + 60 * WATCHED_FROM])
    ]

    due = case.fires_at
    assert seen == ([] if due is None else [(case.alert, [due, due + STEP, due + 2 * STEP])])


def test_absent_fires_if_nothing_was_ever_scraped(prometheus, now):
    long_ago = now - 7 * 86400
    rule = _loaded(prometheus)["BatchAutoscalerAbsent"]

    assert list(_firing(prometheus, rule, long_ago, long_ago + 300)) == [({}, [long_ago + 300])]


def test_the_server_raises_each_alert_and_fills_in_its_text(prometheus):
    expected = {(case.alert, _job(case)) for case in CASES if case.fires_at is not None}

    def raised():
        alerts = prometheus.get("alerts")["alerts"]
        found = {(each["labels"]["alertname"], each["labels"].get("job")): each for each in alerts}
        assert expected <= found.keys()
        return [found[key] for key in expected]

    for alert in eventually_sync(raised, interval=0.25):
        labels, text = alert["labels"], alert["annotations"]["description"]
        assert not re.search(r"\{\{|<error|<no value>|  ", text), text
        assert (labels.get("target_name") or labels.get("policy") or labels["job"]) in text
        assert "instance" not in labels
        assert labels["severity"] in ("critical", "warning", "info")
    assert {rule["health"] for rule in _loaded(prometheus).values()} == {"ok"}


def test_every_alert_has_a_case_that_fires_and_a_look_alike():
    assert {case.alert for case in CASES if case.fires_at is not None} == RULES.keys()
    assert {case.alert for case in CASES if case.fires_at is None} == RULES.keys()


def test_the_rules_name_only_reasons_that_exist():
    named = "|".join(re.findall(r'reason=~?"([^"]+)"', RULE_FILE.read_text())).split("|")

    assert set(named) <= set(Reason)


def test_the_runbook_has_an_action_for_each_alert():
    runbook = (RULE_FILE.parents[1] / "docs" / "runbook.md").read_text()
    entries = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#|\Z)", runbook, re.M | re.S))

    assert list(entries) == list(RULES)
    for name, rule in RULES.items():
        when = f"after {rule['for']}" if "for" in rule else "at once"
        assert entries[name].lstrip().startswith(f"{rule['labels']['severity'].title()}, {when}."), name
        assert re.search(r"\*\*Action:\*\* \S", entries[name]), name
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"

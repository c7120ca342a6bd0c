"""What a policy with target.launch may say."""

import pytest

from autoscaler.policy import parse_file

POLICY = """
target: {{kind: {kind}, name: render, launch: true{target}}}
queue: {{depth: waiting, inFlight: busy}}
goal: {{{goal}}}
max: 5
{more}
"""


def parsed(kind="CronJob", target="", goal="itemsPerWorker: 1", more=""):
    return parse_file(POLICY.format(kind=kind, target=target, goal=goal, more=more), "p.yaml").policies[0]


@pytest.mark.parametrize("goal", ["itemsPerWorker: 1", "maxWait: 1m"])
def test_a_cron_job_can_be_a_template(goal):
    found = parsed(kind="cj", goal=goal)
    assert found.policy.target.launch
    assert not found.warnings


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"kind": "Job"}, "target.launch"),
        ({"kind": "Deployment"}, "target.launch"),
        ({"target": ", apiVersion: example.com/v1"}, "target.launch"),
        ({"target": ", elastic: true"}, "target.elastic"),
        ({"goal": "finishWithin: 1h"}, "goal.finishWithin"),
        ({"goal": "finishBy: {time: '06:00'}"}, "goal.finishBy"),
        ({"more": "scaleDown: {mode: immediate}"}, "scaleDown.mode"),
        ({"more": "scaleDown: {maxPerMinute: 2}"}, "scaleDown.maxPerMinute"),
    ],
)
def test_what_makes_no_sense_with_launch_is_refused(changes, field):
    assert [error.field for error in parsed(**changes).errors] == [field]


def each(more="", queue="each: customer", target="{kind: CronJob, name: render, launch: true}"):
    text = f"target: {target}\nqueue: {{depth: d, inFlight: f, {queue}}}\ngoal: {{itemsPerWorker: 1}}\n"
    return parse_file(f"{text}max: 5\n{more}", "p.yaml").policies[0]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"target": "{kind: CronJob, name: render}"}, "queue.each"),
        ({"target": "{kind: CronJob, selector: a=b, launch: true}"}, "target.selector"),
        ({"queue": "each: 'a b'"}, "queue.each"),
        ({"queue": "each: a, seriesLabel: b"}, "queue.seriesLabel"),
        ({"queue": "", "more": "maxPerQueue: 2"}, "maxPerQueue"),
        ({"more": "maxPerQueue: 0"}, "maxPerQueue"),
        ({"more": "min: 1"}, "min"),
        ({"more": "spare: 1"}, "spare"),
        ({"more": "schedule: [{cron: '@daily', duration: 1h, min: 1}]"}, "schedule.0.min"),
        ({"more": "fallback: {after: 1m, workers: 1}"}, "fallback"),
        ({"more": "budget: {name: a, priority: 2, priorityWhenAtRisk: 1}"}, "budget.priorityWhenAtRisk"),
    ],
)
def test_what_makes_no_sense_for_a_queue_of_each_is_refused(changes, field):
    assert [error.field for error in each(**changes).errors] == [field]


@pytest.mark.parametrize(
    ("changes", "fields"),
    [
        ({"more": "min: 0\nmaxPerQueue: 5"}, []),
        ({"more": "maxPerQueue: 6"}, ["maxPerQueue"]),
        ({"more": "worker: {lifetime: long-lived}"}, ["worker.lifetime"]),
        ({"more": "worker: {lifetime: long-lived}\nmaxPerQueue: 5"}, ["worker.lifetime"]),
        ({"more": "worker: {lifetime: long-lived}\nmaxPerQueue: 2"}, []),
        ({"queue": "", "more": "worker: {lifetime: long-lived}\nbudget: {name: a}"}, ["worker.lifetime"]),
        ({"more": "budget: {name: a, priorityWhenAtRisk: 1}"}, ["budget.priorityWhenAtRisk"]),
    ],
)
def test_places_that_would_never_come_back_draw_a_warning(changes, fields):
    found = each(**changes)
    assert (found.errors, [warning.field for warning in found.warnings]) == ((), fields)


@pytest.mark.parametrize("key", ["each", "seriesLabel"])
@pytest.mark.parametrize(
    ("query", "is_dropped"),
    [
        ("sum(busy)", True),
        ("sum by (tenant) (busy)", True),
        ('sum(busy{customer!=""})', True),
        ("busy", False),
        ("sum(busy) by (pod, customer)", False),
        ("sum without (pod) (busy)", False),
        ("busy * on () group_left max(up)", False),
        (
            'sum by (customer) (label_replace(max by (queue) (busy), "customer", "$1", "queue", "(.*)"))',
            False,
        ),
    ],
)
def test_a_query_that_drops_the_queues_label_draws_a_warning(key, query, is_dropped):
    text = POLICY.format(kind="CronJob", target="", goal="itemsPerWorker: 1", more="")
    [found] = parse_file(text.replace("busy", f"'{query}', {key}: customer"), "p.yaml").policies
    assert [warning.field for warning in found.warnings] == ["queue.inFlight"] * is_dropped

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

"""What the chart allows for launching."""

import pytest

from tests.support import Api, ApiError, eventually_sync, job
from tests.support.chart import one, render


@pytest.mark.parametrize(
    ("rbac", "may_create"), [({}, False), ({"createJobs": None}, False), ({"createJobs": True}, True)]
)
def test_only_the_value_grants_create_and_nothing_grants_delete(rbac, may_create):
    rules = one(render({"rbac": rbac}), "ClusterRole")["rules"]
    verbs = {verb for rule in rules if "jobs" in rule["resources"] for verb in rule["verbs"]}
    assert ("create" in verbs, "delete" in verbs) == (may_create, False)


def test_a_launched_job_may_be_given_a_time_to_live_or_be_withdrawn_and_no_more(sandbox, api, chart_account):
    api.create(job("launched", suspend=True, labels={"batch-autoscaler/template": "render"}))

    with Api(sandbox, api.namespace, token=chart_account.token) as controller:

        def refusal(spec):
            try:
                controller.patch("jobs/launched", {"spec": spec}, dryRun="All")
            except ApiError as error:
                return str(error)
            return ""

        eventually_sync(lambda: "in a spec" in refusal({"parallelism": 2}))
        assert "in a spec" in refusal({"activeDeadlineSeconds": 1})
        assert refusal({"parallelism": 0, "activeDeadlineSeconds": 1}) == ""
        assert refusal({"ttlSecondsAfterFinished": 300}) == ""

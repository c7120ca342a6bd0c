"""The names of launched Jobs, for templates whose own names are no good in a hostname."""

import pytest

from autoscaler.controller.kinds.job_template import first_number
from autoscaler.core.ways.launched.model import TEMPLATE_LABEL
from tests.rigs import faults
from tests.support import consistently, cronjob, eventually, job
from tests.support.policies import apply_policy, quick_policy

LONGEST = "x" * 52


@pytest.fixture(autouse=True)
def _may_launch(chart_account, api):
    chart_account.allow_launching(api)


def launch_from(api, name, **job_spec):
    manifest = cronjob(name, **job_spec)
    manifest["spec"]["suspend"] = True
    api.create(manifest)
    target = {"kind": "CronJob", "name": name, "launch": True}
    apply_policy(api, quick_policy(name, "depth", target=target), key=f"{name}.yaml")


def job_names(api, template):
    return [
        each["metadata"]["name"] for each in api.list("jobs", labelSelector=f"{TEMPLATE_LABEL}={template}")
    ]


async def test_indexed_templates_of_any_name_launch_and_hold_up_no_namesake(api, gauges, controller):
    names = ["x" * 50, "x" * 51, LONGEST, "x" * 51 + "y", "a.b-c", "a-b.c", "a-b-c"]
    gauges.set("depth", 2)
    for name in names:
        launch_from(api, name, completionMode="Indexed", completions=1)

    await eventually(lambda: [len(api.pods(name)) for name in names], equals=[2] * len(names))

    assert not await controller.metric("writes_total", outcome="conflict")
    assert not await controller.metric("writes_total", outcome="failed")
    for name in ("x" * 50, "a-b-c"):
        assert {each[:-11] for each in job_names(api, name)} == {name}


@pytest.mark.parametrize("template", [LONGEST, "a.b"], ids=["long", "dotted"])
async def test_numbers_go_on_from_an_earlier_releases_name_and_a_lost_reply_makes_no_duplicate(
    template, api, gauges, api_proxy, controllers, proxied_controller_kubeconfig
):
    last = first_number(3e9) + 7
    api.create(job(f"{template}-{last:010x}", labels={TEMPLATE_LABEL: template}))
    gauges.set("depth", 3)
    await gauges.visible()
    launch_from(api, template)
    api_proxy.inject(faults.DelayWatch(2), path="/(jobs|pods)$")
    api_proxy.inject(faults.LoseReply(), method="POST", path="/jobs$", times=1)

    def numbers():
        return sorted(int(name[-10:], 16) - last for name in job_names(api, template))

    first = await controllers.start(kubeconfig=proxied_controller_kubeconfig)
    await eventually(numbers, equals=[0, 1, 2])
    await consistently(numbers, equals=[0, 1, 2], duration=2.5)
    assert await first.metric("writes_total", outcome="failed") == 1

    await first.stop()
    gauges.set("depth", 4)
    second = await controllers.start()
    await eventually(numbers, equals=[0, 1, 2, 3])
    assert not await second.metric("writes_total", outcome="conflict")

"""What the suite's totals cannot show: how one fault is dealt with."""

import pytest

from tests.rigs import faults
from tests.support import consistently, eventually, job
from tests.support.policies import apply_policy, quick_policy


@pytest.fixture
async def controller(proxied_controller_kubeconfig, controllers):
    """No watch is given up for its silence alone, and the rate limit hides no storm."""
    return await controllers.start(
        kubeconfig=proxied_controller_kubeconfig, watch_silence=600, kube_api_qps=1000
    )


async def test_a_jobs_status_gives_a_silent_pod_watch_away(api, gauges, manual_node, controller, api_proxy):
    gauges.set("depth", 2)
    await gauges.visible()
    api.create(job("work", parallelism=2, completions=100))
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: controller.metric("current_workers"), equals=2)
    await eventually(lambda: api_proxy.break_watches(faults.Silence(), path="/pods$"))
    # Quiet alone is no fault.
    await consistently(lambda: controller.logs("watch failed"), equals=[], duration=2.2)

    for name in api.pod_names("work"):
        manual_node.ready(name)

    await eventually(lambda: controller.metric("ready_workers"), equals=2)
    assert "silent" in controller.logs("watch failed")[0]["error"]
    gauges.set("depth", 0)
    await eventually(lambda: controller.reason("work"), equals="Draining")
    assert api.parallelism("work") == 2


async def test_retry_after_pauses_the_writes_to_every_target(api, gauges, controller, api_proxy):
    targets, pause = 60, 2
    gauges.set("depth", 0)
    await gauges.visible()
    for number in range(targets):
        api.create(job(f"work-{number}", parallelism=0, completions=100, labels={"team": "x"}))
    apply_policy(api, quick_policy("", "depth", target={"kind": "Job", "selector": "team=x"}))
    await eventually(lambda: controller.metric("data_missing"), equals=0)

    with api_proxy.inject(faults.too_many_requests(pause), method="PATCH", path="/jobs/") as throttle:
        gauges.set("depth", targets)
        await eventually(lambda: controller.metric("condition", reason="WriteFailed"), equals=targets)
        first = min(request.time for request in api_proxy.requests if request.fault)
        # Only those that were already on their way.
        assert sum(r.time < first + pause for r in api_proxy.requests if r.fault) <= 17
        assert throttle.hits > 1

    await eventually(lambda: controller.metric("changes_total"), equals=targets, interval=0.3, timeout=60)


async def test_a_write_whose_reply_is_lost_is_sent_once_and_told_once(api, gauges, controller, api_proxy):
    api_proxy.inject(faults.LoseReply(), method="PATCH", path="/jobs/")
    api.create(job("work", completions=100))
    await eventually(lambda: api.get("jobs/work")["status"].get("active"))
    gauges.set("depth", 9)
    apply_policy(api, quick_policy("work", "depth", scaleUp={"maxPerMinute": 2}))

    await eventually(lambda: controller.logs("scaled"))

    # It counts against the rate limit like any other.
    await eventually(lambda: controller.reason("work"), equals="ScaleUpLimited")
    await consistently(lambda: api.parallelism("work"), equals=3, duration=1.2)
    assert [(line["from"], line["to"]) for line in controller.logs("scaled")] == [(1, 3)]
    assert sum(request.status == 200 for request in api_proxy.requests if request.fault) == 1
    assert "WriteFailed" not in await controller.conditions("work")

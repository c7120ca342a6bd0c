"""Launching real containers."""

from tests.controller.test_launching import add_template, launched, launching, message
from tests.support import eventually


async def test_a_missing_image_is_reported_and_the_mended_template_does_the_work(
    api, node, queue, chart_account, controller
):
    chart_account.allow_launching(api)
    worker = node.worker(queue, one_item=True) | {"imagePullPolicy": "Never"}
    add_template(api, pod_spec={"containers": [worker | {"image": "localhost/missing:1"}]})
    launching(api, queue.depth_query, queue.in_flight_query, max=2)
    queue.put(1, count=3)
    assert "ErrImageNeverPull" in await eventually(lambda: message(controller, "PodsFailing"), timeout=90)

    mended = {"template": {"spec": {"containers": [worker]}}}
    api.patch("cronjobs/render", {"spec": {"jobTemplate": {"spec": mended}}})
    await eventually(lambda: queue.finished, equals=3, timeout=90)
    await eventually(lambda: controller.reason("render"), equals="QueueEmpty")
    assert len(launched(api)) == 2 + 3

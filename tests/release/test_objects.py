"""What a release leaves in the cluster: that today's code writes the same, and carries on from it."""

import json
import re

import pytest

from tests.release.pins import PINNED, hold
from tests.release.workloads import add_template, gated_job, launched, launching
from tests.support import consistently, eventually
from tests.support.policies import apply_policy, quick_policy


@pytest.fixture(autouse=True)
def _may_launch(chart_account, api):
    chart_account.allow_launching(api)


def manifest(stored):
    """A Job without what the API server makes up for each one, so that it can be created again."""
    metadata, spec = stored["metadata"], stored["spec"]
    kept = {key: metadata[key] for key in ("labels", "annotations", "ownerReferences") if key in metadata}
    for owner in kept.get("ownerReferences", ()):
        del owner["uid"]
    del spec["selector"]
    for labels in (kept["labels"], spec["template"]["metadata"]["labels"]):
        for key in [key for key in labels if key.endswith(("controller-uid", "job-name"))]:
            del labels[key]
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": kept, "spec": spec}


def released(surface, state, name):
    found = json.loads((PINNED / f"{surface}.json").read_text())[state]
    found["metadata"]["name"] = name
    return found


def gates(api):
    """Those of each of the gated Job's pods."""
    return sorted(
        [gate["name"] for gate in pod["spec"].get("schedulingGates", ())] for pod in api.pods("work")
    )


def lifetimes(api):
    return [each["spec"]["ttlSecondsAfterFinished"] for each in launched(api)]


async def test_a_launched_job_as_it_is_left(api, gauges, manual_node, controllers):
    gauges.set("depth", 1)
    await gauges.visible()
    add_template(api)
    apply_policy(api, launching("depth"))
    await controllers.spawn()
    [running] = await eventually(lambda: launched(api))
    name = running["metadata"]["name"]
    assert re.fullmatch("render-[0-9a-f]{10}", name)

    manual_node.finish(*await eventually(lambda: api.pod_names("render")))
    await eventually(lambda: lifetimes(api)[0] != running["spec"]["ttlSecondsAfterFinished"])
    hold("launched_job", {"running": manifest(running), "succeeded": manifest(api.get(f"jobs/{name}"))})


async def test_a_released_launched_job_is_counted_numbered_from_and_expired(
    api, gauges, manual_node, controllers
):
    gauges.set("depth", 2)
    await gauges.visible()
    stored = released("launched_job", "running", "render-00000000ff")
    stored["metadata"]["ownerReferences"][0]["uid"] = add_template(api)["metadata"]["uid"]
    api.create(stored)
    [pod] = await eventually(lambda: api.pod_names("render"))
    apply_policy(api, launching("depth"))
    await controllers.spawn()

    def names():
        return [each["metadata"]["name"] for each in launched(api)]

    await eventually(names, equals=["render-00000000ff", "render-0000000100"])
    await consistently(lambda: len(names()), equals=2, duration=2)
    manual_node.finish(pod)
    await eventually(lambda: lifetimes(api)[:2], equals=[300, 86_400])


async def test_a_gated_job_as_it_is_left(api, gauges, controllers):
    gauges.set("depth", 3)
    await gauges.visible()
    api.create(gated_job(completions=50))
    apply_policy(api, quick_policy("work", "depth"))
    await controllers.spawn()
    await eventually(lambda: gates(api), equals=[[], [], []])
    hold("gated_job", {"running": manifest(api.get("jobs/work"))})


async def test_a_released_gated_job_gets_its_gates_opened_and_is_resized(api, node, gauges, controllers):
    gauges.set("depth", 2)
    await gauges.visible()
    api.create(released("gated_job", "running", "work"))
    await eventually(lambda: gates(api), equals=[["batch-autoscaler/admit"]] * 3)
    apply_policy(api, quick_policy("work", "depth"))
    await controllers.spawn()
    await eventually(lambda: (gates(api), api.parallelism("work")), equals=([[], []], 2))

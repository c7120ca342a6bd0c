"""The stand-in node writes what a real kubelet writes, in the same order."""

import json
import math
import secrets
from itertools import groupby

import pytest

from tests.rigs import Node, Sandbox
from tests.support import Api, eventually, job


def outline(pod):
    """Its status, without times, ids and messages."""
    status = pod["status"]
    return {
        "phase": status["phase"],
        "has": [field for field in ("startTime", "hostIP", "podIP") if field in status],
        "conditions": [(c["type"], c["status"], c.get("reason")) for c in status.get("conditions", [])],
        "containers": [
            (each["ready"], each["started"], state, details.get("reason"), details.get("exitCode"))
            for each in status.get("containerStatuses", [])
            for state, details in each["state"].items()
        ],
    }


async def life_of_a_pod(api, node, queue, ending, container):
    """Each different status that a watch shows."""
    name = f"life-{secrets.token_hex(4)}"
    version = api.get("pods")["metadata"]["resourceVersion"]
    spec = {"containers": [container], "terminationGracePeriodSeconds": 2}
    api.create(job(name, completions=1, pod_spec=spec))
    [pod] = await eventually(lambda: node.ledger.pods_of(app=name))
    await eventually(lambda: "Ready" in api.conditions(f"pods/{pod.name}"))
    [item] = queue.put(0.1 if ending == "success" else math.inf)
    if ending == "deletion":
        await eventually(lambda: item.started)
        api.patch(f"jobs/{name}", {"spec": {"parallelism": 0}})
    await eventually(lambda: pod.ended)

    seen, query = [], {"watch": "true", "resourceVersion": version, "labelSelector": f"app={name}"}
    with api.http.stream("GET", f"/api/v1/namespaces/{api.namespace}/pods", params=query) as events:
        for line in events.iter_lines():
            seen.append(outline(json.loads(line)["object"]))
            if seen[-1]["phase"] in ("Succeeded", "Failed"):
                break
    return [status for status, _ in groupby(seen)]


@pytest.fixture(scope="module")
def other_cluster():
    """The real scheduler would take the stand-in's pods."""
    with Sandbox(controllers=["job"], prometheus=False) as running, Api(running) as client:
        yield running, client


@pytest.mark.parametrize(
    ("ending", "phases"),
    [
        ("success", ["Pending", "Pending", "Pending", "Running", "Running", "Succeeded"]),
        ("deletion", ["Pending", "Pending", "Pending", "Running", "Failed"]),
    ],
)
async def test_both_write_the_same_statuses(other_cluster, api, node, ending, phases):
    other_sandbox, other_api = other_cluster
    async with Node(other_sandbox) as stand_in:
        queue = stand_in.queue("played")
        stand_in.run({}, queue, one_item=True)
        played = await life_of_a_pod(
            other_api, stand_in, queue, ending, {"name": "worker", "image": "worker"}
        )
    assert [status["phase"] for status in played] == phases

    # A kubelet looks at its containers once a second, so now and then it splits a write or merges two.
    for attempt in range(5):
        queue = node.queue(f"{ending}-{attempt}")
        real = await life_of_a_pod(api, node, queue, ending, node.worker(queue, one_item=True))
        if real == played:
            break
    assert real == played

"""Real containers on a queue, and what the ledger says of them."""

import math

from tests.support import consistently, eventually, job


async def test_one_item_workers_complete_a_job(api, node, queue):
    items = queue.put(1.5, count=4)
    worker = node.worker(queue, one_item=True)
    api.create(job("one-item", parallelism=2, completions=4, pod_spec={"containers": [worker]}))
    await eventually(lambda: "Complete" in api.conditions("jobs/one-item"), timeout=90)

    assert {item.pod for item in items} == set(node.ledger.pods_of(app="one-item"))
    assert node.ledger.peak(app="one-item") == 2
    for item in items:
        pod = item.pod
        assert pod.created <= pod.bound <= pod.started <= pod.exited <= pod.ended
        assert item.started + 1.5 <= item.finished <= pod.exited
        assert (pod.exit_code, item.interrupted, item.pod_deleted) == (0, False, False)


async def test_work_queue_workers_exit_on_an_empty_queue(api, node, queue):
    queue.put(0.1, count=10)
    worker = node.worker(queue, exit_when_empty=True)
    api.create(job("until-empty", parallelism=2, pod_spec={"containers": [worker]}))
    await eventually(lambda: "Complete" in api.conditions("jobs/until-empty"), timeout=90)
    assert (queue.finished, len(node.ledger.pods_of(app="until-empty"))) == (10, 2)


async def test_a_careless_shrink_shows_as_killed_and_uncounted_work(api, node, queue):
    spec = {"containers": [node.worker(queue, one_item=True)], "terminationGracePeriodSeconds": 8}
    api.create(job("shrunk", parallelism=2, completions=2, pod_spec=spec))
    await eventually(lambda: api.get("jobs/shrunk")["status"].get("ready"), equals=2)
    [short], [endless] = queue.put(6), queue.put(math.inf)
    await eventually(lambda: queue.in_flight, equals=2)
    api.patch("jobs/shrunk", {"spec": {"parallelism": 0}})
    await eventually(lambda: short.pod.gone and endless.pod.gone)

    assert (short in node.ledger.uncounted, short.pod.exit_code) == (True, 0)
    assert (endless in node.ledger.interrupted, endless.pod.exit_code) == (True, 137)
    assert (queue.depth, queue.in_flight) == (1, 0)
    assert "succeeded" not in api.get("jobs/shrunk")["status"]


async def test_a_gated_pod_starts_only_once_its_gate_is_removed(api, node, queue):
    [item] = queue.put(0.1)
    spec = {"containers": [node.worker(queue, one_item=True)], "schedulingGates": [{"name": "example.com/a"}]}
    api.create(job("gated", completions=1, pod_spec=spec))
    [pod] = await eventually(lambda: node.ledger.pods_of(app="gated"))
    await consistently(lambda: (pod.gated, pod.bound), equals=(True, None))

    api.patch(f"pods/{pod.name}", {"spec": {"schedulingGates": None}})
    await eventually(lambda: item.finished)
    assert pod.created + 1 <= pod.ungated <= pod.bound <= item.started

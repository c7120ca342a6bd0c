import math

import pytest

from autoscaler.sandbox import SandboxError
from autoscaler.sandbox.work.ledger import PodHistory
from tests.rigs import WorkLedger
from tests.support import consistently, deployment, eventually, job, statefulset


def scale(api, path, replicas):
    api.patch(f"{path}/scale", {"spec": {"replicas": replicas}})


def state(pod):
    unscheduled = (each for each in pod["status"].get("conditions", []) if each["type"] == "PodScheduled")
    return next((each["reason"] for each in unscheduled if each["status"] == "False"), pod["status"]["phase"])


def set_gates(api, pod, *names):
    api.patch(f"pods/{pod}", {"spec": {"schedulingGates": [{"name": name} for name in names]}})


async def test_one_item_workers_complete_a_job(api, node, queue):
    node.run({"app": "w"}, queue, one_item=True, startup=0.2)
    queue.put(0.1, count=6)
    api.create(job("w", parallelism=3, completions=6))
    await eventually(lambda: "Complete" in api.conditions("jobs/w"))

    ledger = node.ledger
    assert len({item.pod for item in ledger.finished}) == len(ledger.pods) == 6
    assert not ledger.disturbed
    for item in ledger.items:
        pod = item.pod
        assert item.arrival <= pod.created <= pod.bound <= pod.ready - 0.19
        assert pod.ready <= item.started <= item.finished - 0.09
        assert item.finished <= pod.exited <= pod.ended - 0.99
    assert ledger.worker_seconds() == pytest.approx(sum(pod.exited - pod.bound for pod in ledger.pods))


async def test_work_queue_workers_exit_on_an_empty_queue(api, node, queue):
    node.run({"app": "w"}, queue, exit_when_empty=True)
    queue.put(0.02, count=20)
    api.create(job("w", parallelism=2))
    await eventually(lambda: "Complete" in api.conditions("jobs/w"))
    assert len(node.ledger.finished) == 20
    assert [pod.exit_code for pod in node.ledger.pods] == [0, 0]


async def test_prometheus_sees_the_queue(sandbox, api, node, queue):
    node.run({"app": "w"}, queue, concurrency=2)
    api.create(deployment("w", replicas=1))
    await queue.replay([(0, 0.01), (0.05, 0.01)])
    await eventually(lambda: queue.finished, equals=2)
    queue.put(math.inf, count=5)

    value = sandbox.prometheus.value
    finished = f'sandbox_queue_finished_total{{queue="{queue.name}"}}'
    queries = (queue.depth_query, queue.in_flight_query, finished)
    await eventually(lambda: [value(query) for query in queries], equals=[3, 2, 2])
    [series] = await eventually(lambda: sandbox.prometheus.query(queue.pod_in_flight_query))
    assert (series["metric"]["pod"], series["value"][1]) == (api.pod_names("w")[0], "2")

    await eventually(lambda: value(queue.throughput_query()) is not None)


async def test_an_item_that_fits_the_grace_period_finishes_uncounted(api, node, queue):
    node.run({"app": "w"}, queue)
    first, second = queue.put(2, count=2)
    api.create(deployment("w"))
    await eventually(lambda: first.started)
    scale(api, "deployments/w", 0)
    await eventually(lambda: first.pod.gone)

    assert first.pod.deleted < first.finished <= first.pod.exited <= first.pod.gone
    assert first.pod.removed_after_start
    assert node.ledger.uncounted == node.ledger.disturbed == [first]
    assert not node.ledger.interrupted
    assert second.started is None


async def test_an_item_that_outlasts_the_grace_period_is_interrupted_and_redelivered(api, node, queue):
    node.run({"app": "w"}, queue)
    [item] = queue.put(math.inf)
    api.create(statefulset("w", pod_spec={"terminationGracePeriodSeconds": 1}))
    await eventually(lambda: item.started)
    api.delete("pods/w-0")
    await eventually(lambda: len(item.attempts), equals=2)

    first, second = item.attempts
    assert first.interrupted - first.pod.deleted >= 0.99
    assert (first.pod.exit_code, first.finished) == (137, None)
    assert first.pod.name == second.pod.name
    assert first.pod.uid != second.pod.uid
    assert node.ledger.interrupted == [item]


async def test_a_crash_interrupts_the_item_and_fails_the_pod(api, node):
    queue = node.queue(api.namespace, redeliver=False)
    node.run({"app": "w"}, queue, one_item=True)
    [item] = queue.put(math.inf)
    api.create(job("w", completions=1, backoffLimit=0))
    await eventually(lambda: item.started)
    node.fail(item.pod.name)
    await eventually(lambda: "Failed" in api.conditions("jobs/w"))
    assert (item.interrupted, item.pod_deleted, queue.depth, queue.in_flight) == (True, False, 0, 0)


async def test_pods_beyond_capacity_wait_unschedulable(api, node):
    def states():
        return sorted(state(pod) for pod in api.pods("w"))

    node.resize(1)
    api.create(deployment("w", replicas=3))
    await eventually(states, equals=["Running", "Unschedulable", "Unschedulable"])
    node.resize(3)
    await eventually(states, equals=["Running"] * 3)


async def test_a_pod_deleted_while_starting_takes_no_item(api, node, queue):
    node.run({"app": "w"}, queue, startup=600)
    queue.put(1)
    api.create(deployment("w"))
    await eventually(lambda: node.ledger.pods and node.ledger.pods[0].bound)
    scale(api, "deployments/w", 0)
    await eventually(lambda: node.ledger.pods[0].gone)
    assert (node.ledger.pods[0].ready, queue.depth) == (None, 1)


def test_impossible_concurrency_is_refused(node, queue):
    with pytest.raises(SandboxError, match="concurrency"):
        node.run({}, queue, one_item=True, concurrency=2)


async def test_the_ledger_agrees_with_the_job_after_a_careless_shrink(api, node, queue):
    node.run({"app": "w"}, queue, one_item=True)
    queue.put(0.05, count=10)
    queue.put(2, count=10)
    api.create(job("w", parallelism=20, completions=20))
    await eventually(lambda: (queue.depth, queue.finished >= 10), equals=(0, True))
    api.patch("jobs/w", {"spec": {"parallelism": 0}})
    await eventually(lambda: all(pod.ended for pod in node.ledger.pods))

    def counted():
        lost = len(node.ledger.uncounted) + len(node.ledger.deleted_after_success)
        return api.get("jobs/w")["status"].get("succeeded", 0) + lost

    await eventually(counted, equals=20)
    assert len(node.ledger.finished) == 20


async def test_a_pod_is_bound_only_once_its_last_gate_is_removed(api, node):
    gates = [{"name": "example.com/a"}, {"name": "example.com/b"}]
    node.resize(1)
    api.create(job("w", parallelism=2, pod_spec={"schedulingGates": gates}))
    await eventually(lambda: len(node.ledger.pods), equals=2)
    left, opened = node.ledger.pods
    set_gates(api, opened.name, "example.com/b")
    await consistently(lambda: [state(pod) for pod in api.pods("w")], equals=["SchedulingGated"] * 2)
    assert (opened.gated, opened.bound) == (True, None)

    set_gates(api, opened.name)
    await eventually(lambda: opened.started)
    assert opened.created + 1 <= opened.ungated <= opened.bound <= opened.started
    api.patch("jobs/w", {"spec": {"parallelism": 1}})
    await eventually(lambda: left.gone)
    assert (left.gated, left.bound, left.removed_after_start, node.ledger.peak()) == (True, None, False, 1)


async def test_the_manual_node_cannot_bind_a_gated_pod(api, manual_node):
    api.create(job("w", pod_spec={"schedulingGates": [{"name": "example.com/a"}]}))
    [name] = await eventually(lambda: api.pod_names("w"))
    with pytest.raises(SandboxError, match="scheduling gate"):
        manual_node.ready(name)
    set_gates(api, name)
    manual_node.ready(name)
    assert state(api.get(f"pods/{name}")) == "Running"


async def test_a_pod_deleted_between_its_two_last_writes_is_work_that_the_job_does_not_count(
    api, node, queue
):
    node.teardown = 600
    node.run({"app": "w"}, queue, one_item=True)
    [item] = queue.put(0.01)
    api.create(job("w", completions=1))
    await eventually(lambda: item.finished)
    path = f"pods/{item.pod.name}"
    await eventually(lambda: "terminated" in str(api.get(path)["status"]))
    assert (state(api.get(path)), "Ready" in api.conditions(path)) == ("Running", False)

    api.patch("jobs/w", {"spec": {"parallelism": 0}})
    await eventually(lambda: item.pod.gone)
    assert item.pod.removed_after_start
    assert node.ledger.uncounted == [item]
    assert "succeeded" not in api.get("jobs/w")["status"]


def test_the_ledger_counts_a_pod_from_its_binding_until_it_ends_or_is_gone():
    def pod(app, **times):
        return PodHistory("default", "pod", "uid", {"app": app}, 1, **times)

    ledger = WorkLedger()
    ledger.pods += [pod("a"), pod("a", bound=2, exited=3, ended=5, gone=9), pod("a", bound=4, gone=6)]
    ledger.pods += [pod("a", bound=6), pod("b", bound=4.5, deleted=4.6, ended=7)]
    assert ledger.occupancy(app="a") == [(2, 1), (4, 2), (5, 1), (6, 0), (6, 1)]
    assert [ledger.peak(), ledger.peak(app="a"), ledger.peak(since=5.5), ledger.peak(since=8)] == [3, 2, 2, 1]

"""Mode idle: only pods that inFlight shows idle are removed."""

import pytest

from autoscaler.controller.cluster.pod_record import IDLE_COST
from autoscaler.kube import DELETION_COST
from tests.support import consistently, deployment, eventually, job, statefulset
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import event_reasons, losses, pods_of, wait_for_event


@pytest.fixture
def start(api, node, gauges, controller):
    """Runs a workload, and returns its pods."""

    async def start(manifest, count):
        api.create(manifest)
        names = await pods_of(api, "work", count)
        await eventually(lambda: all(pod["status"]["phase"] == "Running" for pod in api.pods("work")))
        return names

    return start


async def show(gauges, names, *, busy):
    gauges.set("depth", 0)
    for name in names:
        gauges.set("busy", int(name in busy), pod=name)
    await gauges.visible()


def shrink_to_nothing(api, kind, in_flight="busy"):
    policy = quick_policy("work", "depth", kind=kind, mode="idle", queue={"inFlight": in_flight})
    apply_policy(api, policy | {"goal": {"itemsPerWorker": 100}, "min": 0})


def set_cost(api, name, cost):
    api.patch(f"pods/{name}", {"metadata": {"annotations": {DELETION_COST: str(cost)}}})


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet"])
async def test_a_shrink_is_steered_to_the_idle_pods(api, gauges, controller, start, kind):
    names = await start(deployment("work", replicas=6) | {"kind": kind}, 6)
    busy = names[1::2]
    set_cost(api, busy[0], IDLE_COST)  # Left by a shrink that never happened.
    set_cost(api, busy[1], -5)
    set_cost(api, names[0], 1000)
    await show(gauges, names, busy=busy)

    shrink_to_nothing(api, kind)

    assert await pods_of(api, "work", 3) == busy
    await eventually(lambda: controller.reason("work"), equals="WorkersBusy")
    await eventually(lambda: losses(controller), equals=(3, 0))
    costs = [pod["metadata"].get("annotations", {}).get(DELETION_COST) for pod in api.pods("work")]
    assert costs == [None, "-5", None]

    await show(gauges, names, busy=busy[2:])
    assert await pods_of(api, "work", 1) == busy[2:]
    await eventually(lambda: losses(controller), equals=(5, 0))


async def test_a_busy_pod_that_outbids_our_mark_is_counted_and_reported(api, gauges, controller, start):
    names = await start(deployment("work", replicas=2), 2)
    set_cost(api, names[0], -(2**31))
    await show(gauges, names, busy=names[:1])

    shrink_to_nothing(api, "Deployment")

    assert names[0] in (await wait_for_event(api, "work", "WorkInterrupted"))["message"]
    assert await controller.metric("interrupted_pods_total") == 1


@pytest.mark.parametrize("first", [0, 10])
async def test_a_stateful_set_sheds_only_idle_pods_at_the_top(api, gauges, controller, start, first):
    names = await start(statefulset("work", replicas=5, ordinals={"start": first}), 5)
    await show(gauges, names, busy=[names[2]])

    shrink_to_nothing(api, "StatefulSet")

    assert await pods_of(api, "work", 3) == names[:3]
    await eventually(lambda: controller.reason("work"), equals="WorkersBusy")
    assert names[2] in (await controller.target("work"))["message"]
    await eventually(lambda: losses(controller), equals=(2, 0))


@pytest.mark.parametrize(
    ("manifest", "in_flight"),
    [(job("work", parallelism=3), "busy"), (deployment("work", replicas=3), "sum(busy)")],
    ids=["job", "no pod label"],
)
async def test_where_victims_cannot_be_chosen_all_must_be_idle(
    api, gauges, controller, start, manifest, in_flight
):
    names = await start(manifest, 3)
    await show(gauges, names, busy=names[:1])
    shrink_to_nothing(api, manifest["kind"], in_flight)
    await eventually(lambda: controller.reason("work"), equals="WorkersBusy")
    assert not controller.logs("scaled")

    await show(gauges, names, busy=[])

    await pods_of(api, "work", 0)
    await eventually(lambda: losses(controller), equals=(3, 0))
    assert "WorkInterrupted" not in event_reasons(api, "work")


async def test_a_rollout_holds_a_steered_shrink(api, node, gauges, controller, start):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    names = await start(deployment("work", replicas=3, strategy=strategy), 3)
    node.resize(3)  # The new revision's pod finds no room, so the rollout stands.
    api.patch("deployments/work", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    await pods_of(api, "work", 4)
    await show(gauges, names, busy=names[:1])

    shrink_to_nothing(api, "Deployment")

    await eventually(lambda: controller.reason("work"), equals="WorkersBusy")
    assert "rollout" in (await controller.target("work"))["message"]
    await consistently(lambda: api.get("deployments/work")["spec"]["replicas"], equals=3)

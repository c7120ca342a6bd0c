"""Each way of running workers against each obstacle: it warns, and recovers when the obstacle goes."""

import math

import pytest

from autoscaler.core import watchdog
from autoscaler.core.demand import stuck_pods
from tests.controller.obstacles.rig import BUDGET, JOB_WAYS, PRIVILEGED, WAYS
from tests.rigs.obstructed_node import SIDECAR, Snag
from tests.support import consistently, eventually

BRIEF = 0.3
WITH_SIDECAR = {"containers": [{"name": name, "image": name} for name in ("worker", SIDECAR)]}
SNAGS = pytest.mark.parametrize(
    ("snag", "reason", "saying"),
    [
        (Snag.BAD_IMAGE, "PodsFailing", "ImagePullBackOff"),
        (Snag.PROVIDER_FAILED, "PodsNotStarting", "ProviderFailed"),
        (Snag.ENDLESS_CREATING, "PodsNotStarting", "has not started"),
    ],
    ids=["a bad image", "ProviderFailed", "endless ContainerCreating"],
)


async def test_pod_security_refuses_the_pods(rig, impatient):
    rig.enforce_pod_security("baseline")
    rig.add(*WAYS, pod_spec=PRIVILEGED)
    await rig.start()
    rig.put(BRIEF, 2)
    await rig.warns("PodsNotCreated")

    rig.enforce_pod_security("privileged")
    await rig.recovers(2)


async def test_a_quota_refuses_the_pods(rig, impatient):
    await rig.set_quota({"pods": "0"})
    rig.add(*WAYS)
    await rig.start()
    rig.put(BRIEF, 2)
    await rig.warns("PodsNotCreated")

    rig.api.delete("resourcequotas/few")
    await rig.recovers(2)


async def test_pods_fit_on_no_node_and_that_is_no_stall(rig, impatient):
    rig.node.resize(0)
    rig.add(*WAYS)
    await rig.start()
    rig.put(BRIEF, 2)
    await rig.warns("Unschedulable")

    def stalled():
        return [way for way in WAYS if "Stalled" in rig.warnings(way)]

    await consistently(stalled, equals=[], duration=watchdog.PATIENCE, interval=0.5)
    rig.node.resize(None)
    await rig.recovers(2)
    assert stalled() == []


@SNAGS
async def test_every_pod_stays_pending_on_its_node(snag, reason, saying, rig, impatient, short_start_limit):
    rig.add(*WAYS)
    for way in WAYS:
        rig.node.obstruct(way, snag)
    await rig.start()
    rig.put(BRIEF, 2)
    await rig.warns(reason, saying=saying)

    rig.node.clear()
    await rig.recovers(2)


@SNAGS
async def test_the_item_of_a_pod_that_never_starts_gets_another_worker(
    snag, reason, saying, rig, impatient, short_start_limit, monkeypatch
):
    monkeypatch.setattr(stuck_pods, "REPLACE_AFTER", 3.0)
    rig.add(*WAYS, max=3)
    for way in WAYS:
        rig.node.obstruct(way, snag, pods=1)
    await rig.start()
    rig.put(math.inf, 2)

    await rig.warns(reason, saying=saying)
    await rig.reaches("in_flight", 2)
    assert not rig.node.ledger.interrupted
    assert max(rig.node.ledger.peak(app=way) for way in WAYS) <= 3


async def test_a_sidecar_outlives_the_worker_and_new_items_get_workers_within_max(rig, impatient):
    rig.add(*JOB_WAYS, pod_spec=WITH_SIDECAR, max=2)
    await rig.start()
    rig.put(BRIEF, 1)
    await rig.warns("SidecarRunning", saying=f"sidecar {SIDECAR}")
    await rig.warns("SidecarRunning", saying="restartPolicy: Always")

    rig.put(BRIEF, 2)
    await rig.reaches("finished", 2)
    await consistently(lambda: [rig.queues[way].depth for way in JOB_WAYS], equals=[1, 1, 1], duration=2)
    for way in JOB_WAYS:
        assert "SidecarRunning" in await rig.controller.conditions(way)

    rig.node.clear()
    await rig.recovers(3, most=2)


async def test_jobs_are_suspended_while_items_wait(rig, impatient):
    """A Deployment cannot be suspended."""
    rig.node.startup = math.inf
    rig.add(*JOB_WAYS, max=2)
    await rig.start()
    rig.put(BRIEF, 2)
    await eventually(lambda: [len(rig.api.pods(way)) for way in JOB_WAYS], equals=[2, 2, 2])
    jobs = ["timed", "gated", *rig.launched_jobs()]

    for name in jobs:
        rig.api.patch(f"jobs/{name}", {"spec": {"suspend": True}})
    await rig.warns("Suspended")
    await eventually(lambda: rig.api.list("pods"), equals=[])

    rig.node.startup = 0
    for name in jobs:
        rig.api.patch(f"jobs/{name}", {"spec": {"suspend": False}})
    await rig.recovers(2, most=2)


async def test_a_budget_has_no_room(rig, impatient):
    rig.set_budget(1)
    rig.add("launched", name="first", budget={"name": BUDGET, "priority": 10})
    rig.add(*WAYS, budget={"name": BUDGET})
    await rig.start()
    rig.put(math.inf, 1, "first")
    await rig.reaches("in_flight", 1, "first")
    rig.put(BRIEF, 2, *WAYS)
    await rig.warns("Stalled", *WAYS, saying=BUDGET)
    assert rig.warnings("first") == {}
    assert rig.node.ledger.peak() == 1

    rig.set_budget(9)
    del rig.queues["first"]
    await rig.recovers(2)


async def test_a_slow_start_and_a_target_at_max_raise_no_warning(rig, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE", 4.0)
    rig.node.startup = 7
    rig.add(*WAYS, max=2)
    await rig.start()
    rig.put(math.inf, 5)
    await rig.reaches("in_flight", 2)

    quiet = {way: {} for way in WAYS}
    await consistently(
        lambda: {way: rig.warnings(way) for way in WAYS}, equals=quiet, duration=6, interval=0.5
    )
    assert {await rig.controller.reason(way) for way in WAYS} == {"AtMax"}

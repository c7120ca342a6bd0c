"""One-way pauses, for each way of running workers."""

import pytest
from msgspec.structs import replace

from autoscaler.core.model.reasons import Reason
from autoscaler.policy import PAUSED_ANNOTATION, Annotations, parse_annotations
from tests.core.world.loop import Tenant, World
from tests.core.world.workloads import WAYS
from tests.support.deciding import Loop, deployment_target, job_target, policy_of

every_way = pytest.mark.parametrize("way", WAYS)
QUICK = {"goal": {"itemsPerWorker": 10}, "tolerance": 0, "max": 20}


def pause(tenant, **annotations):
    workload = tenant.workload
    workload.observe = lambda: replace(
        type(workload).observe(workload), annotations=Annotations(**annotations)
    )
    workload.version += 1


def load(tenant, items):
    tenant.topped_up_to = tenant.workload.depth = items


def most_pods(world, tenant, seconds=30):
    return max(len(world.run(1) and tenant.workload.holding) for _ in range(seconds))


def working(way, items, **fields):
    if way == "replicas":  # These workers are never idle.
        fields["scaleDown"] = {"mode": "immediate"}
    tenant = Tenant("work", way, **QUICK | fields)
    load(tenant, items)
    return tenant


@every_way
@pytest.mark.parametrize("where", ["paused", "all_paused"])
def test_paused_down_keeps_its_workers_and_grows(way, where):
    tenant = working(way, 70)
    world = World(tenant).run(100)
    assert most_pods(world, tenant) == 8
    pause(tenant, **{where: "down"})
    load(tenant, 15)
    assert most_pods(world.run(500), tenant) == 8
    assert tenant.decision.reason is Reason.SCALE_DOWN_PAUSED
    assert ("annotation" if where == "paused" else "operator's config") in tenant.decision.message
    assert not tenant.decision.conditions
    load(tenant, 100)
    assert most_pods(world.run(60), tenant) == 12
    pause(tenant)
    load(tenant, 15)
    assert most_pods(world.run(500), tenant) == 2


@every_way
def test_paused_up_replaces_its_workers_and_shrinks(way):
    tenant = working(way, 35)
    world = World(tenant).run(100)
    pause(tenant, paused="up")
    load(tenant, 150)
    assert most_pods(world, tenant, 300) == most_pods(world, tenant) == 4
    assert tenant.decision.reason is Reason.SCALE_UP_PAUSED
    load(tenant, 15)
    assert most_pods(world.run(500), tenant) == 2
    pause(tenant)
    load(tenant, 70)
    assert most_pods(world.run(60), tenant) == 8


@every_way
def test_a_budget_takes_nothing_back_from_a_target_paused_down(way):
    low = working(way, 200, budget={"name": "pool"})
    high = Tenant("high", "replicas", **QUICK, budget={"name": "pool", "priority": 10})
    world = World(low, high, budget=6).run(100)
    pause(low, paused="down")
    load(high, 200)
    for _ in range(200):
        world.run(1)
        assert len(low.workload.holding) + len(high.workload.holding) <= 6
    assert most_pods(world, low) == 6
    assert high.decision.reason is Reason.STALLED
    assert "budget pool" in high.decision.message
    pause(low)
    assert most_pods(world.run(100), high) == 6


def test_no_job_is_launched_for_an_empty_queue_while_paused_down():
    tenant = working("launched", 70)
    world = World(tenant).run(100)
    pause(tenant, paused="down")
    load(tenant, 0)
    world.run(60)
    created = tenant.workload.created
    world.run(200)
    assert tenant.workload.created == created


@pytest.mark.parametrize(
    ("annotations", "fields", "size"),
    [
        (Annotations("down"), {"max": 3}, 6),
        (Annotations("down", pinned=1), {}, 6),
        (Annotations("down", pinned=9), {}, 9),
        (Annotations("up"), {"min": 10}, 6),
        (Annotations("up", pinned=9), {}, 6),
        (Annotations("up", pinned=1, all_paused="down"), {}, 6),
        (Annotations(pinned=1, all_paused=True), {}, 6),
    ],
)
def test_a_pause_overrides_the_bounds_and_the_pin(annotations, fields, size):
    assert (
        Loop(policy_of("Deployment", **fields), deployment_target(6, annotations=annotations)).step(6) == size
    )


def test_paused_down_still_follows_the_remaining_completions():
    loop = Loop(
        policy_of(), job_target(8, started=3, completions=10, succeeded=7, annotations=Annotations("down"))
    )
    assert loop.step(0) == 3
    assert loop.decision.reason is Reason.REMAINING_COMPLETIONS


def test_what_a_target_paused_up_cannot_take_goes_to_the_others_on_its_queue():
    loop = Loop(policy_of(), job_target(1, name="a", annotations=Annotations("up")), job_target(1, name="b"))
    loop.step(10)
    assert loop.sizes == [1, 9]


@pytest.mark.parametrize(("text", "paused"), [(" Down", "down"), ("UP", "up"), ("true", True), ("no", False)])
def test_the_annotation_is_read_as_people_type_it(text, paused):
    assert parse_annotations({PAUSED_ANNOTATION: text}) == Annotations(paused)


def test_an_unknown_pause_names_the_choices():
    assert "down, up, true or false" in parse_annotations({PAUSED_ANNOTATION: "in"}).problems[0]

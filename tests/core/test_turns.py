"""Fairness over time, among the queues of a template and among the targets of a budget."""

import math
from collections import Counter

import pytest
from msgspec.structs import replace

from autoscaler.core.budget.allocation import BudgetRequest, allocate
from autoscaler.core.budget.service import TURN, Service, Standing, record_service
from autoscaler.core.model.allotment import Allotment
from tests.core.launch.customers import Customers, Tenants

both = pytest.mark.parametrize("make", [Customers, Tenants])


def busy(world, count, duration=10, prefix="c", **claim):
    for number in range(count):
        world.put(f"{prefix}{number}", 5000, duration, **claim)
    return world


def spread(counts):
    return max(counts) / min(counts) - 1


@both
@pytest.mark.parametrize("count", [13, 17])
def test_equal_work_gets_equal_turns_with_no_place_idle_and_no_wait_beyond_a_round(make, count):
    world = busy(make(), count).run(200)
    assert len(world.done) == count
    assert max(world.done.values()) - min(world.done.values()) <= 1
    assert (world.peak, world.held.total()) == (12, 12 * 200)
    assert max(world.longest_wait.values()) <= 11 * math.ceil(count / 12)
    assert world.reasons == set()


@both
@pytest.mark.parametrize("others", [1, 17])
def test_a_newcomer_takes_the_next_free_place(make, others):
    world = busy(make(scrape=1), others, duration=29).run(134).put("new", 2).run(2)
    before = len(world.launched)
    next_free = world.run(30).launched[before].created_at
    assert world.jobs_of("new")[0].created_at == next_free


@both
def test_one_that_had_the_places_to_itself_does_not_pay_for_that(make):
    world = busy(make().put("first", 5000).run(200), 16).run(120)
    assert world.longest_wait["first"] <= 22


@both
def test_one_that_came_a_moment_before_the_others_makes_up_for_it_a_little_in_each_round(make):
    world = busy(make(scrape=1).put("first", 5000).run(1), 16).run(600)
    assert spread(world.done.values()) < 0.2
    assert world.longest_wait["first"] <= 22


def test_one_that_has_waited_for_most_of_a_round_goes_before_one_that_is_a_little_further_behind():
    request = BudgetRequest(12, 0, turn=0)
    ran = Service(0, 0.0, 0.5, held_since=0, asked=None, is_new=False)
    stopped = replace(request, standing=ran.standing(0, 10))
    waits = record_service(ran, stopped, Allotment(0, 0, 0, exact=0.5), 10, is_scarce=True)
    behind = replace(request, standing=Standing(ahead=-6, is_new=False))
    granted = [
        allocate(1, [replace(request, standing=waits.standing(0, now)), behind])[0].granted
        for now in (24, 26)
    ]
    assert granted == [0, 1]


@both
def test_time_is_shared_and_not_items(make):
    world = busy(busy(make(), 9, duration=4, prefix="quick"), 8, duration=29, prefix="slow").run(600)
    assert spread(world.held.values()) < 0.15


@both
def test_places_that_are_never_given_back_starve_none_of_the_others(make):
    world = busy(make().put("hung", 10, duration=10**6).run(20), 3).run(200)
    world.done.clear()
    assert sorted(world.run(330).done.values()) == [20, 20, 20]


def test_turns_follow_the_weights():
    world = busy(busy(Tenants(limit=3), 4, prefix="light"), 2, prefix="heavy", weight=3).run(660)
    assert world.held["heavy0"] / world.held["light0"] == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(("limit", "cheap"), [(6, 2), (6, 9), (10, 3)])
def test_a_costly_worker_gets_its_turn(limit, cheap):
    world = busy(Tenants(limit).put("costly", 5000, cost=4), cheap, duration=7).run(900)
    assert 4 * world.held["costly"] / world.held["c0"] == pytest.approx(1, rel=0.3)


def resized(seconds, limit, requests, gives_back=lambda index, now: now % 10 == index % 10, limits=None):
    """Targets that shrink by a worker whenever one ends. Returns what each held, and each stint's length."""
    services, held, stints, since = [None] * len(requests), Counter(), [], {}
    for now in range(seconds):
        requests = [
            replace(r, standing=each.standing(r.places, now) if each else Standing())
            for r, each in zip(requests, services, strict=True)
        ]
        for index, share in enumerate(allocate(limit, requests, limits or {})):
            request = requests[index]
            services[index] = record_service(services[index], request, share, now, is_scarce=True)
            if share.granted > request.places:
                requests[index], since[index] = replace(request, places=share.granted), now
            elif share.granted < request.places and gives_back(index, now):
                requests[index] = replace(request, places=request.places - 1)
                stints.append(now - since.get(index, 0))
            held[index] += requests[index].places
        assert sum(r.places * r.cost for r in requests) <= limit
    return [held[index] for index in range(len(requests))], stints


def targets(count, **fields):
    return [BudgetRequest(**{"wanted": 12, "places": 0, "turn": TURN} | fields)] * count


@pytest.mark.parametrize(
    ("limit", "fleet", "limits"),
    [(12, targets(17), {}), (12, targets(17, minimum=1), {}), (50, targets(17, namespace="a"), {"a": 12})],
)
def test_resized_targets_take_long_turns(limit, fleet, limits):
    held, stints = resized(600, limit, fleet, limits=limits)
    assert spread(held) < 0.2
    assert min(stints) >= TURN


def test_an_odd_place_on_top_of_many_moves_rarely():
    held, stints = resized(3600, 13, targets(2))
    assert spread(held) < 0.03
    assert len(stints) < 10


def test_no_turn_is_taken_from_a_target_whose_work_that_would_stop():
    held, _ = resized(600, 2, [*targets(1, turn=math.inf), *targets(2)])
    assert held[0] == 600
    assert spread(held[1:]) < 0.3


def test_targets_that_never_give_way_do_not_stop_the_turns_of_the_others():
    held, _ = resized(1800, 6, targets(9), gives_back=lambda index, now: index >= 3)
    assert spread(held[3:]) < 0.2

"""`queue.each`: what holds for one queue holds for each of many."""

import math
import random

import pytest

from autoscaler.core.model.each_round import MAX_NAME_LENGTH, MAX_QUEUES, EachRound
from autoscaler.core.model.readings import Series, quoted
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Annotations
from tests.core.launch.customers import Customers

LONG_LIVED = {"items_each": math.inf, "worker": {"lifetime": "long-lived"}}
ZERO = {"onMissingSeries": "zero", "heartbeat": "up"}


def read(depths, queue=None, **answers):
    depth = tuple(Series({} if name is None else {"customer": name}, n) for name, n in depths.items())
    return EachRound(Customers(queue=queue).policy.queue, 100, depth=depth, **answers).reading(None)


@pytest.mark.parametrize("goal", [{"itemsPerWorker": 1}, {"maxWait": "1m"}])
@pytest.mark.parametrize("queue", [{}, {"inFlight": None}])
def test_each_item_of_each_queue_gets_one_job_through_failovers(goal, queue):
    world, chance, items = Customers(goal=goal, queue=queue, max=6), random.Random(1), 0
    for _ in range(40):
        items += (count := chance.randint(1, 4))
        world.put(f"customer-{chance.randrange(9)}", count, duration=25).run(chance.randint(1, 30))
        if chance.random() < 0.3:
            world.fail_over()
    world.run(400)
    assert (world.done.total(), len(world.launched), world.peak) == (items, items, 6)


def test_a_wait_goal_is_met_for_each_queue_with_the_workers_that_it_needs():
    world = Customers(goal={"maxWait": "5m"}, max=200, worker={"itemDuration": "10s", "startup": "1s"})
    world.put("big", 200).put("small", 3).run(300)
    assert world.depth == {"big": 0, "small": 0}
    assert world.peak < 20


def test_max_per_queue_leaves_room_for_a_newcomer():
    world = Customers(maxPerQueue=8, **LONG_LIVED).put("big", 5000).run(30)
    assert (len(world.live()), world.decision.reason) == (8, Reason.AT_MAX_PER_QUEUE)
    assert len(world.put("new", 2).run(20).jobs_of("new")) == 2


def test_poison_items_brake_their_own_queue_alone():
    world = Customers(max=4).put("bad", 50).put("good", 500)
    world.poisoned.add("bad")
    world.run(200)
    failed, done = len(world.jobs_of("bad")), world.done["good"]
    world.run(300)
    assert len(world.jobs_of("bad")) - failed <= 3
    assert world.done["good"] - done >= 0.97 * 4 * 300 / 11
    assert world.conditions[Reason.WORKERS_FAILING].startswith('queue "bad": workers fail')


def test_a_queue_whose_series_has_gone_is_forgotten_once_its_workers_have_ended():
    world = Customers().put("stays", 0).put("goes", 2, duration=60).run(20)
    del world.depth["goes"]
    assert len(world.run(30).live("goes")) == 2
    world.run(140)
    assert (world.decision.summary.plans, world.decision.reason, world.reasons) == (
        {},
        Reason.QUEUE_EMPTY,
        set(),
    )


def test_an_outage_launches_nothing_forgets_no_brake_and_ends_by_itself():
    world = Customers(max=2).put("bad", 5).put("good", 100)
    world.poisoned.add("bad")
    world.run(400).has_data = False
    launched, failed = len(world.run(5).launched), len(world.jobs_of("bad"))
    assert (len(world.run(150).launched), world.decision.reason) == (launched, Reason.QUERY_FAILED)
    world.has_data = True
    assert world.run(30).live("good")
    assert len(world.jobs_of("bad")) <= failed + 1


def test_workers_that_keep_their_places_are_named_as_the_cause_until_one_ends():
    world = Customers(max=3, **LONG_LIVED).put("big", 45).run(20).put("new", 1).run(90)
    assert world.conditions[Reason.STALLED].startswith('queue "new": no worker, and none of the 3 places')
    assert (world.run(70).done["new"], world.conditions) == (1, {})


def test_a_long_round_is_no_stall():
    world = Customers(max=2)
    for number in range(30):
        world.put(f"customer-{number}", 50, duration=40)
    assert world.run(900).reasons == set()
    assert len(world.done) == 30


@pytest.mark.parametrize(
    ("limit", "peak"),
    [
        ({"scaleUp": {"maxPerMinute": 4}}, 4),
        ({"schedule": [{"cron": "* * * * *", "duration": "1h", "max": 30}]}, 30),
        ({"schedule": [{"cron": "* * * * *", "duration": "1h", "max": 30}], "maxPerQueue": 7}, 14),
    ],
)
def test_the_policys_limits_are_for_all_queues_together(limit, peak):
    assert Customers(**limit).put("a", 500).put("b", 500).run(50).peak == peak


@pytest.mark.parametrize("pinned", [0, 3, 20])
def test_a_pin_takes_the_place_of_max(pinned):
    world = Customers()
    world.annotations = Annotations(pinned=pinned)
    assert (world.put("a", 500).put("b", 500).run(30).peak, world.decision.reason) == (pinned, Reason.PINNED)


def test_queues_take_turns_while_growth_is_paused():
    world = Customers().put("a", 500).run(1)
    world.annotations = Annotations(paused="up")
    world.policy = world.policy.model_copy(update={"max": 20})
    assert (world.put("b", 500).run(60).peak, len(world.live("b"))) == (12, 6)


def test_no_series_at_all_is_no_data_unless_a_heartbeat_vouches_for_it():
    assert read({}).reason is Reason.NO_SERIES
    assert read({}, ZERO, heartbeat=(Series({}, 1),)).busy_queues == {}
    assert read({None: 5}, ZERO, heartbeat=(Series({}, 1),)).reason is Reason.NO_SERIES


@pytest.mark.parametrize("name", [None, "x" * (MAX_NAME_LENGTH + 1)])
def test_items_of_a_queue_that_cannot_be_named_are_reported_and_hold_up_no_other(name):
    reading = read({name: 5, "y" * MAX_NAME_LENGTH: 2})
    assert (list(reading.busy_queues), reading.gap.reason) == (["y" * MAX_NAME_LENGTH], Reason.INVALID_VALUE)
    assert len(reading.gap.detail) < 200


def test_one_queues_bad_value_is_its_own_trouble():
    world = Customers().put("bad", math.nan).put("good", 3).run(30)
    assert (world.done, world.conditions) == (
        {"good": 3},
        {Reason.INVALID_VALUE: 'queue "bad": queue.depth gave NaN'},
    )


def test_too_many_queues_are_refused():
    assert len(read(dict.fromkeys(map(str, range(MAX_QUEUES)), 0)).empty_queues) == MAX_QUEUES
    refusal = read(dict.fromkeys(map(str, range(MAX_QUEUES + 1)), 0))
    assert refusal.detail.startswith("queue.each finds 10,001 queues, and 10,000 is the most")


@pytest.mark.parametrize("name", ["a\nb", "\x1b[2J", "\u202egnp", 'x" y', "\x9b", "\u2028"])
def test_a_name_cannot_forge_a_line_or_steer_a_terminal(name):
    assert quoted(name).isprintable()
    assert quoted(name).replace('\\"', "").count('"') == 2

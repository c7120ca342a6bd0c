"""Sizes that rest on what the workers are doing, where the queue's gauges alone would mislead."""

import pytest
from msgspec.structs import replace

from autoscaler.core.goals.estimates.holders import USUAL_WARM_UP
from autoscaler.core.model.readings import Reading, combined
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Finish, Workers
from autoscaler.core.ways.gated.model import Gates
from autoscaler.policy import parse_policy
from autoscaler.simulator import Item, Settings, simulate
from tests.support.deciding import START, Loop, deployment_target, job_target, policy_of, running

ALL_QUERIES = {"depth": "depth", "inFlight": "busy", "throughput": "rate(done[1m])"}
AT_ONCE = {"stabilize": 0}


def sample(loop, depth, in_flight=None, throughput=None, *, after=5.0, age=0.0):
    now = loop.now + after
    return loop.step(Reading(depth, now, now - age, in_flight, throughput), after=after)


def started(*times, **fields):
    return Workers(running_since=times, **{"ready": len(times), **fields})


def busy_job(count, gated=False):
    return job_target(count, started=count, observed=Gates(others=count) if gated else None)


def two_queues(urgent, bulk, more=""):
    return parse_policy(f"""
        target: {{kind: Job, name: work}}
        queues:
          - {{name: urgent, depth: a, goal: {{itemsPerWorker: 1}}, {urgent}}}
          - {{name: bulk, depth: b, goal: {{itemsPerWorker: 20}}, {bulk}}}
        max: 100
        {more}
    """)


def both(urgent, bulk):
    readings = (Reading(each[0], START, START, *each[1:]) for each in (urgent, bulk))
    return combined(tuple(zip(("urgent", "bulk"), readings, strict=True)))


@pytest.mark.parametrize("goal", [{"itemsPerWorker": 5}, {"maxWait": "5m"}])
def test_a_worker_stays_while_items_flow_between_scrapes(goal):
    policy = policy_of("Deployment", queue=ALL_QUERIES, goal=goal, scaleDown=AT_ONCE)
    loop = Loop(policy, deployment_target(3))
    assert {sample(loop, 0, 0, 40) for _ in range(100)} == {1}
    assert loop.decision.reason is Reason.ITEMS_FLOWING
    assert sample(loop, 0, 0, 1e-9) == 0


def test_the_tail_of_a_rate_wakes_nothing_and_replaces_no_job_pod():
    policy = policy_of("Deployment", queue=ALL_QUERIES)
    assert sample(Loop(policy, deployment_target(0)), 0, 0, 40) == 0
    done = Workers(finishes=(Finish(START, acknowledged=False),))
    loop = Loop(policy_of(queue=ALL_QUERIES), job_target(1, workers=done))
    assert sample(loop, 0, 0, 40, after=0.5) == 0


def test_a_flow_on_any_queue_keeps_one_worker_and_spare_ones_will_do():
    rates = ("inFlight: c, throughput: d", "inFlight: e")
    for more, expected in (("", 1), ("spare: 2", 2)):
        policy = two_queues(*rates, more + "\n        scaleDown: {stabilize: 0, mode: immediate}")
        assert Loop(policy, busy_job(2)).step(both((0, 0, 3), (0, 0)), after=0) == expected


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("in_flight", [12, None])
def test_tolerance_strands_no_item_while_all_are_busy(in_flight, gated):
    policy = policy_of(queue=ALL_QUERIES if in_flight else {"depth": "depth"})
    assert sample(Loop(policy, busy_job(12, gated)), 1, in_flight) == 13


@pytest.mark.parametrize(
    ("each", "depth", "in_flight", "expected"),
    [
        (1, 1, 40, 41),
        (4, 1, 160, 41),  # Each worker takes four.
        (0.5, 1, 20, 42),
        (20, 790, 40, 40),  # These items are meant to wait.
        (1, 3, 38, 40),  # Two workers are free.
    ],
)
def test_tolerance_gives_way_only_to_items_that_are_due_a_worker(each, depth, in_flight, expected):
    policy = policy_of("Deployment", queue=ALL_QUERIES, goal={"itemsPerWorker": each})
    assert sample(Loop(policy, deployment_target(40)), depth, in_flight, 0) == expected


def test_a_pod_on_its_way_does_not_hold_up_the_next():
    loop = Loop(policy_of(queue=ALL_QUERIES), job_target(13, workers=replace(running(12), starting=1)))
    assert sample(loop, 2, 12, 0) == 14


def test_tolerance_strands_no_urgent_item_behind_a_bulk_queue():
    policy = two_queues("inFlight: c", "inFlight: d")
    assert Loop(policy, busy_job(40)).step(both((1, 0), (760, 40)), after=0) == 41
    assert Loop(policy, busy_job(40)).step(both((0, 0), (780, 40)), after=0) == 40


@pytest.mark.parametrize("gated", [False, True])
def test_one_item_pods_say_what_is_in_flight(gated):
    loop = Loop(policy_of(), busy_job(4, gated))
    assert [sample(loop, depth) for depth in (0, 2)] == [4, 6]
    assert loop.decision.message == "2 waiting and 4 in flight, at 1 a worker"


def test_busy_pods_are_not_spare_ones():
    assert sample(Loop(policy_of(spare=1), busy_job(4)), 2) == 7


@pytest.mark.parametrize(
    ("urgent", "bulk", "more", "expected"),
    [(2, 0, "", 6), (2, 1, "", 7), (0, 100, "", 6), (2, 100, "combine: max", 6)],
)
def test_pods_say_what_is_in_flight_for_several_queues(urgent, bulk, more, expected):
    assert Loop(two_queues("", "", more), busy_job(4)).step(both((urgent,), (bulk,)), after=0) == expected


def test_long_lived_workers_say_nothing():
    assert sample(Loop(policy_of(worker={"lifetime": "long-lived"}), busy_job(4)), 5) == 5


@pytest.mark.parametrize(
    ("workers", "fields"),
    [
        (started(*[START - 30] * 4), {"age": 45}),  # They began after the scrape.
        (started(*[START - 10] * 4), {}),  # They are loading.
        (started(*[START - 300] * 4, ready=0), {}),
    ],
)
def test_a_pod_that_may_not_have_taken_its_item_gets_no_second(workers, fields):
    assert sample(Loop(policy_of(), job_target(4, workers=workers)), 4, **fields) == 4


def test_a_hint_gives_slow_workers_longer():
    loop = Loop(policy_of(worker={"startup": "2m"}), job_target(4, workers=started(*[START] * 4)))
    assert [sample(loop, 4, after=after) for after in (100, 25)] == [4, 8]


def test_new_pods_count_once_the_queue_has_emptied_or_they_have_had_time():
    loop = Loop(policy_of(), job_target(4, workers=started(*[START] * 4)))
    assert [sample(loop, depth, after=1) for depth in (4, 0, 2)] == [4, 4, 6]

    loop = Loop(policy_of(), job_target(1, workers=started(START)))
    assert (sample(loop, 1), loop.plan.is_settled) == (1, False)
    assert sample(loop, 1, after=USUAL_WARM_UP) == 2


@pytest.mark.parametrize("scrape", [5, 15, 60])
def test_with_only_a_depth_long_items_neither_wait_nor_get_two_pods(scrape):
    items = [Item(arrival=170 * number, duration=3600) for number in range(20)]
    items.append(Item(arrival=20_000, duration=1))  # So that the completions are no cap.
    result = simulate(items, policy_of(), Settings(scrape=scrape))
    assert max(result.waits) <= scrape + 5 + Settings().startup
    assert result.scores.worker_seconds == pytest.approx(20 * 3630 + 31)


def waiting_pod(**fields):
    policy = policy_of(queue={"depth": "depth", "inFlight": "busy"}, goal={"maxWait": "5m"}, **fields)
    return Loop(policy, job_target(1, workers=started(START)))


def finish(loop, began, at, *others):
    workers = started(*others, finishes=(Finish(at, began),), runs=(at - began,))
    loop.targets = [replace(loop.targets[0], workers=workers)]


def test_a_pod_that_waits_on_an_empty_queue_is_not_at_work():
    loop = waiting_pod(scaleDown={"mode": "idle"})
    assert [sample(loop, 0, 0, after=15) for _ in range(6)][-1] == 0
    assert loop.history.learned.item_duration is None


@pytest.mark.parametrize("seen_busy", [False, True])
@pytest.mark.parametrize("step", [15, 300], ids=["every tick", "ticks skipped"])
def test_its_wait_is_no_part_of_its_item(step, seen_busy):
    loop = waiting_pod(min=1)
    sample(loop, 0, 0, after=0)
    for _ in range(300 // step - (step > 15 and seen_busy)):
        sample(loop, 0, 0, after=step)
    if seen_busy:
        sample(loop, 0, 1, after=START + 315 - loop.now)
    finish(loop, START, START + 324)  # It took its item at 305.
    sample(loop, 0, int(seen_busy), after=START + 324 - loop.now, age=9 if seen_busy else 24)
    assert 12 <= loop.history.learned.item_duration <= 26


def test_a_busy_pod_keeps_its_time_beside_one_that_waits():
    loop = waiting_pod(min=2)
    loop.targets = [job_target(2, workers=started(START, START))]
    for _ in range(20):
        sample(loop, 0, 1, after=15)
    finish(loop, START, START + 305, START)
    sample(loop, 0, 1, age=5)
    assert loop.history.learned.item_duration == pytest.approx(305)


def test_a_spare_pods_waits_are_not_learned_in_the_simulator():
    policy = policy_of(queue={"depth": "depth", "inFlight": "busy"}, goal={"maxWait": "5m"}, spare=1)
    result = simulate([Item(arrival=607 * number, duration=19) for number in range(30)], policy)
    assert 14 <= result.learned.item_duration <= 26

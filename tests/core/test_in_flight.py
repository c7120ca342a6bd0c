"""Figures in `inFlight` that no living pod stands behind, and series that no pod has yet given."""

import pytest
from msgspec.structs import replace

from autoscaler.core.demand.missing_data import FIRST_SCRAPES
from autoscaler.core.model.observation import Target
from autoscaler.core.model.readings import Missing, QueryRound, Reading, Series, combined
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Finish, PodFacts, PodStage, Workers
from autoscaler.core.ways.gated.model import Gates
from autoscaler.core.ways.launched.model import Template
from autoscaler.policy import parse_policy
from tests.support.deciding import REPLICA_SET, START, Loop, job_target, policy_of, running

QUERIES = {"depth": "depth", "inFlight": "busy"}
OLD = START - 1000
FOUR = tuple(f"work-abc-{name}" for name in "wxyz")
LIVE = dict.fromkeys(FOUR, 5)


def conditions(loop):
    return {condition.reason for condition in loop.decision.conditions}


def ready_pods(names):
    pods = tuple(PodFacts(name, PodStage.READY, OLD) for name in names)
    return replace(running(len(names)), names=tuple(names), pods=pods)


def deployment(names=FOUR, **queue):
    policy = policy_of("Deployment", queue=QUERIES | queue, scaleDown={"mode": "idle", "stabilize": 0})
    return Loop(policy, Target("work", REPLICA_SET, "work", len(names), ready_pods(names)))


def by_pod(queue, depth, ages):
    """Each pod is busy, in a sample of that age."""
    busy = tuple(Series({"pod": pod}, 1) for pod in ages)
    answers = QueryRound(
        queue, START, depth=(Series({}, depth),), in_flight=busy, sample_age=5, pod_ages=ages
    )
    return answers.reading(None)


def decide_on(loop, depth, ages):
    return loop.step(by_pod(loop.policy.queue, depth, ages), after=0)


@pytest.mark.parametrize(
    ("gone", "age", "queue"),
    [
        ("work-old-v", 50, {"maxAge": 45}),
        ("work-old-v", 200, {}),
        ("work-abc-v", 5, {}),  # As in a Pushgateway.
    ],
)
def test_a_pod_that_is_gone_does_not_count(gone, age, queue):
    loop = deployment(**queue)
    assert (decide_on(loop, 3, LIVE | {gone: age}), conditions(loop)) == (7, set())
    assert loop.decision.queue.sampled_at == START - 5


def test_a_living_pods_old_sample_is_still_no_data():
    loop = deployment(maxAge=45)
    assert (decide_on(loop, 0, LIVE | {FOUR[0]: 50, "work-old-v": 50}), conditions(loop)) == (
        4,
        {Reason.STALE_DATA},
    )
    assert FOUR[0] in loop.decision.message


def test_an_exporter_or_another_workload_is_not_taken_for_a_pod_that_is_gone():
    assert decide_on(deployment(), 3, LIVE | {"other-abc-v": 5}) == 8
    loop = deployment(maxAge=45)
    assert (decide_on(loop, 0, {"exporter-abc-v": 50}), conditions(loop)) == (4, {Reason.STALE_DATA})


def test_nothing_is_taken_for_gone_while_the_pods_are_unknown():
    for workers in (replace(ready_pods(FOUR), known=False), running(4)):
        loop = deployment(maxAge=45)
        loop.targets = [replace(loop.targets[0], workers=workers)]
        decide_on(loop, 3, LIVE | {"work-old-v": 50})
        assert conditions(loop) == {Reason.STALE_DATA}


def test_the_last_pods_series_wakes_nothing_and_speaks_for_no_new_pod():
    loop = deployment(FOUR[:1])
    decide_on(loop, 0, {FOUR[0]: 5})
    loop.targets = [replace(loop.targets[0], size=0, workers=Workers())]
    assert (decide_on(loop, 0, {FOUR[0]: 5}), conditions(loop)) == (0, set())
    loop.targets = [replace(loop.targets[0], size=1, workers=ready_pods(FOUR[1:2]))]
    assert decide_on(loop, 0, {FOUR[0]: 5}) == 1


def test_a_pod_that_has_finished_since_the_sample_is_taken_off_once():
    for ended, items in ((START - 2, 8), (START - 9, 7)):
        workers = replace(ready_pods(FOUR), finishes=(Finish(ended, OLD, pod="work-abc-v"),))
        loop = Loop(policy_of(queue=QUERIES), job_target(4, workers=workers))
        assert decide_on(loop, 3, LIVE | {"work-abc-v": 5}) == 7
        assert loop.decision.stages[0].workers == items


def test_a_pod_that_is_gone_counts_on_none_of_several_queues():
    policy = parse_policy("""
        target: {kind: Deployment, name: work}
        queues:
          - {name: a, depth: a, inFlight: b, maxAge: 45s, goal: {itemsPerWorker: 1}}
          - {name: b, depth: c, inFlight: d, maxAge: 45s, goal: {itemsPerWorker: 1}}
        max: 50
    """)
    loop = Loop(policy, Target("work", REPLICA_SET, "work", 4, ready_pods(FOUR)))
    parts = tuple((queue.name, by_pod(queue, 1, LIVE | {"work-old-v": 50})) for queue in policy.queues)
    assert (loop.step(combined(parts), after=0), conditions(loop)) == (10, set())


def sample(loop, depth, in_flight, after=15):
    return loop.step(Reading(depth, loop.now + after, loop.now + after, in_flight), after=after)


@pytest.mark.parametrize("gates", [None, Gates()])
@pytest.mark.parametrize("goal", [{"itemsPerWorker": 1}, {"maxWait": "5m"}])
def test_a_dead_workers_entry_starts_no_pod_and_is_reported(goal, gates):
    loop = Loop(policy_of(queue=QUERIES, goal=goal), job_target(0, observed=gates))
    assert sample(loop, 0, 1) == 0
    assert Reason.ITEMS_ABANDONED not in conditions(loop)  # The exporter may only be late.
    assert {sample(loop, 0, 1) for _ in range(20)} == {0}
    assert Reason.ITEMS_ABANDONED in conditions(loop)

    assert sample(loop, 1, 0) == 1  # It was requeued.
    assert conditions(loop) == set()


def test_nor_does_it_add_a_pod_to_those_for_real_items():
    loop = Loop(policy_of(queue=QUERIES), job_target(0))
    assert (sample(loop, 0, 1), loop.decision.reason) == (0, Reason.ITEMS_ABANDONED)
    assert sample(loop, 3, 1) == 3
    loop.targets = [job_target(3, workers=Workers(starting=3))]
    assert sample(loop, 3, 1) == 3
    loop.targets = [job_target(3, started=3)]
    assert [sample(loop, *each) for each in ((0, 4), (1, 4), (2, 3))] == [3, 4, 5]


def test_items_that_busy_pods_have_fetched_ahead_start_no_pod_and_raise_no_warning():
    loop = Loop(policy_of(queue=QUERIES), job_target(2, started=2))
    assert {sample(loop, 0, 6) for _ in range(9)} == {2}
    assert (loop.decision.reason, conditions(loop)) == (Reason.ITEMS_TAKEN, set())


def unscraped(loop, depth, workers, after=15):
    loop.targets = [replace(loop.targets[0], workers=workers)]
    gap = Missing(Reason.NO_SERIES, "queue.inFlight matched no series")
    return loop.step(Reading(depth, loop.now + after, loop.now + after, gap=gap), after=after)


@pytest.mark.parametrize("kind", ["Deployment", "Job", "CronJob"])
def test_waking_from_zero_is_no_outage_until_the_workers_are_overdue(kind):
    loop = deployment(()) if kind == "Deployment" else Loop(policy_of(queue=QUERIES), job_target(0))
    if kind == "CronJob":
        policy = policy_of(queue=QUERIES, target={"kind": kind, "name": "work", "launch": True})
        loop = Loop(policy, Target("work", Template(), "work", 0))
    seen = []
    new = Workers(running_since=(START + 1000,) * 4)
    for depth, workers, after in (
        (0, Workers(), 0),
        (4, Workers(), 999),
        (4, Workers(starting=4), 1),
        (4, new, 1),
        (0, new, 30),
    ):
        seen.append(unscraped(loop, depth, workers, after))
        assert conditions(loop) <= {Reason.PARKED}
        assert "holding" not in loop.decision.message
    assert (seen, loop.decision.reason, loop.plan.is_settled) == (
        [0, 4, 4, 4, 4],
        Reason.AWAITING_DATA,
        False,
    )

    assert (unscraped(loop, 0, new, FIRST_SCRAPES), conditions(loop)) == (4, {Reason.NO_SERIES})


def test_a_series_that_vanishes_from_under_running_workers_is_reported_at_once():
    loop = deployment(())
    unscraped(loop, 4, Workers())
    loop.targets = [replace(loop.targets[0], workers=ready_pods(FOUR))]
    sample(loop, 0, 4)
    assert (unscraped(loop, 0, ready_pods(FOUR)), conditions(loop)) == (4, {Reason.NO_SERIES})

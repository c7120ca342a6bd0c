"""The gate's rules lose no pod in any ordering, and lose one as soon as a rule is taken out."""

import pytest

from autoscaler.core.ways.gated import way
from autoscaler.core.ways.gated.model import Admission, Lowering, after_opening
from tests.core.gate.model import (
    DONE,
    FAILED,
    GATED,
    READY,
    TERMINATING,
    LossError,
    Model,
    Scenario,
    can_always_reach,
    explore,
    wander,
)

THEIR_PODS, OUR_PODS = frozenset({"their_pods"}), frozenset({"our_pods"})
EVERY_CACHE = THEIR_PODS | OUR_PODS | {"their_job", "our_job"}

LATE_CACHE = Scenario(2, (0, 1), pods=2, late=THEIR_PODS)
FAILOVER = Scenario(2, (0, 1), pods=2, failovers=1)
QUOTA = Scenario(3, (1, 2), pods=3, quota=2)
CHANGES_OF_MIND = Scenario(3, (0, 1, 3), pods=3)
FAILURE = Scenario(2, (1,), pods=2, running=1, finishes=1, ending=FAILED, late=THEIR_PODS)
LOST_REPLY = Scenario(2, (0, 1, 0), pods=2, lost_replies=1)
SCENARIOS = {
    "a failed pod keeps its finalizer": FAILURE,
    "so, and their Job is late": FAILURE._replace(late=frozenset({"their_job"})),
    "their pods are late": LATE_CACHE,
    "their pods are late, and one is open": Scenario(2, (1, 2), pods=2, late=THEIR_PODS),
    "their Job is late": Scenario(3, (1,), pods=3, running=1, finishes=1, late=frozenset({"their_job"})),
    "our pods are late": Scenario(3, (1,), pods=3, running=1, finishes=1, late=OUR_PODS),
    "a pod finishes unseen": Scenario(2, (1,), pods=2, running=1, finishes=1, late=THEIR_PODS),
    "a quota": QUOTA,
    "changes of mind": CHANGES_OF_MIND,
    "a failover, with their pods late": FAILOVER._replace(late=THEIR_PODS),
    "a failover, with our pods late": FAILOVER._replace(late=OUR_PODS),
    "a reply is lost": LOST_REPLY,
    "a pod is deleted": Scenario(3, (1,), pods=3, running=1, finishes=1, ending=TERMINATING),
}


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_no_ordering_deletes_an_open_pod(scenario):
    worlds = explore(Model(scenario))

    assert any(world.sync and world.sync.victims for world in worlds), "nothing was ever given up"
    assert any(pod.state == READY and pod.name.startswith("p") for world in worlds for pod in world.pods)


@pytest.mark.parametrize("ending", [DONE, FAILED, TERMINATING])
def test_nor_does_a_sample_of_the_orderings_with_more_pods_and_every_cache_late(ending):
    scenario = Scenario(
        4,
        (1, 3, 0, 2),
        pods=7,
        running=1,
        finishes=3,
        failovers=1,
        lost_replies=2,
        late=EVERY_CACHE,
        ending=ending,
    )

    worlds = wander(Model(scenario), walks=600)

    assert sum(bool(world.sync and world.sync.victims) for world in worlds) > 20


@pytest.mark.parametrize("scenario", [LATE_CACHE, FAILOVER, QUOTA, CHANGES_OF_MIND])
def test_no_ordering_leaves_a_pod_gated_for_good(scenario):
    def is_settled(world):
        room = min(world.job.parallelism, scenario.quota)
        has_all_pods = world.created == scenario.pods or len(world.pods) == room
        is_last_goal = world.goal == len(scenario.goals) - 1
        return is_last_goal and has_all_pods and all(pod.state != GATED for pod in world.pods)

    assert can_always_reach(Model(scenario), is_settled)


@pytest.mark.parametrize(
    ("rule", "without_it", "scenario"),
    [
        ("spare_pods", lambda gates, opening, _: len(gates.shut) - opening, LATE_CACHE),
        ("spare_pods", lambda gates, opening, _: len(gates.shut) - opening, QUOTA),
        ("_is_answered", lambda *_: True, LATE_CACHE),
        ("_is_answered", lambda admission, _: admission.lowering is Lowering.RECOUNTED, LATE_CACHE),
        ("_has_seen_raise", lambda admission, _: admission.lowering is Lowering.RAISED, FAILURE),
        (
            "_is_answered",
            lambda admission, gates: (
                admission.lowering is Lowering.RECOUNTED
                and gates.counted - gates.lingering <= admission.parallelism
            ),
            FAILURE,
        ),
        ("Admission", lambda *sizes: Admission(*sizes, Lowering.COMPLETE), FAILOVER),
        ("_lowering_may_yet_land", lambda _: False, LOST_REPLY),
    ],
    ids=[
        "any gated pod may go",
        "any gated pod may go, under a quota",
        "no answer is awaited",
        "status.active is taken for the answer",
        "a raise is taken to be seen at once",
        "a failed pod is taken to be seen",
        "a new leader awaits no answer",
        "a lowering without a reply is forgotten",
    ],
)
def test_the_loss_is_found_when_a_rule_is_taken_out(monkeypatch, rule, without_it, scenario):
    monkeypatch.setattr(way, rule, without_it)

    with pytest.raises(LossError, match=r"it deletes p\d$"):
        explore(Model(scenario))


def test_or_when_an_opening_without_a_reply_is_taken_to_have_failed(monkeypatch):
    def carelessly(history, opened, refused, unsure):
        return after_opening(history, opened, refused | unsure, set())

    monkeypatch.setattr("tests.core.gate.model.after_opening", carelessly)

    with pytest.raises(LossError, match=r"it deletes p\d$"):
        explore(Model(LOST_REPLY))

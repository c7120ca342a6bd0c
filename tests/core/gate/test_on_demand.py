"""A Job that has the gate only by its label loses no pod in any ordering, unless a rule is taken out."""

import pytest

from autoscaler.core.ways.gated_on_demand import drains, way
from tests.core.gate.model import (
    DONE,
    FAILED,
    GATED,
    ON,
    TERMINATING,
    LossError,
    Model,
    Scenario,
    can_always_reach,
    explore,
    wander,
)

THEIR_PODS, THEIR_JOB, OUR_PODS = (frozenset({each}) for each in ("their_pods", "their_job", "our_pods"))
UNLABELLED = Scenario(2, (1,), pods=1, running=2, finishes=1, on_demand=True)
LABELLED = Scenario(2, (1,), pods=2, running=1, finishes=1, on_demand=True, label=ON)
UNSEEN_SLIP = LABELLED._replace(slips=1, late=OUR_PODS)
DELETION = LABELLED._replace(ending=TERMINATING, late=THEIR_JOB)
SCENARIOS = {
    "labelled and unlabelled": UNLABELLED,
    "a change of mind": UNLABELLED._replace(goals=(1, 2), pods=2),
    "their pods are late": UNLABELLED._replace(late=THEIR_PODS),
    "their Job is late": LABELLED._replace(late=THEIR_JOB),
    "a pod slips through unseen": UNSEEN_SLIP,
    "the label is reverted": LABELLED._replace(reverts=1),
    "a reply is lost": LABELLED._replace(lost_replies=1),
    "a failover": LABELLED._replace(failovers=1),
    "a pod is deleted": DELETION,
}


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_no_ordering_deletes_a_started_pod(scenario):
    worlds = explore(Model(scenario))

    assert any(world.sync and world.sync.victims for world in worlds), "nothing was ever given up"
    assert any(world.job.parallelism == 1 and world.job.label != ON for world in worlds)


@pytest.mark.parametrize("ending", [DONE, FAILED, TERMINATING])
def test_nor_does_a_sample_of_the_orderings_with_every_fault(ending):
    late = frozenset({"their_pods", "their_job", "our_pods", "our_job"})
    faults = {"slips": 2, "reverts": 1, "lost_replies": 1, "failovers": 1, "late": late, "ending": ending}
    scenario = Scenario(3, (1, 3, 0), pods=6, running=1, finishes=3, on_demand=True, label=ON, **faults)

    worlds = wander(Model(scenario), walks=150, length=120)

    assert sum(bool(world.sync and world.sync.victims) for world in worlds) > 10


@pytest.mark.parametrize("faults", [{}, {"slips": 1}, {"reverts": 1}, {"lost_replies": 1}], ids=str)
def test_no_ordering_leaves_a_label_or_a_gate_behind(faults):
    scenario = UNLABELLED._replace(goals=(1, 2), pods=2, **faults)

    def is_settled(world):
        is_clear = world.job.label != ON and all(pod.state != GATED for pod in world.pods)
        return is_clear and (world.goal, world.job.parallelism, world.finishes) == (1, 2, 1)

    assert can_always_reach(Model(scenario), is_settled)


@pytest.mark.parametrize(
    ("owner", "rule", "without_it", "scenario"),
    [
        (way, "why_no_gate", lambda _: "untried", UNLABELLED._replace(late=THEIR_PODS)),
        (drains.LabelledJob, "_has_fresh_view", lambda _: True, UNSEEN_SLIP),
        (drains, "_has_seen_size", lambda _: True, DELETION),
        (drains.LabelledJob, "may_lose_label", lambda *_: True, LABELLED._replace(late=THEIR_JOB)),
    ],
    ids=[
        "timed steps are taken before the gate has failed",
        "it shrinks on the watch alone",
        "the label goes before the size is seen",
        "the label goes while pods wait",
    ],
)
def test_the_loss_is_found_when_a_rule_is_taken_out(monkeypatch, owner, rule, without_it, scenario):
    monkeypatch.setattr(owner, rule, without_it)

    with pytest.raises(LossError, match=r"it deletes [pr]\d$"):
        explore(Model(scenario))

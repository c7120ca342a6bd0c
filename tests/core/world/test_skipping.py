"""A tick that is skipped would have decided the same, for every way of running workers."""

import pytest

from autoscaler.core.model.now import Now
from tests.core.world.stories import ON_DEMAND, play, world_of

SEEDS = [*range(25), *ON_DEMAND[:5]]


def outcome(decision):
    reasons = [condition.reason for condition in decision.conditions]
    return [(stage.step, stage.workers, stage.reason) for stage in decision.stages], decision.reason, reasons


def skipped_ticks(seed):
    skipped = []

    def compare(tenant, plan):
        assert (outcome(plan.decisions[0]), plan.actions) == (outcome(tenant.decision), []), "it differs"
        assert plan.history.targets == tenant.history.targets, "it differs"
        skipped.append(tenant.way)

    world = world_of(seed, on_skip=compare)
    play(world, seed)
    world.run(300)
    return skipped


@pytest.mark.parametrize("first", range(5))
def test_a_skipped_decision_would_have_been_the_same(first):
    assert sum(len(skipped_ticks(seed)) for seed in SEEDS[first::5]) > 50


def test_a_rule_that_used_the_time_unnoticed_would_be_found(monkeypatch):
    monkeypatch.setattr(Now, "reached", lambda now, moment: moment <= now.stamp)
    with pytest.raises(AssertionError, match="it differs"):  # noqa: PT012
        for seed in SEEDS:
            skipped_ticks(seed)

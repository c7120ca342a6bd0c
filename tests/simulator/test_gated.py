import pytest

from autoscaler.policy import parse_policy
from autoscaler.simulator import Settings, simulate
from autoscaler.simulator.arrivals.patterns import Pattern, generate


@pytest.mark.parametrize("goal", ["itemsPerWorker: 1", "maxWait: 3m"])
@pytest.mark.parametrize("pattern", [Pattern.BURSTS, Pattern.BATCH])
def test_a_gated_job_loses_nothing_and_does_about_as_well_as_a_timed_one_that_wins_each_race(goal, pattern):
    items = generate(pattern, items=400, span=3600, duration=60)
    policy = parse_policy(
        f"target: {{kind: Job, name: a}}\nqueue: {{depth: a, inFlight: b}}\ngoal: {{{goal}}}\nmax: 80"
    )
    decisions = []

    gated = simulate(items, policy, Settings(gated=True), on_decision=decisions.append).scores
    timed = simulate(items, policy).scores

    assert (gated.finished, gated.interrupted) == (400, 0)
    assert gated.worker_seconds <= timed.worker_seconds * 1.02
    assert gated.wait_p99_seconds <= timed.wait_p99_seconds * 1.1
    assert any(decision.summary.figures["gated_pods"] for decision in decisions)

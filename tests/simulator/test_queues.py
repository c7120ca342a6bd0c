"""Policies with several queues, or spare workers, in virtual time."""

import pytest

from autoscaler.policy import parse_policy
from autoscaler.simulator import InputError, Item, Settings, simulate
from autoscaler.simulator.arrivals.patterns import Pattern, generate
from autoscaler.simulator.arrivals.trace import read_trace

TARGETS = {
    "Deployment": "{kind: Deployment, name: a}",
    "Job": "{kind: Job, name: a}",
    "launch": "{kind: CronJob, name: a, launch: true}",
}
QUERIES = "depth: a, inFlight: 'sum by (pod) (b)', throughput: c"


def two_queues(target, urgent, bulk):
    return parse_policy(
        f"target: {TARGETS[target]}\nmax: 200\nqueues:\n"
        f"- {{name: urgent, {QUERIES}, goal: {{{urgent}}}}}\n- {{name: bulk, {QUERIES}, goal: {{{bulk}}}}}"
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("bulk", ["maxWait: 5m", "itemsPerWorker: 2"])
def test_two_queues_are_served_in_time_at_about_the_cost_of_one(target, bulk):
    items = generate(Pattern.BURSTS, items=600, span=3600, duration=60)
    single = parse_policy(f"target: {TARGETS[target]}\nmax: 200\nqueue: {{{QUERIES}}}\ngoal: {{maxWait: 5m}}")
    one, two = (
        simulate(items, policy).scores for policy in (single, two_queues(target, "maxWait: 5m", bulk))
    )
    assert two.finished == 600
    assert two.within_goal >= 0.99
    assert two.worker_seconds < 1.3 * one.worker_seconds


def test_a_traces_items_go_to_the_queues_that_they_name():
    policy = two_queues("Deployment", "itemsPerWorker: 1", "itemsPerWorker: 10")

    def peak(queue):
        trace = read_trace(b"arrival,duration,Queue\n" + f"1,600,{queue}\n".encode() * 10)
        return simulate(trace.items, policy).scores.peak_workers

    assert (peak("urgent"), peak("bulk")) == (10, 1)
    with pytest.raises(InputError, match="urgent, bulk"):
        peak("other")


def test_each_item_is_scored_against_its_own_queues_wait():
    policy = two_queues("Deployment", "maxWait: 10s", "maxWait: 1h")
    assert simulate([Item(1, 5), Item(1, 5)], policy, Settings(startup=60)).scores.within_goal == 0.5


@pytest.mark.parametrize("target", ["Deployment", "launch"])
def test_a_spare_worker_takes_each_item_at_once(target):
    items = [Item(100 * number, 250) for number in range(1, 8)]
    text = f"target: {TARGETS[target]}\nmax: 20\nqueue: {{{QUERIES}}}\ngoal: {{itemsPerWorker: 1}}\nspare: "
    without, spared = (simulate(items, parse_policy(text + count), Settings(startup=30)) for count in "01")
    assert max(without.waits) > 30
    assert max(spared.waits) == 0

import random

import pytest

from autoscaler.policy import parse_policy
from autoscaler.simulator import Item, Settings, simulate, simulate_hpa
from autoscaler.simulator.bound import least_worker_seconds


@pytest.mark.parametrize(
    ("items", "least"),
    [
        pytest.param([Item(0, 10)], 100, id="one start"),
        pytest.param([Item(0, 10), Item(300, 10)], 110, id="the first waits for the second"),
        pytest.param([Item(0, 10), Item(350, 10)], 150, id="idling is cheaper"),
        pytest.param([Item(0, 10), Item(900, 10)], 200, id="starting again is cheaper"),
        pytest.param([Item(0, 10)] * 62, 800, id="two workers start 31 each"),
        pytest.param([Item(0, 10)] * 63, 900, id="and one more takes a third"),
    ],
)
def test_cases_that_can_be_worked_out_by_hand(items, least):
    assert least_worker_seconds(items, startup=90, max_wait=300) == least


def test_one_item_workers_pay_a_start_each():
    assert least_worker_seconds([Item(0, 10)] * 3, startup=90, max_wait=300, one_item=True) == 300


@pytest.mark.parametrize("seed", range(12))
def test_no_run_that_is_in_time_costs_less(seed):
    rng = random.Random(seed)
    items = [Item(rng.uniform(0, 3000), rng.expovariate(1 / 20)) for _ in range(rng.choice([3, 20, 150]))]
    concurrency, settings = rng.choice([1, 3]), Settings(startup=rng.choice([5, 60]), grace=900)
    policy = parse_policy(
        "target: {kind: Deployment, name: a}\nqueue: {depth: a, inFlight: b, throughput: c}\n"
        f"goal: {{maxWait: 5m}}\nworker: {{concurrency: {concurrency}}}\nmax: 50"
    )
    for result in (
        simulate(items, policy, settings),
        simulate_hpa(items, policy, settings, target=5, window=0),
    ):
        waited = max(result.waits)
        least = least_worker_seconds(
            items, startup=settings.startup, max_wait=waited, concurrency=concurrency
        )
        assert least <= result.scores.worker_seconds + 0.001

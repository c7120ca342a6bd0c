"""Policies with target.launch."""

import pytest

from autoscaler.simulator import Item, Settings, simulate
from tests.support.deciding import policy_of

BURSTS = [Item(burst * 400 + 1, 4 + 5 * number) for burst in range(4) for number in range(6)]


def run(items=BURSTS, **fields):
    target = {"kind": "CronJob", "name": "render", "launch": True}
    policy = policy_of(target=target, queue={"depth": "a", "inFlight": "b"}, **fields)
    return simulate(items, policy, Settings(startup=2))


@pytest.mark.parametrize("goal", [{"itemsPerWorker": 1}, {"maxWait": "1m"}])
def test_each_item_gets_one_job_and_none_runs_between_bursts(goal):
    result = run(goal=goal, max=4)
    scores = result.scores
    assert (scores.finished, scores.writes, scores.interrupted, result.conditions) == (24, 24, 0, ())
    assert scores.worker_seconds == pytest.approx(scores.work_seconds + 24 * 2)
    assert scores.peak_workers <= 4
    assert not any(point.workers for point in result.series if point.at % 400 > 200)


def test_long_lived_workers_take_several_items_and_exit_on_an_empty_queue():
    result = run(worker={"lifetime": "long-lived"}, goal={"itemsPerWorker": 3})
    assert (result.scores.finished, result.scores.writes) == (24, 8)
    assert not any(point.workers for point in result.series if point.at % 400 > 200)


def test_a_spare_worker_takes_an_item_at_once():
    result = run([Item(100 * number, 10) for number in range(1, 6)], spare=1)
    assert (max(result.waits), result.scores.writes, result.conditions) == (0, 6, ())

"""How namespaces share the event loop."""

import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from autoscaler.controller.runtime.supervisor import Supervisor
from autoscaler.controller.runtime.work_queue import WorkQueue
from autoscaler.telemetry.metrics import Metrics
from tests.support.clocks import FakeClock


class Step:
    def __init__(self, turns, name, seconds=0.0):
        self._turns, self._name, self._seconds = turns, name, seconds

    def reconcile(self):
        self._turns.done.append(self._name)
        self._turns.clock.time += self._seconds


@pytest.fixture
async def turns():
    clock, metrics = FakeClock(), Metrics()
    work = WorkQueue(clock, Supervisor(None, metrics), metrics)
    running = asyncio.create_task(work.run())
    yield SimpleNamespace(clock=clock, work=work, done=[])
    running.cancel()


async def test_a_namespace_with_much_to_do_takes_turns_with_one_that_has_little(turns):
    for namespace in ["many"] * 100 + ["few"]:
        turns.work.enqueue(namespace, Step(turns, namespace), urgent=False)
    turns.work.enqueue("draining", Step(turns, "draining"), urgent=True)
    await turns.clock.advance()
    assert turns.done == ["draining", "many", "few", *["many"] * 99]


async def test_after_a_long_step_only_the_other_namespaces_run_for_as_long(turns):
    for _ in range(2):
        turns.work.submit("heavy", Step(turns, "heavy", 0.1).reconcile)
    await turns.clock.advance()
    turns.clock.time += 0.1  # `advance` has put it back.
    turns.work.enqueue("heavy", Step(turns, "its decision"), urgent=True)
    turns.work.enqueue("light", Step(turns, "light"), urgent=False)
    await turns.clock.advance(0.09)
    assert turns.done == ["heavy", "light"]
    await turns.clock.advance(0.02)
    assert turns.done == ["heavy", "light", "its decision", "heavy"]


async def test_namespaces_with_long_steps_do_not_fill_each_others_rests(turns):
    def step():
        began.append(turns.clock.now())
        turns.clock.time += 0.2

    began = []
    for namespace in "abc" * 3:
        turns.work.submit(namespace, lambda: step())
    await turns.clock.advance(10)
    assert len(began) == 9
    assert all(later - earlier >= 0.4 for earlier, later in pairwise(began[2:]))


async def test_a_held_namespace_does_its_chores_and_decides_once_released(turns):
    turns.work.hold("team")
    turns.work.enqueue("team", Step(turns, "decision"), urgent=True)
    turns.work.submit("team", Step(turns, "chore").reconcile)
    await turns.clock.advance(1)
    assert turns.done == ["chore"]
    turns.work.release("team")
    await turns.clock.advance()
    assert turns.done == ["chore", "decision"]

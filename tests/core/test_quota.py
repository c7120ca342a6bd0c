"""The steps in which a Job asks Kueue for quota."""

import pytest
from msgspec.structs import replace

from autoscaler.core.model.observation import JobFacts
from autoscaler.core.model.reasons import Reason
from autoscaler.core.plan import History
from autoscaler.core.ways.gated.model import GatedPod, Gates
from autoscaler.core.ways.gated.way import spare_pods
from autoscaler.core.ways.quota import READY_WITHIN
from tests.support.deciding import START, Loop, job_target, policy_of, running


class UnderKueue(Loop):
    """A Job whose admitted pods run at once."""

    def __init__(self, quota, size=3, mode="drain"):
        policy = policy_of(
            max=200,
            queue={"depth": "depth", "inFlight": "busy"},
            worker={"lifetime": "long-lived"},
            scaleDown={"stabilize": 0, "mode": mode},
        )
        super().__init__(policy, job_target(size))
        self.quota, self.admitted, self.unready = quota, size, 0
        self.asked = [size]

    def run(self, depth, seconds):
        for _ in range(seconds):
            [size] = self.sizes
            if size <= max(self.quota, self.admitted):
                self.admitted = size
            workers = replace(running(self.admitted), held_since=(START - 1000,) * (size - self.admitted))
            job = JobFacts(
                completions=1000, active=size, ready=self.admitted - self.unready, quota_queue="team"
            )
            self.targets = [job_target(size, workers=workers, job=job)]
            if (desired := self.step(depth, after=1)) != size:
                self.asked.append(desired)
        return self.admitted, *self.sizes

    @property
    def conditions(self):
        return [condition.reason for condition in self.decision.conditions]


@pytest.mark.parametrize("mode", ["drain", "immediate"])
@pytest.mark.parametrize("quota", [3, 4, 10, 22, 23, 24, 97])
def test_it_finds_any_quota_and_never_asks_for_less_than_runs(quota, mode):
    loop = UnderKueue(quota, mode=mode)

    assert loop.run(400, 90) == (quota, quota + 1)

    assert (loop.decision.reason, loop.conditions) == (Reason.WAITING_FOR_QUOTA, [Reason.WAITING_FOR_QUOTA])
    assert [size for size in loop.asked if size <= quota] == sorted(
        size for size in loop.asked if size <= quota
    )


def test_the_last_step_keeps_its_place_and_is_followed_by_more_once_it_is_admitted():
    loop = UnderKueue(10)
    loop.run(400, 600)
    assert loop.asked == [3, 23, 13, 8, 10, 11]

    loop.quota = 30

    assert loop.run(400, 90) == (30, 31)


def test_growth_within_the_quota_is_one_step_without_a_warning():
    loop = UnderKueue(50)

    assert loop.run(20, 5) == (20, 20)
    assert (loop.asked, loop.conditions) == ([3, 20], [])


def test_a_new_leader_takes_up_the_search():
    loop = UnderKueue(10)
    assert loop.run(400, 5) == (3, 23)

    loop.history = History()

    assert loop.run(400, 60) == (10, 11)
    assert max(loop.asked) == 23


@pytest.mark.parametrize("mode", ["drain", "idle"])
def test_the_step_is_withdrawn_when_it_is_no_longer_wanted(mode):
    loop = UnderKueue(10, mode=mode)
    loop.run(400, 60)

    assert loop.run(0, 2) == (10, 10)
    assert loop.conditions == []


def test_no_step_begins_while_a_pod_is_not_ready_and_a_long_wait_for_that_is_a_warning():
    loop = UnderKueue(10)
    loop.unready = 1

    assert loop.run(5, 60) == (3, 3)
    assert (loop.decision.reason, loop.conditions) == (Reason.GROWING, [])
    loop.now += READY_WITHIN
    assert loop.run(5, 1) == (3, 3)
    assert (loop.conditions, "Ready" in loop.decision.message) == ([Reason.WAITING_FOR_QUOTA], True)

    loop.unready = 0
    assert loop.run(5, 5) == (5, 5)
    assert loop.conditions == []


def test_the_timed_drain_spares_a_new_pod_that_kueue_may_be_about_to_release():
    workers = replace(running(2), held_since=(START,))
    job = JobFacts(completions=1000, active=3, quota_queue="team")
    loop = Loop(policy_of(scaleDown={"stabilize": 0}), job_target(3, workers=workers, job=job))

    assert [loop.step(0, after=0.5), loop.step(0, after=1)] == [3, 2]


def test_a_held_pod_is_not_spare_if_a_pod_that_we_open_is_newer():
    gates = Gates((GatedPod(1, "held", held=True), GatedPod(2, "released"), GatedPod(3, "newest", held=True)))

    assert spare_pods(gates, 1, 0) == 1

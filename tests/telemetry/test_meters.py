"""The totals of outcome and cost, from decisions in virtual time."""

import pytest
from msgspec.structs import replace

from autoscaler.core.model.observation import JobFacts, JobPhase
from autoscaler.core.model.oldest import AgeSource
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.workers import Finish, PodFacts, PodStage, Requests, Setback, Workers
from autoscaler.policy import Annotations
from autoscaler.telemetry.meters import LINGER, Meters, Total
from autoscaler.telemetry.waits import Wait, wait_of
from tests.support.deciding import OUTAGE, START, Loop, job_target, policy_of

LABELS = 'target_name="work"'
GPU = Requests(2, 1000, 1)
BUSY = {"queue": {"depth": "d", "inFlight": "f"}}


def pod(name, placed=START, ready=START):
    stage = PodStage.STARTING if ready is None else PodStage.READY
    return PodFacts(name, stage, ready, placed_at=placed, was_ready=ready is not None, requests=GPU)


class Leader:
    def __init__(self, since=START, now=START, **policy):
        self.loop, self.meters, self.since = (
            Loop(policy_of(**policy), job_target(0), now=now),
            Meters(),
            since,
        )

    def decide(self, queue=0, pods=(), *, after=0, workers=None, **target):
        workers = (workers or Workers()).with_pods(pods, 0)
        self.loop.targets = [job_target(len(pods), workers=workers, **target)]
        self.loop.step(queue, after=after, write=False)
        return self.meters.follow(LABELS, self.loop.decision, wait_of(self.loop.decision), self.since)

    def scrape(self, after=0):
        self.loop.now += after
        found = self.meters.read(self.loop.now)
        return {
            total: n for *_, totals in found for total, n in zip(Total, totals, strict=True) if n is not None
        }


def test_a_parked_target_has_no_counters():
    leader = Leader()
    leader.decide()
    assert leader.scrape(60) == {}


def test_pods_are_counted_from_their_node_to_their_end_with_what_they_requested():
    leader = Leader(**BUSY)
    unplaced = PodFacts("c", PodStage.UNSCHEDULED, requests=GPU)
    leader.decide(Reading(0, START, START, 0), [pod("a"), pod("b", ready=None), unplaced])
    leader.decide(Reading(0, START + 10, START + 10, 2), [pod("a"), pod("b", ready=START + 10)], after=10)
    leader.decide(Reading(0, START + 30, START + 30, 0), after=20)
    totals = leader.scrape(100)
    assert [totals[each] for each in list(Total)[: Total.GOAL]] == [60, 10, 120, 60_000, 60, 10]


def test_a_pod_that_began_after_the_sample_is_not_known_to_be_idle():
    leader = Leader(**BUSY)
    leader.decide(Reading(5, START, START - 10, 0), [pod("a", ready=START - 1)])
    assert leader.scrape(10)[Total.IDLE] == 0


def test_without_in_flight_nothing_is_said_of_idle_time():
    leader = Leader()
    leader.decide(0, [pod("a")])
    assert Total.IDLE not in leader.scrape(10)


def test_a_new_leader_counts_from_its_predecessors_last_renewal():
    setbacks = (Setback(1, START - 30, "x", "", None), Setback(2, START - 5, "y", "", "Evicted"))
    finishes = (Finish(START - 10, START - 90, placed_at=START - 100, requests=GPU),)
    leader = Leader(since=START - 15)
    news = leader.decide(
        0, [pod("a", START - 99, START - 12)], workers=Workers(finishes=finishes, setbacks=setbacks)
    )
    assert [each.pod for each in news] == ["y"]
    assert leader.scrape(1)[Total.WORKER] == 1  # `increase` would not see more in a first sample.
    totals = leader.scrape(1)
    assert [totals[each] for each in (Total.WORKER, Total.STARTING, Total.FAILED, Total.EVICTED)] == [
        22,
        3,
        0,
        1,
    ]
    assert not leader.decide(0, workers=Workers(setbacks=setbacks))


def test_a_total_never_falls_when_a_scrape_overtakes_a_decision():
    leader = Leader()
    leader.decide(0, [pod("a")])
    shown = leader.scrape(10)[Total.WORKER]
    leader.decide(after=-1)
    assert leader.scrape(5)[Total.WORKER] == shown


def test_a_deleted_target_stops_counting_and_stays_for_a_scrape():
    leader = Leader()
    leader.decide(0, [pod("a")])
    leader.meters.retire(LABELS, "work", START + 3)
    assert leader.scrape(60)[Total.WORKER] == 3
    assert leader.scrape(LINGER) == {}


def test_time_past_the_goal_is_counted_only_while_there_is_data():
    leader = Leader(goal={"maxWait": "1m"}, worker={"itemDuration": 10})
    for second, age in ((0, 30), (10, 70), (30, None), (90, 0)):
        at = START + second
        leader.decide(
            OUTAGE if age is None else Reading(age, at, at, oldest_age=age), after=at - leader.loop.now
        )
        assert (wait_of(leader.loop.decision) is None) == (age is None)
    totals = leader.scrape(10)
    assert (totals[Total.GOAL], totals[Total.GOAL_MISSED]) == (40, 20)


def test_an_estimate_goes_on_rising_while_no_decision_is_made():
    leader = Leader(goal={"maxWait": "1m"}, worker={"itemDuration": 10})
    leader.decide(3)
    wait = wait_of(leader.loop.decision)
    assert wait.source == "at_least"
    assert wait.age(START + 600) == pytest.approx(600, abs=20)
    assert leader.scrape(600)[Total.GOAL_MISSED] == pytest.approx(540, abs=20)


@pytest.mark.parametrize(
    ("source", "judged", "missed"),
    [("estimated", 100, 40), ("at_least", 40, 40), ("at_most", 60, 0), ("unknown", 0, 0)],
)
def test_a_bound_is_held_against_the_goal_only_where_it_proves_something(source, judged, missed):
    leader = Leader()
    leader.loop.step(0, after=0)
    leader.meters.follow(LABELS, leader.loop.decision, Wait(0, START, AgeSource(source), 60), START)
    totals = leader.scrape(100)
    assert (totals[Total.GOAL], totals[Total.GOAL_MISSED]) == (judged, missed)


@pytest.mark.parametrize(
    ("lifetime", "depth", "idle"), [("one-item", 5, 0), ("one-item", 0, 10), ("long-lived", 5, 10)]
)
def test_a_one_item_pod_that_is_ending_while_items_wait_is_not_idle(lifetime, depth, idle):
    leader = Leader(**BUSY, worker={"lifetime": lifetime})
    leader.decide(Reading(depth, START, START, 1), [pod("a"), pod("b")])
    assert leader.scrape(10)[Total.IDLE] == idle


def ended(at, **facts):
    return JobFacts(10, 10, phase=JobPhase.FINISHED, finished_at=at, **facts)


@pytest.mark.parametrize(
    ("job", "since", "met", "missed"),
    [
        (ended(START + 50), START, 1, 0),
        (ended(START + 70), START, 0, 1),
        (ended(START + 50, has_failed=True), START, 0, 1),
        (JobFacts(10), START, 0, 1),
        (ended(START + 50), START + 55, None, None),  # The last leader counted these.
        (JobFacts(10), START + 65, None, None),
    ],
)
def test_a_deadline_is_counted_once(job, since, met, missed):
    leader = Leader(since, START + 80)
    for _ in range(3):
        leader.decide(job=job, annotations=Annotations(deadline=START + 60), after=1)
        totals = leader.scrape()
    assert (totals.get(Total.DEADLINE_MET), totals.get(Total.DEADLINE_MISSED)) == (met, missed)


def test_a_job_of_the_same_name_has_a_deadline_of_its_own():
    leader = Leader()
    leader.decide(job=JobFacts(10), annotations=Annotations(deadline=START + 60))
    leader.decide(job=ended(START + 5), annotations=Annotations(deadline=START + 60), after=5)
    decision = leader.loop.decision
    leader.meters.follow(LABELS, replace(decision, target=replace(decision.target, uid="next")), None, START)
    assert leader.scrape()[Total.DEADLINE_MET] == 2

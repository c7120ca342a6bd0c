"""Starting only pods that will find an item and a place, and the rules about Jobs that turn on a timer."""

from msgspec.structs import replace

from autoscaler.core.demand import capacity
from autoscaler.core.model.observation import JobFacts, JobPhase
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Finish, Workers
from autoscaler.core.ways import resizing
from tests.support.deciding import OUTAGE, START, Loop, job_target, policy_of, running

SCRAPED = START - 15


def scraped(depth, in_flight=None):
    return Reading(depth, START, SCRAPED, in_flight)


def conditions(loop):
    return {condition.reason for condition in loop.decision.conditions}


def test_items_that_were_finished_since_the_scrape_get_no_pods():
    finishes = (Finish(SCRAPED - 1), *(Finish(START - 2),) * 4)
    loop = Loop(policy_of(), job_target(2, workers=replace(running(2), finishes=finishes)))
    assert loop.step(scraped(7, in_flight=2), after=0) == 5
    assert (loop.decision.reason, loop.plan.is_settled) == (Reason.ITEMS_TAKEN, False)


def test_without_in_flight_only_pods_that_began_since_the_scrape_have_taken_from_the_depth():
    finishes = (Finish(START - 2, began=SCRAPED - 30), *(Finish(START - 2, began=SCRAPED + 1),) * 3)
    workers = Workers(running_since=(SCRAPED - 30, SCRAPED + 1), ready=2, finishes=finishes)
    assert Loop(policy_of(), job_target(2, workers=workers)).step(scraped(8), after=0) == 6


def test_pods_that_are_starting_are_capacity_on_its_way():
    loop = Loop(policy_of(), job_target(5, workers=Workers(starting=5), completions=None))
    assert loop.step(scraped(5, in_flight=0), after=0) == 5


def test_a_vacated_place_goes_in_spite_of_stabilisation_and_the_rate_limit():
    policy = policy_of(scaleDown={"stabilize": "10m", "maxPerMinute": 1})
    finishes = (Finish(START - 0.5, acknowledged=False),) * 3
    loop = Loop(policy, job_target(4, workers=replace(running(1), finishes=finishes)))
    assert (loop.step(scraped(0, in_flight=4), after=0), loop.decision.reason) == (1, Reason.ITEMS_TAKEN)


def test_min_is_kept_even_without_items():
    finishes = (Finish(START - 0.5, acknowledged=False),) * 3
    loop = Loop(policy_of(min=2), job_target(3, workers=Workers(finishes=finishes)))
    assert loop.step(scraped(0, in_flight=3), after=0) == 2


def test_jobs_on_one_queue_do_not_both_start_pods_for_the_same_items():
    done = Workers(finishes=(Finish(START - 2),) * 6)
    loop = Loop(policy_of(), job_target(0, name="a", workers=done), job_target(0, name="b"))
    loop.step(scraped(10, in_flight=0), after=0)
    assert sum(loop.sizes) == 4


def test_growth_that_was_held_back_does_not_go_on_without_data():
    loop = Loop(policy_of(scaleUp={"maxPerMinute": 2}), job_target(0))
    assert loop.step(10) == 2
    assert loop.step(OUTAGE, after=120) == 2


def test_a_shortfall_is_watched_until_its_cause_can_change_no_more():
    workers = replace(running(1), last_failure=START)
    loop = Loop(policy_of(), job_target(3, workers=workers, job=JobFacts(100, started_at=START - 100)))
    seen = []
    for after in (0, capacity.PATIENCE, capacity.LONGEST_FAILURE_BACKOFF):
        loop.step(2, after=after)
        seen.append((loop.decision.reason, loop.plan.is_settled))
    assert seen == [
        (Reason.ITEMS_PER_WORKER, False),
        (Reason.FAILURE_BACKOFF, False),
        (Reason.PODS_NOT_CREATED, True),
    ]
    assert loop.step(50) == 3


def test_a_backlog_is_reported_only_from_a_sample_taken_after_the_finish():
    job = JobFacts(5, 5, phase=JobPhase.FINISHED, finished_at=START - 5)
    loop = Loop(policy_of(), job_target(1, job=job))
    loop.step(scraped(3), after=0)
    assert (conditions(loop), loop.plan.is_settled) == (set(), False)
    loop.step(3)
    assert conditions(loop) == {Reason.FINISHED_WITH_BACKLOG}


def test_items_that_wait_for_a_cron_jobs_next_run_are_no_backlog():
    job = JobFacts(5, 5, phase=JobPhase.FINISHED, finished_at=START, from_cron=True)
    loop = Loop(policy_of(), job_target(1, job=job))
    loop.step(3)
    assert conditions(loop) == set()


def test_a_reverting_writer_is_tried_ever_less_often_and_then_forgotten():
    loop = Loop(policy_of(), job_target(1))
    writes = []
    for _ in range(720):
        if loop.step(4) == 4:
            writes.append(loop.now)
        assert not loop.plan.is_settled
        loop.targets = [job_target(1)]
    assert len(writes) < 15
    assert writes[-1] - writes[-2] >= resizing.LONGEST_BACKOFF

    assert loop.step(4, after=resizing.LONGEST_BACKOFF) == 4
    loop.step(4, after=resizing.FORGET_REVERTS_AFTER)
    assert conditions(loop) == set()
    loop.targets = [job_target(4, workers=replace(running(4), ready=0))]
    loop.step(4)
    loop.step(4)
    assert loop.plan.is_settled

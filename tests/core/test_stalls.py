"""What is said of workers that do not start, and when nothing is."""

import pytest
from msgspec.structs import replace

from autoscaler.core import watchdog
from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.budget.ledger import Account, Ledger
from autoscaler.core.budget.service import TURN
from autoscaler.core.decide import decide
from autoscaler.core.demand import stuck_pods
from autoscaler.core.model.observation import JobFacts, JobPhase, Observation, Pending, Target
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import ContainerExit, PodFacts, PodStage, Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.launched.model import Template, WorkerJob
from tests.support.deciding import START, Loop, job_target, policy_of

QUERIES = {"depth": "d", "inFlight": "f"}
BUSY = PodFacts("busy", PodStage.READY, START - 1000)
LONGEST = watchdog.PATIENCE + stuck_pods.START_LIMIT


def job_with(*pods, **fields):
    return job_target(len(pods), workers=Workers().with_pods(pods, 0), **fields)


def starting(name="new", at=START, **fields):
    return PodFacts(name, PodStage.STARTING, created_at=at, bound_at=at, **fields)


def outlived(*, succeeded=True):
    end = ContainerExit(START - 60, "worker", succeeded, "proxy")
    return PodFacts("done", PodStage.RUNNING, START - 100, exit=end)


def warnings_after(loop, seconds, depth=1, in_flight=0):
    loop.step(Reading(depth, loop.now + seconds, loop.now + seconds, in_flight), after=seconds)
    return {each.reason for each in loop.decision.conditions}


def test_a_pod_that_no_scheduler_takes_is_a_stall_until_it_runs():
    loop = Loop(policy_of(), job_with(PodFacts("new", PodStage.UNSCHEDULED)))
    assert [warnings_after(loop, s) for s in (0, LONGEST - 1, 1)] == [set(), set(), {Reason.STALLED}]
    loop.targets = [job_with(replace(BUSY, running_since=loop.now))]
    assert warnings_after(loop, 1) == set()


@pytest.mark.parametrize("launches", [False, True])
def test_a_pod_behind_anothers_gate_is_a_stall_that_names_the_gate(launches):
    workers = Workers(held_since=(START,))
    loop = Loop(policy_of(), job_target(1, workers=workers, job=JobFacts(9, started_at=START)))
    if launches:
        policy = policy_of(target={"kind": "CronJob", "name": "work", "launch": True})
        loop = Loop(policy, Target("work", Template(jobs=(WorkerJob("a", "a"),)), "work", 1, workers))
    assert [warnings_after(loop, s) for s in (0, LONGEST - 1, 1)] == [set(), set(), {Reason.STALLED}]
    assert "scheduling gate" in loop.decision.message


def test_a_slow_starter_has_three_times_its_hint():
    loop = Loop(policy_of(worker={"startup": "20m"}), job_with(starting()))
    assert [warnings_after(loop, s) for s in (0, 3599, 1)] == [set(), set(), {Reason.PODS_NOT_STARTING}]


def test_a_job_at_max_is_not_stalled():
    loop = Loop(policy_of(max=1), job_with(BUSY))
    assert [warnings_after(loop, s, 50) for s in (0, 86400)] == [set(), set()]


def test_a_turn_that_comes_after_a_long_wait_is_a_stall_only_if_no_worker_follows():
    policy, history = policy_of(queue=QUERIES, budget={"name": "pool"}), History()
    accounts, stalls = {"other": Account(BudgetRequest(12, 1, turn=TURN))}, []
    for second in range(0, 200, 5):
        if second == 90:
            accounts["other"] = replace(accounts["other"], request=BudgetRequest(12, 0, turn=TURN))
        now = START + second
        observation = Observation(Reading(50, now, now, 0), (job_target(int(second > 90)),))
        plan = decide(policy, observation, history, now, Ledger(1, accounts))
        history, accounts = plan.history, accounts | plan.accounts
        stalls += [second for each in plan.decisions[0].conditions if each.reason is Reason.STALLED]
    assert stalls[0] == 90 + watchdog.PATIENCE


def test_the_wait_for_a_new_node_is_no_part_of_a_start():
    loop = Loop(policy_of(), job_with(PodFacts("new", PodStage.UNSCHEDULED, unschedulable=True)))
    assert [warnings_after(loop, s) for s in (0, 900)] == [set(), {Reason.UNSCHEDULABLE}]
    loop.targets = [job_with(starting(at=loop.now))]
    assert [warnings_after(loop, s) for s in (0, 200)] == [set(), set()]


def test_a_failing_write_has_the_more_exact_warning():
    target = job_with(PodFacts("new", PodStage.UNSCHEDULED), pending=Pending(is_reported=True))
    loop = Loop(policy_of(), target)
    assert [warnings_after(loop, s) for s in (0, 900)] == [set(), set()]


@pytest.mark.parametrize(("depth", "expected"), [(0, set()), (1, {Reason.SUSPENDED})])
def test_a_suspended_job_is_warned_of_only_while_items_wait(depth, expected):
    loop = Loop(policy_of(), job_target(2, job=JobFacts(9, phase=JobPhase.SUSPENDED)))
    assert [warnings_after(loop, s, depth) for s in (0, watchdog.PATIENCE)] == [set(), expected]


def test_a_refused_pods_item_gets_another_and_a_third_only_much_later():
    loop = Loop(policy_of(queue=QUERIES), job_with(starting(refusal="ProviderFailed")))
    assert (warnings_after(loop, 1), loop.sizes) == ({Reason.PODS_NOT_STARTING}, [1])
    warnings_after(loop, stuck_pods.REPLACE_AFTER)
    assert loop.sizes == [2]

    loop.targets = [
        job_with(*loop.targets[0].workers.pods, starting("next", loop.now, refusal="ProviderFailed"))
    ]
    warnings_after(loop, stuck_pods.LONGEST_REPLACEMENT_PAUSE - 1)
    assert loop.sizes == [2]
    warnings_after(loop, 1)
    assert loop.sizes == [3]


@pytest.mark.parametrize(("most", "size"), [(5, 2), (1, 1)])
def test_a_pod_that_only_a_sidecar_keeps_running_takes_no_item(most, size):
    loop = Loop(policy_of(queue=QUERIES, max=most), job_with(outlived()))
    assert (warnings_after(loop, 0), loop.sizes) == ({Reason.SIDECAR_RUNNING}, [size])
    assert "sidecar proxy" in loop.decision.conditions[0].message


@pytest.mark.parametrize(("succeeded", "expected"), [(True, set()), (False, {Reason.SIDECAR_RUNNING})])
def test_a_helper_may_end_early_in_a_pod_that_holds_an_item(succeeded, expected):
    loop = Loop(policy_of(queue=QUERIES), job_with(outlived(succeeded=succeeded)))
    assert warnings_after(loop, 0, depth=0, in_flight=1) == expected

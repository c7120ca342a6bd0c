"""Pods whose containers cannot run."""

import pytest
from msgspec import convert
from msgspec.structs import replace

from autoscaler import kube
from autoscaler.controller.cluster.pod_record import record_of
from autoscaler.core.demand.capacity import RECOVERED_AFTER
from autoscaler.core.model.observation import Target
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import PodFacts, PodStage, Workers
from tests.support.deciding import REPLICA_SET, START, Loop, job_target, policy_of, running

RUNNING = {"state": {"running": {}}}
UNPULLED = tuple(
    PodFacts(name, PodStage.STARTING, trouble=cause)
    for name, cause in (("a", "ImagePullBackOff"), ("b", "ErrImagePull"))
)


def waiting(reason):
    return {"state": {"waiting": {"reason": reason}}}


def record(*containers, init=(), old=None, now=0):
    status = {"phase": "Running", "containerStatuses": containers, "initContainerStatuses": init}
    pod = {"metadata": {"name": "a", "uid": "a", "resourceVersion": "1"}, "status": status}
    return record_of(convert(pod, kube.Pod), old, now, 0, live=True, labels=False)


@pytest.mark.parametrize(
    "cause", ["ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "RunContainerError"]
)
def test_any_container_can_be_the_cause(cause):
    assert record(waiting(cause)).trouble == cause
    assert record(waiting("PodInitializing"), init=[waiting(cause)]).trouble == cause
    assert record(waiting("ContainerCreating")).trouble is None


def trouble_of(pod, now):
    loop = Loop(policy_of(), job_target(1, workers=Workers().with_pods([pod], 0)), now=now)
    loop.step(0, after=0)
    failing = [each.message for each in loop.decision.conditions if each.reason is Reason.PODS_FAILING]
    return failing[0].partition(" is in ")[2].partition(";")[0] if failing else None


def test_a_crash_loop_is_one_trouble_through_all_its_states():
    exited = {"state": {"terminated": {"exitCode": 1}}, "restartCount": 3}
    pod, seen = None, []
    for now, state in enumerate((waiting("CrashLoopBackOff"), RUNNING, exited, RUNNING)):
        pod = record(state, old=pod, now=now)
        seen.append((trouble_of(pod, now), pod.crashed))
    assert seen == [("CrashLoopBackOff", crashed) for crashed in (True, False, True, False)]
    assert trouble_of(pod, 3 + RECOVERED_AFTER) is None


def test_a_pod_may_be_at_work_beside_a_crashing_sidecar():
    assert not record(RUNNING, waiting("CrashLoopBackOff")).crashed


@pytest.mark.parametrize("kind", ["Job", "Deployment"])
def test_the_reason_names_the_cause_and_not_max(kind):
    workers = Workers(starting=2, pods=UNPULLED)
    target = job_target(2, workers=workers) if kind == "Job" else Target("u", REPLICA_SET, "work", 2, workers)
    loop = Loop(policy_of(kind, max=2), target)
    assert (loop.step(50), loop.decision.reason) == (2, Reason.PODS_FAILING)
    assert [each.message for each in loop.decision.conditions] == [
        "2 of 2 pods cannot run: a is in ImagePullBackOff; read its Events"
    ]


def test_a_job_gets_no_more_pods_only_while_all_fail():
    assert Loop(policy_of(), job_target(2, workers=Workers(starting=2, pods=UNPULLED))).step(50) == 2
    some = replace(running(1), starting=2, pods=UNPULLED)
    assert Loop(policy_of(), job_target(3, workers=some)).step(50) == 51


@pytest.mark.parametrize("by_pod", [None, {"busy": 1}])
def test_mode_idle_removes_a_pod_that_has_crashed(by_pod):
    old = START - 100
    pods = (PodFacts("busy", PodStage.READY, old), PodFacts("down", PodStage.RUNNING, old, crashed=True))
    policy = policy_of(
        "Deployment", queue={"depth": "d", "inFlight": "b"}, scaleDown={"mode": "idle", "stabilize": 0}
    )
    loop = Loop(policy, Target("u", REPLICA_SET, "work", 2, Workers(running_since=(old, old), pods=pods)))
    assert loop.step(Reading(0, START, START, 1, None, by_pod), after=0) == 1
    assert loop.plan.actions[0].idle_pods == ("down",)

"""Which pods mode idle may remove."""

import pytest

from autoscaler.core.model.observation import Target
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import PodFacts, PodStage, Workers
from autoscaler.core.ways.replicas.model import Scale, victims_of
from tests.support.deciding import OUTAGE, REPLICA_SET, START, Loop, job_target, policy_of

OLD = START - 100


def ready(name, since=OLD, owner=""):
    return PodFacts(name, PodStage.READY, since, owner)


def plan_for(kind, pods, busy, *, current=None, first_ordinal=0, **queue):
    """The plan for a target that wants no workers. `busy` is by pod, or a total."""
    running = tuple(pod.running_since for pod in pods if pod.running_since is not None)
    workers = Workers(starting=len(pods) - len(running), running_since=running, pods=tuple(pods))
    policy = policy_of(
        "Deployment",
        queue={"depth": "depth", "inFlight": "busy", **queue},
        goal={"itemsPerWorker": 100},
        scaleDown={"mode": "idle", "stabilize": 0},
    )
    size = current or len(pods)
    loop = Loop(policy, Target("uid", Scale(victims_of(kind), first_ordinal), "work", size, workers))
    by_pod = busy if isinstance(busy, dict) else None
    loop.step(Reading(0, START, START - 10, sum(by_pod.values()) if by_pod else busy, None, by_pod), after=0)
    return loop.plan


def shrink(*args, **fields):
    return plan_for(*args, **fields).decisions[0]


def victims(plan):
    """The size that it writes, and the pods that it marks first."""
    [resize] = plan.actions
    return resize.size, resize.first.pods


def test_the_newest_idle_pods_are_the_victims():
    pods = [ready("a"), ready("b"), ready("c", OLD + 1), ready("d")]
    plan = plan_for("Deployment", pods, {"a": 1, "b": 0, "c": 0, "d": 2})
    assert (*victims(plan), plan.decisions[0].reason) == (2, ("c", "b"), Reason.WORKERS_BUSY)
    assert not plan.is_settled


def test_a_pod_that_started_after_the_scrape_may_be_busy():
    pods = [ready("a"), ready("b"), ready("new", START - 1)]
    assert victims(plan_for("Deployment", pods, {"a": 1, "b": 0, "new": 0})) == (2, ("b",))
    assert shrink("Deployment", pods, 0).desired == 3


def test_a_pod_without_a_series_is_idle_only_if_the_policy_says_so():
    pods = [ready("a"), ready("unlisted")]
    assert shrink("Deployment", pods, {"a": 1}).desired == 2
    assert shrink("Deployment", pods, {"a": 1}, onMissingSeries="zero", heartbeat="up").desired == 1


def test_a_busy_pod_that_is_not_ready_would_go_first_whatever_the_costs():
    pods = [PodFacts("busy", PodStage.RUNNING, OLD), ready("idle"), PodFacts("pending", PodStage.STARTING)]
    plan = plan_for("Deployment", pods, {"busy": 1, "idle": 0})
    assert victims(plan) == (2, ("pending",))


def test_the_exporters_own_pod_label_says_nothing_about_workers():
    pods = [ready("a"), ready("b")]
    assert shrink("Deployment", pods, {"exporter": 1}).desired == 2
    assert shrink("Deployment", pods, {"exporter": 0}).desired == 0


def test_a_rollout_holds_until_all_are_idle():
    pods = [ready("a", owner="1"), ready("b", owner="2")]
    assert shrink("Deployment", pods, {"a": 1, "b": 0}).desired == 2
    assert shrink("Deployment", pods, {"a": 0, "b": 0}).desired == 0


@pytest.mark.parametrize("kind", ["ReplicationController", ""])
def test_other_kinds_shrink_only_when_all_are_idle(kind):
    pods = [ready("a"), ready("b")]
    assert shrink(kind, pods, {"a": 1, "b": 0}).desired == 2
    assert shrink(kind, pods, {"a": 0, "b": 0}).desired == 0


def test_a_stateful_set_keeps_every_ordinal_up_to_the_highest_busy_one():
    pods = [ready(f"work-{ordinal}") for ordinal in (0, 2, 9, 10, 11)]
    busy = {pod.name: int(pod.name == "work-9") for pod in pods}
    plan = plan_for("StatefulSet", pods, busy, current=12)
    assert (plan.actions[0].size, plan.actions[0].idle_pods) == (10, ("work-11", "work-10"))


@pytest.mark.parametrize(("first_ordinal", "size"), [(0, 2), (1, 1)])
def test_a_stateful_sets_ordinals_start_where_its_spec_says(first_ordinal, size):
    pods = [ready(f"work-{ordinal}") for ordinal in (1, 2, 3)]
    busy = {"work-1": 1, "work-2": 0, "work-3": 0}
    assert shrink("StatefulSet", pods, busy, first_ordinal=first_ordinal).desired == size


def test_without_data_even_a_lowered_max_removes_no_running_pod():
    policy = policy_of("Deployment", queue={"depth": "d", "inFlight": "b"}, scaleDown={"mode": "idle"}, max=1)
    workers = Workers(running_since=(OLD, OLD), pods=(ready("a"), ready("b")))
    assert Loop(policy, Target("uid", REPLICA_SET, "work", 2, workers)).step(OUTAGE) == 2


def unscheduled(name):
    return PodFacts(name, PodStage.UNSCHEDULED)


def test_pods_that_are_not_running_go_though_one_figure_covers_all():
    pods = [ready("a"), ready("b"), *map(unscheduled, "cde"), PodFacts("f", PodStage.STARTING)]
    plan = plan_for("Deployment", pods, 2)
    assert victims(plan) == (2, ("c", "d", "e", "f"))
    assert shrink("Deployment", pods[:2], 2, current=6).desired == 2  # The rest were never created.
    assert shrink("Widget", pods, 2).desired == 6  # Its controller may choose any.
    assert shrink("Deployment", [ready("a", owner="old"), *pods[1:]], 2).desired == 6


def test_a_stateful_set_sheds_the_pods_that_are_not_running_from_the_top():
    pods = [ready("work-0"), unscheduled("work-1"), ready("work-2"), unscheduled("work-3")]
    assert shrink("StatefulSet", pods, 2).desired == 3


def test_a_job_sheds_its_unschedulable_pods_once():
    policy = policy_of(
        queue={"depth": "d", "inFlight": "b"}, scaleDown={"mode": "idle", "stabilize": 0}, max=1
    )
    workers = Workers(unscheduled=4, unschedulable=4, running_since=(OLD, OLD))
    loop = Loop(policy, job_target(6, workers=workers))
    assert [loop.step(Reading(0, START, START, 2), after=0) for _ in range(2)] == [2, 2]

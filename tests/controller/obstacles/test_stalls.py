"""Ordinary situations in which work must go on, and no limit may be passed."""

import math

from autoscaler.controller.kinds import template_jobs
from autoscaler.core.demand import capacity
from autoscaler.core.ways.launched import brake
from tests.controller.obstacles.rig import BUDGET, JOB_WAYS, PRIVILEGED
from tests.support import consistently, eventually, job

BRIEF = 0.3


async def test_a_gated_job_that_shrank_past_a_failed_pod_grows_again(rig, api, node):
    queue = rig.queues["gated"] = node.queue(api.namespace, redeliver=False)
    rig.add("gated", spec={"completionMode": "Indexed", "backoffLimitPerIndex": 2}, max=8)
    await rig.start()
    rig.put(math.inf, 8)
    await rig.reaches("in_flight", 8)
    await eventually(lambda: rig.controller.metric("queue_depth"), equals=0)

    first, *others = [item.attempts[0].pod.name for item in node.ledger.items]
    node.fail(first)
    for name in others:
        node.fail(name, exit_code=0)
    await eventually(lambda: api.get("jobs/gated")["status"].get("succeeded"), equals=7)
    await eventually(lambda: rig.controller.metric("desired_workers"), equals=0)
    await eventually(lambda: api.parallelism("gated") < 8)
    queue.put(math.inf, count=500)

    await rig.reaches("in_flight", 8)
    assert node.ledger.peak() == 8


async def test_successful_workers_are_not_braked_by_a_depth_that_stands_still(rig, gauges, monkeypatch):
    monkeypatch.setattr(brake, "BRIEF", 0.4)
    gauges.set("depth", 1000)
    rig.add("launched", queue={"depth": "depth"}, max=3)
    rig.put(1.5, 1000)
    await rig.start()

    rounds = brake.STRIKES + 3
    await eventually(lambda: rig.queues["launched"].finished >= 3 * rounds, timeout=60)
    assert rig.warnings("launched") == {}
    await rig.reaches("in_flight", 3)


async def test_a_mended_template_takes_the_place_of_a_job_whose_pod_is_refused(rig, impatient):
    rig.enforce_pod_security("baseline")
    rig.add("launched", pod_spec=PRIVILEGED, max=1)
    await rig.start()
    rig.put(BRIEF, 2)
    await rig.warns("PodsNotCreated")
    [refused] = rig.launched_jobs()

    rig.edit_template("launched", {"hostNetwork": None})

    await rig.reaches("finished", 2, timeout=20)
    await rig.recovers(2, most=1)
    await eventually(lambda: "Failed" in rig.api.conditions(f"jobs/{refused}"))


async def test_one_job_whose_pod_is_refused_stops_no_healthy_stream(rig, api, impatient):
    rig.enforce_pod_security("baseline")
    rig.add("launched")
    api.create(job("by-hand", labels={"batch-autoscaler/template": "launched"}, pod_spec=PRIVILEGED))
    await rig.start()
    await rig.warns("PodsNotCreated", saying="by-hand")

    rig.put(BRIEF, 7)

    await rig.reaches("finished", 7)
    assert api.parallelism("by-hand") == 1


async def test_only_a_few_jobs_wait_while_their_pods_are_refused(rig, impatient):
    rig.enforce_pod_security("baseline")
    rig.add("launched", pod_spec=PRIVILEGED, max=40)
    await rig.start()
    rig.put(BRIEF, 1)
    await rig.warns("PodsNotCreated")

    rig.put(BRIEF, 40)

    await eventually(lambda: rig.controller.metric("queue_depth"), equals=41)
    await consistently(lambda: len(rig.launched_jobs()) <= 3, duration=2)


async def test_jobs_whose_pods_are_refused_give_their_budget_to_a_higher_priority(rig, impatient):
    rig.set_budget(2)
    rig.enforce_pod_security("baseline")
    rig.add("launched", name="low", pod_spec=PRIVILEGED, budget={"name": BUDGET})
    rig.add("launched", name="high", budget={"name": BUDGET, "priority": 10})
    await rig.start()
    rig.put(math.inf, 2, "low")
    await rig.warns("PodsNotCreated", "low")

    rig.put(math.inf, 2, "high")
    await rig.reaches("in_flight", 2, "high", timeout=20)

    rig.enforce_pod_security("privileged")
    await consistently(rig.node.ledger.peak, equals=2, duration=3)


async def test_a_suspended_job_holds_no_item(rig, api, node):
    node.startup = math.inf
    rig.add("launched", max=2)
    await rig.start()
    rig.put(BRIEF, 1)
    await eventually(lambda: any("hostIP" in pod["status"] for pod in api.pods("launched")))
    [suspended] = rig.launched_jobs()
    node.startup = 0

    api.patch(f"jobs/{suspended}", {"spec": {"suspend": True}})

    await rig.warns("Suspended", saying=suspended)
    await rig.reaches("finished", 1)
    api.delete(f"jobs/{suspended}")
    await rig.recovers(1, most=2)


async def test_jobs_that_wait_to_retry_count_after_the_image_is_edited(rig, api, node):
    rig.set_budget(6)
    rig.add("launched", spec={"backoffLimit": 3}, max=6, budget={"name": BUDGET})
    await rig.start()
    rig.put(math.inf, 20)
    await rig.reaches("in_flight", 6)
    for name in api.pod_names("launched"):
        node.fail(name)
    await eventually(lambda: [each["status"].get("failed") for each in api.list("jobs")], equals=[1] * 6)

    rig.edit_template("launched", {"containers": [{"name": "worker", "image": "worker:2"}]})

    await rig.reaches("in_flight", 6)
    unfinished = [each for each in api.list("jobs") if not each["status"].get("conditions")]
    assert len(unfinished) == 6
    await consistently(node.ledger.peak, equals=6, duration=2)


async def test_deleted_jobs_count_while_their_pods_work_on(rig, api, node, gauges):
    gauges.set("depth", 9)
    queue = {"depth": "depth", "inFlight": "vector(0)"}
    rig.add("launched", pod_spec={"terminationGracePeriodSeconds": 600}, queue=queue, max=2)
    rig.put(math.inf, 9)
    await rig.start()
    await rig.reaches("in_flight", 2)

    for name in rig.launched_jobs():
        api.delete(f"jobs/{name}")
    await eventually(lambda: api.pods("launched"), equals=[])

    await consistently(rig.launched_jobs, equals=[], duration=4)
    for pod in list(node.ledger.pods):
        node.fail(pod.name)
    await eventually(lambda: sum(pod.started is not None for pod in node.ledger.pods), equals=4)
    assert node.ledger.peak() == 2


async def test_waiting_for_a_terminating_pod_is_not_taken_for_a_refusal(rig, api, node, impatient):
    grace = {"terminationGracePeriodSeconds": int(2 * capacity.PATIENCE + 1)}
    rig.add(*JOB_WAYS, spec={"podReplacementPolicy": "Failed"}, pod_spec=grace, max=1)
    await rig.start()
    rig.put(math.inf, 2)
    await rig.reaches("in_flight", 1)
    before = {way: rig.warnings(way) for way in JOB_WAYS}

    for way in JOB_WAYS:
        [name] = api.pod_names(way)
        api.delete(f"pods/{name}")

    await rig.warns("AwaitingTermination", "timed", "gated")
    await eventually(lambda: len(node.ledger.interrupted), equals=3)
    await rig.reaches("in_flight", 1)
    assert [way for way in JOB_WAYS if "PodsNotCreated" in rig.warnings(way).keys() - before[way]] == []
    assert [node.ledger.peak(app=way) for way in JOB_WAYS] == [1, 1, 1]


async def test_finished_jobs_make_room_in_a_quota_on_jobs(rig):
    await rig.set_quota({"count/jobs.batch": "3"})
    rig.add("launched", max=2)
    await rig.start()

    rig.put(BRIEF, 6)

    await rig.recovers(6, most=2)


async def test_only_the_newest_finished_jobs_are_kept(rig, node, monkeypatch):
    monkeypatch.setattr(template_jobs, "MOST_FINISHED", 2)
    rig.add("launched", max=3)
    await rig.start()

    rig.put(BRIEF, 5)

    await rig.reaches("finished", 5)
    await eventually(lambda: len(rig.launched_jobs()), equals=2)
    assert node.ledger.items[-1].attempts[0].pod.labels["job-name"] in rig.launched_jobs()

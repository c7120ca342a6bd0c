"""Every shape of Job gets the right size and a reason. docs/reasons.md explains each reason."""

import asyncio

from autoscaler.core.ways import stuck_drain
from tests.support import consistently, cronjob, eventually, job
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import event_reasons, pods_of, wait_for_calm, wait_for_event

INDEXED = {"completionMode": "Indexed"}
KUEUE_ELASTIC = "kueue.x-k8s.io/elastic-job"
JOB_SET = {
    "apiVersion": "jobset.x-k8s.io/v1alpha2",
    "kind": "JobSet",
    "name": "s",
    "uid": "1",
    "controller": True,
}


def manage(api, name, depth="depth", **fields):
    apply_policy(api, quick_policy(name, depth, **fields), key=f"{name}.yaml")


async def reaches(api, controller, name, size, reason):
    async def state():
        return api.parallelism(name), await controller.reason(name)

    await eventually(state, equals=(size, reason))


async def test_jobs_that_are_capped_or_left_alone(api, gauges, controller):
    gauges.set("depth", 9)
    kueue = {"labels": {"kueue.x-k8s.io/queue-name": "q"}, "completions": 50}
    shapes = {
        "fixed": ({"completions": 4}, 4, "RemainingCompletions"),
        "indexed": ({"completions": 5, **INDEXED}, 5, "RemainingCompletions"),
        "defaults": ({"parallelism": None}, 1, "SingleCompletion"),
        "suspended": ({"completions": 50, "suspend": True}, 1, "Suspended"),
        "managed": ({"completions": 50, "managedBy": "example.com/other"}, 1, "ManagedElsewhere"),
        "kueue": (kueue, 1, "ManagedElsewhere"),
        "kueue-asks": (kueue | {"annotations": {KUEUE_ELASTIC: "true"}}, 1, "ManagedElsewhere"),
        "kueue-elastic": (kueue | {"pod_spec": gated_by(KUEUE_ELASTIC)}, 1, "WaitingForQuota"),
        "jobset": ({"completions": 50}, 1, "ManagedElsewhere"),
    }
    for name, (spec, _, _) in shapes.items():
        manifest = job(name, **spec)
        manifest["metadata"]["ownerReferences"] = [JOB_SET] if name == "jobset" else []
        api.create(manifest)
        manage(api, name)

    for name, (_, size, reason) in shapes.items():
        await reaches(api, controller, name, size, reason)
    assert api.get("jobs/indexed")["spec"]["completions"] == 5
    await wait_for_event(api, "kueue", "ManagedElsewhere")

    api.patch("jobs/suspended", {"spec": {"suspend": False}})
    await reaches(api, controller, "suspended", 9, "ItemsPerWorker")

    api.delete("jobs/fixed")
    api.create(job("fixed", completions=7))
    await reaches(api, controller, "fixed", 7, "RemainingCompletions")
    await eventually(lambda: controller.metric("changes_total", target_name="fixed"), equals=1)


async def test_the_cap_is_followed_without_events_to_a_finish_with_a_backlog(
    api, manual_node, gauges, controller
):
    gauges.set("depth", 9)
    api.create(job("work", parallelism=5, completions=5, backoffLimitPerIndex=0, **INDEXED))
    manage(api, "work")
    names = await pods_of(api, "work", 5)
    manual_node.ready(*names)

    manual_node.fail(*names[:2])
    manual_node.finish(names[2])
    await reaches(api, controller, "work", 2, "RemainingCompletions")
    assert await controller.metric("remaining_completions") == 2
    assert api.pod_names("work") == names[3:]

    manual_node.finish(*names[3:])
    await eventually(lambda: controller.reason("work"), equals="Finished")
    # Events are sent in order, so any of a shrink would be here by now.
    await wait_for_event(api, "work", "FinishedWithBacklog")
    assert not {"ScaledDown", "WorkInterrupted"} & event_reasons(api, "work")


async def test_a_finishing_job_is_left_alone(api, manual_node, gauges, controller):
    manual_node.hold_deletions = True
    gauges.set("depth", 2)
    api.create(job("work", parallelism=2, completions=9, backoffLimit=0))
    manage(api, "work")
    names = await pods_of(api, "work", 2)
    manual_node.ready(*names)
    manual_node.fail(names[0])
    await reaches(api, controller, "work", 2, "Finishing")

    gauges.set("depth", 8)

    await eventually(lambda: controller.metric("queue_depth"), equals=8)
    assert not controller.logs("scaled")
    assert await controller.metric("removed_pods_total") == 0


async def test_a_work_queue_job_grows_sticks_in_its_drain_and_is_sealed(
    api, manual_node, gauges, controller, monkeypatch
):
    monkeypatch.setattr(stuck_drain, "STUCK_ON_EMPTY_AFTER", 1.5)
    gauges.set("depth", 3)
    gauges.set("busy", 0)
    api.create(job("work"))
    manage(api, "work", queue={"inFlight": "busy"})
    names = await pods_of(api, "work", 3)
    manual_node.ready(*names)

    gauges.set("depth", 0)
    await reaches(api, controller, "work", 3, "DrainStuck")
    await wait_for_event(api, "work", "DrainStuck")

    manual_node.finish(names[0])
    await reaches(api, controller, "work", 3, "Sealed")
    gauges.set("depth", 10)
    await wait_for_event(api, "work", "SealedWithBacklog")
    assert (api.parallelism("work"), api.pod_names("work")) == (3, names[1:])


async def test_an_elastic_job_moves_its_completions_and_is_never_completed_by_us(
    api, manual_node, gauges, controller
):
    gauges.set("depth", 4)
    api.create(job("work", parallelism=2, completions=2, **INDEXED))
    api.create(job("plain", parallelism=2, completions=9))
    for name in ("work", "plain"):
        manage(api, name, target={"kind": "Job", "name": name, "elastic": True}, mode="immediate", min=1)
    names = await pods_of(api, "work", 4)
    assert api.get("jobs/work")["spec"]["completions"] == 4
    await reaches(api, controller, "plain", 2, "NotElastic")
    manual_node.finish(names[0])
    await eventually(lambda: api.get("jobs/work")["status"].get("succeeded"), equals=1)

    gauges.set("depth", 0)

    await reaches(api, controller, "work", 2, "ElasticFloor")
    assert await pods_of(api, "work", 1) == names[1:2]
    assert not api.conditions("jobs/work")


async def test_the_jobs_of_cron_jobs_are_found_by_name_and_by_selector(api, gauges, controller):
    gauges.set("depth", 0)
    owners = {
        name: api.create(cronjob(name, labels={"team": name}))["metadata"]
        for name in ("named", "selected", "other")
    }
    for name, owner in owners.items():
        run = job(f"{name}-1", parallelism=2, completions=50)
        reference = {"apiVersion": "batch/v1", "kind": "CronJob", "name": name, "uid": owner["uid"]}
        run["metadata"]["ownerReferences"] = [reference | {"controller": True}]
        api.create(run)
    manage(api, "named", kind="CronJob")
    manage(api, "selected", target={"kind": "CronJob", "selector": "team=selected"})

    for name in ("named-1", "selected-1"):
        await reaches(api, controller, name, 1, "AtMin")  # At 0 it would block the next run for ever.
    gauges.set("depth", 5)
    for name in ("named-1", "selected-1"):
        await reaches(api, controller, name, 5, "ItemsPerWorker")
    assert api.parallelism("other-1") == 2

    api.patch("cronjobs/other", {"metadata": {"labels": {"team": "selected"}}})
    await eventually(lambda: controller.target("other-1"))


async def test_jobs_on_one_queue_divide_its_demand(api, gauges, controller):
    def sizes():
        return [api.parallelism(name) for name in ("a", "b", "short")]

    gauges.set("depth", 12)
    for name, completions in (("a", 50), ("b", 50), ("short", 2)):
        api.create(job(name, parallelism=0, completions=completions, labels={"queue": "q"}))
    manage(api, "all", target={"kind": "Job", "selector": "queue=q"})

    await eventually(sizes, equals=[5, 5, 2])
    await reaches(api, controller, "a", 5, "SharedQueue")

    api.patch("jobs/b", {"spec": {"suspend": True}})
    await eventually(sizes, equals=[10, 5, 2])


async def test_many_finished_jobs_on_a_queue_leave_its_demand_to_the_one_that_runs(api, gauges, controller):
    async def warnings():
        return [
            each["reason"]
            for target in (await controller.status())["targets"]
            for each in target["conditions"]
        ]

    gauges.set("depth", 3)
    old = [f"old-{number}" for number in range(25)]
    for name in old:
        api.create(job(name, completions=0, labels={"queue": "q"}))
    await eventually(lambda: all("Complete" in api.conditions(f"jobs/{name}") for name in old))
    manage(api, "all", target={"kind": "Job", "selector": "queue=q"})
    await eventually(warnings, equals=["FinishedWithBacklog"])

    api.create(job("new", parallelism=0, completions=50, labels={"queue": "q"}))

    await reaches(api, controller, "new", 3, "ItemsPerWorker")
    await eventually(warnings, equals=[])

    api.delete("jobs/new")
    await eventually(warnings, equals=["FinishedWithBacklog"])


async def test_a_job_with_a_manual_selector_keeps_its_started_pods(api, manual_node, gauges, controller):
    gauges.set("depth", 0)
    selector = {"matchLabels": {"app": "work"}}
    api.create(job("work", parallelism=3, completions=50, manualSelector=True, selector=selector))
    _unscheduled, *started = await pods_of(api, "work", 3)
    assert not any("job-name" in pod["metadata"]["labels"] for pod in api.pods("work"))
    manual_node.ready(*started)

    manage(api, "work")

    await reaches(api, controller, "work", 2, "Draining")
    assert await pods_of(api, "work", 2) == started


async def test_capacity_that_does_not_arrive_is_reported_and_not_wound_up(
    api, manual_node, gauges, controller
):
    manual_node.hold_deletions = True
    gauges.set("depth", 2)
    scope = {"hard": {"pods": "1"}, "scopes": ["Terminating"]}  # Only pods with a deadline.
    api.post("resourcequotas", {"metadata": {"name": "q"}, "spec": scope})
    await eventually(lambda: api.get("resourcequotas/q")["status"].get("used"))
    specs = {
        "quota": {"pod_spec": {"activeDeadlineSeconds": 3600}},
        "unschedulable": {},
        "failing": {},
        "replacing": {"podReplacementPolicy": "Failed"},
    }
    for name, spec in specs.items():
        api.create(job(name, parallelism=2, completions=50, **spec))
        manage(api, name)
    manual_node.refuse(*await pods_of(api, "unschedulable", 2))
    manual_node.ready(*(replacing := await pods_of(api, "replacing", 2)))
    api.delete(f"pods/{replacing[0]}")
    manual_node.fail(*await pods_of(api, "failing", 2))  # Two failures make a back-off of 20 s.

    await reaches(api, controller, "failing", 2, "FailureBackoff")
    await reaches(api, controller, "quota", 2, "PodsNotCreated")
    await reaches(api, controller, "unschedulable", 2, "Unschedulable")
    await reaches(api, controller, "replacing", 2, "AwaitingTermination")
    await wait_for_event(api, "quota", "PodsNotCreated")

    gauges.set("depth", 6)
    await eventually(lambda: api.parallelism("unschedulable"), equals=6)  # Pending pods bring nodes.
    await consistently(lambda: [api.parallelism(name) for name in ("quota", "replacing")], equals=[2, 2])

    manual_node.finish(replacing[0])
    await eventually(lambda: api.parallelism("replacing"), equals=6)


async def test_no_pod_is_started_for_an_item_that_a_slow_scrape_still_shows(
    api, manual_node, gauges, controller
):
    async def finish(names):
        def succeeded():
            return api.get("jobs/work")["status"].get("succeeded", 0)

        before = succeeded()
        manual_node.ready(*names)
        await wait_for_calm(api, "work", names)
        await asyncio.to_thread(manual_node.finish, *names)
        await eventually(succeeded, equals=before + len(names))

    # The reading is from before any pod started, and never catches up.
    gauges.set("depth", 5)
    gauges.set("busy", 0)
    slow = {"queue": {"inFlight": "busy", "lag": "10m"}, "scaleDown": {"stabilize": "5m"}}
    api.create(job("work", parallelism=2, completions=50))
    manage(api, "work", max=2, **slow)
    await eventually(lambda: controller.reason("work"), equals="AtMax")
    await finish(await pods_of(api, "work", 2))

    manage(api, "work", **slow)
    await reaches(api, controller, "work", 3, "ItemsTaken")

    # A stalled machine may miss a step, and then there are pods to finish again.
    for _ in range(15):
        await finish(await pods_of(api, "work", api.parallelism("work")))
        if api.parallelism("work") == 0:
            break
    await reaches(api, controller, "work", 0, "ItemsTaken")
    assert not api.pods("work")

"""From a queue in Prometheus to a resized target."""

import signal

import jsonschema
import pytest

from autoscaler.telemetry.status import status_schema
from tests.support import consistently, deployment, eventually, job, statefulset
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy


async def test_a_job_grows_works_off_its_queue_and_completes(api, node, queue, controller):
    """It needs the gate: such short items can lose the timed drain's first race, and a completion with it."""
    node.run({"app": "work"}, queue, one_item=True)
    api.create(job("work", parallelism=0, completions=30, pod_spec=gated_by()))
    apply_policy(
        api, quick_policy("work", queue.depth_query, queue={"inFlight": queue.in_flight_query}, max=8)
    )
    await eventually(lambda: controller.reason("work"), equals="Parked")

    queue.put(0.5, count=30)

    await eventually(lambda: "Complete" in api.conditions("jobs/work"), timeout=90)
    assert max(entry["to"] for entry in controller.logs("scaled")) == 8
    assert len(node.ledger.finished) == 30
    assert not node.ledger.disturbed
    await eventually(lambda: controller.reason("work"), equals="Finished")


async def test_one_change_is_one_write_one_event_and_one_log_line(api, gauges, controller):
    gauges.set("depth", 42)
    await gauges.visible()
    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth", goal={"itemsPerWorker": 10}))

    await eventually(lambda: api.parallelism("work"), equals=5)
    await consistently(lambda: api.get("jobs/work")["metadata"]["generation"], equals=2, duration=2.5)

    [line] = controller.logs("scaled")
    assert (line["from"], line["to"], line["depth"], line["reason"]) == (1, 5, 42, "ItemsPerWorker")
    [event] = await eventually(lambda: [e for e in api.events("work") if e["reason"] == "ScaledUp"])
    assert "parallelism 1 -> 5" in event["message"]
    assert "batch-autoscaler" in {f["manager"] for f in api.get("jobs/work")["metadata"]["managedFields"]}
    labels = {"target_kind": "Job", "target_name": "work", "policy": "scaling/policy"}
    for name, value in {"queue_depth": 42, "desired_workers": 5, "remaining_completions": 100}.items():
        assert await controller.metric(name, **labels) == value
    assert await controller.metric("changes_total", direction="up", **labels) == 1
    assert await controller.metric("reason", reason="ItemsPerWorker", **labels) == 1
    await eventually(lambda: controller.metric("current_workers", **labels), equals=5)
    assert await controller.metric("ready_workers", **labels) == 0


async def test_status_follows_its_schema_and_series_vanish_with_their_target(api, gauges, controller):
    gauges.set("depth", 50)
    await gauges.visible()
    api.create(job("work", completions=7))
    apply_policy(api, quick_policy("work", "depth"))
    await eventually(lambda: api.parallelism("work"), equals=7)
    await eventually(lambda: controller.metric("changes_total"), equals=1)

    status = await controller.status(name="work")
    jsonschema.validate(status, status_schema())
    [change] = [decision for decision in status["targets"][0]["decisions"] if decision["applied"]]
    stages = {stage["stage"]: stage["workers"] for stage in change["stages"]}
    assert (stages["goal"], stages["tolerance"], stages["bounds"], stages["cap"]) == (50, 50, 20, 7)

    api.delete("jobs/work")
    await eventually(lambda: controller.metric("desired_workers"), equals=None)


@pytest.mark.parametrize(("build", "plural"), [(deployment, "deployments"), (statefulset, "statefulsets")])
async def test_other_kinds_are_scaled_through_their_scale(api, node, gauges, controller, build, plural):
    gauges.set("depth", 4)
    api.create(build("work"))
    apply_policy(api, quick_policy("work", "depth", kind=plural, mode="immediate"))
    await eventually(lambda: controller.metric("ready_workers"), equals=4)

    gauges.set("depth", 0)

    await eventually(lambda: api.get(f"{plural}/work")["spec"]["replicas"], equals=0)
    await eventually(lambda: controller.metric("interrupted_pods_total"), equals=4)
    assert not controller.logs("work interrupted")


BAD_ANSWERS = {
    "absent_metric": "NoSeries",
    "depth * NaN": "InvalidValue",
    "(depth + 1) / 0": "InvalidValue",
    "depth - 1": "InvalidValue",
    "shard": "TooManySeries",
    "no_such_function(depth)": "QueryRejected",
}


async def test_a_bad_answer_holds_its_target_and_no_other(api, gauges, controller):
    gauges.set("depth", 0)
    gauges.set("shard", 0, shard="a")
    gauges.set("shard", 0, shard="b")
    await gauges.visible()
    for number, query in enumerate([*BAD_ANSWERS, "depth"]):
        api.create(job(f"work-{number}", parallelism=2, completions=100))
        apply_policy(api, quick_policy(f"work-{number}", query), key=f"{number}.yaml")

    await eventually(lambda: api.parallelism(f"work-{len(BAD_ANSWERS)}"), equals=0)

    for number, reason in enumerate(BAD_ANSWERS.values()):
        name = f"work-{number}"
        await eventually(lambda name=name: controller.reason(name), equals=reason)
        assert api.parallelism(name) == 2
        assert await controller.metric("queue_depth", target_name=name) is None
        assert await controller.metric("data_missing", target_name=name) == 1


async def test_one_query_feeds_many_targets(api, gauges, controller):
    gauges.set("depth", 3, queue="a")
    gauges.set("depth", 5, queue="b")
    gauges.set("exporter_up", 1)
    await gauges.visible()
    for name in "abc":
        api.create(job(f"work-{name}", parallelism=2, completions=100, labels={"team": "x", "reads": name}))
    api.create(job("unlabelled", parallelism=2, completions=100, labels={"team": "x"}))
    queue = {"seriesLabel": "queue", "targetLabel": "reads"}
    policy = quick_policy("", "depth", queue=queue, target={"kind": "Job", "selector": "team=x"})
    apply_policy(api, policy)

    await eventually(lambda: [api.parallelism(f"work-{name}") for name in "abc"], equals=[3, 5, 2])
    assert await controller.reason("work-c") == "NoSeries"
    assert await controller.reason("unlabelled") == "TargetLabelMissing"

    policy["queue"] |= {"onMissingSeries": "zero", "heartbeat": "exporter_up"}
    apply_policy(api, policy)
    await eventually(lambda: api.parallelism("work-c"), equals=0)

    gauges.set("exporter_up", 0)
    await eventually(lambda: controller.reason("work-a"), equals="HeartbeatDown")
    gauges.remove("depth")
    await gauges.visible()
    await consistently(lambda: api.parallelism("work-a"), equals=3, duration=1.5)


async def test_pinned_and_paused(api, gauges, controller):
    def annotate(**values):
        annotations = {f"batch-autoscaler/{key}": value for key, value in values.items()}
        api.patch("jobs/work", {"metadata": {"annotations": annotations}})

    gauges.set("depth", 2)
    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth", max=4))
    await eventually(lambda: api.parallelism("work"), equals=2)

    annotate(pinned="6")
    await eventually(lambda: api.parallelism("work"), equals=6)

    annotate(pinned="six")
    await eventually(lambda: controller.reason("work"), equals="InvalidAnnotation")
    annotate(pinned=None, paused="true")
    await eventually(lambda: controller.reason("work"), equals="Paused")
    assert api.parallelism("work") == 6

    annotate(paused=None)
    await eventually(lambda: api.parallelism("work"), equals=2)


@pytest.mark.parametrize("by_flag", [True, False])
async def test_a_dry_run_reports_and_changes_nothing(api, gauges, controllers, by_flag):
    gauges.set("depth", 9)
    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth", dryRun=not by_flag))
    controller = await controllers.start(dry_run=by_flag)

    await eventually(lambda: controller.metric("desired_workers"), equals=9)

    await eventually(lambda: any(event["reason"] == "DryRun" for event in api.events("work")))
    await consistently(lambda: len(controller.logs("would scale")), equals=1, duration=1.5)
    assert api.get("jobs/work")["metadata"]["generation"] == 1


async def test_the_command_reads_variables_serves_probes_and_ends_on_sigterm(api, gauges, controllers):
    gauges.set("depth", 3)
    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth"))
    running = await controllers.spawn(env={"BATCH_AUTOSCALER_DRY_RUN": "true"})

    await eventually(lambda: running.logs("would scale"))
    assert [(await running.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 200]

    running.process.send_signal(signal.SIGTERM)
    await eventually(lambda: running.process.poll(), equals=0)
    assert running.logs()[-1]["event"] == "stopped"

"""ScaledJobs, ScaledObjects and HPAs keep their meaning, and what changes is said."""

import json
from pathlib import Path

import pytest

from tests.cli.importing.originals import (
    cron,
    external,
    hpa,
    imported,
    prometheus,
    scaled_job,
    scaled_object,
    trigger,
)
from tests.core.launch.stream import Stream
from tests.support import eventually

SAMPLE = (Path(__file__).parent / "keda.yaml").read_text()


def test_a_scaled_job_becomes_a_suspended_cron_job_and_a_policy():
    result = imported(SAMPLE)
    policy, cron_job = result.policy, result.cron_job
    assert (policy.target.kind, policy.target.name, policy.target.launch) == ("CronJob", "render", True)
    assert (policy.spare, policy.min, policy.max, policy.interval) == (2, None, 50, 10)
    assert cron_job["metadata"] == {"name": "render", "namespace": "media", "labels": {"team": "video"}}
    assert cron_job["spec"]["suspend"] is True
    container = {
        "name": "worker",
        "image": "example.com/render:1.4",
        "env": [{"name": "THREADS", "value": "4"}],
    }
    assert cron_job["spec"]["jobTemplate"] == {
        "metadata": {"labels": {"team": "video"}},
        "spec": {
            "backoffLimit": 2,
            "template": {"spec": {"containers": [container], "restartPolicy": "OnFailure"}},
        },
    }
    assert "rbac.createJobs" in result.notes
    assert "unknown" not in result.notes


async def test_the_output_is_applied_and_launches_jobs(api, chart_account, gauges, controllers):
    chart_account.allow_launching(api)
    gauges.set("depth", 3)
    original = scaled_job(
        prometheus("depth", threshold="1"), minReplicaCount=1, pollingInterval=1, metadata={"name": "a" * 63}
    )
    for manifest in imported(original).manifests:
        api.create(manifest)
    await controllers.start()
    await eventually(lambda: len(api.list("jobs")), equals=4)


@pytest.mark.parametrize(("strategy", "jobs"), [("default", 3), ("accurate", 5), ("eager", 5)])
def test_a_strategy_says_whether_a_query_counts_the_running_jobs_items(strategy, jobs):
    """Three Jobs run, and the query then gives 2."""
    stream = Stream(duration=600)
    stream.policy = imported(
        scaled_job(prometheus(threshold="1"), scalingStrategy={"strategy": strategy})
    ).policy
    if stream.policy.queue.in_flight == "vector(0)":  # The stream evaluates no query.
        stream.policy = stream.policy.model_copy(
            update={"queue": stream.policy.queue.model_copy(update={"in_flight": 0})}
        )
    assert len(stream.put(3).run(40).put(2).run(40).launches) == jobs


def test_a_scaled_jobs_minimum_is_on_top_of_its_windows_and_within_its_maximum():
    policy = imported(scaled_job(cron("0 1 * * *", "0 2 * * *", 3), minReplicaCount=2)).policy
    assert (policy.spare, policy.schedule[0].min, policy.max) == (2, 5, 102)
    assert imported(scaled_job(minReplicaCount=9, maxReplicaCount=4)).policy.spare == 4


@pytest.mark.parametrize(
    ("given", "combine"), [(None, "max"), ("sum", "sum"), ("avg", "max"), ("min", "max")]
)
def test_several_triggers(given, combine):
    result = imported(
        scaled_job(prometheus(), prometheus("b"), scalingStrategy={"multipleScalersCalculation": given})
    )
    assert result.policy.combine == combine
    assert [queue.name for queue in result.policy.queues] == ["prometheus", "prometheus-2"]
    assert ("multipleScalersCalculation" in result.notes) == (given is not None)


def test_a_job_of_several_pods_becomes_as_many_jobs():
    result = imported(
        scaled_job(prometheus(threshold="8"), job={"parallelism": 4, "completions": 4}, maxReplicaCount=5)
    )
    assert (result.policy.max, result.policy.goal.items_per_worker) == (20, 2)
    assert list(result.cron_job["spec"]["jobTemplate"]["spec"]) == ["template"]
    indexed = {"parallelism": 4, "completions": 4, "completionMode": "Indexed"}
    result = imported(scaled_job(job=indexed), code=1)
    assert "exactly one pod" in result.notes
    assert (result.policy.dry_run, result.cron_job["spec"]["jobTemplate"]["spec"]["completions"]) == (True, 4)


def test_long_names_stay_apart():
    result = imported(*(scaled_job(metadata={"name": "a" * 60 + end}) for end in "xy"))
    names = [each["metadata"]["name"] for each in result.manifests if each["kind"] == "CronJob"]
    assert [len(name) for name in set(names)] == [52, 52]
    assert [policy.target.name for policy in result.policies] == names


def paused(key, value):
    return {"namespace": "media", "annotations": {f"autoscaling.keda.sh/{key}": value}}


def test_what_was_paused_does_not_start():
    cron_job = imported(scaled_job(metadata=paused("paused", True))).cron_job
    assert cron_job["metadata"]["annotations"] == {"batch-autoscaler/paused": "true"}
    assert "metadata" not in cron_job["spec"]["jobTemplate"]
    for key, value, ours in (
        ("paused", "true", "paused=true"),
        ("paused-scale-in", "true", "paused=down"),
        ("paused-scale-out", "yes please", "paused=up"),
        ("paused-replicas", "0", "pinned=0"),
        ("paused-replicas", "", "paused=true"),
    ):
        result = imported(scaled_object(metadata=paused(key, value)))
        assert result.policy.dry_run
        assert f"kubectl annotate -n media deployment/work batch-autoscaler/{ours}" in result.notes
    assert not imported(scaled_object(metadata=paused("paused", "false"))).policy.dry_run


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, (0, 100, 15, 300)),
        ({"cooldownPeriod": 900, "pollingInterval": 5}, (0, 100, 5, 900)),
        ({"cooldownPeriod": 900, "minReplicaCount": 1}, (1, 100, 15, 300)),
        ({"idleReplicaCount": 0, "minReplicaCount": 3, "maxReplicaCount": 9}, (0, 9, 15, 300)),
    ],
)
def test_a_scaled_objects_bounds_and_times(spec, expected):
    policy = imported(scaled_object(**spec)).policy
    assert (policy.min, policy.max, policy.interval, policy.scale_down.stabilize) == expected
    assert policy.mode == "immediate"


@pytest.mark.parametrize(
    ("behavior", "expected", "changed"),
    [
        (None, (45, 6), True),
        ("currentReplicasIfHigher", (45, 6), False),
        ("currentReplicas", None, False),
        ("currentReplicasIfLower", None, True),
    ],
)
def test_fallback(behavior, expected, changed):
    result = imported(
        scaled_object(
            prometheus(ignoreNullValues="false"),
            pollingInterval=20,
            fallback={"failureThreshold": 3, "replicas": 6, "behavior": behavior},
        )
    )
    fallback = result.policy.fallback
    assert (fallback and (fallback.after, fallback.workers), "spec.fallback" in result.notes) == (
        expected,
        changed,
    )


@pytest.mark.parametrize(
    ("direction", "select", "steps", "limit"),
    [
        ("scaleUp", "Max", [("Pods", 4, 15), ("Percent", 100, 15)], None),
        ("scaleDown", "Max", [("Percent", 100, 15)], None),
        ("scaleUp", None, [("Pods", 2, 30)], "4"),
        ("scaleUp", None, [("Percent", 100, 30)], "300%"),
        ("scaleDown", None, [("Percent", 50, 30)], "75%"),
        ("scaleDown", None, [("Pods", 1, 600)], "1"),
        ("scaleDown", "Min", [("Percent", 10, 60), ("Pods", 5, 60)], "10%"),
        ("scaleDown", "Max", [("Percent", 10, 60), ("Pods", 5, 60)], "5"),
    ],
)
def test_behavior(direction, select, steps, limit):
    policies = [{"type": kind, "value": value, "periodSeconds": period} for kind, value, period in steps]
    behavior = {direction: {"selectPolicy": select, "policies": policies, "stabilizationWindowSeconds": 45}}
    for original in (
        hpa(behavior=behavior),
        scaled_object(
            minReplicaCount=1,
            maxReplicaCount=20,
            advanced={"horizontalPodAutoscalerConfig": {"behavior": behavior}},
        ),
    ):
        policy = imported(original).policy
        rules = policy.scale_up if direction == "scaleUp" else policy.scale_down
        assert (rules.stabilize, rules.max_per_minute and str(rules.max_per_minute)) == (45, limit)


def test_an_hpas_metrics():
    selector = {
        "matchLabels": {"queue": "a"},
        "matchExpressions": [{"key": "env", "operator": "In", "values": ["x", "y"]}],
    }
    average = {"type": "AverageValue", "averageValue": "2k"}
    described = {"apiVersion": "v1", "kind": "Service", "name": "broker"}
    policy = imported(
        hpa(
            external("waiting", selector, type="AverageValue", averageValue="500m"),
            {
                "type": "Object",
                "object": {"describedObject": described, "metric": {"name": "held"}, "target": average},
            },
            {"type": "Pods", "pods": {"metric": {"name": "busy"}, "target": average}},
            metadata={"namespace": "media"},
        )
    ).policy
    assert [(queue.depth, queue.goal.items_per_worker) for queue in policy.queues] == [
        ('sum(waiting{queue="a",env=~"x|y"})', 0.5),
        ('sum(held{namespace="media",service="broker"})', 2000),
        ('sum(busy{namespace="media",pod=~"work-[a-z0-9]+-[a-z0-9]+"})', 2000),
    ]
    assert (policy.min, policy.max, policy.combine, policy.interval, policy.dry_run) == (
        1,
        20,
        "max",
        15,
        False,
    )


def test_version_1_keeps_its_metrics_in_annotations():
    metric = {
        "metricName": "waiting",
        "metricSelector": {"matchLabels": {"q": "a"}},
        "targetAverageValue": "30",
    }
    behavior = {"ScaleUp": None, "ScaleDown": {"StabilizationWindowSeconds": 90, "SelectPolicy": "Max"}}
    annotations = {
        "autoscaling.alpha.kubernetes.io/metrics": json.dumps([{"type": "External", "external": metric}]),
        "autoscaling.alpha.kubernetes.io/behavior": json.dumps(behavior),
        "autoscaling.alpha.kubernetes.io/conditions": "[]",
    }
    result = imported(
        hpa(metrics=None, metadata={"annotations": annotations}) | {"apiVersion": "autoscaling/v1"}
    )
    assert (result.policy.queue.depth, result.policy.scale_down.stabilize) == ('sum(waiting{q="a"})', 90)
    assert "alpha" not in result.out + result.notes


@pytest.mark.parametrize(
    ("original", "why"),
    [
        (hpa(metrics=None, targetCPUUtilizationPercentage=60), "no queue"),
        (hpa({"type": "Resource", "resource": {"name": "cpu"}}), "no queue"),
        (scaled_object(triggers=None), "kustomize build"),
        (scaled_object(minReplicaCount=5, maxReplicaCount=2), "above max"),
        (scaled_object(cron("0 6 * * *", "0 6 * * *", 2)), "never close"),
        (scaled_object(*[prometheus()] * 21), "queues"),
        (scaled_job(maxReplicaCount="many"), "spec.maxReplicaCount"),
        (scaled_object(trigger("cpu", {"metricType": "Utilization"}, value="60")), "no queue"),
    ],
)
def test_what_cannot_be_imported_says_why_and_stops_nothing_else(original, why):
    result = imported(original, scaled_object(metadata={"name": "b"}, scaleTargetRef={"name": "b"}), code=1)
    assert why in result.notes
    assert [each["metadata"]["name"] for each in result.manifests] == ["b-scaling"]


def test_an_hpa_that_keda_made_gives_way_to_its_scaled_object():
    made = hpa(
        metadata={"name": "keda-hpa-work", "ownerReferences": [{"kind": "ScaledObject", "name": "work"}]}
    )
    assert imported(made, scaled_object()).policies == imported(scaled_object()).policies
    assert "import that in its place" in imported(made, code=1).notes


def test_one_target_gets_one_policy():
    assert len(imported(scaled_job(), scaled_job()).manifests) == 2
    assert "also scales Deployment work" in imported(scaled_object(), hpa(), code=1).notes
    names = [each["metadata"]["name"] for each in imported(scaled_job(), scaled_object()).manifests]
    assert names == ["work", "work-scaling", "work-scaledobject-scaling"]


def test_an_hpa_as_the_api_server_returns_it_in_each_version(api):
    about = {"apiVersion": "v1", "kind": "Service", "name": "broker"}
    average = {"type": "AverageValue", "averageValue": "2500m"}
    original = hpa(
        external(selector={"matchLabels": {"queue": "a"}}),
        {
            "type": "Object",
            "object": {"describedObject": about, "metric": {"name": "held"}, "target": average},
        },
        {"type": "Pods", "pods": {"metric": {"name": "busy"}, "target": average}},
        behavior={"scaleDown": {"policies": [{"type": "Pods", "value": 2, "periodSeconds": 60}]}},
        metadata={"namespace": api.namespace},
    )
    api.create(original)
    for version in ("v1", "v2"):
        listed = api.get(f"/apis/autoscaling/{version}/namespaces/{api.namespace}/horizontalpodautoscalers")
        result = imported(json.dumps(listed))
        assert result.policies == imported(original).policies
        assert "unknown" not in result.notes

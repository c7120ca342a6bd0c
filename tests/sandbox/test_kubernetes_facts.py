"""The behaviour of Kubernetes that the autoscaler relies on. Run these first on a new Kubernetes version."""

import asyncio
import time

import pytest

from tests.rigs import Sandbox
from tests.support import Api, ApiError, consistently, deployment, eventually, job

# The Job controller acts on pod events in batches, a second after the first.
BATCH = 1.0


def resize(api, parallelism, **spec):
    return api.patch("jobs/j", {"spec": {"parallelism": parallelism, **spec}})


def status(api):
    return api.get("jobs/j")["status"]


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **options)
    return caught.value


async def pods(api, count):
    """The names of the Job's pods, once there are that many. Those of an Indexed Job sort by index."""
    [names] = await eventually(lambda: len(names := api.pod_names("j")) == count and [names])
    return names


async def start(api, parallelism, **spec):
    api.create(job("j", parallelism=parallelism, **spec))
    return await pods(api, parallelism)


async def stays_at(api, names):
    await consistently(lambda: api.pod_names("j"), equals=names, duration=BATCH * 1.2)


def test_a_job_has_no_scale(api):
    api.create(job("j", parallelism=0))
    assert refusal(api.get, "jobs/j/scale").status == 404


async def test_the_hpa_cannot_scale_a_job():
    flags = ["--horizontal-pod-autoscaler-sync-period=1s"]
    sandbox = Sandbox(
        controllers=["horizontalpodautoscaling"], controller_manager_flags=flags, prometheus=False
    )
    with sandbox, Api(sandbox) as api:
        api.create(job("j"))
        target = {"apiVersion": "batch/v1", "kind": "Job", "name": "j"}
        spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3}
        api.post("horizontalpodautoscalers", {"metadata": {"name": "h"}, "spec": spec})
        conditions = await eventually(
            lambda: api.get("horizontalpodautoscalers/h")["status"].get("conditions")
        )
        assert [(each["status"], each["reason"]) for each in conditions] == [("False", "FailedGetScale")]
        assert api.parallelism("j") == 1


async def test_a_job_runs_no_more_pods_than_remain(api):
    api.create(job("j", parallelism=5, completions=2))
    await eventually(lambda: status(api).get("active"), equals=2)
    assert (api.parallelism("j"), len(api.pods("j"))) == (5, 2)


async def test_lowering_parallelism_deletes_the_least_advanced_pod_whatever_its_cost(api, manual_node):
    names = await start(api, 5, completions=9)
    unscheduled, pending, unready, newer, older = names
    manual_node.bind(pending)
    manual_node.ready(unready, newer, older)
    for name, ready, since in ((unready, "False", "2001"), (newer, "True", "2003"), (older, "True", "2002")):
        condition = {"type": "Ready", "status": ready, "lastTransitionTime": f"{since}-01-01T00:00:00Z"}
        api.patch(f"pods/{name}/status", {"status": {"conditions": [condition]}})
    # A ReplicaSet would delete this one before the other Ready pod.
    api.patch(
        f"pods/{older}", {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-9"}}}
    )
    await eventually(lambda: status(api).get("ready"), equals=2)

    for victim in (unscheduled, pending, unready, newer):
        names.remove(victim)
        resize(api, len(names))
        assert await pods(api, len(names)) == names


async def test_a_removed_pod_is_not_counted_even_if_it_exits_0(api, manual_node):
    manual_node.hold_deletions = True
    [name] = await start(api, 1, completions=1)
    manual_node.ready(name)
    resize(api, 0)
    await pods(api, 0)
    manual_node.finish(name)
    assert api.get(f"pods/{name}")["status"]["phase"] == "Succeeded"
    await eventually(lambda: status(api).get("terminating"), equals=0)

    resize(api, 1)
    await eventually(lambda: status(api).get("active"), equals=1)
    assert not {"succeeded", "failed"} & status(api).keys()
    assert not status(api)["uncountedTerminatedPods"]


async def test_a_finished_pod_of_a_quiet_job_is_replaced_a_second_later(api, manual_node):
    names = await start(api, 1, completions=9)
    manual_node.ready(*names)
    await eventually(lambda: status(api).get("ready"), equals=1)
    # The status write starts a batch too. A pod that ends during one is replaced when that batch is due.
    await consistently(lambda: api.pod_names("j"), equals=names, duration=BATCH * 2)
    finished = time.time()
    manual_node.finish(*names)
    await eventually(lambda: len(manual_node.ledger.pods), equals=2)
    assert manual_node.ledger.pods[1].created - finished >= BATCH * 0.9


async def test_lowering_parallelism_after_a_pod_finishes_removes_no_running_pod(api, manual_node):
    first, *others = await start(api, 3, completions=9)
    manual_node.ready(first, *others)
    await eventually(lambda: status(api).get("ready"), equals=3)
    manual_node.finish(first)
    await asyncio.sleep(BATCH / 2)  # The point is to write in mid-batch.
    resize(api, 2)
    await eventually(lambda: (status(api).get("succeeded"), status(api).get("active")), equals=(1, 2))
    assert api.pod_names("j") == others


async def test_status_lags_a_patch_and_omits_active_at_zero(api):
    await start(api, 2, completions=9)
    await eventually(lambda: status(api).get("active"), equals=2)
    assert resize(api, 0)["status"]["active"] == 2
    await eventually(lambda: "active" not in status(api))


async def test_a_failure_freezes_the_status_and_new_pods_for_the_back_off(api, manual_node):
    names = await start(api, 2, completions=9)
    manual_node.ready(*names)
    await eventually(lambda: status(api).get("ready"), equals=2)
    before, failed = status(api), time.time()
    manual_node.fail(names[0])
    await consistently(lambda: status(api), equals=before, duration=BATCH * 1.5)
    resize(api, 3)
    await eventually(lambda: status(api) != before)
    # The back-off of 10 s runs from the pod's finish time, which is in whole seconds.
    assert time.time() - failed >= 9
    await pods(api, 3)
    assert min(pod.created for pod in manual_node.ledger.pods[2:]) - failed >= 9


async def test_the_first_success_seals_a_job_without_completions(api, manual_node):
    first, *others = await start(api, 3)
    manual_node.ready(*others)
    manual_node.finish(first)
    await eventually(lambda: status(api).get("succeeded"), equals=1)
    for parallelism in (5, 1):
        assert resize(api, parallelism)["spec"]["parallelism"] == parallelism
        await stays_at(api, others)


def test_with_neither_field_set_both_are_one(api):
    spec = api.create(job("j", parallelism=None, completions=None))["spec"]
    assert (spec["parallelism"], spec["completions"]) == (1, 1)


async def test_failed_indexes_never_run_again(api, manual_node):
    names = await start(api, 7, completions=7, completionMode="Indexed", backoffLimitPerIndex=0)
    manual_node.fail(*(names[index] for index in (0, 1, 3, 4, 5)))
    await eventually(lambda: status(api).get("failedIndexes"), equals="0,1,3-5")
    manual_node.finish(names[2], names[6])
    await eventually(lambda: "Failed" in api.conditions("jobs/j"))
    assert (status(api)["succeeded"], len(manual_node.ledger.pods)) == (2, 7)


async def test_indexed_completions_move_only_with_parallelism(api):
    await start(api, 2, completions=4, completionMode="Indexed")
    assert refusal(resize, api, 2, completions=3).status == 422
    assert refusal(resize, api, 100_001).status == 422
    resize(api, 3, completions=3)
    await pods(api, 3)


@pytest.mark.parametrize("done", [0, 1])
async def test_shrinking_an_indexed_job_to_what_is_done_completes_it(api, manual_node, done):
    names = await start(api, 3, completions=3, completionMode="Indexed")
    manual_node.finish(*names[:done])
    await eventually(lambda: status(api).get("succeeded", 0), equals=done)
    resize(api, done, completions=done)
    await eventually(lambda: "Complete" in api.conditions("jobs/j"))
    assert status(api).get("succeeded", 0) == done


async def test_zero_pauses_a_job_and_raising_it_resumes(api):
    await start(api, 2, completions=9)
    resize(api, 0)
    await pods(api, 0)
    assert not api.conditions("jobs/j")
    resize(api, 3)
    await pods(api, 3)


@pytest.mark.parametrize(
    ("spec", "condition"), [({"completions": 0}, "Complete"), ({"suspend": True}, "Suspended")]
)
async def test_finished_and_suspended_jobs_accept_patches(api, spec, condition):
    api.create(job("j", **spec))
    await eventually(lambda: condition in api.conditions("jobs/j"))
    assert resize(api, 4)["spec"]["parallelism"] == 4


async def test_a_quota_keeps_active_below_parallelism(api):
    api.post("resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "2"}}})
    await eventually(lambda: api.get("resourcequotas/q")["status"].get("used"))
    api.create(job("j", parallelism=4, completions=9))
    await eventually(lambda: any("exceeded quota" in event["message"] for event in api.events("j")))
    await eventually(lambda: status(api).get("active"), equals=2)
    assert len(api.pods("j")) == 2


async def test_a_terminating_pod_holds_its_place_under_replacement_policy_failed(api, manual_node):
    manual_node.hold_deletions = True
    leaving, staying = await start(api, 2, completions=9, podReplacementPolicy="Failed")
    manual_node.ready(leaving, staying)
    api.delete(f"pods/{leaving}")
    await eventually(lambda: (status(api).get("active"), status(api).get("terminating")), equals=(1, 1))
    await stays_at(api, [staying])


def test_a_stale_merge_patch_conflicts_and_a_failed_json_patch_test_is_invalid(api):
    stale = api.create(job("j", parallelism=0))["metadata"]["resourceVersion"]
    resize(api, 1)
    merge = {"metadata": {"resourceVersion": stale}, "spec": {"parallelism": 2}}
    assert refusal(api.patch, "jobs/j", merge).status == 409
    operations = [
        {"op": "test", "path": "/metadata/resourceVersion", "value": stale},
        {"op": "replace", "path": "/spec/parallelism", "value": 2},
    ]
    assert refusal(api.patch, "jobs/j", operations, "application/json-patch+json").status == 422
    assert api.parallelism("j") == 1


def test_server_side_apply_conflicts_after_a_patch(api):
    apply = ("jobs/j", job("j", parallelism=0), "application/apply-patch+yaml")
    api.patch(*apply, fieldManager="gitops")
    api.patch("jobs/j", {"spec": {"parallelism": 1}}, fieldManager="batch-autoscaler")
    conflict = refusal(api.patch, *apply, fieldManager="gitops")
    assert conflict.status == 409
    assert ".spec.parallelism" in str(conflict)


def test_a_scale_at_zero_has_an_empty_spec(api):
    api.create(deployment("d", replicas=0))
    assert api.get("deployments/d/scale")["spec"] == {}


async def test_the_job_controller_ignores_a_job_managed_by_another(api):
    api.create(job("j", managedBy="example.com/other"))
    api.create(job("witness"))
    await eventually(lambda: api.pods("witness"))
    await stays_at(api, [])
    assert status(api) == {}

import asyncio
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from autoscaler.sandbox import install
from tests.kube.helpers import custom_resource
from tests.kube.helpers import install as install_kind
from tests.rigs import faults
from tests.support import cronjob, deployment, eventually, job, statefulset
from tests.support.command_line import kubeconfig_with, run
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy


@pytest.fixture
def scale(proxied_kubeconfig):
    def scale(target, replicas, *flags):
        return run("scale", target, "--replicas", replicas, "--kubeconfig", proxied_kubeconfig, *flags)

    return scale


def kubectl(*arguments):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    command = [install("kubernetes-client==1.34.3") / "kubectl", *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, "PATH": path}, capture_output=True, text=True)


async def pods_of(api, name, count):
    await eventually(lambda: len(api.pods(name)), equals=count)
    return api.pod_names(name)


async def test_it_scales_a_job_and_waits_for_ready_pods(api, node, scale):
    node.startup = 0.3
    api.create(job("work", completions=10))
    outcome = await scale("job/work", 4, "--timeout", "1m")
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out == "job/work scaled from 1 to 4\njob/work has 4 ready\n"
    assert [pod["status"]["phase"] for pod in api.pods("work")] == ["Running"] * 4
    assert (await scale("job/work", 4)).out == "job/work is already at 4\n"


async def test_gated_pods_are_named_as_the_cause_of_a_wait_and_may_be_removed(api, node, scale):
    api.create(job("work", completions=10, pod_spec=gated_by()))
    await pods_of(api, "work", 1)
    outcome = await scale("job/work", 3, "--timeout", "2s")
    assert outcome.code == 1
    assert "start only while a policy holds the Job" in " ".join(outcome.err.split())
    assert "wait for the controller to open their gate" in " ".join(outcome.err.split())
    assert (await scale("job/work", 0)).code == 0


@pytest.mark.parametrize(("manifest", "kind"), [(deployment, "deploy"), (statefulset, "statefulsets.apps")])
async def test_other_kinds_grow_and_shrink_without_force(api, node, scale, manifest, kind):
    api.create(manifest("web"))
    for previous, replicas in ((1, 3), (3, 0)):
        report = (await scale(f"{kind}/web", replicas, "--timeout", 60, "--json")).json
        assert (report["previous"], report["replicas"], report["ready"]) == (previous, replicas, replicas)
        assert len(api.pods("web")) == replicas


async def test_a_custom_kind(api, namespace, scale):
    kind = custom_resource()
    await install_kind(api, kind)
    manifest = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "x"}}
    await eventually(lambda: api.create({**manifest, "spec": {"size": 1}}))
    assert (await scale(f"{kind}/x", 6)).code == 0
    assert api.get(kind.path(namespace, "x"))["spec"]["size"] == 6

    apply_policy(api, quick_policy("x", "depth", kind=kind.kind, mode="immediate"))
    assert f"kubectl annotate {kind}/x" in (await scale(f"{kind}/x", 2)).err


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("job/absent", "not found"),
        ("jbo/x", "no kind 'jbo'"),
        ("cronjob/x", "scale one of its Jobs"),
        ("configmap/x", "no scale subresource"),
        ("node/x", "no namespace"),
    ],
)
async def test_what_cannot_be_scaled(scale, target, said):
    outcome = await scale(target, 1)
    assert (outcome.code, outcome.out) == (1, "")
    assert said in outcome.err


async def test_preconditions(api, scale):
    api.create(job("work", parallelism=0, completions=10))
    await eventually(lambda: api.get("jobs/work")["status"].get("startTime"))
    version = api.get("jobs/work")["metadata"]["resourceVersion"]

    assert "its size is 0, not 2" in (await scale("job/work", 3, "--current-replicas", 2)).err
    for stale in ("1", "0", ""):
        assert f"version is {version}" in (await scale("job/work", 3, "--resource-version", stale)).err
    assert api.parallelism("work") == 0
    assert (await scale("job/work", 3, "--current-replicas", 0, "--resource-version", version)).code == 0
    assert api.parallelism("work") == 3


async def test_conflicts_are_retried_but_not_for_ever_and_a_lost_reply_is_owned_up_to(api, api_proxy, scale):
    api.create(job("work", completions=10))
    with api_proxy.inject(faults.conflict(), method="PATCH", times=3):
        assert (await scale("job/work", 3)).code == 0
    with api_proxy.inject(faults.conflict(), method="PATCH"):
        assert "each of 12 attempts" in (await scale("job/work", 4)).err
    assert api.parallelism("work") == 3
    with api_proxy.inject(faults.LoseReply(), method="PATCH"):
        assert "may or may not have been made" in (await scale("job/work", 5)).err


async def test_only_force_kills_started_pods(api, manual_node, scale):
    api.create(job("work", parallelism=4, completions=10))
    running, bound, *_ = await pods_of(api, "work", 4)
    manual_node.ready(running)
    manual_node.bind(bound)

    refused = await scale("job/work", 1)
    assert (refused.code, api.parallelism("work")) == (1, 4)
    assert "would kill 1 started pod," in refused.err
    assert "lowest safe size now is 2" in refused.err

    assert (await scale("job/work", 2)).code == 0
    assert await pods_of(api, "work", 2) == sorted([running, bound])

    forced = await scale("job/work", 0, "--force")
    assert (forced.code, api.parallelism("work")) == (0, 0)
    assert "kills 2 started pods" in forced.err
    assert "cannot finish" in forced.err


async def test_at_a_jobs_tail_it_waits_only_for_what_remains(api, manual_node, scale):
    api.create(job("work", parallelism=3, completions=3))
    done, ready, slow = await pods_of(api, "work", 3)
    manual_node.finish(done)
    manual_node.ready(ready)
    await eventually(lambda: api.get("jobs/work")["status"].get("succeeded"))

    late = await scale("job/work", 9, "--timeout", "1s", "--json")
    assert (late.code, late.json["replicas"], late.json["ready"]) == (1, 9, None)
    assert "set to 9, but after 1s" in late.err

    manual_node.ready(slow)
    outcome = await scale("job/work", 8, "--timeout", "1m")
    assert (outcome.code, outcome.out.splitlines()[-1]) == (0, "job/work has 2 ready")
    assert "only 2 completions remain" in outcome.err


async def test_a_wait_ends_when_another_writer_changes_the_size(api, scale):
    api.create(job("work", completions=10))
    waiting = asyncio.create_task(scale("job/work", 3, "--timeout", "2m"))
    await eventually(lambda: api.parallelism("work"), equals=3)
    api.patch("jobs/work", {"spec": {"parallelism": 5}})
    assert "another writer has set its size to 5" in (await waiting).err


async def test_it_says_when_a_change_has_no_effect_and_does_not_wait(api, manual_node, scale):
    api.create(job("finished", completions=1))
    api.create(job("sealed", parallelism=3))
    api.create(job("suspended", completions=5, suspend=True))
    first, *others = await pods_of(api, "sealed", 3)
    manual_node.ready(*others)
    manual_node.finish(first, *await pods_of(api, "finished", 1))
    await eventually(lambda: "Complete" in api.conditions("jobs/finished"))

    for name, replicas in (("finished", 4), ("sealed", 4), ("sealed", 1), ("suspended", 4)):
        outcome = await scale(f"job/{name}", replicas, "--timeout", "1m", "--json")
        [warning] = outcome.json["warnings"]
        assert outcome.code == 0
        assert name in warning
        assert "no effect" in warning


@pytest.mark.parametrize(
    ("change", "annotations", "managed"),
    [
        ({}, None, True),
        ({"target": {"kind": "Job", "selector": "team=a"}}, None, True),
        ({"target": {"kind": "CronJob", "name": "nightly"}}, None, True),
        ({"target": {"kind": "CronJob", "selector": "when=night"}}, None, True),
        ({"target": {"kind": "Job", "selector": "when=night"}}, None, False),
        ({"target": {"kind": "CronJob", "name": "work"}}, None, False),
        ({"target": {"kind": "Deployment", "name": "work"}, "scaleDown": {"mode": "immediate"}}, None, False),
        ({"dryRun": True}, None, False),
        ({"min": 30}, None, False),
        ({}, {"batch-autoscaler/paused": "true"}, False),
    ],
)
async def test_which_policies_manage_a_job(api, scale, change, annotations, managed):
    uid = api.create(cronjob("nightly", labels={"when": "night"}))["metadata"]["uid"]
    manifest = job("work", completions=10, labels={"team": "a"}, annotations=annotations)
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": uid, "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    api.create(manifest)
    apply_policy(api, quick_policy("work", "depth") | change)
    outcome = await scale("job/work", 3)
    assert (outcome.code, api.parallelism("work")) == ((1, 1) if managed else (0, 3))
    assert ("policy scaling/policy manages it" in outcome.err) == managed


async def test_the_printed_kubectl_command_pins_a_managed_target(api, scale, controller):
    api.create(deployment("web"))
    apply_policy(api, quick_policy("web", "absent", kind="Deployment", mode="immediate"))
    assert "will undo this change" in (await scale("deploy/web", 2, "--force")).err

    [command] = [line for line in (await scale("deploy/web", 5)).err.splitlines() if "kubectl" in line]
    done = await asyncio.to_thread(kubectl, *shlex.split(command)[1:])
    assert done.returncode == 0, done.stderr
    await eventually(lambda: api.get("deployments/web")["spec"]["replicas"], equals=5)


async def test_rights_on_jobs_alone_are_enough_and_pods_stay_protected(sandbox, api, node):
    kubeconfig = kubeconfig_with(sandbox, api, ("batch", "jobs", "get patch"))
    api.create(job("work", completions=10))
    apply_policy(api, quick_policy("work", "depth"))

    async def grown():
        outcome = await run("scale", "job/work", "--replicas", 3, "--timeout", 60, "--kubeconfig", kubeconfig)
        return outcome.code == 0 and outcome

    outcome = await eventually(grown)  # A new Role takes a moment to count.
    assert "has 3 ready" in outcome.out
    assert "may not list ConfigMaps" in outcome.err
    refused = await run("scale", "job/work", "--replicas", 1, "--kubeconfig", kubeconfig)
    assert "would kill up to 2 started pods" in refused.err


def test_it_is_a_kubectl_plugin(sandbox, api, namespace):
    api.create(job("work", completions=10))
    flags = ["--replicas=3", "-n", namespace, "--kubeconfig", sandbox.kubeconfig]
    done = kubectl("batch-autoscaler", "scale", "job/work", *flags)
    assert (done.returncode, done.stdout) == (0, "job/work scaled from 1 to 3\n")
    assert api.parallelism("work") == 3
    misused = kubectl("batch-autoscaler", "scale")
    assert misused.returncode == 2
    assert "Usage: kubectl batch-autoscaler scale" in misused.stderr

"""One contract, for every implementation and kind."""

import os
from contextlib import suppress
from dataclasses import replace

import pytest

from autoscaler import kube
from autoscaler.kube import JobResizer, KubeClient, ObjectRef, Resource
from tests.kube.helpers import (
    DEPLOYMENTS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
    custom_resource,
)
from tests.rigs import Sandbox
from tests.support import Api, deployment, eventually, job, statefulset
from tests.support.resizer import MemoryResizer

OLD_KINDS = [
    Resource(*version.split("/"), f"{kind.lower()}s", kind)
    for version, kind in [
        ("extensions/v1beta1", "Deployment"),
        ("extensions/v1beta1", "ReplicaSet"),
        ("apps/v1beta1", "Deployment"),
        ("apps/v1beta1", "StatefulSet"),
        ("apps/v1beta2", "Deployment"),
        ("apps/v1beta2", "StatefulSet"),
    ]
]
KINDS = [kube.JOBS, DEPLOYMENTS, STATEFUL_SETS, REPLICA_SETS, REPLICATION_CONTROLLERS]
SET_SELECTOR = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["other", "x"]}]}


def resizer_for(client, resource):
    if resource == kube.JOBS:
        return JobResizer(client)
    discovery = kube.CachedDiscovery(kube.Discovery(client), min_refresh=0)
    return kube.ScaleResizer(kube.ScaleClient(client, discovery))


def create(api, resource):
    """A target named x, of size 1. Returns the selector that it should report."""
    manifest, selector = {
        "Job": (job("x", manualSelector=True, selector=SET_SELECTOR), "app in (other,x)"),
        "Deployment": (deployment("x"), "app=x"),
        "StatefulSet": (statefulset("x"), "app=x"),
        "ReplicaSet": (deployment("x", selector=SET_SELECTOR), "app in (other,x)"),
        "ReplicationController": (deployment("x", selector={"app": "x"}), "app=x"),
    }.get(
        resource.kind,
        ({"metadata": {"name": "x"}, "spec": {"size": 1}, "status": {"selector": "a=b"}}, "a=b"),
    )
    api.create({**manifest, "apiVersion": resource.api_version, "kind": resource.kind})
    return selector


async def resize(resizer, target, replicas, **options):
    """Tries again while the target's own controller is writing its status."""

    async def attempt():
        before = await resizer.read(target)
        with suppress(kube.Conflict):
            version = before.resource_version
            return before, await resizer.resize(target, replicas, resource_version=version, **options)

    return await eventually(attempt)


async def check_contract(resizer, target, selector):
    first = await resizer.read(target)
    assert (first.replicas, first.selector) == (1, selector)

    for replicas in (3, 0, 2):
        before, after = await resize(resizer, target, replicas, guard=lambda: True)
        assert (after.replicas, after.uid, after.selector) == (replicas, first.uid, selector)
        assert after.resource_version != before.resource_version
        assert (await resizer.read(target)).replicas == replicas

    before, after = await resize(resizer, target, 2)
    assert after.resource_version == before.resource_version

    current = after.resource_version
    with pytest.raises(kube.Conflict):
        await resizer.resize(target, 5, resource_version=first.resource_version)
    with pytest.raises(kube.WriteRefused):
        await resizer.resize(target, 5, resource_version=current, guard=lambda: False)
    for replicas, version in ((-1, current), (2**31, current), (5, ""), (5, "0")):
        with pytest.raises(kube.Invalid):
            await resizer.resize(target, replicas, resource_version=version)
    assert (await resizer.read(target)).replicas == 2

    with pytest.raises(kube.NotFound):
        await resizer.read(replace(target, name="absent"))
    with pytest.raises(kube.NotFound):
        await resizer.resize(replace(target, name="absent"), 5, resource_version=current)


async def test_in_memory():
    resizer, target = MemoryResizer(), ObjectRef(kube.JOBS, "team", "x")
    resizer.add(target, 1, "app=x")
    await check_contract(resizer, target, "app=x")


@pytest.mark.parametrize("resource", KINDS, ids=str)
async def test_built_in_kinds(client, api, namespace, resource):
    selector = create(api, resource)
    await check_contract(resizer_for(client, resource), ObjectRef(resource, namespace, "x"), selector)
    stored = api.get(f"{resource.plural}/x")
    assert stored["spec"]["parallelism" if resource == kube.JOBS else "replicas"] == 2


@pytest.mark.parametrize("resource", [kube.JOBS, DEPLOYMENTS], ids=str)
async def test_we_write_as_our_own_field_manager(client, api, namespace, resource):
    # Apart from the contract, since a write of 0 through /scale leaves the field without an owner.
    create(api, resource)
    await resize(resizer_for(client, resource), ObjectRef(resource, namespace, "x"), 2)
    owners = api.get(f"{resource.plural}/x")["metadata"]["managedFields"]
    assert "batch-autoscaler" in [entry["manager"] for entry in owners]


async def test_a_custom_kind_installed_late(client, api, namespace, install_crd):
    resource = custom_resource()
    resizer, target = resizer_for(client, resource), ObjectRef(resource, namespace, "x")
    with pytest.raises(kube.UnknownKind):
        await resizer.read(target)
    await install_crd(resource)
    await check_contract(resizer, target, create(api, resource))
    assert api.get(resource.path(namespace, "x"))["spec"] == {"size": 2}


@pytest.fixture(scope="module")
def old_sandbox():
    if os.environ.get("BATCH_AUTOSCALER_TEST_OLD_KUBERNETES") != "1":
        pytest.skip("set BATCH_AUTOSCALER_TEST_OLD_KUBERNETES=1 to download and test Kubernetes 1.17.5")
    with Sandbox(legacy=True, controllers=(), prometheus=False) as running:
        yield running


@pytest.mark.parametrize("resource", OLD_KINDS + KINDS, ids=lambda kind: f"{kind.api_version}/{kind.plural}")
async def test_old_kubernetes(old_sandbox, resource):
    namespace = f"{resource.group or 'core'}-{resource.version}-{resource.plural}"
    with Api(old_sandbox, namespace) as api:
        api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        selector = create(api, resource)
    async with KubeClient.connect(old_sandbox.kubeconfig) as client:
        if resource in OLD_KINDS:
            found = await kube.Discovery(client).resolve_scale(
                resource.group, resource.plural, resource.version
            )
            assert found.scale_version == resource.api_version
        await check_contract(resizer_for(client, resource), ObjectRef(resource, namespace, "x"), selector)


async def test_only_an_elastic_resize_moves_completions(client, api, namespace):
    api.create(job("x", parallelism=2, completions=2, completionMode="Indexed"))
    resizer, target = JobResizer(client), ObjectRef(kube.JOBS, namespace, "x")
    _, size = await resize(resizer, target, 1)
    assert (size.job.spec.parallelism, size.job.spec.completions) == (1, 2)
    _, size = await resize(resizer, target, 4, elastic=True)
    assert (size.job.spec.parallelism, size.job.spec.completions) == (4, 4)


async def test_deletion_cost_is_set_and_removed(client, api, namespace):
    api.create(deployment("x"))
    [pod] = await eventually(lambda: api.pod_names("x"))
    await kube.set_deletion_cost(client, namespace, pod, -10)
    assert api.get(f"pods/{pod}")["metadata"]["annotations"] == {kube.DELETION_COST: "-10"}
    assert (await kube.set_deletion_cost(client, namespace, pod, None)).metadata.annotations == {}

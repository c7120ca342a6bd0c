"""Helpers for the tests of the Kubernetes client."""

import asyncio
import secrets
from contextlib import asynccontextmanager, suppress

from autoscaler.kube import Resource
from tests.support import eventually

DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")
HPAS = Resource("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler")
REPLICA_SETS = Resource("apps", "v1", "replicasets", "ReplicaSet")
REPLICATION_CONTROLLERS = Resource("", "v1", "replicationcontrollers", "ReplicationController")
STATEFUL_SETS = Resource("apps", "v1", "statefulsets", "StatefulSet")


@asynccontextmanager
async def running(service):
    task = asyncio.create_task(service.run())
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def configmap(name, labels=None, **data):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def custom_resource(kind=None):
    """A kind in a group that no other test uses."""
    kind = kind or f"Widget{secrets.token_hex(3)}"
    return Resource(f"g{secrets.token_hex(4)}.example.com", "v1", f"{kind.lower()}s", kind)


async def install(api, resource, *, scalable=True):
    scale = {
        "specReplicasPath": ".spec.size",
        "statusReplicasPath": ".status.size",
        "labelSelectorPath": ".status.selector",
    }
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"scale": scale} if scalable else {},
    }
    names = {"plural": resource.plural, "kind": resource.kind}
    spec = {"group": resource.group, "scope": "Namespaced", "names": names, "versions": [version]}
    api.post("customresourcedefinitions", {"metadata": {"name": str(resource)}, "spec": spec})
    await eventually(lambda: api.get(f"/apis/{resource.api_version}")["resources"])
    await eventually(lambda: resource.group in [group["name"] for group in api.get("/apis")["groups"]])

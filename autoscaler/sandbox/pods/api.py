"""The calls that a scheduler and a kubelet make.

This shares no code with `autoscaler.kube`, so that a fault there cannot hide in the ledger.
"""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import msgspec
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_exponential

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.servers.kubernetes import ControlPlane

NODE_NAME = "sandbox"


class PodIdentity(msgspec.Struct, rename="camel"):
    """The metadata that a node reads."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    deletion_grace_period_seconds: int | None = None


class PodContainer(msgspec.Struct):
    """A container in a pod's spec."""

    name: str
    image: str = ""


class PodPlan(msgspec.Struct, rename="camel"):
    """The part of a pod's spec that a node reads."""

    containers: list[PodContainer]
    node_name: str = ""
    scheduling_gates: list[dict[str, str]] = []


class ContainerReport(msgspec.Struct):
    """What a kubelet says of one container."""

    ready: bool = False
    state: dict[str, dict[str, Any]] = {}


class PodPhase(msgspec.Struct, rename="camel"):
    """The part of a pod's status that a node reads."""

    phase: str = "Pending"
    container_statuses: list[ContainerReport] = []

    @property
    def over(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class NodePod(msgspec.Struct):
    """A pod, as a node sees it."""

    metadata: PodIdentity
    spec: PodPlan
    status: PodPhase


class _PodList(msgspec.Struct):
    """The reply to a list."""

    metadata: PodIdentity
    items: list[NodePod]


class _PodEvent(msgspec.Struct):
    """A line of a watch."""

    type: str
    object: msgspec.Raw


retry_outage = retry(
    retry=retry_if_exception_type((aiohttp.ClientError, TimeoutError)),
    wait=wait_exponential(multiplier=0.05, max=1),
    stop=stop_after_delay(180),
    reraise=True,
)


class PodApi:
    """The node's client for pods. It waits out an outage of the API server."""

    def __init__(self, control_plane: ControlPlane, namespace: str | None) -> None:
        self._pods = f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/pods"
        self._http = aiohttp.ClientSession(
            control_plane.url,
            headers={"Authorization": f"Bearer {control_plane.token}"},
            connector=aiohttp.TCPConnector(ssl=control_plane.client_tls(), limit=32),
            timeout=aiohttp.ClientTimeout(sock_connect=30, sock_read=60),
            read_bufsize=2**21,  # A watch event is one line.
        )

    async def close(self) -> None:
        await self._http.close()

    @retry_outage
    async def list_pods(self) -> tuple[list[NodePod], str]:
        async with self._http.get(self._pods, raise_for_status=True) as reply:
            pods = msgspec.json.decode(await reply.read(), type=_PodList)
        return pods.items, pods.metadata.resource_version

    async def watch(self, version: str) -> AsyncIterator[tuple[NodePod, bool]]:
        """Yield each changed pod, and whether it is gone, until the watch ends for any reason."""
        query = {"watch": "true", "resourceVersion": version}
        forever = aiohttp.ClientTimeout(sock_connect=30)
        try:
            async with self._http.get(
                self._pods, params=query, timeout=forever, raise_for_status=True
            ) as reply:
                async for line in reply.content:
                    event = msgspec.json.decode(line, type=_PodEvent)
                    if event.type == "ERROR":
                        return
                    yield msgspec.json.decode(event.object, type=NodePod), event.type == "DELETED"
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            return

    async def bind(self, pod: PodIdentity) -> bool:
        """Return False if the pod is deleted, or has a scheduling gate."""
        binding = {"metadata": {"name": pod.name, "uid": pod.uid}, "target": {"name": NODE_NAME}}
        if await self._send("POST", pod, "/binding", binding):
            return True
        # A retry also conflicts with its own first try, if only the reply was lost.
        reply = await self._send("GET", pod, "", None)
        current = msgspec.json.decode(reply, type=NodePod) if reply else None
        return current is not None and current.metadata.uid == pod.uid and bool(current.spec.node_name)

    async def remove(self, pod: PodIdentity) -> None:
        await self._send("DELETE", pod, "", {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}})

    async def patch_status(self, pod: PodIdentity, status: dict[str, Any]) -> bool:
        """Return False if the pod turns out to be deleted."""
        reply = await self._send("PATCH", pod, "/status", {"metadata": {"uid": pod.uid}, "status": status})
        if reply is None:
            return False
        return msgspec.json.decode(reply, type=NodePod).metadata.deletion_grace_period_seconds is None

    @retry_outage
    async def _send(self, method: str, pod: PodIdentity, subresource: str, body: Any) -> bytes | None:
        """Return None if the pod is gone, or another has its name: a StatefulSet reuses names."""
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}{subresource}"
        headers = {
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"
        }
        async with self._http.request(method, path, json=body, headers=headers) as reply:
            content = await reply.read()
        if reply.ok:
            return content
        if reply.status in (404, 409) or b"metadata.uid" in content or b"being terminated" in content:
            return None
        if reply.status == 429 or reply.status >= 500:
            reply.raise_for_status()
        raise SandboxError(f"{method} {path} got {reply.status}: {content.decode(errors='replace')}")

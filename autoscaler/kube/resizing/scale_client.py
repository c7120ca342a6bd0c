"""Reads and writes the `/scale` of any resource that has one."""

from autoscaler.kube.connection.client import KubeClient
from autoscaler.kube.connection.limiter import Priority
from autoscaler.kube.connection.replies import Guard
from autoscaler.kube.discovery.resolver import ScaleResolver
from autoscaler.kube.errors import NotFound
from autoscaler.kube.model.scale_versions import Scale, WireScale, from_wire, to_wire


class ScaleClient:
    """A client of `/scale`. It takes a group and a plural; resolving a kind is the caller's step."""

    def __init__(self, client: KubeClient, resolver: ScaleResolver) -> None:
        self._client = client
        self._resolver = resolver

    async def get(
        self,
        group: str,
        plural: str,
        namespace: str,
        name: str,
        *,
        version: str | None = None,
        priority: Priority = Priority.NORMAL,
    ) -> Scale:
        endpoint = await self._resolver.resolve_scale(group, plural, version)
        try:
            wire = await self._client.get(
                endpoint.resource, WireScale, namespace, name, subresource="scale", priority=priority
            )
        except NotFound:
            self._resolver.forget(group, plural)
            raise
        return from_wire(wire)

    async def update(
        self,
        group: str,
        plural: str,
        scale: Scale,
        *,
        version: str | None = None,
        priority: Priority = Priority.NORMAL,
        guard: Guard | None = None,
    ) -> Scale:
        """Sets `scale.replicas`. Raises `Conflict` if `scale.resource_version` is given and stale."""
        endpoint = await self._resolver.resolve_scale(group, plural, version)
        try:
            # A patch, so that one RBAC verb covers every kind of target.
            wire = await self._client.patch(
                endpoint.resource,
                WireScale,
                scale.namespace,
                scale.name,
                to_wire(scale, endpoint.scale_version),
                subresource="scale",
                priority=priority,
                guard=guard,
            )
        except NotFound:
            self._resolver.forget(group, plural)
            raise
        return from_wire(wire)

"""Finding each installation's leader, and merging what they report."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from autoscaler.cli.errors import CommandError
from autoscaler.cli.leaders.endpoints import Direct, Endpoint, Local, Proxied
from autoscaler.controller.runtime.settings import (
    DEFAULT_NAME,
    DEFAULT_PORT,
    LEASE_LABEL,
    POD_ANNOTATION,
    PORT_ANNOTATION,
)
from autoscaler.kube import LEASES, PODS, Forbidden, KubeClient, KubeError, KubeObject, Lease, Resource
from autoscaler.kube.model.objects import Narrow, PodStatus
from autoscaler.telemetry.status import STATUS_VERSION, Status

T = TypeVar("T")

POD_SELECTOR = f"app.kubernetes.io/name={DEFAULT_NAME}"
_POD_REFERENCE = re.compile(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-a-z0-9.]*)")


class _Port(Narrow, frozen=True):
    """A port that a container declares."""

    container_port: int
    name: str = ""


class _Container(Narrow, frozen=True):
    """A container, of which only the ports are read."""

    ports: tuple[_Port, ...] = ()


class _PodSpec(Narrow, frozen=True):
    """A pod's containers."""

    containers: tuple[_Container, ...] = ()


class _Pod(KubeObject, frozen=True):
    """A pod that may be a controller, with the port that it serves on."""

    spec: _PodSpec = _PodSpec()
    status: PodStatus = PodStatus()

    @property
    def port(self) -> int:
        ports = [port for container in self.spec.containers for port in container.ports]
        chosen = [port for port in ports if port.name == "http"] or ports
        return chosen[0].container_port if chosen else DEFAULT_PORT


@dataclass
class Leaders:
    """The controllers to ask, whose leaders' answers are merged."""

    endpoints: list[Endpoint]
    namespace: str | None
    """None is all of them."""
    client: KubeClient | None = None
    failures: list[str] = field(default_factory=list)
    """Of installations that are left out of the report."""

    async def read(
        self, *, kind: str | None = None, name: str | None = None, queue: str | None = None
    ) -> Status:
        filters = {"namespace": self.namespace, "kind": kind, "name": name, "queue": queue}
        query = {key: value for key, value in filters.items() if value}
        answers = await asyncio.gather(*(each.read(query) for each in self.endpoints), return_exceptions=True)
        statuses = []
        for endpoint, answer in zip(list(self.endpoints), answers, strict=True):
            if isinstance(answer, CommandError):
                self.failures.append(str(answer))
                self.endpoints.remove(endpoint)
            elif isinstance(answer, BaseException):
                raise answer
            else:
                statuses.append(answer)
        if leading := [status for status in statuses if status.leader]:
            return _merge(leading)
        if self.failures:
            raise CommandError("\n".join(self.failures))
        names = ", ".join(status.instance for status in statuses)
        if self.client is None:
            raise CommandError(
                f"{names} is a standby, and only the leader knows the targets: "
                "give the leader's --url, or leave it out to have the leader found"
            )
        raise CommandError(f"there is no leader just now, only standbys ({names}); try again in 20s")


@asynccontextmanager
async def find_leaders(
    url: str | None, kubeconfig: Path | None, context: str | None, namespace: str | None, *, everywhere: bool
) -> AsyncIterator[Leaders]:
    if url is not None:
        yield Leaders([Direct.parse(url)], None if everywhere else namespace)
        return
    try:
        async with KubeClient.connect(kubeconfig, context) as client:
            namespace = namespace or client.namespace
            search = _Search(client, list(dict.fromkeys((DEFAULT_NAME, namespace, client.namespace))))
            yield Leaders(await search.run(), None if everywhere else namespace, client, search.failures)
    except KubeError as error:
        raise CommandError(str(error)) from None


class _Search:
    """A search of the cluster for controllers: by their Leases, else by their pods."""

    def __init__(self, client: KubeClient, likely_namespaces: list[str]) -> None:
        self._client = client
        self._likely_namespaces = likely_namespaces
        self._refusal: Forbidden | None = None
        self.failures: list[str] = []

    async def run(self) -> list[Endpoint]:
        leases = await self._list(LEASES, Lease, LEASE_LABEL)
        endpoints = [found for lease in leases if _is_held(lease) and (found := self._holder_of(lease))]
        if not endpoints:
            endpoints = [
                Proxied(self._client, pod.metadata.namespace, pod.metadata.name, pod.port)
                for pod in await self._list(PODS, _Pod, POD_SELECTOR)
                if pod.status.phase == "Running" and pod.metadata.deletion_timestamp is None
            ]
        if endpoints or self.failures:
            return endpoints
        lines = [
            f"found no controller: no Lease labelled {LEASE_LABEL} is held, and no pod labelled "
            f"{POD_SELECTOR} is running. If one runs elsewhere, give its address with --url"
        ]
        if self._refusal is not None:
            lines.append(f"Not every namespace could be searched: {self._refusal}")
        raise CommandError("\n".join(lines))

    async def _list(self, resource: Resource, into: type[T], selector: str) -> list[T]:
        try:
            return await self._client.list_all(resource, into, label_selector=selector)
        except Forbidden as error:
            self._refusal = self._refusal or error
        found: list[T] = []
        for namespace in self._likely_namespaces:
            try:
                found += await self._client.list_all(resource, into, namespace, label_selector=selector)
            except Forbidden:
                continue
        return found

    def _holder_of(self, lease: Lease) -> Endpoint | None:
        metadata = lease.metadata
        port = metadata.annotations.get(PORT_ANNOTATION, "")
        pod = metadata.annotations.get(POD_ANNOTATION)
        if re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536:
            if pod is None:
                return Local(lease.spec.holder_identity, int(port))
            if match := _POD_REFERENCE.fullmatch(pod):
                return Proxied(self._client, match[1], match[2], int(port))
        self.failures.append(f"Lease {metadata.namespace}/{metadata.name} does not say where its holder is")
        return None


def _is_held(lease: Lease) -> bool:
    spec = lease.spec
    if not spec.holder_identity or spec.renew_time is None:
        return False
    return spec.renew_time.timestamp() + (spec.lease_duration_seconds or 0) > time.time()


def _merge(statuses: Sequence[Status]) -> Status:
    targets = (target for status in statuses for target in status.targets)
    policies = (policy for status in statuses for policy in status.policies)
    return Status(
        STATUS_VERSION,
        ",".join(status.instance for status in statuses),
        True,
        max(status.time for status in statuses),
        sorted(targets, key=lambda target: (target.namespace, target.kind, target.name)),
        sorted(policies, key=lambda policy: (policy.namespace, policy.name)),
        [budget for status in statuses for budget in status.budgets],
        list(dict.fromkeys(pause for status in statuses for pause in status.paused)),
        list(dict.fromkeys(problem for status in statuses for problem in status.problems)),
    )

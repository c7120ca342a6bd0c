"""Asks the cluster which kinds it serves, and how each is scaled."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from autoscaler.kube.connection.client import KubeClient
from autoscaler.kube.connection.replies import ApiRequest
from autoscaler.kube.errors import AmbiguousKind, KubeError, NotFound, NotScalable, UnknownKind
from autoscaler.kube.model.objects import Narrow
from autoscaler.kube.model.resources import Resource, group_path
from autoscaler.kube.model.scale_versions import SCALE_VERSIONS

T = TypeVar("T")

# As in kubectl, `job` means Kubernetes' own, whatever else is installed.
_BUILT_IN_GROUPS = ("", "apps", "batch")
_TIMEOUT_SECONDS = 5.0


class _Version(Narrow, frozen=True):
    """One version of an API group."""

    version: str


class _Group(Narrow, frozen=True):
    """An API group and its versions."""

    name: str
    versions: tuple[_Version, ...] | None = None
    preferred_version: _Version | None = None


class _Groups(Narrow, frozen=True):
    """The document at `/apis`."""

    groups: tuple[_Group, ...]


class _Entry(Narrow, frozen=True):
    """A resource or subresource, and the names that it answers to."""

    name: str
    kind: str = ""
    namespaced: bool = True
    singular_name: str = ""
    short_names: tuple[str, ...] | None = None
    group: str = ""
    version: str = ""

    def answers_to(self, name: str) -> bool:
        names = (self.name, self.singular_name, self.kind.lower(), *(self.short_names or ()))
        return "/" not in self.name and name in names


class _Entries(Narrow, frozen=True):
    """The document that lists one group version's resources."""

    resources: tuple[_Entry, ...] | None


@dataclass(frozen=True, slots=True)
class ScaleEndpoint:
    """A resource that has `/scale`."""

    resource: Resource
    scale_version: str
    """The apiVersion of the Scale that its `/scale` speaks."""


class ScaleResolver(Protocol):
    """Something that finds a resource's `/scale`."""

    async def resolve_scale(self, group: str, plural: str, version: str | None = None) -> ScaleEndpoint: ...

    def forget(self, group: str, plural: str) -> None:
        """Says that an earlier answer may be out of date."""


class Documents(Protocol):
    """A source of discovery documents."""

    async def __call__(self, path: str, into: type[T], sweep: bool, /) -> T:
        """Fetches a discovery document. `sweep` says that it is one of very many."""


class Discovery:
    """The plain resolver: every call asks the server, and only about the groups that it needs."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._documents: Documents = self.fetch

    def through(self, documents: Documents) -> "Discovery":
        """The same resolver, reading its documents from elsewhere."""
        other = Discovery(self._client)
        other._documents = documents
        return other

    async def fetch(self, path: str, into: type[T], sweep: bool) -> T:
        request = ApiRequest("get", path)
        return await self._client.read(request, into, attempts=1 if sweep else 2, timeout=_TIMEOUT_SECONDS)

    def forget(self, group: str, plural: str) -> None:
        """Nothing is remembered."""

    async def resolve_scale(self, group: str, plural: str, version: str | None = None) -> ScaleEndpoint:
        """Without a version, takes the group's preferred one among those that can scale the resource."""
        name = f"{plural}.{group}" if group else plural
        problem: KubeError = UnknownKind(f"the cluster serves no resource {name!r}")
        outage = None
        for candidate in [version] if version else await self._versions(group):
            try:
                entries = {entry.name: entry for entry in await self._entries(group, candidate)}
            except KubeError as error:
                outage = error
                continue
            if plural not in entries:
                continue
            scale = entries.get(f"{plural}/scale")
            if scale is None:
                problem = NotScalable(f"{name} has no scale subresource")
                continue
            resource = _resource(group, candidate, entries[plural])
            spoken = f"{scale.group}/{scale.version}" if scale.group else resource.api_version
            if scale.kind == "Scale" and spoken in SCALE_VERSIONS:
                return ScaleEndpoint(resource, spoken)
            problem = NotScalable(f"{name} is scaled through {spoken} {scale.kind}, which is not supported")
        raise outage or problem

    async def resolve_kind(self, kind: str, api_version: str | None = None) -> Resource:
        """Takes a kind as kubectl does: `Job`, `jobs`, `deploy`, `widgets.example.com`, `jobs.v1.batch`."""
        name, _, qualifier = kind.lower().partition(".")
        found = None
        if name and api_version:
            group, _, version = api_version.rpartition("/")
            if qualifier in ("", group, f"{version}.{group}"):
                found = await self._find(name, group, [version])
        elif name and qualifier:
            found = await self._find(name, qualifier, await self._versions(qualifier))
            version, _, group = qualifier.partition(".")
            if found is None and version in await self._versions(group):
                found = await self._find(name, group, [version])
        elif name:
            return await self._find_anywhere(kind)
        if found is None:
            where = f" in {api_version!r}" if api_version else ""
            raise UnknownKind(f"the cluster serves no kind {kind!r}{where}")
        return found

    async def _find_anywhere(self, kind: str) -> Resource:
        name = kind.lower().rstrip(".")
        groups = await self._groups()
        unavailable: dict[str, KubeError] = {}

        async def search(group: str, sweep: bool) -> Resource | None:
            try:
                return await self._find(name, group, groups.get(group, ()), sweep)
            except KubeError as error:
                unavailable[group] = error
                return None

        for group in _BUILT_IN_GROUPS:
            if found := await search(group, sweep=False):
                return found
        if unavailable:
            # A custom kind of the same name must not stand in for one that we merely failed to see.
            raise next(iter(unavailable.values()))
        others = [search(group, sweep=True) for group in groups if group not in _BUILT_IN_GROUPS]
        matches = [match for match in await asyncio.gather(*others) if match]
        if len(matches) == 1:
            return matches[0]
        if matches:
            choices = " or ".join(sorted(map(str, matches)))
            raise AmbiguousKind(f"{kind!r} could be {choices}: name the group, or give an apiVersion")
        note = f" (these API groups did not answer: {', '.join(sorted(unavailable))})" if unavailable else ""
        raise UnknownKind(f"the cluster serves no kind {kind!r}{note}")

    async def _find(
        self, name: str, group: str, versions: Sequence[str], sweep: bool = False
    ) -> Resource | None:
        outage = None
        for version in versions:
            try:
                for entry in await self._entries(group, version, sweep):
                    if entry.answers_to(name):
                        return _resource(group, version, entry)
            except KubeError as error:
                outage = error
        if outage:
            raise outage
        return None

    async def _groups(self) -> dict[str, list[str]]:
        """Each group's versions, the preferred one first."""
        groups = {"": ["v1"]}
        for group in (await self._documents("/apis", _Groups, False)).groups:
            versions = (group.preferred_version, *(group.versions or ()))
            groups[group.name] = list(dict.fromkeys(each.version for each in versions if each))
        return groups

    async def _versions(self, group: str) -> list[str]:
        return (await self._groups()).get(group, []) if group else ["v1"]

    async def _entries(self, group: str, version: str, sweep: bool = False) -> Sequence[_Entry]:
        try:
            return (await self._documents(group_path(group, version), _Entries, sweep)).resources or ()
        except NotFound:
            return ()


def _resource(group: str, version: str, entry: _Entry) -> Resource:
    return Resource(group, version, entry.name, entry.kind, entry.namespaced)

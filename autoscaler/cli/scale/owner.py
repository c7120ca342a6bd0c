"""Whether a policy would undo a change made by hand, by the controller's own rule of ownership."""

from collections.abc import Iterator
from typing import NamedTuple

from autoscaler.controller.kinds.adapter import kind_of
from autoscaler.controller.kinds.job_facts import cron_job_of
from autoscaler.kube import (
    CONFIG_MAPS,
    CRON_JOBS,
    JOBS,
    AmbiguousKind,
    ConfigMap,
    Discovery,
    Forbidden,
    Job,
    KubeClient,
    KubeError,
    KubeObject,
    Metadata,
    NotFound,
    ObjectRef,
    Resource,
    UnknownKind,
)
from autoscaler.policy import POLICY_SELECTOR, TargetSpec, parse_annotations, parse_config_map
from autoscaler.policy.ownership import Claimable, Kind, Ownership, Precedence


class StoredPolicy(NamedTuple):
    """A policy as its ConfigMap shows it.

    If it is invalid, the controller may still follow its last good version, which is stored nowhere else.
    """

    precedence: Precedence
    target: TargetSpec | None  # None if not even that can be read.
    valid: bool
    dry_run: bool = False


class OwnerCheck:
    """The search for the policy that owns a target. What cannot be known goes into `doubts`."""

    def __init__(self, client: KubeClient, discovery: Discovery, target: ObjectRef) -> None:
        self._client = client
        self._discovery = discovery
        self._target = target
        self._objects: dict[Resource, Metadata | None] = {}
        self._kinds: dict[tuple[str, str | None], Kind | None] = {}
        self.doubts: list[str] = []

    async def managing_policy(self, job: Job | None) -> str | None:
        """The name of the target's owner, unless that is a dry run or the target is paused."""
        if job is not None:
            self._objects[self._target.resource] = job.metadata
        candidates = await self._candidates(cron_job_of(job) if job else None)
        if not candidates or await self._is_paused():
            return None
        for policy in candidates:
            name = policy.precedence.policy_name
            if policy.valid:
                return None if policy.dry_run else name
            self.doubts.append(
                f"policy {name} is invalid now, but its last good version may still be in force "
                "and undo this change"
            )
        return None

    async def _candidates(self, cron_job: str | None) -> list[StoredPolicy]:
        """The policies that claim the target, or may, the winner first."""
        policies, claims = await self._policies(), []
        selected: set[Kind] = set()
        for policy in policies:
            if policy.target is not None and (kind := await self._kind_of(policy.target)):
                claims.append((policy.precedence, policy, kind, policy.target))
                if policy.target.selector is not None:
                    selected.add(kind)

        async def claimable(resource: Resource, name: str) -> Claimable:
            # Labels take a right of their own, so they are read only if a selector needs them.
            metadata = await self._metadata(resource, name) if kind_of(resource) in selected else None
            return Claimable(kind_of(resource), name, metadata.labels if metadata else None)

        claimants = Ownership(claims).claimants(
            await claimable(self._target.resource, self._target.name),
            await claimable(CRON_JOBS, cron_job) if cron_job else None,
        )
        unreadable = (policy for policy in policies if policy.target is None)
        return sorted([*claimants, *unreadable], key=lambda policy: policy.precedence)

    async def _policies(self) -> list[StoredPolicy]:
        try:
            config_maps = await self._client.list_all(
                CONFIG_MAPS, ConfigMap, self._target.namespace, label_selector=POLICY_SELECTOR
            )
        except Forbidden:
            self.doubts.append("you may not list ConfigMaps here, so a policy may undo this change")
            return []
        return [policy for config_map in config_maps for policy in _policies_in(config_map)]

    async def _kind_of(self, claim: TargetSpec) -> Kind | None:
        """None for one that is unknown, or that need not be looked up because it cannot be the target's."""
        if claim.is_batch:
            return kind_of(JOBS if claim.kind == JOBS.kind else CRON_JOBS)
        if self._target.resource == JOBS or claim.name not in (None, self._target.name):
            return None
        spelling = claim.kind, claim.api_version
        if spelling not in self._kinds:
            self._kinds[spelling] = None
            try:
                self._kinds[spelling] = kind_of(await self._discovery.resolve_kind(*spelling))
            except (UnknownKind, AmbiguousKind):
                pass
            except KubeError as error:
                self.doubts.append(f"a policy for {claim.kind} could not be checked: {error}")
        return self._kinds[spelling]

    async def _is_paused(self) -> bool:
        metadata = await self._metadata(self._target.resource, self._target.name)
        return metadata is not None and parse_annotations(metadata.annotations).paused is True

    async def _metadata(self, resource: Resource, name: str) -> Metadata | None:
        if resource not in self._objects:
            self._objects[resource] = None
            try:
                found = await self._client.get(
                    resource, KubeObject, self._target.namespace, name, metadata_only=True
                )
                self._objects[resource] = found.metadata
            except Forbidden:
                self.doubts.append(f"you may not get {resource}/{name}, so a policy may undo this change")
            except NotFound:
                pass
        return self._objects[resource]


def _policies_in(config_map: ConfigMap) -> Iterator[StoredPolicy]:
    created = config_map.metadata.creation_timestamp
    for name, parsed in parse_config_map(config_map.metadata.name, config_map.data).items():
        precedence = Precedence(created.timestamp() if created else 0.0, name)
        if parsed.policy is not None:
            yield StoredPolicy(precedence, parsed.policy.target, valid=True, dry_run=parsed.policy.dry_run)
        else:
            yield StoredPolicy(precedence, parsed.readable.target, valid=False)

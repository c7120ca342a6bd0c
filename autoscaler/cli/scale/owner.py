"""Whether a policy would undo a change made by hand."""

from autoscaler.controller.job_facts import cron_job_of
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


class ClaimCheck:
    """What the user may not read does not stop a change: it goes into `doubts`."""

    def __init__(self, client: KubeClient, discovery: Discovery, target: ObjectRef) -> None:
        self._client = client
        self._discovery = discovery
        self._target = target
        self._objects: dict[Resource, Metadata | None] = {}
        self.doubts: list[str] = []

    async def managing_policy(self, job: Job | None) -> str | None:
        """The first valid policy that claims the target and may change it."""
        target = self._target
        names = {target.resource: target.name}
        if job is not None:
            self._objects[target.resource] = job.metadata
            if (cron_job := cron_job_of(job)) is not None:
                names[CRON_JOBS] = cron_job
        for policy, claim in await self._claims():
            for resource, name in names.items():
                if await self._selects(claim, resource, name) and await self._is_kind(claim, resource):
                    own = await self._metadata(target.resource, target.name)
                    return None if own and parse_annotations(own.annotations).paused else policy
        return None

    async def _claims(self) -> list[tuple[str, TargetSpec]]:
        try:
            config_maps = await self._client.list_all(
                CONFIG_MAPS, ConfigMap, self._target.namespace, label_selector=POLICY_SELECTOR
            )
        except Forbidden:
            self.doubts.append("you may not list ConfigMaps here, so a policy may undo this change")
            return []
        config_maps.sort(key=lambda each: (str(each.metadata.creation_timestamp), each.metadata.name))
        return [
            (name, parsed.policy.target)
            for config_map in config_maps
            for name, parsed in parse_config_map(config_map.metadata.name, config_map.data).items()
            if parsed.policy is not None and not parsed.policy.dry_run
        ]

    async def _selects(self, claim: TargetSpec, resource: Resource, name: str) -> bool:
        if claim.is_batch != (resource.group == JOBS.group):
            return False
        if claim.selector is None:
            return claim.name == name
        metadata = await self._metadata(resource, name)
        return metadata is not None and claim.selector.matches(metadata.labels)

    async def _is_kind(self, claim: TargetSpec, resource: Resource) -> bool:
        if claim.is_batch:
            return claim.kind == resource.kind
        try:
            found = await self._discovery.resolve_kind(claim.kind, claim.api_version)
        except (UnknownKind, AmbiguousKind):
            return False
        except KubeError as error:
            self.doubts.append(f"a policy for {claim.kind} could not be checked: {error}")
            return False
        return (found.group, found.plural) == (resource.group, resource.plural)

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

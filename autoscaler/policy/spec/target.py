"""Which objects a policy scales."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from autoscaler.policy.fields.common import Flag, Section, SelectorField, matching
from autoscaler.policy.problems import FieldError

# Kind: its API groups, and kubectl's short name.
BUILT_IN_KINDS = {
    "Job": (("batch",), "job"),
    "CronJob": (("batch",), "cj"),
    "Deployment": (("apps", "extensions"), "deploy"),
    "StatefulSet": (("apps",), "sts"),
    "ReplicaSet": (("apps", "extensions"), "rs"),
    "ReplicationController": (("",), "rc"),
}
_SPELLINGS = {
    spelling: kind
    for kind, (_, short) in BUILT_IN_KINDS.items()
    for spelling in (kind.lower(), f"{kind.lower()}s", short)
}

_read_kind = matching(r"[A-Za-z][-A-Za-z0-9.]{0,252}", "a kind", "write Job, CronJob, Deployment or the like")
_read_api_version = matching(
    r"(?:[a-z0-9][-a-z0-9.]{0,252}/)?v[0-9][a-z0-9]{0,61}",
    "an apiVersion",
    "write group/version, such as apps/v1",
)
_read_name = matching(
    r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?",
    "an object's name",
    "use lower-case letters, digits, '-' and '.'; for several objects use target.selector",
)


def _in_groups(api_version: str | None, groups: tuple[str, ...]) -> bool:
    return api_version is None or api_version.rpartition("/")[0] in groups


class TargetSpec(Section):
    """The objects that a policy scales: a kind, and a name or a selector."""

    api_version: Annotated[str, BeforeValidator(_read_api_version)] | None = Field(
        default=None, description="The kind's group and version. Discovered if absent."
    )
    kind: Annotated[str, BeforeValidator(_read_kind)] = Field(
        description="Job, CronJob (its Jobs), or any kind with a /scale subresource."
    )
    name: Annotated[str, BeforeValidator(_read_name)] | None = Field(
        default=None, description="One object in the ConfigMap's namespace."
    )
    selector: SelectorField | None = Field(default=None, description="A label selector, as for kubectl -l.")
    elastic: Flag = Field(default=False, description="Indexed Job: move completions with parallelism.")
    launch: Flag = Field(default=False, description="CronJob: create a Job from it for each worker.")

    @property
    def is_batch(self) -> bool:
        """A Kubernetes Job or CronJob, as opposed to another API group's kind of the same name."""
        return self.kind in ("Job", "CronJob") and _in_groups(self.api_version, ("batch",))

    @field_validator("kind")
    @classmethod
    def _normalise(cls, text: str, info: ValidationInfo) -> str:
        word, _, group = text.lower().partition(".")
        kind = _SPELLINGS.get(word)
        if kind is None:
            return text
        groups = BUILT_IN_KINDS[kind][0]
        built_in = (not group or group.removeprefix("v1.") in groups) and _in_groups(
            info.data.get("api_version"), groups
        )
        return kind if built_in else text

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name is None and self.selector is None:
            raise FieldError("names no object", "add name or selector")
        if self.name is not None and self.selector is not None:
            raise FieldError("cannot be used with target.name", "keep one of them", field="selector")
        if self.api_version == "v1" and self.kind.lower() in _SPELLINGS.keys() - {"replicationcontroller"}:
            raise FieldError(f"v1 has no {self.kind}", "remove it: it is discovered", field="apiVersion")
        if self.elastic and not self.is_batch:
            raise FieldError("applies only to Indexed Jobs", "remove it", field="elastic")
        if self.launch and not (self.is_batch and self.kind == "CronJob"):
            raise FieldError(
                f"creates Jobs from a CronJob, and the target is a {self.kind}",
                "put the Job's spec in a suspended CronJob's jobTemplate, and target that",
                field="launch",
            )
        if self.launch and self.elastic:
            raise FieldError("cannot be used with target.launch", "remove it", field="elastic")
        return self

"""One Scale type, converted to and from the four versions that Kubernetes has served."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from autoscaler.kube.model.objects import LabelSelector, Narrow, selector_string

CURRENT_SCALE_VERSION = "autoscaling/v1"
SCALE_VERSIONS = (CURRENT_SCALE_VERSION, "extensions/v1beta1", "apps/v1beta1", "apps/v1beta2")

_EQUALITY = re.compile(r"\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*")


@dataclass(frozen=True, slots=True)
class Scale:
    """An object's `/scale`, whatever version it was served in."""

    namespace: str
    name: str
    replicas: int
    resource_version: str = ""
    uid: str = ""
    observed_replicas: int = 0
    selector: str = ""
    """Of the pods, in kubectl's syntax; "" if the kind publishes none."""


class _Metadata(Narrow, frozen=True):
    """A Scale's identity."""

    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Spec(Narrow, frozen=True):
    """The size that is asked for."""

    replicas: int = 0


class _Status(Narrow, frozen=True):
    """The size that is observed, and the selector of its pods."""

    replicas: int = 0
    # Text in autoscaling/v1. The older versions have a map here, and the text in `targetSelector`.
    selector: str | dict[str, str] | None = None
    target_selector: str = ""


class WireScale(Narrow, frozen=True):
    """A Scale of any version, as the server sends it."""

    api_version: str
    kind: str
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def __post_init__(self) -> None:
        # Any other object would read as a Scale of 0 replicas.
        if self.kind != "Scale" or self.api_version not in SCALE_VERSIONS:
            raise msgspec.ValidationError("not a Scale of a known version")


def from_wire(wire: WireScale) -> Scale:
    selector = wire.status.target_selector or wire.status.selector or ""
    if isinstance(selector, dict):
        selector = selector_string(LabelSelector(match_labels=selector))
    metadata = wire.metadata
    return Scale(
        namespace=metadata.namespace,
        name=metadata.name,
        replicas=wire.spec.replicas,
        resource_version=metadata.resource_version,
        uid=metadata.uid,
        observed_replicas=wire.status.replicas,
        selector=selector,
    )


def to_wire(scale: Scale, api_version: str) -> dict[str, Any]:
    if api_version not in SCALE_VERSIONS:
        raise ValueError(f"{api_version!r} is not a version of Scale")
    status: dict[str, Any] = {"replicas": scale.observed_replicas}
    if scale.selector and api_version == CURRENT_SCALE_VERSION:
        status["selector"] = scale.selector
    elif scale.selector:
        status["targetSelector"] = scale.selector
        if labels := _as_labels(scale.selector):
            status["selector"] = labels
    metadata = {
        "name": scale.name,
        "namespace": scale.namespace,
        "uid": scale.uid,
        "resourceVersion": scale.resource_version,
    }
    return {
        "apiVersion": api_version,
        "kind": "Scale",
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": {"replicas": scale.replicas},
        "status": status,
    }


def _as_labels(selector: str) -> dict[str, str] | None:
    """The selector as a map, if a map can say all of it."""
    labels: dict[str, str] = {}
    for term in selector.split(","):
        match = _EQUALITY.fullmatch(term)
        if match is None or labels.setdefault(match[1], match[2]) != match[2]:
            return None
    return labels

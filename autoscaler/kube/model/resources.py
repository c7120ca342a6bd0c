"""Names for kinds and objects, and the API paths that they stand for."""

from dataclasses import dataclass
from urllib.parse import quote

from autoscaler.kube.errors import Invalid

MAX_NAME_LENGTH = 253


def segment(text: str) -> str:
    """Quote a name so that it is exactly one path segment."""
    if len(text) > MAX_NAME_LENGTH:
        raise Invalid(f"a name has at most {MAX_NAME_LENGTH} characters, not {len(text)}")
    # The API server decodes %2F before it routes, so quoting a slash would not make it text.
    if text in ("", ".", "..") or "/" in text:
        raise Invalid(f"{text!r} is not a valid name")
    return quote(text, safe="", errors="replace")


def group_path(group: str, version: str) -> str:
    return f"/apis/{segment(group)}/{segment(version)}" if group else f"/api/{segment(version)}"


@dataclass(frozen=True, slots=True)
class Resource:
    """A kind as one API version serves it. The core group is ""."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str | None, name: str | None = None, subresource: str | None = None) -> str:
        """A namespace of None means all of them, or a cluster-scoped kind."""
        path = group_path(self.group, self.version)
        if namespace is not None and not self.namespaced:
            raise Invalid(f"{self} do not belong to a namespace")
        if namespace is not None:
            path += f"/namespaces/{segment(namespace)}"
        for part in (self.plural, name, subresource):
            if part is not None:
                path += f"/{segment(part)}"
        return path

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


@dataclass(frozen=True, slots=True)
class ObjectRef:
    """One object. Events need the UID to show in `kubectl describe`."""

    resource: Resource
    namespace: str
    name: str
    uid: str = ""


CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap")
CRON_JOBS = Resource("batch", "v1", "cronjobs", "CronJob")
EVENTS = Resource("", "v1", "events", "Event")
JOBS = Resource("batch", "v1", "jobs", "Job")
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease")
PODS = Resource("", "v1", "pods", "Pod")

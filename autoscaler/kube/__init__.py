"""Talking to Kubernetes: client, discovery, watches, resizing, Events and leader election."""

# Every import below is there to be used from this package.
# ruff: noqa: F401
# mypy: implicit-reexport

from autoscaler.kube.access import may
from autoscaler.kube.connection.client import FIELD_MANAGER, KubeClient
from autoscaler.kube.connection.limiter import Priority, RateLimiter
from autoscaler.kube.connection.replies import ApiRequest, Guard
from autoscaler.kube.discovery.cache import CachedDiscovery
from autoscaler.kube.discovery.resolver import Discovery, ScaleEndpoint, ScaleResolver
from autoscaler.kube.election import LeaderElection, LeaseTimings
from autoscaler.kube.errors import (
    AmbiguousKind,
    Conflict,
    CredentialsError,
    Forbidden,
    Gone,
    Invalid,
    KubeError,
    MissingRight,
    NotFound,
    NotScalable,
    Transient,
    Unauthorized,
    UnknownKind,
    WriteRefused,
)
from autoscaler.kube.events import EventRecorder, EventType
from autoscaler.kube.model.objects import (
    ConfigMap,
    Hpa,
    Job,
    KubeObject,
    LabelSelector,
    Lease,
    Metadata,
    Pod,
    StatefulSet,
    is_older,
    selector_string,
)
from autoscaler.kube.model.resources import (
    CONFIG_MAPS,
    CRON_JOBS,
    EVENTS,
    JOBS,
    LEASES,
    PODS,
    ObjectRef,
    Resource,
)
from autoscaler.kube.model.scale_versions import Scale
from autoscaler.kube.resizing.resizer import (
    DELETION_COST,
    JobResizer,
    Resizer,
    ScaleResizer,
    Size,
    remove_gate,
    set_deletion_cost,
)
from autoscaler.kube.resizing.scale_client import ScaleClient
from autoscaler.kube.shared_watch import NamespaceWatch, SharedStream
from autoscaler.kube.watch import Watch

"""How one controller is set up: the flags of `run`."""

from dataclasses import dataclass, field
from pathlib import Path

from autoscaler.kube import LeaseTimings

DEFAULT_NAME = "batch-autoscaler"
DEFAULT_PORT = 8080
DEFAULT_QPS = 50.0

# On the Lease, so that `status` and `explain` can find the leader.
LEASE_LABEL = "batch-autoscaler/lease"
POD_ANNOTATION = "batch-autoscaler/leader-pod"  # namespace/name; absent outside a cluster.
PORT_ANNOTATION = "batch-autoscaler/leader-port"


@dataclass(frozen=True)
class ControllerSettings:
    """The flags of `run`, and a few timings that have none."""

    kubeconfig: Path | None = None
    context: str | None = None
    prometheus_url: str | None = field(default=None, repr=False)
    config: Path | None = None
    watch_namespaces: tuple[str, ...] = ()
    policy_selector: str | None = None
    host: str | None = None  # None is every interface.
    port: int = DEFAULT_PORT
    leader_elect: bool = False
    leader_election_namespace: str | None = None
    leader_election_id: str = DEFAULT_NAME
    pod_name: str | None = None
    kube_api_qps: float = DEFAULT_QPS
    dry_run: bool = False
    auto_gate: bool | None = None  # None: if the cluster has what it takes.
    lease_timings: LeaseTimings = field(default_factory=LeaseTimings)
    watch_silence: float = 30.0
    stuck_after: float = 30.0

"""A real local control plane and Prometheus, with a queue and a stand-in or real node."""

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.network import faults
from autoscaler.sandbox.network.proxy import Proxy
from autoscaler.sandbox.realnode.node import RealNode
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.servers import programs
from autoscaler.sandbox.servers.kubernetes import (
    DEFAULT_CONTROLLERS,
    FAST_CONTROLLER_MANAGER,
    IN_CLUSTER_CONTROLLERS,
)
from autoscaler.sandbox.servers.programs import install
from autoscaler.sandbox.standin.manual_node import ManualNode
from autoscaler.sandbox.standin.node import Node
from autoscaler.sandbox.work.ledger import WorkLedger
from autoscaler.sandbox.work.queue import Queue

__all__ = [
    "DEFAULT_CONTROLLERS",
    "FAST_CONTROLLER_MANAGER",
    "IN_CLUSTER_CONTROLLERS",
    "ManualNode",
    "Node",
    "Proxy",
    "Queue",
    "RealNode",
    "Sandbox",
    "SandboxError",
    "WorkLedger",
    "faults",
    "install",
    "programs",
]

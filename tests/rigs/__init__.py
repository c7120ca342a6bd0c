"""What tests and benchmarks add to `autoscaler.sandbox`: faults, a manual node and a real one."""

from tests.rigs import faults
from tests.rigs.manual_node import ManualNode
from tests.rigs.node import Node
from tests.rigs.proxy import Proxy
from tests.rigs.realnode.node import RealNode
from tests.rigs.servers import FAST_CONTROLLER_MANAGER, IN_CLUSTER_CONTROLLERS, Sandbox
from tests.rigs.work import WorkLedger

__all__ = [
    "FAST_CONTROLLER_MANAGER",
    "IN_CLUSTER_CONTROLLERS",
    "ManualNode",
    "Node",
    "Proxy",
    "RealNode",
    "Sandbox",
    "WorkLedger",
    "faults",
]

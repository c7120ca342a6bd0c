"""The demo's and the tutorial's cluster: a real control plane and Prometheus, with a stand-in node."""

from autoscaler.sandbox.errors import SandboxError
from autoscaler.sandbox.sandbox import Sandbox
from autoscaler.sandbox.servers import programs
from autoscaler.sandbox.servers.programs import install
from autoscaler.sandbox.standin.node import Node
from autoscaler.sandbox.work.queue import Queue

__all__ = ["Node", "Queue", "Sandbox", "SandboxError", "install", "programs"]

"""One real node for all these tests."""

import pytest

from autoscaler.sandbox.servers.auto_gate import API_SERVER_FLAGS
from tests.rigs import IN_CLUSTER_CONTROLLERS, RealNode, Sandbox


@pytest.fixture(scope="session")
def sandbox():
    """It serves mutating admission policies, and has none until the chart is installed."""
    with Sandbox(
        controllers=IN_CLUSTER_CONTROLLERS, api_server_flags=API_SERVER_FLAGS, scrape_interval=0.5
    ) as running:
        yield running


@pytest.fixture(scope="session")
def real_node(sandbox):
    with RealNode(sandbox) as running:
        yield running


@pytest.fixture
def node(sandbox, real_node):
    """The real one. Its ledger is shared, so give each test's pods a label of their own."""
    yield real_node
    for name in ("containerd", "kubelet"):  # pytest shows these when the test fails.
        print(sandbox.processes.log(name).read_text(errors="replace")[-3000:])

"""Fixtures for the tests of what stands in the way of work."""

import pytest

from autoscaler.core import watchdog
from autoscaler.core.demand import capacity, stuck_pods
from tests.controller.obstacles.rig import Rig
from tests.rigs.obstructed_node import ObstructedNode


@pytest.fixture
def node(sandbox, namespace):
    with ObstructedNode(sandbox, namespace, teardown=0.1) as running:
        yield running


@pytest.fixture
def rig(sandbox, api, node, controllers, chart_account, tmp_path):
    chart_account.allow_launching(api)
    return Rig(sandbox, api, node, controllers, tmp_path / "config.yaml")


@pytest.fixture
def impatient(monkeypatch):
    """Warnings come in seconds. A stuck worker is still replaced no sooner than it usually is."""
    monkeypatch.setattr(capacity, "PATIENCE", 2.0)
    monkeypatch.setattr(stuck_pods, "SIDECAR_PATIENCE", 1.0)
    monkeypatch.setattr(watchdog, "PATIENCE", 3.0)


@pytest.fixture
def short_start_limit(monkeypatch):
    monkeypatch.setattr(stuck_pods, "START_LIMIT", 3.0)
    monkeypatch.setattr(stuck_pods, "USUAL_STARTS", 0)

import random

import pytest

from autoscaler.controller.cluster import informer
from tests.controller.timing.rig import Rig


@pytest.fixture
async def rig(monkeypatch, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        "sources: {default: {url: 'http://127.0.0.1:1'}}\n"
        + "budgets: {pool: {limit: 10, namespaces: [team]}}"
    )
    rig = Rig(config)
    monkeypatch.setattr(informer, "Watch", rig.watch)
    monkeypatch.setattr(random, "uniform", lambda low, high: high)  # A back-off takes its longest.
    async with rig.running():
        yield rig
    assert "internal error" not in rig.log.getvalue(), rig.log.getvalue()

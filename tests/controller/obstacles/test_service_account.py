"""A missing service account, on a control plane of its own, since the usual sandbox asks for none."""

import pytest

from tests.controller.obstacles.rig import WAYS
from tests.rigs import IN_CLUSTER_CONTROLLERS, Sandbox


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(scrape_interval=0.25, controllers=IN_CLUSTER_CONTROLLERS) as running:
        yield running


async def test_every_way_warns_and_recovers_once_the_account_exists(rig, impatient):
    rig.add(*WAYS, pod_spec={"serviceAccountName": "worker"})
    await rig.start()
    rig.put(0.3, 2)
    await rig.warns("PodsNotCreated")

    rig.api.post("serviceaccounts", {"metadata": {"name": "worker"}})
    await rig.recovers(2)

"""Reading `queue.each` from real back ends."""

import pytest

from autoscaler.core.model.reasons import Reason
from tests.core.launch.customers import Customers
from tests.support.back_ends import back_end
from tests.support.recipes import read


@pytest.mark.parametrize("name", ["prometheus", "victoria-metrics"])
async def test_the_lingering_sample_of_one_queue_makes_no_other_look_old(name):
    def policy(metric, **queue):
        return Customers(queue={"depth": f"sum by (customer) ({metric})", "inFlight": None, **queue}).policy

    with back_end(name) as server:
        fresh, old = server.delay + 1, server.delay + 200
        server.write(
            ("waiting", {"customer": "here"}, {fresh: 3}),
            ("waiting", {"customer": "left"}, {old: 5}),
            ("waiting", {"customer": "left empty"}, {old: 0}),
            ("abandoned", {"customer": "a"}, {old: 0}),
        )
        reading = await read(policy("waiting"), server.url)
        ages = {name: each.read_at - each.sampled_at for name, each in reading.busy_queues.items()}
        assert ages["left"] - ages["here"] == pytest.approx(old - fresh, abs=2)

        busy = (await read(policy("waiting", maxAge="3m"), server.url)).busy_queues
        assert (busy.keys(), busy["here"].depth, busy["left"].reason) == (
            {"here", "left"},
            3,
            Reason.STALE_DATA,
        )
        assert (await read(policy("abandoned", maxAge="3m"), server.url)).reason is Reason.STALE_DATA

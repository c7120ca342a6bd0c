"""A change of mind while the Job controller, at its default rate and 100 ms away, is still making pods."""

import pytest

from tests.bench.drain import growths, rig

pytestmark = pytest.mark.timeout(300)


@pytest.mark.parametrize(
    ("kind", "story", "most_started"),
    [
        ("timed", "max-is-lowered", 100),
        ("timed", "budget-is-claimed", 150),
        ("gated", "burst", 157),
    ],
)
async def test_no_started_pod_is_removed_and_the_budget_holds(kind, story, most_started):
    async with rig.running(kind, "distant", limit=growths.SIZE, startup=0.5) as running:
        await growths.STORIES[story](running)

        started = [pod for pod in running.node.ledger.pods if pod.bound]
        assert 0 < len(started) <= most_started
        assert not any(pod.removed_after_start for pod in started)
        assert growths.taken_back(running) == 0

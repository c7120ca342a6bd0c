"""A write's back-off, and a write whose reply is lost."""

from autoscaler import kube
from tests.support.policies import quick_policy


async def failing_growth(rig, errors, **policy):
    """The moments of the attempts count from the first."""
    rig.job(spec={"parallelism": 0}, annotations={"batch-autoscaler/paused": "true"})
    rig.values["depth"] = 5
    await rig.start(quick_policy("work", "depth", interval="1h", **policy))
    await rig.advance(1)
    rig.errors = errors
    rig.mark()
    rig.job(annotations={})
    await rig.advance()


def moments(rig):
    return [write[0] for write in rig.writes]


def reasons(rig):
    """Nothing makes pods here."""
    return [reason for reason, _ in rig.events if reason != "PodsNotCreated"]


async def test_failures_are_tried_again_after_doubling_pauses_up_to_30_s_and_told_once(rig):
    await failing_growth(rig, [kube.Forbidden("no")] * 7)
    assert rig.report("work").write_failure.message == "no"

    await rig.advance(200)

    assert moments(rig) == [0, 1000, 3000, 7000, 15_000, 31_000, 61_000, 91_000]
    assert reasons(rig) == ["WriteFailed", "ScaledUp"]
    assert rig.report("work").write_failure is None


async def test_the_servers_retry_after_is_kept_to(rig):
    await failing_growth(rig, [kube.Transient("busy", retry_after=7)])
    await rig.advance(20)
    assert moments(rig) == [0, 7000]


async def test_three_conflicts_are_free_and_later_ones_back_off(rig):
    await failing_growth(rig, [kube.Conflict("modified")] * 7)
    await rig.advance(20)
    assert moments(rig) == [0, 0, 0, 0, 100, 300, 700, 1500]
    assert reasons(rig) == ["ScaledUp"]


async def test_a_write_whose_reply_is_lost_counts_once_it_shows(rig):
    await failing_growth(rig, [kube.Transient("reset")])

    rig.job(spec={"parallelism": 5})
    await rig.advance(200)

    assert moments(rig) == [0]
    assert (rig.report("work").scale_ups, rig.report("work").write_failure) == (1, None)


async def test_a_write_whose_reply_is_lost_holds_its_units_until_it_can_no_longer_land(rig):
    await failing_growth(rig, [kube.Transient("reset")], budget={"name": "pool"})
    await rig.advance(0.11)
    [lost_at] = moments(rig)
    await rig.start(quick_policy("work", "depth", interval="1h", budget={"name": "pool"}, max=0))

    await rig.advance(lost_at / 1000 + 119.999 - 0.16)
    assert rig.budgets.named("pool").report().used == 5
    await rig.advance(0.002)
    assert rig.budgets.named("pool").report().used == 0

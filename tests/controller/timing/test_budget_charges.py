"""Who is charged for what, on a budget of 10. A policy's first version is what a restart finds."""

import pytest
import yaml

from autoscaler import kube
from autoscaler.policy import PAUSED_ANNOTATION, parse_config
from tests.support.policies import quick_policy

LEAVING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


def claim(name, mode="immediate", budget=None, **fields):
    return quick_policy(name, "depth", mode=mode, budget={"name": "pool", **(budget or {})}, **fields)


def configure(rig, namespaces):
    config = {"sources": {"default": {"url": "http://127.0.0.1:1"}}}
    config["budgets"] = {"pool": {"limit": 10, "namespaces": namespaces}}
    rig.services.reloader.config = parse_config(yaml.safe_dump(config))
    rig.config_maps.config_changed()


def pool(rig):
    return rig.budgets.named("pool").report()


async def b_waits_for(rig, policy, *, pods=10, **metadata):
    rig.values["depth"] = 20
    rig.busy_job(pods, "a", **metadata)
    rig.job("b", spec={"parallelism": 0})
    await rig.start(policy, "a")
    await rig.start(claim("b", budget={"priority": -1}), "b")
    await rig.advance(3)


@pytest.mark.parametrize(
    "newcomer",
    [
        claim("a", budget={"cost": 1000}),
        claim("a", budget={"cost": 10, "priority": 5}),
        claim("a", budget={"cost": 10, "weight": 5}),
        claim("a", budget={"cost": 10}, dryRun=True),
        claim("a", budget={"cost": 10}, dryRun=True, maxx=1),
        claim("a", budget={"cost": 1000}, maxx=1),
    ],
)
async def test_a_refused_claim_or_a_dry_run_neither_shrinks_nor_blocks_another(rig, newcomer):
    rig.values["depth"] = 4
    rig.busy_job(4, "b")
    await rig.start(claim("b"), "b")
    rig.busy_job(1, "a")
    await rig.start(newcomer, "a")
    await rig.advance(3)
    rig.values["depth"] = 20
    await rig.advance(1.3)

    assert [write[1:] for write in rig.writes] == [("b", 10)]
    assert (pool(rig).used, pool(rig).wanted, pool(rig).problems) == (10, 20, ())


@pytest.mark.parametrize(
    ("newcomer", "annotations"),
    [
        (claim("a", budget={"cost": 10, "priority": -1}), {PAUSED_ANNOTATION: "true"}),
        (claim("a", budget={"cost": 10}, maxx=1), {}),
    ],
    ids=["paused", "invalid"],
)
async def test_what_a_lower_priority_or_an_invalid_policy_holds_shrinks_nobody(rig, newcomer, annotations):
    rig.values["depth"] = 4
    rig.busy_job(4, "b")
    await rig.start(claim("b"), "b")
    rig.busy_job(1, "a", annotations=annotations)
    await rig.start(newcomer, "a")
    rig.values["depth"] = 20
    await rig.advance(10)

    assert rig.writes == []
    assert rig.report("b").decision.reason == "BudgetWaiting"


@pytest.mark.parametrize(
    ("right", "wrong", "used", "presumed"),
    [
        ("max:", "maks:", 10, 0),
        ("max: 20", "max: [20", 10, 0),
        ("budget:", "budgte:", 100, 10),
        ("name: pool", "name: pol", 10, 1),
        ("name: pool", "title: pool", 100, 10),
        ("name: pool", "name: pool\n  cost: 1000", 100, 0),
        ("name: pool", "name: pool\n  priority: 7", 10, 0),
        ("target:", "object:", 10, 0),
        ("name: a", "name: A!", 10, 0),
    ],
)
async def test_a_policy_with_a_typo_is_still_charged_and_the_cause_is_shown(
    rig, right, wrong, used, presumed
):
    await b_waits_for(rig, yaml.safe_dump(claim("a")).replace(right, wrong), generation=2)
    await rig.advance(120)

    causes = ("Job team/a keeps what it holds, as its policy is invalid",)
    if presumed:
        charged = f"charged {presumed} for each of 10 workers"
        causes += (f"policy team/a/policy is {charged} because of its unknown budget",)
    assert rig.writes == []
    assert (pool(rig).used, pool(rig).problems) == (used, causes)
    assert causes[-1] in rig.report("b").decision.message

    await rig.start(claim("a", max=6), "a")
    for number in range(4):
        rig.delete(kube.PODS, f"a-{number}")
    await rig.advance(7)
    assert (rig.size("a"), rig.size("b"), pool(rig).problems) == (6, 4, ())


async def test_a_policy_without_a_trace_of_a_budget_is_not_charged(rig):
    await b_waits_for(rig, "???")
    assert rig.size("b") == 10


async def test_a_claim_that_the_config_stops_allowing_stays_charged(rig):
    configure(rig, {"team": {"maxPriority": 1}})
    await b_waits_for(rig, claim("a", budget={"priority": 1}))
    configure(rig, ["team"])
    await rig.advance(120)
    assert (rig.report("a").decision.reason, rig.writes) == ("BudgetUnavailable", [])


async def test_a_namespace_is_given_no_more_than_its_limit(rig):
    configure(rig, {"te*": {"limit": 7}})
    await b_waits_for(rig, claim("a", max=4), pods=4)
    assert rig.size("b") == 3
    assert "its namespace's limit is 7" in rig.report("b").decision.message

    rig.busy_job(9, "a", annotations={PAUSED_ANNOTATION: "true"})
    await rig.advance(10)
    assert (pool(rig).used, pool(rig).problems) == (
        7,
        ("namespace team holds 9, and is charged its limit of 7",),
    )


async def test_finished_and_suspended_jobs_want_nothing(rig):
    await b_waits_for(rig, claim("a", max=4), pods=4)
    rig.job("a", status={"conditions": [{"type": "Complete", "status": "True"}]})
    rig.job("b", spec={"suspend": True})
    for number in range(4):
        rig.pod(f"a-{number}", "Succeeded", tracked=False)
    await rig.advance(6)
    assert (pool(rig).used, pool(rig).wanted) == (0, 0)


@pytest.mark.parametrize("how", ["deleted", "suspended", "lowered"])
async def test_pods_that_come_after_a_size_is_gone_are_charged(rig, how):
    await b_waits_for(rig, claim("a"), pods=2)
    assert rig.size("a") == 10
    if how == "deleted":
        rig.delete(kube.JOBS, "a")
    elif how == "suspended":
        rig.job("a", spec={"suspend": True})
    else:
        await rig.start(claim("a", max=0), "a")
    for number in range(2, 9):
        await rig.advance(2)
        assert rig.size("b") == 0
        rig.pod(f"a-{number}")
    for number in range(9):
        rig.pod(f"a-{number}", **LEAVING)

    await rig.advance(60)
    assert rig.size("b") == 1


@pytest.mark.parametrize(
    "edit", [None, {"dryRun": True}, {"budget": None}], ids=["deleted", "dry", "no budget"]
)
async def test_a_job_that_leaves_is_charged_for_the_pods_that_it_replaces_for_30_seconds(rig, edit):
    await b_waits_for(rig, claim("a"))
    if edit is None:
        rig.delete(kube.CONFIG_MAPS, "a")
    else:
        await rig.start(claim("a") | edit, "a")
    for number in range(14):
        rig.pod(f"a-{number}", "Succeeded", tracked=False)
        await rig.advance(1)
        rig.pod(f"a-{number + 10}")
        await rig.advance(1)
    assert rig.size("b") == 0
    await rig.advance(3)
    assert rig.size("b") == 10


@pytest.mark.parametrize("hint", [{}, {"itemDuration": "1s"}], ids=["first run", "known duration"])
async def test_a_deadline_with_no_share_has_no_eta_and_a_warning_that_names_the_budget(rig, hint):
    await b_waits_for(rig, claim("a"))
    rig.job("due", spec={"parallelism": 0})
    await rig.start(claim("due", budget={"priority": -1}, goal={"finishWithin": "1h"}, worker=hint), "due")
    await rig.advance(0.3)

    assert rig.report("due").decision.eta is None
    [warning] = [text for reason, text in rig.events if reason == "DeadlineAtRisk"]
    assert "budget pool allows 0" in warning
    assert "max" not in warning


@pytest.mark.parametrize(("within", "at_risk"), [("1h", True), ("24h", False)])
async def test_the_eta_is_for_the_share(rig, within, at_risk):
    await b_waits_for(rig, claim("a", max=9), pods=9)
    fields = {"goal": {"finishWithin": within}, "worker": {"itemDuration": "10s"}, "min": 5}
    await rig.start(claim("b", budget={"priority": -1}, **fields), "b")
    await rig.advance(2)

    decision = rig.report("b").decision
    assert decision.desired == 1
    assert decision.eta - decision.wall_offset - decision.at > 1000 * 10
    assert any("budget pool allows 1" in each.message for each in decision.conditions) == at_risk


async def test_after_a_takeover_nobody_grows_while_a_member_namespace_has_policies_to_read(rig):
    configure(rig, ["team", "slow"])
    rig.services.role.took_over_at = rig.clock.now()
    rig.services.work.hold("slow")
    rig.services.work.hold("outsider")
    rig.values["depth"] = 20
    rig.job("b", spec={"parallelism": 0})
    await rig.start(claim("b"), "b")
    await rig.advance(10)
    assert rig.writes == []

    rig.services.work.release("slow")
    await rig.advance(3)
    assert rig.size("b") == 10

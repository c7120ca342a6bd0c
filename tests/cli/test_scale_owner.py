"""`scale` and a running controller agree on which policy owns a target."""

import time
from datetime import datetime

import pytest
import yaml

from tests.support import deployment, eventually, job
from tests.support.command_line import run
from tests.support.policies import apply_policy, quick_policy

LIVE = quick_policy("work", "absent", min=2, max=2)
DRY = LIVE | {"dryRun": True}
SELECTING = LIVE | {"target": {"kind": "jobs", "selector": "team=a"}}
OF_ANOTHER = quick_policy("another", "absent")

BROKEN_EDITS = {
    "a bad value": LIVE | {"max": "many"},
    "a bad value, with a selector": SELECTING | {"min": 30},
    "a misspelt target": LIVE | {"target": {"kind": "Job", "nmae": "work"}},
    "bad YAML": yaml.safe_dump(LIVE) + "worker: {",
    "a second target": yaml.safe_dump(LIVE) + "target: {kind: Job, name: another}\n",
    "no text": "",
}


@pytest.fixture
def scale(proxied_kubeconfig):
    def scale(target="job/work"):
        return run("scale", target, "--replicas", 7, "--kubeconfig", proxied_kubeconfig)

    return scale


@pytest.fixture
def work(api):
    api.create(job("work", completions=10, labels={"team": "a"}))


async def apply_in_order(api, **policies):
    """Each in a ConfigMap of its own that is older than the next. Their times are whole seconds."""
    created = 0
    for config_map, policy in policies.items():
        await eventually(lambda created=created: time.time() >= created + 1)
        stored = apply_policy(api, policy, config_map=config_map)
        created = datetime.fromisoformat(stored["metadata"]["creationTimestamp"]).timestamp()


async def verdict(controller, *policies):
    """The policy that holds `work`, once the controller has matched all of these and made a decision."""

    async def settled():
        status = await controller.status()
        matched = {each["name"] for each in status["policies"] if each["targets"] or each["problems"]}
        assert matched >= set(policies)
        return next((each for each in status["targets"] if each["name"] == "work" and each["mode"]), None)

    return (await eventually(settled))["policy"]


async def break_policy(api, controller, config_map, text, key="policy.yaml"):
    apply_policy(api, text, config_map=config_map, key=key)

    async def noticed():
        return "InvalidPolicy" in await controller.problems(f"{config_map}/policy")

    await eventually(noticed)


async def test_an_older_dry_run_shields_the_target(api, work, controller, scale):
    await apply_in_order(api, zebra=DRY, ant=SELECTING)
    assert await verdict(controller, "zebra/policy", "ant/policy") == "zebra/policy"

    outcome = await scale()
    assert (outcome.code, outcome.err) == (0, "")

    async def seen():
        return (await controller.target("work"))["size"]

    await eventually(seen, equals=7)
    assert not controller.logs("scaled")


async def test_a_later_dry_run_does_not(api, work, controller, scale):
    await apply_in_order(api, zebra=SELECTING, ant=DRY)
    assert await verdict(controller, "zebra/policy", "ant/policy") == "zebra/policy"
    outcome = await scale()
    assert outcome.code == 1
    assert "policy zebra/policy manages it" in outcome.err


async def test_at_the_same_age_the_first_policy_name_wins(api, work, controllers, scale):
    def made_in_one_second():
        api.delete("configmaps")
        made = [apply_policy(api, LIVE, config_map=name) for name in ("a", "a-b")]
        return len({each["metadata"]["creationTimestamp"] for each in made}) == 1

    await eventually(made_in_one_second)
    # The ConfigMaps' own names sort the other way.
    assert await verdict(await controllers.start(), "a/policy", "a-b/policy") == "a-b/policy"
    assert "policy a-b/policy manages it" in (await scale()).err


@pytest.mark.parametrize("edit", BROKEN_EDITS)
async def test_a_broken_edit_may_still_be_in_force(api, work, controller, scale, edit):
    apply_policy(api, LIVE)
    assert await verdict(controller, "scaling/policy") == "scaling/policy"
    await break_policy(api, controller, "scaling", BROKEN_EDITS[edit])

    outcome = await scale()
    assert outcome.code == 0
    assert "warning: policy scaling/policy is invalid now" in outcome.err
    await eventually(lambda: api.parallelism("work"), equals=2)


async def test_so_may_a_policy_with_a_twin_key(api, controller, scale):
    api.create(deployment("work"))
    apply_policy(api, quick_policy("work", "absent", kind="deploy", mode="immediate", max=1))
    assert await verdict(controller, "scaling/policy") == "scaling/policy"
    await break_policy(api, controller, "scaling", OF_ANOTHER, key="policy.yml")

    assert "policy scaling/policy is invalid now" in (await scale("deploy/work")).err
    await eventually(lambda: api.get("deployments/work")["spec"]["replicas"], equals=1)


@pytest.mark.parametrize(("later", "code"), [(DRY, 0), (LIVE, 1)], ids=["dry run", "live"])
async def test_an_older_broken_policy_casts_doubt_on_a_later_one(api, work, controller, scale, later, code):
    await apply_in_order(api, old=LIVE, new=later)
    await verdict(controller, "old/policy", "new/policy")
    await break_policy(api, controller, "old", BROKEN_EDITS["a bad value"])
    assert await verdict(controller) == "old/policy"

    outcome = await scale()
    assert outcome.code == code
    assert "warning: policy old/policy is invalid now" in outcome.err


async def test_a_broken_policy_that_cannot_own_the_target_is_not_mentioned(api, work, controller, scale):
    await apply_in_order(api, other=OF_ANOTHER | {"max": "many"}, dry=DRY, late="worker: {")
    assert await verdict(controller, "other/policy", "dry/policy", "late/policy") == "dry/policy"
    outcome = await scale()
    assert (outcome.code, outcome.err) == (0, "")


async def test_nor_is_one_whose_target_is_paused(api, controller, scale):
    api.create(job("work", completions=10, annotations={"batch-autoscaler/paused": "true"}))
    apply_policy(api, LIVE)
    await verdict(controller, "scaling/policy")
    await break_policy(api, controller, "scaling", BROKEN_EDITS["bad YAML"])
    assert await controller.reason("work") == "Paused"
    outcome = await scale()
    assert (outcome.code, outcome.err) == (0, "")

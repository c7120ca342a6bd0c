"""A budget through a typo and a restart, by the node's own count of pods."""

import msgspec
import pytest
import yaml

from autoscaler.cli.status.text import status_lines
from autoscaler.sandbox import Node
from autoscaler.telemetry.status import Status
from tests.controller.test_budget_faults import LABELS, add, budget_of, running
from tests.support import consistently, eventually, job
from tests.support.policies import apply_policy, quick_policy

KEEPS = "/a keeps what it holds"
NO_BUDGET = "/a/policy is charged 8 for each of 3 workers because of its unknown budget"
NO_TARGET = "/a/policy is charged 2 for each of 3 workers because of its unknown target"


@pytest.fixture
def config(tmp_path):
    def write(**namespaces_by_budget):
        budgets = {name: {"limit": 8, "namespaces": each} for name, each in namespaces_by_budget.items()}
        path = tmp_path / "config.yaml"
        path.write_text(yaml.safe_dump({"budgets": budgets}))
        return path

    return write


def misspell(api, policy, right, wrong):
    text = yaml.safe_dump(policy)
    assert right in text
    apply_policy(api, text.replace(right, wrong), config_map="a")


async def message(controller, name):
    return (await controller.target(name) or {}).get("message") or ""


async def is_told(controller, name, words):
    return words in await message(controller, name)


@pytest.mark.parametrize(
    ("shape", "right", "wrong", "told", "setting"),
    [
        *((shape, "max: 20", "max: [20", KEEPS, "") for shape in ("job", "gated", "launched", "deployment")),
        ("job", "budget:", "budgte:", NO_BUDGET, ""),
        ("gated", "budget:", "budget", NO_BUDGET, ""),
        ("launched", "cost: 2", "cots: 2", NO_BUDGET, ""),
        ("gated", "name: gpus", "name: cards", "2 for each of 3 workers because of its unknown budget", ""),
        ("gated", "name: gpus", "name: cards", NO_BUDGET, "two budgets"),
        ("gated", "target:", "taget:", KEEPS, ""),
        ("deployment", "target:", "taget:", NO_TARGET, ""),
        ("launched", "launch:", "lanch:", NO_TARGET, ""),
        ("job", "kind: Job", "kind: Jbo", NO_TARGET, ""),
        ("job", "target:", "taget:", NO_TARGET, "a policy selector"),
    ],
)
async def test_a_typo_and_a_restart_free_nothing_and_shrink_nobody_until_it_is_mended(
    shape, right, wrong, told, setting, api, node, gauges, controllers, config, chart_account
):
    chart_account.allow_launching(api)
    gauges.set("depth", 3)
    await gauges.visible()  # Without data, a gated Job runs at the size that it has.
    others = {"connections": [api.namespace]} if setting == "two budgets" else {}
    settings = {"config": config(gpus=[api.namespace], **others)}
    if setting == "a policy selector":
        settings["policy_selector"] = "!elsewhere"
    first = await controllers.start(**settings)
    _, policy = add(api, "a", shape, cost=2)
    await eventually(lambda: running(node), equals=3)
    add(api, "b", "job", mode="immediate", priority=-1)
    await eventually(lambda: running(node), equals=5)
    await first.stop()
    misspell(api, policy, right, wrong)

    second = await controllers.start(**settings)

    await eventually(lambda: is_told(second, "b", told))
    await consistently(lambda: (node.ledger.peak(), api.parallelism("b")), equals=(5, 2), duration=2)
    assert await second.reason("b") == "BudgetWaiting"
    assert {event["reason"] for event in api.events("a")} & {"InvalidPolicy", "UnknownKind"}
    status = "\n".join(status_lines(msgspec.convert(await second.status(), Status), None, None))
    assert told in status.partition("Faults")[2].partition("\n\n")[0]

    apply_policy(api, policy | {"budget": {"name": "gpus"}}, config_map="a")
    await eventually(lambda: api.parallelism("b"), equals=3)


@pytest.mark.parametrize(("grant", "grows_to"), [(None, 8), ({"limit": 3}, 5), ({}, 0)])
async def test_an_unreadable_policy_takes_what_its_namespace_may_and_only_while_workers_run(
    grant, grows_to, api, other, sandbox, gauges, controllers, config
):
    gauges.set("depth", 20)
    grants = {api.namespace: {}} | ({} if grant is None else {other.namespace: grant})
    with Node(sandbox, other.namespace) as theirs, Node(sandbox, api.namespace) as ours:
        other.create(job("a", parallelism=1))
        apply_policy(other, "{target: [, budget: {name: gpus")
        await eventually(lambda: running(theirs), equals=1)
        add(api, "b", "job")
        controller = await controllers.start(
            config=config(gpus=grants), watch_namespaces=(api.namespace, other.namespace)
        )

        await eventually(lambda: is_told(controller, "b", "" if grant is None else other.namespace))
        await eventually(lambda: running(ours), equals=grows_to)
        await consistently(lambda: api.parallelism("b"), equals=grows_to, duration=2)

        other.delete("jobs/a", propagationPolicy="Background")
        await eventually(lambda: running(ours), equals=8)
        assert (await budget_of(controller))["problems"] == []


async def test_a_broken_policy_that_has_no_budget_is_charged_nothing(api, gauges, controllers, config):
    gauges.set("depth", 20)
    api.create(job("a", parallelism=2))
    misspell(api, quick_policy("a", "depth"), "max: 20", "maks: [20")
    add(api, "b", "job")

    await controllers.start(config=config(gpus=[api.namespace]))

    await eventually(lambda: api.parallelism("b"), equals=8)


@pytest.mark.parametrize(("right", "wrong", "peak"), [("max: 20", "max: [20", 4), ("budget:", "budgte:", 1)])
async def test_a_gated_job_goes_on_working_through_its_queue(
    right, wrong, peak, api, node, queue, gauges, controllers, config
):
    node.run(LABELS, queue, one_item=True)
    queue.put(0.3, count=1000)
    misspell(api, add(api, "a", "gated", cost=2)[1], right, wrong)

    await controllers.start(config=config(gpus=[api.namespace]))

    await eventually(lambda: len(node.ledger.finished) >= 2 * peak + 2, timeout=60)
    assert node.ledger.peak() == peak

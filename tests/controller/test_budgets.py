"""Jobs contending for a budget."""

import pytest
import yaml

from tests.rigs import ManualNode
from tests.support import consistently, eventually, job
from tests.support.policies import apply_policy, quick_policy


@pytest.fixture
def set_limit(tmp_path, namespace):
    def write(limit):
        budget = {"limit": limit, "namespaces": {namespace: {"maxPriority": 1, "maxWeight": 2}}}
        path = tmp_path / "config.yaml"
        path.write_text(yaml.safe_dump({"budgets": {"gpus": budget}}))
        return path

    return write


@pytest.fixture
def manual_node(sandbox, namespace):
    with ManualNode(sandbox, namespace, hold_deletions=True) as running:
        yield running


def claim(api, name, depth, *, mode=None, queue=None, completions=100, **budget):
    api.create(job(name, parallelism=0, completions=completions))
    policy = quick_policy(name, depth, mode=mode, queue=queue, budget={"name": "gpus", **budget})
    apply_policy(api, policy, key=f"{name}.yaml")


async def test_shares_follow_weights_and_a_changed_limit(api, gauges, controllers, set_limit):
    gauges.set("depth", 20)
    await gauges.visible()
    claim(api, "heavy", "depth", weight=2)
    claim(api, "light", "depth")
    controller = await controllers.start(config=set_limit(9))

    await eventually(lambda: [api.parallelism("heavy"), api.parallelism("light")], equals=[6, 3])
    await eventually(lambda: len(controller.logs("scaled")), equals=2)
    await eventually(lambda: controller.reason("light"), equals="BudgetShare")
    assert (await controller.target("light"))["budget"]["entitled"] == 3
    await eventually(lambda: controller.metric("budget_used", budget="gpus"), equals=9)

    set_limit(3)
    await eventually(lambda: [api.parallelism("heavy"), api.parallelism("light")], equals=[2, 1])


async def test_a_place_is_granted_only_once_its_pod_is_gone(api, gauges, manual_node, controllers, set_limit):
    gauges.set("depth", 20)
    controller = await controllers.start(config=set_limit(2))
    claim(api, "low", "depth", mode="immediate")
    await eventually(lambda: len(api.pod_names("low")), equals=2)
    first, second = api.pod_names("low")
    manual_node.ready(first, second)
    await eventually(lambda: controller.metric("ready_workers"), equals=2)

    claim(api, "high", "depth", priority=1)
    await eventually(lambda: api.pod_names("low"), equals=[])
    await eventually(lambda: controller.reason("high"), equals="BudgetWaiting")
    await consistently(lambda: api.parallelism("high"), equals=0, duration=2)

    manual_node.remove(first)
    await eventually(lambda: api.parallelism("high"), equals=1)
    api.patch("configmaps/scaling", {"data": {"low.yaml": None}})
    api.delete("jobs/low")
    await consistently(lambda: api.parallelism("high"), equals=1, duration=1.5)
    manual_node.remove(second)
    await eventually(lambda: api.parallelism("high"), equals=2)


async def test_contending_jobs_all_finish_and_never_exceed_it(api, namespace, node, controllers, set_limit):
    await controllers.start(config=set_limit(8))
    for name, budget in (("low", {}), ("costly", {"cost": 2}), ("high", {"priority": 1})):
        queue = node.queue(f"{namespace}-{name}")
        node.run({"app": name}, queue, one_item=True)
        queue.put(1.0, count=16)
        claim(
            api, name, queue.depth_query, queue={"inFlight": queue.in_flight_query}, completions=16, **budget
        )
        await eventually(lambda name=name: api.pods(name), timeout=60)

    await eventually(lambda: len(node.ledger.finished), equals=48, timeout=120)

    steps = []
    for pod in node.ledger.pods:
        cost = 2 if pod.name.startswith("costly") else 1
        if pod.bound is not None:
            steps += [(pod.bound, cost), (pod.exited or float("inf"), -cost)]
    in_use, peak = 0, 0
    for _, step in sorted(steps):
        in_use += step
        peak = max(peak, in_use)
    assert peak == 8
    assert not node.ledger.disturbed


async def test_a_claim_above_its_grant_is_refused_and_a_suspended_job_holds_nothing(
    api, gauges, controllers, set_limit
):
    gauges.set("depth", 20)
    controller = await controllers.start(config=set_limit(4))
    claim(api, "greedy", "depth", priority=5)
    claim(api, "modest", "depth")
    api.create(job("suspended", parallelism=4, completions=100, suspend=True))
    apply_policy(api, quick_policy("suspended", "depth", budget={"name": "gpus"}), key="suspended.yaml")

    await eventually(lambda: api.parallelism("modest"), equals=4)

    await eventually(lambda: controller.reason("greedy"), equals="BudgetUnavailable")
    await eventually(lambda: controller.metric("budget_used"), equals=4)
    assert api.parallelism("greedy") == 0
    assert "budget.priority" in (await controller.problems("scaling/greedy"))["InvalidPolicy"]

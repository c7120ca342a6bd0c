"""Plain Jobs on a cluster whose admission policy gates the pods of a labelled Job."""

import asyncio
import random
import signal
import sys

import pytest

from autoscaler.core.ways.gated.model import GATE
from autoscaler.core.ways.gated_on_demand.label import LABEL, LENT_UNTIL
from tests.rigs import Sandbox
from tests.support import consistently, eventually, job
from tests.support.command_line import kubeconfig_with, run
from tests.support.policies import apply_policy, quick_policy
from tests.support.shrinking import losses, pods_of, wait_for_event


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(scrape_interval=0.25, auto_gate=True) as running:
        yield running


@pytest.fixture
def without_the_policy(sandbox):
    yield sandbox.kubernetes.remove_auto_gate
    sandbox.kubernetes.install_auto_gate()


def is_labelled(api):
    return LABEL in api.get("jobs/work")["metadata"].get("labels", {})


def state(api):
    """Whether it has the label, its parallelism, and its open and gated pods."""
    gated = [GATE in str(pod["spec"].get("schedulingGates")) for pod in api.pods("work")]
    return is_labelled(api), api.parallelism("work"), gated.count(False), gated.count(True)


def started(node):
    return sum(pod.bound is not None for pod in node.ledger.pods)


def harm(node):
    return node.ledger.disturbed or [pod for pod in node.ledger.pods if pod.removed_after_start]


async def protection(controller):
    return (await controller.target("work"))["protection"]


async def four_at_work(api, manual_node, **spec):
    api.create(job("work", parallelism=4, completions=500, **spec))
    manual_node.ready(*(names := await pods_of(api, "work", 4)))
    await eventually(lambda: api.get("jobs/work")["status"].get("ready"), equals=4)
    return names


def policy_of(size, **fields):
    """Its next reading is a long way off, so its gated pods stay."""
    return quick_policy("work", "vector(9999)", **{"max": size, "interval": "5m", **fields})


async def in_mid_shrink(api, manual_node):
    names = await four_at_work(api, manual_node)
    apply_policy(api, policy_of(1))
    await eventually(lambda: is_labelled(api))
    manual_node.finish(*names[:2])
    await eventually(lambda: state(api), equals=(True, 4, 2, 2))


async def busy_job(api, node, queue, items=60, **spec):
    chance = random.Random(1)
    node.run({"app": "work"}, queue, one_item=True, startup=0.2)
    for _ in range(items):
        queue.put(chance.uniform(0.5, 2.0))
    api.create(job("work", parallelism=8, completions=items, **spec))
    policy = quick_policy("work", queue.depth_query, queue={"inFlight": queue.in_flight_query}, max=8)
    await eventually(lambda: len(node.ledger.finished) >= 2)
    return policy


@pytest.mark.parametrize("spec", [{}, {"completionMode": "Indexed"}], ids=["plain", "indexed"])
async def test_a_job_that_ran_before_the_install_shrinks_without_loss(spec, api, node, queue, controllers):
    policy = await busy_job(api, node, queue, **spec)
    controller = await controllers.start()

    apply_policy(api, policy | {"max": 2})
    await eventually(lambda: state(api)[:2], equals=(False, 2), timeout=60)
    assert await protection(controller) == "autoGate"
    apply_policy(api, policy)

    await eventually(lambda: "Complete" in api.conditions("jobs/work"), timeout=60)
    assert not harm(node)
    assert started(node) == 60
    assert any(pod.gated for pod in node.ledger.pods), "no pod was held at the gate"
    await eventually(lambda: is_labelled(api), equals=False)


async def test_finished_pods_are_not_replaced_once_the_items_have_run_out(api, node, queue, controller):
    node.run({"app": "work"}, queue, one_item=True, startup=0.2)
    api.create(job("work", parallelism=0, completions=1000))
    apply_policy(
        api, quick_policy("work", queue.depth_query, queue={"inFlight": queue.in_flight_query}, max=6)
    )

    queue.put(2.0, count=14)

    await eventually(lambda: len(node.ledger.finished), equals=14, timeout=60)
    await eventually(lambda: state(api), equals=(False, 0, 0, 0))
    assert started(node) == 14
    assert not harm(node)


async def test_a_job_of_short_items_that_are_taken_at_once_completes(api, node, queue, controller):
    node.run({"app": "work"}, queue, one_item=True)
    api.create(job("work", parallelism=0, completions=30))
    apply_policy(
        api, quick_policy("work", queue.depth_query, queue={"inFlight": queue.in_flight_query}, max=8)
    )

    queue.put(0.5, count=30)

    await eventually(lambda: "Complete" in api.conditions("jobs/work"), timeout=90)
    assert (len(node.ledger.finished), started(node), harm(node)) == (30, 30, [])


async def test_a_job_that_is_not_held_back_has_no_label_and_runs_on_without_us(api, manual_node, controllers):
    names = await four_at_work(api, manual_node)
    controller = await controllers.spawn()
    apply_policy(api, policy_of(4, interval="1s"))
    await eventually(lambda: protection(controller), equals="autoGate")
    await consistently(lambda: is_labelled(api), equals=False, duration=1.5)

    await controller.stop()
    manual_node.finish(*names)

    await eventually(lambda: api.get("jobs/work")["status"].get("succeeded"), equals=4)
    await eventually(lambda: state(api), equals=(False, 4, 4, 0))


async def test_a_budget_takes_back_places_as_pods_finish(api, manual_node, controllers, tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        f"budgets: {{pods: {{limit: 4, namespaces: {{{api.namespace}: {{maxPriority: 1}}}}}}}}"
    )
    await controllers.start(config=config)
    names = await four_at_work(api, manual_node)
    apply_policy(api, policy_of(4, budget={"name": "pods"}))
    api.create(job("urgent", parallelism=0, completions=500))
    urgent = quick_policy("urgent", "vector(999)", max=2, budget={"name": "pods", "priority": 1})
    apply_policy(api, urgent, config_map="urgent")
    await eventually(lambda: is_labelled(api))

    manual_node.finish(*names[:2])

    await pods_of(api, "urgent", 2)
    assert api.pod_names("work") == names[2:]


async def test_pods_that_fit_on_no_node_are_given_up(api, manual_node, controller):
    api.create(job("work", parallelism=4, completions=500))
    names = await pods_of(api, "work", 4)
    manual_node.ready(names[0])
    manual_node.refuse(*names[1:])

    apply_policy(api, policy_of(1, interval="1s"))

    await eventually(lambda: state(api), equals=(False, 1, 1, 0))
    assert api.pod_names("work") == names[:1]


@pytest.mark.parametrize(
    "event",
    [
        lambda api: api.delete("configmaps/scaling"),
        lambda api: api.patch(
            "jobs/work", {"metadata": {"annotations": {"batch-autoscaler/paused": "true"}}}
        ),
        lambda api: apply_policy(api, policy_of(1, dryRun=True)),
        lambda api: apply_policy(api, quick_policy("another", "vector(1)")),
    ],
    ids=["policy deleted", "paused", "dry run", "policy moved"],
)
async def test_a_job_that_is_no_longer_ours_is_left_with_no_label_and_no_gate(
    event, api, manual_node, controller
):
    await in_mid_shrink(api, manual_node)

    event(api)

    await eventually(lambda: state(api), equals=(False, 4, 4, 0))
    assert "LeftGated" not in {each["reason"] for each in api.events("work")}


async def test_so_is_one_whose_policy_went_while_we_were_down(api, manual_node, controllers):
    first = await controllers.spawn()
    await in_mid_shrink(api, manual_node)
    await first.stop()
    api.delete("configmaps/scaling")

    await controllers.start()

    await eventually(lambda: state(api), equals=(False, 4, 4, 0))


async def test_a_controller_with_the_feature_off_tidies_up_and_drains_by_time(api, manual_node, controllers):
    first = await controllers.spawn()
    await in_mid_shrink(api, manual_node)
    await first.stop()

    second = await controllers.start(auto_gate=False)

    await eventually(lambda: state(api), equals=(False, 4, 4, 0))
    assert await protection(second) == "timed"


async def test_the_last_replica_to_stop_lets_the_job_run_on(api, manual_node, controllers):
    first = await controllers.start(leader_elect=True)
    await in_mid_shrink(api, manual_node)
    second = await controllers.start(leader_elect=True)

    await first.stop()
    await eventually(lambda: protection(second), equals="autoGate")
    await consistently(lambda: (is_labelled(api), state(api)[2]), equals=(True, 2), duration=1)

    await second.stop()
    labelled, size, open_pods, gated = state(api)
    assert (labelled, open_pods, gated) == (False, size, 0)


async def test_ungate_is_the_way_out_after_a_crash(sandbox, api, manual_node, controllers):
    controller = await controllers.spawn()
    await in_mid_shrink(api, manual_node)
    api.create(job("by-choice", completions=5, pod_spec={"schedulingGates": [{"name": GATE}]}))
    await pods_of(api, "by-choice", 1)
    await controller.stop()
    where = ("-n", api.namespace, "--kubeconfig", sandbox.kubeconfig)

    outcome = await run("ungate", *where)

    assert outcome.out == f"{api.namespace} job/work has no label now; pods let through: 2\n"
    assert state(api) == (False, 4, 4, 0)
    assert api.pods("by-choice")[0]["spec"]["schedulingGates"]
    assert (await run("ungate", *where)).out == "No Job has the label, or pods behind its gate.\n"
    assert (await run("ungate", "job/absent", *where)).code == 1


async def test_a_tool_that_keeps_removing_the_label_causes_no_loss(api, node, queue, controller):
    policy = await busy_job(api, node, queue)
    removals = []

    async def revert():
        while True:
            await asyncio.sleep(0.7)
            if is_labelled(api):
                removals.append(api.patch("jobs/work", {"metadata": {"labels": {LABEL: None}}}))

    reverting = asyncio.create_task(revert())
    apply_policy(api, policy | {"max": 2})
    try:
        await eventually(lambda: api.parallelism("work") <= 2 or queue.depth == 0, timeout=90)
    finally:
        reverting.cancel()
    assert removals
    assert not node.ledger.disturbed


async def test_without_the_policy_it_falls_back_on_the_timed_drain_and_says_so(
    api, node, queue, controller, without_the_policy
):
    await asyncio.to_thread(without_the_policy)
    policy = await busy_job(api, node, queue, items=300)

    apply_policy(api, policy | {"max": 4})

    await wait_for_event(api, "work", "ProtectionChanged")
    target = await controller.target("work")
    assert target["protection"] == "timed"
    assert "came without the gate" in target["protection_detail"]
    await eventually(lambda: state(api)[:2], equals=(False, 4), timeout=60)


async def test_the_policy_may_go_in_mid_shrink(api, manual_node, controller, without_the_policy):
    await in_mid_shrink(api, manual_node)
    first, second = [pod["metadata"]["name"] for pod in api.pods("work") if "nodeName" in pod["spec"]]
    before = set(api.pod_names("work"))
    await asyncio.to_thread(without_the_policy)
    await consistently(lambda: is_labelled(api), equals=True, duration=2)

    manual_node.finish(first)
    [slipped] = await eventually(lambda: set(api.pod_names("work")) - before)
    manual_node.ready(slipped)
    await eventually(lambda: protection(controller), equals="timed")
    apply_policy(api, policy_of(1, interval="1s"))

    await eventually(lambda: api.pod_names("work"), equals=sorted([second, slipped]))
    assert await losses(controller) == (0, 0)


async def test_a_job_whose_pods_name_their_node_keeps_the_timed_drain(api, controller):
    api.create(job("work", parallelism=2, completions=500, pod_spec={"nodeName": "big"}))
    apply_policy(api, policy_of(1))

    await eventually(lambda: protection(controller), equals="timed")

    assert "nodeName" in (await controller.target("work"))["protection_detail"]
    assert not is_labelled(api)


@pytest.fixture
def scale(sandbox, api):
    def scale(replicas, *flags, kubeconfig=sandbox.kubeconfig):
        where = ("-n", api.namespace, "--kubeconfig", kubeconfig)
        return run("scale", "job/work", "--replicas", replicas, *where, *flags)

    return scale


async def test_scale_drains_a_busy_job_beside_a_controller_that_has_it_paused(
    api, node, queue, controller, scale
):
    policy = await busy_job(api, node, queue, items=300, annotations={"batch-autoscaler/paused": "true"})
    apply_policy(api, policy)

    outcome = await scale(2, "--timeout", "1m")

    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out.startswith("job/work scaled from 8 to 2\n")
    assert (is_labelled(api), state(api)[3]) == (False, 0)
    assert LENT_UNTIL not in api.get("jobs/work")["metadata"]["annotations"]
    assert not harm(node)


async def test_scale_removes_no_pod_of_a_growth_that_is_under_way(api, node, scale):
    api.create(job("work", parallelism=120, completions=500))
    await eventually(lambda: node.ledger.pods, interval=0.01)

    outcome = await scale(100)

    assert outcome.code == 0, outcome.err
    await eventually(lambda: state(api), equals=(False, 100, 100, 0))
    assert not harm(node)


async def test_scale_without_time_to_wait_refuses_and_leaves_nothing(sandbox, api, manual_node, scale):
    names = await four_at_work(api, manual_node)
    assert "With --timeout" in (await scale(1)).err
    narrow = kubeconfig_with(sandbox, api, ("batch", "jobs", "get patch"), ("", "pods", "list"))
    assert "A policy shrinks" in (await scale(1, "--timeout", "1m", kubeconfig=narrow)).err

    scaling = asyncio.ensure_future(scale(1, "--timeout", "5s"))
    await eventually(lambda: is_labelled(api))
    manual_node.finish(names[0])
    outcome = await scaling

    assert outcome.code == 1
    assert "3 started pods have yet to finish, so its size is still 4" in outcome.err
    await eventually(lambda: state(api), equals=(False, 4, 4, 0))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
async def test_an_interrupted_scale_leaves_no_label_and_no_gate(number, sandbox, api, manual_node):
    names = await four_at_work(api, manual_node)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "autoscaler", "scale", "job/work", "--replicas=1", "--timeout=1m"),
        *("-n", api.namespace, "--kubeconfig", sandbox.kubeconfig),
    )
    try:
        await eventually(lambda: is_labelled(api))
        manual_node.finish(*names[:2])
        await eventually(lambda: state(api), equals=(True, 4, 2, 2))
    finally:
        process.send_signal(number)

    assert await process.wait() == 128 + number
    assert state(api) == (False, 4, 4, 0)

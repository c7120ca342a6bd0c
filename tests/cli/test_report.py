"""`report` and `explain --at`, on a real Prometheus that scraped a run with a failover."""

import asyncio
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from tests.support import cronjob, deployment, eventually, job
from tests.support.command_line import run
from tests.support.ledgers import SIZED, eviction, measured_age, seconds_on_node
from tests.support.policies import apply_policy, quick_policy

GOAL = 10


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def create_load(sandbox, api, node, stack):
    """A template that is held at max, a Deployment with idle workers, and a Job with a deadline."""
    queues = {name: node.queue(f"{api.namespace}-{name}") for name in ("render", "serve", "nightly")}

    def policy(name, kind, **fields):
        queue = {"inFlight": queues[name].in_flight_query}
        if name == "render":
            queue["oldestAge"] = stack.enter_context(measured_age(sandbox, node.ledger, queues[name]))
        apply_policy(
            api,
            quick_policy(name, queues[name].depth_query, kind=kind, queue=queue, **fields),
            key=f"{name}.yaml",
        )

    node.run({"app": "render"}, queues["render"], one_item=True, exit_when_empty=True, startup=2)
    template = cronjob(
        "render", parallelism=None, backoffLimit=0, pod_spec=SIZED | {"terminationGracePeriodSeconds": 1}
    )
    template["spec"]["suspend"] = True
    api.create(template)
    launch = {"target": {"kind": "CronJob", "name": "render", "launch": True}, "worker": {"itemDuration": 8}}
    policy("render", "CronJob", **launch, goal={"maxWait": GOAL}, max=4)
    node.run({"app": "serve"}, queues["serve"], startup=2)
    api.create(deployment("serve", replicas=0))
    policy("serve", "Deployment", min=4, max=4)
    node.run({"app": "nightly"}, queues["nightly"], one_item=True, startup=2)
    due = {"batch-autoscaler/deadline": stamp(time.time() + 3600)}
    api.create(job("nightly", parallelism=0, completions=3, annotations=due))
    policy("nightly", "Job", worker={"itemDuration": 14})
    queues["render"].put(8, count=14)
    queues["serve"].put(4)
    queues["serve"].put(40)  # What changes while nobody leads cannot be known, so this one outlasts that.
    queues["nightly"].put(14, count=3)
    return queues


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
async def replicas(sandbox, api, chart_account, controllers):
    chart_account.allow_launching(api)
    started = [await controllers.spawn("--leader-elect")]
    await eventually(lambda: started[0].logs("leading"))
    started.append(await controllers.spawn("--leader-elect"))
    addresses = [f"127.0.0.1:{each.port}" for each in started]
    await asyncio.to_thread(sandbox.prometheus.add_target, "reported", *addresses)
    yield started
    sandbox.prometheus.remove_target("reported")


async def test_a_run_with_a_failover_is_reported_as_the_ledger_has_it(sandbox, api, node, replicas, stack):
    began, ledger, (first, second) = time.time(), node.ledger, replicas
    queues = create_load(sandbox, api, node, stack)

    def scraped(metric):
        return sandbox.prometheus.value(
            f'sum(batch_autoscaler_{metric}{{target_namespace="{api.namespace}"}})'
        )

    await eventually(lambda: queues["render"].in_flight == 4)
    victims = [pod.name for pod in ledger.pods_of(app="render") if pod.live and pod.started]
    api.post(f"pods/{victims[0]}/eviction", eviction(victims[0]))
    node.fail(victims[1])
    await eventually(lambda: (scraped("evicted_pods_total"), scraped("failed_pods_total")), equals=(1, 1))
    await eventually(lambda: queues["render"].finished >= 2)
    first.process.kill()  # The Job meets its deadline while nobody leads.
    await eventually(lambda: second.logs("leading"), timeout=60)
    await eventually(lambda: scraped("queue_depth"))
    held_at = time.time()
    await eventually(lambda: queues["render"].finished == 14, timeout=120)
    await eventually(lambda: all(pod.released for pod in ledger.pods_of(app="render")))
    deleted_at = time.time()
    api.delete("cronjobs/render")
    await eventually(
        lambda: sandbox.prometheus.query('batch_autoscaler_reason{target_name="render"}'), equals=[]
    )
    ended = time.time()

    where = ("-n", api.namespace, "--prometheus-url", sandbox.prometheus_url)
    period = ("--since", stamp(began), "--until", stamp(ended))
    report = (await run("report", *period, *where, "--json")).json
    found = {target["name"]: target for target in report["targets"]}
    for name, target in found.items():
        pods = ledger.pods_of(app=name)
        on_node, starting = (
            seconds_on_node(pods, began, ended),
            seconds_on_node(pods, began, ended, lambda pod: pod.ready),
        )
        assert target["worker_hours"] * 3600 == pytest.approx(on_node, rel=0.05)
        assert target["starting_hours"] * 3600 == pytest.approx(starting, abs=0.05 * on_node)
    render, serve, nightly = (found[name] for name in queues)
    requested = [
        render[key] / render["worker_hours"] for key in ("cpu_core_hours", "memory_gib_hours", "gpu_hours")
    ]
    assert requested == pytest.approx([0.5, 2, 2], rel=0.01)
    assert (render["failed_pods"], render["evicted_pods"], render["interrupted_pods"]) == (1, 1, 0)
    assert (nightly["deadlines_met"], nightly["deadlines_missed"], serve["gpu_hours"]) == (1, 0, None)
    on_node = serve["worker_hours"] * 3600
    assert serve["idle_hours"] * 3600 == pytest.approx(on_node - 4 * 2 - 44, abs=0.05 * on_node)
    items = [item for item in ledger.items if item.queue == queues["render"].name]
    # Three intervals of a second lie between the queue and the report.
    assert render["worst_wait"] == pytest.approx(max(item.wait for item in items), abs=3, rel=0.05)
    assert render["wait_source"] == "measured" != serve["wait_source"]
    assert render["goal_missed_seconds"] > 0
    assert render["held_back"]["max"]["goal_missed_seconds"] > 0
    [gap] = report["gaps"]
    assert (gap["counted"], gap["standby_scraped"]) == (True, True)
    assert "WorkerEvicted" in [event["reason"] for event in api.events("render")]

    text = (await run("report", "cj/render", *period, *where, columns=80)).out
    print((await run("report", *period, *where, columns=80)).out, text)
    assert max(map(len, text.splitlines())) <= 80
    for said in ("The period has gaps", "█", "at max for", "the goal was missed", "1 pod evicted"):
        assert said in " ".join(text.split())

    past = await run("explain", "cronjob/render", "--at", stamp(held_at + 3), *where)
    print(past.out, past.err)
    for said in ("(UTC)", "AtMax", "waiting", "4 -> "):
        assert said in past.out

    async def shows_its_end():
        last = await run("explain", "cronjob/render", "--at", stamp(deleted_at - 1), "--last", 9, *where)
        return "no policy holds it any more" in last.out

    await eventually(shows_its_end)
    never = await run("explain", "cronjob/render", "--at", stamp(began - 1), *where)
    assert (never.code, "nearest metrics" in never.err) == (1, True)

"""Every query of both dashboards, after two replicas and a second installation have really run."""

import asyncio
import math
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.dashboards.evaluator import RULES, Api
from tests.dashboards.grafana import View, annotations, panels, variables
from tests.support import cronjob, deployment, eventually, job
from tests.support.ledgers import SIZED, seconds_on_node
from tests.support.manifests import policy_configmap
from tests.support.policies import quick_policy


@pytest.fixture
def scrape(sandbox):
    jobs = []

    async def add(name, *replicas, wait):
        jobs.append(name)
        addresses = [f"127.0.0.1:{replica.port}" for replica in replicas]
        await asyncio.to_thread(sandbox.prometheus.add_target, name, *addresses, wait=wait)

    yield add
    for name in jobs:
        sandbox.prometheus.remove_target(name)


def _create_fleet(api, queue):
    deadline = (datetime.now(UTC) + timedelta(minutes=10)).replace(microsecond=0)
    due = {"batch-autoscaler/deadline": deadline.isoformat()}
    api.create(job("render", completions=5000, annotations=due, pod_spec=SIZED))
    gated = {"schedulingGates": [{"name": "batch-autoscaler/admit"}]}
    # The cap is drawn only where it is within max.
    api.create(job("tail", parallelism=0, completions=2, pod_spec=gated))
    for name in ("left", "right"):
        api.create(deployment(name, labels={"pool": "shared"}))
    for name in ("blind", "elsewhere"):
        api.create(deployment(name))
    sharing = {"kind": "Deployment", "selector": "pool=shared"}
    policies = {
        "render.yaml": quick_policy(
            "render",
            queue.depth_query,
            queue={"inFlight": queue.in_flight_query},
            max=4,
            budget={"name": "gpus", "cost": 2},
        ),
        "shared.yaml": quick_policy("", "shared_depth", target=sharing, mode="immediate"),
        "blind.yaml": quick_policy("blind", "no_such_metric", kind="Deployment", mode="immediate"),
        "tail.yaml": quick_policy("tail", "vector(0)", goal={"maxWait": "5m"}, worker={"itemDuration": 10}),
        "broken.yaml": "max: many",
    }
    api.create(policy_configmap("scaling", policies, labels={"installation": "main"}))
    elsewhere = {"other.yaml": quick_policy("elsewhere", "vector(2)", kind="Deployment", mode="immediate")}
    api.create(policy_configmap("other", elsewhere, labels={"installation": "other"}))
    return deadline.timestamp()


def _empty_queries(view):
    return {
        (panel["title"], target["expr"])
        for panel in panels(view.dashboard)
        for target in panel["targets"]
        if not any(value != {} for _, value in view.run(target))
    } | {
        *((name, "variable") for name in variables(view.dashboard) if not view.options(name)),
        *((name, "annotation") for name in annotations(view.dashboard) if not view.marks(name)),
    }


@pytest.mark.timeout(300)
async def test_every_query_gives_data_and_the_figures_are_right(
    sandbox, namespace, api, node, queue, gauges, controllers, scrape, tmp_path
):
    prometheus, start = Api(sandbox.prometheus_url), math.floor(time.time())
    main, other = f"{namespace}-main", f"{namespace}-other"

    def view(name, **chosen):
        return View(name, prometheus, start, math.floor(time.time()), 1, namespace=namespace, **chosen)

    def target(kind, name, policy):
        return view("target", job=main, kind=kind, target=name, policy=f"scaling/{policy}")

    async def settles(check, **options):
        """In a thread, as the controllers share this event loop and must go on answering scrapes."""
        return await eventually(lambda: asyncio.to_thread(check), interval=0.25, timeout=60, **options)

    config = tmp_path / "config.yaml"
    config.write_text(f"budgets: {{gpus: {{limit: 6, namespaces: [{namespace}]}}}}")
    settings = {"config": config, "policy_selector": "installation=main", "leader_elect": True}
    first = await controllers.start(**settings)
    await eventually(lambda: first.logs("leading"))
    second = await controllers.start(**settings)
    await scrape(main, first, second, wait=False)
    await scrape(other, await controllers.start(policy_selector="installation=other"), wait=True)
    await settles(lambda: len(view("fleet", job=main).rows("Replicas")), equals=2)

    node.run({"app": "render"}, queue, one_item=True)
    queue.put(2.0, count=5000)
    gauges.set("shared_depth", 6)
    await gauges.visible()
    deadline = _create_fleet(api, queue)
    await settles(lambda: view("fleet", job=main).latest("Workers").get("Ready"), equals=3 + 6 + 1)
    gauges.set("shared_depth", 4)
    await settles(lambda: view("fleet", job=main).stat("Interrupted pods"), equals=2)
    await settles(lambda: target("Job", "render", "render").stat("ETA"))
    await settles(
        lambda: {row["Instance"]: row["Leader"] for row in view("fleet", job=main).rows("Replicas")},
        equals={f"127.0.0.1:{first.port}": 1, f"127.0.0.1:{second.port}": 0},
    )

    await first.stop()
    await eventually(lambda: second.logs("leading"))
    await settles(lambda: len(view("fleet", job=main).rows("Replicas")), equals=1)

    def figures_are_right():
        fleet, render = view("fleet", job=main), target("Job", "render", "render")
        headlines = ("Leaders", "Targets", "Running workers", "Need attention", "Invalid policies")
        assert [fleet.stat(title) for title in headlines] == [1, 5, 3 + 4 + 1, 2, 1]
        assert fleet.stat("Interrupted pods") == 2
        assert view("fleet").stat("Running workers") == 3 + 4 + 1 + 2
        assert view("fleet", job=other).options("target") == ["elsewhere"]
        assert fleet.latest("Deepest queues")[f"{namespace}/scaling/shared"] == 4
        assert fleet.latest("Budget use") == {
            f"{main}: gpus {figure}": units for figure, units in (("limit", 6), ("used", 6), ("wanted", 8))
        }
        assert fleet.latest("Budget shares") == {f"gpus: {namespace}/scaling/render": 3}
        rows = {row["Target"]: row for row in fleet.rows("All targets")}
        assert {"Reason": "BudgetShare", "Wanted": 4, "Share": 3}.items() <= rows.get("render", {}).items()
        assert rows["blind"].keys() & {"Waiting", "Running"} == {"Running"}
        assert {(row["Target"], row["Condition"]) for row in fleet.rows("Conditions")} == {
            ("blind", "NoSeries"),
            ("render", "DeadlineAtRisk"),
        }
        assert [row["Policy"] for row in fleet.rows("Policy problems")] == ["scaling/broken"]
        # 5,000 items of at least 2 s each, on 4 workers at most.
        assert (eta := render.stat("ETA") or 0) > 2000
        assert render.stat("Ahead of deadline") == pytest.approx(deadline - time.time() - eta, abs=30)
        assert 0 < round(render.stat("Done") * 5000) <= len(node.ledger.finished)
        hours = render.stat("Worker-hours") or 0
        assert hours * 3600 == pytest.approx(
            seconds_on_node(node.ledger.pods_of(app="render"), 0, time.time()), abs=15
        )
        assert render.stat("GPU-hours") == pytest.approx(2 * hours, abs=0.001)
        assert fleet.stat("Within goal") == 1
        assert target("Job", "tail", "tail").latest("Workers").get("Cap") == 2
        return True

    def every_resize_counts_once():
        changes = [line["to"] - line["from"] for each in (first, second) for line in each.logs("scaled")]
        resizes = view("fleet", job=main).lines("Resizes")
        assert sum(resizes["up"].values()) == sum(step > 0 for step in changes) >= 3
        assert sum(resizes["down"].values()) == sum(step < 0 for step in changes) >= 2
        return True

    def empty_for_every_target():
        """No one target has everything: a Job in mode drain has no interrupted work."""
        shown = [("Job", "render", "render"), ("Deployment", "left", "shared"), ("Job", "tail", "tail")]
        shown.append(("CronJob", "stream", "stream"))
        return set.intersection(*(_empty_queries(target(*each)) for each in shown))

    def the_rules_see_the_real_series():
        pending = {
            name.removeprefix("BatchAutoscaler")
            for name, rule in RULES.items()
            for labels, _ in prometheus.at(rule["expr"], time.time())
            if labels.get("job") == main
        }
        # Conditions that were over in a moment linger in a rule's look back, so more may be pending.
        assert {"InvalidPolicy", "NoData", "DeadlineAtRisk", "JobParkedForLong"} <= pending
        assert not {"Absent", "NoLeader", "SeveralLeaders", "WorkInterrupted"} & pending
        return True

    await settles(figures_are_right)
    await settles(every_resize_counts_once)
    await settles(lambda: _empty_queries(view("fleet", job=main)), equals=set())
    api.create(cronjob("stream"))
    idle = {"name": "idle", "depth": "vector(0)", "inFlight": "vector(0)", "goal": {"itemsPerWorker": 1}}
    stream = {"target": {"kind": "CronJob", "name": "stream", "launch": True}, "queues": [idle], "max": 1}
    api.patch("configmaps/scaling", {"data": policy_configmap("scaling", {"stream.yaml": stream})["data"]})
    await settles(empty_for_every_target, equals=set())
    await settles(the_rules_see_the_real_series)

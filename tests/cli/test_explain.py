import re

import jsonschema
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from autoscaler.policy import POLICY_LABEL
from autoscaler.telemetry.status import status_schema
from tests.support import cronjob, deployment, eventually, job, policy_configmap
from tests.support.command_line import kubeconfig_with, run
from tests.support.policies import apply_policy, quick_policy


async def test_it_shows_each_stage_with_its_inputs_and_the_budget_share(
    api, namespace, gauges, controllers, tmp_path
):
    config = tmp_path / "config.yaml"
    config.write_text(yaml.safe_dump({"budgets": {"gpus": {"limit": 3, "namespaces": [namespace]}}}))
    controller = await controllers.start(config=config)
    gauges.set("depth", 50)
    await gauges.visible()
    api.create(job("work", parallelism=0, completions=7))
    apply_policy(api, quick_policy("work", "depth", budget={"name": "gpus"}))
    await eventually(lambda: api.parallelism("work"), equals=3)
    await eventually(lambda: controller.logs("scaled"))

    outcome = await run("explain", "jobs/work", "--url", controller.url, "--last", 8, columns=80)

    assert (outcome.code, outcome.err) == (0, "")
    assert max(map(len, outcome.out.splitlines())) <= 80
    change = outcome.out.partition("scaled 0 -> 3")[2].partition("\n\n")[0]
    stages = dict(re.findall(r"> (\w+) +(\d+)  \w+: ", change))
    assert stages == {"goal": "50", "bounds": "20", "cap": "7", "budget": "3"}
    for said in ("50 waiting", "7 left", "gpus: entitled to 3 workers, granted 3"):
        assert said in change
    assert re.search(r"> tolerance +50\n", outcome.out)

    as_json = (await run("explain", "job/work", "--url", controller.url, "--json", "--last", 1)).json
    jsonschema.validate(as_json, status_schema())
    [decision] = as_json["targets"][0]["decisions"]
    assert decision["budget"]["entitled"] == 3


async def test_kinds_are_spelt_as_for_kubectl_and_a_miss_gets_help(sandbox, api, controllers):
    controller = await controllers.start(leader_elect=True)
    kubeconfig = kubeconfig_with(
        sandbox, api, ("coordination.k8s.io", "leases", "list"), ("batch", "jobs", "list")
    )
    api.create(deployment("web"))
    api.create(job("orphan"))
    uid = api.create(cronjob("nightly"))["metadata"]["uid"]
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": uid, "controller": True}
    for name in ("nightly-29381760", "by-hand"):
        manifest = job(name, completions=5)
        manifest["metadata"]["ownerReferences"] = [owner]
        api.create(manifest)
    apply_policy(api, quick_policy("web", "absent", kind="Deployment", mode="immediate"), key="web.yaml")
    apply_policy(api, quick_policy("nightly", "absent", kind="CronJob"), key="nightly.yaml")
    apply_policy(api, quick_policy("orphan", "absent", min=30), key="orphan.yaml")
    for name in ("web", "nightly-29381760", "by-hand"):
        await eventually(lambda name=name: controller.reason(name), equals="NoSeries")
    by_url, by_lease = ("--url", controller.url), ("--kubeconfig", kubeconfig)

    async def explained(target, route):
        return {each["name"] for each in (await run("explain", target, "--json", *route)).json["targets"]}

    for route in (by_url, by_lease):
        assert await explained("deploy/web", route) == {"web"}
        assert await explained("deployments.apps/web", route) == {"web"}
        wrong_kind = await run("explain", "job/web", *route)
        assert (wrong_kind.code, wrong_kind.out) == (1, "")
        assert "Did you mean deployment/web?" in wrong_kind.err
    assert await explained("cronjob/nightly", by_url) == {"nightly-29381760"}
    assert await explained("cj/nightly", by_lease) == {"nightly-29381760", "by-hand"}
    assert "no reading" in (await run("explain", "deploy/web", *by_url)).out

    orphan = await run("explain", "job/orphan", *by_lease)
    assert f"no policy holds job/orphan in namespace {api.namespace}" in orphan.err
    assert "Policy scaling/orphan: InvalidPolicy" in orphan.err


async def test_a_custom_kind_is_found_by_its_plural_without_a_kubeconfig():

    counters = dict.fromkeys(("scale_ups", "scale_downs", "removed_pods", "interrupted_pods"), 0)
    widget = {"namespace": "a", "kind": "Widget", "name": "x", "policy": "p/p", "conditions": [], **counters}
    widget |= {"reason": "AwaitingData", "message": "\x1b[2J", "eta": 90, "deadline": -30}
    status = {"version": 1, "instance": "i", "leader": True, "time": 0, "policies": [], "budgets": []}

    async def answer(_):
        return web.json_response({**status, "targets": [widget]})

    app = web.Application()
    app.router.add_get("/status", answer)
    async with Server(app, host="127.0.0.1") as server:
        outcome = await run("explain", "widgets.example.com/x", "--url", f"127.0.0.1:{server.port}")
    for said in ("widget/x in namespace a", r"AwaitingData: \x1b[2J", "in 1m30s", "30s ago"):
        assert said in outcome.out


async def test_a_config_map_that_lacks_the_label_is_named(sandbox, api, controllers):
    controller = await controllers.start(leader_elect=True)
    await eventually(lambda: controller.logs("leading"))
    by_selector = quick_policy("x", "absent") | {"target": {"kind": "Job", "selector": "app=a"}}
    for name, labels, policy in (
        ("bare", {}, quick_policy("render", "absent")),
        ("misspelt", {POLICY_LABEL: "True"}, by_selector),
        ("broken", {}, quick_policy("render", "absent", max="many")),
        ("unrelated", {}, quick_policy("encode", "absent")),
    ):
        manifest = policy_configmap(name, {"p.yaml": policy})
        manifest["metadata"]["labels"] = labels
        api.create(manifest)
    leases = ("coordination.k8s.io", "leases", "list")

    kubeconfig = kubeconfig_with(sandbox, api, leases, ("", "configmaps", "list"))
    said = (await run("explain", "job/render", "--kubeconfig", kubeconfig)).err

    assert re.findall(r"ConfigMap (\w+) holds (.+?), but", said) == [
        ("bare", "a policy for job/render"),
        ("broken", "an invalid policy that mentions it"),
        ("misspelt", "a policy for the Jobs with app=a"),
    ]
    assert f"kubectl label -n {api.namespace} configmap bare {POLICY_LABEL}=true" in said
    assert "needs the label" in (await run("explain", "job/render", "--url", controller.url)).err


async def test_each_decision_shows_the_queries_that_it_ran(api, gauges, controller):
    gauges.set("before_edit", 2)
    gauges.set("after_edit", 5)
    await gauges.visible()
    api.create(job("work", parallelism=0, completions=50))
    for count, query in enumerate(("before_edit", "sum( # all\n  after_edit)"), 1):
        apply_policy(api, quick_policy("work", query))
        await eventually(lambda: len(controller.logs("scaled")), equals=count)

    said = (await run("explain", "job/work", "--url", controller.url, "--last", 8)).out

    assert re.findall(r"query +depth: (.+)", said) == ["sum( after_edit)", "before_edit"]
    as_json = (await run("explain", "job/work", "--url", controller.url, "--last", 8, "--json")).json
    ran = {
        each["desired"]: each["queries"]["depth"]
        for each in as_json["targets"][0]["decisions"]
        if each["applied"]
    }
    assert ran == {2: "before_edit", 5: "sum( # all\n  after_edit)"}

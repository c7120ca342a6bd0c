"""A running controller, seen only from outside."""

import re
import signal

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.release.pins import hold, members, shape
from tests.release.workloads import add_template, gated_job, launching
from tests.support import eventually, job
from tests.support.command_line import run
from tests.support.policies import apply_policy, quick_policy

# Which of their values show depends on what has happened so far, or on the release.
_OPEN_LABELS = {"target_namespace", "target_name", "policy", "version", "reason", "verb", "code"}
_KEPT_LOGS = ("started", "leading", "policy loaded", "policy problem", "scaled", "needs attention", "stopped")


def metrics(text):
    found = {}
    for family in text_string_to_metric_families(text):
        labels = {}
        for sample in family.samples:
            for name, value in sample.labels.items():
                labels.setdefault(name, {}).update({} if name in _OPEN_LABELS else {value: True})
        # As a list, since one more label would break users' joins.
        found[family.name] = {"type": family.type, "labels": sorted(labels), "values": labels}
    return found


async def test_routes_metrics_json_events_and_logs(
    api, namespace, gauges, controllers, proxied_kubeconfig, tmp_path
):
    config = tmp_path / "config.yaml"
    config.write_text(yaml.safe_dump({"budgets": {"gpus": {"limit": 3, "namespaces": [namespace]}}}))
    for name, value in {"depth": 50, "busy": 0, "done": 1}.items():
        gauges.set(name, value)
    await gauges.visible()
    api.create(job("work", parallelism=0, completions=70))
    api.create(job("blind", completions=7))
    api.create(job("pinned", completions=7, annotations={"batch-autoscaler/pinned": "2"}))
    api.create(job("paused", completions=7, annotations={"batch-autoscaler/paused": "true"}))
    queue, worker = {"inFlight": "busy", "throughput": "done"}, {"itemDuration": "1m", "startup": "1s"}
    work = quick_policy("work", "depth", queue=queue, budget={"name": "gpus"}, worker=worker)
    apply_policy(api, work | {"goal": {"finishWithin": "10m"}}, key="work.yaml")
    for name, depth in (("blind", "absent"), ("pinned", "depth"), ("paused", "depth")):
        apply_policy(api, quick_policy(name, depth), key=f"{name}.yaml")
    apply_policy(api, "max: many", key="bad.yaml")
    variables = {"BATCH_AUTOSCALER_CONFIG": str(config), "BATCH_AUTOSCALER_LEADER_ELECT": "true"}
    controller = await controllers.spawn(env={**variables, "POD_NAME": "replica-0"})

    for name, reason in (("pinned", "Pinned"), ("paused", "Paused"), ("blind", "NoSeries")):
        await eventually(lambda name=name: controller.reason(name), equals=reason)
    await eventually(lambda: [api.parallelism(name) for name in ("work", "pinned")], equals=[3, 2])
    for name, reason in (("work", "ScaledUp"), ("blind", "NoSeries"), ("scaling", "InvalidPolicy")):
        await eventually(lambda name=name, reason=reason: reason in [e["reason"] for e in api.events(name)])
    await eventually(lambda: controller.metric("eta_seconds", target_name="work"))

    routes = {path: await controller.get(path) for path in ("/metrics", "/healthz", "/readyz", "/status")}
    hold("routes", {path: [r.status_code, r.headers["Content-Type"]] for path, r in routes.items()})
    hold("metrics", metrics(routes["/metrics"].text))
    narrowed = await controller.status(namespace=namespace, kind="job", name="work")
    [target] = narrowed["targets"]
    assert (narrowed["version"], narrowed["instance"]) == (1, "replica-0")
    hold("stages", members(stage["stage"] for stage in target["decisions"][-1]["stages"]))
    [lease] = api.list("leases", labelSelector="batch-autoscaler/lease")
    assert lease["metadata"]["name"] == "batch-autoscaler"
    assert lease["metadata"]["labels"]["batch-autoscaler/lease"] == "true"
    assert lease["metadata"]["annotations"]["batch-autoscaler/leader-pod"] == f"{namespace}/replica-0"
    assert lease["metadata"]["annotations"]["batch-autoscaler/leader-port"] == str(controller.port)

    api.create(job("by-hand", completions=7))
    scale = ("scale", "--kubeconfig", proxied_kubeconfig, "--replicas", 4)
    printed = {
        "status": await run("status", "--url", controller.url, "--json"),
        "explain": await run("explain", "job/work", "--url", controller.url, "--json"),
        "scale": await run(*scale, "job/by-hand", "--json"),
    }
    assert [outcome.code for outcome in printed.values()] == [0, 0, 0]
    hold("json_keys_running", {name: shape(outcome.json) for name, outcome in printed.items()})
    assert (await run(*scale, "job/work")).code == 1
    assert (await run("explain", "job/by-hand", "--url", controller.url)).code == 1

    controller.process.send_signal(signal.SIGTERM)
    await eventually(controller.process.poll, equals=0)
    hold("logs", {event: members(controller.logs(event)[0]) for event in _KEPT_LOGS})


async def test_what_gates_launching_and_several_queues_report(api, gauges, chart_account, controllers):
    chart_account.allow_launching(api)
    for name, value in {"depth": 2, "busy": 0}.items():
        gauges.set(name, value)
    await gauges.visible()
    api.create(gated_job(completions=70))
    add_template(api)
    queue = {"depth": "depth", "inFlight": "busy", "goal": {"itemsPerWorker": 1}}
    queues = [{"name": name, **queue} for name in ("urgent", "bulk")]
    several = {"target": {"kind": "Job", "name": "work"}, "queues": queues, "spare": 1, "max": 20}
    apply_policy(api, several, key="work.yaml")
    apply_policy(api, launching("depth", "busy"), key="render.yaml")
    controller = await controllers.spawn()
    for name, workers in (("work", 5), ("render", 2)):
        await eventually(
            lambda name=name: controller.metric("current_workers", target_name=name), equals=workers
        )
        await eventually(lambda name=name: "ScaledUp" in [each["reason"] for each in api.events(name)])
    await eventually(lambda: controller.metric("launched_jobs_total"), equals=2)

    families = metrics((await controller.get("/metrics")).text)
    added = re.compile("batch_autoscaler_(target_info|gated_|launched_|failed_jobs|named_queue_)")
    hold("metrics_of_ways", {name: family for name, family in families.items() if added.match(name)})
    found = {}
    for name in ("work", "render"):
        target = await controller.target(name)
        found[name] = {
            "keys": shape({key: target[key] for key in ("queue", "queues", "workers", "size")}),
            "stages": members(stage["stage"] for stage in target["decisions"][-1]["stages"]),
            "queries": target["decisions"][-1]["queries"],
            **{key: target[key] for key in ("kind", "mode", "gated")},
        }
    hold("status_of_ways", found)

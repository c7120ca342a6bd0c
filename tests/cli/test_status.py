"""`status` against real controllers. The pod proxy and odd replies are in test_status_leaders.py."""

from datetime import UTC, datetime

import jsonschema
import yaml

from autoscaler.controller.runtime.settings import LEASE_LABEL, POD_ANNOTATION, PORT_ANNOTATION
from autoscaler.telemetry.status import status_schema
from tests.support import deployment, eventually, job
from tests.support.command_line import kubeconfig_with, run
from tests.support.policies import apply_policy, quick_policy


def row(text, label):
    [found] = [line.split() for line in text.splitlines() if label in line.split()]
    return found


async def test_it_shows_targets_conditions_policy_problems_and_budgets(
    api, namespace, node, gauges, controllers, tmp_path
):
    config = tmp_path / "config.yaml"
    config.write_text(yaml.safe_dump({"budgets": {"gpus": {"limit": 3, "namespaces": [namespace]}}}))
    controller = await controllers.start(config=config)
    gauges.set("depth", 42)
    await gauges.visible()
    api.create(job("work", completions=100))
    api.create(deployment("blind"))
    apply_policy(api, quick_policy("work", "depth", budget={"name": "gpus"}))
    apply_policy(api, quick_policy("blind", "absent", kind="Deployment", mode="immediate"), key="blind.yaml")
    apply_policy(api, quick_policy("work", "depth", min=30), key="broken.yaml")

    async def settled():
        work, blind = await controller.target("work"), await controller.target("blind")
        return work["workers"] and work["workers"]["ready"] == 3 and blind["reason"] == "NoSeries"

    async def used():
        return (await controller.status())["budgets"][0]["used"]

    await eventually(settled)
    await eventually(used, equals=3)
    outcome = await run("status", "--url", controller.url)

    assert (outcome.code, outcome.err) == (0, "")
    assert row(outcome.out, "job/work") == [
        namespace,
        "job/work",
        "42",
        "20",
        "3",
        "3",
        "100",
        "-",
        "timed",
        "BudgetShare",
    ]
    assert row(outcome.out, "deployment/blind")[2] == "-"
    faults = outcome.out.partition("\n\n")[0]
    assert faults.startswith("Faults:")
    assert "deployment/blind: NoSeries: " in faults
    assert "scaling/broken: InvalidPolicy: " in faults
    assert "inFlight" not in faults
    assert outcome.out.count("queue.inFlight: is not set") == 1
    assert row(outcome.out.partition("BUDGET ")[2].partition("\n\n")[0], "gpus") == ["gpus", "3", "3", "20"]

    as_json = await run("status", "--url", f"127.0.0.1:{controller.port}/status", "--json")
    jsonschema.validate(as_json.json, status_schema())
    assert [target["name"] for target in as_json.json["targets"]] == ["blind", "work"]

    elsewhere = await run("status", "--url", controller.url, "-n", "other")
    assert "No policy holds a target in namespace other" in elsewhere.out


async def test_someone_with_rights_in_one_namespace_finds_the_leader_and_a_standby_says_so(
    sandbox, api, controllers
):
    kubeconfig = kubeconfig_with(sandbox, api, ("coordination.k8s.io", "leases", "list"))
    api.create(job("work", completions=5))
    apply_policy(api, quick_policy("work", "absent"))
    nobody = await run("status", "--kubeconfig", kubeconfig)
    assert nobody.code == 1
    assert "found no controller" in nobody.err
    assert 'resources: ["leases"]' in nobody.err

    leader = await controllers.start(leader_elect=True)
    await eventually(lambda: leader.target("work"))
    standby = await controllers.start(leader_elect=True)

    found = await run("status", "--kubeconfig", kubeconfig)
    assert (found.code, row(found.out, "job/work")[0]) == (0, "job/work")
    refused = await run("status", "--url", standby.url)
    assert (refused.code, refused.out) == (1, "")
    assert "is a standby" in refused.err


async def test_the_api_server_takes_the_request_for_a_pod_proxy_and_the_rule_is_named(
    sandbox, api, namespace
):
    kubeconfig = kubeconfig_with(sandbox, api, ("coordination.k8s.io", "leases", "list"))
    annotations = {POD_ANNOTATION: f"{namespace}/leader", PORT_ANNOTATION: "8080"}
    metadata = {"name": "lease", "labels": {LEASE_LABEL: "true"}, "annotations": annotations}
    renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": "leader", "leaseDurationSeconds": 120, "renewTime": renewed}
    api.post("leases", {"metadata": metadata, "spec": spec})

    async def refused():
        outcome = await run("status", "--kubeconfig", kubeconfig)
        assert 'cannot get resource "pods/proxy"' in outcome.err
        return outcome

    try:
        outcome = await eventually(refused)
    finally:
        api.delete("leases/lease")
    assert outcome.code == 1
    assert (
        f'Add to a Role in namespace {namespace}: {{apiGroups: [""], resources: ["pods/proxy"]' in outcome.err
    )

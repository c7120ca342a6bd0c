"""Every recipe is whole, and draws no complaint from `validate` or the API server."""

import ast

import pytest

from autoscaler.policy import load_policies
from tests.support.command_line import run
from tests.support.recipes import RECIPES, objects_of, pod_template

each_recipe = pytest.mark.parametrize("recipe", sorted(path.stem for path in RECIPES.glob("*.yaml")))


@each_recipe
async def test_validate_has_no_warning(recipe):
    outcome = await run("validate", RECIPES / f"{recipe}.yaml")
    assert (outcome.code, outcome.err) == (0, "")
    assert all(line.endswith("is valid") for line in outcome.out.splitlines())


@each_recipe
def test_the_api_server_knows_every_field(api, recipe):
    for manifest in objects_of(recipe):
        if manifest["apiVersion"].startswith("kueue.x-k8s.io/"):
            continue  # The sandbox does not serve Kueue's kinds.
        group = "api/v1" if manifest["apiVersion"] == "v1" else f"apis/{manifest['apiVersion']}"
        path = f"/{group}/namespaces/{api.namespace}/{manifest['kind'].lower()}s"
        reply = api.http.post(path, json=manifest, params={"dryRun": "All", "fieldValidation": "Strict"})
        assert reply.status_code == 201, reply.text
        for name, text in manifest.get("data", {}).items():
            if name.endswith(".py"):
                ast.parse(text)


@each_recipe
def test_a_job_with_completions_has_the_gate_and_starts_at_zero(recipe):
    for manifest in filter(pod_template, objects_of(recipe)):
        spec = manifest["spec"].get("jobTemplate", manifest)["spec"]
        gates = spec["template"]["spec"].get("schedulingGates")
        expected = ([{"name": "batch-autoscaler/admit"}], 0) if "completions" in spec else (None, None)
        assert (gates, spec.get("parallelism")) == expected


@each_recipe
def test_workers_are_ready_for_a_node_drain(recipe):
    manifests = objects_of(recipe)
    budgets = [each["spec"]["selector"] for each in manifests if each["kind"] == "PodDisruptionBudget"]
    targets = {policy.target.name for policy in load_policies(RECIPES / f"{recipe}.yaml").values()}
    for manifest in (
        each for each in manifests if pod_template(each) and each["metadata"]["name"] in targets
    ):
        spec, pod = manifest["spec"].get("jobTemplate", manifest)["spec"], pod_template(manifest)
        assert pod["spec"]["terminationGracePeriodSeconds"] > 30
        pins_its_node = "karpenter.sh/do-not-disrupt" in pod["metadata"].get("annotations", {})
        if manifest["kind"] == "Deployment":  # Its pods never end.
            assert (spec["selector"] in budgets, pins_its_node) == (True, False)
        else:
            assert (spec["podFailurePolicy"]["rules"][0]["action"], pins_its_node) == ("Ignore", True)

"""A refused write blames a right only if RBAC refused it, and is sent again once it is allowed."""

import contextlib

import pytest

from tests.support import Api, ApiError, cronjob, deployment, eventually, job
from tests.support.chart import may, one, render
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy

ADMISSION = "/apis/admissionregistration.k8s.io/v1/validatingadmission"
# As like RBAC's words as a person might write.
HOUSE_RULE = "robots cannot patch pods or Jobs here, and cannot create resources"


@pytest.fixture
async def targets(api, node, gauges, controllers):
    """One for each kind of write, with a check that the write has landed."""
    controllers.expect_forbidden = True
    api.create(job("gated", completions=9, pod_spec=gated_by()))
    api.create(job("timed", completions=9, parallelism=0))
    api.create(cronjob("launched"))
    api.create(deployment("idle", replicas=2))
    await eventually(lambda: api.get("deployments/idle")["status"].get("readyReplicas"), equals=2)
    busy, idle = api.pod_names("idle")
    gauges.set("depth", 1)
    gauges.set("busy", 1, pod=busy)
    gauges.set("busy", 0, pod=idle)
    await gauges.visible()
    policies = {
        "gated": quick_policy("gated", "depth"),
        "timed": quick_policy("timed", "depth"),
        "launched": quick_policy("", "depth", target={"kind": "CronJob", "name": "launched", "launch": True}),
        "idle": quick_policy("idle", "0 * depth", kind="Deployment", mode="idle", queue={"inFlight": "busy"}),
    }
    for name, policy in policies.items():
        apply_policy(api, policy, key=f"{name}.yaml")
    return {
        "gated": lambda: api.get("jobs/gated")["status"].get("ready") == 1,
        "timed": lambda: api.parallelism("timed") == 1,
        "launched": lambda: api.pods("launched"),
        "idle": lambda: api.pod_names("idle") == [busy],
    }


@contextlib.contextmanager
def house_rule(api, user):
    """A ValidatingAdmissionPolicy against one user's writes to pods and Jobs in the client's namespace."""
    name = api.namespace
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["pods", "jobs"], "operations": ["*"]}
    allowed = f"request.userInfo.username != '{user}' || request.namespace != '{name}'"
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": allowed, "message": HOUSE_RULE, "reason": "Forbidden"}],
    }
    specs = {"policies": policy, "policybindings": {"policyName": name, "validationActions": ["Deny"]}}
    for plural, spec in specs.items():
        api.post(ADMISSION + plural, {"metadata": {"name": name}, "spec": spec})
    try:
        yield
    finally:
        for plural in specs:
            api.delete(f"{ADMISSION}{plural}/{name}")


def is_under_house_rule(client):
    try:
        client.post("jobs", job("probe"), dryRun="All")
    except ApiError as error:
        return HOUSE_RULE in str(error)
    return False


async def write_failure(controller, name):
    async def message():
        conditions = (await controller.target(name))["conditions"]
        return next((each["message"] for each in conditions if each["reason"] == "WriteFailed"), None)

    return await eventually(message)


async def test_a_refusal_by_admission_is_quoted_and_blames_no_right(
    sandbox, api, targets, chart_account, controllers
):
    chart_account.allow_launching(api)
    with (
        house_rule(api, chart_account.user),
        Api(sandbox, api.namespace, token=chart_account.token) as client,
    ):
        await eventually(lambda: is_under_house_rule(client))
        controller = await controllers.start()

        for name in targets:
            message = await write_failure(controller, name)
            assert HOUSE_RULE in message
            assert "rbac" not in message
            assert "Role" not in message

    for has_landed in targets.values():
        await eventually(has_landed)


async def test_a_refusal_by_rbac_names_the_charts_value(sandbox, api, targets, controllers):
    def role(**rbac):
        return {"metadata": {"name": "own"}, "rules": one(render({"rbac": rbac}), "ClusterRole")["rules"]}

    kubeconfig = sandbox.kubernetes.service_account_kubeconfig(api.namespace, "own")
    api.post("roles", role(patchPods=False))
    binding = {
        "metadata": {"name": "own"},
        "roleRef": {"kind": "Role", "name": "own"},
        "subjects": [{"kind": "ServiceAccount", "name": "own", "namespace": api.namespace}],
    }
    api.post("rolebindings", binding)
    await eventually(lambda: may(api, f"system:serviceaccount:{api.namespace}:own", "list", "pods"))
    controller = await controllers.start(kubeconfig=kubeconfig)

    for name, value in (("gated", "patchPods"), ("idle", "patchPods"), ("launched", "createJobs")):
        assert f"rbac.{value}" in await write_failure(controller, name)

    api.put("roles/own", role(createJobs=True))
    for has_landed in targets.values():
        await eventually(has_landed)

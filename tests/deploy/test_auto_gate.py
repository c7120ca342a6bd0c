"""The chart's `autoGate`: where it is on, and what it installs."""

import pytest
import yaml

from autoscaler.core.ways.gated.model import GATE
from autoscaler.core.ways.gated_on_demand.label import LABEL
from autoscaler.sandbox.servers import auto_gate
from deploy.generate import ADMISSION_POLICIES, CHART, NAME
from tests.support.chart import helm, one

GROUP = "admissionregistration.k8s.io"


def render(values=None, versions=("v1",)):
    served = [ADMISSION_POLICIES, *(f"{GROUP}/{version}/MutatingAdmissionPolicy" for version in versions)]
    text = helm(
        "template", NAME, CHART, "--namespace", NAME, "--api-versions", ",".join(served), values=values
    )
    return [each for each in yaml.safe_load_all(text) if each]


def flags(objects):
    [container] = one(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    return [flag for flag in container["args"] if "auto-gate" in flag]


def has_policy_or_hook(objects):
    return any(each["kind"].startswith(("Mutating", "Job")) for each in objects)


@pytest.mark.parametrize(
    ("served", "used"), [(["v1"], "v1"), (["v1beta1"], "v1beta1"), (["v1beta1", "v1"], "v1")]
)
def test_it_installs_the_sandboxs_policy_in_the_version_that_is_served(served, used):
    objects = render(versions=served)

    policy, binding = one(objects, "MutatingAdmissionPolicy"), one(objects, "MutatingAdmissionPolicyBinding")
    assert policy["apiVersion"] == binding["apiVersion"] == f"{GROUP}/{used}"
    assert policy["spec"] == auto_gate.POLICY
    assert binding["spec"] == auto_gate.BINDING | {"policyName": policy["metadata"]["name"]}
    assert GATE in str(policy)
    assert LABEL in binding["spec"]["paramRef"]["selector"]["matchLabels"]
    assert flags(objects) == ["--auto-gate"]


def test_a_cluster_without_the_api_gets_nothing_new():
    objects = render(versions=())

    assert (has_policy_or_hook(objects), flags(objects)) == (False, [])


@pytest.mark.parametrize(
    "values",
    [
        {"autoGate": False},
        {"watchNamespaces": ["a"]},
        {"dryRun": True},
        {"rbac": {"patchPods": False}},
        {"rbac": {"create": False}},
    ],
    ids=str,
)
def test_where_it_installs_no_policy_the_controller_sets_no_label(values):
    objects = render(values)

    assert (has_policy_or_hook(objects), flags(objects)) == (False, ["--no-auto-gate"])


def test_asked_for_by_name_it_keeps_to_the_watched_namespaces():
    objects = render({"autoGate": True, "watchNamespaces": ["a", "b"]}, versions=())

    selector = one(objects, "MutatingAdmissionPolicy")["spec"]["matchConstraints"]["namespaceSelector"]
    assert selector["matchExpressions"][0]["values"] == ["a", "b"]
    containers = one(objects, "Job")["spec"]["template"]["spec"]["containers"]
    assert [each["args"] for each in containers] == [["ungate", "--namespace=a"], ["ungate", "--namespace=b"]]
    assert not any(each["kind"] == "ClusterRole" for each in objects)


def test_it_refuses_to_add_gates_that_it_could_not_open():
    with pytest.raises(AssertionError, match="autoGate needs the right to patch pods"):
        render({"autoGate": True, "rbac": {"patchPods": False}})

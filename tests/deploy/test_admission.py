"""The admission policy that confines the controller's patches, on the real API server."""

from contextlib import ExitStack

import pytest
import yaml

from deploy.generate import ADMISSION_POLICIES, CHART, NAME
from tests.support import Api, ApiError, deployment, eventually_sync, job
from tests.support.chart import helm

OURS, THEIRS = "batch-autoscaler/admit", "example.com/quota"
COST = "controller.kubernetes.io/pod-deletion-cost"
STRATEGIC = "application/strategic-merge-patch+json"
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "1"}


def without_gate(name):
    return {"spec": {"schedulingGates": [{"name": name, "$patch": "delete"}]}}


def refusal(client, path, patch):
    """The message, or None if the patch would pass."""
    try:
        client.patch(path, patch, STRATEGIC, dryRun="All")
    except ApiError as error:
        return str(error)
    return None


@pytest.fixture
def work(team):
    """A Job and a pod, both named `work`, with one of each thing that could be taken away."""
    marks = {"labels": {"team": "a"}, "annotations": {"example.com/note": "a"}}
    manifest = job("work", parallelism=0, completions=5, **marks)
    team.create(manifest)
    spec = {**manifest["spec"]["template"]["spec"], "schedulingGates": [{"name": OURS}, {"name": THEIRS}]}
    team.post(
        "pods", {"metadata": {"name": "work", "finalizers": ["example.com/keep"], **marks}, "spec": spec}
    )
    yield
    team.patch("pods/work", {"metadata": {"finalizers": None}})


@pytest.fixture
def account_of(sandbox, namespace, team, work):
    """The client of a release's service account, once its rights and its policy are in force."""
    with ExitStack() as clients:

        def connect(name):
            token = sandbox.kubernetes.service_account_token(namespace, f"{name}-{NAME}")
            client = clients.enter_context(Api(sandbox, team.namespace, token=token))
            relabel = {"metadata": {"labels": {"team": "b"}}}
            eventually_sync(
                lambda: f"{name}-{NAME}.{namespace}" in str(refusal(client, "jobs/work", relabel))
            )
            return client

        yield connect


@pytest.fixture
def controller(release, account_of):
    release("main", replicas=0)
    return account_of("main")


def test_the_controllers_own_patches_pass(team, controller):
    team.create(job("elastic", parallelism=2, completions=2, completionMode="Indexed", suspend=True))
    team.create(deployment("pool", replicas=0))
    team.post(
        "pods",
        {
            "metadata": {"name": "bare"},
            "spec": {**team.get("pods/work")["spec"], "schedulingGates": [{"name": OURS}]},
        },
    )

    assert controller.patch("jobs/work", {"spec": {"parallelism": 1}})["spec"]["parallelism"] == 1
    assert (
        controller.patch("jobs/elastic", {"spec": {"parallelism": 3, "completions": 3}})["spec"][
            "completions"
        ]
        == 3
    )
    assert controller.patch("deployments/pool/scale", {"spec": {"replicas": 1}})["spec"]["replicas"] == 1
    for name, gates_left in (("work", [{"name": THEIRS}]), ("bare", None)):
        for cost in ("-100", None):
            pod = controller.patch(f"pods/{name}", {"metadata": {"annotations": {COST: cost}}})
            assert pod["metadata"].get("annotations", {}).get(COST) == cost
        for _ in range(2):  # A retry, after a lost reply.
            pod = controller.patch(f"pods/{name}", without_gate(OURS), STRATEGIC)
            assert pod["spec"].get("schedulingGates") == gates_left


def test_every_other_change_is_refused_though_an_administrator_may_make_it(team, controller):
    either = [
        ({"labels": {"team": "b"}}, "no label"),
        ({"labels": {"team": None}}, "no label"),
        ({"finalizers": ["example.com/new"]}, "finalizer"),
        ({"ownerReferences": [OWNER]}, "owner"),
        ({"annotations": {"example.com/note": "b"}}, "no annotation"),
        ({"annotations": {"example.com/note": None}}, "no annotation"),
        ({"annotations": {"batch-autoscaler/paused": "true"}}, "no annotation"),
    ]
    image = {"containers": [{"name": "worker", "image": "other"}]}
    cases = [
        *((path, {"metadata": change}, why) for path in ("pods/work", "jobs/work") for change, why in either),
        ("pods/work", {"metadata": {"finalizers": None}}, "finalizer"),
        ("pods/work", {"metadata": {"labels": {"batch-autoscaler/gated": "true"}}}, "no label"),
        ("jobs/work", {"metadata": {"labels": {"batch-autoscaler/gated": "true", "team": "b"}}}, "no label"),
        ("pods/work", {"spec": image}, "in a spec"),
        ("pods/work", {"spec": image | without_gate(OURS)["spec"]}, "in a spec"),
        ("pods/work", {"spec": {"activeDeadlineSeconds": 1}}, "in a spec"),
        ("pods/work", {"spec": {"nodeSelector": {"pool": "other"}}}, "in a spec"),
        ("pods/work", without_gate(THEIRS), "no scheduling gate but"),
        ("pods/work", {"spec": {"schedulingGates": None}}, "no scheduling gate but"),
        ("jobs/work", {"metadata": {"annotations": {COST: "1"}}}, "no annotation"),
        ("jobs/work", {"spec": {"parallelism": 1, "suspend": True}}, "in a spec"),
        ("jobs/work", {"spec": {"ttlSecondsAfterFinished": 0}}, "in a spec"),
    ]
    for path, patch, why in cases:
        assert refusal(team, path, patch) is None
        assert why in str(refusal(controller, path, patch)), (path, patch)


def test_two_releases_each_have_a_policy_that_an_upgrade_can_add_and_remove(
    namespace, team, release, account_of
):
    def policies():
        names = (each["metadata"]["name"] for each in team.list(POLICIES))
        return [name.partition("-")[0] for name in names if name.endswith(namespace)]

    release("blue", replicas=0)
    release("green", replicas=0, watchNamespaces=[team.namespace])
    assert policies() == ["blue"]
    release("green", replicas=0, watchNamespaces=[team.namespace], serviceAccount={"admissionPolicy": True})
    blue, green = account_of("blue"), account_of("green")

    release("blue", replicas=0, serviceAccount={"admissionPolicy": False})
    assert policies() == ["green"]
    eventually_sync(lambda: refusal(blue, "pods/work", without_gate(THEIRS)), equals=None)
    assert "no scheduling gate but" in refusal(green, "pods/work", without_gate(THEIRS))


@pytest.mark.parametrize(
    ("values", "served", "confined", "patches_pods"),
    [
        ({}, True, True, True),
        ({}, False, False, True),
        ({"serviceAccount": {"admissionPolicy": True}}, False, True, True),
        # `helm upgrade --reuse-values` from a release that had no such value.
        ({"serviceAccount": {"admissionPolicy": None}}, True, True, True),
        # Whoever installs these may have no right to cluster-wide objects.
        ({"watchNamespaces": ["team"]}, True, False, True),
        ({"rbac": {"create": False}}, True, False, False),
        # Other workloads may share this account.
        ({"serviceAccount": {"create": False, "name": "shared"}}, True, False, True),
        ({"rbac": {"patchPods": False}}, True, True, False),
        # A release for Jobs only gets no unconfined patch of pods unless it is asked for.
        ({"rbac": {"scalableKinds": []}}, True, True, True),
        ({"rbac": {"scalableKinds": []}}, False, False, False),
        ({"rbac": {"scalableKinds": []}, "serviceAccount": {"admissionPolicy": False}}, True, False, True),
    ],
)
def test_when_there_is_a_policy_and_a_right_to_patch_pods(values, served, confined, patches_pods):
    text = helm("template", NAME, CHART, *["--api-versions", ADMISSION_POLICIES] * served, values=values)
    objects = [*filter(None, yaml.safe_load_all(text))]
    kinds = {each["kind"] for each in objects}
    rules = [rule for each in objects for rule in each.get("rules", [])]

    assert ("ValidatingAdmissionPolicy" in kinds) == ("ValidatingAdmissionPolicyBinding" in kinds) == confined
    assert any("pods" in rule["resources"] and "patch" in rule["verbs"] for rule in rules) == patches_pods

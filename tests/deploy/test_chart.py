"""What the chart renders."""

import json

import pytest
import yaml

from autoscaler import __version__
from autoscaler.policy import parse_config
from deploy.generate import CHART, COPIES, INSTALL_YAML, ROOT, install_yaml
from tests.support.chart import helm, one, render

MONITORING = {name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "dashboards")}


def pod_of(objects):
    return one(objects, "Deployment")["spec"]["template"]


def grants(role):
    return {
        (resource, verb) for rule in role["rules"] for resource in rule["resources"] for verb in rule["verbs"]
    }


def test_generated_files_are_fresh():
    stale = [copy.name for copy, original in COPIES.items() if copy.read_bytes() != original.read_bytes()]
    stale += [INSTALL_YAML.name] * (INSTALL_YAML.read_text() != install_yaml())
    assert not stale, "run `make generate`"


def test_the_chart_passes_lint_and_has_the_version_of_the_code():
    helm("lint", "--strict", CHART, values=MONITORING)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_the_packaged_chart_carries_the_alerts_and_dashboards(tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    objects = [*filter(None, yaml.safe_load_all(helm("template", *tmp_path.iterdir(), values=MONITORING)))]

    assert one(objects, "PrometheusRule")["spec"] == yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())
    for name in ("fleet", "target"):
        [text] = one(objects, "ConfigMap", name)["data"].values()
        assert json.loads(text) == json.loads((ROOT / "dashboards" / f"{name}.json").read_text())


def test_the_service_monitor_leads_to_the_containers_port():
    objects = render({"port": 9100, "serviceMonitor": {"enabled": True, "labels": {"release": "stack"}}})
    monitor, service, pod = one(objects, "ServiceMonitor"), one(objects, "Service"), pod_of(objects)
    [endpoint], [port] = monitor["spec"]["endpoints"], service["spec"]["ports"]
    [container] = pod["spec"]["containers"]

    assert monitor["metadata"]["labels"]["release"] == "stack"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert endpoint["port"] == port["name"]
    assert container["ports"] == [{"name": port["targetPort"], "containerPort": 9100}]
    assert "--metrics-bind-address=:9100" in container["args"]


def test_no_role_has_a_wildcard_a_secret_or_more_verbs_than_are_used():
    roles = [each for each in render() if each["kind"] in ("Role", "ClusterRole")]
    granted = set().union(*map(grants, roles))

    assert {verb for _, verb in granted} == {"get", "list", "watch", "create", "patch"}
    assert {resource for resource, verb in granted if verb == "create"} == {"events", "leases"}
    assert "*" not in json.dumps(roles)
    assert "secrets" not in json.dumps(roles)


@pytest.mark.parametrize(
    ("rbac", "gone"),
    [
        ({"patchPods": False}, {("pods", "patch")}),
        ({"scalableKinds": []}, {("pods", "patch"), ("deployments/scale", "patch"), ("replicasets", "list")}),
    ],
)
def test_rights_can_be_given_up(rbac, gone):
    assert gone <= grants(one(render(), "ClusterRole")) - grants(one(render({"rbac": rbac}), "ClusterRole"))


@pytest.mark.parametrize("scope", [{}, {"watchNamespaces": ["team"]}])
def test_releases_share_no_object(scope):
    releases = [("one", "here"), ("two", "here"), ("one", "there")]
    names = [
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"])
        for release, namespace in releases
        for each in render(
            MONITORING | scope | {"serviceAccount": {"admissionPolicy": True}},
            release=release,
            namespace=namespace,
        )
    ]
    assert len(names) == len(set(names))


def test_a_change_of_config_restarts_no_pod():
    config = yaml.safe_load((ROOT / "deploy/examples/operator/config.yaml").read_text())
    config["budgets"]["gpus"]["limit"] = 2_000_000  # Helm is apt to write this as 2e+06.
    objects = render({"config": config})

    assert pod_of(objects) == pod_of(render())
    mounted = one(objects, "ConfigMap")["data"]["config.yaml"]
    assert parse_config(mounted.encode(), "config") == parse_config(json.dumps(config).encode(), "config")


def test_credentials_reach_the_pod():
    annotations = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/scaler"}
    variable = {"name": "AWS_REGION", "value": "eu-west-1"}
    values = {"configSecret": "private", "secretMounts": ["mimir"], "env": [variable]}
    objects = render(values | {"serviceAccount": {"annotations": annotations}})
    spec = pod_of(objects)["spec"]
    [container] = spec["containers"]
    secrets = {volume["name"]: volume["secret"]["secretName"] for volume in spec["volumes"]}

    assert {mount["mountPath"]: secrets[mount["name"]] for mount in container["volumeMounts"]} == {
        "/etc/batch-autoscaler": "private",
        "/var/run/secrets/mimir": "mimir",
    }
    assert "ConfigMap" not in {each["kind"] for each in objects}
    assert variable in container["env"]
    assert one(objects, "ServiceAccount")["metadata"]["annotations"] == annotations


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"watchNamespace": ["team"]}, "watchNamespace"),
        ({"watchNamespaces": [""]}, "watchNamespaces"),
        ({"rbac": {"extraScalableKinds": [{"apiGroup": "*", "resource": "rollouts"}]}}, "apiGroup"),
        ({"rbac": {"extraScalableKinds": [{"apiGroup": "", "resource": "secrets"}]}}, "resource"),
        ({"config": {"sources": {"default": {"url": "prometheus:9090"}}}}, "url"),
        ({"serviceAccount": {"admissionPolicy": "always"}}, "admissionPolicy"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name is needed"),
    ],
)
def test_wrong_values_are_refused_by_name(values, named):
    with pytest.raises(AssertionError, match=named):
        render(values)

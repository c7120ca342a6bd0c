"""The commands, values and policies in the pages on installing and operating."""

import asyncio
import json
import re

import pytest
import yaml

from autoscaler import __version__
from autoscaler.policy import parse_config
from deploy.generate import CHART, NAME, ROOT
from tests.rigs import ManualNode, Sandbox
from tests.support import Api, deployment, eventually, job
from tests.support.chart import one, render

REPOSITORY = "registry.example.com/batch-autoscaler"
IMAGE = f"{REPOSITORY}:{__version__}"
PROMETHEUS = "http://prometheus.monitoring:9090"


@pytest.fixture(scope="module")
def sandbox():
    """Our own, since the pages use fixed names and look at every namespace."""
    with Sandbox(scrape_interval=0.25) as running:
        yield running


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def block(name, containing):
    [found] = [text for text in re.findall(r"```\w+\n(.*?)```", page(name), re.S) if containing in text]
    return found


@pytest.fixture
def follow(shell):
    """Runs the block of a page that contains some text."""
    return lambda name, containing: shell(f"REPOSITORY={REPOSITORY}\n{block(name, containing)}")


@pytest.fixture
def home(sandbox):
    """A client in the namespace that the pages use."""
    with Api(sandbox, NAME) as client:
        yield client


def image_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]["image"]


async def install_with_helm(sandbox, home, follow):
    """Returns the pods, which the page waits for."""
    installing = asyncio.create_task(asyncio.to_thread(follow, "install", "helm upgrade"))
    await eventually(lambda: len(home.list("pods")), equals=2)
    names = [pod["metadata"]["name"] for pod in home.list("pods")]
    with ManualNode(sandbox, NAME) as node:
        node.bind(*names)
        node.ready(*names)
        assert "successfully rolled out" in await installing
    return home.list("pods")


# One test, since every page uses the same namespace.
async def test_from_install_to_uninstall(sandbox, api, home, gauges, shell, follow, run_pod):
    pods = await install_with_helm(sandbox, home, follow)
    assert image_of(home.get(f"deployments/{NAME}")) == IMAGE
    config = home.get(f"configmaps/{NAME}")["data"]
    assert PROMETHEUS in config["config.yaml"]

    local = {"config.yaml": config["config.yaml"].replace(PROMETHEUS, sandbox.prometheus_url)}
    home.patch(f"configmaps/{NAME}", {"data": local})
    process = await run_pod(home, pods[0])
    home.patch(f"configmaps/{NAME}", {"data": config})
    gauges.set("rabbitmq_queue_messages_ready", 65, queue="thumbnails")
    gauges.set("rabbitmq_queue_messages_unacked", 0, queue="thumbnails")
    api.create(job("thumbnails", completions=100))
    follow("install", "kind: ConfigMap")
    await eventually(lambda: api.parallelism("thumbnails"), equals=7)
    await eventually(lambda: "ScaledUp" in follow("install", "kubectl events"))
    await process.stop()

    follow("security", "create rolebinding")
    assert home.get(f"roles/{home.get('rolebindings/platform')['roleRef']['name']}")
    shell(f"kubectl apply -f - <<'EOF'\n{block('security', 'NetworkPolicy')}EOF")
    assert "scaling/thumbnails" in follow("operations", "batch-autoscaler validate")
    follow("operations", "--reset-then-reuse-values")
    assert image_of(home.get(f"deployments/{NAME}")) == IMAGE

    with ManualNode(sandbox, NAME):
        follow("operations", "helm uninstall")
    assert home.list("deployments") == home.list("pods") == home.list("leases") == []
    api.patch("jobs/thumbnails", {"spec": {"parallelism": 0}})
    for manifest in (job("running"), deployment("serving"), deployment("asleep", replicas=0)):
        api.create(manifest)
    stranded = [f"{api.namespace} Job/thumbnails", f"{api.namespace} Deployment/asleep"]
    assert follow("operations", "go-template").splitlines() == stranded
    follow("operations", "kubectl patch job")
    assert api.parallelism("thumbnails") == 5

    follow("operations", "policySelector")
    follow("install", "deploy/install.yaml")
    images = {each["metadata"]["name"]: image_of(each) for each in home.list("deployments")}
    assert images == {NAME: IMAGE, f"gpu-{NAME}": IMAGE, f"rest-{NAME}": IMAGE}
    assert home.get(f"configmaps/{NAME}")["data"] == config
    await eventually(lambda: len(home.list("pods")), equals=6)
    shell("kubectl delete -f deploy/install.yaml --wait=false")


def apply(api, path, manifest):
    return api.patch(path, manifest, "application/apply-patch+yaml", fieldManager="git")


def test_an_apply_without_the_field_leaves_the_size(api):
    manifest = job("work", parallelism=None, completions=10)
    assert apply(api, "jobs/work", manifest)["spec"]["parallelism"] == 1
    api.patch("jobs/work", {"spec": {"parallelism": 0}}, fieldManager=NAME)
    assert apply(api, "jobs/work", manifest)["spec"]["parallelism"] == 0


def test_a_second_apply_puts_the_size_back_and_a_job_without_either_field_runs_once(api, shell):
    again = f"kubectl apply -f - <<< '{json.dumps(job('work', parallelism=0, completions=10))}'"
    shell(again)
    api.patch("jobs/work", {"spec": {"parallelism": 5}}, fieldManager=NAME)
    shell(again)
    assert api.parallelism("work") == 0
    assert apply(api, "jobs/bare", job("bare", parallelism=None))["spec"]["completions"] == 1


def test_scaling_a_deployment_to_zero_drops_our_ownership(api):
    def owners_after_scaling_to(replicas):
        api.patch("deployments/pool/scale", {"spec": {"replicas": replicas}}, fieldManager=NAME)
        return {entry["manager"] for entry in api.get("deployments/pool")["metadata"]["managedFields"]}

    apply(api, "deployments/pool", deployment("pool"))
    assert NAME in owners_after_scaling_to(3)
    assert NAME not in owners_after_scaling_to(0)


def test_the_values_table_and_the_schema_cover_every_value():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    table = page("install").partition("| Value |")[2].partition("\n\n")[0]
    listed = {name for row in table.splitlines()[2:] for name in re.findall(r"`(.+?)`", row.split("|")[1])}
    assert listed == values.keys() - {"rbac"} | {f"rbac.{name}" for name in values["rbac"]}
    assert values.keys() <= json.loads((CHART / "values.schema.json").read_text())["properties"].keys()


def test_the_example_values_are_valid():
    objects = render(yaml.safe_load(block("install", "secretMounts")))
    assert parse_config(one(objects, "ConfigMap", NAME)["data"]["config.yaml"], "config").sources["default"]
    assert "rollouts/scale" in json.dumps(one(objects, "ClusterRole"))

"""The Dockerfile's image, installed by the chart, scaling real containers."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from deploy.generate import CHART, NAME
from tests.node import image
from tests.support import Api, eventually, job
from tests.support.chart import helm
from tests.support.command_line import run
from tests.support.policies import apply_policy, quick_policy

pytestmark = pytest.mark.timeout(420)


@pytest.fixture(scope="module")
def home(sandbox):
    """A client in the controller's namespace."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    with Api(sandbox, NAME) as client:
        client.post("namespaces", {"metadata": {"name": NAME, "labels": labels}})
        yield client


@pytest.fixture(scope="module")
def release(sandbox, real_node, home, tmp_path_factory):
    """Installs the chart. `release(*sources)` upgrades it to a config with these sources."""
    real_node.load_image(image.build(tmp_path_factory.mktemp("image")))
    prometheus = {"url": real_node.expose(sandbox.prometheus_url)}
    where = ("--kubeconfig", sandbox.kubeconfig, "--namespace", NAME)

    def upgrade(*sources):
        values = {
            "image": {"repository": image.REPOSITORY, "pullPolicy": "Never"},
            "config": {"sources": dict.fromkeys(sources, prometheus)},
        }
        helm("upgrade", "--install", NAME, CHART, *where, values=values)

    upgrade("default")
    yield upgrade
    helm("uninstall", NAME, *where, "--ignore-not-found")


@pytest.fixture
async def replicas(home, release, node):
    """The names of the two pods, once their probes have made them Ready and one leads."""
    await eventually(lambda: len(ready(home)), equals=2, timeout=120)
    await eventually(lambda: leader(home) in ready(home))
    yield ready(home)
    for pod in home.list("pods"):
        log = home.http.get(f"/api/v1/namespaces/{NAME}/pods/{pod['metadata']['name']}/log").text
        print(log)
        assert "Traceback" not in log
        assert "forbidden" not in log.lower()
        assert not any(each["restartCount"] for each in pod["status"].get("containerStatuses", []))


def ready(home):
    names = [
        pod["metadata"]["name"] for pod in home.list("pods") if "deletionTimestamp" not in pod["metadata"]
    ]
    return {name for name in names if "Ready" in home.conditions(f"pods/{name}")}


def leader(home):
    annotations = home.get(f"leases/{NAME}")["metadata"].get("annotations", {})
    return annotations.get("batch-autoscaler/leader-pod", "").partition("/")[2]


def processes():
    """The /proc folders of the controllers' containers."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [entry] * (b"/opt/venv/bin/batch-autoscaler\0run" in (entry / "cmdline").read_bytes())
    return found


def start_job(api, node, queue, name, *, completions, source="default", most=3, **pod_spec):
    spec = {"containers": [node.worker(queue, one_item=True)], **pod_spec}
    api.create(job(name, parallelism=0, completions=completions, pod_spec=spec))
    queries = {"inFlight": queue.in_flight_query, "source": source}
    apply_policy(api, quick_policy(name, queue.depth_query, queue=queries, max=most))


async def test_the_pods_run_unprivileged_on_a_read_only_root(replicas):
    assert len(processes()) == 2
    for process in processes():
        status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
        assert set(status["Uid"].split()) == {"65532"}
        assert (int(status["CapEff"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
        assert os.statvfs(process / "root").f_flag & os.ST_RDONLY


async def test_a_job_grows_and_completes_and_status_shows_it(sandbox, api, node, queue, replicas):
    start_job(api, node, queue, "scaled", completions=6)
    items = queue.put(4, count=6)
    await eventually(lambda: queue.in_flight, equals=3)

    outcome = await run("status", "--json", "--kubeconfig", sandbox.kubeconfig, "--namespace", api.namespace)
    assert (outcome.code, outcome.err) == (0, "")
    assert [target["name"] for target in json.loads(outcome.out)["targets"]] == ["scaled"]

    await eventually(lambda: "Complete" in api.conditions("jobs/scaled"), timeout=90)
    assert all(item.finished for item in items)
    assert not set(items) & set(node.ledger.disturbed)
    assert node.ledger.peak(app="scaled") == 3


async def test_a_gated_job_shrinks_while_busy_and_loses_nothing(api, node, queue, replicas):
    start_job(
        api, node, queue, "admitted", completions=5, schedulingGates=[{"name": "batch-autoscaler/admit"}]
    )
    items = [*queue.put(8, count=3), *queue.put(1, count=2)]
    await eventually(lambda: queue.in_flight, equals=3)
    api.patch("jobs/admitted", {"metadata": {"annotations": {"batch-autoscaler/pinned": "1"}}})

    await eventually(lambda: "Complete" in api.conditions("jobs/admitted"), timeout=90)
    assert all(item.finished and item.pod.created < item.pod.ungated <= item.pod.bound for item in items)
    assert not set(items) & set(node.ledger.disturbed)
    assert max(item.finished for item in items[:3]) < items[3].started < items[3].finished < items[4].started


async def test_a_change_of_config_arrives_through_the_mount(api, home, node, queue, release, replicas):
    start_job(api, node, queue, "reloaded", completions=1, source="later")
    [item] = queue.put(0.1)
    await eventually(lambda: any("later" in event["message"] for event in api.events("scaling")))
    assert api.parallelism("reloaded") == 0

    release("default", "later")
    for name in replicas:  # A change to a pod has the kubelet update its mounts now, not within a minute.
        home.patch(f"pods/{name}", {"metadata": {"annotations": {"example.com/touched": "1"}}})
    await eventually(lambda: item.finished, timeout=120)
    assert ready(home) == replicas


async def test_the_standby_takes_over_when_the_leaders_pod_is_deleted(api, home, node, queue, replicas):
    start_job(api, node, queue, "handed-over", completions=2)
    [first] = queue.put(10)
    await eventually(lambda: first.started)

    former = leader(home)
    home.delete(f"pods/{former}")
    await eventually(lambda: leader(home) in replicas - {former})
    [second] = queue.put(0.1)
    await eventually(lambda: "Complete" in api.conditions("jobs/handed-over"), timeout=90)
    assert not {first, second} & set(node.ledger.disturbed)
    [pod] = [pod for pod in node.ledger.pods if pod.name == former]
    await eventually(lambda: pod.exit_code, equals=0)
    await eventually(lambda: len(ready(home)), equals=2, timeout=90)


def waiting_at_the_gate(api, name):
    return sum("schedulingGates" in pod["spec"] for pod in api.pods(name))


def is_labelled(api, name):
    return "batch-autoscaler/gated" in api.get(f"jobs/{name}")["metadata"]["labels"]


async def test_a_plain_job_loses_nothing_to_a_crash_in_mid_shrink(api, home, node, queue, replicas):
    start_job(api, node, queue, "plain", completions=10, most=4)
    items = [*queue.put(10), *queue.put(14), *queue.put(20), *queue.put(40), *queue.put(1, count=6)]
    await eventually(lambda: queue.in_flight, equals=4)
    api.patch("jobs/plain", {"metadata": {"annotations": {"batch-autoscaler/pinned": "2"}}})
    await eventually(lambda: items[0].finished and is_labelled(api, "plain"), timeout=60)

    former = leader(home)
    [process] = [
        each for each in processes() if f"POD_NAME={former}".encode() in (each / "environ").read_bytes()
    ]
    os.kill(int(process.name), signal.SIGKILL)
    home.delete(f"pods/{former}", gracePeriodSeconds=0)

    await eventually(lambda: "Complete" in api.conditions("jobs/plain"), timeout=150)
    assert all(item.finished for item in items)
    assert not set(items) & set(node.ledger.disturbed)
    assert sum(pod.bound is not None for pod in node.ledger.pods_of(app="plain")) == 10
    assert items[4].started > items[2].finished
    await eventually(lambda: is_labelled(api, "plain"), equals=False)
    await eventually(lambda: len(ready(home)), equals=2, timeout=90)


async def test_an_uninstall_in_mid_shrink_lets_the_job_run_on(sandbox, api, home, node, queue, replicas):
    """It must be the last test of the release."""
    start_job(api, node, queue, "left", completions=6, most=2)
    first, *others = [*queue.put(8), *queue.put(25), *queue.put(0.1, count=4)]
    await eventually(lambda: queue.in_flight, equals=2)
    # With no reading for minutes, the gated pod is not given up.
    pinned = quick_policy("left", queue.depth_query, queue={"inFlight": queue.in_flight_query}, max=1)
    apply_policy(api, pinned | {"interval": "5m"})
    await eventually(lambda: waiting_at_the_gate(api, "left"), equals=1, timeout=60)

    await asyncio.to_thread(helm, "uninstall", NAME, "--kubeconfig", sandbox.kubeconfig, "--namespace", NAME)

    assert (is_labelled(api, "left"), waiting_at_the_gate(api, "left")) == (False, 0)
    await eventually(lambda: "Complete" in api.conditions("jobs/left"), timeout=90)
    assert not {first, *others} & set(node.ledger.disturbed)
    await eventually(lambda: home.list("pods"), equals=[], timeout=60)

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from autoscaler.sandbox import SandboxError, install, programs
from tests.rigs import ManualNode, Node, Proxy, RealNode, Sandbox, faults
from tests.rigs.realnode import isolation
from tests.support import Api, Gauges, deployment, eventually, eventually_sync, job


def children(pid):
    found = set()
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # The thread has ended.
            found.update(map(int, listing.read_text().split()))
    return found


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_failed_start_shows_the_log_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = children(os.getpid())
    with pytest.raises(SandboxError, match=r"(?s)kube-apiserver exited.*unknown flag: --no-such-flag"):
        Sandbox(api_server_flags=["--no-such-flag"]).__enter__()
    assert children(os.getpid()) <= before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
def test_nothing_outlives_its_owner(tmp_path, ending):
    script = """
import signal
from autoscaler.sandbox import Sandbox
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
with Sandbox():
    signal.pause()
"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stderr=subprocess.DEVNULL
    ) as owner:
        try:
            # The reaper, Prometheus, etcd and the API server.
            pids = eventually_sync(lambda: len(found := children(owner.pid)) >= 4 and found, timeout=120)
            assert all(map(running, pids))
            owner.send_signal(ending)
            owner.wait(30)
        finally:
            owner.kill()
    eventually_sync(lambda: [pid for pid in pids if running(pid)], equals=[])
    eventually_sync(lambda: list(tmp_path.iterdir()), equals=[])


def test_off_linux_it_says_so(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SandboxError, match="only on Linux, and this is darwin"):
        Sandbox().__enter__()


def test_the_real_node_refuses_to_start_outside_its_namespaces():
    with pytest.raises(SandboxError, match=r"python -m tests\.rigs\.realnode"):
        RealNode(Sandbox())


@pytest.mark.parametrize(
    ("user", "unshare", "said"),
    [
        (1000, "exit 0", "needs root"),
        (0, "echo Operation not permitted; exit 1", "this machine refuses.*Operation not permitted"),
        (0, "exit 0", "apt-get install iproute2 containerd runc .*busybox-static"),
    ],
)
def test_where_the_real_node_cannot_run_it_says_why(tmp_path, monkeypatch, user, unshare, said):
    (tmp_path / "unshare").write_text(f"#!/bin/sh\n{unshare}\n")
    (tmp_path / "unshare").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: user)
    monkeypatch.setattr(isolation, "BUSYBOX", tmp_path / "busybox")
    with pytest.raises(SandboxError, match=said):
        isolation.run_isolated(["true"])


def test_simultaneous_installs_fetch_once_and_discard_an_interrupted_one(tmp_path, monkeypatch):
    fetched, messages = [], []

    def fetch(spec, prefix, cache, show_bars):
        eventually_sync(lambda: sum("Waiting" in message for message in messages), equals=2)
        (prefix / "bin").mkdir(parents=True)
        fetched.append(spec)

    monkeypatch.setenv("BATCH_AUTOSCALER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(programs, "_fetch", fetch)
    (tmp_path / "programs/tool-1/bin/half-written").mkdir(parents=True)
    with ThreadPoolExecutor(3) as threads:
        [folder] = set(threads.map(lambda _: install("tool==1", messages.append), range(3)))
    assert (fetched, list(folder.iterdir())) == (["tool==1"], [])


def test_an_unusable_cache_names_the_way_out(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BATCH_AUTOSCALER_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(SandboxError, match="Set BATCH_AUTOSCALER_CACHE_DIR"):
        install(programs.ETCD)


def test_tests_see_no_cluster_of_the_machine():
    assert not [name for name in os.environ if name.startswith(("KUBECONFIG", "KUBERNETES_"))]
    assert not list(Path.home().iterdir())


async def test_servers_restart_with_their_data_and_the_node_carries_on():
    with Sandbox(scrape_interval=0.25) as sandbox, Api(sandbox) as api, Gauges(sandbox) as gauges:
        async with Node(sandbox) as node:
            api.create(deployment("w", replicas=0))
            gauges.set("kept", 1)
            await gauges.visible()
            sandbox.kubernetes.kill_api_server()
            sandbox.prometheus.kill()
            gauges.set("new", 2)
            await asyncio.gather(
                asyncio.to_thread(sandbox.kubernetes.start_api_server),
                asyncio.to_thread(sandbox.prometheus.start),
            )
            assert sandbox.prometheus.value("count_over_time(kept[5m]) > count_over_time(new[5m])")
            api.patch("deployments/w", {"spec": {"replicas": 1}})
            await eventually(lambda: any(pod.ready for pod in node.ledger.pods), timeout=90)


async def test_a_job_controller_with_a_delayed_view_loses_a_success_and_the_ledger_shows_it():
    sandbox = Sandbox(controllers=["job"], prometheus=False)
    with sandbox, Api(sandbox) as api, Proxy.before_api_server(sandbox) as proxy:
        sandbox.kubernetes.start_controller_manager(via=proxy.url)
        async with ManualNode(sandbox, "default") as node:
            api.create(job("j", completions=1))
            [name] = await eventually(lambda: api.pod_names("j"))
            node.ready(name)
            await eventually(lambda: api.get("jobs/j")["status"].get("ready"))

            proxy.inject(faults.DelayWatch(2), path="/pods$")
            node.finish(name)
            api.patch("jobs/j", {"spec": {"parallelism": 0}})
            await eventually(lambda: [pod.name for pod in node.ledger.deleted_after_success], equals=[name])

            api.patch("jobs/j", {"spec": {"parallelism": 1}})
            await eventually(lambda: api.pod_names("j"))
            assert "succeeded" not in api.get("jobs/j")["status"]


def test_prometheus_scrapes_an_added_target(sandbox):
    sandbox.prometheus.add_target("itself", sandbox.prometheus_url.removeprefix("http://"))
    try:
        assert sandbox.prometheus.value('prometheus_build_info{job="itself"}') == 1
    finally:
        sandbox.prometheus.remove_target("itself")

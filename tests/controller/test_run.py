"""`batch-autoscaler run` when it is set up wrongly, and its probes."""

import asyncio
import re
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from autoscaler.cli.app import app
from autoscaler.controller.process.controller import StartError
from autoscaler.controller.runtime.settings import ControllerSettings
from autoscaler.controller.runtime.work_queue import WorkQueue
from autoscaler.prometheus import PrometheusClient
from tests.support import eventually, job
from tests.support.controller import InProcess
from tests.support.policies import apply_policy, quick_policy


@pytest.mark.parametrize(
    ("flag", "value", "hint"),
    [
        ("--prometheus-url", "user:hunter22@prometheus:9090", "http://"),
        ("--watch-namespace", "a/b", "not a namespace's name"),
        ("--watch-namespace", "", "not a namespace's name"),
        ("--policy-selector", "a in (", "--policy-selector"),
        ("--metrics-bind-address", "localhost", "HOST:PORT"),
        ("--metrics-bind-address", ":70000", "HOST:PORT"),
        ("--metrics-bind-address", "http://127.0.0.1:0", "HOST:PORT"),
        ("--metrics-bind-address", "a..b:0", "HOST:PORT"),
        ("--leader-election-id", "My Lease", "not a Lease's name"),
        ("--leader-election-id", "a..b", "not a Lease's name"),
        ("--leader-election-namespace", "Kube", "not a namespace's name"),
        ("--kube-api-qps", "0", "above 0"),
        ("--kube-api-qps", "nan", "above 0"),
        ("--log-level", "loud", "warning"),
    ],
)
def test_a_bad_flag_is_wrong_usage(tmp_path, flag, value, hint):
    result = CliRunner().invoke(app, ["run", "--kubeconfig", str(tmp_path / "none"), flag, value])

    assert result.exit_code == 2
    assert flag in result.stderr
    assert hint in result.stderr
    assert "hunter22" not in result.output


async def test_a_failed_start_names_its_cause(sandbox, tmp_path):
    missing, config = tmp_path / "none", tmp_path / "config.yaml"
    config.write_text("sources: {default: {url: 'http://127.0.0.1:1'}}")
    usable = ControllerSettings(
        sandbox.kubeconfig, prometheus_url=sandbox.prometheus_url, host="127.0.0.1", port=0
    )

    for mistake, cause in (
        ({"kubeconfig": missing}, str(missing)),
        ({"context": "nowhere"}, "nowhere"),
        ({"config": missing}, f"{missing}: cannot read it"),
        ({"config": config}, "--prometheus-url also sets"),
    ):
        with pytest.raises(StartError, match=re.escape(cause)):
            await InProcess(replace(usable, **mistake)).started()


def test_a_port_in_use_ends_the_command_with_one_line(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-m", "autoscaler", "run", "--kubeconfig", sandbox.kubeconfig]
        command += ["--prometheus-url", sandbox.prometheus_url, "--metrics-bind-address", address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=90)

    message = f"error: cannot listen on {address}: address already in use; set --metrics-bind-address\n"
    assert (done.returncode, done.stderr) == (1, message)


async def test_an_unreachable_api_server_is_named_and_waited_for(sandbox, controllers):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unanswered.getsockname()[1]}"
        controller = await controllers.start(kubeconfig=sandbox.kubernetes.write_kubeconfig(server=server))

        async def has_tried_again():
            return await controller.metric("errors_total", source="watch") > 1

        await eventually(has_tried_again)

    [complaint] = controller.logs("watch failed")
    assert f"{server}: connection refused" in complaint["error"]
    readiness = await controller.get("/readyz")
    assert (readiness.status_code, server in readiness.text) == (503, True)
    assert (await controller.get("/healthz")).is_success


async def hang(*_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("part", "method", "complaint"),
    [(WorkQueue, "run", "no decision for"), (PrometheusClient, "query", "has not read its queue for")],
    ids=["decisions", "ticks"],
)
async def test_a_stuck_loop_fails_healthz(
    api, sandbox, controllers, monkeypatch, tmp_path, part, method, complaint
):
    monkeypatch.setattr(part, method, hang)
    config = tmp_path / "config.yaml"
    config.write_text(f"sources: {{default: {{url: '{sandbox.prometheus_url}', timeout: 200ms}}}}")
    controller = await controllers.start(config=config, prometheus_url=None, stuck_after=0.3)
    assert (await controller.get("/healthz")).is_success

    api.create(job("work", completions=100))
    apply_policy(api, quick_policy("work", "depth"))

    async def health():
        reply = await controller.get("/healthz")
        return reply.status_code, complaint in reply.text

    await eventually(health, equals=(503, True))

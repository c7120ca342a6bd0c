"""Running the controller for a test or a benchmark, and looking at it as a user would."""

import asyncio
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from autoscaler.controller.process.controller import Controller
from autoscaler.controller.runtime.settings import ControllerSettings
from autoscaler.telemetry.logs import LogFormat, LogLevel, make_log
from tests.support.waiting import eventually


class Observed:
    """A controller's endpoints and log."""

    port = None

    def log_text(self):
        raise NotImplementedError

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def logs(self, event=None):
        entries = [json.loads(line) for line in self.log_text().splitlines(True) if line.endswith("}\n")]
        return [entry for entry in entries if event in (None, entry["event"])]

    async def get(self, path, **params):
        async with httpx.AsyncClient(trust_env=False, timeout=30, verify=False) as http:
            return await http.get(self.url + path, params=params)

    async def status(self, **params):
        return (await self.get("/status", **params)).json()

    async def target(self, name):
        targets = (await self.status(name=name))["targets"]
        assert targets, f"no policy holds {name}"
        return targets[0]

    async def reason(self, name):
        return (await self.target(name))["reason"]

    async def conditions(self, name):
        return {condition["reason"] for condition in (await self.target(name))["conditions"]}

    async def problems(self, policy):
        """A policy's problems, as reasons and their messages."""
        found = [each for each in (await self.status())["policies"] if each["name"] == policy]
        assert found, f"no policy {policy}"
        return {problem["reason"]: problem["message"] for problem in found[0]["problems"]}

    async def metric(self, name, **labels):
        """The sum of the matching series of `batch_autoscaler_NAME`, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families((await self.get("/metrics")).text)
            for sample in family.samples
            if sample.name == f"batch_autoscaler_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


class InProcess(Observed):
    def __init__(self, settings, on_decision=None):
        self._stream = io.StringIO()
        log = make_log(LogLevel.INFO, LogFormat.JSON, self._stream)
        self.controller = Controller(settings, log, on_decision=on_decision)
        self._task = asyncio.create_task(self.controller.run())

    def log_text(self):
        return self._stream.getvalue()

    async def started(self):
        waiting = asyncio.create_task(self.controller.started.wait())
        await asyncio.wait([waiting, self._task], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        if self._task.done():
            self._task.result()
        self.port = self.controller.port
        return self

    async def stop(self):
        self.controller.stop()
        await self._task


class Subprocess(Observed):
    """`batch-autoscaler run`, for signals and for measuring."""

    def __init__(self, flags, env=None):
        descriptor, path = tempfile.mkstemp(suffix=".log")
        self._log = Path(path)
        command = [sys.executable, "-m", "autoscaler", "run", *map(str, flags)]
        self.process = subprocess.Popen(command, stderr=descriptor, env={**os.environ, **(env or {})})
        os.close(descriptor)
        self._final_log = None

    def log_text(self):
        return self._log.read_text() if self._final_log is None else self._final_log

    async def started(self):
        await eventually(lambda: self.logs("started") or self.process.poll() is not None, timeout=60)
        assert self.process.poll() is None, self.log_text()
        self.port = self.logs("started")[0]["port"]
        return self

    async def stop(self):
        self.process.kill()
        await asyncio.to_thread(self.process.wait)
        self._final_log = self.log_text()
        self._log.unlink(missing_ok=True)


class Controllers:
    """Stops what it started, and fails if any of them met a bug or lacked a permission."""

    def __init__(self, kubeconfig, prometheus_url, namespace=None, *, quiet=False):
        self._kubeconfig = kubeconfig
        self._prometheus_url = prometheus_url
        self._namespace = namespace
        self._quiet = quiet
        self._running = []
        self.expect_forbidden = False

    async def start(self, on_decision=None, **settings):
        defaults = {
            "kubeconfig": self._kubeconfig,
            "prometheus_url": self._prometheus_url,
            "watch_namespaces": (self._namespace,) if self._namespace else (),
            "host": "127.0.0.1",
            "port": 0,
        }
        self._running.append(InProcess(ControllerSettings(**defaults | settings), on_decision))
        return await self._running[-1].started()

    async def spawn(self, *flags, env=None):
        """A later flag overrides the defaults, which are those of `start`."""
        defaults = ["--kubeconfig", self._kubeconfig, "--metrics-bind-address", "127.0.0.1:0"]
        defaults += ["--prometheus-url", self._prometheus_url] if self._prometheus_url else []
        defaults += ["--watch-namespace", self._namespace] if self._namespace else []
        self._running.append(Subprocess([*defaults, *flags], env))
        return await self._running[-1].started()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await asyncio.gather(*(running.stop() for running in self._running))
        for running in self._running:
            text = running.log_text()
            if not self._quiet:
                print(text[-20_000:])  # pytest shows it when the test fails.
            assert "Traceback" not in text, text[text.find("Traceback") :][:5000]
            assert self.expect_forbidden or "forbidden" not in text.lower()

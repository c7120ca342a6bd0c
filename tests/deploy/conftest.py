"""Real Helm and kubectl on the sandbox, and the chart's pods as local processes."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from autoscaler.sandbox import install
from autoscaler.sandbox.servers.programs import KUBERNETES_VERSION
from deploy.generate import CHART, HELM, ROOT
from tests.support import Api
from tests.support.chart import helm
from tests.support.controller import Subprocess


@pytest.fixture
def shell(sandbox, namespace):
    """Runs a script in the checkout, as the sandbox's administrator, and returns its output."""
    kubectl = install(f"kubernetes-client=={KUBERNETES_VERSION}")
    programs = f"{install(HELM)}:{kubectl}:{Path(sys.executable).parent}"
    kubeconfig = sandbox.kubernetes.write_kubeconfig(namespace=namespace)
    variables = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}", "KUBECONFIG": str(kubeconfig)}

    def run(script):
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def release(sandbox, api, namespace):
    """`release(name, **values)` installs or upgrades, in the test's namespace under `restricted`."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.patch(f"namespaces/{namespace}", {"metadata": {"labels": labels}})
    where = ("--kubeconfig", sandbox.kubeconfig, "--namespace", namespace)
    names = set()

    def upgrade(name, **values):
        defaults = {"config": {"sources": {"default": {"url": sandbox.prometheus_url}}}}
        helm("upgrade", "--install", name, CHART, *where, values=defaults | values)
        names.add(name)

    yield upgrade
    for name in names:
        helm("uninstall", name, *where)


@pytest.fixture
def team(sandbox, namespace):
    """The administrator's client in a second namespace, for the work to be scaled."""
    with Api(sandbox, f"{namespace}-team") as client:
        client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": client.namespace}})
        yield client
        client.delete(f"namespaces/{client.namespace}")


class PodProcess(Subprocess):
    """A pod's own arguments, variables and service account. Only its mount and its port are moved."""

    def __init__(self, sandbox, api, pod, folder):
        self._api, self._folder = api, folder
        metadata, spec = pod["metadata"], pod["spec"]
        [container], [self._volume] = spec["containers"], spec["volumes"]
        [mount] = container["volumeMounts"]
        folder.mkdir()
        self.refresh_mount()
        command, *flags = (each.replace(mount["mountPath"], str(folder)) for each in container["args"])
        assert command == "run"
        fields = {f"metadata.{name}": value for name, value in metadata.items()}
        env = {each["name"]: fields[each["valueFrom"]["fieldRef"]["fieldPath"]] for each in container["env"]}
        account = sandbox.kubernetes.service_account_kubeconfig(api.namespace, spec["serviceAccountName"])
        super().__init__([*flags, "--metrics-bind-address=127.0.0.1:0"], env | {"KUBECONFIG": str(account)})

    def refresh_mount(self):
        """As the kubelet does when the ConfigMap changes."""
        for name, text in self._api.get(f"configmaps/{self._volume['configMap']['name']}")["data"].items():
            (self._folder / name).write_text(text)


@pytest.fixture
async def run_pod(sandbox, tmp_path):
    async with contextlib.AsyncExitStack() as stack:

        async def start(api, pod):
            process = PodProcess(sandbox, api, pod, tmp_path / pod["metadata"]["name"])
            stack.callback(lambda: print(process.log_text()))
            stack.push_async_callback(process.stop)
            return await process.started()

        yield start

"""Fixtures for every test."""

import functools
import gc
import os
import secrets
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.rigs import ManualNode, Node, Proxy, Sandbox
from tests.support import Api, Gauges
from tests.support.chart import ChartAccount, one, render
from tests.support.controller import Controllers

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# As `run` sets it. At the default, collecting garbage takes a tenth of the time of the tests.
gc.set_threshold(20_000, 20, 20)

pytest_plugins = ["tests.needs_server"]

# `make test-node` runs these, by naming their folder.
collect_ignore = ["node"]

# Owners come before what they own, so that nothing is made again.
_CLEARED_AFTER_EACH_TEST = (
    "configmaps",
    "horizontalpodautoscalers",
    "cronjobs",
    "jobs",
    "deployments",
    "statefulsets",
    "replicasets",
    "replicationcontrollers",
    "pods",
)


def _hide_own_cluster(patch, home):
    # The caches, and pip's settings, stay where they are.
    for variable, folder in (("XDG_CACHE_HOME", ".cache"), ("XDG_CONFIG_HOME", ".config")):
        patch.setenv(variable, os.environ.get(variable) or str(Path.home() / folder))
    patch.setenv("HOME", home)
    for variable in list(os.environ):
        if variable.startswith(("KUBECONFIG", "KUBERNETES_", "HELM_KUBE", "BATCH_AUTOSCALER_KUBECONFIG")):
            patch.delenv(variable)


def pytest_configure(config):
    """Hide it from imports and session fixtures too: kubernetes-asyncio reads KUBECONFIG on import."""
    patch, home = pytest.MonkeyPatch(), tempfile.TemporaryDirectory()
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.undo)
    _hide_own_cluster(patch, home.name)


@pytest.fixture(autouse=True)
def _no_own_cluster():
    """No test sees the machine's cluster, nor a home folder that another test wrote to."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        _hide_own_cluster(patch, home)
        yield


@pytest.fixture(scope="session")
def sandbox():
    """One for each xdist worker. A test that kills one of its servers must start it again."""
    with Sandbox(scrape_interval=0.25, auto_gate=bool(os.environ.get("AUTO_GATE"))) as running:
        yield running


@pytest.fixture
def namespace(sandbox):
    """The name of a fresh namespace. Its workloads and policies go when the test ends."""
    name = f"test-{secrets.token_hex(4)}"
    with Api(sandbox, name) as admin:
        admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        yield name
        # Far cheaper than deleting the namespace, which sweeps every kind that the server knows.
        for plural in _CLEARED_AFTER_EACH_TEST:
            admin.delete(plural, gracePeriodSeconds=0)


@pytest.fixture
def api(sandbox, namespace):
    """The administrator's client, in the test's namespace."""
    with Api(sandbox, namespace) as admin:
        yield admin


@pytest.fixture
def other(sandbox):
    """The administrator's client in a second namespace."""
    name = f"other-{secrets.token_hex(4)}"
    with Api(sandbox, name) as admin:
        admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        yield admin
        for plural in ("configmaps", "jobs", "pods"):
            admin.delete(plural, gracePeriodSeconds=0)


@pytest.fixture
def gauges(sandbox):
    with Gauges(sandbox) as exported:
        yield exported
    exported.visible_sync()  # Or the next test could read this one's values.


@pytest.fixture
def node(sandbox, namespace):
    """Runs the pods of the test's namespace."""
    with Node(sandbox, namespace) as running:
        yield running


@pytest.fixture
def queue(node, namespace):
    """An empty queue. `node.run({"app": NAME}, queue)` sets pods to work on it."""
    return node.queue(namespace)


@pytest.fixture
def manual_node(sandbox, namespace):
    """In place of `node`, for a test that moves each pod itself."""
    with ManualNode(sandbox, namespace) as running:
        yield running


@pytest.fixture
def api_proxy(sandbox):
    with Proxy.before_api_server(sandbox) as proxy:
        yield proxy


@pytest.fixture
def proxied_kubeconfig(sandbox, namespace, api_proxy):
    """The administrator's kubeconfig, through `api_proxy`."""
    return sandbox.kubernetes.write_kubeconfig(server=api_proxy.url, namespace=namespace)


@pytest.fixture
def prometheus_proxy(sandbox):
    with Proxy.before_prometheus(sandbox) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def chart_account_in():
    """Keyed by sandbox, since a module may override that fixture with one of its own."""

    @functools.cache
    def confined_account(sandbox):
        account = ChartAccount(sandbox)
        _, _, home, _ = account.user.split(":")
        objects = render({"serviceAccount": {"admissionPolicy": True}}, namespace=home)
        with Api(sandbox) as admin:
            for kind, plural in (("Policy", "policies"), ("PolicyBinding", "policybindings")):
                path = f"/apis/admissionregistration.k8s.io/v1/validatingadmission{plural}"
                admin.post(path, one(objects, f"ValidatingAdmission{kind}"))
        return account

    return confined_account


@pytest.fixture
def chart_account(chart_account_in, sandbox):
    """`chart_account.allow_kind(api, group, plural)` lets controllers scale a custom resource."""
    return chart_account_in(sandbox)


@pytest.fixture
def controller_kubeconfig(chart_account, api):
    """Controllers run under the chart's account and admission policy, so a missing right fails a test."""
    chart_account.allow_leases(api)
    return chart_account.kubeconfig(api.namespace)


@pytest.fixture
def proxied_controller_kubeconfig(chart_account, controller_kubeconfig, namespace, api_proxy):
    """The same identity, through `api_proxy`."""
    return chart_account.kubeconfig(namespace, server=api_proxy.url)


@pytest.fixture
async def controllers(sandbox, namespace, controller_kubeconfig):
    """`await controllers.start()` runs one more in this process, for the test's namespace."""
    async with Controllers(controller_kubeconfig, sandbox.prometheus_url, namespace) as started:
        yield started


@pytest.fixture
async def controller(controllers):
    return await controllers.start()

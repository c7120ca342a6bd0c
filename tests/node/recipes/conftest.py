"""Real brokers at their default settings, on the node's address and their usual ports."""

import socket
from contextlib import closing

import pytest

from autoscaler.sandbox import install
from autoscaler.sandbox.servers.processes import Processes
from tests.node.recipes.postgres import PostgresServer
from tests.node.recipes.programs import RABBITMQ
from tests.node.recipes.recipe_run import RecipeRun
from tests.rigs.realnode.network import NODE_ADDRESS
from tests.support.recipes import RedisServer


@pytest.fixture
def recipe(sandbox, api, node, tmp_path):
    with closing(RecipeRun(sandbox, api, tmp_path)) as running:
        yield running


@pytest.fixture
async def launcher(chart_account, api, controllers):
    """A controller with the chart's `rbac.createJobs`."""
    chart_account.allow_launching(api)
    return await controllers.start()


@pytest.fixture
def redis(real_node):
    with closing(Processes()) as processes:
        server = RedisServer(processes, NODE_ADDRESS, 6379)
        server.start()
        yield server


@pytest.fixture
def postgres(real_node):
    with closing(Processes()) as processes:
        yield PostgresServer(processes, NODE_ADDRESS)


@pytest.fixture(scope="module")
def rabbitmq(real_node):
    with closing(Processes()) as processes:
        folder, programs = processes.directory, install(RABBITMQ)
        (folder / "rabbitmq.conf").write_text("default_user = worker\ndefault_pass = change-me\n")
        (folder / "plugins").write_text("[rabbitmq_prometheus].\n")
        settings = {
            "NODENAME": "rabbit@localhost",
            "CONFIG_FILE": folder / "rabbitmq.conf",
            "ENABLED_PLUGINS_FILE": folder / "plugins",
            "MNESIA_BASE": folder / "data",
            "LOG_BASE": folder,
        }
        variables = [f"PATH={programs}:/usr/bin:/bin", *(f"RABBITMQ_{k}={v}" for k, v in settings.items())]
        (folder / "rabbitmq").symlink_to("/usr/bin/env")  # A server is known by its program's name.
        processes.start(folder / "rabbitmq", [*variables, str(programs / "rabbitmq-server")])
        processes.wait_until("rabbitmq", lambda: _listens(5672) and _listens(15692))
        yield


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((NODE_ADDRESS, port)) == 0

"""Finding leaders, on a mock: the sandbox has no pod network for the API server to proxy into."""

import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from autoscaler.controller.runtime.settings import LEASE_LABEL, POD_ANNOTATION, PORT_ANNOTATION
from autoscaler.telemetry.status import Condition, Status, TargetStatus
from tests.support.command_line import run

LEASES = "/apis/coordination.k8s.io/v1/leases"
NOW = 1000.0


class Mock:
    """Answers the paths that it is given, and refuses all others as RBAC does."""

    def __init__(self):
        self.replies = {}
        self.queries = {}

    async def handle(self, request):
        self.queries[request.path] = dict(request.query)
        reply = self.replies.get(request.path)
        if reply is None:
            return web.json_response({"kind": "Status", "code": 403}, status=403)
        if isinstance(reply, list):
            reply = {"metadata": {"resourceVersion": "1"}, "items": reply}
        body = reply if isinstance(reply, bytes) else msgspec.json.encode(reply)
        return web.Response(body=body, content_type="application/json")

    async def status(self, *flags, **options):
        return await run("status", "--kubeconfig", self.kubeconfig, *flags, **options)


@pytest.fixture
async def mock(tmp_path):
    mock, app = Mock(), web.Application()
    app.router.add_get("/{path:.*}", mock.handle)
    async with Server(app, host="127.0.0.1") as server:
        mock.port, mock.url = server.port, f"http://127.0.0.1:{server.port}"
        mock.kubeconfig = tmp_path / "kubeconfig"
        config = {
            "current-context": "mock",
            "clusters": [{"name": "mock", "cluster": {"server": mock.url}}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock", "namespace": "team"}}],
        }
        mock.kubeconfig.write_text(json.dumps(config))
        yield mock


def metadata(name, **more):
    return {"name": name, "namespace": "ops", "uid": name, "resourceVersion": "1", **more}


def lease(pod, port=8080, *, age=0, holder="leader_1"):
    annotations = {PORT_ANNOTATION: str(port)} | ({POD_ANNOTATION: f"ops/{pod}"} if pod else {})
    renewed = datetime.now(UTC) - timedelta(seconds=age)
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 600, "renewTime": renewed}
    return {"metadata": metadata("lease", annotations=annotations), "spec": spec}


def pod(name, phase="Running"):
    spec = {"containers": [{"ports": [{"containerPort": 1}, {"name": "http", "containerPort": 9000}]}]}
    return {"metadata": metadata(name), "spec": spec, "status": {"phase": phase}}


def proxy(name, port=8080):
    return f"/api/v1/namespaces/ops/pods/{name}:{port}/proxy/status"


def target(name, reason="AtMax", conditions=(), **fields):
    return TargetStatus("team", "Job", name, "p/p", reason, "", list(conditions), 0, 0, 0, 0, **fields)


def report(*targets, instance="leader", leader=True):
    return Status(1, instance, leader, NOW, list(targets), [], [])


async def test_installations_are_merged_and_idle_leases_ignored(mock):
    mock.replies = {
        LEASES: [lease("one"), lease("two", 81), lease("expired", age=700), lease("released", holder="")],
        proxy("one"): report(target("b"), instance="one"),
        proxy("two", 81): report(target("a"), instance="two"),
    }
    outcome = await mock.status("--json")
    assert (outcome.code, outcome.json["instance"]) == (0, "one,two")
    assert [each["name"] for each in outcome.json["targets"]] == ["a", "b"]
    assert mock.queries.keys() == mock.replies.keys()
    assert mock.queries[LEASES]["labelSelector"] == LEASE_LABEL
    assert mock.queries[proxy("one")] == {"namespace": "team"}

    await mock.status("-A")
    assert mock.queries[proxy("one")] == {}


async def test_a_forbidden_proxy_names_the_rule_and_the_way_round_and_hides_no_other_installation(mock):
    mock.replies = {LEASES: [lease("one"), lease("two")], proxy("one"): report(target("a"))}
    outcome = await mock.status()
    assert outcome.code == 1
    assert "job/a" in outcome.out
    assert 'resources: ["pods/proxy"], verbs: ["get"]' in outcome.err
    assert "kubectl port-forward -n ops pod/two 8080" in outcome.err
    assert "--url" in outcome.err


async def test_without_cluster_wide_rights_it_looks_in_the_usual_namespace(mock):
    usual = "/apis/coordination.k8s.io/v1/namespaces/batch-autoscaler/leases"
    mock.replies = {usual: [lease("one")], proxy("one"): report(target("a"))}
    assert "job/a" in (await mock.status()).out


async def test_without_a_lease_it_asks_the_pods(mock):
    mock.replies = {
        LEASES: [],
        "/api/v1/pods": [pod("standby"), pod("leader"), pod("new", "Pending")],
        proxy("standby", 9000): report(instance="standby", leader=False),
        proxy("leader", 9000): report(target("a")),
    }
    outcome = await mock.status("--json")
    assert (outcome.code, outcome.json["instance"]) == (0, "leader")
    assert mock.queries["/api/v1/pods"]["labelSelector"] == "app.kubernetes.io/name=batch-autoscaler"

    mock.replies[proxy("leader", 9000)] = report(leader=False)
    assert "no leader just now" in (await mock.status()).err


async def test_a_lease_without_a_pod_means_this_machine_if_the_holder_answers_there(mock):
    mock.replies = {LEASES: [lease(None, mock.port)], "/status": report(target("a"))}
    assert "job/a" in (await mock.status()).out

    mock.replies["/status"] = report(target("a"), instance="stranger")
    outcome = await mock.status()
    assert (outcome.code, outcome.out) == (1, "")
    assert "another controller" in outcome.err


@pytest.mark.parametrize("broken", [lease("a/../b"), lease("a", "80/x"), lease("a", 70000)])
async def test_a_malformed_lease_is_reported_and_not_followed(mock, broken):
    mock.replies = {LEASES: [broken], "/api/v1/pods": []}
    outcome = await mock.status()
    assert (outcome.code, mock.queries.keys()) == (1, mock.replies.keys())
    assert "Lease ops/lease does not say where its holder is" in outcome.err


@pytest.mark.parametrize(
    ("reply", "said"),
    [(None, "HTTP 403"), (b"<html>", "did not answer as batch-autoscaler"), ({"version": 2}, "format 2")],
)
async def test_a_url_that_is_no_controller(mock, reply, said):
    mock.replies = {"/status": reply}
    outcome = await run("status", "--url", f"http://user:hunter2@127.0.0.1:{mock.port}")
    assert outcome.code == 1
    assert said in outcome.err
    assert "hunter2" not in outcome.err


async def test_a_terminal_gets_80_columns_and_a_pipe_whole_lines(mock):
    name, message = "nightly-report-for-the-whole-company-29381760", "word " * 40 + "end"
    long = target(name, "RemainingCompletions", [Condition("Parked", message)], eta=NOW + 330)
    mock.replies = {"/status": report(long, target("a", dry_run=True))}

    narrow = (await run("status", "--url", mock.url, columns=80)).out
    piped = (await run("status", "--url", mock.url)).out

    assert max(map(len, narrow.splitlines())) <= 80
    assert narrow.split() == piped.split()
    assert piped.splitlines()[2].split() == ["team", f"job/{name}", *"-----", "5m30s", "RemainingCompletions"]
    assert message in piped
    assert "AtMax,DryRun" in piped


@pytest.mark.parametrize("flags", [(), ("--json",)])
@pytest.mark.parametrize("columns", [None, 80])
async def test_a_servers_text_cannot_steer_the_terminal(mock, flags, columns):
    text = "[red]\x1b[2J\x9b\u202e\r\nforged"
    mock.replies = {"/status": report(target(text, text, [Condition(text, text)]))}
    lines = (await run("status", "--url", mock.url, *flags, columns=columns)).out.split("\n")
    assert any("[red]" in line for line in lines)
    assert all(line.isprintable() and not line.startswith("forged") for line in lines)

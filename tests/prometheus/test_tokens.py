"""Token issuers, as loopback mocks: the libraries are real, and every address that they know points here."""

import asyncio
import base64
import json
import os
import socket
import ssl
import sys
import threading

import pytest
import trustme
from aiohttp import web

from autoscaler.core.model.readings import Series
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import PolicyError, parse_config
from autoscaler.prometheus import issuers, tokens
from tests.prometheus.mock_server import error
from tests.support import eventually
from tests.support.recording import recording_server

ONE = (Series({}, 1),)
POD_TOKEN = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJwb2QifQ.c2ln"
pytestmark = pytest.mark.usefixtures("patient")


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch, tmp_path):
    """A library that learns a new address fails the test, and does not reach it."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("GOOGLE_", "GCE_", "GCLOUD_", "AZURE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    resolve, strays = socket.getaddrinfo, []

    def only_loopback(host, *rest, **named):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            strays.append(host)
            raise socket.gaierror(socket.EAI_NONAME, "not loopback")
        return resolve(host, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert strays == []


@pytest.fixture
async def issuer(tmp_path, monkeypatch):
    """Serves TLS. Its tokens are token-1, token-2, ..."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def issue(_):
        token = f"token-{len(server.requests)}"
        return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": 3600})

    async with recording_server(issue, tls) as server:
        server.issue = issue
        yield server


@pytest.fixture
def client_with(mock, connect, tmp_path):
    def make(line, timeout=60):
        text = f"sources:\n  a:\n    url: {mock.url}\n    timeout: {timeout}\n    {line}"
        return connect(**parse_config(text, str(tmp_path / "config.yaml")).sources["a"].connection())

    return make


@pytest.fixture
def oauth2(client_with, issuer, tmp_path):
    (tmp_path / "secret").write_text("s3cret\n")
    fields = f"tokenUrl: '{issuer.url}/token', clientId: scaler, clientSecretFile: secret"
    return lambda more="caFile: ca.pem": client_with(f"oauth2: {{{fields}, {more}}}")


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the clock of the tokens, which otherwise stands still."""
    now = [0.0]
    monkeypatch.setattr(tokens, "_now", lambda: now[0])
    return lambda seconds: now.__setitem__(0, now[0] + seconds)


async def token_sent(client, mock):
    assert await client.query("x_1") == ONE
    return mock.requests[-1].headers["Authorization"].removeprefix("Bearer ")


async def test_oauth2_asks_once_for_many_queries(oauth2, issuer, mock):
    client = oauth2("caFile: ca.pem, scopes: [read, metrics], params: {audience: a b&c}")
    assert await asyncio.gather(*(client.query("x_1 ", str(n)) for n in range(20))) == [()] * 20
    assert await token_sent(client, mock) == "token-1"

    (request,) = issuer.requests
    assert request.form == {"grant_type": "client_credentials", "scope": "read metrics", "audience": "a b&c"}
    assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"scaler:s3cret"


async def test_the_id_and_secret_are_form_encoded_in_basic_authentication(client_with, issuer, mock):
    fields = f"tokenUrl: '{issuer.url}', caFile: ca.pem, clientId: 'urn:a', clientSecret: 'b+c/%=\u20ac'"
    await token_sent(client_with(f"oauth2: {{{fields}}}"), mock)
    pair = base64.b64decode(issuer.requests[0].headers["Authorization"].split()[1])
    assert pair == b"urn%3Aa:b%2Bc%2F%25%3D%E2%82%AC"


@pytest.fixture
async def sts(monkeypatch, tmp_path):
    """Gives each role a key of its own name, but for the role `closed`."""

    def assume(request):
        role = request.form["RoleArn"].rpartition("/")[2]
        if role == "closed":
            refusal = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
            return web.Response(status=403, text=refusal)
        keys = (
            f"<AccessKeyId>{role}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
            f"<SessionToken>as-{role}</SessionToken><Expiration>2200-01-01T00:00:00Z</Expiration>"
        )
        result = f"<AssumeRoleResult><Credentials>{keys}</Credentials></AssumeRoleResult>"
        return web.Response(text=f"<AssumeRoleResponse>{result}</AssumeRoleResponse>")

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    async with recording_server(assume) as server:
        for name, value in {
            "ENDPOINT_URL_STS": server.url,
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": str(tmp_path / "absent"),
            "SHARED_CREDENTIALS_FILE": str(tmp_path / "absent"),
            "ACCESS_KEY_ID": "own",
            "SECRET_ACCESS_KEY": "made-up",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        yield server


def as_role(name, more=""):
    return f"sigv4: {{region: eu-west-1, roleArn: 'arn:aws:iam::111122223333:role/{name}', {more}}}"


async def test_each_source_signs_as_its_own_aws_role(client_with, sts, mock):
    lines = {"a": as_role("a", "externalId: ours"), "b": as_role("b"), "own": "sigv4: {region: eu-west-1}"}
    for key, line in lines.items():
        client = client_with(line)
        for _ in range(2):
            assert f"Credential={key}/" in await token_sent(client, mock)
    assert [request.form.get("ExternalId") for request in sts.requests] == ["ours", None]
    assert "Credential=own/" in sts.requests[0].headers["Authorization"]


async def test_a_role_that_cannot_be_assumed_is_named_and_not_asked_for_at_every_query(
    client_with, sts, mock
):
    client = client_with(as_role("closed"))
    for _ in range(3):
        assert "role/closed (AccessDenied)" in (await client.query("x_1")).detail
    assert (len(sts.requests), mock.requests) == (1, [])


async def test_a_token_is_renewed_early_with_the_rotated_secret(oauth2, issuer, mock, skip_ahead, tmp_path):
    client = oauth2("caFile: ca.pem, secretInForm: true")
    await token_sent(client, mock)
    (tmp_path / "secret").write_text("rotated")
    skip_ahead(3000)
    assert await token_sent(client, mock) == "token-1"  # No query waits for the next.
    await eventually(lambda: token_sent(client, mock), equals="token-2")
    assert [request.form["client_secret"] for request in issuer.requests] == ["s3cret", "rotated"]


async def test_an_issuers_outage_costs_nothing_until_the_token_expires(oauth2, issuer, mock, skip_ahead):
    client = oauth2()
    await token_sent(client, mock)
    refusal = {"error": "invalid_client", "error_description": "s3cret is wrong"}
    issuer.answer = lambda _: web.json_response(refusal, status=401)
    skip_ahead(3000)
    assert await token_sent(client, mock) == "token-1"
    await eventually(lambda: len(issuer.requests), equals=2)

    skip_ahead(601)
    mock.requests.clear()
    for _ in range(10):
        answer = await client.query("x_1")
        assert answer.reason is Reason.SOURCE_UNAVAILABLE
        assert answer.detail == "no oauth2 token: invalid_client: *** is wrong"
    assert (mock.requests, len(issuer.requests) <= 3) == ([], True)

    issuer.answer = issuer.issue
    skip_ahead(tokens.RETRY_AFTER)
    assert await client.query("x_1") == ONE


async def test_a_revoked_token_is_replaced_and_never_shown(oauth2, issuer, mock, skip_ahead):
    client = oauth2()
    mock.override = lambda request: error(400, "bad_data", request.headers["Authorization"])
    assert (await client.query("x_1")).detail == "Bearer ***"

    mock.override = lambda r: web.Response(status=401) if "token-1" in r.headers["Authorization"] else None
    for _ in range(5):
        assert "401" in (await client.query("x_1")).detail
    assert len(issuer.requests) == 1
    skip_ahead(tokens.RETRY_AFTER)
    await eventually(lambda: client.query("x_1"), equals=ONE)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda: web.json_response({"token_type": "Bearer"}), "holds none"),
        (lambda: web.json_response({"access_token": "two\nlines"}), "malformed"),
        (lambda: web.Response(status=404, text="<html>"), "404"),
        (lambda: web.Response(status=307, headers={"Location": "/elsewhere"}), "307"),
    ],
)
async def test_an_answer_without_a_token_is_no_data(oauth2, issuer, mock, reply, words):
    issuer.answer = lambda _: reply()
    answer = await oauth2().query("x_1")
    assert (answer.reason, mock.requests, len(issuer.requests)) == (Reason.SOURCE_UNAVAILABLE, [], 1)
    assert words in answer.detail


async def test_an_untrusted_issuer_gets_no_secret(oauth2, issuer):
    assert "its certificate is not trusted" in (await oauth2("scopes: a").query("x_1")).detail
    assert issuer.requests == []


async def test_a_silent_issuer_is_named(client_with, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(issuers, "from_google", lambda _: release.wait())
    try:
        answer = await client_with("google: {}", timeout=4).query("x_1")
    finally:
        release.set()
    assert answer.detail == "no google token: its issuer gave no answer within 2s"


async def test_a_missing_extra_is_named(client_with, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    assert "install batch-autoscaler[azure]" in (await client_with("azure: {}").query("x_1")).detail


@pytest.mark.parametrize("line", ["google: {}", "google:"])
async def test_google_on_gke(client_with, mock, monkeypatch, line):
    def metadata(request):
        account = {"email": "project.svc.id.goog", "scopes": []}
        token = {"access_token": "gke-token", "expires_in": 3600, "token_type": "Bearer"}
        body = token if request.path.endswith("/token") else account
        return web.json_response(body, headers={"Metadata-Flavor": "Google"})

    async with recording_server(metadata) as server:
        monkeypatch.setenv("GCE_METADATA_IP", server.address)
        monkeypatch.setattr("google.auth.compute_engine._metadata._GCE_METADATA_HOST", server.address)
        assert await token_sent(client_with(line), mock) == "gke-token"
    assert server.requests[-1].path == "/computeMetadata/v1/instance/service-accounts/default/token"
    assert server.requests[-1].query["scopes"] == "https://www.googleapis.com/auth/monitoring.read"


async def test_google_from_another_cluster(client_with, issuer, mock, monkeypatch, tmp_path):
    (tmp_path / "pod-token").write_text(POD_TOKEN)
    federation = {
        "type": "external_account",
        "audience": "made-up-pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{issuer.url}/v1/token",
        "credential_source": {"file": str(tmp_path / "pod-token")},
    }
    (tmp_path / "federation.json").write_text(json.dumps(federation))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "federation.json"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("GCE_METADATA_IP", issuer.address)
    monkeypatch.setattr("google.auth.compute_engine._metadata._GCE_METADATA_HOST", issuer.address)
    assert await token_sent(client_with("google: {}"), mock) == "token-1"
    assert issuer.requests[0].form["subject_token"] == POD_TOKEN


@pytest.fixture
def aks(issuer, monkeypatch, tmp_path):
    """What the webhook of AKS gives a pod."""
    (tmp_path / "pod-token").write_text(POD_TOKEN)
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", issuer.url)
    monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "pod-token"))
    monkeypatch.setenv("AZURE_CLIENT_ID", "the-pods")
    monkeypatch.setenv("AZURE_TENANT_ID", "tenant")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))


@pytest.mark.usefixtures("aks")
@pytest.mark.parametrize(
    ("line", "identity"), [("azure:", "the-pods"), ("azure: {clientId: other}", "other")]
)
async def test_azure_on_aks(client_with, issuer, mock, line, identity):
    assert await token_sent(client_with(line), mock) == "token-1"
    (request,) = issuer.requests
    assert request.path == "/tenant/oauth2/v2.0/token"
    assert (request.form["client_id"], request.form["client_assertion"]) == (identity, POD_TOKEN)
    assert request.form["scope"] == "https://prometheus.monitor.azure.com/.default"


@pytest.mark.usefixtures("aks")
async def test_azures_refusals_name_their_cause(client_with, issuer, monkeypatch):
    why = f"AADSTS70021: No matching federated identity for {POD_TOKEN} Trace ID: 1 Timestamp: now"
    issuer.answer = lambda _: web.json_response(
        {"error": "invalid_client", "error_description": why}, status=401
    )
    assert (await client_with("azure: {}").query("x_1")).detail.endswith("No matching federated identity for")

    monkeypatch.delenv("AZURE_FEDERATED_TOKEN_FILE")
    assert "azure.workload.identity/use" in (await client_with("azure: {}").query("x_1")).detail


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("oauth2: {tokenUrl: 'https://a', clientId: a}", "exactly one of clientSecret and clientSecretFile"),
        (
            "oauth2: {tokenUrl: 'https://a', clientId: a, clientSecret: b, params: {scope: c}}",
            "is set by the",
        ),
        ("google: {}\n    azure: {}", "azure: sets Authorization, and so does google"),
        ("google: true", "write google: {}"),
    ],
)
def test_a_login_that_cannot_work_is_refused(line, words):
    with pytest.raises(PolicyError, match=words):
        parse_config(f"sources:\n  a:\n    url: https://a\n    {line}")

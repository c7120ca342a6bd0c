import asyncio
import base64
import json
import os
import shutil
import ssl
import sys
from contextlib import asynccontextmanager

import pytest
import trustme
import yaml
from aiohttp import web
from yarl import URL

from autoscaler.kube import JOBS, ApiRequest, CredentialsError, Job, KubeClient, Unauthorized
from autoscaler.kube.auth import identity
from autoscaler.kube.auth.credentials import load_credentials, proxy_for
from tests.support import eventually
from tests.support.recording import recording_server

# Prints the contents of `issued.json` beside it, and logs each run.
PLUGIN = f"""#!{sys.executable} -S
import os, pathlib
folder = pathlib.Path(__file__).parent
with open(folder / "runs", "a") as runs:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=runs)
print((folder / os.environ["ISSUED"]).read_text())
"""
EXEC = {
    "apiVersion": "client.authentication.k8s.io/v1",
    "command": "./plugin",
    "env": [{"name": "ISSUED", "value": "issued.json"}],
    "args": None,
    "provideClusterInfo": True,
}


def write_config(path, cluster, user, namespace="team"):
    config = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": namespace}}],
    }
    path.write_text(yaml.safe_dump(config))
    return path


def issue(folder, **status):
    (folder / "plugin").write_text(PLUGIN)
    (folder / "plugin").chmod(0o700)
    (folder / "issued.json").write_text(json.dumps({"kind": "ExecCredential", "status": status}))


def plugin_runs(folder):
    return [json.loads(line) for line in (folder / "runs").read_text().splitlines()]


@pytest.fixture
def cluster(sandbox, tmp_path):
    shutil.copy(sandbox.kubernetes.certificate, tmp_path / "ca.crt")
    return {"server": sandbox.api_url, "certificate-authority": "ca.crt"}


async def who_am_i(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    reply = await client.send(ApiRequest("create", path, body=b"{}"), None)
    return json.loads(reply)["status"]["userInfo"]["username"].rpartition(":")[2]


async def test_the_first_file_wins_and_paths_are_relative_to_their_file(sandbox, cluster, tmp_path):
    (tmp_path / "token").write_text(sandbox.kubernetes.token + "\n")
    second = write_config(tmp_path / "second", cluster, {"tokenFile": "token"})
    first = tmp_path / "elsewhere" / "first"
    first.parent.mkdir()
    context = {"name": "mine", "context": {"cluster": "c", "user": "u", "namespace": "mine"}}
    first.write_text(yaml.safe_dump({"current-context": "mine", "contexts": [context], "users": None}))
    third = write_config(tmp_path / "third", cluster, {"token": "shadowed"})
    environ = {"KUBECONFIG": os.pathsep.join(map(str, [tmp_path / "absent", first, "", second, third]))}
    async with KubeClient.connect(environ=environ) as client:
        assert (client.namespace, await who_am_i(client)) == ("mine", "admin")
    async with KubeClient.connect(context="c", environ=environ) as client:
        assert client.namespace == "team"


async def test_the_home_kubeconfig_with_embedded_data_and_impersonation(sandbox, tmp_path):
    (tmp_path / ".kube").mkdir()
    authority = base64.b64encode(sandbox.kubernetes.certificate.read_bytes()).decode()
    cluster = {"server": sandbox.api_url + "/", "certificate-authority-data": authority}
    write_config(tmp_path / ".kube" / "config", cluster, {"token": sandbox.kubernetes.token, "as": "viewer"})
    async with KubeClient.connect(environ={"HOME": str(tmp_path)}) as client:
        assert await who_am_i(client) == "viewer"


@pytest.mark.parametrize("first_token", ["valid", "revoked"])
async def test_in_cluster_follows_a_rotated_token(
    sandbox, cluster, namespace, tmp_path, monkeypatch, first_token
):
    if first_token == "valid":
        monkeypatch.setattr(identity, "TOKEN_FILE_SECONDS", 0)
        monkeypatch.setattr(identity, "MIN_REFRESH_SECONDS", 0)
    (tmp_path / "token").write_text(sandbox.kubernetes.token if first_token == "valid" else "revoked")
    (tmp_path / "namespace").write_text(namespace)
    environ = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(URL(sandbox.api_url).port),
    }
    async with KubeClient.connect(environ=environ, service_account=tmp_path) as client:
        (tmp_path / "token").write_text(sandbox.kubernetes.service_account_token(namespace, "rotated"))
        assert (client.namespace, await who_am_i(client)) == (namespace, "rotated")
        (tmp_path / "token").unlink()
        assert await who_am_i(client) == "rotated"


async def test_an_exec_plugin_runs_again_when_its_token_expires(sandbox, cluster, namespace, tmp_path):
    issue(tmp_path, token=sandbox.kubernetes.token, expirationTimestamp="2001-01-01T00:00:00Z")
    async with KubeClient.connect(write_config(tmp_path / "config", cluster, {"exec": EXEC})) as client:
        issue(tmp_path, token=sandbox.kubernetes.service_account_token(namespace, "renewed"))
        await eventually(lambda: who_am_i(client), equals="renewed")
        await who_am_i(client)
    first, _ = plugin_runs(tmp_path)
    assert first["spec"]["cluster"]["server"] == sandbox.api_url


async def test_many_401s_run_the_plugin_once(sandbox, cluster, tmp_path):
    issue(tmp_path, token="revoked")
    async with KubeClient.connect(write_config(tmp_path / "config", cluster, {"exec": EXEC})) as client:
        issue(tmp_path, token=sandbox.kubernetes.token)
        assert await asyncio.gather(*(who_am_i(client) for _ in range(8))) == ["admin"] * 8
    assert len(plugin_runs(tmp_path)) == 2


@asynccontextmanager
async def server_that_names_the_client_certificate(authority):
    async def handle(request):
        return web.json_response(request.transport.get_extra_info("peercert")["subjectAltName"][0][1])

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("api.test").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield {
            "server": f"https://127.0.0.1:{runner.addresses[0][1]}",
            "tls-server-name": "api.test",
            "certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode(),
        }
    finally:
        await runner.cleanup()


async def test_client_certificates_from_files_and_from_a_plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "MIN_REFRESH_SECONDS", 0)
    authority = trustme.CA()
    authority.issue_cert("file").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")

    def issue_certificate(name):
        leaf = authority.issue_cert(name)
        issue(
            tmp_path,
            clientCertificateData=leaf.cert_chain_pems[0].bytes().decode(),
            clientKeyData=leaf.private_key_pem.bytes().decode(),
            expirationTimestamp="2001-01-01T00:00:00Z",
        )

    async with server_that_names_the_client_certificate(authority) as cluster:
        user = {"client-certificate": "me.pem", "client-key": "me.pem"}
        async with KubeClient.connect(write_config(tmp_path / "config", cluster, user)) as client:
            assert await client.read(ApiRequest("get", "/"), str) == "file"
        issue_certificate("first")
        async with KubeClient.connect(write_config(tmp_path / "config", cluster, {"exec": EXEC})) as client:
            for name in ("second", "third"):
                issue_certificate(name)
                assert await client.read(ApiRequest("get", "/"), str) == name


async def test_a_hung_plugin_is_stopped(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "PLUGIN_TIMEOUT_SECONDS", 0.1)
    user = {"exec": {**EXEC, "command": "sleep", "args": ["60"]}}
    with pytest.raises(CredentialsError, match="ran over"):
        async with KubeClient.connect(write_config(tmp_path / "config", cluster, user)):
            pass


@pytest.mark.parametrize(
    ("change", "user", "error", "cause"),
    [
        ({}, {"token": "hunter2"}, Unauthorized, "rejected the credentials"),
        ({}, {"token": "hunter2\nX: y"}, CredentialsError, "header cannot carry"),
        ({}, {"tokenFile": "absent"}, CredentialsError, "cannot read token file"),
        (
            {},
            {"exec": {**EXEC, "installHint": "Get it."}},
            CredentialsError,
            "cannot run exec plugin.*Get it",
        ),
        (
            {},
            {"exec": {**EXEC, "command": "echo", "args": ["hunter2"]}},
            CredentialsError,
            "no ExecCredential",
        ),
        ({}, {"exec": {**EXEC, "command": "false"}}, CredentialsError, "exited with status 1"),
        ({}, {"exec": {"command": "true"}}, CredentialsError, "apiVersion"),
        ({}, {"client-certificate-data": "hunter2="}, CredentialsError, "cannot load the TLS"),
        ({"certificate-authority": "absent"}, {}, CredentialsError, "absent"),
        ({"certificate-authority": None}, {"token": "hunter2"}, CredentialsError, "is not trusted"),
        ({"server": None}, {}, CredentialsError, "has no server"),
    ],
)
async def test_bad_credentials_name_the_cause_and_no_secret(cluster, tmp_path, change, user, error, cause):
    with pytest.raises(error, match=cause) as raised:
        async with KubeClient.connect(write_config(tmp_path / "config", cluster | change, user)) as client:
            await client.list_all(JOBS, Job)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read kubeconfig"),
        ("", "no current-context"),
        ("[]x", "not valid YAML"),
        ('a: b\ntoken: "hunter2', "line 2"),
        ("- hunter2", "not a kubeconfig"),
        ("users: hunter2", "`users` is malformed"),
        ("current-context: a\ncontexts: [{name: b}]", r"no context 'a' \(it has: b\)"),
    ],
)
async def test_a_broken_kubeconfig_names_the_cause_and_no_secret(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=cause) as raised:
        async with KubeClient.connect(tmp_path / "config"):
            pass
    assert "hunter2" not in str(raised.value)


async def test_no_credentials_at_all(tmp_path):
    with pytest.raises(CredentialsError, match="pass --kubeconfig"):
        async with KubeClient.connect(environ={"HOME": str(tmp_path)}):
            pass


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1", "a.test, 10.0.0.0/8", True),
        ("11.96.0.1", "10.0.0.0/8,fd00::/8", False),
        ("[fd00::1]", "fd00::/8", True),
        ("api.corp.test", ".corp.test", True),
        ("api.corp.test", "api.corp.test:443", True),
        ("notcorp.test", "corp.test", False),
        ("api.test", "*", True),
        ("api.test", "", False),
        ("127.0.0.1", "", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(host, no_proxy, direct):
    chosen = proxy_for(URL(f"https://{host}"), {"HTTPS_PROXY": "proxy.test:3128", "no_proxy": no_proxy})
    assert chosen == (None if direct else "http://proxy.test:3128")


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
@pytest.mark.parametrize("named_in", ["kubeconfig", "environment"])
async def test_a_socks_proxy_is_refused_by_name(tmp_path, scheme, named_in):
    proxy, cluster = f"{scheme}://me:s3cret@127.0.0.1:1", {"server": "https://api.test"}
    environ = {"HTTPS_PROXY": proxy} if named_in == "environment" else {}
    config = write_config(tmp_path / "config", cluster if environ else cluster | {"proxy-url": proxy}, {})
    with pytest.raises(CredentialsError, match=f"is {scheme}://, which is not supported") as refusal:
        await load_credentials(config, None, environ, tmp_path)
    assert "s3cret" not in str(refusal.value)


async def test_an_oidc_user_follows_kubectls_token_and_leaves_it_the_refresh_token(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "MIN_REFRESH_SECONDS", 0)

    def save(expiry):
        claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry, "name": "???>>>"}).encode())
        token = f"e30.{claims.decode().rstrip('=')}.c2ln"
        settings = {"id-token": token, "refresh-token": "once", "idp-issuer-url": issuer.url}
        settings |= {"client-id": "kubectl", "client-secret": "made-up"}
        user = {"auth-provider": {"name": "oidc", "config": settings}}
        write_config(tmp_path / "config", {"server": issuer.url}, user)
        return token

    async with recording_server() as issuer:
        save(expiry=1)
        user = (await load_credentials(tmp_path / "config", None, {}, tmp_path)).identity
        with pytest.raises(CredentialsError, match="id-token has expired: run `kubectl version`"):
            await user.proof()
        renewed = save(expiry=2**40)
        assert (await user.proof()).authorization == f"Bearer {renewed}"
    assert issuer.requests == []


async def test_an_unknown_auth_provider_is_refused_by_name(tmp_path):
    config = write_config(
        tmp_path / "c", {"server": "https://api.test"}, {"auth-provider": {"name": "azure"}}
    )
    with pytest.raises(CredentialsError, match="auth-provider 'azure' is not supported"):
        await load_credentials(config, None, {}, tmp_path)

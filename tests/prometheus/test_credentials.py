import base64
import hashlib
import hmac
import logging
import ssl

import pytest
import trustme

from autoscaler.core.model.readings import Series
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import parse_config
from autoscaler.prometheus import Source
from tests.prometheus.mock_server import error, serve

ONE = (Series({}, 1),)
pytestmark = pytest.mark.usefixtures("patient")


async def test_a_rotated_token_is_used_at_once(mock, connect, tmp_path):
    token = tmp_path / "token"
    client = connect(mock.url, bearer_token_file=token)
    missing = await client.query("x_1")
    assert (missing.reason, mock.requests) == (Reason.SOURCE_UNAVAILABLE, [])
    assert str(token) in missing.detail

    for text in ("first\n", "\ufeffsecond\r\n"):
        token.write_text(text)
        assert await client.query("x_1") == ONE
    assert [request.headers["Authorization"] for request in mock.requests] == [
        "Bearer first",
        "Bearer second",
    ]

    token.write_text("two\nlines")
    assert (await client.query("x_1")).reason is Reason.SOURCE_UNAVAILABLE


async def test_a_source_from_the_config_sends_all_it_names(mock, connect, tmp_path):
    (tmp_path / "password").write_text("p@ss wörd\n")
    text = f"""
    sources:
      mimir:
        url: {mock.url}/prometheus/?a=1
        basicAuth: {{username: scaler, passwordFile: password}}
        headers: {{X-Scope-OrgID: 0123}}
        params: {{partial_response: false, match: [b c, d&e]}}
    """
    source = parse_config(text, str(tmp_path / "config.yaml")).sources["mimir"]

    assert await connect(**source.connection()).query("x_1") == ONE

    (request,) = mock.requests
    assert request.target == "/prometheus/api/v1/query?a=1&partial_response=false&match=b+c&match=d%26e"
    assert request.headers["X-Scope-OrgID"] == "0123"
    assert base64.b64decode(request.headers["Authorization"].split()[1]).decode() == "scaler:p@ss wörd"


async def test_no_secret_reaches_a_detail_a_log_or_a_repr(mock, connect, caplog):
    caplog.set_level(logging.DEBUG)
    mock.override = lambda r: error(
        400, "bad_data", f"{r.target} {r.headers['Authorization']} {r.headers['Key']} s3cret-a"
    )
    url = mock.url.replace("//", "//me:s3cret-a@") + "?key=s3cret-b"
    client = connect(url, headers=(("Key", "s3cret-c"),))

    answer = await client.query("x")

    encoded = base64.b64encode(b"me:s3cret-a").decode()
    assert mock.requests[0].headers["Authorization"] == f"Basic {encoded}"
    assert answer.detail.count("***") == 4
    for text in (answer.detail, caplog.text, repr(client.source)):
        assert "s3cret" not in text
        assert encoded not in text


@pytest.mark.parametrize(
    "url", ["prometheus:9090", "ftp://me:s3cret@x", "http://", "http://me:s3cret@x:port", "http://x:99999"]
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(ValueError, match="expected an http") as refusal:
        Source(url)
    assert "s3cret" not in str(refusal.value)


async def test_a_proxy_is_used_only_when_named(mock, connect, monkeypatch):
    async with serve() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert await connect(mock.url).query("x_1") == ONE
        assert await connect(mock.url, proxy_url=proxy.url).query("x_1") == ONE
    assert [request.target for request in proxy.requests] == [f"{mock.url}/api/v1/query"]
    assert len(mock.requests) == 1


async def test_a_custom_authority_and_a_rotating_client_certificate(connect, tmp_path):
    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {name: tmp_path / name for name in ("ca_file", "cert_file", "key_file")}
    authority.cert_pem.write_to_path(files["ca_file"])

    async with serve(tls) as mock:
        assert "not trusted" in (await connect(mock.url).query("x_1")).detail
        assert (await connect(mock.url, ca_file=files["ca_file"]).query("x_1")).reason is Reason.QUERY_FAILED
        client = connect(mock.url, **files)
        for name in ("first.example", "the-second.example"):
            issued = authority.issue_cert(name)
            issued.cert_chain_pems[0].write_to_path(files["cert_file"])
            issued.private_key_pem.write_to_path(files["key_file"])
            assert await client.query("x_1") == ONE
            assert mock.requests[-1].certificate["subjectAltName"] == (("DNS", name),)
        files["cert_file"].write_text("rubbish")
        assert "cannot load" in (await client.query("x_1")).detail


@pytest.mark.parametrize("method", ["POST", "GET"])
async def test_sigv4_signs_what_is_sent(mock, connect, monkeypatch, method):
    mock.override = lambda request: None if request.method == method else error(405, "", "")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "made-up-token")
    client = connect(
        f"{mock.url}/workspaces/ws-1", sigv4_region="eu-west-1", params=(("a", "b c"),), timeout=60
    )

    assert await client.query("x_1") == ONE

    # Work the signature out again from what arrived, as the service does.
    request = mock.requests[-1]
    fields = dict(part.split("=") for part in request.headers["Authorization"].replace(",", "").split()[1:])
    key_id, *scope = fields["Credential"].split("/")
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in fields["SignedHeaders"].split(";"))
    path, query = request.target.replace("+", "%20").split("?")
    canonical = [
        method,
        path,
        query,
        headers,
        fields["SignedHeaders"],
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    signature = b"AWS4made-up-secret"
    for part in (
        *scope,
        "\n".join(["AWS4-HMAC-SHA256", request.headers["X-Amz-Date"], "/".join(scope), digest]),
    ):
        signature = hmac.digest(signature, part.encode(), "sha256")
    assert (key_id, scope[1:3]) == ("MADEUPKEY", ["eu-west-1", "aps"])
    assert fields["Signature"] == signature.hex()
    assert request.headers["X-Amz-Security-Token"] == "made-up-token"

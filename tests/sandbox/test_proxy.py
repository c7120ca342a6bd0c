import json
import time
from contextlib import contextmanager

import httpx
import pytest

from tests.rigs import faults
from tests.support import Api, ApiError, eventually_sync


@pytest.fixture
def proxied(sandbox, namespace, api_proxy):
    with Api(sandbox, namespace, server=api_proxy.url) as admin:
        yield admin


def configmap(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


@contextmanager
def watch(api, timeout=30):
    version = api.get("configmaps")["metadata"]["resourceVersion"]
    path = f"/api/v1/namespaces/{api.namespace}/configmaps?watch=true&resourceVersion={version}"
    with api.http.stream("GET", path, timeout=httpx.Timeout(30, read=timeout)) as reply:
        yield map(json.loads, reply.iter_lines())


def test_forwards_and_logs(proxied, api_proxy):
    proxied.create(configmap("a"))
    assert len(proxied.list("configmaps", fieldSelector="metadata.name=a")) == 1
    post, get = api_proxy.requests
    assert (post.method, post.status, json.loads(post.body)) == ("POST", 201, configmap("a"))
    assert get.query["fieldSelector"] == "metadata.name=a"


def test_a_rule_hits_only_what_it_matches_as_often_as_told(api, proxied, api_proxy):
    rule = api_proxy.inject(faults.conflict(), method="POST", path="/configmaps$", times=1)
    proxied.list("configmaps")
    with pytest.raises(ApiError, match="injected Conflict"):
        proxied.create(configmap("a"))
    assert not api.list("configmaps")
    proxied.create(configmap("a"))
    assert rule.hits == 1


@pytest.mark.parametrize(("fault", "written"), [(faults.Reset(), 0), (faults.LoseReply(), 1)])
def test_a_write_without_a_reply(api, proxied, api_proxy, fault, written):
    api_proxy.inject(fault)
    with pytest.raises(httpx.TransportError):
        proxied.create(configmap("a"))
    assert len(api.list("configmaps")) == written


def test_a_held_write_lands_after_the_client_gave_up(api, proxied, api_proxy):
    api_proxy.inject(faults.Slow(1.5, before=True))
    proxied.http.timeout = httpx.Timeout(30, read=0.1)
    with pytest.raises(httpx.ReadTimeout):
        proxied.create(configmap("a"))
    eventually_sync(lambda: api.get("configmaps/a"))


def test_watches_expire_open_or_new(api, proxied, api_proxy):
    with watch(proxied) as events:
        api.create(configmap("a"))
        assert next(events)["type"] == "ADDED"
        assert api_proxy.break_watches(faults.Expire(), path="configmaps") == 1
        assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 410)]
    with api_proxy.inject(faults.Expire()), watch(proxied) as events:
        assert [event["object"]["code"] for event in events] == [410]


@pytest.mark.parametrize(
    ("fault", "error"),
    [(faults.Silence(), httpx.ReadTimeout), (faults.Reset(), (httpx.ReadError, httpx.RemoteProtocolError))],
)
def test_an_open_watch_breaks(api, proxied, api_proxy, fault, error):
    with watch(proxied, timeout=1.5) as events:
        api_proxy.break_watches(fault)
        api.create(configmap("a"))
        with pytest.raises(error):
            next(events)


def test_an_open_watch_is_delayed_in_order(api, proxied, api_proxy):
    with watch(proxied) as events:
        api_proxy.inject(faults.DelayWatch(0.4), path="configmaps")
        start = time.monotonic()
        for name in "ab":
            api.create(configmap(name))
        assert next(events)["object"]["metadata"]["name"] == "a"
        assert time.monotonic() - start >= 0.4
        assert next(events)["object"]["metadata"]["name"] == "b"


def test_before_prometheus(prometheus_proxy):
    def query():
        return httpx.post(f"{prometheus_proxy.url}/api/v1/query", data={"query": "1+1"}, trust_env=False)

    with prometheus_proxy.inject(faults.too_many_requests(7)):
        assert (query().status_code, query().headers["Retry-After"]) == (429, "7")
    with prometheus_proxy.inject(faults.html(503)):
        assert query().text.startswith("<html>")
    with prometheus_proxy.inject(faults.rubbish()), pytest.raises(UnicodeDecodeError):
        query().json()
    with prometheus_proxy.inject(faults.Slow(0.2)):
        assert query().elapsed.total_seconds() >= 0.2
    assert query().json()["data"]["result"][1] == "2"

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from autoscaler.kube import CONFIG_MAPS, ConfigMap, Forbidden, Gone, KubeClient, Priority, Watch
from tests.kube.helpers import configmap, running
from tests.rigs import faults
from tests.support import eventually


class Log:
    """A watch of ConfigMaps, and all that it has reported."""

    def __init__(self, client, namespace, **options):
        self.changed, self.deleted, self.errors = [], [], []
        uids = set()

        def on_change(item):
            uids.add(item.metadata.uid)
            self.changed.append(item.metadata.name)

        def on_delete(uid, final):
            uids.discard(uid)
            self.deleted.append((uid, final and final.metadata.name))

        self.watch = Watch(
            client,
            CONFIG_MAPS,
            ConfigMap,
            namespace,
            on_change=on_change,
            on_delete=on_delete,
            on_error=self.errors.append,
            on_current=lambda: None,
            known_uids=lambda: uids,
            **options,
        )


def lists(proxy):
    return [request for request in proxy.requests if not request.watch]


async def test_lists_in_pages_then_follows(proxied, api_proxy, api, namespace):
    uids = {name: api.create(configmap(name, {"w": "1"}))["metadata"]["uid"] for name in "abcde"}
    api.create(configmap("unrelated"))
    log = Log(proxied, namespace, label_selector="w=1", page_size=2)
    async with running(log.watch):
        await log.watch.synced.wait()
        assert (log.changed, log.watch.current) == (list("abcde"), True)
        api.patch("configmaps/a", {"data": {"large": "x" * 900_000}})
        api.delete("configmaps/b")
        api.patch("configmaps/c", {"metadata": {"labels": None}})
        await eventually(lambda: log.deleted, equals=[(uids["b"], "b"), (uids["c"], "c")])
    assert (log.changed, log.errors, log.watch.current) == (list("abcdea"), [], False)
    assert len(lists(api_proxy)) == 3


async def test_a_relist_reports_what_vanished_meanwhile(proxied, api_proxy, api, namespace, monkeypatch):
    monkeypatch.setattr("autoscaler.kube.watch.MAX_BACKOFF", 0.2)
    old = api.create(configmap("a"))["metadata"]["uid"]
    api.create(configmap("b"))
    log = Log(proxied, namespace)
    outage = api_proxy.inject(faults.status(503), watch=True)
    async with running(log.watch):
        await log.watch.synced.wait()
        api.delete("configmaps/a")
        api.create(configmap("a"))
        api_proxy.inject(faults.Expire(), times=1)
        outage.remove()
        await eventually(lambda: log.deleted, equals=[(old, None)])
    assert log.changed == list("abab")
    assert isinstance(log.errors[-1], Gone)


async def test_a_list_that_breaks_half_way_deletes_nothing(proxied, api_proxy, api, namespace, monkeypatch):
    monkeypatch.setattr("autoscaler.kube.watch.MAX_BACKOFF", 0.1)
    for name in "ab":
        api.create(configmap(name))
    log = Log(proxied, namespace, page_size=1)
    async with running(log.watch):
        await eventually(api_proxy.open_watches)
        api_proxy.inject(faults.Slow(0), watch=False, times=1)
        api_proxy.inject(faults.gone(), watch=False, times=1)
        api_proxy.break_watches(faults.Expire())
        await eventually(lambda: log.changed, equals=list("abaab"))
    assert log.deleted == []


@pytest.mark.parametrize("fault", [faults.Reset(), faults.Silence()], ids=["reset", "silence"])
async def test_a_broken_watch_resumes_without_a_list(proxied, api_proxy, api, namespace, fault):
    log = Log(proxied, namespace, silence_timeout=1.5)
    async with running(log.watch):
        await eventually(lambda: api_proxy.break_watches(fault))
        api.create(configmap("a"))
        await eventually(lambda: log.errors and log.changed == ["a"] and log.watch.current)
        assert log.watch.last_error is None
    assert len(lists(api_proxy)) == 1


async def test_a_quiet_watch_stays_current_as_it_reconnects(proxied, api_proxy, namespace):
    log = Log(proxied, namespace, silence_timeout=2.4)
    async with running(log.watch):
        await eventually(lambda: len(api_proxy.requests) >= 3)
        assert (log.watch.current, log.errors) == (True, [])


async def test_resumes_from_a_bookmark_and_passes_over_an_unreadable_object(proxied, api_proxy, namespace):
    odd = {"metadata": {"name": "odd", "uid": "u", "resourceVersion": "6"}, "data": 5}
    bookmark = {"metadata": {"resourceVersion": "7", "creationTimestamp": None}}
    events = [{"type": "ADDED", "object": odd}, {"type": "BOOKMARK", "object": bookmark}]
    api_proxy.inject(faults.Reply(200, "\n".join(map(json.dumps, events)).encode()), watch=True, times=1)
    log = Log(proxied, namespace)
    async with running(log.watch):
        await eventually(lambda: len(api_proxy.requests) >= 3)
    assert api_proxy.requests[2].query["resourceVersion"] == "7"
    assert "cannot read ConfigMap" in str(log.errors[0])


async def test_bad_replies_cause_no_storm(proxied, api_proxy):
    replies = {
        "empty": faults.Reply(200),
        "html": faults.html(200),
        "gateway": faults.Reply(502),
        "rubbish": faults.rubbish(),
        "expired": faults.Expire(),
        "throttled": faults.too_many_requests(30),
    }
    logs = {name: Log(proxied, name) for name in replies}
    async with AsyncExitStack() as stack:
        for name, reply in replies.items():
            api_proxy.inject(reply, path=f"/{name}/", watch=True)
            await stack.enter_async_context(running(logs[name].watch))
        await eventually(lambda: all(len(logs[name].errors) >= 4 for name in replies if name != "throttled"))
    for name in replies:
        times = [each.time for each in api_proxy.requests if each.watch and f"/{name}/" in each.path]
        assert len(times) == 1 if name == "throttled" else times[3] - times[0] >= 0.7


async def test_a_forbidden_watch_says_why(sandbox, namespace):
    async with KubeClient.connect(
        sandbox.kubernetes.service_account_kubeconfig(namespace, "nobody")
    ) as client:
        log = Log(client, namespace)
        async with running(log.watch):
            assert isinstance(await eventually(lambda: log.watch.last_error), Forbidden)
            assert not log.watch.synced.is_set()


async def test_many_watches_wait_for_neither_the_limiter_nor_a_connection(sandbox, api, namespace):
    async with KubeClient.connect(sandbox.kubeconfig, qps=0.001) as client, AsyncExitStack() as stack:
        await client.limiter.acquire(Priority.NORMAL, "")
        logs = [Log(client, namespace, metadata_only=True) for _ in range(120)]
        for log in logs:
            await stack.enter_async_context(running(log.watch))
        await asyncio.gather(*(log.watch.synced.wait() for log in logs))
        api.create(configmap("a"))
        await eventually(lambda: all(log.changed == ["a"] for log in logs), timeout=15)

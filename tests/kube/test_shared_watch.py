import secrets
from contextlib import AsyncExitStack

import pytest

from autoscaler.kube import CONFIG_MAPS, ConfigMap, NamespaceWatch, SharedStream
from tests.kube.helpers import configmap, running
from tests.rigs import faults
from tests.support import eventually

EVERYWHERE = "^/api/v1/configmaps$"


class Shared:
    """A stream of the ConfigMaps with a label of this test's own."""

    def __init__(self, client, stack):
        self.labels, self.errors = {"test": secrets.token_hex(4)}, []
        self._selector = f"test={self.labels['test']}"
        self._client, self._stack = client, stack
        self.stream = SharedStream(
            client,
            CONFIG_MAPS,
            self._selector,
            False,
            on_error=self.errors.append,
            on_current=lambda: None,
            silence_timeout=2.4,
        )

    async def follow(self, namespace):
        """The watch, and a list that grows by each name that changes, or -name when it is deleted."""
        seen, names = [], {}

        def changed(item):
            names[item.metadata.uid] = item.metadata.name
            seen.append(item.metadata.name)

        watch = NamespaceWatch(
            self.stream,
            lambda: None,
            *(self._client, CONFIG_MAPS, ConfigMap, namespace, self._selector),
            on_change=changed,
            on_delete=lambda uid, _: seen.append(f"-{names.pop(uid)}"),
            on_error=lambda error: None,
            on_current=lambda: None,
            known_uids=names.keys,
            silence_timeout=2.4,
        )
        await self._stack.enter_async_context(running(watch))
        return watch, seen

    async def start(self):
        await self._stack.enter_async_context(running(self.stream))


@pytest.fixture
async def shared(proxied):
    async with AsyncExitStack() as stack:
        yield Shared(proxied, stack)


def watched(proxy):
    return {request.path for request in proxy.requests if request.watch}


async def test_each_namespace_sees_only_its_own_through_one_stream(shared, api_proxy, api, other):
    api.create(configmap("before", shared.labels))
    await shared.start()
    (ours, seen), (theirs, seen_there) = [await shared.follow(each.namespace) for each in (api, other)]
    await eventually(lambda: ours.current and theirs.current)
    api.delete("configmaps/before")
    version = other.create(configmap("there", shared.labels))["metadata"]["resourceVersion"]

    await eventually(lambda: (seen, seen_there), equals=(["before", "-before"], ["there"]))
    assert int(ours.version) >= int(version)
    assert watched(api_proxy) == {"/api/v1/configmaps"}


async def test_a_change_during_a_list_is_neither_lost_nor_repeated(shared, api_proxy, api):
    await shared.start()
    await eventually(api_proxy.open_watches)
    api_proxy.inject(faults.Slow(0.5), path=f"/{api.namespace}/")
    watch, seen = await shared.follow(api.namespace)
    names = []
    while not watch.synced.is_set() or len(names) < 3:
        names.append(f"n{len(names):04}")
        version = api.create(configmap(names[-1], shared.labels))["metadata"]["resourceVersion"]
        await eventually(lambda version=version: int(shared.stream.version) >= int(version), interval=0.005)

    await eventually(lambda: seen, equals=names)


async def test_a_stream_that_is_behind_a_list_does_not_undo_it(shared, api_proxy, api):
    outage = api_proxy.inject(faults.status(503), watch=True)
    await shared.start()
    await eventually(lambda: shared.errors)
    api.create(configmap("gone", shared.labels))
    api.delete("configmaps/gone")
    api.create(configmap("stays", shared.labels))
    watch, seen = await shared.follow(api.namespace)
    await watch.synced.wait()
    assert (watch.current, "503" in str(watch.last_error)) == (False, True)

    outage.remove()
    api.create(configmap("later", shared.labels))
    await eventually(lambda: watch.current and seen == ["stays", "later"])


@pytest.mark.parametrize("fault", [faults.Reset(), faults.Silence(), faults.Expire()], ids=repr)
async def test_nothing_is_missed_when_the_stream_breaks(shared, api_proxy, api, fault):
    api.create(configmap("a", shared.labels))
    await shared.start()
    watch, seen = await shared.follow(api.namespace)
    await watch.synced.wait()
    await eventually(lambda: api_proxy.break_watches(fault))
    api.delete("configmaps/a")

    await eventually(lambda: shared.errors and seen[-1] == "-a" and watch.current)


async def test_without_the_right_each_namespace_watches_itself_until_it_is_granted(
    shared, api_proxy, api, monkeypatch
):
    monkeypatch.setattr("autoscaler.kube.shared_watch._ASK_AGAIN_FOR_RIGHTS", 0.1)
    refusal = api_proxy.inject(faults.status(403), path=EVERYWHERE)
    await shared.start()
    watch, seen = await shared.follow(api.namespace)
    await eventually(api_proxy.open_watches)
    api.create(configmap("alone", shared.labels))
    await eventually(lambda: seen, equals=["alone"])
    assert (watched(api_proxy), shared.errors) == ({CONFIG_MAPS.path(api.namespace)}, [])

    refusal.remove()
    await eventually(lambda: seen == ["alone"] * 2 and watch.current, timeout=20)
    api.create(configmap("shared", shared.labels))
    await eventually(lambda: seen[-1], equals="shared")

    api_proxy.inject(faults.status(403), path=EVERYWHERE)
    await eventually(lambda: shared.stream.forbidden)
    api.create(configmap("alone-again", shared.labels))
    await eventually(lambda: seen[-1] == "alone-again" and watch.current)

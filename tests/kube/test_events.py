from dataclasses import replace

import pytest

from autoscaler.kube import CONFIG_MAPS, EventRecorder, ObjectRef
from tests.kube.helpers import configmap
from tests.rigs import faults


@pytest.fixture
def about(api, namespace):
    created = api.create(configmap("x"))
    return ObjectRef(CONFIG_MAPS, namespace, "x", created["metadata"]["uid"])


def counts(api):
    return {event["message"]: event["count"] for event in api.events("x")}


async def test_stopping_flushes_an_event_that_kubectl_describe_finds(client, api, about):
    async with EventRecorder(client, flush_timeout=30) as recorder:
        recorder.record(about, "Warning", "InvalidPolicy", "min is above max")
    fields = {"kind": "ConfigMap", "namespace": about.namespace, "name": "x", "uid": about.uid}
    selector = ",".join(f"involvedObject.{key}={value}" for key, value in fields.items())
    [event] = api.list("events", fieldSelector=selector)
    assert (event["type"], event["reason"], event["message"]) == (
        "Warning",
        "InvalidPolicy",
        "min is above max",
    )
    assert event["source"] == {"component": "batch-autoscaler"}


async def test_repeats_are_folded_and_start_afresh_after_expiry(client, api, about):
    async with EventRecorder(client) as recorder:

        async def record(*messages):
            for message in messages:
                recorder.record(about, "Normal", "Scaled", message)
            await recorder.flush()

        await record("a", "b", "a")
        await record("a")
        assert counts(api) == {"a": 3, "b": 1}
        api.delete("events")
        await record("a")
        assert counts(api) == {"a": 1}


async def test_any_message_and_the_longest_name_fit(client, api, about):
    about = replace(about, name="a" * 199 + "-" + "b" * 53)
    async with EventRecorder(client, flush_timeout=30) as recorder:
        recorder.record(about, "Normal", "Scaled", "\x1b[31m\ud800\n" + "é" * 5000)
    [event] = api.events(about.name)
    assert event["message"].endswith("é...")
    assert event["message"].isprintable()
    assert len(event["message"].encode()) <= 1024


async def test_a_flood_from_one_namespace_neither_drops_nor_delays_another(proxied, api_proxy, api, about):
    async with EventRecorder(proxied, max_queued=4, flush_timeout=30) as recorder:
        for number in range(50):
            recorder.record(about, "Normal", "Scaled", str(number))
            if number == 10:
                recorder.record(replace(about, namespace="default"), "Normal", "Scaled", "quiet")
    assert len(api_proxy.requests) == 4
    assert set(counts(api)) == {"47", "48", "49"}
    assert any("/default/" in request.path for request in api_proxy.requests[:2])


async def test_a_lost_reply_makes_no_duplicate_and_failures_are_reported(proxied, api_proxy, api, about):
    errors = []
    api_proxy.inject(faults.status(403), times=1)
    api_proxy.inject(faults.LoseReply(), times=1)
    async with EventRecorder(proxied, flush_timeout=30, on_error=errors.append) as recorder:
        recorder.record(about, "Normal", "Scaled", "refused")
        recorder.record(about, "Normal", "Scaled", "lost")
    assert [error.status for error in errors] == [403]
    assert [event["message"] for event in api.events("x")] == ["lost"]


async def test_stopping_does_not_wait_for_a_dead_server(proxied, api_proxy, about):
    api_proxy.inject(faults.Silence())
    errors = []
    async with EventRecorder(proxied, flush_timeout=0.1, on_error=errors.append) as recorder:
        for message in "abc":
            recorder.record(about, "Normal", "Scaled", message)
    assert len(api_proxy.requests) <= 1
    assert errors == []  # It left before the first request could time out.

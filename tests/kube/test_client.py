import asyncio

import pytest

from autoscaler import kube
from autoscaler.kube import CONFIG_MAPS, JOBS, PODS, ConfigMap, Job, KubeClient, KubeObject, Pod, Priority
from tests.kube.helpers import (
    DEPLOYMENTS,
    HPAS,
    configmap,
)
from tests.rigs import faults
from tests.support import eventually, job

CHANGE = {"data": {"a": "changed"}}


@pytest.mark.parametrize("name", ["", ".", "..", "a/../b", "x" * 254])
async def test_a_name_that_would_change_the_path_is_refused(proxied, api_proxy, name):
    for namespace, item in ((name, "x"), ("default", name)):
        with pytest.raises(kube.Invalid):
            await proxied.get(JOBS, Job, namespace, item)
    assert not api_proxy.requests


async def test_names_and_selectors_stay_text(proxied, api_proxy, namespace):
    with pytest.raises(kube.NotFound):
        await proxied.get(JOBS, Job, namespace, "a?watch=1#é b")
    with pytest.raises(kube.Invalid):
        await proxied.list_all(JOBS, Job, namespace, label_selector="a=b&watch=1")
    get, listing = api_proxy.requests
    assert (get.path.rpartition("/")[2], dict(get.query)) == ("a?watch=1#é b", {})
    assert listing.query["labelSelector"] == "a=b&watch=1"


async def test_jobs_and_pods_decode(client, api, namespace, manual_node):
    api.create(job("x", completions=3, completionMode="Indexed", backoffLimitPerIndex=0))
    [name] = await eventually(lambda: api.pod_names("x"))
    manual_node.ready(name)
    pod = await client.get(PODS, Pod, namespace, name)
    assert (pod.status.phase, pod.status.is_true("Ready"), pod.status.finished_at) == ("Running", True, None)
    assert pod.spec.node_name
    assert pod.metadata.finalizers
    manual_node.fail(name)
    pod = await client.get(PODS, Pod, namespace, name)
    assert pod.status.started_at <= pod.status.finished_at

    await eventually(lambda: api.get("jobs/x")["status"].get("failedIndexes"))
    found = await client.get(JOBS, Job, namespace, "x")
    assert (found.spec.completions, found.spec.completion_mode) == (3, "Indexed")
    assert found.status.failed_indexes == "0"
    assert found.status.start_time >= found.metadata.creation_timestamp
    assert pod.metadata.controller.uid == found.metadata.uid
    selected = await client.list_all(PODS, Pod, label_selector=kube.selector_string(found.spec.selector))
    assert name in [each.metadata.name for each in selected]


async def test_an_hpa_decodes(client, api, namespace):
    spec = {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "d"}}
    api.post("horizontalpodautoscalers", {"metadata": {"name": "h"}, "spec": spec})
    [hpa] = await client.list_all(HPAS, kube.Hpa, namespace)
    assert (hpa.spec.scale_target_ref.kind, hpa.spec.scale_target_ref.name) == ("Deployment", "d")


async def test_metadata_only_leaves_the_rest_on_the_server(client, api, namespace):
    assert await client.list_all(CONFIG_MAPS, ConfigMap, namespace, metadata_only=True) == []
    api.create(configmap("x", a="b"))
    [listed] = await client.list_all(CONFIG_MAPS, ConfigMap, namespace, metadata_only=True)
    assert (listed.metadata.name, listed.data) == ("x", {})
    assert await client.get(CONFIG_MAPS, ConfigMap, namespace, "x", metadata_only=True) == listed


async def test_errors_are_typed_and_requests_counted(sandbox, namespace):
    counted = []
    async with KubeClient.connect(
        sandbox.kubeconfig, on_request=lambda *each: counted.append(each)
    ) as client:
        await client.create(CONFIG_MAPS, ConfigMap, namespace, configmap("x"))
        with pytest.raises(kube.Conflict, match="already exists"):
            await client.create(CONFIG_MAPS, ConfigMap, namespace, configmap("x"))
        with pytest.raises(kube.Invalid, match="not a key"):
            await client.patch(CONFIG_MAPS, ConfigMap, namespace, "x", {"data": {"not a key": ""}})
        with pytest.raises(kube.NotFound):
            await client.get(CONFIG_MAPS, ConfigMap, namespace, "y")
    assert counted == [
        ("create", "201"),
        ("create", "409"),
        ("patch", "422"),
        ("get", "404"),
    ]


async def test_forbidden_names_the_rule_to_add(sandbox, namespace):
    async with KubeClient.connect(
        sandbox.kubernetes.service_account_kubeconfig(namespace, "nobody")
    ) as client:
        with pytest.raises(kube.Forbidden) as namespaced:
            await client.patch(DEPLOYMENTS, KubeObject, namespace, "x", {}, subresource="scale")
        with pytest.raises(kube.Forbidden) as everywhere:
            await client.list_all(PODS, Pod)
    rule = '{apiGroups: ["apps"], resources: ["deployments/scale"], verbs: ["patch"]}'
    assert f"a Role in namespace {namespace}: {rule}" in str(namespaced.value)
    assert 'a ClusterRole: {apiGroups: [""], resources: ["pods"], verbs: ["list"]}' in str(everywhere.value)


TRANSIENT = {
    "500": faults.status(500),
    "html 502": faults.html(502),
    "html 404": faults.html(404),
    "html 200": faults.html(200),
    "rubbish": faults.rubbish(),
    "empty object": faults.Reply(200, b"{}"),
    "redirect": faults.Reply(307, headers={"Location": "/api"}),
    "reset": faults.Reset(),
    "lost reply": faults.LoseReply(),
}


@pytest.mark.parametrize("fault", TRANSIENT.values(), ids=TRANSIENT)
async def test_a_read_is_retried_and_a_write_is_not(proxied, api_proxy, api, namespace, fault):
    api.create(configmap("x"))
    api_proxy.inject(fault, times=1)
    assert len(await proxied.list_all(CONFIG_MAPS, ConfigMap, namespace)) == 1
    api_proxy.inject(fault)
    with pytest.raises(kube.Transient):
        await proxied.patch(CONFIG_MAPS, ConfigMap, namespace, "x", CHANGE)
    assert [request.method for request in api_proxy.requests] == ["GET", "GET", "PATCH"]


async def test_a_write_whose_reply_is_lost_is_not_repeated(proxied, api_proxy, api, namespace):
    api.create(configmap("x"))
    await proxied.get(CONFIG_MAPS, ConfigMap, namespace, "x")
    api_proxy.inject(faults.LoseReply())
    with pytest.raises(kube.Transient):
        await proxied.patch(CONFIG_MAPS, ConfigMap, namespace, "x", CHANGE)
    assert [request.method for request in api_proxy.requests] == ["GET", "PATCH"]


async def test_retry_after_is_honoured(proxied, api_proxy, namespace):
    api_proxy.inject(faults.too_many_requests(1), times=1)
    await proxied.list_all(JOBS, Job, namespace)
    first, second = api_proxy.requests
    assert second.time - first.time >= 1


async def test_a_silent_server_times_out(proxied, api_proxy, namespace, monkeypatch):
    monkeypatch.setattr("autoscaler.kube.connection.client.TIMEOUT_SECONDS", 0.2)
    api_proxy.inject(faults.Silence())
    with pytest.raises(kube.Transient, match="timed out"):
        await proxied.get(JOBS, Job, namespace, "x", attempts=1)


async def test_an_echoed_token_is_not_repeated(proxied, api_proxy, sandbox, namespace):
    token = sandbox.kubernetes.token
    api_proxy.inject(faults.status(400, f"Bearer {token} \x1b[31m"))
    with pytest.raises(kube.Invalid, match="redacted") as raised:
        await proxied.get(JOBS, Job, namespace, "x")
    assert token not in str(raised.value)
    assert str(raised.value).isprintable()


async def test_the_guard_is_asked_after_waiting_for_the_limiter(proxied, api_proxy, namespace):
    leading = True
    for _ in range(16):
        await proxied.limiter.acquire(Priority.NORMAL, "")
    write = asyncio.create_task(proxied.patch(JOBS, Job, namespace, "x", {}, guard=lambda: leading))
    await asyncio.sleep(0)  # Nothing suspends the write before it reaches the limiter.
    assert not write.done()
    leading = False
    proxied.limiter.release()
    with pytest.raises(kube.WriteRefused):
        await write
    assert not api_proxy.requests


async def test_the_guard_is_asked_after_connecting(proxied, api_proxy, api, namespace):
    api.create(configmap("x"))
    answers = iter([True, False])
    with pytest.raises(kube.WriteRefused):
        await proxied.patch(CONFIG_MAPS, ConfigMap, namespace, "x", CHANGE, guard=lambda: next(answers))
    assert (await proxied.get(CONFIG_MAPS, ConfigMap, namespace, "x")).data == {}
    assert [request.method for request in api_proxy.requests] == ["GET"]


async def test_scheduling_gates_are_read_from_a_job_and_its_pod(client, api, namespace):
    api.create(job("gated", pod_spec={"schedulingGates": [{"name": "example.com/wait"}]}))
    [pod] = await eventually(lambda: client.list_all(kube.PODS, kube.Pod, namespace))
    template = (await client.get(kube.JOBS, kube.Job, namespace, "gated")).spec.template
    for spec in (pod.spec, template.spec):
        assert [gate.name for gate in spec.scheduling_gates] == ["example.com/wait"]
    assert pod.status.condition("PodScheduled").reason == "SchedulingGated"

"""What is read from a pod about its cost, and about how it ended."""

import pytest
from msgspec import convert

from autoscaler import kube
from autoscaler.controller.cluster.pod_record import record_of
from autoscaler.controller.cluster.pod_set import PodSet

DISRUPTED = {
    "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
}
DELETED = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


def record(spec=None, status=None, metadata=None, old=None, now=0):
    pod = {
        "metadata": {"name": "a", "uid": "a", "resourceVersion": "1", **(metadata or {})},
        "spec": spec or {},
        "status": {"phase": "Running", **(status or {})},
    }
    return record_of(convert(pod, kube.Pod), old, now, 0, live=True, labels=False)


def asking(restart="", **requests):
    return {"resources": {"requests": requests}, "restartPolicy": restart}


@pytest.mark.parametrize(
    ("spec", "requests"),
    [
        ({"containers": [{}]}, (0, 0, 0)),
        (
            {"containers": [asking(cpu="250m", memory="1Gi"), asking(cpu="1", memory="1e3")]},
            (1.25, 2**30 + 1000, 0),
        ),
        (
            {"containers": [asking(**{"amd.com/gpu": "2", "nvidia.com/mig-1g.5gb": "1", "x.io/fpga": "9"})]},
            (0, 0, 3),
        ),
        ({"containers": [asking(cpu="1", memory="2E")], "initContainers": [asking(cpu="4")]}, (4, 2e18, 0)),
        (
            {"containers": [asking(cpu="2")], "initContainers": [asking("Always", cpu="1"), asking(cpu="1")]},
            (3, 0, 0),
        ),
        (
            {"containers": [asking(cpu="1", memory="5k")], **asking(cpu="8"), "overhead": {"cpu": "1"}},
            (9, 5000, 0),
        ),
    ],
)
def test_requests_add_up_as_for_the_scheduler(spec, requests):
    assert record(spec).requests == requests


def restarted(code):
    return {"containerStatuses": [{"restartCount": 1, "lastState": {"terminated": {"exitCode": code}}}]}


@pytest.mark.parametrize(
    ("steps", "setbacks"),
    [
        ([({"phase": "Failed"}, {})], [None]),
        ([(restarted(1), {}), (restarted(1), {})], [None]),
        ([(restarted(0), {})], []),
        ([({}, DELETED), ({"phase": "Failed"}, DELETED)], []),
        ([(DISRUPTED, {})], []),
        (
            [(DISRUPTED, {}), (DISRUPTED, DELETED), (DISRUPTED | {"phase": "Failed"}, DELETED)],
            ["PreemptionByScheduler"],
        ),
        ([({"phase": "Failed", "reason": "Evicted"}, {})], ["Evicted"]),
        ([({"phase": "Succeeded"}, {}), (DISRUPTED | {"phase": "Succeeded"}, DELETED)], []),
    ],
)
def test_each_failure_and_eviction_is_noted_once(steps, setbacks):
    pods, old = PodSet(), None
    for now, (status, metadata) in enumerate([({}, {}), *steps]):
        new = record(None, status, metadata, old, now)
        pods.update("a", old, new, now)
        old = new
    assert [each.eviction for each in pods.observe(9, known=True, lag=0).setbacks] == setbacks


def test_an_eviction_is_remembered_through_a_long_grace_period():
    pods, running = PodSet(), record()
    pods.update("a", None, running, 0)
    pods.update("a", running, record(None, DISRUPTED, DELETED, running, 1), 1)
    pods.observe(3000, known=True, lag=0)
    pods.remove("a", 3600)
    assert [each.at for each in pods.observe(3610, known=True, lag=0).setbacks] == [1]
    assert not pods.observe(4000, known=True, lag=0).setbacks

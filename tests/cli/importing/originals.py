"""KEDA's objects and HPAs to import, and what becomes of them."""

import io
import sys
from types import SimpleNamespace
from unittest import mock

import yaml

from autoscaler.policy import parse_file
from tests.support.command_line import invoke


def trigger(kind, fields=None, **metadata):
    return {"type": kind, "metadata": metadata, **(fields or {})}


def prometheus(query="sum(waiting)", fields=None, **metadata):
    usual = {"serverAddress": "http://prometheus:9090", "query": query, "threshold": "5"}
    return trigger("prometheus", fields, **usual | metadata)


def cron(start, end, replicas):
    return trigger("cron", timezone="UTC", start=start, end=end, desiredReplicas=str(replicas))


def manifest(kind, spec, metadata):
    version = "autoscaling/v2" if kind == "HorizontalPodAutoscaler" else "keda.sh/v1alpha1"
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": "work", **(metadata or {})},
        "spec": spec,
    }


def scaled_object(*triggers, metadata=None, **spec):
    usual = {"scaleTargetRef": {"name": "work"}, "triggers": list(triggers) or [prometheus()]}
    return manifest("ScaledObject", usual | spec, metadata)


def scaled_job(*triggers, metadata=None, container=None, job=None, **spec):
    pod = {"containers": [{"name": "worker", "image": "worker", **(container or {})}]}
    usual = {
        "jobTargetRef": {"template": {"spec": pod}, **(job or {})},
        "triggers": list(triggers) or [prometheus()],
    }
    return manifest("ScaledJob", usual | spec, metadata)


def external(name="waiting", selector=None, **target):
    goal = target or {"type": "AverageValue", "averageValue": "30"}
    return {"type": "External", "external": {"metric": {"name": name, "selector": selector}, "target": goal}}


def hpa(*metrics, metadata=None, **spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "work"}
    usual = {"scaleTargetRef": target, "maxReplicas": 20, "metrics": list(metrics) or [external()]}
    return manifest("HorizontalPodAutoscaler", usual | spec, metadata)


def piped(text, *arguments):
    with mock.patch.object(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(text.encode()))):
        return invoke(*arguments, "-")


def imported(*objects, code=0):
    """Whatever it prints must pass `validate`."""
    text = objects[0] if isinstance(objects[0], str) else yaml.safe_dump_all(objects)
    outcome = piped(text, "import")
    assert outcome.code == code, outcome.err
    if outcome.out:
        assert piped(outcome.out, "validate").code == 0
    policies = [parsed.policy for parsed in parse_file(outcome.out, "").policies]
    manifests = list(yaml.safe_load_all(outcome.out))
    return SimpleNamespace(
        out=outcome.out,
        notes=outcome.err,
        policies=policies,
        policy=next(iter(policies), None),
        manifests=manifests,
        cron_job=next((each for each in manifests if each["kind"] == "CronJob"), None),
    )

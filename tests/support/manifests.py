"""Builders of small valid manifests.

Further keyword arguments go into `spec` under their Kubernetes names, and None leaves a field out. Pods
carry the label `app=NAME`. `pod_labels` adds to that, and `pod_spec` to the pod's spec.
"""

import textwrap

import yaml


def job(name, *, parallelism=1, completions=None, labels=None, annotations=None, **spec):
    spec = _job_spec(name, parallelism=parallelism, completions=completions, **spec)
    return _object("batch/v1", "Job", name, labels, annotations, spec=spec)


def gated_by(gate="batch-autoscaler/admit"):
    """For `pod_spec`."""
    return {"schedulingGates": [{"name": gate}]}


def cronjob(name, *, schedule="0 0 1 1 *", labels=None, annotations=None, **job_spec):
    """Further arguments describe its Jobs. By default it fires once a year."""
    spec = {"schedule": schedule, "jobTemplate": {"spec": _job_spec(name, **job_spec)}}
    return _object("batch/v1", "CronJob", name, labels, annotations, spec=spec)


def deployment(name, *, replicas=1, labels=None, annotations=None, **spec):
    spec = _replicated_spec(name, replicas=replicas, **spec)
    return _object("apps/v1", "Deployment", name, labels, annotations, spec=spec)


def statefulset(name, *, replicas=1, labels=None, annotations=None, **spec):
    spec = {"serviceName": name, "podManagementPolicy": "Parallel", **spec}
    spec = _replicated_spec(name, replicas=replicas, **spec)
    return _object("apps/v1", "StatefulSet", name, labels, annotations, spec=spec)


def policy_configmap(name, policies, *, labels=None):
    """`policies` maps keys, such as `thumbnails.yaml`, to a dict or to YAML text."""
    data = {
        key: textwrap.dedent(policy) if isinstance(policy, str) else yaml.safe_dump(policy)
        for key, policy in policies.items()
    }
    labels = {"batch-autoscaler/policy": "true", **(labels or {})}
    return _object("v1", "ConfigMap", name, labels, None, data=data)


def pod_template(name, pod_labels=None, pod_spec=None):
    return {
        "metadata": {"labels": {"app": name, **(pod_labels or {})}},
        "spec": {"containers": [{"name": "worker", "image": "worker"}], **(pod_spec or {})},
    }


def _job_spec(name, pod_labels=None, pod_spec=None, **spec):
    template = pod_template(name, pod_labels, {"restartPolicy": "Never", **(pod_spec or {})})
    return _without_none({"template": template, **spec})


def _replicated_spec(name, pod_labels=None, pod_spec=None, **spec):
    template = pod_template(name, pod_labels, pod_spec)
    return _without_none({"selector": {"matchLabels": {"app": name}}, "template": template, **spec})


def _object(api_version, kind, name, labels, annotations, **body):
    metadata = _without_none({"name": name, "labels": labels, "annotations": annotations})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def _without_none(fields):
    return {key: value for key, value in fields.items() if value is not None}

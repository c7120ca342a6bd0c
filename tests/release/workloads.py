"""A gated Job and a template for launching, written with public names only."""

from tests.support import cronjob, job
from tests.support.manifests import gated_by
from tests.support.policies import quick_policy


def gated_job(**spec):
    return job("work", **{"parallelism": 0, "pod_spec": gated_by("batch-autoscaler/admit"), **spec})


def add_template(api):
    manifest = cronjob("render")
    manifest["spec"]["suspend"] = True
    manifest["spec"]["jobTemplate"]["metadata"] = {"labels": {"team": "a"}, "annotations": {"note": "b"}}
    return api.create(manifest)


def launching(depth, in_flight=None):
    target = {"kind": "CronJob", "name": "render", "launch": True}
    return quick_policy("render", depth, queue=in_flight and {"inFlight": in_flight}, target=target)


def launched(api):
    """In the order of their names."""
    return api.list("jobs", labelSelector="batch-autoscaler/template=render")

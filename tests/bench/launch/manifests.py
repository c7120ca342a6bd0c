"""A suspended CronJob, and a policy that launches from it."""

from tests.support import cronjob


def template(name, **job_spec):
    manifest = cronjob(name, parallelism=None, backoffLimit=0, **job_spec)
    manifest["spec"]["suspend"] = True
    return manifest


def policy(name, queue, **fields):
    target = {"kind": "CronJob", "name": name, "launch": True}
    return {"target": target, "queue": queue, "goal": {"itemsPerWorker": 1}, "max": 50, **fields}

"""A CronJob's `jobTemplate`: whether it can work, and the Jobs that are made from it."""

import re
import zlib
from typing import Any

import msgspec

from autoscaler import kube
from autoscaler.controller.kinds.job_facts import KUEUE_QUEUE
from autoscaler.core.ways.gated.model import GATE
from autoscaler.core.ways.launched.model import TEMPLATE_LABEL
from autoscaler.kube.model.templates import JobTemplate

REVISION_ANNOTATION = "batch-autoscaler/revision"
QUEUE_ANNOTATION = "batch-autoscaler/queue"
# Every Job is made with the first, and given the second once it has succeeded. A new process finds its
# predecessor's exits in the Jobs that are left, so the second outlasts the memory of those.
KEEP_FAILED, KEEP_SUCCEEDED = 86_400, 300

# A CronJob's name leaves room for ten digits, and its own Jobs use fewer.
_NUMBERS = 16**10
_NUMBERS_AN_HOUR = 16**5
_NUMBERED = re.compile(r"(.+)-([0-9a-f]{10})")
# An Indexed Job's pod has the hostname STEM-NUMBER-0, which must be a DNS label: 63 characters, and no dot.
_LONGEST_STEM = 50


def job_name(template: str, number: int) -> str:
    return f"{_stem(template)}-{number % _NUMBERS:010x}"


def number_of(template: str, name: str) -> int | None:
    match = _NUMBERED.fullmatch(name)
    # Earlier releases put the template's name in whole, whatever it was.
    return int(match[2], 16) if match and match[1] in (template, _stem(template)) else None


def _stem(template: str) -> str:
    """It depends on the name alone, so that no edit of the template renames a repeated create."""
    if len(template) <= _LONGEST_STEM and "." not in template:
        return template
    checksum = f"-{zlib.crc32(template.encode()):08x}"
    return template.replace(".", "-")[: _LONGEST_STEM - len(checksum)] + checksum


def first_number(wall: float) -> int:
    """With no Job to count on from: processes agree on it, and it repeats no name of an earlier hour."""
    return int(wall // 3600) * _NUMBERS_AN_HOUR


class Blueprint:
    """One version of a `jobTemplate`."""

    __slots__ = ("_text", "problem", "queue", "revision", "ttl")

    def __init__(self, text: bytes) -> None:
        template = msgspec.json.decode(text, type=JobTemplate)
        self._text = text
        self.revision = f"{zlib.crc32(text):08x}"
        self.ttl = template.spec.ttl_seconds_after_finished
        self.problem = _problem(template)
        self.queue: str | None = template.metadata.get("labels", {}).get(KUEUE_QUEUE)

    def job(self, cron_job: kube.ObjectRef, name: str, queue: str | None = None) -> dict[str, Any]:
        template = msgspec.json.decode(self._text)
        stated = template.get("metadata", {})
        # As its controller, the CronJob would warn of a Job that it did not make, and delete it early.
        owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": cron_job.name, "uid": cron_job.uid}
        metadata: dict[str, Any] = {
            "name": name,
            "labels": stated.get("labels", {}) | {TEMPLATE_LABEL: cron_job.name},
            "annotations": stated.get("annotations", {}) | {REVISION_ANNOTATION: self.revision},
            "ownerReferences": [owner | {"controller": False}],
        }
        spec = {"ttlSecondsAfterFinished": KEEP_FAILED, **template.get("spec", {})}
        pod = spec.get("template", {}).get("spec", {})
        if pod.get("restartPolicy") == "Never" and "backoffLimitPerIndex" not in spec:
            # The next Job is the retry. Kubernetes' own would keep good items waiting through its back-off.
            spec.setdefault("backoffLimit", 0)
        if queue is not None:
            for each in (metadata, spec.setdefault("template", {}).setdefault("metadata", {})):
                each["annotations"] = each.get("annotations", {}) | {QUEUE_ANNOTATION: queue}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _problem(template: JobTemplate) -> str | None:
    spec, field = template.spec, "spec.jobTemplate.spec"
    for name, value in (("parallelism", spec.parallelism), ("completions", spec.completions)):
        if value not in (None, 1):
            return f"{field}.{name} is {value}, but each Job is one worker; remove it"
    if spec.suspend and KUEUE_QUEUE not in template.metadata.get("labels", {}):
        return f"{field}.suspend would keep every Job from starting; set the CronJob's own spec.suspend"
    if spec.template.spec.has_gate(GATE):
        return f"the scheduling gate {GATE} is for Jobs that are resized, and would never open; remove it"
    return None

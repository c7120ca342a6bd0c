"""A ScaledJob: a suspended CronJob that holds its template, and a policy that launches Jobs from that."""

import copy
from typing import Any

from autoscaler.cli.importing.credentials import REDACTED, move_to_secret, redact
from autoscaler.cli.importing.fields import Fields, Untranslatable, dig, mappings
from autoscaler.cli.importing.inputs import Inputs
from autoscaler.cli.importing.keda.environment import environment
from autoscaler.cli.importing.keda.pauses import KEDA_PAUSED, is_set
from autoscaler.cli.importing.keda.triggers import apply_activation, carry_triggers, fit_windows
from autoscaler.cli.importing.metadata import carried_metadata
from autoscaler.cli.importing.names import shortened
from autoscaler.cli.importing.queries import NONE_BESIDES
from autoscaler.cli.importing.translation import Translation, duration
from autoscaler.policy import PAUSED_ANNOTATION

_LONGEST_NAME = 52  # Of a CronJob.
_JOB_COUNTS = (
    "parallelism",
    "completions",
    "backoffLimit",
    "activeDeadlineSeconds",
    "ttlSecondsAfterFinished",
)
_EXCLUDED_LABELS = "scaledjob.keda.sh/job-excluded-labels"
_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
_SECRET_KEYS = ("password", "secret", "token", "accesskey", "connection")


def translate_scaled_job(spec: Fields, metadata: Fields, inputs: Inputs, to: Translation) -> None:
    original, job = to.original, spec.child("jobTargetRef")
    name = shortened(original.name, _LONGEST_NAME)
    if name != original.name:
        to.note(metadata.at("name"), f"a CronJob's has at most {_LONGEST_NAME} characters, so it is {name}")
    if inputs.find("CronJob", original.namespace, name):
        taken, name = name, shortened(f"{original.name}-launch", _LONGEST_NAME)
        to.note(metadata.at("name"), f"the input already has a CronJob {taken}, so this one is {name}")
    to.target = {"kind": "CronJob", "name": name, "launch": True}
    pod = job.child("template").child("spec")
    if not pod.each("containers"):
        raise Untranslatable(
            f"{pod.at('containers')}: is missing; if this is a patch, pipe in `kustomize build`"
        )

    pods, lowest = _pods_of_a_job(job, to), spec.count("minReplicaCount", 0)
    highest = spec.count("maxReplicaCount", 100 + lowest)  # KEDA's default leaves out the minimum.
    spare = min(lowest, highest) * pods
    interval = duration(max(spec.count("pollingInterval", 30), 1))
    to.settings |= {**({"spare": spare} if spare else {}), "max": highest * pods, "interval": interval}
    to.settings["tolerance"] = 0  # Only an HPA has one.
    if spare:
        to.note(
            spec.at("minReplicaCount"),
            "became spare, as KEDA kept these on top of demand; they must wait for items. To keep them "
            "while the queue has no data too, as KEDA did, set min as well",
        )
    strategy = spec.child("scalingStrategy")
    variables = environment(pod.data, spec.text("envSourceContainerName", ""), inputs, original.namespace)
    chosen = _or_default(strategy, to, "strategy", "default", "accurate", "eager", "custom")
    carry_triggers(spec, to, variables, chosen)
    _carry_strategy(strategy, chosen, to)
    for queue in to.queues:
        if queue.per_worker > 1:
            to.note(
                f"the target of {queue.name}",
                "each Job is taken to handle one item; if yours work until the queue is empty, add "
                "worker: {lifetime: long-lived}",
            )
        queue.per_worker /= pods
    fit_windows(to, added=spare, times=pods)
    apply_activation(to)
    _note_upkeep(spec, to)
    to.manifests.append(_cron_job(name, spec, metadata, to))


def _pods_of_a_job(job: Fields, to: Translation) -> int:
    parallelism = job.count("parallelism", 1)
    completions = job.count("completions", parallelism)
    if parallelism == completions == 1:
        return 1
    pods = min(parallelism, completions)
    if not pods or job.text("completionMode", "") == "Indexed":
        to.note(
            job.path,
            "a launched Job has exactly one pod, so this template launches nothing; keep KEDA, or make each "
            "pod stand alone and remove parallelism and completions",
        )
        to.dry_run = to.unfinished = True
        return 1
    removed = [key for key in ("parallelism", "completions") if job.data.pop(key, None) is not None]
    to.note(
        job.path,
        f"a launched Job has one pod, so {' and '.join(removed)} went, and a Job of KEDA's, which ran "
        f"{completions} pods in all, counts as {pods}; check max and itemsPerWorker",
    )
    return pods


def _or_default(fields: Fields, to: Translation, key: str, default: str, *others: str) -> str:
    """KEDA takes any other word for the default, even in another letter case."""
    if (word := fields.text(key, default)) in (default, *others):
        return word
    to.note(fields.at(key), f"is none of {', '.join(others)}, so it is {default}, as it was to KEDA")
    return default


def _carry_strategy(strategy: Fields, chosen: str, to: Translation) -> None:
    tuning = (
        "customScalingQueueLengthDeduction",
        "customScalingRunningJobPercentage",
        "pendingPodConditions",
    )
    if found := strategy.take("strategy", *tuning):
        to.note(
            strategy.path,
            f"not copied: {', '.join(found)}. A Job is launched for each item that no other will take; if "
            "workers are slow to take their first, set worker.startup",
        )
    calculation = _or_default(strategy, to, "multipleScalersCalculation", "max", "sum", "avg", "min")
    if chosen in ("default", "custom"):
        _count_running_jobs(strategy.path, to, summed=calculation == "sum" and len(to.queues) > 1)
    where, windows = strategy.at("multipleScalersCalculation"), to.settings["schedule"]
    if calculation == "sum":
        to.combine = "sum"
    elif calculation != "max" and len(to.queues) + len(windows) > 1:
        to.note(
            where,
            f"{calculation} has no equivalent, so combine is max, which may run more workers; check max",
        )
    elif len({queue.per_worker for queue in to.queues}) > 1:
        to.note(
            where, "KEDA sized for the longest queue, and combine: max for the one that needs most workers"
        )
    if calculation == "sum" and len(to.queues) > 1 and any(queue.per_worker != 1 for queue in to.queues):
        to.note(where, "each queue's workers are now rounded up before they are added, so a few more may run")
    if calculation == "sum" and windows:
        to.note(
            where, "a window is now a floor, and is not added to the rest; raise its min if you need more"
        )


def _count_running_jobs(where: str, to: Translation, *, summed: bool) -> None:
    """For the strategies that take the running Jobs off what the triggers count."""
    queues = [queue for queue in to.queues if "inFlight" not in queue.queries]
    names = ", ".join(queue.name for queue in queues)
    if queues and summed:
        for queue in queues:
            queue.queries["inFlight"] = NONE_BESIDES
        to.note(
            where,
            f"KEDA took the sum to count the items being worked on too, so inFlight is 0 for {names}; if all "
            "the queues count only those that wait, remove it, and new items will not wait for running Jobs",
        )
    elif queues:
        to.note(
            where,
            f"KEDA took running Jobs off the items that wait in {names}; now each gets a Job, so check max",
        )


def _note_upkeep(spec: Fields, to: Translation) -> None:
    if limits := spec.take("successfulJobsHistoryLimit", "failedJobsHistoryLimit"):
        to.note(
            spec.path, f"not copied: {', '.join(limits)}; set the template's ttlSecondsAfterFinished instead"
        )
    rollout = spec.child("rollout")
    if (
        rollout.take("propagationPolicy")
        or rollout.text("strategy", spec.text("rolloutStrategy", "gradual")) != "gradual"
    ):
        to.note(rollout.path, "was not copied; to end running Jobs after an edit, delete them")
    rollout.take("strategy")
    spec.take("rolloutStrategy")
    to.prerequisites += (
        "Install the chart with rbac.createJobs: true.",
        f"Pause each ScaledJob ({KEDA_PAUSED}=true) before you apply its policy, or both start Jobs. "
        "Delete it once its Jobs have ended: they go with it.",
        "Launched Jobs are deleted 5 minutes after they succeed and 24 hours after they fail, and an edit of "
        "the template ends none. Select them by batch-autoscaler/template: they have none of KEDA's labels.",
        "Launching slows down while workers keep ending without taking an item, which KEDA did not notice.",
    )


def _cron_job(name: str, spec: Fields, metadata: Fields, to: Translation) -> dict[str, Any]:
    job = spec.child("jobTargetRef")
    template = _unshared(job.data) | {key: job.count(key) for key in _JOB_COUNTS if key in job}
    job.take_all()
    pod = template["template"]["spec"]
    if not pod.get("restartPolicy"):
        pod["restartPolicy"] = "OnFailure"  # KEDA's default. A CronJob has none.
    if pod["restartPolicy"] == "Never" and template.keys().isdisjoint(
        ("backoffLimit", "backoffLimitPerIndex")
    ):
        template["backoffLimit"] = 6  # Kubernetes' default. That of a launched Job is 0.
        to.note(
            job.at("backoffLimit"),
            "is 6, as it was by default; if a failed item returns to the queue, remove it, and a new Job "
            "retries sooner",
        )
    secret = f"{name}-credentials"
    if moved := move_to_secret(pod, secret, _credential_variables(spec)):
        keys = ", ".join(f"{key} ({was})" for key, was in moved.items())
        to.note(
            job.path,
            f"holds credentials, which were not copied; NO POD STARTS until you create Secret {secret} "
            f"with {keys}",
        )
    for path in redact(template, job.path):
        to.note(path, f"holds a credential, and now reads {REDACTED}; put it back")
        to.dry_run = True

    annotations = metadata.child("annotations")
    paused, excluded = is_set(annotations, KEDA_PAUSED, to), annotations.text(_EXCLUDED_LABELS, "").split(",")
    carried = carried_metadata(metadata, to)
    to.metadata = {"labels": carried["labels"]} if "labels" in carried else {}
    own = to.original.metadata_for(name) | copy.deepcopy(carried)
    if paused:
        own["annotations"] = {**carried.get("annotations", {}), PAUSED_ANNOTATION: "true"}
        to.note(KEDA_PAUSED, f"the CronJob is paused too; remove its {PAUSED_ANNOTATION} annotation to start")
    labels = {key: value for key, value in carried.pop("labels", {}).items() if key not in excluded}
    carried = ({"labels": labels} if labels else {}) | carried
    if job.flag("suspend") and _KUEUE_QUEUE not in labels:
        to.note(job.at("suspend"), f"a suspended template launches nothing without a {_KUEUE_QUEUE} label")
        to.dry_run = True
    job_template = {**({"metadata": carried} if carried else {}), "spec": template}
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": own,
        "spec": {"suspend": True, "schedule": "@yearly", "jobTemplate": job_template},
    }


def _unshared(data: Any) -> Any:
    """A copy in which no two places are one object, as aliases make them, and without kubectl's null."""
    if isinstance(data, dict):
        return {key: _unshared(value) for key, value in data.items() if key != "creationTimestamp" or value}
    return [_unshared(item) for item in data] if isinstance(data, list) else data


def _credential_variables(spec: Fields) -> set[str]:
    """Those that a trigger reads a credential from."""
    settings = (dig(trigger, "metadata") for trigger in mappings(spec.data.get("triggers")))
    return {
        str(variable)
        for each in mappings(list(settings))
        for key, variable in each.items()
        if key.endswith("FromEnv") and any(word in key.lower() for word in _SECRET_KEYS)
    }

"""From KIND/NAME to the targets that the controller reports, or to why it has none."""

import re
from contextlib import suppress

from autoscaler.cli.errors import CommandError
from autoscaler.cli.explain.unlabelled import unlabelled_policies
from autoscaler.cli.leaders.search import Leaders
from autoscaler.cli.options import answers_to
from autoscaler.cli.status.text import label_of, policy_notes
from autoscaler.core.model.reasons import Reason
from autoscaler.kube import JOBS, Discovery, Forbidden, KubeObject
from autoscaler.policy import POLICY_SELECTOR, TargetSpec
from autoscaler.policy.problems import closest
from autoscaler.telemetry.status import Status, TargetStatus
from autoscaler.text import printable

MOST_CRON_RUNS = 5
_MOST_PROBLEMS = 5


async def look_up(leaders: Leaders, kind: str, name: str, queue: str | None = None) -> Status:
    """The status of what is named, with its decisions, and of its policies."""
    if leaders.client is not None:
        kind = (await Discovery(leaders.client).resolve_kind(kind)).kind
    else:
        kind = TargetSpec.model_validate({"kind": kind, "name": name}).kind
    status = await leaders.read(name=name, queue=queue)
    status.targets = [target for target in status.targets if answers_to(target.kind, kind)]
    if kind == "CronJob" and not status.targets:  # It is no template, so its Jobs are the targets.
        status = await leaders.read(kind="Job")
        runs, status.targets = await _runs_of(leaders, name, status.targets), []
        for run in runs:
            status.targets += (await leaders.read(kind="Job", name=run)).targets
    if not status.targets:
        raise CommandError(await _why_not(leaders, kind, name))
    held_by = {(target.namespace, target.policy) for target in status.targets}
    status.policies = [policy for policy in status.policies if (policy.namespace, policy.name) in held_by]
    return status


async def _runs_of(leaders: Leaders, cron_job: str, jobs: list[TargetStatus]) -> list[str]:
    # The CronJob controller names a Job after its owner and the minute.
    names = {job.name for job in jobs if re.fullmatch(rf"{re.escape(cron_job)}-[0-9]{{8,}}", job.name)}
    if leaders.client is not None:
        with suppress(Forbidden):
            listed = await leaders.client.list_all(JOBS, KubeObject, leaders.namespace, metadata_only=True)
            owners = ((job.metadata.name, job.metadata.controller) for job in listed)
            names = {name for name, by in owners if by and (by.kind, by.name) == ("CronJob", cron_job)}
    runs = sorted((job.reason != Reason.FINISHED, job.name) for job in jobs if job.name in names)
    return list(dict.fromkeys(name for _, name in reversed(runs)))[:MOST_CRON_RUNS]


async def _why_not(leaders: Leaders, kind: str, name: str) -> str:
    status = await leaders.read()
    label = f"{kind.lower()}/{name}"
    what = f"a Job of {label}" if kind == "CronJob" else label
    where = f"in namespace {leaders.namespace}" if leaders.namespace else "in any namespace"
    lines = [f"no policy holds {what} {where}"]
    labels = {label_of(target) for target in status.targets}
    similar = next((each for each in sorted(labels) if each.endswith(f"/{name}")), None)
    if similar := similar or closest(label, labels, cutoff=0.8):
        lines.append(f"Did you mean {similar}?")
    lines += await unlabelled_policies(leaders.client, leaders.namespace, name)
    if status.policies:
        lines.append("Check that it exists, and that a policy's target names it or selects its labels.")
    else:
        lines.append(
            f"The controller sees no ConfigMap labelled {POLICY_SELECTOR} there; -n chooses another."
        )
    lines.append("If it is gone, --at TIME explains it from Prometheus.")
    notes = [
        f"Policy {policy.name}: {note}"
        for policy in status.policies
        if policy.problems
        for note in policy_notes(policy)
    ]
    notes.sort(key=lambda note: name not in note)
    return "\n".join([*map(printable, lines + notes[:_MOST_PROBLEMS]), *leaders.failures])

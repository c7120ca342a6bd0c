"""`batch-autoscaler ungate`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from autoscaler.cli import options
from autoscaler.cli.errors import CommandError

if TYPE_CHECKING:
    from autoscaler.kube import KubeClient, ObjectRef


def command(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[job/NAME]", help="Default: every Job with the label or its gate."),
    ] = None,
    namespace: options.Namespace = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Let Jobs run on that were left with the label batch-autoscaler/gated."""
    kind, name = options.split_target(target) if target else ("job", None)
    if kind.lower().removesuffix(".batch") not in ("job", "jobs"):
        raise typer.BadParameter("only a Job has the label: write it as job/NAME", param_hint="job/NAME")
    if name and all_namespaces:
        raise typer.BadParameter("it cannot go with a Job's name", param_hint="--all-namespaces")

    from autoscaler.kube import JOBS, KubeClient, KubeError, ObjectRef

    async def ungate_all() -> list[bool]:
        async with KubeClient.connect(kubeconfig, context) as client:
            home = namespace or client.namespace
            jobs = (
                [ObjectRef(JOBS, home, name)]
                if name
                else await _find(client, None if all_namespaces else home)
            )
            return await asyncio.gather(*(_ungate(client, job, is_named=bool(name)) for job in jobs))

    try:
        outcomes = asyncio.run(ungate_all())
    except KubeError as error:
        raise CommandError(str(error)) from None
    if not outcomes:
        print("No Job has the label, or pods behind its gate.")
    if not all(outcomes):
        raise CommandError(f"{outcomes.count(False)} of {len(outcomes)} Jobs may still be held back")


async def _find(client: "KubeClient", namespace: str | None) -> list["ObjectRef"]:
    from autoscaler.controller.kinds.job_facts import is_gated, is_labelled
    from autoscaler.core.ways.gated.model import GATE
    from autoscaler.kube import JOBS, PODS, Job, ObjectRef, Pod

    pods = await client.list_all(PODS, Pod, namespace, field_selector="status.phase=Pending")
    waiting = {owner.uid for pod in pods if pod.spec.has_gate(GATE) and (owner := pod.metadata.controller)}
    return [
        ObjectRef(JOBS, job.metadata.namespace, job.metadata.name, job.metadata.uid)
        for job in await client.list_all(JOBS, Job, namespace)
        if is_labelled(job.metadata.labels) or (job.metadata.uid in waiting and not is_gated(job))
    ]


async def _ungate(client: "KubeClient", job: "ObjectRef", *, is_named: bool) -> bool:
    from autoscaler.cli.text import warn
    from autoscaler.controller.actions.ungating import ungate
    from autoscaler.controller.runtime.clock import Clock
    from autoscaler.kube import KubeError, NotFound

    try:
        opened = await ungate(client, Clock(), job, lent=True)
    except KubeError as error:
        if is_named:
            raise
        warn(f"{job.namespace} job/{job.name}: {error}")
        return isinstance(error, NotFound)
    print(f"{job.namespace} job/{job.name} has no label now; pods let through: {opened}")
    return True

"""Sending each kind of action, and telling what came of it."""

import contextlib
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple

from autoscaler.controller.actions.deletion_cost import mark_idle
from autoscaler.controller.actions.gates import open_gates, recount
from autoscaler.controller.kinds.adapter import Resizable, Workload
from autoscaler.controller.kinds.job import JobWorkload
from autoscaler.controller.kinds.template import TemplateWorkload
from autoscaler.controller.runtime.services import Services
from autoscaler.core.model.actions import Action, Resize
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.ways.gated.model import OpenGates, Recount, after_opening, after_recount
from autoscaler.core.ways.gated_on_demand.label import SetLabel, after_labelling
from autoscaler.core.ways.launched.model import ExpireJobs, Launch, WithdrawJobs
from autoscaler.kube import Conflict, Forbidden, Guard, Invalid, KubeError, NotFound, Priority, is_older

HistoryUpdate = Callable[[TargetHistory], TargetHistory]


class Reply(NamedTuple):
    """What an action has taught us, even if it failed in part."""

    update: HistoryUpdate | None = None
    error: Exception | None = None


def send(
    services: Services,
    workload: Workload,
    action: Action,
    is_wanted: Guard,
    on_resizing: Callable[[Resize], None],
) -> Coroutine[Any, Any, Reply]:
    """Call in the pass that decided it: it holds to the version and the pods as they are now.

    `is_wanted` is asked at the last moment, after any wait for the rate limit. Raises KubeError.
    """
    version, pods = workload.version, workload.pods
    arrivals = pods.arrivals if pods else 0

    def still_holds() -> bool:
        same_pods = pods is None or (workload.pods_are_known and pods.arrivals == arrivals)
        return is_wanted() and (same_pods or not (isinstance(action, Resize) and action.protects))

    async def sending() -> Reply:
        match action, workload:
            case Resize() as resize, Resizable() as resizable:
                await _resize(services, resizable, resize, version, still_holds, on_resizing)
            case Launch() as launch, TemplateWorkload() as template:
                await template.launch(launch.size - launch.before, version, is_wanted, launch.queues)
            case WithdrawJobs() as withdrawal, TemplateWorkload() as template:
                await template.withdraw(withdrawal, is_wanted)
            case ExpireJobs(), TemplateWorkload() as template:
                await template.expire(is_wanted)
            case OpenGates(pods=names), _:
                replies = await open_gates(services, workload.ref.namespace, names, is_wanted)
                update = partial(
                    after_opening, opened=replies.opened, refused=replies.refused, unsure=replies.unsure
                )
                return Reply(update, replies.error)
            case Recount(thorough=thorough), _:
                if is_wanted():
                    size, active = await recount(services, workload, thorough=thorough)
                    return Reply(partial(after_recount, parallelism=size, active=active))
            case SetLabel(on=True), JobWorkload() as job:
                return await _label(services, job, is_wanted)
            case SetLabel(), JobWorkload() as job:
                try:
                    await job.take_label_off(version, is_wanted)
                except Conflict:  # A busy Job changes every second, so this is no failure.
                    await job.reread(Priority.NORMAL)
            case _:
                raise TypeError(f"{type(workload).__name__} cannot {type(action).__name__}")
        return Reply()

    return sending()


async def _label(services: Services, job: JobWorkload, is_wanted: Guard) -> Reply:
    """A refusal is no failure: the Job drains without the gate, and says why."""
    refusal = None
    try:
        await job.put_label_on(is_wanted)
    except (Forbidden, Invalid) as error:
        refusal = str(error)
    return Reply(partial(after_labelling, at=services.clock.now(), refusal=refusal))


async def _resize(
    services: Services,
    workload: Resizable,
    action: Resize,
    version: str,
    still_holds: Guard,
    on_resizing: Callable[[Resize], None],
) -> None:
    priority = Priority.URGENT if action.urgent else Priority.NORMAL

    def is_sent() -> bool:
        if allowed := still_holds():
            on_resizing(action)
        return allowed

    try:
        if action.first is not None:
            await mark_idle(services, workload, action.first, still_holds)
        await workload.resize(action, version, priority, is_sent)
    except (Conflict, NotFound):
        if not is_older(version, workload.version):
            with contextlib.suppress(KubeError):
                await workload.reread(priority)
        raise

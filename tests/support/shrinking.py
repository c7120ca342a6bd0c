"""Looking at what a shrink did."""

from autoscaler.core.model.job_controller import CALM_AFTER
from tests.support.waiting import consistently, eventually


async def pods_of(api, app, count):
    """The names of a workload's pods, once there are that many."""
    [names] = await eventually(lambda: len(names := api.pod_names(app)) == count and [names])
    return names


async def wait_for_calm(api, app, names):
    """Wait out the Job controller's batches, so that the next finish opens one."""
    await consistently(lambda: api.pod_names(app), equals=sorted(names), duration=CALM_AFTER + 0.3)


async def losses(controller, **labels):
    """The counts of removed and of interrupted pods."""
    names = ("removed_pods_total", "interrupted_pods_total")
    return tuple([await controller.metric(name, **labels) for name in names])


def event_reasons(api, name):
    return {event["reason"] for event in api.events(name)}


async def wait_for_event(api, name, reason):
    events = await eventually(lambda: [event for event in api.events(name) if event["reason"] == reason])
    return events[0]

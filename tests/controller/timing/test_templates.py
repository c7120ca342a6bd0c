"""A template's Jobs and pods, as two watches report them in any order."""

import gc
from types import FunctionType, ModuleType

import msgspec
import pytest

from autoscaler import kube
from autoscaler.controller.cluster.pod_record import PodRecord
from autoscaler.core.model.workers import Finish
from autoscaler.core.ways.launched.model import WorkerJob
from tests.support import cronjob
from tests.support.policies import quick_policy

COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}
FAILED = {"failed": 1, "conditions": [{"type": "Failed", "status": "True"}]}
QUEUE = {"inFlight": "busy"}


class Templates:
    """Gives the rig CronJobs, and the requests of a launch. `names` has the Jobs that were created."""

    def __init__(self, rig):
        self.rig, self.names = rig, []
        rig._objects[kube.CRON_JOBS] = {}
        rig.create, rig.pages, rig.patch = self._create, self._pages, self._patch

    async def start(self, *names, fields=None, **job_spec):
        for name in names:
            self.put(name, **job_spec)
        target = {"kind": "CronJob", "selector": "team=a", "launch": True}
        await self.rig.start(quick_policy("", "depth", queue=QUEUE) | {"target": target} | (fields or {}))
        await self.rig.advance(1)

    def put(self, name, **job_spec):
        template = msgspec.Raw(msgspec.json.encode(cronjob(name, **job_spec)["spec"]["jobTemplate"]))
        self.rig._put(kube.CRON_JOBS, name, {"spec": {"jobTemplate": template}}, labels={"team": "a"})

    def finish(self, name):
        self.rig.pod(f"{name}-0", "Succeeded")
        self.rig.job(name, status=COMPLETE)

    async def _create(self, resource, into, namespace, body, *, guard, **_):
        if not guard():
            raise kube.WriteRefused("withdrawn")
        self.names.append(body["metadata"]["name"])
        self.rig.job(spec=body["spec"] | {"completions": None}, **body["metadata"])
        return await self.rig.get(resource, into, namespace, self.names[-1])

    async def _patch(self, _resource, _into, _namespace, name, patch, **_):
        self.rig.job(name, spec=patch["spec"])

    async def _pages(self, *_, **__):
        for page in ():
            yield page


@pytest.fixture
def templates(rig):
    return Templates(rig)


@pytest.mark.parametrize(
    "steps",
    [
        ["running", "succeeded", "complete"],
        ["running", "complete", "succeeded"],
        ["complete", "running", "succeeded"],
        ["running", "failed", "gave up"],
        ["running", "gave up", "failed"],
        ["running", "deleted", "gone"],
        ["running", "gone", "deleted"],
    ],
    ids=", ".join,
)
async def test_a_job_that_ends_takes_exactly_one_item_of_an_old_sample(rig, templates, steps):
    rig.values["depth"], rig.sampled_at = 3, rig.clock.now()
    await templates.start("work", fields={"max": 1})

    for number in range(3):
        name = templates.names[number]
        for step in steps:
            if step in ("running", "succeeded", "failed"):
                rig.pod(f"{name}-0", step.title())
            elif step == "deleted":
                rig.delete(kube.JOBS, name)
            elif step == "gone":
                rig.delete(kube.PODS, f"{name}-0")
            else:
                rig.job(name, status=COMPLETE if step == "complete" else FAILED)
            await rig.advance(1)
        assert len(templates.names) == min(number + 2, 3)

    await rig.advance(600)  # Long enough to forget those exits.
    assert len(templates.names) == 3
    rig.sampled_at = None
    await rig.advance(2)
    assert len(templates.names) == 4


async def test_where_finished_jobs_vanish_at_once_a_new_process_waits_for_a_new_sample(rig, templates):
    rig.values["depth"], rig.sampled_at = 2, rig.clock.now() - 5
    await templates.start("work", ttlSecondsAfterFinished=0)
    assert templates.names == []
    rig.sampled_at = None
    await rig.advance(1)
    assert len(templates.names) == 2


async def test_templates_on_one_queue_share_its_items_and_a_budget(rig, templates):
    rig.values["depth"], rig.sampled_at = 4, rig.clock.now()
    await templates.start("a", "b", fields={"budget": {"name": "pool"}})
    assert sorted(name[0] for name in templates.names) == ["a", "a", "b", "b"]

    rig.values["depth"] = 100
    await rig.advance(3)
    assert len(templates.names) == 10
    templates.finish(templates.names[0])
    await rig.advance(3)
    assert len(templates.names) == 11


async def test_several_queues_and_spare_workers_add_up(rig, templates):
    rig.values |= {"urgent": 2, "bulk": 40}
    queues = [
        {"name": name, "depth": name, "goal": {"itemsPerWorker": each}}
        for name, each in (("urgent", 1), ("bulk", 20))
    ]
    await templates.start("work", fields={"queue": None, "goal": None, "queues": queues, "spare": 1})
    assert len(templates.names) == 5


async def test_a_job_that_waits_to_retry_holds_up_no_other_and_no_new_template(rig, templates):
    rig.values["depth"] = 1
    await templates.start("work", backoffLimit=2)
    assert rig._objects[kube.JOBS][templates.names[0]]["spec"]["backoffLimit"] == 2
    rig.pod(f"{templates.names[0]}-0", "Failed")
    rig.job(templates.names[0], status={"failed": 1})
    await rig.advance(8)
    assert [each.reason for each in rig.report("work").conditions] == ["FailureBackoff"]

    rig.values["depth"] = 2
    await rig.advance(1)
    assert len(templates.names) == 2
    templates.put("work", backoffLimit=0)
    await rig.advance(1)
    assert len(templates.names) == 3


async def test_a_long_backlog_leaves_no_memory_no_events_and_no_alarm_behind(rig, templates):
    def kept():
        seen, frontier = {}, [rig.config_maps]
        for each in frontier:
            if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
                seen[id(each)] = each
                frontier += gc.get_referents(each)
        return sum(isinstance(each, WorkerJob | PodRecord | Finish) for each in seen.values())

    rig.values["depth"] = 10_000
    await templates.start("work", fields={"max": 2, "interval": "5s"})
    counts = []
    for number in range(400):
        name = templates.names[number]
        rig.values["depth"] -= 1
        templates.finish(name)
        await rig.advance(1)
        assert rig._objects[kube.JOBS][name]["spec"]["ttlSecondsAfterFinished"] == 300
        rig.delete(kube.JOBS, name)
        rig.delete(kube.PODS, f"{name}-0")
        counts += [kept()] if number in (199, 399) else []

    assert 0 < counts[1] <= counts[0]
    assert [reason for reason, _ in rig.events] == ["ScaledUp"]


async def test_turning_launch_off_and_on_changes_the_target(rig, templates):
    rig.values["depth"] = 1
    await templates.start("work")
    await rig.start(quick_policy("work", "depth", kind="CronJob", queue=QUEUE))
    await rig.advance(2)
    assert list(rig.config_maps.namespaces["team"].reports()) == []

    await templates.start()
    assert (rig.report("work").decision.current, len(templates.names)) == (1, 1)

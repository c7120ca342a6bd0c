"""One target for each way of running workers, side by side, each on a queue of its own."""

import asyncio

import yaml

from tests.support import cronjob, deployment, eventually, job
from tests.support.manifests import gated_by
from tests.support.policies import apply_policy, quick_policy

JOB_WAYS = ("timed", "gated", "launched")
WAYS = ("replicas", *JOB_WAYS)
BUDGET = "gpus"
# Pod Security's level `baseline` refuses it.
PRIVILEGED = {"hostNetwork": True}


class Rig:
    """A target is named after its way, unless it is given a name."""

    def __init__(self, sandbox, api, node, controllers, config):
        self._prometheus = sandbox.prometheus
        self.api, self.node, self.controllers = api, node, controllers
        self.queues = {}
        self.controller = None
        self._config = config

    def add(self, *ways, name=None, spec=None, pod_spec=None, **policy):
        for way in ways:
            self._add(way, name or way, spec or {}, pod_spec or {}, policy)

    def _add(self, way, name, spec, pod_spec, fields):
        if name not in self.queues:
            self.queues[name] = self.node.queue(f"{self.api.namespace}-{name}")
        queue, target = self.queues[name], {"kind": "Job", "name": name}
        self.node.run({"app": name}, queue, one_item=way != "replicas")
        if way == "replicas":
            manifest = deployment(name, replicas=0, pod_spec=pod_spec, **spec)
            target["kind"] = "Deployment"
        elif way == "launched":
            manifest = cronjob(name, pod_spec=pod_spec, **spec)
            manifest["spec"]["suspend"] = True
            target |= {"kind": "CronJob", "launch": True}
        else:
            pod_spec = pod_spec | (gated_by() if way == "gated" else {})
            manifest = job(name, **{"parallelism": 0, "completions": 1000, "pod_spec": pod_spec} | spec)
        self.api.create(manifest)
        in_flight = queue.pod_in_flight_query if way == "replicas" else queue.in_flight_query
        policy = quick_policy(name, queue.depth_query, queue={"inFlight": in_flight}, max=4)
        apply_policy(self.api, policy | {"target": target} | fields, key=f"{name}.yaml")

    async def start(self):
        """Returns once every target has had data."""
        await asyncio.to_thread(self._prometheus.wait_for_scrape)  # Or the first reading is a Warning.
        settings = {"config": self._config} if self._config.exists() else {}
        self.controller = await self.controllers.start(**settings)
        for name in self.queues:
            await eventually(lambda name=name: self._has_data(name))

    async def _has_data(self, name):
        return await self.controller.metric("queue_depth", target_name=name) is not None

    def put(self, duration, count, *names):
        for name in names or self.queues:
            self.queues[name].put(duration, count=count)

    def set_budget(self, limit):
        budget = {"limit": limit, "namespaces": {self.api.namespace: {"maxPriority": 10}}}
        self._config.write_text(yaml.safe_dump({"budgets": {BUDGET: budget}}))

    def enforce_pod_security(self, level):
        self.controllers.expect_forbidden = True
        labels = {"pod-security.kubernetes.io/enforce": level}
        self.api.patch(f"namespaces/{self.api.namespace}", {"metadata": {"labels": labels}})

    async def set_quota(self, hard):
        self.controllers.expect_forbidden = True
        self.api.post("resourcequotas", {"metadata": {"name": "few"}, "spec": {"hard": hard}})
        await eventually(lambda: self.api.get("resourcequotas/few")["status"].get("used"))

    def edit_template(self, name, pod_spec):
        template = {"spec": {"template": {"spec": pod_spec}}}
        self.api.patch(f"cronjobs/{name}", {"spec": {"jobTemplate": template}})

    def launched_jobs(self, name="launched"):
        jobs = self.api.list("jobs", labelSelector=f"batch-autoscaler/template={name}")
        return [each["metadata"]["name"] for each in jobs]

    def warnings(self, name):
        """The controller's Warning Events, as reasons and their messages."""
        events = [each for each in self.api.events(name) if "batch-autoscaler" in str(each["source"])]
        return {each["reason"]: each["message"] for each in events if each["type"] == "Warning"}

    async def warns(self, reason, *names, saying=""):
        """Wait for a Warning Event on each target."""
        names = names or tuple(self.queues)

        def reasons():
            found = {name: self.warnings(name) for name in names}
            return {name: each for name, each in found.items() if reason not in each}

        await eventually(reasons, equals={}, interval=0.25)
        for name in names:
            assert saying in self.warnings(name)[reason]

    async def reaches(self, figure, count, *names, timeout=45):
        """Wait for each queue to have so many items `finished`, or `in_flight`."""
        expected = dict.fromkeys(names or self.queues, count)
        await eventually(
            lambda: {name: getattr(self.queues[name], figure) for name in expected},
            equals=expected,
            timeout=timeout,
        )

    async def recovers(self, finished, *, most=4):
        """The work is done, with none lost and no limit passed, and no Warning stands."""
        await self.reaches("finished", finished)
        await eventually(self._needing_attention, equals={}, interval=0.25)
        assert not self.node.ledger.interrupted
        assert {name: peak for name in self.queues if (peak := self.node.ledger.peak(app=name)) > most} == {}

    async def _needing_attention(self):
        found = {name: await self.controller.conditions(name) - {"Parked"} for name in self.queues}
        return {name: reasons for name, reasons in found.items() if reasons}

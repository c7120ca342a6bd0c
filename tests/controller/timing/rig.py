"""The controller's own parts on a fake clock, with each watch event and each reply supplied by the test."""

import contextlib
import io
import itertools
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec

from autoscaler import kube
from autoscaler.controller.policies.config_maps import PolicyConfigMaps
from autoscaler.controller.policies.stray_gates import StrayGates
from autoscaler.controller.reconcile.budget import Budgets
from autoscaler.controller.runtime.config_reloader import ConfigReloader
from autoscaler.controller.runtime.services import Role, Services
from autoscaler.controller.runtime.settings import ControllerSettings
from autoscaler.controller.runtime.supervisor import Supervisor, Tasks
from autoscaler.controller.runtime.work_queue import WorkQueue
from autoscaler.core.model.readings import Series
from autoscaler.telemetry.logs import LogFormat, LogLevel, make_log
from autoscaler.telemetry.metrics import Metrics
from tests.support.clocks import FakeClock
from tests.support.manifests import policy_configmap

FINALIZER = "batch.kubernetes.io/job-tracking"


class Rig:
    """One leading controller. `writes` has (milliseconds since `mark`, name, size) for each attempt."""

    def __init__(self, config):
        self.clock, self.metrics, self.log = FakeClock(), Metrics(), io.StringIO()
        self.values = {"depth": 0, "busy": 0}
        self.sampled_at = None  # Otherwise every sample is fresh.
        self.writes, self.events, self.errors = [], [], []
        self._objects = {kube.CONFIG_MAPS: {}, kube.JOBS: {}, kube.PODS: {}}
        self._watches = []
        self._versions = itertools.count(1)
        self._config = config
        self.namespace = "team"  # Of the objects that are made next.
        self.mark()

    @contextlib.asynccontextmanager
    async def running(self):
        log = make_log(LogLevel.INFO, LogFormat.JSON, self.log)
        supervisor = Supervisor(log, self.metrics)
        settings = ControllerSettings(config=self._config, watch_namespaces=("team", "other"))
        reloader = ConfigReloader(settings, self.metrics, log)
        await reloader.aclose()
        reloader.clients["default"] = self
        tasks, work = Tasks(supervisor.report), WorkQueue(self.clock, supervisor, self.metrics)
        events = SimpleNamespace(record=lambda ref, _type, reason, text: self.events.append((reason, text)))
        role = Role(lambda: True, took_over_at=0.0)
        self.services = Services(
            settings,
            self.clock,
            supervisor,
            self,
            None,
            reloader,
            events,
            self.metrics,
            log,
            work,
            tasks,
            tasks,
            role,
        )
        self.budgets = Budgets(self.services)
        self.config_maps = PolicyConfigMaps(
            self.services, self.budgets, StrayGates(self.services), lambda: None
        )
        tasks.spawn(work.run(), "decide")
        try:
            yield self
        finally:
            await tasks.stop()

    def mark(self):
        self._marked = self.clock.now()
        self.writes.clear()

    async def advance(self, seconds=0.0):
        await self.clock.advance(seconds)

    async def start(self, policy, name="scaling"):
        """Apply a policy, or edit it."""
        manifest = policy_configmap(name, {"policy.yaml": policy})
        self._put(kube.CONFIG_MAPS, name, {"data": manifest["data"]})
        await self.advance(0.05)

    def report(self, name):
        return next(each for each in self.config_maps.namespaces["team"].reports() if each.name == name)

    def size(self, name="work"):
        return self._objects[kube.JOBS][name]["spec"]["parallelism"]

    def job(self, name="work", *, spec=None, status=None, **metadata):
        """Create a Job, or change these fields."""
        old = self._objects[kube.JOBS].get(
            name, {"spec": {"completions": 1000}, "status": {"startTime": self._stamp()}}
        )
        body = {"spec": old["spec"] | (spec or {}), "status": old["status"] | (status or {})}
        self._put(kube.JOBS, name, body, **metadata)

    def busy_job(self, pods, name="work", **metadata):
        """A Job with as many running pods as its size, named NAME-0 and so on."""
        self.job(name, spec={"parallelism": pods}, status={"active": pods, "ready": pods}, **metadata)
        for number in range(pods):
            self.pod(f"{name}-{number}")

    def pod(self, name, phase="Running", *, tracked=True, node="node", **metadata):
        ready = [{"type": "Ready", "status": str(phase == "Running")}]
        owner = {"uid": f"jobs/{name.rpartition('-')[0]}", "controller": True}
        body = {"spec": {"nodeName": node}, "status": {"phase": phase, "conditions": ready}}
        self._put(
            kube.PODS, name, body, ownerReferences=[owner], finalizers=[FINALIZER] * tracked, **metadata
        )

    def delete(self, resource, name):
        gone = self._objects[resource].pop(name)
        for watch in self._watches_of(resource, gone):
            watch.on_delete(gone["metadata"]["uid"], None)

    def watch(self, _client, resource, into, namespace, *_, on_change, on_delete, on_current, **__):
        """In place of `kube.Watch`."""

        async def run():
            for item in self._objects[resource].values():
                if item["metadata"]["namespace"] == namespace:
                    on_change(msgspec.convert(item, into))
            watch.synced.is_set, watch.current = (lambda: True), True
            self._watches.append(watch)
            on_current()
            try:
                await self.clock.sleep(1e9)
            finally:
                self._watches.remove(watch)

        watch = SimpleNamespace(
            resource=resource, into=into, on_change=on_change, on_delete=on_delete, run=run, current=False
        )
        watch.synced, watch.last_error = SimpleNamespace(is_set=lambda: False), None
        watch.version, watch.namespace = None, namespace
        watch.expect_change = lambda _: None
        return watch

    async def patch(self, _resource, into, _namespace, name, patch, *, guard, **_):
        """In place of the API server. It raises the next of `errors`, if there is one."""
        if not guard():
            raise kube.WriteRefused("withdrawn")
        self.writes.append(
            (round((self.clock.now() - self._marked) * 1000), name, patch["spec"]["parallelism"])
        )
        if self.errors:
            raise self.errors.pop(0)
        self.job(name, spec=patch["spec"])
        return await self.get(kube.JOBS, into, None, name)

    async def get(self, resource, into, _namespace, name, **_):
        return msgspec.convert(self._objects[resource][name], into)

    async def query(self, query, *_):
        """In place of Prometheus."""
        return (Series({}, self.values[query]),)

    async def sample_age(self, *_):
        return 0.0 if self.sampled_at is None else self.clock.now() - self.sampled_at

    def _put(self, resource, name, body, **metadata):
        first = {
            "name": name,
            "namespace": self.namespace,
            "uid": f"{resource.plural}/{name}",
            "creationTimestamp": self._stamp(),
        }
        old = self._objects[resource].get(name, {"metadata": first})["metadata"]
        item = {"metadata": old | metadata | {"resourceVersion": str(next(self._versions))}, **body}
        self._objects[resource][name] = item
        for watch in self._watches_of(resource, item):
            watch.on_change(msgspec.convert(item, watch.into))

    def _watches_of(self, resource, item):
        scope = resource, item["metadata"]["namespace"]
        return [watch for watch in self._watches if (watch.resource, watch.namespace) == scope]

    def _stamp(self):
        return datetime.fromtimestamp(int(self.clock.now() + self.clock.wall_offset()), UTC).isoformat()

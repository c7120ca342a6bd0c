"""Models of Kubernetes' controllers and of a node, one second at a time, for each way of running workers."""

import itertools
import math
from dataclasses import dataclass

from autoscaler.core.model.actions import Resize
from autoscaler.core.model.observation import ENDLESS, JobFacts, JobPhase, Target
from autoscaler.core.model.workers import ContainerExit, Finish, PodFacts, PodStage, Workers
from autoscaler.core.ways.gated.model import GatedPod, Gates, OpenGates, after_opening, after_recount
from autoscaler.core.ways.gated_on_demand.label import Gateable, SetLabel, after_labelling
from autoscaler.core.ways.launched.model import Launch, Template, WithdrawJobs, WorkerJob
from autoscaler.core.ways.replicas.model import Scale, Victims
from autoscaler.core.ways.timed.model import Timing

GRACE, STARTUP, BACKOFF, REMEMBERED = 30, 2, 10, 120
_names = itertools.count()


@dataclass(eq=False)
class Pod:
    owner: str
    created: float
    name: str = ""
    gated: bool = False
    fault: str | None = None  # What was wrong when it started: crash, stuck, image or sidecar.
    running_since: float | None = None
    busy_until: float | None = None
    gone_at: float = math.inf  # Once it is terminating.
    ended_at: float | None = None
    succeeded: bool = False
    tracked: bool = True
    exit: ContainerExit | None = None

    def __post_init__(self):
        self.name, self.second = f"{self.owner}-{next(_names)}", int(self.created)

    @property
    def is_active(self):
        return self.ended_at is None and self.gone_at == math.inf

    def facts(self):
        stage = PodStage.STARTING if self.running_since is None else PodStage.READY
        trouble = "ImagePullBackOff" if self.fault == "image" else None
        return PodFacts(
            self.name,
            stage,
            self.running_since,
            self.owner,
            created_at=self.created,
            bound_at=self.created,
            gone_by=self.gone_at,
            trouble=trouble,
            exit=self.exit,
        )


class Workload:
    """Pods that work on a queue. `faults` are those that hold now."""

    one_item, waits = True, True

    def __init__(self, uid, duration):
        self.uid, self.duration, self.faults = uid, duration, set()
        self.depth = self.done = self.removed_busy = self.version = 0
        self.pods, self.size, self.now = [], 0, 0.0
        self.last_failure = None
        self.started_at = -math.inf

    @property
    def active(self):
        return [pod for pod in self.pods if pod.is_active]

    @property
    def holding(self):
        """The pods that use a node."""
        return [pod for pod in self.pods if pod.ended_at is None and not pod.gated]

    def run_pods(self, now):
        self.now = now
        for pod in self.holding:
            if (pod.fault in ("stuck", "image") or pod.exit) and pod.gone_at == math.inf:
                continue
            if pod.running_since is None and now >= pod.created + STARTUP and pod.is_active:
                pod.running_since = self.started_at = now
                self.version += 1
            if pod.busy_until is not None and now >= pod.busy_until:
                self.done, pod.busy_until = self.done + 1, None
                if self.one_item:
                    self._end(pod, succeeded=True)
            if pod.ended_at is None and pod.gone_at < math.inf and (now >= pod.gone_at or not pod.busy_until):
                self._end(pod, succeeded=False)
            elif pod.is_active and pod.running_since is not None and not pod.busy_until and not pod.exit:
                self._look_for_item(pod)
        self.pods = [p for p in self.pods if p.tracked or p.ended_at is None or p.ended_at > now - REMEMBERED]

    def _look_for_item(self, pod):
        if pod.fault == "crash" and self.one_item:
            self._end(pod, succeeded=False)
        elif self.depth:
            self.depth, pod.busy_until = self.depth - 1, self.now + self.duration
        elif not self.waits:
            self._end(pod, succeeded=True)

    def _end(self, pod, *, succeeded):
        if succeeded and pod.fault == "sidecar":
            pod.exit, self.version = ContainerExit(self.now, "worker", True, "proxy"), self.version + 1
            return
        self.depth += pod.busy_until is not None
        pod.ended_at, pod.succeeded, pod.busy_until = self.now, succeeded, None
        self.version += 1
        if pod.gone_at < math.inf:
            self.pods.remove(pod)
        else:
            self.last_failure = None if succeeded else self.now

    def fail_one(self):
        if running := [pod for pod in self.active if pod.running_since is not None]:
            self._end(running[0], succeeded=False)

    def evict_one(self):
        if pods := [pod for pod in self.active if not pod.gated]:
            self.terminate(pods[0])

    def terminate(self, pod):
        pod.gone_at, pod.tracked, self.version = self.now + GRACE, False, self.version + 1
        if pod.gated:
            self.pods.remove(pod)

    def create(self, owner, *, gated=False):
        fault = next((each for each in ("image", "stuck", "crash", "sidecar") if each in self.faults), None)
        self.pods.append(Pod(owner, self.now, gated=gated, fault=fault))
        self.version += 1

    def mend(self):
        """The obstacles go. A pod that was stuck on its node stays so."""
        self.faults.clear()
        for pod in self.pods:
            pod.fault = pod.fault if pod.fault == "stuck" else None
        self.version += 1

    def workers(self):
        holding = self.holding
        ends = sorted((pod for pod in self.pods if pod.ended_at is not None), key=lambda pod: pod.ended_at)
        finishes = tuple(
            Finish(p.ended_at, p.running_since, p.succeeded, not p.tracked, p.name, p.owner)
            for p in ends
            if p.ended_at > self.now - REMEMBERED
        )
        workers = Workers(
            finishes=finishes,
            last_failure=self.last_failure,
            names=tuple(p.name for p in holding),
            leaving=tuple(p.facts() for p in holding if not p.is_active),
        )
        active = [pod.facts() for pod in holding if pod.is_active]
        return workers.with_pods(active, len(holding) - len(active))

    def apply(self, action):
        """Returns what the reply adds to the history."""
        assert isinstance(action, Resize)
        self.size, self.version = action.size, self.version + 1
        self.sync(action.first.pods if action.first else ())
        return lambda history: action.landed(history, self.now)


class Deployment(Workload):
    one_item = False

    def sync(self, victims=()):
        for _ in range(0 if "refused" in self.faults else self.size - len(self.active)):
            self.create(self.uid)
        order = sorted(self.active, key=lambda pod: (pod.running_since is not None, pod.name not in victims))
        for pod in order[: max(len(order) - self.size, 0)]:
            self.terminate(pod)

    def fail_one(self):
        """Its container would restart in place."""

    def observe(self):
        return Target(self.uid, Scale(Victims.LOWEST_COST), self.uid, self.size, self.workers(), ENDLESS)


class Job(Workload):
    """With `per_index`, a failed pod keeps its finalizer until a pod is made after its back-off."""

    def __init__(self, uid, duration, *, gated, per_index=False):
        super().__init__(uid, duration)
        self.gated, self.per_index = gated, per_index
        self.status = JobFacts(completions=100_000, started_at=0.0)

    def sync(self, victims=()):
        before, suspended = self.status, "suspended" in self.faults
        wanted = 0 if suspended else self.size
        backs_off = not self.per_index and self.now < (self.last_failure or -math.inf) + BACKOFF
        created = 0 if backs_off or "refused" in self.faults else max(wanted - len(self.active), 0)
        for _ in range(created):
            self.create(self.uid, gated=self.gated)
        order = sorted(self.active, key=lambda p: (not p.gated, p.running_since is not None, -p.second))
        for pod in order[: max(len(order) - wanted, 0)]:
            self.removed_busy += pod.running_since is not None and not suspended
            self.terminate(pod)
        succeeded = before.succeeded
        for pod in (pod for pod in self.pods if pod.ended_at is not None and pod.tracked):
            if pod.succeeded or not self.per_index or (created and self.now >= pod.ended_at + BACKOFF):
                pod.tracked, succeeded, self.version = False, succeeded + pod.succeeded, self.version + 1
        self.status = JobFacts(
            before.completions,
            succeeded,
            active=len(self.active),
            phase=JobPhase.SUSPENDED if suspended else JobPhase.RUNNING,
            started_at=0.0,
            ready=sum(pod.running_since is not None for pod in self.active),
        )
        self.version += self.status != before

    def gates(self):
        shut = tuple(sorted(GatedPod(pod.second, pod.name) for pod in self.active if pod.gated))
        others = [pod for pod in self.pods if pod.tracked and not pod.gated]
        lingering = sum(pod.ended_at is not None and not pod.succeeded for pod in others)
        return Gates(shut, len(others), max((pod.second for pod in others), default=0), False, lingering)

    def observed(self):
        return self.gates() if self.gated else Timing()

    def observe(self):
        observed = self.observed()
        return Target(self.uid, observed, self.uid, self.size, self.workers(), self.status, ever_resized=True)

    def apply(self, action):
        if isinstance(action, Resize):
            return super().apply(action)
        if not isinstance(action, OpenGates):
            return lambda history: after_recount(history, self.size, self.status.active)
        for pod in (pod for pod in self.pods if pod.gated and pod.name in action.pods):
            pod.gated, pod.created, self.version = False, self.now, self.version + 1
        return lambda history: after_opening(history, set(action.pods), set(), set())


class JobOnDemand(Job):
    """Its pods are gated while it has the label, if there is an admission policy."""

    def __init__(self, uid, duration, *, has_policy=True, per_index=False):
        super().__init__(uid, duration, gated=False, per_index=per_index)
        self.has_policy, self.labelled, self.refusal, self.labellings = has_policy, False, None, 0
        self.came_at = {True: -math.inf, False: -math.inf}  # With the gate, and without.

    def create(self, owner, *, gated=False):
        gated = self.labelled and self.has_policy
        self.came_at[gated] = self.now
        super().create(owner, gated=gated)

    def observed(self):
        return Gateable(Timing(), self.gates(), self.labelled, None, self.came_at[True], self.came_at[False])

    def apply(self, action):
        if not isinstance(action, SetLabel):
            return super().apply(action)
        self.labelled, self.version = action.on and not self.refusal, self.version + 1
        self.labellings += action.on
        return lambda history: after_labelling(history, self.now, self.refusal) if action.on else history


@dataclass(eq=False)
class LaunchedJob:
    uid: str
    revision: str
    refused: bool
    suspended: bool
    created_at: float
    withdrawn: bool = False
    ended_at: float | None = None
    succeeded: bool = False
    pods: int = 0


class Launcher(Workload):
    """A template and its Jobs. A Job that was made while pods were refused never gets one."""

    waits = False

    def __init__(self, uid, duration):
        super().__init__(uid, duration)
        self.jobs, self.revision = [], 0
        self.launched_at = self.forgotten_exit = -math.inf
        self.created = 0

    def sync(self):
        by_owner = {pod.owner: pod for pod in self.pods}
        for job in (job for job in self.jobs if job.ended_at is None):
            pod = by_owner.get(job.uid)
            if not job.pods and not job.refused and not job.suspended:
                self.create(job.uid)
                job.pods, self.created = 1, self.created + 1
            elif job.pods and (pod is None or not pod.is_active):
                job.ended_at, job.succeeded = self.now, pod is not None and pod.succeeded
                self.version += 1
                if pod is not None:
                    pod.tracked = False
        for job in (job for job in self.jobs if job.ended_at is not None):
            if (pod := by_owner.get(job.uid)) and pod.ended_at is None:
                job.ended_at = self.now + 1  # The adapter dates the exit by the pod's.
        for job in [job for job in self.jobs if (job.ended_at or math.inf) < self.now - REMEMBERED]:
            self.jobs.remove(job)
            self.forgotten_exit = max(self.forgotten_exit, job.ended_at)
        self.size = sum(job.ended_at is None for job in self.jobs)

    def edit(self):
        self.revision, self.version = self.revision + 1, self.version + 1

    def mend(self):
        if self.faults & {"refused", "image"}:
            self.edit()
        for job in self.jobs:
            job.suspended = False
        self.faults.clear()
        self.version += 1

    def observe(self):
        jobs = tuple(
            WorkerJob(
                job.uid,
                job.uid,
                job.revision,
                job.suspended,
                False,
                job.ended_at,
                job.succeeded,
                job.created_at,
                job.created_at if job.refused and not job.suspended else None,
                None,
                job.withdrawn,
            )
            for job in self.jobs
        )
        template = Template(
            str(self.revision), None, self.launched_at, self.forgotten_exit, jobs, pods_created=self.created
        )
        return Target(self.uid, template, self.uid, self.size, self.workers(), ever_resized=True)

    def apply(self, action):
        if isinstance(action, WithdrawJobs):
            for job in (job for job in self.jobs if job.uid in {each.uid for each in action.jobs}):
                job.withdrawn, job.ended_at, self.version = True, self.now, self.version + 1
                for pod in (pod for pod in self.active if pod.owner == job.uid):
                    self.removed_busy += pod.running_since is not None
                    self.terminate(pod)
            return lambda history: history
        assert isinstance(action, Launch)
        for _ in range(action.size - action.before):
            faults = "refused" in self.faults, "suspended" in self.faults
            self.jobs.append(LaunchedJob(f"{self.uid}-{next(_names)}", str(self.revision), *faults, self.now))
        self.size += action.size - action.before
        self.launched_at, self.version = self.now, self.version + 1
        return lambda history: history


WAYS = {
    "replicas": Deployment,
    "timed": lambda uid, duration: Job(uid, duration, gated=False),
    "gated": lambda uid, duration: Job(uid, duration, gated=True),
    "gated, by index": lambda uid, duration: Job(uid, duration, gated=True, per_index=True),
    "on demand": JobOnDemand,
    "on demand, by index": lambda uid, duration: JobOnDemand(uid, duration, per_index=True),
    "launched": Launcher,
}

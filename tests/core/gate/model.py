"""A small model of the Job controller, a node and the autoscaler, in which every ordering can be explored.

The autoscaler's part is `core.decide`. The Job controller's follows its source: a sync reads its caches once,
then makes its requests one at a time. Each cache is late by any amount: it holds a past state, and the states
that it has yet to pass through.
"""

import collections
import functools
import itertools
import random
from typing import NamedTuple

from autoscaler.core.decide import decide
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import JobFacts, Observation, Target
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.workers import Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.gated.model import GatedPod, Gates, OpenGates, Recount, after_recount
from autoscaler.policy import Annotations
from tests.support.deciding import policy_of

GATED, OPEN, READY, DONE = "gated", "open", "ready", "done"
FAILED = "failed"  # It keeps its finalizer for good, as under backoffLimitPerIndex.
POLICY = policy_of()


class Scenario(NamedTuple):
    parallelism: int
    goals: tuple[int, ...]  # Each follows the last at any moment.
    pods: int  # The most that are ever created.
    finishes: int = 0
    quota: int = 99
    failovers: int = 0
    late: frozenset[str] = frozenset()  # Which of the caches of `World` lag.
    running: int = 0  # Pods that are at work at the start, each from a second of its own.
    ending: str = DONE


class Pod(NamedTuple):
    name: str
    second: int
    state: str = GATED
    tracked: bool = True


class Job(NamedTuple):
    parallelism: int
    active: int = 0
    ready: int = 0
    counted: frozenset[str] = frozenset()


class Sync(NamedTuple):
    """The requests that one sync has yet to make."""

    creates: int
    victims: tuple[str, ...]
    status: Job | None
    releases: tuple[str, ...]


class World(NamedTuple):
    # Oldest first. The last of each is the truth.
    their_pods: tuple[tuple[Pod, ...], ...]
    their_job: tuple[Job, ...]
    our_pods: tuple[tuple[Pod, ...], ...]
    our_job: tuple[Job, ...]
    sync: Sync | None = None
    expected: frozenset[tuple[str, bool]] = frozenset()  # Pods that it waits to see come (True) or go.
    admission: object = None
    requests: tuple = ()  # Ours, on their way.
    goal: int = 0
    created: int = 0
    finishes: int = 0
    failovers: int = 0

    @property
    def pods(self):
        return self.our_pods[-1]

    @property
    def job(self):
        return self.our_job[-1]


class LossError(Exception):
    """The Job controller has deleted a pod whose gate was open."""


@functools.cache
def _decide(job, pods, admission, goal):
    counted = [pod for pod in pods if pod.tracked or pod.state != DONE]
    shut = tuple(sorted(GatedPod(pod.second, pod.name) for pod in counted if pod.state == GATED))
    others = [pod.second for pod in counted if pod.state != GATED]
    states = [pod.state for pod in pods]
    target = Target(
        "job",
        Gates(shut, len(others), max(others, default=0), lingering=states.count(FAILED)),
        "job",
        job.parallelism,
        Workers(unscheduled=states.count(OPEN), running_since=(0.0,) * states.count(READY)),
        JobFacts(1000, active=job.active, ready=job.ready),
        Annotations(pinned=goal),
    )
    history = History({"job": TargetHistory(0, memory=admission)})
    plan = decide(POLICY, Observation(Reading(100, 0, 0), (target,)), history, 0)
    return plan.history.targets["job"].memory, tuple(plan.actions)


class Model:
    def __init__(self, scenario):
        self.scenario = scenario
        self._resizes = {}
        _decide.cache_clear()

    def start(self):
        running = self.scenario.running
        pods = tuple(Pod(f"r{n}", n, READY) for n in range(running))
        job = Job(self.scenario.parallelism, running, running)
        return World((pods,), (job,), (pods,), (job,))

    def steps(self, world):
        """Each thing that can happen next, as a description and the world after it."""
        for cache in self.scenario.late:
            if len(states := getattr(world, cache)) > 1:
                yield f"{cache} advances", self._expectations_met(world._replace(**{cache: states[1:]}))
        yield from self._surroundings(world)
        yield from self._job_controller(world)
        yield from self._autoscaler(world)

    def _write(self, world, kind, value):
        if value == getattr(world, kind):
            return world
        caches = (f"their_{kind}", f"our_{kind}")
        changes = {c: (*getattr(world, c), value) if c in self.scenario.late else (value,) for c in caches}
        return self._expectations_met(world._replace(**changes))

    def _change(self, world, name, **fields):
        pods = (pod._replace(**fields) if pod.name == name else pod for pod in world.pods)
        # Nobody counts a finished pod without its finalizer.
        return self._write(world, "pods", tuple(pod for pod in pods if pod.tracked or pod.state != DONE))

    def _expectations_met(self, world):
        seen = {pod.name for pod in world.their_pods[0]}
        return world._replace(expected=frozenset(e for e in world.expected if (e[0] in seen) != e[1]))

    def _surroundings(self, world):
        scenario = self.scenario
        if world.goal + 1 < len(scenario.goals):
            yield "the goal changes", world._replace(goal=world.goal + 1)
        if world.failovers < scenario.failovers:
            yield (
                "another replica leads",
                world._replace(admission=None, requests=(), failovers=world.failovers + 1),
            )
        for pod in world.pods:
            if pod.state == OPEN:
                yield f"{pod.name} is bound", self._change(world, pod.name, state=READY)
            elif pod.state == READY and world.finishes < scenario.finishes:
                after = world._replace(finishes=world.finishes + 1)
                yield f"{pod.name} finishes", self._change(after, pod.name, state=scenario.ending)

    def _job_controller(self, world):
        sync = world.sync
        if sync is None:
            for planned in self._plans(world):
                yield f"a sync begins: {planned}", world._replace(sync=planned)
        elif sync.creates:
            yield from self._create(world, sync)
        elif sync.victims:
            name, after = sync.victims[0], world._replace(sync=sync._replace(victims=sync.victims[1:]))
            if any(pod.name == name and pod.state != GATED for pod in world.pods):
                raise LossError(f"it deletes {name}")
            after = after._replace(expected=world.expected | {(name, False)})
            yield (
                f"it deletes {name}",
                self._write(after, "pods", tuple(p for p in world.pods if p.name != name)),
            )
        elif sync.status is not None:
            after = world._replace(sync=sync._replace(status=None))
            if sync.status != world.job:  # A write carries the version that was read, so ours now fails.
                after = after._replace(requests=tuple(each for each in world.requests if each[0] != "resize"))
            yield "it writes the status", self._write(after, "job", sync.status)
        elif sync.releases:
            after = world._replace(sync=sync._replace(releases=sync.releases[1:]))
            yield f"it releases {sync.releases[0]}", self._change(after, sync.releases[0], tracked=False)
        else:
            yield "the sync ends", world._replace(sync=None)

    def _plans(self, world):
        job, pods = world.their_job[0], world.their_pods[0]
        active = [pod for pod in pods if pod.state not in (DONE, FAILED)]
        done = tuple(pod.name for pod in pods if pod.state == DONE)
        excess = 0 if world.expected else len(active) - job.parallelism
        ready = sum(pod.state == READY for pod in active)
        status = job._replace(active=len(active) - excess, ready=ready, counted=job.counted.union(done))

        def order(pod):
            return pod.state == READY, -pod.second

        first = sorted(map(order, active))[: max(excess, 0)]
        for victims in itertools.combinations(active, len(first)):
            if sorted(map(order, victims)) == first and (excess or done or status != job):
                sync = Sync(max(-excess, 0), tuple(pod.name for pod in victims), status, done)
                yield sync if len(world.their_job) == 1 else _with_conflict(sync, job)

    def _create(self, world, sync):
        has_room = sum(pod.state != DONE for pod in world.pods) < self.scenario.quota
        if not has_room or world.created == self.scenario.pods:
            status = sync.status and sync.status._replace(active=sync.status.active - sync.creates)
            yield "the quota refuses a pod", world._replace(sync=sync._replace(creates=0, status=status))
            return
        name = f"p{world.created}"
        after = world._replace(
            sync=sync._replace(creates=sync.creates - 1),
            created=world.created + 1,
            expected=world.expected | {(name, True)},
        )
        known = itertools.chain(*world.our_pods, *world.their_pods)
        second = max((pod.second for pod in known), default=0)
        for when in (second, second + 1):
            yield (
                f"it creates {name} in second {when}",
                self._write(after, "pods", (*world.pods, Pod(name, when))),
            )

    def _autoscaler(self, world):
        if not world.requests:
            goal = self.scenario.goals[world.goal]
            admission, actions = _decide(world.our_job[0], world.our_pods[0], world.admission, goal)
            requests = tuple(request for action in actions for request in self._requests(world, action))
            if requests or admission != world.admission:
                yield f"we decide on {requests}", world._replace(admission=admission, requests=requests)
        for request in world.requests:
            rest = world._replace(requests=tuple(each for each in world.requests if each != request))
            if after := getattr(self, f"_{request[0]}")(rest, *request[1:]):
                yield f"our {request} lands", after

    def _requests(self, world, action):
        if isinstance(action, OpenGates):
            return [("open", name) for name in action.pods]
        if isinstance(action, Recount):
            return [("read_job",)]
        assert isinstance(action, Resize)
        key = action.before, action.size, action.asks_for_answer, action.decision.target.job.active
        self._resizes[key] = action
        return [("resize", *key)] if len(world.our_job) == 1 else []

    def _open(self, world, name):
        is_shut = any(pod.name == name and pod.state == GATED for pod in world.pods)
        return self._change(world, name, state=OPEN) if is_shut else world

    def _resize(self, world, before, size, *rest):
        world = self._write(world, "job", world.job._replace(parallelism=size))
        admission = (
            self._resizes[before, size, *rest].landed(TargetHistory(0, memory=world.admission), 0).memory
        )
        sync = world.sync and _with_conflict(world.sync, world.job)
        return world._replace(admission=admission, our_job=world.our_job[-1:], sync=sync)

    def _read_job(self, world):
        counts = world.job.parallelism, world.job.active
        return world._replace(our_job=world.our_job[-1:], requests=(("list_pods", *counts),))

    def _list_pods(self, world, *counts):
        """The watch catches up with the last change to a pod that the list holds."""
        listed = set(world.pods)
        behind = next(n for n, pods in enumerate(world.our_pods) if listed <= set(pods))
        return world._replace(
            admission=after_recount(TargetHistory(0, memory=world.admission), *counts).memory,
            our_pods=world.our_pods[behind:],
        )


def _with_conflict(sync, job):
    """Without its status written, a sync releases only pods that an earlier one has counted."""
    if sync.status is None:
        return sync
    return sync._replace(status=None, releases=tuple(name for name in sync.releases if name in job.counted))


def explore(model):
    """Every reachable world. Raises LossError with the shortest story that leads to one."""
    start = model.start()
    came_from, frontier = {start: None}, [start]
    for world in frontier:
        try:
            steps = list(model.steps(world))
        except LossError as loss:
            story = [str(loss)]
            while came_from[world]:
                world, what = came_from[world]
                story.append(what)
            raise LossError("\n".join(reversed(story))) from None
        for what, after in steps:
            if after not in came_from:
                came_from[after] = (world, what)
                frontier.append(after)
    return frontier


def wander(model, walks, seed=0):
    """Random orderings, for worlds with too many to try. In each, some kinds of step are rare."""
    chance, visited = random.Random(seed), set()
    for _ in range(walks):
        world, story = model.start(), []
        weights = collections.defaultdict(lambda: chance.choice((0.03, 1, 1)))
        for _ in range(60):
            try:
                steps = list(model.steps(world))
            except LossError as loss:
                raise LossError("\n".join([*story, str(loss)])) from None
            if not steps:
                break
            [(what, world)] = chance.choices(steps, [weights[what.split()[0]] for what, _ in steps])
            story.append(what)
            visited.add(world)
    return visited

"""A small model of the Job controller, a node and the autoscaler, in which every ordering can be explored.

The autoscaler's part is `core.decide`. The Job controller's follows its source: a sync reads its caches once,
then makes its requests one at a time. Each cache is late by any amount: it holds a past state, and the states
that it has yet to pass through.

A Job that is gated on demand is explored up to the timed drain, which needs a clock. One loss is not counted,
as the rules do not claim to prevent it: that of a pod that the admission policy or another writer lets slip
after the last look that we took before lowering the size.
"""

import collections
import functools
import itertools
import random
from typing import NamedTuple

from autoscaler.core.decide import decide
from autoscaler.core.model.actions import Resize
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.observation import JobFacts, Observation, Pending, Target
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.workers import Finish, Workers
from autoscaler.core.plan import History
from autoscaler.core.ways.gated.model import GatedPod, Gates, OpenGates, Recount, after_opening, after_recount
from autoscaler.core.ways.gated_on_demand.label import Gateable, SetLabel, after_labelling
from autoscaler.core.ways.timed.model import Timing
from autoscaler.policy import Annotations
from tests.support.deciding import policy_of

GATED, OPEN, READY, DONE = "gated", "open", "ready", "done"
FAILED = "failed"  # It keeps its finalizer for good, as under backoffLimitPerIndex.
TERMINATING = "terminating"  # Someone else has deleted it, gated or not.
ON, OFF, REVERTED = "on", "off", "reverted"
POLICY = policy_of()


_COUNTED = (DONE, TERMINATING)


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
    lost_replies: int = 0
    on_demand: bool = False  # The template has no gate.
    label: str = OFF  # At the start.
    slips: int = 0  # Pods for which the admission policy does the opposite of what the label says.
    reverts: int = 0  # Of the label.


class Pod(NamedTuple):
    name: str
    second: int
    state: str = GATED
    tracked: bool = True
    slipped: int | None = None  # Its number, if it has no gate through no fault of ours.


class Job(NamedTuple):
    parallelism: int
    active: int = 0
    ready: int = 0
    counted: frozenset[str] = frozenset()
    label: str = OFF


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
    lost_replies: int = 0
    slips: int = 0
    reverts: int = 0
    adrift: tuple = ()  # Requests that we have given up on, and that may still land.
    unconfirmed: tuple | None = None  # Such a resize, and the Job that it was for.
    listed: int | None = None  # The pods created by our last list, until we have decided on it.
    promised: int = 0  # Those created by our last look before the last lowering.

    @property
    def pods(self):
        return self.our_pods[-1]

    @property
    def job(self):
        return self.our_job[-1]


class LossError(Exception):
    """The Job controller has deleted a pod whose gate was open."""


@functools.cache
def _decide(job, counted, admission, goal, lost_size, on_demand):
    shut = tuple(sorted(GatedPod(pod.second, pod.name) for pod in counted if pod.state == GATED))
    others = [pod.second for pod in counted if pod.state != GATED]
    states = [pod.state for pod in counted]
    leaving = states.count(TERMINATING)
    finishes = (Finish(-0.5, acknowledged=False),) * states.count(DONE)
    gates = Gates(shut, len(others), max(others, default=0), bool(leaving), states.count(FAILED) + leaving)
    target = Target(
        "job",
        Gateable(Timing(), gates, job.label == ON) if on_demand else gates,
        "job",
        job.parallelism,
        Workers(
            unscheduled=states.count(OPEN), running_since=(0.0,) * states.count(READY), finishes=finishes
        ),
        JobFacts(1000, active=job.active, ready=job.ready),
        Annotations(pinned=goal),
        pending=Pending() if lost_size is None else Pending(lost_size, lost_at=120),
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
        job = Job(self.scenario.parallelism, running, running, label=self.scenario.label)
        return World((pods,), (job,), (pods,), (job,))

    def steps(self, world):
        """Each thing that can happen next, as a description and the world after it."""
        for cache in sorted(self.scenario.late):
            if len(states := getattr(world, cache)) > 1:
                yield f"{cache} advances", self._expectations_met(world._replace(**{cache: states[1:]}))
        yield from self._surroundings(world)
        yield from self._job_controller(world)
        yield from self._autoscaler(world)
        yield from self._lost_replies(world)

    def _write(self, world, kind, value):
        if value == getattr(world, kind):
            return world
        caches = (f"their_{kind}", f"our_{kind}")
        changes = {c: (*getattr(world, c), value) if c in self.scenario.late else (value,) for c in caches}
        return self._expectations_met(world._replace(**changes))

    def _change(self, world, name, **fields):
        pods = (pod._replace(**fields) if pod.name == name else pod for pod in world.pods)
        # Nobody counts a finished pod without its finalizer.
        return self._write(
            world, "pods", tuple(pod for pod in pods if pod.tracked or pod.state not in _COUNTED)
        )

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
                world._replace(
                    admission=None, requests=(), adrift=(), unconfirmed=None, failovers=world.failovers + 1
                ),
            )
        if world.reverts < scenario.reverts and world.job.label == ON:
            after = self._edit_job(world._replace(reverts=world.reverts + 1), label=REVERTED)
            yield "a tool removes the label", after
        for pod in world.pods:
            if pod.state == OPEN:
                yield f"{pod.name} is bound", self._change(world, pod.name, state=READY)
            can_end = pod.state == READY or (pod.state == GATED and scenario.ending == TERMINATING)
            if can_end and world.finishes < scenario.finishes:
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
            if any(pod.name == name and _is_promised(pod, world) for pod in world.pods):
                raise LossError(f"it deletes {name}")
            after = after._replace(expected=world.expected | {(name, False)})
            yield (
                f"it deletes {name}",
                self._write(after, "pods", tuple(p for p in world.pods if p.name != name)),
            )
        elif sync.status is not None:
            after = world._replace(sync=sync._replace(status=None))
            if sync.status != world.job:
                after = _without_resizes(after)
            yield "it writes the status", self._write(after, "job", sync.status)
        elif sync.releases:
            after = world._replace(sync=sync._replace(releases=sync.releases[1:]))
            yield f"it releases {sync.releases[0]}", self._change(after, sync.releases[0], tracked=False)
        else:
            yield "the sync ends", world._replace(sync=None)

    def _plans(self, world):
        job, pods = world.their_job[0], world.their_pods[0]
        active = [pod for pod in pods if pod.state not in (*_COUNTED, FAILED)]
        done = tuple(pod.name for pod in pods if pod.state in _COUNTED)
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
        for when, (has_gate, slips) in itertools.product((second, second + 1), self._admissions(world)):
            slipped = world.created if not has_gate and world.job.label != OFF else None
            pod = Pod(name, when, GATED if has_gate else OPEN, slipped=slipped)
            yield (
                f"it creates {name}, {pod.state}, in second {when}",
                self._write(after._replace(slips=slips), "pods", (*world.pods, pod)),
            )

    def _admissions(self, world):
        """Whether a new pod may have the gate, each with the count of slips after it."""
        has_gate = world.job.label == ON or not self.scenario.on_demand
        yield has_gate, world.slips
        if world.slips < self.scenario.slips:
            yield not has_gate, world.slips + 1

    def _edit_job(self, world, **fields):
        """Any write that was made for the old version now fails."""
        world = self._write(_without_resizes(world), "job", world.job._replace(**fields))
        return world._replace(sync=world.sync and _with_conflict(world.sync, world.job))

    def _autoscaler(self, world):
        job, lost = world.our_job[0], world.unconfirmed
        if not world.requests and lost and job != lost[1]:
            memory = self._landed(world, lost[0]) if job.parallelism == lost[0][1] else world.admission
            yield "we learn what came of a resize", world._replace(admission=memory, unconfirmed=None)
        elif not world.requests:
            goal, on_demand = self.scenario.goals[world.goal], self.scenario.on_demand
            lost_size = lost and lost[0][1]
            admission, actions = _decide(job, world.our_pods[0], world.admission, goal, lost_size, on_demand)
            requests = tuple(request for action in actions for request in self._requests(world, action))
            after = world._replace(admission=admission, requests=requests, listed=None)
            if on_demand and any(each[0] == "resize" and each[2] < each[1] for each in requests):
                after = after._replace(promised=world.created if world.listed is None else world.listed)
            if after != world:
                yield f"we decide on {requests}", after
        for request in world.requests:
            rest = world._replace(requests=tuple(each for each in world.requests if each != request))
            if after := getattr(self, f"_{request[0]}")(rest, *request[1:]):
                yield f"our {request} lands", after

    def _lost_replies(self, world):
        for request in world.requests if world.lost_replies < self.scenario.lost_replies else ():
            after = world._replace(
                requests=tuple(each for each in world.requests if each != request),
                adrift=(*world.adrift, request),
                lost_replies=world.lost_replies + 1,
            )
            if request[0] == "open":
                memory = after_opening(_history(world), set(), set(), {request[1]}).memory
                yield f"our {request} gets no reply", after._replace(admission=memory)
            elif request[0] == "resize":
                yield f"our {request} gets no reply", after._replace(unconfirmed=(request[1:], world.job))
            elif request[0] == "label":
                yield f"our {request} gets no reply", after
        for request in world.adrift:
            rest = world._replace(adrift=tuple(each for each in world.adrift if each != request))
            if request[0] == "open":
                yield (
                    f"late, {request} lands",
                    self._open(rest, request[1])._replace(admission=world.admission),
                )
            elif request[0] == "resize":
                yield f"late, {request} lands", self._edit_job(rest, parallelism=request[2])
            elif request[1] or world.job == world.our_job[0] == request[2]:
                yield f"late, {request} lands", self._edit_job(rest, label=ON if request[1] else OFF)

    def _requests(self, world, action):
        if isinstance(action, SetLabel):
            return [("label", action.on, None if action.on else world.our_job[0])]
        if isinstance(action, OpenGates):
            return [("open", name) for name in action.pods]
        if isinstance(action, Recount):
            return [("read_job",)]
        assert isinstance(action, Resize)
        key = (
            action.before,
            action.size,
            getattr(action, "asks_for_answer", None),
            action.decision.target.job.active,
        )
        self._resizes[key] = action
        return [("resize", *key)] if len(world.our_job) == 1 else []

    def _open(self, world, name):
        is_shut = any(pod.name == name and pod.state == GATED for pod in world.pods)
        world = world._replace(admission=after_opening(_history(world), {name}, set(), set()).memory)
        return self._change(world, name, state=OPEN) if is_shut else world

    def _resize(self, world, *key):
        world = self._edit_job(world, parallelism=key[1])
        return world._replace(
            admission=self._landed(world, key), our_job=world.our_job[-1:], unconfirmed=None
        )

    def _landed(self, world, key):
        return self._resizes[key].landed(_history(world), 0).memory

    def _label(self, world, on, decided_on):
        """Taking it off carries the Job's version."""
        if not on and (decided_on != world.job or len(world.our_job) > 1):
            return world
        world = self._edit_job(world, label=ON if on else OFF)
        memory = after_labelling(_history(world), 0, None).memory if on else world.admission
        return world._replace(admission=memory, our_job=world.our_job[-1:])

    def _read_job(self, world):
        counts = world.job.parallelism, world.job.active
        return world._replace(our_job=world.our_job[-1:], requests=(("list_pods", *counts),))

    def _list_pods(self, world, *counts):
        """The watch catches up with the last change to a pod that the list holds."""
        listed = set(world.pods)
        behind = next(n for n, pods in enumerate(world.our_pods) if listed <= set(pods))
        return world._replace(
            admission=after_recount(_history(world), *counts).memory,
            our_pods=world.our_pods[behind:],
            listed=world.created if self.scenario.on_demand else None,
        )


def _history(world):
    return TargetHistory(0, memory=world.admission)


def _is_promised(pod, world):
    return pod.state not in (GATED, TERMINATING) and (pod.slipped is None or pod.slipped < world.promised)


def _without_resizes(world):
    def others(requests):
        return tuple(each for each in requests if each[0] != "resize")

    return world._replace(requests=others(world.requests), adrift=others(world.adrift))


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


def can_always_reach(model, is_settled):
    worlds, before = explore(model), collections.defaultdict(list)
    for world in worlds:
        for _, after in model.steps(world):
            before[after].append(world)
    settling = [world for world in worlds if is_settled(world)]
    seen = set(settling)
    for world in settling:
        settling += (new := set(before[world]) - seen)
        seen |= new
    return seen == set(worlds)


def wander(model, walks, seed=0, length=60):
    """Random orderings, for worlds with too many to try. In each, some kinds of step are rare."""
    chance, visited = random.Random(seed), set()
    for _ in range(walks):
        world, story = model.start(), []
        weights = collections.defaultdict(lambda: chance.choice((0.03, 1, 1)))
        for _ in range(length):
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

"""What must hold for any policy, any Job and any queue."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from autoscaler.core.model.observation import JobFacts
from autoscaler.core.model.readings import Reading
from autoscaler.core.model.reasons import Reason
from autoscaler.core.model.workers import Workers
from autoscaler.policy import Annotations, Mode
from tests.support.deciding import OUTAGE, START, Loop, job_target, policy_of

sizes = st.integers(0, 60)
depths = st.one_of(st.integers(0, 80), st.floats(0, 1e12))
queues = st.one_of(depths, st.just(OUTAGE))
pauses = st.sampled_from([0.1, 5.0, 45.0, 400.0])
rates = st.sampled_from([{}, {"maxPerMinute": 3}, {"maxPerMinute": "25%"}])
ratios = st.sampled_from([{"itemsPerWorker": n} for n in (0.5, 1, 3, 10)])
goals = st.one_of(ratios, st.sampled_from([{"maxWait": "2m"}, {"finishWithin": "1h"}]))


@st.composite
def policies(draw, goals=goals, modes=("drain", "immediate")):
    highest = draw(st.integers(0, 50))
    return policy_of(
        goal=draw(goals),
        worker=draw(st.sampled_from([{}, {"itemDuration": 20}])),
        min=draw(st.integers(0, highest)),
        max=highest,
        tolerance=draw(st.sampled_from([0, 0.1, 0.5])),
        scaleUp={"stabilize": draw(st.sampled_from([0, 30])), **draw(rates)},
        scaleDown={
            "stabilize": draw(st.sampled_from([0, 60])),
            "mode": draw(st.sampled_from(modes)),
            **draw(rates),
        },
    )


@st.composite
def jobs(draw, name="work"):
    workers = Workers(
        unscheduled=draw(st.integers(0, 5)),
        starting=draw(st.integers(0, 5)),
        running_since=(START - 10,) * draw(sizes),
    )
    succeeded = draw(sizes)
    completions = succeeded + draw(st.integers(1, 90))
    job = JobFacts(completions, succeeded, started_at=draw(st.sampled_from([None, START - 100])))
    return job_target(draw(sizes), name=name, workers=workers, job=job)


fleets = st.one_of(st.tuples(jobs()), st.tuples(jobs("a"), jobs("b"), jobs("c")))
runs = st.lists(st.tuples(queues, pauses), min_size=1, max_size=8)


@given(policies(), fleets, runs)
@settings(max_examples=200)
def test_never_above_max_or_the_cap_unless_started_pods_force_it(policy, targets, run):
    loop = Loop(policy, *targets)
    for queue, pause in run:
        loop.step(queue, after=pause)
        for decision in loop.decisions:
            target = decision.target
            forced = min(target.workers.started, target.size) if policy.mode is Mode.DRAIN else 0
            assert 0 <= decision.desired <= max(min(policy.max, target.job.remaining), forced)


@given(policies(modes=["drain"]), fleets, runs, st.none() | sizes)
@settings(max_examples=200)
def test_drain_never_goes_below_the_started_pods(policy, targets, run, pin):
    loop = Loop(policy, *(replace(target, annotations=Annotations(pinned=pin)) for target in targets))
    for queue, pause in run:
        loop.step(queue, after=pause)
        for decision in loop.decisions:
            assert decision.desired >= min(decision.target.workers.started, decision.target.size)


@given(policies(), fleets, runs, pauses, st.booleans())
@settings(max_examples=200)
def test_missing_data_never_lowers_a_goal_or_a_size(policy, targets, run, outage_pause, partial):
    loop = Loop(policy, *targets)
    for queue, pause in run:
        loop.step(queue, after=pause)
    for _ in range(3):
        goals_before = [each.accepted for each in loop.history.targets.values()]
        loop.step(Reading(0, loop.now, loop.now, gap=OUTAGE) if partial else OUTAGE, after=outage_pause)
        for decision, goal in zip(loop.decisions, goals_before, strict=True):
            assert loop.history.targets[decision.target.uid].accepted >= goal
            assert decision.desired >= min(decision.target.size, decision.bounds.ceiling)
            assert Reason.QUERY_FAILED in {condition.reason for condition in decision.conditions}


@given(policies(ratios), fleets, runs, depths)
def test_a_constant_input_settles_without_flapping(policy, targets, run, depth):
    loop = Loop(policy, *(replace(target, job=replace(target.job, started_at=None)) for target in targets))
    for queue, pause in run:
        loop.step(queue, after=pause)
    loop.step(depth, after=61)
    trail = [loop.sizes]
    for _ in range(45):
        loop.step(depth, after=61)
        trail.append(loop.sizes)

    for sizes_of_one in zip(*trail, strict=True):
        assert list(sizes_of_one) in (sorted(sizes_of_one), sorted(sizes_of_one, reverse=True))
    assert trail[-1] == trail[-2]


@given(policies(), fleets, queues)
def test_paused_outranks_everything(policy, targets, queue):
    paused = [replace(target, annotations=Annotations(paused=True, pinned=99)) for target in targets]
    loop = Loop(policy, *paused)
    loop.step(queue)
    assert loop.sizes == [target.size for target in targets]

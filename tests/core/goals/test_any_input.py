"""The goals do arithmetic on whatever a cluster and a Prometheus report."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from autoscaler.core.decide import decide
from autoscaler.core.model.observation import JobFacts, Observation, Target
from autoscaler.core.model.readings import MAX_VALUE, Reading
from autoscaler.core.model.workers import Finish, Workers
from autoscaler.core.plan import History
from autoscaler.policy import parse_policy
from tests.support.deciding import JOB

START = 1e9
POLICIES = [
    parse_policy(
        f"target: {{kind: Job, name: a}}\nqueue: {{depth: a, inFlight: b, throughput: c}}\n"
        f"goal: {{{goal}}}\nworker: {{{hints}}}\nmax: 50"
    )
    for goal in ("maxWait: 5m", "maxWait: 1s, percentile: 100", "finishWithin: 1h", "itemsPerWorker: 2")
    for hints in ("", "itemDuration: 0.001, startup: 0", "itemDuration: 30d, concurrency: 1000, startup: 1h")
]
amounts = st.sampled_from([0, 0, 1e-300, 0.4, 1, 2, 60, 1e6, MAX_VALUE])
seconds = st.sampled_from([0, 0, 0.001, 1, 15, 600, 1e7])
few = st.lists(seconds, max_size=3).map(tuple)
steps = st.tuples(
    seconds | st.just(-5000),
    amounts,
    st.none() | amounts,
    st.none() | amounts,
    st.integers(0, 5),
    few,
    few,
    few,
)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(POLICIES), st.sampled_from([None, 2, 1000, 2**31 - 1]), st.lists(steps, max_size=6))
def test_the_number_is_always_within_bounds_and_the_eta_a_time_to_come(policy, completions, story):
    history, now, size = History(), START, 1
    job = JobFacts(completions, started_at=START)
    for elapsed, depth, busy, throughput, starting, ages, runs, startups in story:
        now += elapsed
        workers = Workers(
            starting=starting,
            running_since=tuple(now - age for age in ages),
            finishes=tuple(Finish(now, now - run) for run in runs) if completions else (),
            runs=runs,
            startups=startups,
        )
        target = Target("u", JOB, "a", size, workers, job)
        observation = Observation(Reading(depth, now, now - 1, busy, throughput), (target,))
        plan = decide(policy, observation, history, now)
        (decision,), history = plan.decisions, plan.history
        size, eta = decision.desired, decision.eta
        assert 0 <= size <= 50
        assert eta is None or now <= eta < math.inf

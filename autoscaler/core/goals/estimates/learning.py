"""What is learned about a queue and its workers while running."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.goals.estimates.division import Part, divide
from autoscaler.core.goals.estimates.durations import Runs, Shape, add_runs, age_groups, fit
from autoscaler.core.goals.estimates.flow import Flow, just_before
from autoscaler.core.goals.estimates.flow_samples import follow
from autoscaler.core.goals.estimates.holders import NO_HOLDERS, Holders, follow_holders
from autoscaler.core.goals.estimates.startup import NO_STARTUP, Startup, follow_startup
from autoscaler.core.goals.estimates.waiting import Wait, follow_waits, without_waits, working_since
from autoscaler.core.model.observation import JobPhase, Observation, counts_completions, is_one_item
from autoscaler.core.model.readings import ASSUMED_SAMPLE_AGE
from autoscaler.policy import Policy

# Running pods say more as they age, even if none finishes.
REFIT_AFTER = 15.0
# A new queue's items are taken to be like the others', on the evidence of so many runs.
BORROWED_RUNS = 3.0


class Learned(Struct, frozen=True, gc=False):
    """The estimates for one queue."""

    item_duration: float | None = None  # Measured, or else the hint.
    startup: Startup = NO_STARTUP
    runs: Runs = Runs()
    shape: Shape | None = None  # Of a pod's run, with its loading.
    fitted_at: float = 0.0
    flow: Flow | None = None
    queue_jobs: int = 0  # The running Jobs that end when the queue is empty, not after so many completions.
    flows: Mapping[str, Flow] | None = None  # Of each of `queues`, by its name.
    holders: Holders = NO_HOLDERS
    waits: tuple[Wait, ...] = ()
    own_pods: frozenset[str] = frozenset()  # Those in a per-pod inFlight that have been the targets' own.


def learn(
    policy: Policy, learned: Learned, observation: Observation, own_pods: frozenset[str], now: float
) -> Learned:
    targets, hint = observation.targets, policy.worker.item_duration
    startup = follow_startup(policy, learned.startup, observation, now)
    loading = startup.loading(policy)
    lengths: list[float] = []
    queue_jobs, one_item, timed = 0, bool(targets), False
    for target in targets:
        exits = is_one_item(policy, target)
        one_item = one_item and exits
        if exits or counts_completions(policy, target):
            lengths += target.workers.runs
            timed = True
        if not counts_completions(policy, target):
            queue_jobs += target.job.phase is JobPhase.RUNNING

    period = learned.flow.period if learned.flow else ASSUMED_SAMPLE_AGE
    waits = follow_waits(learned.waits, observation, period) if one_item else ()
    runs, shape, fitted_at = learned.runs, learned.shape, learned.fitted_at
    if lengths:
        lengths = without_waits(lengths, waits, observation, loading)
        runs = add_runs(runs, lengths, shape, sum(target.workers.running for target in targets))
    # One more run among many changes little.
    news = len(lengths) * 50 > runs.count or now - fitted_at >= REFIT_AFTER
    if timed and (news or shape is None) and (runs.count or hint):
        ages = age_groups(working_since(waits, observation, loading), now)
        shape, fitted_at = fit(runs, ages, hint and hint + loading, shape), now

    flow = learned.flow
    duration = (shape and without_loading(shape.mean, loading)) if one_item else (flow and flow.duration)
    plans = policy.goal.max_wait is not None or queue_jobs > 0
    if plans or not policy.queues:
        flow = follow(policy, flow, observation, duration or hint, startup, one_item=one_item, plans=plans)
    if not one_item:
        duration = _measured(flow, hint) if plans else None
    if not targets:
        duration = learned.item_duration
    learned = replace(
        learned,
        item_duration=duration or hint,
        startup=startup,
        runs=runs,
        shape=shape,
        fitted_at=fitted_at,
        flow=flow,
        queue_jobs=queue_jobs,
        holders=follow_holders(policy, learned.holders, observation, startup),
        waits=waits,
        own_pods=own_pods,
    )
    return _follow_each(policy, learned, observation) if policy.queues else learned


def without_loading(run: float, loading: float) -> float:
    """An item's part of a pod's run. Loading is dated only to within a scrape, and may seem to fill it."""
    return max(run - loading, run / 20)


def _follow_each(policy: Policy, learned: Learned, observation: Observation) -> Learned:
    flows = {
        q.name: learned.flows[q.name] for q in policy.queues if learned.flows and q.name in learned.flows
    }
    for part in divide(policy, observation):
        known, plans = flows.get(part.name), part.policy.goal.max_wait is not None
        duration = learned_of(part, learned).item_duration
        # Even one-item workers are counted by the queue's own gauges: a pod may have served any queue.
        if flow := follow(
            part.policy, known, part.observation, duration, learned.startup, one_item=False, plans=plans
        ):
            flows[part.name] = flow
    return replace(learned, flows=flows)


def borrowing(own: Learned, shared: Learned) -> Learned:
    """The estimates for one of a target's many queues, helped out by those from all of its pods."""
    if not own.runs.count and shared.runs.count:
        own = replace(own, runs=replace(shared.runs, count=min(shared.runs.count, BORROWED_RUNS)), shape=None)
    if own.flow is None and shared.flow is not None:
        own = replace(own, flow=just_before(shared.flow, BORROWED_RUNS))
    load = max(own.startup.load, shared.startup.load, key=lambda seconds: seconds.count)
    return replace(own, startup=replace(own.startup, boot=shared.startup.boot, load=load))


def learned_of(part: Part, learned: Learned) -> Learned:
    """The estimates for one of `queues`. Without a throughput of its own, its items are like the others."""
    flow, hint = (learned.flows or {}).get(part.name), part.policy.worker.item_duration
    measured = _measured(flow, hint) if flow and flow.duration else None
    return replace(learned, flow=flow, item_duration=measured or learned.item_duration)


def _measured(flow: Flow | None, hint: float | None) -> float | None:
    if flow is None or hint is None or flow.finished >= 3:
        return flow.duration if flow else None
    # The hint counts as a few items, and work that outlasts it by far raises it.
    return min((flow.work + 3 * hint) / (flow.finished + 3), max(hint, flow.busy_for))


def startup_time(policy: Policy, learned: Learned) -> float:
    """From a pod's creation until it takes work."""
    return learned.startup.seconds(policy)

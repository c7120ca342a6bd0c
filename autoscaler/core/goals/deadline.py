"""goal.finishWithin, goal.finishBy and the deadline annotation."""

import math

from msgspec import Struct

from autoscaler.core.goals.due import deadline_of, start_of
from autoscaler.core.goals.estimates.learning import Learned, without_loading
from autoscaler.core.goals.forecast import EVEN_ODDS, Work, work_left
from autoscaler.core.goals.goal import Goal
from autoscaler.core.goals.wording import span
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import (
    Finding,
    JobPhase,
    Observation,
    Target,
    counts_completions,
    is_one_item,
)
from autoscaler.core.model.readings import Missing, Reading, whole
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy

# The chance of missing the deadline itself that a plan accepts, and the chance at which it is changed.
PLANNED_RISK = 0.002
TOLERATED_RISK = 0.005
# The part of the margin that bad luck may use up before workers are added.
SPENDABLE_MARGIN = 0.5
# Against that chance it grows to at most this many times the workers that it needs on average.
MOST_INSURANCE = 1.25
# Those chances are this much greater until a few runs show their spread, given a few waves to act on it.
GUESSING = 60
FEW_RUNS = 30
FEW_WAVES = 5
# How far ahead an ETA means something: with the items at hand, and on the guess that they keep arriving.
FORESEEABLE = 90 * 86400.0
FORESEEABLE_ARRIVALS = 86400.0


class Outlook(Struct, frozen=True, gc=False):
    """When a Job should finish and when it is due, by the wall clock."""

    eta: float | None = None
    deadline: float | None = None
    conditions: tuple[Finding, ...] = ()


_NO_OUTLOOK = Outlook()


def deadline_goal(
    policy: Policy,
    learned: Learned,
    observation: Observation,
    target: Target,
    now: Now,
    *,
    current: int,
    ceiling: int,
) -> Goal:
    wall = now.stamp + now.wall_offset
    deadline = deadline_of(policy, target, wall)
    if problem := why_unsupported(policy, target):
        finding = Finding(Reason.GOAL_UNSUPPORTED, problem)
        return Goal(current, finding.reason, problem, conditions=(finding,))
    assert deadline is not None
    left = now.left_until(deadline)
    if left <= 0:
        return Goal(
            ceiling, Reason.DEADLINE_PASSED, "the deadline has passed: as many as allowed", urgent=True
        )
    work = work_left(policy, learned, observation, target, now.stamp)
    queue = observation.queue
    if isinstance(queue, Reading) and not queue.is_whole:
        queue = queue.gap
    if isinstance(queue, Missing) and not counts_completions(policy, target):
        return Goal(current, queue.reason, f"holding: {queue.detail}")
    if work is None:
        message = (
            f"{span(left)} left, and no item has finished: as many as allowed, "
            "unless worker.itemDuration gives a hint"
        )
        return Goal(ceiling, Reason.NO_EVIDENCE, message, urgent=True)

    allowed = max(deadline - start_of(target, wall), left)
    # The first wave will show the spread of run times. If there is time to act on that, a guess need not.
    guessing = learned.runs.count < FEW_RUNS and left > FEW_WAVES * (work.shape.mean + work.overhead)
    workers = _plan(work, current, left, allowed, policy.goal.margin, ceiling, guessing=guessing)
    if not counts_completions(policy, target) and work.running and _first_waves(learned, work, left):
        workers = min(workers, current)
    if workers < current and work.waiting and work.running and policy.budget is None:
        workers = max(workers, _kept(work, min(current, ceiling), left - policy.goal.margin * allowed))
    each = without_loading(work.shape.mean, work.loading)
    start = f" and {span(work.overhead + work.shape.mean - each)} to start" if work.overhead else ""
    takes = work.seconds(workers)
    message = (
        f"{work.waiting + work.running:.0f} items left at {span(each)} each{start}: "
        f"{workers} workers take {'too long' if math.isinf(takes) else span(takes)} of the {span(left)} left"
    )
    return Goal(workers, Reason.DEADLINE, message, urgent=True)


def _plan(
    work: Work, current: int, left: float, allowed: float, margin: float, ceiling: int, *, guessing: bool
) -> int:
    """On average the Job ends `margin` early, and only by bad luck after its deadline."""
    # More workers than items would change nothing.
    most = max(min(ceiling, math.ceil((work.waiting + work.running) / work.concurrency)), 1)
    if not work.waiting:
        return min(most, max(current, 1))

    def needed(relaxed: float) -> int:
        early = margin * allowed * (1 - SPENDABLE_MARGIN * relaxed)
        risk = (PLANNED_RISK + (TOLERATED_RISK - PLANNED_RISK) * relaxed) * (GUESSING if guessing else 1)
        on_average = work.workers_for(left - early, EVEN_ODDS, most, current)
        if work.seconds(on_average, risk) <= left:
            return on_average
        insured = min(max(math.ceil(MOST_INSURANCE * on_average), current), most)
        return max(work.workers_for(left, risk, insured, current), on_average)

    workers = needed(0.0)
    if workers <= current or not work.running:
        return workers
    # Near the end a small delay takes many workers to make up. The margin is there to absorb it.
    return current if needed(1.0) <= current else max(needed(math.sqrt(1 - left / allowed)), current)


def _kept(work: Work, current: int, seconds: float) -> int:
    """The more that items vary, the likelier a lead is to be lost. Keeping it adds nothing to the peak."""
    most = min(current, math.ceil((work.waiting + work.running) / work.concurrency))
    return min(round((1 + work.shape.variance) * work.workers_for(seconds, EVEN_ODDS, most, most)), most)


def _first_waves(learned: Learned, work: Work, left: float) -> bool:
    """A queue's throughput starts low, and workers added on that account may never leave."""
    waves = FEW_WAVES * work.shape.mean
    return learned.flow is not None and learned.flow.busy_for < waves < left / 4


def why_unsupported(policy: Policy, target: Target) -> str:
    """Empty if a deadline can be planned for."""
    if counts_completions(policy, target):
        return ""
    if not policy.all_queues:
        return "nothing says how much work this Job has left; give it completions, or add queue.depth"
    if not is_one_item(policy, target) and (lacking := policy.lacking_for_long_lived()):
        return f"nothing says how fast this Job's workers get through items; add {lacking}"
    return ""


def outlook(
    policy: Policy,
    learned: Learned,
    observation: Observation,
    target: Target,
    now: Now,
    *,
    workers: int,
    ceiling: int,
) -> Outlook:
    """When a Job should finish with `workers`, and whether even `ceiling` would miss its deadline."""
    job, wall = target.job, now.stamp + now.wall_offset
    if job.phase is not JobPhase.RUNNING or job.remaining == 0:
        return _NO_OUTLOOK
    deadline = deadline_of(policy, target, wall)
    if deadline is None and not observation.shows_eta:
        return _NO_OUTLOOK
    work = work_left(policy, learned, observation, target, now.stamp)
    takes = math.inf if work is None else work.seconds(workers)
    eta = wall + takes if work and takes <= _foreseeable(policy, observation, target, work) else None
    if deadline is None:
        return Outlook(eta)
    left = now.left_until(deadline)
    if left <= 0:
        finding = Finding(Reason.DEADLINE_PASSED, "the deadline has passed, and the Job has not finished")
        return Outlook(eta, deadline, (finding,))
    if work is None or takes <= left or (best := work.seconds(max(ceiling, workers))) <= left:
        return Outlook(eta, deadline)
    need = "cannot finish" if math.isinf(best) else f"need {span(best)}"
    advice = (
        "raise max" if work.waiting + work.running > ceiling * work.concurrency else "more would not help"
    )
    if target.annotations.pauses("up"):
        advice = "growth is paused"
    message = f"{span(left)} left, and even {max(ceiling, workers)} workers {need}; {advice}"
    return Outlook(eta, deadline, (Finding(Reason.DEADLINE_AT_RISK, message),))


def _foreseeable(policy: Policy, observation: Observation, target: Target, work: Work) -> float:
    """Completions say how many items a Job may take, and its queue how many there are."""
    queue = whole(observation.queue)
    if not policy.all_queues or not counts_completions(policy, target):
        return FORESEEABLE
    if queue is None:
        return FORESEEABLE_ARRIVALS
    if not queue.depth and (work.waiting or queue.in_flight == 0):
        return -math.inf
    return FORESEEABLE if queue.depth >= work.waiting else FORESEEABLE_ARRIVALS


def parked_with_deadline(target: Target, now: Now) -> Finding | None:
    """For a Job that is to stay without pods."""
    job = target.job
    if job.active_deadline is None or job.phase is not JobPhase.RUNNING or job.remaining == 0:
        return None
    left = now.left_until(start_of(target, now.stamp + now.wall_offset) + job.active_deadline)
    message = (
        f"activeDeadlineSeconds counts on while the Job has no pods, and will fail it in {span(left)}; "
        "raise or remove that field"
    )
    return Finding(Reason.PARKED_WITH_DEADLINE, message)

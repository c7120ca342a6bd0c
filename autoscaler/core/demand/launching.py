"""The stages of a demand that only templates have."""

from collections.abc import Sequence

from msgspec.structs import replace

from autoscaler.core.budget.fairness import Claim, fair_shares
from autoscaler.core.demand.draft import Draft
from autoscaler.core.demand.surplus import cut_surplus
from autoscaler.core.goals.estimates.holders import Holders
from autoscaler.core.goals.wording import span
from autoscaler.core.launch import brake as brakes
from autoscaler.core.launch import takers
from autoscaler.core.model.decision import Stage, Step
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.launching import Brake, LaunchHistory, Template
from autoscaler.core.model.observation import Finding, Observation, Target
from autoscaler.core.model.readings import Missing, Reading, whole
from autoscaler.core.model.reasons import Reason
from autoscaler.policy import Policy


def follow_template(history: TargetHistory, target: Target, template: Template, now: float) -> TargetHistory:
    """Growth is counted as its Jobs appear, so neither a lost reply nor a refusal miscounts it."""
    known = history.launching
    if known is None:
        return replace(history, launching=LaunchHistory(template.revision, target.current))
    if known.revision != template.revision:
        afresh = LaunchHistory(template.revision, known.level, Brake(since=now))
        history = replace(history, launching=afresh)
    return _at_level(history, max(known.level, target.current), now)


def launch_only_for_items(
    policy: Policy, observation: Observation, holders: Holders, drafts: Sequence[Draft]
) -> None:
    queue, live = observation.queue, [draft for draft in drafts if not draft.left_alone]
    if isinstance(queue, Missing):
        for draft in live:
            if draft.workers > draft.target.current:
                message = "no new Jobs while it is unknown whether they would find items"
                draft.add(Stage(Step.SURPLUS, draft.target.current, queue.reason, message))
    if not isinstance(queue, Reading) or not live:
        return
    targets = (*observation.targets, *observation.departed)
    reclaims = takers.is_time_to_reclaim(holders.abandoned_at, queue, observation.targets)
    if reclaims and not any(draft.workers or draft.target.current for draft in drafts):
        # A wait goal sees no item waiting.
        live[0].add_passing(
            Stage(Step.SURPLUS, 1, Reason.ITEMS_ABANDONED, "a worker may reclaim what is in flight")
        )
    if all(draft.workers <= draft.target.current for draft in live):
        return
    useful = max(takers.jobs_with_an_item(policy, queue, targets), reclaims) + policy.spare
    free = max(useful - sum(draft.target.current for draft in drafts), 0)
    claims = [Claim(0, max(min(d.workers, d.bounds.ceiling) - d.target.current, 0)) for d in live]
    for draft, claim, more in zip(live, claims, fair_shares(free, claims), strict=True):
        if more < claim.high:
            draft.add_passing(cut_surplus(draft.workers, draft.target.current + more, holders, queue))


def apply_brake(observation: Observation, draft: Draft, template: Template, now: float) -> None:
    """The last word of a demand: neither `min` nor a pin is worth an endless run of failures."""
    target, known, queue = draft.target, _remembered(draft), whole(observation.queue)
    exits = target.workers.finishes
    brake = brakes.judge(known.brake, queue, exits, target.workers.running_since, now)
    draft.history = replace(draft.history, launching=replace(known, brake=brake))
    if template.to_expire or (exits and exits[-1].at > brake.sampled_at):
        draft.steady = False
    if template.retrying:
        message = f"{template.retrying} Jobs wait to replace a failed pod; backoffLimit 0 would end them"
        draft.conditions.append(Finding(Reason.FAILURE_BACKOFF, message))
    if brakes.is_on(brake) and (draft.workers or brake.depth):
        _hold_back(draft, brake, max(brake.since, template.launched_at), now)
    level = min(known.level, max(draft.workers, target.current))
    draft.history = _at_level(draft.history, level, now)


def _hold_back(draft: Draft, brake: Brake, tried_at: float, now: float) -> None:
    pause, current = brakes.pause(brake), draft.target.current
    if brake.failed:
        reason, cause = Reason.WORKERS_FAILING, "workers fail and the queue does not move; read their logs"
    elif brake.depth:
        reason, cause = Reason.WORKERS_EXITING, "workers exit and leave the items waiting; read their logs"
    else:
        reason = Reason.WORKERS_EXITING
        cause = "workers exit at once, with no item known to wait; min and spare need workers that stay"
    finding = Finding(reason, f"{cause}. The next try comes {span(pause)} after the last")
    if all(each.reason is not reason for each in draft.conditions):
        draft.conditions.append(finding)
    draft.steady = False
    is_due = now >= tried_at + pause
    if is_due and brake.depth is None and not brake.failed:
        return  # The fallback's workers may be doing their work.
    if draft.workers > current + is_due or (draft.workers == current and not current):
        draft.add(Stage(Step.BRAKE, current + is_due, reason, finding.message))


def _remembered(draft: Draft) -> LaunchHistory:
    assert draft.history.launching is not None
    return draft.history.launching


def _at_level(history: TargetHistory, level: int, now: float) -> TargetHistory:
    known = history.launching
    if known is None or level == known.level:
        return history
    changes = (*history.recent_changes(now), (now, level - known.level))
    return replace(history, changes=changes, launching=replace(known, level=level))

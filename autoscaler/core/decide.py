"""The only way to a number: count the workers, find the demand, share the budget, and step toward it."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from autoscaler.core.budget.allocation import within_share
from autoscaler.core.budget.at_risk import weigh_risk
from autoscaler.core.budget.charges import with_pace
from autoscaler.core.budget.ledger import (
    Account,
    Ledger,
    open_accounts,
    reserve,
    share_for_work,
    usable_share,
)
from autoscaler.core.budget.shortfall import report_shortfall
from autoscaler.core.demand.demands import begin, find_demands
from autoscaler.core.demand.gone_pods import without_gone_pods
from autoscaler.core.demand.holds import reason_to_leave_alone
from autoscaler.core.demand.sizing import add_outlook
from autoscaler.core.demand.stuck_pods import set_aside_stuck_pods, start_limit
from autoscaler.core.goals.estimates.holders import sample_is_behind
from autoscaler.core.goals.estimates.learning import Learned, learn
from autoscaler.core.goals.oldest import oldest_item, oldest_of_each
from autoscaler.core.headline import headline
from autoscaler.core.model.actions import Action
from autoscaler.core.model.decision import Decision
from autoscaler.core.model.draft import Draft
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Observation
from autoscaler.core.plan import History, Plan
from autoscaler.core.watchdog import watch_progress
from autoscaler.core.ways.choose import way_of
from autoscaler.core.ways.way import Way
from autoscaler.policy import Policy


def decide(
    policy: Policy, observation: Observation, history: History, at: float, ledger: Ledger | None = None
) -> Plan:
    """For the targets on one queue. `ledger` is the budget that the policy draws on."""
    now = Now(at, observation.wall_offset)
    ways, drafts, began_with = [], [], {}
    for target in observation.targets:
        known = history.targets.get(target.uid)
        way = way_of(policy, observation, target, known.memory if known else None, now)
        hold = reason_to_leave_alone(policy, way.target, way.problem() or observation.hold)
        ways.append(way)
        drafts.append(begin(policy, observation, way.target, way.count(hold), hold, known, now))
        began_with[target.uid] = known or drafts[-1].history

    limit = start_limit(policy, history.learned)
    able = [
        d.target if d.left_alone else set_aside_stuck_pods(d, observation.queue, limit, now) for d in drafts
    ]
    observation = replace(observation, targets=tuple(able))
    observation, own_pods = without_gone_pods(policy, observation, history.learned.own_pods)
    learned = learn(policy, history.learned, observation, own_pods, now.stamp)
    shared = [d for way, d in zip(ways, drafts, strict=True) if not way.find_own_demand(d, learned, decide)]
    find_demands(policy, observation, learned, shared, now)

    due = [(way, draft) for way, draft in zip(ways, drafts, strict=True) if not draft.target.in_flux]
    for way, draft in due:
        way.restrain(draft)
        add_outlook(policy, observation, learned, draft, now)
    accounts = {} if ledger is None else _share_budget(policy, observation, learned, due, ledger, now)

    histories, decisions = dict(history.targets), []
    actions: list[Action] = []
    for way, draft in due:
        uid = draft.target.uid
        if ledger is None or draft.share is not None:
            decisions.append(_step(policy, way, draft, learned, limit, now))
            if not observation.read_only and (asked := way.actions(decisions[-1])):
                actions += asked
                if ledger is not None:
                    accounts[uid] = reserve(accounts.get(uid) or ledger.accounts[uid], asked)
        is_same = draft.history.memory == way.memory
        histories[uid] = draft.history if is_same else replace(draft.history, memory=way.memory)

    # A pass that changed nothing, and in which the time played no part, would only repeat itself.
    is_settled = (
        observation.on_tick
        and not (now.matters or actions or accounts)
        and len(decisions) == len(drafts)
        and all(histories[uid] == before for uid, before in began_with.items())
        and not sample_is_behind(policy, observation, learned.startup)
    )
    wake = _next_wake(policy, decisions, now, is_settled=is_settled)
    return Plan(decisions, actions, wake, History(histories, learned), accounts, is_settled)


def _share_budget(
    policy: Policy,
    observation: Observation,
    learned: Learned,
    due: Sequence[tuple[Way, Draft]],
    ledger: Ledger,
    now: Now,
) -> dict[str, Account]:
    """A draft that is left without a share waits for the budget's next division."""
    charges = []
    for way, draft in due:
        if policy.budget is not None and policy.budget.raised_priority is not None:
            weigh_risk(policy, observation, learned, draft, share_for_work(ledger, draft.target.uid), now)
        charges.append((draft, with_pace(way.charge(draft), policy, learned, draft, now)))
    accounts = open_accounts(policy, ledger, charges, now, observation.controller_lag)
    for draft, charge in charges:
        draft.share = usable_share(accounts.get(draft.target.uid) or ledger.accounts[draft.target.uid])
        if draft.share is not None and draft.share.granted < charge.wanted:
            report_shortfall(policy, observation, learned, draft, draft.share, now)
    return accounts


def _step(policy: Policy, way: Way, draft: Draft, learned: Learned, limit: float, now: Now) -> Decision:
    wanted = draft.workers
    if draft.share is not None and not draft.left_alone:
        draft.add(within_share(policy, draft, draft.share))
    way.step(draft)
    watch_progress(policy, draft, wanted, limit, now)
    reason, message = headline(draft)
    return Decision(
        now.stamp,
        policy,
        draft.queue,
        draft.target,
        way.summary(),
        draft.bounds,
        draft.count.current,
        wanted,
        tuple(draft.stages),
        reason,
        message,
        tuple(draft.conditions),
        draft.left_alone,
        draft.share,
        draft.eta,
        draft.deadline,
        draft.needs,
        now.wall_offset,
        draft.oldest or oldest_item(learned, draft.queue),
        oldest_of_each(learned, draft.queue) if policy.queues else None,
    )


def _next_wake(policy: Policy, decisions: Sequence[Decision], now: Now, *, is_settled: bool) -> float | None:
    wake = now.next_wake
    for decision in decisions:
        if decision.target.pending.lost_at is not None:
            wake = min(wake, decision.target.pending.lost_at)
        if is_settled and decision.eta is not None:  # Pods that overrun it raise no event.
            wake = min(wake, max(decision.eta - now.wall_offset, now.stamp + policy.interval))
    return wake if wake < math.inf else None

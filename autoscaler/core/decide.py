"""The only way to a number: demand, share of a budget, floor, and what to do about it."""

from msgspec.structs import replace

from autoscaler.core.act import actions_for, look_again_at
from autoscaler.core.budget.ledger import Account, Ledger, open_accounts, reserve, usable_share
from autoscaler.core.budget.shortfall import with_share
from autoscaler.core.demand.demands import demands
from autoscaler.core.model.actions import Action
from autoscaler.core.model.observation import Observation
from autoscaler.core.plan import History, Plan, after_asking
from autoscaler.core.settle import settle
from autoscaler.core.shrink.gate import at_the_gate
from autoscaler.policy import Policy


def decide(
    policy: Policy, observation: Observation, history: History, now: float, ledger: Ledger | None = None
) -> Plan:
    """For the targets on one queue. `ledger` is the budget that the policy draws on."""
    observation = _through_gates(policy, observation, history)
    wanted, learned = demands(policy, observation, history.targets, history.learned, now)
    wanted = [demand for demand in wanted if not demand.target.in_flux]
    lag = observation.controller_lag
    accounts: dict[str, Account] = {} if ledger is None else open_accounts(ledger, wanted, now, lag)
    histories, decisions = dict(history.targets), []
    actions: list[Action] = []
    wakes: list[float] = []
    for demand in wanted:
        uid, share = demand.target.uid, None
        if ledger is not None:
            account = accounts.get(uid) or ledger.accounts[uid]
            if account.former is not None:
                wakes.append(account.former.until)
            if (share := usable_share(account)) is None:
                histories[uid] = demand.history
                continue
            demand = with_share(demand, share, learned, observation, now)
        decision = settle(demand, observation, share, now)
        asked = [] if observation.read_only else actions_for(decision, on_tick=observation.on_tick)
        histories[uid] = after_asking(decision.history, asked)
        decisions.append(decision)
        if asked:
            actions += asked
            if ledger is not None:
                accounts[uid] = reserve(account, asked)
    wake = min((*wakes, *(at for decision in decisions for at in look_again_at(decision))), default=None)
    steady = len(decisions) == len(observation.targets) and all(each.steady for each in decisions)
    return Plan(decisions, actions, wake, History(histories, learned), accounts, steady)


def _through_gates(policy: Policy, observation: Observation, history: History) -> Observation:
    if not any(target.gates for target in observation.targets):
        return observation
    known = {uid: each.admission for uid, each in history.targets.items()}
    targets = tuple(at_the_gate(policy, target, known.get(target.uid)) for target in observation.targets)
    return replace(observation, targets=targets)

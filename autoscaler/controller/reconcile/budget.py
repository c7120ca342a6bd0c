"""Keeps each budget's accounts, and picks the moments at which a pass divides it."""

from collections.abc import Callable, Mapping
from typing import Protocol

from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.reconcile.departed_pods import DepartedPods
from autoscaler.controller.runtime.services import Services
from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.budget.charges import request_before_demand
from autoscaler.core.budget.ledger import Account, Ledger
from autoscaler.telemetry.reports import BudgetReport

# Demands of one tick arrive moments apart, and the first to arrive must not take all that is free.
GATHER = 0.1
LONGEST_GATHER = 2.0
_UNREAD_PATIENCE = 60.0
_LOOK_AGAIN = 0.5  # While holdings are unknown, departed pods remain, or no queue can be decided.


class Claimant(Protocol):
    """The reconciler of a queue whose targets draw on the budget."""

    @property
    def cost(self) -> float: ...

    def can_decide(self) -> bool: ...

    def enqueue(self, *, urgent: bool) -> None: ...


class Budget:
    """One budget's members and accounts. The shares in them come from `core.decide`."""

    def __init__(self, services: Services, name: str) -> None:
        self.name = name
        self._services = services
        self._members: dict[str, tuple[Workload, Claimant]] = {}
        self._accounts: dict[str, Account] = {}
        self._policies: set[Callable[[], bool]] = set()
        self._departed: list[DepartedPods] = []
        self._timer = services.timer(self._ask_for_division)
        self._gathering_since: float | None = None
        self.is_due = False
        self._spent = 0.0

    def report(self) -> BudgetReport:
        requests = [*(account.request for account in self._accounts.values()), *self._unaccounted()]
        used = sum(request.held * request.cost for request in requests)
        return BudgetReport(self.name, self._limit(), used, sum(each.wanted * each.cost for each in requests))

    def add_policy(self, holdings_are_known: Callable[[], bool]) -> None:
        self._policies.add(holdings_are_known)
        self.changed()

    def remove_policy(self, holdings_are_known: Callable[[], bool]) -> None:
        self._policies.discard(holdings_are_known)

    def join(self, workload: Workload, claimant: Claimant) -> None:
        """Joining again starts its account afresh."""
        self._members[workload.ref.uid] = (workload, claimant)
        self._accounts.pop(workload.ref.uid, None)
        self.changed()

    def leave(self, workload: Workload, *, leaves_pods: bool) -> None:
        _, claimant = self._members.pop(workload.ref.uid)
        self._accounts.pop(workload.ref.uid, None)
        if leaves_pods and workload.pod_cache and workload.pods and workload.pods.living:
            now = self._services.clock.now()
            self._departed.append(DepartedPods(workload.pod_cache, workload.pods, claimant.cost, now))
        self.changed()

    def ledger(self) -> Ledger:
        if not self.is_due:
            return Ledger(self._limit(), self._accounts, divide=False)
        return Ledger(self._limit(), self._accounts, True, self._unaccounted(), self._holdings_are_known())

    def enter(self, ledger: Ledger, accounts: Mapping[str, Account], by: Claimant, began: float) -> None:
        """Take in what a pass made of `ledger`."""
        self._accounts.update(accounts)
        if ledger.divide:
            now = self._services.clock.now()
            self.is_due, self._gathering_since, self._spent = False, None, now - began
            self._timer.cancel()
            for claimant in {self._members[uid][1] for uid in accounts} - {by}:
                claimant.enqueue(urgent=True)
            if self._departed or not ledger.holdings_known:
                self._timer.set(now + max(_LOOK_AGAIN, 10 * self._spent))
        if any(account.is_stale for account in accounts.values()):
            self.changed()

    def changed(self) -> None:
        if self._gathering_since is None:
            self._gathering_since = self._services.clock.now()
            # A budget of thousands takes a while to divide, and is given a tenth of the core at most.
            self._timer.set(self._gathering_since + max(GATHER, 10 * self._spent))

    def _ask_for_division(self) -> None:
        services, now = self._services, self._services.clock.now()
        if self._departed:
            charged = {
                uid for workload, _ in self._members.values() if workload.pods for uid in workload.pods.living
            }
            self._departed = [pods for pods in self._departed if pods.recount(charged, now)]
        if not services.role.active or not self._members:
            self._gathering_since = None
            if self._departed:
                self._timer.set(now + _LOOK_AGAIN)
            return
        self._gathering_since = now if self._gathering_since is None else self._gathering_since
        busy = any(services.work.is_busy_in(each.ref.namespace) for each, _ in self._members.values())
        arriving = busy or len(self._accounts) < len(self._members) or not self._holdings_are_known()
        if arriving and now - self._gathering_since < LONGEST_GATHER:
            self._timer.set(now + GATHER / 2)
            return
        self.is_due = True
        self._timer.set(now + _LOOK_AGAIN)
        if claimant := next((each for _, each in self._members.values() if each.can_decide()), None):
            claimant.enqueue(urgent=True)

    def _limit(self) -> float:
        config = self._services.reloader.config.budgets.get(self.name)
        return 0.0 if config is None else config.limit

    def _holdings_are_known(self) -> bool:
        return all(are_known() for are_known in self._policies) and not self._may_have_unread_policies()

    def _may_have_unread_policies(self) -> bool:
        """Just after a takeover, a policy that is yet to be read may already hold units."""
        services = self._services
        config, since = services.reloader.config.budgets.get(self.name), services.role.took_over_at
        if config is None or since is None or services.clock.now() - since > _UNREAD_PATIENCE:
            return False
        return any(config.grant(namespace) is not None for namespace in services.work.held)

    def _unaccounted(self) -> list[BudgetRequest]:
        undecided = (member for uid, member in self._members.items() if uid not in self._accounts)
        return [
            *(
                request_before_demand(
                    each.size or 0, each.job, len(each.pods.admitted()) if each.pods else 0, by.cost
                )
                for each, by in undecided
            ),
            *(pods.request for pods in self._departed),
        ]


class Budgets:
    """The budgets that the config or a policy has named."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._by_name: dict[str, Budget] = {}

    def named(self, name: str) -> Budget:
        if name not in self._by_name:
            self._by_name[name] = Budget(self._services, name)
        return self._by_name[name]

    def configured(self) -> list[Budget]:
        return [self.named(name) for name in sorted(self._services.reloader.config.budgets)]

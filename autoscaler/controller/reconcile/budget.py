"""Keeps each budget's accounts, and picks the moments at which a pass divides it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.reconcile.departed_pods import DepartedPods
from autoscaler.controller.runtime.services import Services
from autoscaler.core.budget.allocation import LAST, BudgetRequest, units_used
from autoscaler.core.budget.charges import holding, places_before_demand
from autoscaler.core.budget.ledger import Account, Ledger
from autoscaler.core.budget.terms import Terms
from autoscaler.core.shrink.drain.job_controller import BATCH_PERIOD
from autoscaler.policy import BudgetConfig
from autoscaler.telemetry.reports import BudgetReport

# Demands of one tick arrive moments apart, and the first to arrive must not take all that is free.
GATHER = 0.1
LONGEST_GATHER = 2.0
_LOOK_AGAIN = 0.5  # While holdings are unknown, departed pods remain, or no queue can be decided.
_SHOWN_PROBLEMS = 20


class Doubt(NamedTuple):
    """Why what a namespace holds is not known as it should be."""

    namespace: str
    cause: str
    unseen: bool = True  # It may hold more than it is charged for.
    lasting: bool = True  # Otherwise it is worth a moment's wait.


class Claimant(Protocol):
    """The reconciler of a queue whose targets draw on the budget."""

    def can_decide(self) -> bool: ...

    def enqueue(self, *, urgent: bool) -> None: ...


class _Member(NamedTuple):
    """A target that draws on the budget."""

    workload: Workload
    claimant: Claimant
    terms: Terms

    @property
    def is_charged(self) -> bool:
        return self.terms.charges(ever_resized=self.workload.ever_resized)

    def places(self) -> int:
        workload = self.workload
        pods = len(workload.pods.admitted()) if workload.pods and workload.pods_are_known else None
        return places_before_demand(workload.size or 0, workload.job, pods)

    def doubt(self) -> Doubt | None:
        workload, ref = self.workload, self.workload.ref
        if (workload.size is not None and self.terms.priority > LAST) or not self.is_charged:
            return None
        name = f"{ref.resource.kind} {ref.namespace}/{ref.name}"
        if not workload.size_is_known and workload.size is None:
            return Doubt(ref.namespace, f"the size of {name} has not been read yet", lasting=False)
        if workload.size is None:
            return Doubt(ref.namespace, f"{name} is not charged, as its size cannot be read", unseen=False)
        cause = f"{name} keeps what it holds, as its policy is invalid"
        return Doubt(ref.namespace, cause, unseen=False) if self.places() else None


class Budget:
    """One budget's members and accounts. The shares in them come from `core.decide`."""

    def __init__(self, services: Services, name: str, unread: Callable[[], Iterable[Doubt]]) -> None:
        """`unread` gives the namespaces whose policies are not known, which may draw on any budget."""
        self.name = name
        self._services = services
        self._unread = unread
        self._members: dict[str, _Member] = {}
        self._accounts: dict[str, Account] = {}
        self._policies: dict[Callable[[], Doubt | None], None] = {}
        self._departed: dict[str, tuple[DepartedPods, Account | None]] = {}
        self._timer = services.timer(self._ask_for_division)
        self._gathering_since: float | None = None
        self.is_due = False
        self._spent = 0.0

    def report(self) -> BudgetReport:
        shown = self._services.settings.dry_run  # Then every target is a dry run.
        requests = [each.request for each in self._accounts.values() if shown or not each.request.dry_run]
        requests += self._unaccounted()
        limits, problems = self._limits(requests), [doubt.cause for doubt in self._doubts()]
        held = dict.fromkeys(limits, 0.0)
        for request in requests:
            if request.namespace in held:
                held[request.namespace] += request.held * request.cost
        problems += [
            f"namespace {name} holds {units:g}, and is charged its limit of {limits[name]:g}"
            for name, units in held.items()
            if round(units, 6) > limits[name]
        ]
        wanted = sum(each.wanted * each.cost for each in requests)
        shown_problems = tuple(sorted(set(problems))[:_SHOWN_PROBLEMS])
        return BudgetReport(self.name, self._limit(), units_used(requests, limits), wanted, shown_problems)

    def add_policy(self, doubt: Callable[[], Doubt | None]) -> None:
        self._policies[doubt] = None
        self.changed()

    def remove_policy(self, doubt: Callable[[], Doubt | None]) -> None:
        self._policies.pop(doubt, None)

    def join(self, workload: Workload, claimant: Claimant, terms: Terms) -> None:
        """Joining again starts its account afresh, but one that has only just left takes its own up again."""
        uid = workload.ref.uid
        member = self._members[uid] = _Member(workload, claimant, terms)
        self._accounts.pop(uid, None)
        if member.is_charged and uid in self._departed:
            pods, account = self._departed.pop(uid)
            pods.close()
            if account is not None:  # It may have a write on its way.
                request = holding(terms, account.request.places, account.request.terminating)
                self._accounts[uid] = replace(account, request=request, share=None, shared_for=None)
        self.changed()

    def leave(self, workload: Workload) -> None:
        uid, services = workload.ref.uid, self._services
        member, account = self._members.pop(uid), self._accounts.pop(uid, None)
        size = max(member.places(), account.request.places if account else 0)
        if member.is_charged and (size or (workload.pods and workload.pods.living)):
            pods = DepartedPods(workload, member.terms, size, services.clock.now(), self._lag())
            if uid in self._departed:
                self._departed[uid][0].close()
            self._departed[uid] = (pods, account)
        self.changed()

    def ledger(self, terms: Terms | None) -> Ledger:
        if not self.is_due:
            return Ledger(self._limit(), self._accounts, False, terms)
        unaccounted, doubts = self._unaccounted(), self._doubts()
        unseen = {doubt.namespace for doubt in doubts if doubt.unseen}
        limits = self._limits(unaccounted, unseen)
        # What stops all growth comes first.
        first = min(doubts, key=lambda d: (not d.unseen, d.namespace in limits, d.cause), default=None)
        cause = "" if first is None else first.cause
        return Ledger(self._limit(), self._accounts, True, terms, unaccounted, limits, unseen, cause)

    def enter(self, ledger: Ledger, accounts: Mapping[str, Account], by: Claimant, began: float) -> None:
        """Take in what a pass made of `ledger`."""
        self._accounts.update(accounts)
        if ledger.divide:
            now = self._services.clock.now()
            self.is_due, self._gathering_since, self._spent = False, None, now - began
            self._timer.cancel()
            for claimant in {self._members[uid].claimant for uid in accounts} - {by}:
                claimant.enqueue(urgent=True)
            if self._departed or ledger.unseen:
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
        self._recount_departed(now)
        took_over_at = services.role.took_over_at
        if not services.role.active or took_over_at is None or not self._members:
            self._gathering_since = None
            if self._departed:
                self._timer.set(now + _LOOK_AGAIN)
            return
        self._gathering_since = now if self._gathering_since is None else self._gathering_since
        # The last leader's last writes may still be bringing pods.
        if now < (settled_at := took_over_at + BATCH_PERIOD + self._lag()):
            self._timer.set(settled_at)
            return
        if now - self._gathering_since < LONGEST_GATHER and self._demands_are_arriving():
            self._timer.set(now + GATHER / 2)
            return
        self.is_due = True
        self._timer.set(now + _LOOK_AGAIN)
        claimants = (member.claimant for member in self._members.values())
        if claimant := next((each for each in claimants if each.can_decide()), None):
            claimant.enqueue(urgent=True)

    def _demands_are_arriving(self) -> bool:
        namespaces = {member.terms.namespace for member in self._members.values()}
        if any(map(self._services.work.is_busy_in, namespaces)):
            return True
        doubts = self._doubts()
        stuck = {doubt.namespace for doubt in doubts if doubt.lasting and doubt.unseen}
        awaited = (member.terms.namespace not in stuck for _, member in self._undecided())
        return any(not doubt.lasting for doubt in doubts) or any(awaited)

    def _recount_departed(self, now: float) -> None:
        if not self._departed:
            return
        sets = (member.workload.pods for member in self._members.values() if member.is_charged)
        charged = {uid for pods in sets if pods for uid in pods.living}
        for uid, (pods, _) in list(self._departed.items()):
            if not pods.recount(charged, now, self._lag()):
                self._departed.pop(uid)[0].close()

    def _lag(self) -> float:
        return self._services.lag.estimate.seconds

    def _config(self) -> BudgetConfig | None:
        return self._services.reloader.config.budgets.get(self.name)

    def _limit(self) -> float:
        return 0.0 if (config := self._config()) is None else config.limit

    def _limits(self, requests: Iterable[BudgetRequest], others: Iterable[str] = ()) -> dict[str, float]:
        config = self._config()
        if config is None or all(grant.limit is None for grant in config.namespaces.values()):
            return {}
        names = {
            *others,
            *(r.namespace for r in requests),
            *(m.terms.namespace for m in self._members.values()),
        }
        grants = ((name, config.grant(name)) for name in names)
        return {name: grant.limit for name, grant in grants if grant is not None and grant.limit is not None}

    def _doubts(self) -> list[Doubt]:
        config = self._config()
        doubts = [each for each in self._unread() if config is not None and config.grant(each.namespace)]
        doubts += filter(None, (doubt() for doubt in self._policies))
        return [*doubts, *filter(None, (member.doubt() for member in self._members.values()))]

    def _undecided(self) -> Iterator[tuple[str, _Member]]:
        if len(self._accounts) < len(self._members):
            yield from (
                (uid, m) for uid, m in self._members.items() if uid not in self._accounts and m.is_charged
            )

    def _unaccounted(self) -> list[BudgetRequest]:
        return [
            *(holding(member.terms, member.places()) for _, member in self._undecided()),
            *(pods.request for pods, _ in self._departed.values()),
        ]


class Budgets:
    """The budgets that the config or a policy has named."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._by_name: dict[str, Budget] = {}
        self.unread: Callable[[], Iterable[Doubt]] = tuple  # Set by whoever reads the policies.

    def named(self, name: str) -> Budget:
        if name not in self._by_name:
            self._by_name[name] = Budget(self._services, name, lambda: self.unread())
        return self._by_name[name]

    def configured(self) -> list[Budget]:
        return [self.named(name) for name in sorted(self._services.reloader.config.budgets)]

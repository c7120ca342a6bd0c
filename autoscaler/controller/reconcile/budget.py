"""Keeps each budget's accounts, and picks the moments at which a pass divides it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from autoscaler.controller.kinds.adapter import Workload
from autoscaler.controller.reconcile.departed_pods import DepartedPods
from autoscaler.controller.runtime.services import Services
from autoscaler.core.budget import division
from autoscaler.core.budget.allocation import LAST, BudgetRequest, units_used
from autoscaler.core.budget.charges import holding, places_before_demand
from autoscaler.core.budget.ledger import Account, Ledger
from autoscaler.core.budget.problems import BudgetProblem, is_worth_waiting, size_unknown
from autoscaler.core.budget.terms import Terms
from autoscaler.policy import BudgetConfig
from autoscaler.telemetry.reports import BudgetReport

# Demands of one tick arrive moments apart, and the first to arrive must not take all that is free.
GATHER = 0.1
LONGEST_GATHER = 2.0
_LOOK_AGAIN = 0.5  # While holdings are unknown, departed pods remain, or no queue can be decided.
_LOOK_AT_TURNS = 5.0
_SHOWN_PROBLEMS = 20
_REMOVED = BudgetConfig.model_construct(limit=0.0, namespaces={})

PolicyProblem = Callable[[Terms], BudgetProblem | None]


def places_seen(workload: Workload) -> int:
    pods = len(workload.pods.admitted()) if workload.pods and workload.pods_are_known else None
    return places_before_demand(workload.size or 0, workload.job, pods, fills_itself=not workload.gated)


def _is_news(old: Account | None, new: Account) -> bool:
    """Whether its target might now decide otherwise."""
    return old is None or old.is_stale or old.share != new.share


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

    def problem(self) -> BudgetProblem | None:
        workload, ref = self.workload, self.workload.ref
        if (workload.size is not None and self.terms.priority > LAST) or not self.is_charged:
            return None
        name = f"{ref.resource.kind} {ref.namespace}/{ref.name}"
        if workload.size is None:
            return size_unknown(self.terms, name, has_failed=workload.size_is_known)
        cause = f"{name} keeps what it holds, as its policy is invalid"
        return BudgetProblem(ref.namespace, cause, unseen=False) if places_seen(workload) else None


class Budget:
    """One budget's members and accounts. The shares in them come from `core.decide`."""

    def __init__(self, services: Services, name: str, unread: Callable[[], Iterable[BudgetProblem]]) -> None:
        """`unread` gives the namespaces whose policies are not known, which may draw on any budget."""
        self.name = name
        self._services = services
        self._unread = unread
        self._members: dict[str, _Member] = {}
        self._accounts: dict[str, Account] = {}
        self._policies: dict[PolicyProblem, Terms] = {}
        self._departed: dict[str, tuple[DepartedPods, Account | None]] = {}
        self._timer = services.timer(self._ask_for_division)
        self._gathering_since: float | None = None
        self.is_due = False
        self._spent = 0.0

    def report(self) -> BudgetReport:
        shown = self._services.settings.dry_run  # Then every target is a dry run.
        requests = [each.request for each in self._accounts.values() if shown or not each.request.dry_run]
        config, problems = self._config(), self._problems()
        requests += self._unaccounted(problems)
        limits = division.namespace_limits(config, {each.namespace for each in requests})
        causes = {*(problem.cause for problem in problems), *division.past_their_limits(requests, limits)}
        wanted = sum(each.wanted * each.cost for each in requests)
        shown_causes = tuple(sorted(causes)[:_SHOWN_PROBLEMS])
        return BudgetReport(self.name, config.limit, units_used(requests, limits), wanted, shown_causes)

    def add_policy(self, problem: PolicyProblem, terms: Terms) -> None:
        self._policies[problem] = terms
        self.changed()

    def remove_policy(self, problem: PolicyProblem) -> None:
        self._policies.pop(problem, None)

    def places_of(self, workload: Workload) -> int:
        account = self._accounts.get(workload.ref.uid)
        return max(places_seen(workload), account.request.places if account else 0)

    def join(self, workload: Workload, claimant: Claimant, terms: Terms) -> None:
        """Joining again starts its account afresh, but one that has only just left takes its own up again."""
        uid = workload.ref.uid
        member = self._members[uid] = _Member(workload, claimant, terms)
        self._accounts.pop(uid, None)
        if member.is_charged and uid in self._departed:
            pods, account = self._departed.pop(uid)
            pods.close()
            if account is not None:
                self._accounts[uid] = division.reopened(account, terms)
        self.changed()

    def leave(self, workload: Workload) -> None:
        uid, size, services = workload.ref.uid, self.places_of(workload), self._services
        member, account = self._members.pop(uid), self._accounts.pop(uid, None)
        if member.is_charged and (size or (workload.pods and workload.pods.living)):
            pods = DepartedPods(
                workload, member.terms, size, services.clock.now(), self._lag(member.terms.namespace)
            )
            if uid in self._departed:
                self._departed[uid][0].close()
            self._departed[uid] = (pods, account)
        self.changed()

    def ledger(self, terms: Terms | None) -> Ledger:
        if not self.is_due:
            return Ledger(self._config().limit, self._accounts, False, terms)
        problems = self._problems()
        return division.ledger_to_divide(
            self._config(), self._accounts, terms, self._unaccounted(problems), problems, self._namespaces()
        )

    def enter(self, ledger: Ledger, accounts: Mapping[str, Account], by: Claimant, began: float) -> None:
        """Take in what a pass made of `ledger`."""
        moved = [uid for uid, account in accounts.items() if _is_news(self._accounts.get(uid), account)]
        self._accounts.update(accounts)
        if ledger.divide:
            now = self._services.clock.now()
            self.is_due, self._gathering_since, self._spent = False, None, now - began
            self._timer.cancel()
            for claimant in {self._members[uid].claimant for uid in moved} - {by}:
                claimant.enqueue(urgent=True)
            if ledger.unaccounted or ledger.unseen:
                self._timer.set(now + max(_LOOK_AGAIN, 10 * self._spent))
            elif any(account.service for account in self._accounts.values()):
                self._timer.set(now + max(_LOOK_AT_TURNS, 10 * self._spent))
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
        if now < (
            settled_at := division.first_division_at(took_over_at, max(map(self._lag, self._namespaces())))
        ):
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
        if any(map(self._services.work.is_busy_in, self._namespaces())):
            return True
        return is_worth_waiting(self._problems(), {member.terms.namespace for member in self._undecided()})

    def _recount_departed(self, now: float) -> None:
        if not self._departed:
            return
        sets = (member.workload.pods for member in self._members.values() if member.is_charged)
        charged = {uid for pods in sets if pods for uid in pods.living}
        for uid, (pods, _) in list(self._departed.items()):
            if not pods.recount(charged, now, self._lag(pods.request.namespace)):
                self._departed.pop(uid)[0].close()

    def _lag(self, namespace: str) -> float:
        return self._services.lag_in(namespace)

    def _config(self) -> BudgetConfig:
        return self._services.reloader.config.budgets.get(self.name, _REMOVED)

    def _namespaces(self) -> set[str]:
        return {member.terms.namespace for member in self._members.values()}

    def _problems(self) -> list[BudgetProblem]:
        return [
            *(each for each in self._unread() if self._config().grant(each.namespace)),
            *filter(None, (problem(terms) for problem, terms in self._policies.items())),
            *filter(None, (member.problem() for member in self._members.values())),
        ]

    def _undecided(self) -> Iterator[_Member]:
        if len(self._accounts) < len(self._members):
            yield from (m for uid, m in self._members.items() if uid not in self._accounts and m.is_charged)

    def _unaccounted(self, problems: Iterable[BudgetProblem]) -> list[BudgetRequest]:
        return [
            *(problem.charge for problem in problems if problem.charge is not None),
            *(holding(member.terms, places_seen(member.workload)) for member in self._undecided()),
            *(pods.request for pods, _ in self._departed.values()),
        ]


class Budgets:
    """The budgets that the config or a policy has named."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._by_name: dict[str, Budget] = {}
        self.unread: Callable[[], Iterable[BudgetProblem]] = tuple  # Set by whoever reads the policies.

    def named(self, name: str) -> Budget:
        if name not in self._by_name:
            self._by_name[name] = Budget(self._services, name, lambda: self.unread())
        return self._by_name[name]

    def configured(self) -> list[Budget]:
        return [self.named(name) for name in sorted(self._services.reloader.config.budgets)]

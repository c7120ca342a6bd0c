"""What keeps a budget from knowing what a namespace holds, and what is charged or awaited meanwhile."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from autoscaler.core.budget.allocation import BudgetRequest
from autoscaler.core.budget.charges import holding
from autoscaler.core.budget.terms import Terms

# What never answers is one tenant's trouble, and must not freeze a budget for good.
PATIENCE = 60.0


class BudgetProblem(NamedTuple):
    """Why what a namespace holds is not known as it should be."""

    namespace: str
    cause: str
    unseen: bool = True  # It may hold more than it is charged for.
    lasting: bool = True  # Otherwise it is worth a moment's wait.
    charge: BudgetRequest | None = None  # For workers that no target of the budget accounts for.


def watches_down(terms: Terms, policy: str, seconds: float, *, is_batch: bool, seen: bool) -> BudgetProblem:
    """Targets that we have never `seen` are given up on in time, unless they are Jobs with a good claim."""
    lasting = seconds >= PATIENCE
    given_up = lasting and not seen and (terms.refused or not is_batch)
    return BudgetProblem(terms.namespace, f"the watches of policy {policy} are not up", not given_up, lasting)


def watches_forbidden(
    terms: Terms, policy: str, error: str, *, is_batch: bool, seen: bool, all_of_them: bool
) -> BudgetProblem | None:
    if terms.refused:
        return None
    # If we may see the rest of its namespace, this kind was never ours to scale.
    never_ours = not is_batch and not all_of_them
    cause = f"the targets of policy {policy} cannot be watched: {error}"
    return BudgetProblem(terms.namespace, cause, unseen=not (seen or never_ours))


def presumed_workers(
    terms: Terms, policy: str, *, in_other_budget: int, unheld: int, held: int
) -> BudgetProblem | None:
    """A policy is charged for each worker that may be its own, to each budget that may be its own.

    `held` are charged to this budget as its targets, and `unheld` belong to no policy's targets.
    """
    workers = in_other_budget + (0 if terms.refused else unheld)
    if not workers and not (held and terms.presumed):
        return None
    unknown = " and ".join(["target"] * bool(unheld) + ["budget"] * terms.presumed)
    cause = (
        f"policy {policy} is charged {terms.cost:g} for each of {workers + held} workers "
        f"because of its unknown {unknown}"
    )
    return BudgetProblem(terms.namespace, cause, unseen=False, charge=holding(terms, workers))


def policies_unread(namespaces: Collection[str], since_takeover: float) -> list[BudgetProblem]:
    """Only to a new leader may they hold units that it has not heard of."""
    return [
        BudgetProblem(name, f"the policies of namespace {name} are being read", lasting=False)
        for name in namespaces
        if since_takeover <= PATIENCE
    ]


def size_unknown(terms: Terms, target: str, *, has_failed: bool) -> BudgetProblem:
    if has_failed:
        cause = f"{target} is not charged, as its size cannot be read"
        return BudgetProblem(terms.namespace, cause, unseen=False)
    return BudgetProblem(terms.namespace, f"the size of {target} has not been read yet", lasting=False)


def is_worth_waiting(problems: Sequence[BudgetProblem], undecided_in: Collection[str]) -> bool:
    """Whether a division would soon know more. `undecided_in` are namespaces with targets yet to ask."""
    stuck = {problem.namespace for problem in problems if problem.lasting and problem.unseen}
    return any(not problem.lasting for problem in problems) or any(each not in stuck for each in undecided_in)

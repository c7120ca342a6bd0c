"""What a budget charges and waits for, when it does not know all that it should."""

import pytest
import yaml

from autoscaler.core.budget.allocation import LAST, BudgetRequest
from autoscaler.core.budget.departure import depart, recounted
from autoscaler.core.budget.division import first_division_at, ledger_to_divide, past_their_limits
from autoscaler.core.budget.problems import (
    BudgetProblem,
    is_worth_waiting,
    policies_unread,
    presumed_workers,
    size_unknown,
    watches_down,
    watches_forbidden,
)
from autoscaler.core.budget.terms import Terms, terms_of
from autoscaler.policy import BudgetClaim, Policy, parse_config
from autoscaler.policy.readable_parts import UNREADABLE_CLAIM

GOOD, REFUSED = Terms("gpus", "a", cost=2), Terms("gpus", "a", refused=True)
BUDGETS = {
    "gpus": {"limit": 10, "namespaces": {"a": {}, "b": {"limit": 3}, "zero": {"limit": 0}}},
    "links": {"limit": 50, "namespaces": ["b"]},
}
CONFIG = parse_config(yaml.safe_dump({"budgets": BUDGETS}))


def terms(claim, namespace, former=None, broken=False):
    return terms_of(Policy.model_construct(budget=claim), namespace, CONFIG, former, broken=broken)


@pytest.mark.parametrize(
    ("claim", "namespace", "costs"),
    [
        (BudgetClaim(name="gpus", cost=2), "b", {"gpus": 2}),
        (BudgetClaim(name="gpus", cost=40), "a", {"gpus": 10}),
        (BudgetClaim(name="gpu", cost=2), "a", {"gpus": 2}),
        (BudgetClaim(name="gpu", cost=2), "b", {"gpus": 3, "links": 50}),
        (UNREADABLE_CLAIM, "a", {"gpus": 10}),
        (UNREADABLE_CLAIM, "zero", {"gpus": 10}),
        (UNREADABLE_CLAIM, "outsider", {}),
        (BudgetClaim(name="links"), "a", {}),
    ],
)
def test_a_broken_claim_is_charged_last_and_only_where_its_namespace_may_draw(claim, namespace, costs):
    charged = terms(claim, namespace, broken=True)
    assert {each.budget: each.cost for each in charged} == costs
    assert all(each.priority == LAST for each in charged)


def test_what_a_namespace_was_given_stays_charged_when_it_is_taken_off_the_list():
    claim, former = BudgetClaim(name="links", cost=2), Terms("links", "a", cost=2)
    assert terms(claim, "a", former) == [Terms("links", "a", cost=2, priority=LAST)]
    assert terms(claim, "a", former, broken=True) == []


@pytest.mark.parametrize(
    ("claim", "seconds", "is_batch", "seen", "unseen"),
    [
        (GOOD, 59, False, False, True),
        (GOOD, 60, False, False, False),
        (GOOD, 600, False, True, True),
        (GOOD, 600, True, False, True),
        (REFUSED, 60, True, False, False),
    ],
)
def test_an_outage_is_given_up_on_only_if_nothing_can_have_been_granted(
    claim, seconds, is_batch, seen, unseen
):
    problem = watches_down(claim, "a/p", seconds, is_batch=is_batch, seen=seen)
    assert (problem.unseen, problem.lasting) == (unseen, seconds >= 60)


@pytest.mark.parametrize(
    ("is_batch", "seen", "all_of_them", "unseen"),
    [
        (True, False, False, True),
        (True, True, True, False),
        (False, False, False, False),
        (False, False, True, True),
    ],
)
def test_a_refused_watch_hides_a_namespace_unless_it_was_seen_or_never_ours(
    is_batch, seen, all_of_them, unseen
):
    facts = {"is_batch": is_batch, "seen": seen, "all_of_them": all_of_them}
    assert watches_forbidden(GOOD, "a/p", "403", **facts).unseen == unseen
    assert watches_forbidden(REFUSED, "a/p", "403", **facts) is None


def test_presumed_workers_are_charged_once_and_never_to_a_refused_claim():
    charge = presumed_workers(GOOD, "a/p", in_other_budget=1, unheld=2, held=4).charge
    assert (charge.held, charge.cost, charge.priority) == (3, 2, LAST)
    assert presumed_workers(GOOD, "a/p", in_other_budget=0, unheld=0, held=4) is None
    assert presumed_workers(REFUSED, "a/p", in_other_budget=0, unheld=2, held=0) is None


def test_a_division_waits_only_for_what_will_soon_be_known():
    assert first_division_at(100, lag=0.5) == 101.5
    assert is_worth_waiting(policies_unread(["a"], 60), [])
    assert not is_worth_waiting(policies_unread(["a"], 61), [])
    assert is_worth_waiting([size_unknown(GOOD, "x", has_failed=False)], [])
    assert not is_worth_waiting([size_unknown(GOOD, "x", has_failed=True)], [])
    assert is_worth_waiting([BudgetProblem("a", "down")], ["b"])
    assert not is_worth_waiting([BudgetProblem("a", "down")], ["a"])


def test_those_who_go_short_are_told_what_stops_all_growth():
    problems = [BudgetProblem("a", "1", unseen=False), BudgetProblem("b", "2"), BudgetProblem("a", "3")]
    ledger = ledger_to_divide(CONFIG.budgets["gpus"], {}, None, [], problems, [])
    assert (ledger.cause, ledger.unseen, ledger.limits) == ("3", {"a", "b"}, {"b": 3})


def test_a_namespace_past_its_limit_is_named():
    requests = [BudgetRequest(0, 2, cost=2, namespace=name) for name in "ab"]
    assert past_their_limits(requests, {"a": 4, "b": 3}) == [
        "namespace b holds 4, and is charged its limit of 3"
    ]


@pytest.mark.parametrize(
    ("lives_on", "seconds", "workers"), [(False, 4, 5), (False, 6, 2), (True, 29, 5), (True, 30, 1)]
)
def test_a_departed_target_is_charged_its_size_then_its_pods_then_only_the_terminating(
    lives_on, seconds, workers
):
    departure = depart(5, 2, now=0, lag=0, lives_on=lives_on)
    assert recounted(departure, active=1, terminating=1, now=seconds, lag=0).workers == workers

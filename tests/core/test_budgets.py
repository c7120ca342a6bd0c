"""The allocator."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from autoscaler.core.budget.allocation import BudgetRequest, allocate, units_used


@st.composite
def requests(draw, costs=(0.5, 1, 4), fixed=(False, False, True), minimums=True):
    wanted = draw(st.integers(0, 30))
    return BudgetRequest(
        wanted=wanted,
        places=draw(st.integers(0, 8)),
        terminating=draw(st.integers(0, 2)),
        minimum=draw(st.integers(0, wanted)) if minimums else 0,
        cost=draw(st.sampled_from(costs)),
        priority=draw(st.integers(0, 2)),
        weight=draw(st.sampled_from([0.5, 1, 3])),
        fixed=draw(st.sampled_from(fixed)),
        namespace=draw(st.sampled_from("abc")),
    )


def fleets(**options):
    return st.lists(requests(**options), min_size=1, max_size=6)


limits = st.integers(0, 100)


def held(fleet):
    return sum(request.held * request.cost for request in fleet)


def entitlements(limit, fleet):
    return [share.entitled for share in allocate(limit, fleet)]


@given(limits, fleets())
@settings(max_examples=300)
def test_growth_fits_even_if_nobody_has_shrunk_yet(limit, fleet):
    shares = allocate(limit, fleet)
    grown = [replace(r, places=max(r.places, s.granted)) for r, s in zip(fleet, shares, strict=True)]
    assert held(grown) <= max(limit, held(fleet))
    for request, share in zip(fleet, shares, strict=True):
        assert share.granted <= share.entitled <= max(request.wanted, request.places * request.fixed)


@given(limits, fleets(fixed=[False]))
@settings(max_examples=300)
def test_nothing_is_left_that_someone_could_use_and_priority_comes_first(limit, fleet):
    due = list(zip(fleet, entitlements(limit, fleet), strict=True))
    assert sum(r.cost * n for r, n in due) <= limit
    for request, entitled in due:
        if entitled < request.wanted:
            at_or_above = sum(r.cost * n for r, n in due if r.priority >= request.priority)
            assert limit - at_or_above < request.cost


@given(limits, fleets(costs=[1], fixed=[False], minimums=False))
@settings(max_examples=300)
def test_no_move_of_one_worker_would_be_fairer(limit, fleet):
    for (one, mine), (other, theirs) in permutations(zip(fleet, entitlements(limit, fleet), strict=True), 2):
        if one.priority == other.priority and mine < one.wanted:
            assert theirs / other.weight <= (mine + 1) / one.weight + 1e-6


@given(limits, fleets())
@settings(max_examples=300)
def test_shares_do_not_flap_as_targets_move_towards_them(limit, fleet):
    fleet = [replace(r, wanted=r.places) if r.fixed else r for r in fleet]
    first = entitlements(limit, fleet)
    for _ in range(3):
        shares = allocate(limit, fleet)
        assert [share.entitled for share in shares] == first
        fleet = [
            r if r.fixed else replace(r, places=s.granted, terminating=0)
            for r, s in zip(fleet, shares, strict=True)
        ]
    # Only what a lower priority keeps can stand between a target and its due.
    if all(r.priority == max(each.priority for each in fleet) for r in fleet if r.fixed):
        assert [share.granted for share in allocate(limit, fleet)] == first


namespace_limits = st.dictionaries(st.sampled_from("ab"), st.integers(0, 40))


@given(limits, fleets(), namespace_limits)
@settings(max_examples=300)
def test_growth_fits_the_budget_and_each_namespaces_limit(limit, fleet, caps):
    shares = allocate(limit, fleet, caps)
    grown = [replace(r, places=max(r.places, s.granted)) for r, s in zip(fleet, shares, strict=True)]
    assert units_used(grown, caps) <= max(limit, units_used(fleet, caps))
    for name, cap in caps.items():
        before, after = ([r for r in each if r.namespace == name] for each in (fleet, grown))
        assert held(after) <= max(cap, held(before))


@given(limits, fleets(), st.integers(0, 40), st.integers(0, 2))
@settings(max_examples=300)
def test_a_namespace_costs_the_others_no_more_than_its_limit(limit, fleet, cap, priority):
    hog = BudgetRequest(5, 5, cost=1000, priority=priority, fixed=True, namespace="hog")
    as_if = replace(hog, wanted=1, places=1, cost=cap)
    assert allocate(limit, [*fleet, hog], {"hog": cap})[:-1] == allocate(limit, [*fleet, as_if])[:-1]


@given(limits, fleets(), requests(costs=[1, 64]), namespace_limits)
@settings(max_examples=300)
def test_a_dry_run_changes_no_other_share(limit, fleet, newcomer, caps):
    assert allocate(limit, [replace(newcomer, dry_run=True), *fleet], caps)[1:] == allocate(
        limit, fleet, caps
    )


@given(limits, fleets(), requests(costs=[1, 64, 1000]), namespace_limits)
@settings(max_examples=300)
def test_nobody_is_shrunk_for_what_a_lower_priority_holds(limit, fleet, newcomer, caps):
    with_it = allocate(limit, [*fleet, replace(newcomer, priority=-1)], caps)
    for request, before, after in zip(fleet, allocate(limit, fleet, caps), with_it, strict=False):
        assert min(after.granted, request.places) == min(before.granted, request.places)


def test_a_namespace_divides_its_limit_and_the_rest_goes_to_the_others():
    fleet = [BudgetRequest(50, 0, weight=3, namespace="a"), BudgetRequest(50, 0, namespace="a")]
    shares = allocate(12, [*fleet, BudgetRequest(50, 0, priority=-1)], {"a": 4})
    assert [share.granted for share in shares] == [3, 1, 8]
    assert [share.cause for share in shares] == ["its namespace's limit is 4"] * 2 + [""]


@pytest.mark.parametrize(
    ("fleet", "due"),
    [
        ([BudgetRequest(50, 0, weight=3), BudgetRequest(50, 0)], [9, 3]),
        ([BudgetRequest(2, 0), BudgetRequest(50, 0), BudgetRequest(50, 0)], [2, 5, 5]),
        ([BudgetRequest(50, 0, cost=2), BudgetRequest(50, 0)], [3, 6]),
        ([BudgetRequest(50, 0, minimum=9), BudgetRequest(50, 0)], [9, 3]),
        ([BudgetRequest(50, 0, minimum=10), BudgetRequest(50, 0, minimum=10)], [6, 6]),
        ([BudgetRequest(50, 0, minimum=10), BudgetRequest(9, 0, priority=1)], [3, 9]),
        ([BudgetRequest(0, 5, fixed=True), BudgetRequest(50, 0)], [5, 7]),
        ([BudgetRequest(9, 2, fixed=True, priority=9), BudgetRequest(6, 0)], [6, 6]),
        ([BudgetRequest(50, 0, dry_run=True), BudgetRequest(50, 0)], [6, 12]),
    ],
)
def test_twelve_units(fleet, due):
    assert entitlements(12, fleet) == due


def test_an_odd_worker_stays_where_it_is():
    assert entitlements(1, [BudgetRequest(5, 0), BudgetRequest(5, 1)]) == [0, 1]


def test_freed_units_are_saved_up_for_a_costly_higher_priority():
    fleet = [BudgetRequest(1, 0, cost=4, priority=1), BudgetRequest(2, 0), BudgetRequest(0, 0, terminating=3)]
    assert [share.granted for share in allocate(6, fleet)] == [0, 0, 0]


def test_a_huge_budget_is_divided_without_counting_it_out():
    assert entitlements(2e9, [BudgetRequest(2**31 - 1, 0), BudgetRequest(2**31 - 1, 0)]) == [10**9, 10**9]

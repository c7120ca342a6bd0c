"""What is read of an invalid policy's claim."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscaler.policy import parse_config_map
from autoscaler.policy.remnant import remnant_of

POLICY = {
    "target": {"kind": "Job", "name": "work"},
    "queue": {"depth": "sum(waiting)"},
    "goal": {"itemsPerWorker": 1},
    "budget": {"name": "gpus", "cost": 4},
    "max": 10,
}
STYLES = {
    "block": yaml.safe_dump(POLICY, sort_keys=False),
    "windows": yaml.safe_dump(POLICY, sort_keys=False).replace("\n", " # note\r\n"),
    "flow": yaml.safe_dump(POLICY, sort_keys=False, default_flow_style=None),
    "line": yaml.safe_dump(POLICY, sort_keys=False, default_flow_style=True, width=1000),
    "json": json.dumps(POLICY, indent=2),
}


def read(text):
    parsed = parse_config_map("a", {"b.yaml": text})["a/b"]
    assert parsed.policy is None
    remnant, target = parsed.remnant, parsed.stated_target or parsed.remnant.target
    return remnant.claim.name, remnant.claim.cost, target and (target.kind, target.name)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("max", "maxx"),
        ("10", "ten"),
        ("sum(waiting)", "[sum('waiting\""),
        ("budget", "budgte"),
        ("budget", "Budgets"),
        ("target", "taget"),
        ("name", "nmae"),
        ("kind", "knd"),
        ("cost", "cots"),
    ],
)
def test_a_typo_loses_neither_the_claim_nor_the_target(style, right, wrong):
    assert read(STYLES[style].replace(right, wrong)) == ("gpus", 4, ("Job", "work"))


@pytest.mark.parametrize(
    ("style", "right", "wrong"),
    [
        ("block", "budget:", "budget"),
        ("block", "budget:", " budget:"),
        ("block", "  name: gpus\n  cost", "name: gpus\ncost"),
        ("block", "  cost", "cost"),
        ("block", "  cost", "\t\tcost"),
        ("block", "  cost: 4", "  cost 4"),
        ("block", "max: 10", "max: 10\n---\nmax: 11"),
        ("block", "max: 10", "max: 10\nmax: 11"),
        ("flow", "cost: 4}", "cost: 4"),
        ("flow", "work}", "work"),
        ("json", '"max": 10', '"max": 10 "min"'),
    ],
)
def test_nor_does_broken_punctuation(style, right, wrong):
    assert read(STYLES[style].replace(right, wrong)) == ("gpus", 4, ("Job", "work"))


@pytest.mark.parametrize(
    ("budget", "claim"),
    [("gpus", ("gpus", 1)), ("{name: gpus, cost: -4}", ("gpus", 1)), ("{pool: gpus, cost: 2}", ("", 2))],
)
def test_what_is_illegible_is_left_at_its_default(budget, claim):
    assert read(f"target: {{kind: Job, name: a}}\nbudget: {budget}\n")[:2] == claim


def test_a_selector_is_read_whole_or_not_at_all():
    text = "target:\n  kind: deploy\n  selector: 'tier,name in (a)'\nbudget: {name: gpus}\nmax: [\n"
    assert remnant_of(text).target.selector.matches({"name": "a", "tier": "b"})
    remnant = remnant_of(text.replace("(a)", "(a"))
    assert (remnant.target, remnant.kind.kind) == (None, "Deployment")


def test_a_comment_or_a_label_is_no_claim_and_a_dry_run_is_seen():
    assert remnant_of("# budget: {name: gpus}\nqueue: {depth: 'sum(budget_left)'}") is None
    assert remnant_of('queue:\n  depth: sum(waiting{budget="gpus"})\n') is None
    assert remnant_of("budget: {name: gpus}\ndryRun: true").dry_run


@given(
    st.lists(
        st.sampled_from([*"{}[]:,'\"#\n\t &*", "budget", "target", "name", "kind", "cost", "Job", "1e999"])
    )
)
@settings(max_examples=300)
def test_any_text_gives_a_usable_cost_or_nothing(pieces):
    remnant = remnant_of("".join(pieces))
    assert remnant is None or 0 < remnant.claim.cost < float("inf")

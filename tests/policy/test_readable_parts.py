"""What is read of an invalid policy."""

import json

import pytest
import yaml

from autoscaler.policy import BudgetClaim, TargetSpec, parse_config_map
from autoscaler.policy.readable_parts import UNREADABLE_CLAIM, readable_parts

POLICY = {
    "target": {"kind": "Job", "name": "work"},
    "queue": {"depth": "sum(waiting)"},
    "goal": {"itemsPerWorker": 1},
    "max": 10,
    "budget": {"name": "gpus", "cost": 4},
}
TARGET, CLAIM = TargetSpec(kind="Job", name="work"), BudgetClaim(name="gpus", cost=4)
STYLES = {
    "block": yaml.safe_dump(POLICY, sort_keys=False),
    "windows": "# A note\r\n" + yaml.safe_dump(POLICY, sort_keys=False).replace("\n", " # note\r\n"),
    "old mac": yaml.safe_dump(POLICY, sort_keys=False).replace("\n", "\r"),
    "flow": yaml.safe_dump(POLICY, sort_keys=False, default_flow_style=None),
    "json": json.dumps(POLICY, indent=2),
}


def read(text):
    parsed = parse_config_map("a", {"b.yaml": text})["a/b"]
    assert parsed.policy is None
    return parsed.readable.target, parsed.readable.claim


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("right", "wrong", "parts"),
    [
        ("max", "maxx", (TARGET, CLAIM)),
        ("10", "ten", (TARGET, CLAIM)),
        ("budget", "budgte", (TARGET, UNREADABLE_CLAIM)),
        ("cost", "cots", (TARGET, UNREADABLE_CLAIM)),
        ("4", "-4", (TARGET, UNREADABLE_CLAIM)),
        ("target", "taget", (None, CLAIM)),
        ("kind", "knd", (None, CLAIM)),
    ],
)
def test_a_section_is_read_exactly_or_not_at_all(style, right, wrong, parts):
    assert read(STYLES[style].replace(right, wrong)) == parts


@pytest.mark.parametrize(
    ("style", "right", "wrong", "parts"),
    [
        ("block", "sum(waiting)", "[sum('waiting\"", (TARGET, CLAIM)),
        ("windows", "sum(waiting)", "[sum('waiting\"", (TARGET, CLAIM)),
        ("old mac", "10", "[10", (TARGET, CLAIM)),
        ("block", "max: 10", "max: 10\n---\nmax: 11", (TARGET, CLAIM)),
        ("block", "max: 10", "max: 10\nmax: 11", (TARGET, CLAIM)),
        ("block", "max: 10", "budget: {name: other}", (TARGET, UNREADABLE_CLAIM)),
        ("block", "max: 10", "budget: {name: other}\nmax: [", (TARGET, UNREADABLE_CLAIM)),
        ("block", "budget:", " budget:", (TARGET, UNREADABLE_CLAIM)),
        ("block", "budget:", " udget:", (TARGET, UNREADABLE_CLAIM)),
        ("block", "  cost", "cost", (TARGET, UNREADABLE_CLAIM)),
        ("block", "  cost", "\t\tcost", (TARGET, UNREADABLE_CLAIM)),
        ("flow", "work}", "work", (None, CLAIM)),
        ("json", '"max": 10', '"max": [10', (None, UNREADABLE_CLAIM)),
    ],
)
def test_broken_punctuation_spoils_only_its_own_section(style, right, wrong, parts):
    assert read(STYLES[style].replace(right, wrong)) == parts


@pytest.mark.parametrize("style", ["block", "flow", "json"])
def test_no_character_that_is_added_or_left_out_loses_the_claim(style):
    text = STYLES[style]
    for at in range(text.index("budget") - 3, text.index("4")):
        added = (text[:at] + typed + text[at:] for typed in "x #:{}[\"'\n\t-")
        for slip in (text[:at] + text[at + 1 :], *added):
            parsed = parse_config_map("a", {"b.yaml": slip})["a/b"]
            if parsed.policy is None:
                assert parsed.readable.claim in (CLAIM, UNREADABLE_CLAIM), slip


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("max", "maks"),
        ("goal", "gaol"),
        ("10", "[10"),
        ("kind", "knd"),
        ("target", "taget"),
    ],
)
def test_a_policy_without_a_budget_gains_none(right, wrong):
    text = STYLES["block"].partition("budget")[0].replace("sum(waiting)", "''")
    assert read(text.replace(right, wrong))[1] is None


def test_a_dry_run_is_one_only_if_it_says_so_exactly():
    assert readable_parts("budget: {name: gpus}\nmax: [\ndryRun: true").dry_run
    assert not readable_parts("budget: {name: gpus}\ndryrun: true").dry_run

"""The catalogue of reasons is public, so the docs must match it."""

import re
from pathlib import Path

from autoscaler.controller.reconcile.reporting import EventReason
from autoscaler.core.model.decision import Step
from autoscaler.core.model.reasons import Reason

DOCS = Path(__file__).parents[2] / "docs"


def test_every_reason_and_event_is_documented_once():
    documented = re.findall(r"^\| `(\w+)`", (DOCS / "reasons.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted([*Reason, *EventReason])


def test_the_stages_are_documented_in_order():
    documented = re.findall(r"^\|[\w ]+\| `(\w+)` \|", (DOCS / "reasons.md").read_text(), re.MULTILINE)
    assert documented == list(Step)

"""The label by which a Job without the gate in its template gets the gate on its new pods.

An admission policy adds the gate, and we cannot see that policy: it may be absent, late on one API server, or
removed at any moment. So the only evidence is the pods.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from autoscaler.core.model.actions import Action
from autoscaler.core.model.history import TargetHistory
from autoscaler.core.model.now import Now
from autoscaler.core.model.observation import Finding, Observed
from autoscaler.core.model.reasons import Reason
from autoscaler.core.ways.gated.model import AroundDrain, Gates
from autoscaler.core.ways.resizing import FORGET_REVERTS_AFTER, pause_after
from autoscaler.core.ways.timed.model import Timing

LABEL = "batch-autoscaler/gated"
# While `scale` drains a Job, this annotation holds the time until which the label and the gates are its own.
LENT_UNTIL = "scale.batch-autoscaler/until"

# A pod that was already being made when the label was set proves nothing.
TAKES_EFFECT_WITHIN = 2.0
# The label is put back at once this often, and after that with pauses.
FREE_REVERTS = 2


class Gateable(Observed, frozen=True, gc=False):
    """A Job without the gate in its template, on a cluster that may add it."""

    timing: Timing
    gates: Gates
    labelled: bool = False
    obstacle: str | None = None  # Why it must not be labelled.
    gated_at: float = -math.inf  # When its last pod with our gate appeared.
    ungated_at: float = -math.inf  # Likewise without.
    lent_until: float | None = None  # Wall.


class LabelState(Struct, frozen=True, gc=False):
    """What has come of labelling one Job."""

    is_on: bool = False
    since: float | None = None  # Since when its pods should have come with the gate.
    gated_at: float = -math.inf
    failed_at: float | None = None  # Since when they have come without.
    refusal: str | None = None  # The API server's, of the label.
    reverts: int = 0  # Since the last gate was seen.
    reverted_at: float = 0.0


class Labelling(AroundDrain, frozen=True, gc=False):
    """What one pass over such a Job hands to the next."""

    label: LabelState = LabelState()
    still: tuple[tuple[int, ...], float] | None = None  # Counts of its pods, and since when they have stood.


class SetLabel(Action, frozen=True, gc=False):
    """Putting the label on the Job, or taking it off."""

    on: bool


def follow_label(state: LabelState, seen: Gateable, now: Now) -> LabelState:
    if seen.gated_at > state.gated_at:
        state = LabelState(state.is_on, state.since, seen.gated_at)
    if state.is_on and not seen.labelled:
        state = _undone(state, state.reverts + 1, now.stamp)
    elif seen.labelled and not state.is_on:
        state = _set(state, now.stamp)
    elif state.reverts and now.reached(state.reverted_at + FORGET_REVERTS_AFTER):
        state = replace(state, reverts=0)
    expected_from = math.inf if state.since is None else state.since + TAKES_EFFECT_WITHIN
    if state.failed_at is None and seen.ungated_at > max(expected_from, seen.gated_at):
        state = replace(state, failed_at=now.stamp)
    return state


def is_pausing(state: LabelState, now: Now) -> bool:
    excess = state.reverts - FREE_REVERTS
    return excess > 0 and not now.reached(state.reverted_at + pause_after(excess))


def contest(state: LabelState) -> Finding | None:
    if state.reverts <= FREE_REVERTS or state.refusal is not None:
        return None
    message = f"another writer has removed the label {LABEL} {state.reverts} times; make it ignore this label"
    return Finding(Reason.CONTESTED, message)


def why_no_gate(state: LabelState) -> str | None:
    if state.refusal is not None:
        return f"the label {LABEL} was refused: {state.refusal}"
    if state.failed_at is None:
        return None
    cause = "the label does not stay on" if contest(state) else "is the chart's autoGate policy installed?"
    return f"its pods came without the gate: {cause}"


def after_labelling(history: TargetHistory, at: float, refusal: str | None) -> TargetHistory:
    """After a reply to putting the label on."""
    if not isinstance(memory := history.memory, Labelling):
        return history
    state = replace(memory.label, refusal=refusal)
    state = _set(state, at) if refusal is None else _undone(state, max(state.reverts, FREE_REVERTS) + 1, at)
    return replace(history, memory=replace(memory, label=state))


def _set(state: LabelState, at: float) -> LabelState:
    return replace(state, is_on=True, since=at if state.since is None else state.since)


def _undone(state: LabelState, reverts: int, at: float) -> LabelState:
    """The pods that slip past a label that is often removed count as evidence too."""
    since = state.since if reverts > FREE_REVERTS else None
    return replace(state, is_on=False, since=since, reverts=reverts, reverted_at=at)

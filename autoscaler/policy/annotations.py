"""The label that marks a ConfigMap as holding policies, and the annotations that steer one target."""

import datetime
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from autoscaler.policy.fields.values import read_flag, read_integer
from autoscaler.policy.problems import FieldError, quote

POLICY_LABEL = "batch-autoscaler/policy"
POLICY_SELECTOR = f"{POLICY_LABEL}=true"
PAUSED_ANNOTATION = "batch-autoscaler/paused"
PINNED_ANNOTATION = "batch-autoscaler/pinned"
DEADLINE_ANNOTATION = "batch-autoscaler/deadline"

Direction = Literal["down", "up"]
Pause = bool | Direction
_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class Annotations:
    """What a target's own annotations ask for, and the operator's config for every target."""

    paused: Pause = False
    pinned: int | None = None
    deadline: float | None = None  # Seconds since the epoch.
    problems: tuple[str, ...] = ()
    all_paused: Pause = False

    def pauses(self, direction: Direction) -> bool:
        return direction in (self.paused, self.all_paused)

    def under(self, all_paused: Pause) -> "Annotations":
        return replace(self, all_paused=all_paused)


NO_ANNOTATIONS = Annotations()


def parse_annotations(annotations: Mapping[str, str] | None) -> Annotations:
    """Never raises: an unreadable value counts as unset and is described in `problems`."""
    if not annotations or annotations.keys().isdisjoint(
        (PAUSED_ANNOTATION, PINNED_ANNOTATION, DEADLINE_ANNOTATION)
    ):
        return NO_ANNOTATIONS
    problems = []

    def read(name: str, reader: Callable[[str], _Value]) -> _Value | None:
        text = annotations.get(name, "").strip()
        try:
            return reader(text) if text else None
        except FieldError as error:
            problems.append(f"{name}: {error}")
            return None

    paused = read(PAUSED_ANNOTATION, read_pause)
    pinned = read(PINNED_ANNOTATION, _read_pin)
    deadline = read(DEADLINE_ANNOTATION, _read_deadline)
    return Annotations(paused or False, pinned, deadline, tuple(problems))


def read_pause(value: object) -> Pause:
    word = str(value).strip().lower()
    if word in ("down", "up"):
        return "down" if word == "down" else "up"
    try:
        return read_flag(value)
    except FieldError:
        raise FieldError(f"expected down, up, true or false, not {quote(value)}") from None


def _read_pin(text: str) -> int:
    workers = read_integer(text)
    if workers < 0:
        raise FieldError(f"must be at least 0, not {workers}")
    return workers


def _read_deadline(text: str) -> float:
    example = "write it as 2030-01-31T06:00:00Z or 2030-01-31T06:00:00+01:00"
    try:
        moment = datetime.datetime.fromisoformat(re.sub(r" ?UTC$", "Z", text.upper()))
    except ValueError:
        raise FieldError(f"{quote(text)} is not an RFC 3339 time", example) from None
    if moment.tzinfo is None:
        raise FieldError(f"{quote(text)} has no time zone", example)
    if not 1970 < moment.year < 9999:
        raise FieldError(f"{quote(text)} is out of range", example)
    return moment.timestamp()

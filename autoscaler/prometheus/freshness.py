"""Extra queries that tell how old the samples under an expression are.

A result is dated when it is evaluated, and `timestamp()` dates only a bare selector, so each selector is
asked about separately. `lookback_delta` is no substitute: older servers ignore it, and newer ones drop the
old series, so that a sum over the rest looks like a shorter queue.
"""

import math
from typing import NamedTuple

from autoscaler.core.model.readings import Answer, Missing
from autoscaler.core.model.reasons import Reason
from autoscaler.promql import SeriesSelector
from autoscaler.text import printable

MAX_SELECTORS = 16
_MAX_SHOWN = 80


class AgeCheck(NamedTuple):
    """The check of one selector against `maxAge`: a query, and how to read its answer."""

    selector: SeriesSelector
    max_age: float

    @property
    def query(self) -> str:
        text, window = self.selector
        if window is None:
            return age_query(text)
        # Series that ended within a range belong in it, so here only the newest sample counts.
        recent = f"[{math.ceil(self.max_age)}s]"
        return f"count(last_over_time({text}{window})) unless count(last_over_time({text}{recent}))"

    def verdict(self, answer: Answer) -> Missing | None:
        if isinstance(answer, Missing):
            return Missing(answer.reason, f"cannot check maxAge: {answer.detail}")
        if not answer or (self.selector.window is None and answer[0].value <= self.max_age):
            return None
        shown = printable(" ".join(self.selector.text[:_MAX_SHOWN].split()))
        lack = "a sample older than" if self.selector.window is None else "no sample from the last"
        return Missing(Reason.STALE_DATA, f"{shown} has {lack} {self.max_age:g}s")


def age_query(selector: str) -> str:
    return f"time() - min(timestamp({selector}))"

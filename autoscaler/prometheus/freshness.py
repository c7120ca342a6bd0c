"""Extra queries that tell how old the samples under an expression are.

A result is dated when it is evaluated, and `timestamp()` dates only a bare selector, so each selector is
asked about separately. `lookback_delta` is no substitute: older servers ignore it, and newer ones drop the
old series, so that a sum over the rest looks like a shorter queue.
"""

import math
from typing import NamedTuple

from autoscaler.core.model.readings import Missing
from autoscaler.core.model.reasons import Reason
from autoscaler.prometheus.decoding import InstantResult, Reply
from autoscaler.promql import SeriesSelector
from autoscaler.text import printable

MAX_SELECTORS = 16
CLOCK = "vector(time())"
_MAX_SHOWN = 80


class AgeCheck(NamedTuple):
    """The check of one selector against `maxAge`: a query, and how to read its answer."""

    selector: SeriesSelector
    max_age: float
    delay: int  # How many seconds in the past the server evaluates.

    @property
    def query(self) -> str:
        text, window = self.selector
        if window is None:
            return date_query(self.selector)
        # Series that ended within a range belong in it, so here only the newest sample counts.
        recent = f"[{max(math.ceil(self.max_age) - self.delay, 1)}s]"
        return f"count(last_over_time({text}{window})) unless count(last_over_time({text}{recent}))"

    def verdict(self, answer: Reply) -> Missing | None:
        if isinstance(answer, Missing):
            return Missing(answer.reason, f"cannot check maxAge: {answer.detail}")
        if not answer or (self.selector.window is None and age(answer) <= self.max_age):
            return None
        lack = "a sample older than" if self.selector.window is None else "no sample from the last"
        return Missing(Reason.STALE_DATA, f"{shown(self.selector.text)} has {lack} {self.max_age:g}s")


def date_query(selector: SeriesSelector, *, by: str | None = None) -> str:
    """When the oldest of its series, or of those with each value of the label `by`, had its last sample."""
    text, window = selector
    # Without `and`, VictoriaMetrics goes on dating a series that has ended.
    dates = f"timestamp({text}) and {text}"
    if window is not None:
        # A sample that its exporter dated minutes back is in sight only of an earlier moment.
        dates = f"({dates}) or max_over_time(timestamp({text}){window.removesuffix(']')}:1m])"
    return f"min({dates})" if by is None else f"min by ({by}) ({dates})"


def age(date: InstantResult) -> float:
    return date.at - date[0].value


def shown(selector: str) -> str:
    return printable(" ".join(selector[:_MAX_SHOWN].split()))

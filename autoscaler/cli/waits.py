"""A wait in words, with how much is known of it."""

from autoscaler.core.goals.wording import span
from autoscaler.core.model.oldest import AgeSource

HOW_TO_KNOW = "set queue.oldestAge, queue.throughput, or queue.inFlight with worker.itemDuration"
_BOUNDS: dict[str | None, str] = {AgeSource.AT_LEAST: "at least", AgeSource.AT_MOST: "at most"}
_MARKS: dict[str | None, str] = {AgeSource.ESTIMATED: "~", AgeSource.AT_LEAST: ">", AgeSource.AT_MOST: "<"}


def wait_in_words(seconds: float, source: str | None) -> str:
    if source == AgeSource.UNKNOWN:
        return "an unknown time"
    return f"{_BOUNDS[source]} {span(seconds)}" if source in _BOUNDS else f"{span(seconds)} ({source})"


def wait_in_a_cell(seconds: float | None, source: str | None) -> str:
    if seconds is None or source == AgeSource.UNKNOWN:
        return "-"
    return _MARKS.get(source, "") * bool(seconds) + span(seconds)

"""Which of a policy's schedule windows is open."""

import datetime
from collections.abc import Sequence
from functools import lru_cache

from cronsim import CronSim

from autoscaler.policy import Window


def open_window(windows: Sequence[Window], now: float) -> Window | None:
    """The first that is open. A window lasts its duration in elapsed time, whatever the clocks do."""
    return next((window for window in windows if _is_open(window, now)), None)


def _is_open(window: Window, now: float) -> bool:
    opened = _last_firing(window.cron, window.timezone, int(now // 60))
    if opened is None:
        return False
    if window.end is None:
        return now < opened + (window.duration or 0)
    ended = _last_firing(window.end, window.timezone, int(now // 60))
    if ended != opened:
        return ended is None or ended < opened
    # An end at the very moment of an opening is the last window's. But all the times that the clocks skip in
    # spring fire together, and keep the order in which they were meant.
    shown = datetime.datetime.fromtimestamp(opened + 1, window.timezone).replace(tzinfo=None)
    return next(CronSim(window.end, shown, reverse=True)) <= next(CronSim(window.cron, shown, reverse=True))


@lru_cache(maxsize=4096)
def _last_firing(cron: str, zone: datetime.tzinfo, minute: int) -> float | None:
    now = minute * 60
    # Searching back from the repeated hour of an autumn night would skip its first pass, and cronsim
    # compares wall times, so near a change of the clocks start well ahead, and compare instants.
    earlier, start = (datetime.datetime.fromtimestamp(now + hours * 3600, zone) for hours in (-2, 2))
    if earlier.utcoffset() == start.utcoffset():
        start = datetime.datetime.fromtimestamp(now + 1, zone)
    firings = (firing.timestamp() for firing in CronSim(cron, start, reverse=True))
    return next((firing for firing in firings if firing <= now), None)

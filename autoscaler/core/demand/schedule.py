"""Which of a policy's schedule windows is open."""

import datetime
from collections.abc import Sequence
from functools import lru_cache

from cronsim import CronSim

from autoscaler.policy import Window


def open_window(windows: Sequence[Window], now: float) -> Window | None:
    """The first that is open. A window lasts its duration in elapsed time, whatever the clocks do."""
    for window in windows:
        opened = _last_opening(window.cron, window.timezone, int(now // 60))
        if opened is not None and now < opened + window.duration:
            return window
    return None


@lru_cache(maxsize=4096)
def _last_opening(cron: str, zone: datetime.tzinfo, minute: int) -> float | None:
    now = minute * 60
    # Searching back from the repeated hour of an autumn night would skip its first pass, and cronsim
    # compares wall times, so start well ahead and compare instants.
    start = datetime.datetime.fromtimestamp(now + 2 * 3600, zone)
    openings = (opening.timestamp() for opening in CronSim(cron, start, reverse=True))
    return next((opening for opening in openings if opening <= now), None)

"""The controller's only source of time."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Cancellable(Protocol):
    """A call that is yet to be made."""

    def cancel(self) -> object: ...


class Clock:
    """Monotonic time for intervals and timers, and wall time for what servers and people state."""

    def __init__(self) -> None:
        # Counting from the epoch keeps 0 long ago, even just after the machine has booted.
        self._origin = time.time() - time.monotonic()

    def now(self) -> float:
        return self._origin + time.monotonic()

    def wall_offset(self) -> float:
        """What to add to `now` for the wall time. It changes when the wall clock is set."""
        return time.time() - self.now()

    def call_at(self, when: float, callback: Callable[[], None]) -> Cancellable:
        # The event loop may fire a little early, and the callback must find its moment passed.
        return asyncio.get_running_loop().call_later(max(when - self.now(), 0) + 0.001, callback)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

"""A clock that a test moves."""

import asyncio
import heapq
import itertools
from types import SimpleNamespace


class FakeClock:
    """Time that passes only in `advance`. Its two readings are far apart, so that mixing them shows."""

    def __init__(self):
        self.time = 1_000_000.0
        self.offset = 1_899_000_000.0
        self._calls = []
        self._order = itertools.count()

    def now(self):
        return self.time

    def wall_offset(self):
        return self.offset

    def call_at(self, when, callback):
        call = SimpleNamespace(callback=callback, cancel=lambda: setattr(call, "callback", None))
        heapq.heappush(self._calls, (when + 1e-6, next(self._order), call))
        return call

    async def sleep(self, seconds):
        woken = asyncio.Event()
        self.call_at(self.time + seconds, woken.set)
        await woken.wait()

    async def advance(self, seconds=0.0):
        """Runs each timer at its moment, and all the work that follows from it."""
        until = self.time + seconds
        await self._run_tasks()
        while self._calls and self._calls[0][0] <= until:
            when, _, call = heapq.heappop(self._calls)
            if call.callback is not None:
                self.time = max(when, self.time)
                call.callback()
                await self._run_tasks()
        self.time = until

    async def _run_tasks(self):
        # Nothing here waits on I/O, so all is done once the loop has nothing ready.
        await asyncio.sleep(0)
        while asyncio.get_running_loop()._ready:  # noqa: ASYNC110
            await asyncio.sleep(0)

"""Bounded concurrency in which slow requests wait for each other, and quick ones wait for none of them."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from enum import Enum, auto
from weakref import WeakValueDictionary

QUICK_SLOTS = 10
QUICK_LEASE = 0.25
MAX_QUICK_OPEN = 100
MAX_QUICK_OPEN_PER_SCOPE = 16
SLOW_SLOTS = 16
SLOW_SLOTS_PER_SCOPE = 8


class Pool(Enum):
    """The pool that a request waits in, by how its query did last time."""

    QUICK = auto()
    SLOW = auto()  # Answered late last time.
    HUNG = auto()  # Did not answer last time.


class Pools:
    """The slots for requests under way to one source, at which scopes take turns."""

    def __init__(self) -> None:
        self._quick = asyncio.Semaphore(QUICK_SLOTS)
        self._quick_open = asyncio.Semaphore(MAX_QUICK_OPEN)
        self._slow = {pool: asyncio.Semaphore(SLOW_SLOTS) for pool in (Pool.SLOW, Pool.HUNG)}
        self._shares: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def slot(self, pool: Pool, scope: Hashable) -> AsyncIterator[None]:
        if pool is not Pool.QUICK:
            async with self._share((pool, scope), SLOW_SLOTS_PER_SCOPE), self._slow[pool]:
                yield
            return
        async with self._share((pool, scope), MAX_QUICK_OPEN_PER_SCOPE), self._quick_open:
            async with self._share(scope, 1):  # Only one of a scope's requests stands in line.
                await self._quick.acquire()
            held = True

            def release() -> None:
                nonlocal held
                if held:
                    held = False
                    self._quick.release()

            # A request that turns out slow carries on, but gives its slot to the next.
            lease = asyncio.get_running_loop().call_later(QUICK_LEASE, release)
            try:
                yield
            finally:
                lease.cancel()
                release()

    def _share(self, key: Hashable, size: int) -> asyncio.Semaphore:
        return self._shares.setdefault(key, asyncio.Semaphore(size))

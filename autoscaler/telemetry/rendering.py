"""Builds large replies without starving the event loop, however many readers there are."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable


class Renderer:
    """The builder of one reply at a time, which is idle for at least half of the time.

    Readers that wait for the same reply share it. It is begun after they asked, so none gets an old one.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._rest_until = 0.0
        self._waiting: dict[Hashable, asyncio.Task[bytes]] = {}

    async def render(self, key: Hashable, build: Callable[[], Awaitable[bytes]]) -> bytes:
        if key not in self._waiting:
            self._waiting[key] = asyncio.create_task(self._in_turn(key, build))
        return await asyncio.shield(self._waiting[key])

    async def _in_turn(self, key: Hashable, build: Callable[[], Awaitable[bytes]]) -> bytes:
        async with self._turn:
            await asyncio.sleep(self._rest_until - time.monotonic())
            del self._waiting[key]
            began = time.monotonic()
            try:
                return await build()
            finally:
                self._rest_until = 2 * time.monotonic() - began

"""An event loop in a thread, for the parts of the sandbox that play other machines."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Background(ABC):
    """A service in its own thread, for a `with` or `async with` block. It goes on while the caller blocks."""

    _loop: asyncio.AbstractEventLoop

    @abstractmethod
    async def _start(self) -> None: ...

    @abstractmethod
    async def _stop(self) -> None:
        """Also called after a start that failed."""

    def __enter__(self) -> Self:
        running: Future[asyncio.AbstractEventLoop] = Future()
        self._done = asyncio.Event()

        async def idle() -> None:
            running.set_result(asyncio.get_running_loop())
            await self._done.wait()

        self._thread = threading.Thread(target=asyncio.run, args=(idle(),), daemon=True)
        self._thread.start()
        self._loop = running.result()
        try:
            self._call(self._start())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._call(self._stop())
        finally:
            self._loop.call_soon_threadsafe(self._done.set)
            self._thread.join()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

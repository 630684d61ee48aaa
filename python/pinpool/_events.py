"""Repeats calls that would wait, each time that the connection's event descriptor is readable."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from . import _native

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class Watch:
    """One loop's calls that wait. Only that loop's thread changes it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, fd: int) -> None:
        self.loop = loop
        self.fd = fd  # a copy, so that closing the connection leaves no stale number in the loop
        self.calls = 0
        self.sleepers: list[asyncio.Future[None]] = []  # oldest first

    def wake(self) -> None:
        sleepers, self.sleepers = self.sleepers, []
        for sleeper in sleepers:
            if not sleeper.done():
                sleeper.set_result(None)


class Events:
    """A loop watches the descriptor only while it has a call that waits."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        self._pid = os.getpid()
        self._watches: dict[asyncio.AbstractEventLoop, Watch] = {}
        self._round = object()

    async def repeat(self, attempt: Callable[[], T | None]) -> T:
        """The first result that is not None. A call that is cancelled holds nothing in the pool."""
        tried_in = self._round
        if (result := attempt()) is not None:
            return result
        watch = self._join()
        try:
            while result is None:
                # Another thread's loop may have cleared the descriptor since.
                if tried_in is self._round:
                    sleeper = watch.loop.create_future()
                    watch.sleepers.append(sleeper)
                    await sleeper
                tried_in = self._round
                result = attempt()
            return result
        finally:
            self._leave(watch)

    def wake_all(self, current: Watch | None = None) -> None:
        self._round = object()
        for watch in self._watches.copy().values():
            if watch is current:
                watch.wake()
            elif os.getpid() == self._pid:
                with contextlib.suppress(RuntimeError):  # that loop is closed
                    watch.loop.call_soon_threadsafe(watch.wake)

    def _join(self) -> Watch:
        import asyncio  # here, as it takes longer to load than all the rest

        loop = asyncio.get_running_loop()
        if (watch := self._watches.get(loop)) is None:
            watch = self._watches[loop] = Watch(loop, self._connection.copy_event_fd())
            loop.add_reader(watch.fd, self._on_readable, watch)
        watch.calls += 1
        return watch

    def _leave(self, watch: Watch) -> None:
        watch.calls -= 1
        if watch.calls == 0:
            del self._watches[watch.loop]
            if os.getpid() == self._pid:  # a child shares the parent's epoll set
                watch.loop.remove_reader(watch.fd)
            os.close(watch.fd)

    def _on_readable(self, watch: Watch) -> None:
        with contextlib.suppress(OSError):  # each call will meet that error for itself
            self._connection.clear_event()
        self.wake_all(watch)

"""A connection to a pool."""

from __future__ import annotations

import errno
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Self, TypeAlias, TypeVar

from . import _native
from ._events import Events
from ._file import File

T = TypeVar("T")
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Setting: TypeAlias = str | int | float | bool | os.PathLike[str]

OWN_SETTINGS = ("effective_io_concurrency", "io_combine_limit", "lock_timeout")
COUNTERS = """
    hits misses commits rollbacks deadlocks evictions reads blocks_read read_ns read_errors writes blocks_written
    write_ns write_errors syncs sync_ns checkpoints foreign_completions splits_leading_cached splits_later_cached
    splits_in_progress splits_segment pins_forwarded lock_waits lock_wait_ns io_waits io_wait_ns
    backends_reclaimed workers_restarted wal_bytes wal_syncs wal_commits remote_reads remote_writes remote_deletes
    remote_bytes_sent remote_bytes_received remote_failures blocks_warmed
"""
GAUGES = """
    backends files ios_in_flight buffers used_buffers pinned_buffers dirty_buffers incarnation clean_start warming
    wal_bytes_per_second wal_commits_per_sync remote_role remote_lag_ms remote_last_error_time
"""
FIGURES = (*COUNTERS.split(), *GAUGES.split(), *(f"own_{name}" for name in COUNTERS.split()))


def spell(value: Setting) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def connect(directory: Path | None = None, *, start: bool = True, **settings: Setting) -> Pool:
    """Connect to the pool in that directory, or in PINPOOL_DIR. If none runs, start one with these settings.

    Those that Pool.set() takes always count, and only for this connection.
    """
    own = {name: settings.pop(name) for name in OWN_SETTINGS if name in settings}
    texts = tuple(os.fsencode(f"{name}={spell(value)}") for name, value in settings.items())
    pool = Pool(_native.Connection(directory, texts, start))
    try:
        pool.set(**own)
    except BaseException:
        pool.close()
        raise
    return pool


class Pool:
    """One backend of a pool, as connect() returns it. Threads that share it take turns."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        self._events = Events(connection)

    @property
    def page_size(self) -> int:
        return self._connection.page_size

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def close(self) -> None:
        """Roll back, close the files and disconnect. Calls that are waiting fail."""
        self._connection.close()
        self._events.wake_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def open(
        self,
        path: Path,
        *,
        create: bool = False,
        readonly: bool = False,
        logged: bool = False,
        segmented: bool = False,
        checksum: bool = False,
        postgres: bool = False,
        no_fd: bool = False,
    ) -> File:
        """Open a file, by its path inside the pool's directory. The options are the flags of pp_open."""
        choices = {
            _native.PP_CREATE: create,
            _native.PP_RDONLY: readonly,
            _native.PP_LOGGED: logged,
            _native.PP_SEGMENTED: segmented,
            _native.PP_CHECKSUM: checksum,
            _native.PP_POSTGRES: postgres,
            _native.PP_NO_FD: no_fd,
        }
        file = File(self._connection, os.fsencode(path), sum(flag for flag, chosen in choices.items() if chosen))
        file._events = self._events
        file.name = os.fsdecode(path)
        file.readonly = readonly or postgres
        return file

    def transaction(self, *, durable: bool = False) -> _native.Transaction:
        """A context manager. An exception rolls back. If durable, the commit waits for the log."""
        return _native.Transaction(self._connection, durable)

    def transact(self, function: Callable[..., T], /, *args: object, durable: bool = False) -> T:
        """Call function(*args) in a transaction, and again each time that it loses a deadlock."""
        while True:
            transaction = self.transaction(durable=durable)
            try:
                with transaction:
                    result = function(*args)
                    if isinstance(result, Awaitable | Generator | AsyncGenerator):
                        raise TypeError("transact() needs a function that does its work before it returns")
                return result
            except OSError as error:
                # ECANCELED comes from the commit, if the function hid a write's EDEADLK.
                if error.errno not in (errno.EDEADLK, errno.ECANCELED) or not transaction._is_worth_retrying:
                    raise

    def wait_durable(self, *, remote: bool = False) -> None:
        """Wait until all that was committed to logged files, by anyone, is on disk; if remote, in the store too."""
        self._connection.await_mark(self._connection.mark(), True, remote)

    async def wait_durable_async(self, *, remote: bool = False) -> None:
        """As wait_durable(), but the event loop runs meanwhile."""
        mark = self._connection.mark()
        await self._events.repeat(lambda: self._connection.await_mark(mark, False, remote) or None)

    def checkpoint(self) -> None:
        """File.sync() for every file."""
        self._connection.checkpoint()

    def rename(self, source: Path, target: Path) -> None:
        """Rename a file durably, replacing any target that is not open."""
        self._connection.rename(os.fsencode(source), os.fsencode(target))

    def unlink(self, path: Path, *, segmented: bool = False) -> None:
        """Remove a file that is not open, durably."""
        self._connection.unlink(os.fsencode(path), segmented)

    def set(self, **settings: Setting) -> None:
        """Change this connection's lock_timeout, io_combine_limit or effective_io_concurrency."""
        for name, value in settings.items():
            self._connection.set(name, spell(value))

    def stats(self, *names: str) -> dict[str, int]:
        """Those figures of pp_stat, or all of them."""
        return {name: self._connection.stat(name) for name in names or FIGURES}

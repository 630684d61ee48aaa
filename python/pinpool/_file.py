"""An open file."""

import operator

from . import _native
from ._events import Events
from ._raw import RawFile


class File(_native.File):
    """A file in the pool's directory, as Pool.open() returns it."""

    __slots__ = ("_events", "name", "readonly")
    _events: Events
    name: str
    readonly: bool

    async def pread_async(self, length: int, offset: int, /) -> bytes:
        """As pread(), but the event loop runs while it waits for the disk or a lock."""
        length, offset = operator.index(length), operator.index(offset)
        parts = []
        while part := await self._events.repeat(lambda: self._pread_some(length, offset)):  # noqa: B023
            parts.append(part)
            length -= len(part)
            offset += len(part)
            if length == 0:
                break
        return b"".join(parts)

    def raw(self) -> RawFile:
        """A file object with a position of its own. Closing that leaves this file open."""
        return RawFile(self, writable=not self.readonly)

    def __repr__(self) -> str:
        return f"<pinpool.File {self.name!r}{' closed' if self.closed else ''}>"

"""A file of the pool as one of Python's file objects."""

from __future__ import annotations

import errno
import io
import operator
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer


class RawFile(io.RawIOBase):
    """What File.raw() returns. It has no fileno() or name, by which a library could go round the pool."""

    def __init__(self, file: _native.File, *, writable: bool) -> None:
        self._file = file
        self._is_writable = writable
        self._position = 0

    def readable(self) -> bool:
        self._require_open()
        return True

    def seekable(self) -> bool:
        self._require_open()
        return True

    def writable(self) -> bool:
        self._require_open()
        return self._is_writable

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        self._require_open()
        count = self._file.pread_into(buffer, self._position)
        self._position += count
        return count

    def read(self, size: int | None = -1, /) -> bytes:
        self._require_open()
        if size is None or size < 0:
            size = max(self._file.size() - self._position, 0)
        data = self._file.pread(size, self._position)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def write(self, data: ReadableBuffer, /) -> int:
        self._require_open()
        count = self._file.pwrite(data, self._position)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._require_open()
        position = operator.index(offset)
        if whence == io.SEEK_CUR:
            position += self._position
        elif whence == io.SEEK_END:
            position += self._file.size()
        elif whence != io.SEEK_SET:
            raise OSError(errno.EINVAL, f"whence cannot be {whence!r}")
        if position < 0:
            raise OSError(errno.EINVAL, "cannot seek before the start of the file")
        self._position = position
        return position

    def truncate(self, size: int | None = None, /) -> int:
        self._require_open()
        size = self._position if size is None else size
        self._file.truncate(size)
        return size

    def _require_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")

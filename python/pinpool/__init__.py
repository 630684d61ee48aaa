"""Transactions on ordinary files, through a page cache that many processes share.

    with pinpool.connect("data") as pool:
        accounts = pool.open("accounts", create=True, logged=True)
        with pool.transaction(durable=True):
            accounts.pwrite(b"...", 0)

The manual is python.md, among pinpool's documents.
"""

from ._file import File
from ._native import Page, Stream, Transaction
from ._native import version as __version__
from ._pool import Pool, connect
from ._raw import RawFile

__all__ = ["File", "Page", "Pool", "RawFile", "Stream", "Transaction", "__version__", "connect"]

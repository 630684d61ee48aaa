/*
 * follower.h - a main database whose pool is a follower. It is read-only, and has no file on this machine.
 *
 * SQLite's shared lock is a transaction of the pool's, during which the follower stands still. A moment at
 * which NAME-wal is not empty lies in the middle of a journalled commit, and is refused as SQLITE_BUSY.
 */
#ifndef CONTRIB_SQLITE_FOLLOWER_H
#define CONTRIB_SQLITE_FOLLOWER_H

#include "contrib/sqlite/attachment.h"

struct followed {
    sqlite3_file base;
    struct attachment attachment; /* it has no ledger and no `disk` */
    pp_file *journal;
    uint64_t bytes;      /* at the moment that is being read */
    bool is_reading;     /* in a transaction */
    bool cache_is_wrong; /* SQLite's may be of another file, whatever the change counter says */
};

/* `attachment` has found its pool. */
bool follower_has(const struct attachment *attachment);
/* Takes over the attachment, which may lie within `file`. Returns what xOpen is to return. */
int follower_open(sqlite3_file *file, const struct attachment *attachment, int flags, int *granted);

#endif

/* database.h - a main database file, as SQLite sees it. Journals and temporary files are the unix VFS's own.
 */
#ifndef CONTRIB_SQLITE_DATABASE_H
#define CONTRIB_SQLITE_DATABASE_H

#include "contrib/sqlite/cache.h"

SQLITE_EXTENSION_INIT3

/* See wal.c. */
enum guard {
    GUARD_NOT_NEEDED, /* no WAL index is in use, so the file's own lock keeps writers out */
    GUARD_WANTED,
    GUARD_HELD,
};

/* SQLite lets one thread at a time use it, which is all that its backend asks. */
struct database {
    sqlite3_file base;
    struct cache cache;
    int lock; /* SQLITE_LOCK_* */

    enum guard guard;
    int checkpoint_fd; /* holds the checkpoint lock, or is -1 */

    sqlite3_file disk[]; /* the unix VFS's file */
};

extern const sqlite3_io_methods database_methods;

/* SQLITE_OK for a status of 0. Otherwise it logs the cause, and gives `result`. */
int database_result(struct database *database, int status, int result);

#endif

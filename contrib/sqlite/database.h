/* database.h - a main database file, as SQLite sees it. Journals and temporary files are the unix VFS's own.
 */
#ifndef CONTRIB_SQLITE_DATABASE_H
#define CONTRIB_SQLITE_DATABASE_H

#include "contrib/sqlite/cache.h"

SQLITE_EXTENSION_INIT3

/* SQLite lets one thread at a time use it, which is all that its backend asks. */
struct database {
    sqlite3_file base;
    struct cache cache;
    int lock; /* SQLITE_LOCK_* */

    /* WAL mode: see wal.c. */
    bool guarding;
    int checkpoint_fd;        /* holds the checkpoint lock, or is -1 */
    int checkpoint_error;     /* from its last flush, of which SQLite has not heard */
    uint32_t backfill_before; /* frames that were in the database before that checkpoint */

    sqlite3_file disk[]; /* the unix VFS's file */
};

extern const sqlite3_io_methods database_methods;

/* Logs the cause of a failed cache_* call, and gives SQLite's code for it: `result`, or a more exact one. */
int database_result(struct database *database, int status, int result);

#endif

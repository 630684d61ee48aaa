/*
 * logged.h - a main database that was opened with logged=1, as SQLite sees it.
 *
 * SQLite runs as it does with a rollback journal, but its journal (undo.h) and its writes (draft.h) stay
 * private. A commit gives the bytes that changed to one transaction of the pool's (commit.h), or to a logged
 * journal if they are too many (journal.h). The locks are the pool's too (locks.h), and plain connections are
 * shut out (tenancy.h).
 */
#ifndef CONTRIB_SQLITE_LOGGED_LOGGED_H
#define CONTRIB_SQLITE_LOGGED_LOGGED_H

#include "contrib/sqlite/logged/session.h"

struct logged {
    sqlite3_file base;
    struct session session;
    struct spool undo;

    sqlite3 *const *connection; /* NULL if it is not known, or if several share our cache */
    bool has_had_connection;
    bool may_be_exclusive;    /* its locking_mode */
    bool journal_was_deleted; /* in this commit */
    bool wants_sync;          /* this commit is to be durable */
    bool owes_wait;           /* the last one was to be, and is not yet */
    bool commits_on_sync;     /* see on_sync() */

    const char *journal_name, *wal_name; /* SQLite's own strings */
    struct logged *next;                 /* in this process, under the list's lock */

    sqlite3_file disk[]; /* the unix VFS's file */
};

/* `file` has its attachment open. Returns 0 or a negative errno, after which it has closed that. */
int logged_open(struct logged *file, sqlite3_vfs *unix_vfs);

/*
 * The database whose journal or WAL SQLite means by this very string, if it is logged. The files of those
 * names are ours, and SQLite must not see them.
 */
struct logged *logged_owner_of(const char *name);

#endif

/*
 * attachment.h - a connection's place in a pool: finds the pool, opens the database and its ledger there, and
 * does so again after a restart. It knows nothing of what the two files hold.
 *
 * Calls return 0 or a negative errno, with the cause in `message`.
 */
#ifndef CONTRIB_SQLITE_ATTACHMENT_H
#define CONTRIB_SQLITE_ATTACHMENT_H

#include "pinpool.h"

#include <sqlite3ext.h>

enum {
    ATTACHMENT_MESSAGE_BYTES = 1536
};

struct handles {
    pp_backend *backend; /* NULL if there are none */
    pp_file *database;
    pp_file *ledger;
    size_t pool_length; /* the pool's directory is this much of the database's path */
};

struct attachment {
    const char *path;   /* absolute; SQLite keeps it until the file is closed */
    sqlite3_file *disk; /* the same file in the unix VFS, which holds the locks */
    bool may_start;     /* a pool, where none runs */
    uint64_t inode;
    struct handles handles;

    /* SQLite's busy handler: it sleeps, or returns 0 once the statement has waited long enough. */
    int (*busy_handler)(void *arg);
    void *busy_arg;

    /* Under the lock of this process's list of attachments. */
    struct attachment *next;
    struct handles spare; /* left by a closed connection to the same database, for the next to open */

    char message[ATTACHMENT_MESSAGE_BYTES];
};

/* Needs only `path`, so that a missing pool is found before the database is created. */
int attachment_find_pool(struct attachment *self);
/* Comes next, once `disk` is open. Needs no lock, and reads nothing. */
int attachment_open(struct attachment *self);
/* Ends it, however far it got. */
void attachment_close(struct attachment *self);

/* True if `status` says that the pool has stopped or the process has forked. The handles are then let go. */
bool attachment_lose(struct attachment *self, ssize_t status);
/* Gets new handles, unless it has some. With `wait`, waits for a stopped pool as SQLite would for a lock. */
int attachment_renew(struct attachment *self, bool wait);
/* The same, with the waiting, but it gets only a backend. */
int attachment_rejoin(struct attachment *self);

/* Passes on the result of a pp_* call, keeping its message. */
int attachment_check(struct attachment *self, int status);
/* Returns -code, with a message that names the database. */
int attachment_fail(struct attachment *self, int code, const char *what);

/* Calls the busy handler. False if it is time to give up. */
bool attachment_wait(const struct attachment *self);
/* xFileControl, as far as it is the same with and without logged=1. */
int attachment_control(struct attachment *self, int operation, void *arg);

#endif

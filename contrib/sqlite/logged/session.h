/*
 * session.h - one connection's transactions on a logged database, across restarts of the pool.
 *
 * SQLite may believe in a lock that we do not hold: the pool has restarted, or we let go early to wait for
 * the log. Each call then takes it again, and goes on only if the database is as this transaction has seen
 * it.
 */
#ifndef CONTRIB_SQLITE_LOGGED_SESSION_H
#define CONTRIB_SQLITE_LOGGED_SESSION_H

#include "contrib/sqlite/logged/draft.h"
#include "contrib/sqlite/logged/tenancy.h"

struct session {
    struct tenancy tenancy;
    struct draft draft;
    int level;           /* the SQLITE_LOCK_* that SQLite believes in */
    uint64_t mark;       /* covers every commit that this connection has seen or made */
    bool cache_is_wrong; /* SQLite's, in a way that the change counter may not show */
};

/* -EAGAIN for SQLITE_BUSY. `will_write` is a guess, and changes only how it waits. */
int session_lock(struct session *self, int level, bool will_write);
/* Discards what was not committed. */
void session_unlock(struct session *self, int level);

int session_read(struct session *self, void *to, size_t length, uint64_t offset);
int session_write(struct session *self, const void *from, size_t length, uint64_t offset);
int session_commit(struct session *self);
/* Waits until the last commit is durable. */
int session_await(struct session *self);

#endif

/*
 * tenancy.h - takes a database from plain connections for the first logged one, and gives it back after the
 * last.
 *
 * Q5  The database and its journal are open with PP_LOGGED only behind the fence, and the fence comes down
 * only when both are whole on disk and out of the log. So no plain connection reads a file that is
 * incomplete, and no recovery replays the log over what one has written.
 */
#ifndef CONTRIB_SQLITE_LOGGED_TENANCY_H
#define CONTRIB_SQLITE_LOGGED_TENANCY_H

#include "contrib/sqlite/logged/locks.h"
#include "contrib/sqlite/logged/seat.h"
#include "contrib/sqlite/logged/store.h"

struct tenancy {
    struct store store;
    struct locks locks;
    struct seat *seat;
};

/* Opens the store, unless it is open. -EAGAIN: a plain connection has a lock. `wait` is attachment_renew()'s.
 */
int tenancy_begin(struct tenancy *self, bool wait);
/* True if `status` says that the pool has stopped or the process has forked. The store and locks are then
 * gone. */
bool tenancy_lose(struct tenancy *self, int status);
/* Lets go of everything. A failure means that the fence stays. */
int tenancy_end(struct tenancy *self);

#endif

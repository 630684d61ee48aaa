/* deadlock.h - finds cycles among the backends that wait for pages, and for files' ends. */
#ifndef BUFMGR_DEADLOCK_H
#define BUFMGR_DEADLOCK_H

#include "bufmgr/bufmgr.h"

/*
 * For the wait module, before each such sleep. Marks the backend blocked, which the caller undoes, and gives
 * -EDEADLK if it is to break a cycle. `context` is its bufmgr.
 */
int deadlock_check(void *context);

/* The same for a call with PP_ASYNC, which has just made or repeated that wish. */
int deadlock_check_wish(struct bufmgr *self, struct wish *wish);

/* Before the retry of a backend whose `lost_to` is set: lets the winner get through first. */
void deadlock_give_way(struct bufmgr *self);
bool deadlock_winner_waits(const struct bufmgr *self);

/* Lists the slots that hold what `slot` is waiting for, and returns their number. */
uint32_t deadlock_find_blockers(const struct bufmgr *self, uint32_t slot, uint16_t blockers[MAX_BACKENDS]);

#endif

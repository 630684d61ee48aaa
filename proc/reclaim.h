/* reclaim.h - gives up what a slot holds, for a process that is dead or is leaving. */
#ifndef PROC_RECLAIM_H
#define PROC_RECLAIM_H

#include "proc/pool.h"

/* Undoes and frees all that a dead process held, logs it, and wakes everyone. Never waits; can be redone. */
void pool_reclaim(struct pool *self, uint32_t slot, const char *cause);
/* A backend that detaches reclaims itself. The launcher hands on the I/O that is still in flight. */
void pool_reclaim_self(struct pool *self);

#endif

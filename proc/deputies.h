/*
 * deputies.h - the launcher's watch over its workers, and the extra ones that it forks when they are stuck.
 *
 * While any worker has a task, the launcher looks at them all on a tick, and marks those that have not moved
 * on (storage/stall.h). A queue whose servers are all stuck gets a deputy, and so does a stuck checkpointer.
 * A deputy is a worker like any other, but it has no ring, keeps no write lock, is not replaced and is never
 * the heir. It leaves by itself once nobody is stuck. An idle pool has no ticks.
 */
#ifndef PROC_DEPUTIES_H
#define PROC_DEPUTIES_H

#include "proc/children.h"

struct watched_worker {
    AO_t beat;      /* at the last tick */
    uint32_t ticks; /* for which that has been the same, and odd */
};

/* Starts as zeros. */
struct deputies {
    uint64_t next_tick;   /* 0 while the pool is idle */
    uint64_t quiet_until; /* a busy disk can call for a deputy every second, which must not fill the log */
    struct watched_worker workers[MAX_OWN_SLOTS];
};

/* For each turn of the launcher's loop. Returns when it next wants one. */
uint64_t deputies_tend(struct deputies *self, struct children *children);

#endif

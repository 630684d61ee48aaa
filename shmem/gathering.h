/*
 * gathering.h - lets those whom one sync has just released share the next.
 *
 * Were the next to begin at once, it would leave them out. They would fall into two groups that take turns,
 * and each would wait for two syncs. So while they keep coming back, whoever syncs waits for them, for the
 * time of one sync at most. If few come, it does without for a while.
 */
#ifndef SHMEM_GATHERING_H
#define SHMEM_GATHERING_H

#include "shmem/wait.h"

enum {
    /* One who has just been released is back this soon, if it has no other work. */
    COMEBACK_US = 60
};

/* The syncer's. It is only advice, and all zeros will do. */
struct gathering {
    AO_t sync_ns; /* a moving average */
    AO_t crowd;   /* the backends that were waiting as the last sync ended, for that one or for the next */
    AO_t skips;   /* syncs to go without gathering */
};

void gathering_note_sync(struct gathering *self, uint64_t took_ns, uint32_t crowd);
/* Before a sync, for which backends wait under `key`. */
void gathering_await(struct gathering *self, const struct member *member, wait_key key);

#endif

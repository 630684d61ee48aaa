/*
 * preload.h - reads pages that nobody has asked for into buffers that nobody has used. For the warmer alone.
 *
 * It opens no file and pins no page, so nothing that a program does can find it in the way. All that it holds
 * are reads in progress, which are their handles' (A1), and which a truncate or an unlink simply waits for.
 */
#ifndef BUFMGR_PRELOAD_H
#define BUFMGR_PRELOAD_H

#include "bufmgr/bufmgr.h"

/* Shared. See worker/warmer.h. */
struct warm_state {
    /* The warmer's, once the launcher has set the first. */
    AO_t loading;
    AO_t attempts;
    AO_t buffers_passed;
    AO_t noted; /* the last request that the list covers */

    AO_t requested; /* any worker's */
    AO_t awaited;   /* the checkpointer's: a request that is not to be put off */
};

/* An entry of the file table, for as long as it is that file's. */
struct preload_target {
    file_id file;
    uint64_t generation;
};

struct preload {
    struct preload_target target;
    pp_block block;
    uint32_t count;        /* in: wanted, at most a handle's list. Out: dealt with. */
    const uint32_t *heats; /* for each, as policy_heat() gave it */
    aio_ref io;            /* out: a read that was started, or 0 */
};

/* At most so many buffers are still unused. */
uint32_t preload_room(const struct bufmgr *self);

/*
 * Passes over blocks that are cached, and starts at most one read. -ENOBUFS: the pool is full. -ERANGE: the
 * file has no more blocks for us, as it is shorter, gone or evicted. -EAGAIN: try again. None has a message.
 */
int preload_start(struct bufmgr *self, struct preload *preload);
/* How many pages that read brought. It has finished, and its handle has been kept. */
uint32_t preload_count_arrived(const struct bufmgr *self, aio_ref io);

#endif

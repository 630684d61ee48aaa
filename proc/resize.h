/* resize.h - the launcher's part in changing shared_buffers. bufmgr/extent.h has the steps. */
#ifndef PROC_RESIZE_H
#define PROC_RESIZE_H

#include "proc/change.h"
#include "proc/pool.h"

/* A shrink's way to the buffers being empty. */
struct emptying {
    buffer_id first_in_use; /* those before it were empty when we looked */
    buffer_id farthest;     /* that `first_in_use` has been */
    uint64_t complain_at;   /* unless it gets farther by then */
    uint32_t patience_ms;   /* of the last pass that we asked for */
    uint64_t ask_at;        /* for the next; 0 until we have seen the last one end */
};

struct resize {
    struct pool *pool;
    struct backing backing;
    struct backed backed;
    struct emptying emptying;
};

void resize_init(struct resize *self, struct pool *pool, int segment_fd);
/* See change.h. */
int resize_pursue(struct resize *self, uint32_t goal, struct change_progress *progress);

#endif

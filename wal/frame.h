/*
 * frame.h - seals the open epoch, and makes it durable. For the WAL writer, or an heir.
 *
 * Sealing raises the epoch, and then sets a flag in every commit word. A commit that still has the old epoch
 * either made its swap before that, and is in its ring for us to find, or fails it and tries again in the new
 * one. Only a slot's occupant clears the flag, so the word cannot come back under one that is stopped.
 *
 * The rings keep a frame's commits until it is durable. So a successor builds the same frame from them,
 * writes all of it again, and need not know how its predecessor's sync ended.
 */
#ifndef WAL_FRAME_H
#define WAL_FRAME_H

#include "wal/wal.h"

/* Has an epoch been sealed that is not durable yet? */
static inline bool
frame_is_unfinished(const struct wal_state *state)
{
    return word_load(&state->epoch) > word_load(&state->durable) + 1;
}

struct frame_report {
    uint64_t commits; /* backends' */
    uint64_t synced_at;
    uint32_t waiters; /* backends that were asleep then, for this frame or for the next */
};

/* Finishes that one, or else the open one. After -ENOSPC or -ESHUTDOWN the log has not failed: call it again.
 */
int frame_write_next(struct wal *self, struct frame_report *report);

#endif

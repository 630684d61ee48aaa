/*
 * follow.h - what a follower's backends share with the worker that moves it forward.
 *
 * A follower shows one *moment* of its writer's at a time, and goes from one to the next by a *step*
 * (step.h). Hits know nothing of this: a step claims the files that it changes, as a truncate does.
 *
 * F1: no step is made while a transaction is open, or changes a page whose lock is held.
 * F2: a valid page has its bytes as of the present moment, unless a step has claimed its file.
 */
#ifndef BUFMGR_FOLLOW_H
#define BUFMGR_FOLLOW_H

#include "bufmgr/open_file.h"

enum {
    MOMENT_SOURCE_BYTES = 5376
};

struct moment {
    uint64_t mark;
    uint64_t gap_count;
    struct wal_gap gaps[WAL_MOST_GAPS]; /* the marks whose commits were lost */
    char source[MOMENT_SOURCE_BYTES];   /* the follower's, for its successor */
};

/* By backend. Its own, and cleared for it after its death. */
struct follow_slot {
    alignas(CACHE_LINE) AO_t began_ns; /* its open transaction; or 0 */
};

/* By file. Both change under the file's claim. */
struct followed_file {
    AO_t is_gone; /* the writer has unlinked it, or no longer logs it */
    AO_t next_bytes;
};

/* The follower's, or that of whoever completes a step that it began. */
struct follow_state {
    alignas(CACHE_LINE) AO_t claim; /* a step's: holds off transactions */
    AO_t obstacle_since;            /* when the oldest reader that a step is waiting for began; or 0 */
    AO_t obstacle;                  /* the buffer + 1 that it is waiting for; or 0 */
    AO_t is_obstacle_pin;           /* even a pin of that is in its way */

    AO_t steps; /* made so far. Raising it makes one. Its parity picks the moment. */
    AO_t steps_after_this;
    struct moment moments[2];
    struct wal_error read_failure; /* the latest */

    alignas(CACHE_LINE) AO_t awaited_until; /* anyone's: till then, somebody wants a later moment soon */
};

void follow_layout(struct bufmgr *self, struct layout *layout);

/* These two go around a transaction. The second is also for a reclaim. */
int follow_hold_still(struct bufmgr *self);
void follow_let_go(struct bufmgr *self, uint32_t slot);

/* A buffer that was pinned earlier has just been locked. May it stay so? */
bool follow_allows_lock(const struct bufmgr *self, buffer_id buffer);
/* If not, this comes between giving the lock up and trying again. */
int follow_await_page(struct bufmgr *self, buffer_id buffer, unsigned flags);

/* -ESTALE if the writer no longer has the file. */
int follow_check_file(const struct pp_file *file);
/* Gives a read's error its message. */
int follow_explain_read(const struct pp_file *file, pp_block block, int result);

uint64_t follow_mark(const struct bufmgr *self);
/* Waits for a moment that the mark's commits are part of. It heeds PP_NOWAIT among `flags`. */
int follow_await(struct bufmgr *self, uint64_t mark, unsigned flags);

static inline wait_key
follow_step_key(void)
{
    return wait_key_of(WAIT_STEP, 0);
}

#endif

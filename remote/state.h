/* state.h - what a pool's other processes know of its dealings with an object store. */
#ifndef REMOTE_STATE_H
#define REMOTE_STATE_H

#include "remote/store.h"
#include "wal/wal.h"

/* The worker that talks to the store writes these, unless they say otherwise. Its successor goes on from
 * them. */
struct remote_state {
    alignas(CACHE_LINE) AO_t published; /* the highest mark that the store has, + 1; 0 until that is known */
    AO_t requested;                     /* anyone raises it: the highest that has been waited for, + 1 */
    AO_t finishing_since;               /* the launcher's: when the last checkpoint was done, or 0 */
    AO_t has_finished;                  /* the publisher will do no more: see `outcome` */

    alignas(CACHE_LINE) AO_t term;
    AO_t behind_since; /* by clock_now(): when the oldest change that is not passed on was seen; or 0 */
    AO_t last_error_s; /* since 1970 */
    struct wal_error last_error, outcome;
};

enum remote_role {
    REMOTE_NONE,
    REMOTE_WRITER,
    REMOTE_FOLLOWER
};

static inline enum remote_role
remote_role_of(const struct settings *settings)
{
    if (settings->follow)
        return REMOTE_FOLLOWER;
    return *settings->remote && !settings->private_pool ? REMOTE_WRITER : REMOTE_NONE;
}

const char *remote_role_name(enum remote_role role);
uint64_t remote_lag_ms(const struct remote_state *state);

int remote_open_store(const struct settings *settings, struct store **store);
/* Takes this thread's message. */
void remote_note_error(struct remote_state *state, int status);
/* Moves the store's totals into this process's counters, and its last failure into the state. */
void remote_count(struct remote_state *state, const struct member *member, struct store *store);

#endif

/*
 * wishes.h - the locks that a backend's calls with PP_ASYNC are waiting for.
 *
 * Such a wait holds no pin and has no place in the lock's queue. It listens for one backend that is in its
 * way, and leaves a *wish* for the search for deadlocks. The program may have given the call up since, so a
 * wish proves something only about the moment at which the call was last repeated.
 */
#ifndef BUFMGR_WISHES_H
#define BUFMGR_WISHES_H

#include "bufmgr/bufmgr.h"

/*
 * Further waits are woken, but not searched. That hides no deadlock for good: each wish that has a place is
 * either granted in the end, which makes room, or is itself waiting for a cycle.
 */
enum {
    MAX_WISHES = 8
};

/* Only its backend writes it, `wanted` last. Its reclaimer clears that. */
struct wish {
    AO_t wanted; /* a wait_key, or 0 */
    AO_t tag;    /* nothing keeps the buffer from being reused */
    AO_t since;
    AO_t repeated_at; /* 0 until it has been */
    AO_t blockers;    /* a slot_set: those who were in its way at the last try */
    uint64_t round, asked_at, timed_from;
};

static inline struct wish *
wishes_of(const struct bufmgr *self, uint32_t slot)
{
    return self->wishes + (size_t) slot * MAX_WISHES;
}

/* For a lock that was not to be had, in the mode of `flags`. -EINPROGRESS, -EDEADLK or -ETIMEDOUT. */
int wishes_await_lock(struct bufmgr *self, buffer_id buffer, unsigned flags);
/* The same, for a caller that is already listening. */
int wishes_note(struct bufmgr *self, wait_key wanted);

void wishes_forget_granted(struct bufmgr *self);
void wishes_forget_given_up(struct bufmgr *self);
void wishes_forget_all(const struct bufmgr *self, uint32_t slot);

#endif

/*
 * content.h - locks on a pinned page's bytes. `flags` is the public one of each call: a mode, and PP_NOWAIT.
 *
 * Each lock is taken through a pin of its own, and repeats.h adds them up. Outside a transaction only shared
 * locks may be combined.
 */
#ifndef BUFMGR_CONTENT_H
#define BUFMGR_CONTENT_H

#include "bufmgr/bufmgr.h"

int content_lock_slowly(struct bufmgr *self, buffer_id buffer, unsigned flags);
/* Changes the lock of a pin that has one in the mode `held`, to PP_EXCLUSIVE or PP_CLEANUP. */
int content_upgrade(struct bufmgr *self, buffer_id buffer, unsigned held, unsigned flags);
void content_unlock_shared(struct bufmgr *self, buffer_id buffer);

typedef bool content_test_fn(const struct bufmgr *self, buffer_id buffer);
/* Waits while `is_busy`, with no wish for the lock. Whoever ends that wakes the lock's watchers. */
int content_watch(struct bufmgr *self, buffer_id buffer, unsigned flags, content_test_fn *is_busy);
/* Waits while another backend has the page unsettled by an edit, or with `only_zeroing` by PP_ZERO. */
int content_await_edit(struct bufmgr *self, buffer_id buffer, unsigned flags, bool only_zeroing);

/* The mode of the lock that these flags take, or 0. */
static inline unsigned
content_mode(unsigned flags)
{
    return flags & PP_CLEANUP ? PP_EXCLUSIVE : flags & (PP_SHARED | PP_EXCLUSIVE);
}

static inline bool
content_is_mine(const struct bufmgr *self, buffer_id buffer)
{
    return lwlock_owner(&bufmgr_descriptor(self, buffer)->lock) == self->member->slot + 1;
}

static inline bool
content_is_shared_by_me(const struct bufmgr *self, buffer_id buffer)
{
    return holder_has(self->holder, buffer, HOLDS_SHARE);
}

static inline void
content_unlock_exclusive(struct bufmgr *self, buffer_id buffer)
{
    struct repeat *repeat = repeats_find(&self->repeats, buffer);

    if (likely(!repeat) || --repeat->exclusives == 0)
        lwlock_disown(self->member, &bufmgr_descriptor(self, buffer)->lock,
                      wait_key_of(WAIT_CONTENT_LOCK, buffer));
}

static inline void
content_unlock(struct bufmgr *self, buffer_id buffer, unsigned mode)
{
    if (mode == PP_EXCLUSIVE)
        content_unlock_exclusive(self, buffer);
    else if (mode == PP_SHARED)
        content_unlock_shared(self, buffer);
}

/* The pin has no lock yet. */
static ALWAYS_INLINE int
content_lock(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    if (!(flags & PP_EXCLUSIVE) || repeats_find(&self->repeats, buffer) || unlikely(self->follow) ||
        !lwlock_try_exclude(self->member, &bufmgr_descriptor(self, buffer)->lock))
        return content_lock_slowly(self, buffer, flags);
    return 0;
}

#endif

/* content.h - locks on a pinned page's bytes. `flags` is the public one of each call: a mode, and PP_NOWAIT.
 */
#ifndef BUFMGR_CONTENT_H
#define BUFMGR_CONTENT_H

#include "bufmgr/bufmgr.h"

int content_lock_slowly(struct bufmgr *self, buffer_id buffer, unsigned flags);
void content_unlock_shared(struct bufmgr *self, buffer_id buffer);

/* Waits while another backend has the page unsettled by an edit, or with `only_zeroing` by PP_ZERO. */
int content_await_edit(struct bufmgr *self, buffer_id buffer, unsigned flags, bool only_zeroing);

static inline bool
content_is_mine(const struct bufmgr *self, buffer_id buffer)
{
    return lwlock_owner(&bufmgr_descriptor(self, buffer)->lock) == self->member->slot + 1;
}

static inline void
content_unlock_exclusive(struct bufmgr *self, buffer_id buffer)
{
    lwlock_disown(self->member, &bufmgr_descriptor(self, buffer)->lock,
                  wait_key_of(WAIT_CONTENT_LOCK, buffer));
}

int content_finish_exclusive(struct bufmgr *self, buffer_id buffer, unsigned flags);

static ALWAYS_INLINE int
content_lock(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    if (!(flags & PP_EXCLUSIVE) || (AO_load(&self->holder.stripe[buffer]) & self->holder.share) ||
        !lwlock_try_own(self->member, &bufmgr_descriptor(self, buffer)->lock))
        return content_lock_slowly(self, buffer, flags);
    if (unlikely(holders_any(&self->holders, buffer, HOLDERS_SHARES, &(struct holder){0})))
        return content_finish_exclusive(self, buffer, flags);
    return 0;
}

#endif

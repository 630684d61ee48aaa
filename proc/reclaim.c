/* reclaim.c - gives up what a slot holds. */
#include "proc/reclaim.h"

void
pool_reclaim(struct pool *self, uint32_t slot, const char *cause)
{
    const struct member *member = &self->member;
    const struct slot *entry = &member->slots[slot];

    wait_reclaim(member, slot);

    struct reclaimed reclaimed = bufmgr_reclaim(&self->bufmgr, slot);

    wal_reclaim(&self->wal, slot);
    storage_reclaim(&self->storage, slot);
    aio_reclaim(&self->aio, slot);
    /* It may have died between changing anything at all and waking those who wait for it. */
    wake_everyone(member);

    const char *role = member_role_name((enum role) word_load(&entry->role));
    int pid = (int) word_load(&entry->pid);

    if (slot < member->max_backends)
        member_log(member, "%s backend %d %s; rolled back %u edits, released %u locks and %u pins", role, pid,
                   cause, reclaimed.edits, reclaimed.locks, reclaimed.pins);
    else
        member_log(member, "%s %d %s; its work will be redone", role, pid, cause);
}

/* A signal handler may have jumped out of any call, or be detaching in the middle of it. So nothing is
 * assumed. */
void
pool_reclaim_self(struct pool *self)
{
    bool was_in_line = wait_reclaim(&self->member, self->member.slot);

    bufmgr_reclaim(&self->bufmgr, self->member.slot);
    if (was_in_line)
        wake_everyone(&self->member); /* others may have been left asleep because it was our turn */
    wal_reclaim(&self->wal, self->member.slot);
    storage_reclaim(&self->storage, self->member.slot);
    if (word_load(&self->storage.table->orphanings))
        hands_wake_writer(&self->bufmgr);
}

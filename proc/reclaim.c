/* reclaim.c - gives up what a slot holds. */
#include "proc/reclaim.h"

#include "bufmgr/evict.h"
#include "bufmgr/open_file.h"

void
pool_reclaim(struct pool *self, uint32_t slot, const char *cause)
{
    const struct member *member = &self->member;
    const struct slot *entry = &member->slots[slot];
    struct reclaimed reclaimed = bufmgr_reclaim(&self->bufmgr, slot);

    bufmgr_reclaim_short_locks(&self->bufmgr, slot);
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

static bool
holds_pages(const struct bufmgr *bufmgr)
{
    for (const struct pp_file *file = bufmgr->files; file; file = file->next)
        if (file->pages_out > 0 || file->streams > 0)
            return true;
    return false;
}

void
pool_reclaim_self(struct pool *self)
{
    if (holds_pages(&self->bufmgr))
        bufmgr_reclaim(&self->bufmgr, self->member.slot);
    storage_reclaim(&self->storage, self->member.slot);
    if (word_load(&self->storage.table->orphanings))
        evict_wake_writer(&self->bufmgr);
}

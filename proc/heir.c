/*
 * heir.c - writes the pool out after the launcher's death.
 *
 * That death closes the gate, and makes every worker give up what it waits for and come here. They line up on
 * one robust mutex. Its holder works alone, and if it dies too the next starts again. Nothing here needs a
 * backend to be reclaimed: writes see past open edits, and take no lock that a backend could hold.
 */
#include "proc/heir.h"

#include "aio/serve.h"
#include "proc/protocol.h"
#include "proc/reclaim.h"

#include <unistd.h>

enum {
    PATIENCE_S = 60,
    RETRY_PAUSE_MS = 500
};

static bool
is_working(const struct slot *slot)
{
    return word_load(&slot->role) > ROLE_LEFT && lifeline_held(&slot->lifeline);
}

static void
await_other_workers(struct pool *pool)
{
    struct member *member = &pool->member;

    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++) {
        struct slot *entry = &member->slots[slot];

        if (slot == member_launcher_slot(member))
            continue;
        while (slot != member->slot && is_working(entry))
            clock_sleep(NS_PER_MS);
        if (slot > member_launcher_slot(member) && word_load(&entry->role) == ROLE_LEFT)
            continue;
        if (!lifeline_held(&entry->lifeline) && word_load(&entry->role) != ROLE_FREE) {
            pool_reclaim(pool, slot, "is gone too");
            member_free_slot(member, slot);
        }
    }
}

static void
write_out(struct pool *pool)
{
    uint64_t deadline = clock_now() + PATIENCE_S * NS_PER_S;
    int status;

    aio_resume_begun_calls(&pool->aio);
    for (bool first = true; (status = checkpoint_now(&pool->bufmgr, false)) < 0; first = false) {
        if (first)
            member_log(&pool->member, "cannot write the pool out: %s", error_message());
        if (status == -ESTALE || !checkpoint_left_pages(&pool->bufmgr) || clock_now() > deadline)
            break;
        clock_sleep(RETRY_PAUSE_MS * NS_PER_MS);
    }
    if (status < 0)
        member_log(&pool->member, "pool stopped, and committed edits are lost: %s", error_message());
    else
        member_log(&pool->member, "pool stopped; every committed edit is written and synced");
}

void
heir_take_over(struct pool *pool)
{
    struct member *member = &pool->member;
    AO_t *role = &member->slots[member->slot].role;

    word_publish(role, ROLE_LEFT);
    lifeline_hold(pool->succession);
    if (!word_load(&member->roster->dismissed)) {
        /* Should we die, the kernel frees the succession before our lifeline: the next must wait for that. */
        word_publish(role, member_worker_role(member, member->slot));
        member->is_heir = true;
        member_log(member, "the launcher died; closing the pool");
        pool_finish_closing(pool);
        await_other_workers(pool);
        write_out(pool);
        if (!member->settings.private_pool)
            unlinkat(pool->storage.dir_fd, SOCKET_NAME, 0);
        word_store(&member->roster->dismissed, DISMISSED_BY_HEIR);
    }
    lifeline_drop(pool->succession);
}

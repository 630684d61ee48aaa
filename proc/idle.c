/*
 * idle.c - stops a pool that has had no backend for idle_timeout.
 *
 * It writes the pool out first, while that is still open. So a backend that comes meanwhile need not wait,
 * and keeps the cache. And a pool whose disk is full stays usable and tries again, since nobody is there to
 * read that a stop has failed.
 */
#include "proc/idle.h"

#include "proc/stopping.h"

enum {
    FIRST_PATIENCE_MS = 1000, /* whoever started the pool has yet to attach */
    RETRY_PAUSE_MS = 1000
};

uint64_t
idle_tend(struct launcher *self)
{
    struct pool *pool = &self->pool;
    struct idleness *idle = &self->idleness;
    uint64_t timeout_ms = member_setting(&pool->member, idle_timeout);

    if (!timeout_ms || self->stage != STAGE_OPEN || self->launch->ignores_idleness ||
        word_load(&pool->member.roster->backends) > 0) {
        idle->since = 0;
        return NO_DEADLINE;
    }
    if (!idle->since || idle->admissions != self->peers.admissions)
        *idle = (struct idleness){.since = clock_now(), .admissions = self->peers.admissions};

    uint64_t due = idle->since + max_u64(timeout_ms, idle->admissions ? 0 : FIRST_PATIENCE_MS) * NS_PER_MS;

    if (clock_now() < due)
        return due;
    if (!idle->checkpoint)
        idle->checkpoint = checkpoint_request(&pool->member, pool->board);
    if (word_load(&pool->board->done) < idle->checkpoint)
        return NO_DEADLINE;
    if (pool->board->pages_left) {
        idle->since = clock_after_ms(RETRY_PAUSE_MS);
        idle->checkpoint = 0;
        return idle->since;
    }
    member_log(&pool->member, "no backend has come within idle_timeout");
    stopping_begin(self, false);
    return NO_DEADLINE;
}

/* gathering.c - see gathering.h. */
#include "shmem/gathering.h"

#include <sched.h>

enum {
    SYNCS_AVERAGED = 8,
    SKIPS_AFTER_FAILURE = 16
};

void
gathering_note_sync(struct gathering *self, uint64_t took_ns, uint32_t crowd)
{
    AO_store(&self->sync_ns, (AO_load(&self->sync_ns) * (SYNCS_AVERAGED - 1) + took_ns) / SYNCS_AVERAGED);
    AO_store(&self->crowd, crowd);
}

void
gathering_await(struct gathering *self, const struct member *member, wait_key key)
{
    AO_t crowd = AO_load(&self->crowd);
    AO_t skips = AO_load(&self->skips);

    if (crowd < 2)
        return;
    if (skips > 0) {
        AO_store(&self->skips, skips - 1);
        return;
    }

    uint32_t at_first = wait_count(member, key);
    uint32_t gathered = at_first;
    uint64_t now = clock_now();
    uint64_t latest = now + AO_load(&self->sync_ns);

    for (uint64_t last_came = now;
         gathered < crowd && now < min_u64(latest, last_came + COMEBACK_US * NS_PER_US);) {
        sched_yield();

        uint32_t count = wait_count(member, key);

        now = clock_now();
        if (count > gathered) {
            gathered = count;
            last_came = now;
        }
    }
    if (2 * (AO_t) gathered < at_first + crowd)
        AO_store(&self->skips, SKIPS_AFTER_FAILURE);
}

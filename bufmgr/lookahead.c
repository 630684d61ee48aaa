/* lookahead.c - how many pins a backend's streams may hold ahead of their callers. */
#include "bufmgr/lookahead.h"

static uint64_t
excess_over(uint64_t value, uint64_t limit)
{
    return value > limit ? value - limit : 0;
}

static uint64_t
raise_quota(struct bufmgr *self, uint64_t quota, uint64_t wanted)
{
    AO_t *own = &self->quotas[self->member->slot];
    uint64_t total = 0;

    word_publish(own, wanted);
    for (AO_t slot = word_load(&self->member->roster->slots_used); slot-- > 0;)
        total += word_load(&self->quotas[slot]);
    quota = max_u64(quota, excess_over(wanted, excess_over(total, bufmgr_size(self) / 2)));
    word_store(own, quota);
    return quota;
}

uint32_t
lookahead_allowance(struct bufmgr *self, uint32_t held, uint32_t wanted)
{
    AO_t *own = &self->quotas[self->member->slot];
    uint64_t fair = bufmgr_size(self) / 2 / (uint32_t) max_u64(word_load(&self->member->roster->backends), 1);
    uint64_t allowed = min_u64(wanted, excess_over(divide_up(fair, self->stream_count), held));
    uint64_t needed = min_u64(self->lookahead_pins + allowed, fair);
    uint64_t quota = word_load(own);

    if (quota > fair)
        word_store(own, max_u64(fair, self->lookahead_pins));
    else if (quota < needed)
        needed = min_u64(needed, raise_quota(self, quota, min_u64(2 * needed, fair)));
    return (uint32_t) excess_over(needed, self->lookahead_pins);
}

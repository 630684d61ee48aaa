/*
 * repeats.h - a backend's second and later pins and shared locks of a buffer. The first of each is its bit
 * in shared memory, so the usual page never comes here.
 */
#ifndef BUFMGR_REPEATS_H
#define BUFMGR_REPEATS_H

#include "bufmgr/descriptor.h"

struct repeat {
    uint32_t key; /* buffer + 1, or 0 */
    uint32_t pins;
    uint32_t shares;
};

/* Open addressing, at most half full. */
struct repeats {
    struct repeat *entries;
    uint32_t mask;
    uint32_t count;
};

int repeats_init(struct repeats *repeats);
void repeats_free(struct repeats *repeats);
int repeats_add_pin(struct repeats *repeats, buffer_id buffer);
void repeats_drop_pin(struct repeats *repeats, struct repeat *entry);

static inline uint32_t
repeats_home(const struct repeats *repeats, uint32_t key)
{
    return (uint32_t) (key * UINT64_C(0x9e3779b97f4a7c15) >> 32) & repeats->mask;
}

/* Its entry, or the empty one where it would go. */
static inline struct repeat *
repeats_probe(const struct repeats *repeats, uint32_t key)
{
    uint32_t at = repeats_home(repeats, key);

    while (repeats->entries[at].key && repeats->entries[at].key != key)
        at = (at + 1) & repeats->mask;
    return &repeats->entries[at];
}

static inline struct repeat *
repeats_find(const struct repeats *repeats, buffer_id buffer)
{
    struct repeat *entry = likely(repeats->count == 0) ? NULL : repeats_probe(repeats, buffer + 1);

    return entry && entry->key ? entry : NULL;
}

#endif

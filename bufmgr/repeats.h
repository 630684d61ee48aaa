/*
 * repeats.h - the buffers that a backend holds more than once: through several pins, or for its transaction.
 *
 * Each pin may need a lock, and shared memory shows only the sum: the pin bit, the share bit while any needs
 * the shared lock, and the lock word while any needs the exclusive one. For a buffer with one pin that says
 * it all, so the usual page never comes here.
 */
#ifndef BUFMGR_REPEATS_H
#define BUFMGR_REPEATS_H

#include "bufmgr/descriptor.h"

struct repeat {
    uint32_t key;  /* buffer + 1, or 0 */
    uint32_t pins; /* besides the first */
    uint32_t shares, exclusives;
    unsigned kept; /* the mode in which the transaction keeps it, through one of those pins; or 0 */
};

/* Open addressing, at most half full. */
struct repeats {
    struct repeat *entries;
    uint32_t mask;
    uint32_t count;
};

int repeats_init(struct repeats *repeats);
void repeats_free(struct repeats *repeats);
int repeats_make_room(struct repeats *repeats);
/* The buffer has no entry. The new one is all zeros but for its key. Both move other entries. */
int repeats_add(struct repeats *repeats, buffer_id buffer, struct repeat **entry);
void repeats_remove(struct repeats *repeats, struct repeat *entry);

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

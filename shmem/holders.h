/*
 * holders.h - who pins each object, and who holds its lock shared: two bits for each backend.
 *
 * The bits are in words[stripe][object], 32 backends to a word. Neighbouring slots use different stripes,
 * so that readers of one hot page do not share a cache line. Those who ask "does anyone hold it?" read every
 * stripe in use, so four stripes fill up before the next four open. Workers have no bits.
 *
 * Only a backend sets its own bits. It clears them too, or the launcher does once it is dead.
 */
#ifndef SHMEM_HOLDERS_H
#define SHMEM_HOLDERS_H

#include "shmem/member.h"

enum {
    STRIPE_BACKENDS = 32,
    GROUP_STRIPES = 4,
    GROUP_BACKENDS = STRIPE_BACKENDS * GROUP_STRIPES
};

#define HOLDERS_PINS UINT64_C(0x5555555555555555)
#define HOLDERS_SHARES (HOLDERS_PINS << 1)

struct holders {
    AO_t *words;
    uint64_t stride; /* words in a stripe */
    const AO_t *slots_used;
};

/* One backend's bits. */
struct holder {
    AO_t *stripe;
    AO_t pin;
    AO_t share;
};

static inline uint32_t
holders_stripes_for(uint64_t slots)
{
    return (uint32_t) (slots / GROUP_BACKENDS * GROUP_STRIPES +
                       min_u64(slots % GROUP_BACKENDS, GROUP_STRIPES));
}

static inline void
holders_layout(struct holders *holders, struct layout *layout, const struct member *member, uint64_t objects)
{
    /* The extra line keeps one object's words out of one cache set. */
    holders->stride = round_up(objects, CACHE_LINE / sizeof(AO_t)) + CACHE_LINE / sizeof(AO_t);
    holders->words =
        layout_region(layout, holders_stripes_for(member->max_backends) * holders->stride, sizeof(AO_t));
    holders->slots_used = member->roster ? &member->roster->slots_used : NULL;
}

static inline struct holder
holder_of(const struct holders *holders, uint32_t slot)
{
    uint32_t stripe = slot / GROUP_BACKENDS * GROUP_STRIPES + slot % GROUP_STRIPES;
    AO_t pin = (AO_t) 1 << slot % GROUP_BACKENDS / GROUP_STRIPES * 2;

    return (struct holder){
        .stripe = holders->words + stripe * holders->stride, .pin = pin, .share = pin << 1};
}

static inline bool
holders_include(const struct holders *holders, uint32_t object, AO_t kinds, uint32_t slot)
{
    struct holder holder = holder_of(holders, slot);

    return word_load(&holder.stripe[object]) & (holder.pin | holder.share) & kinds;
}

/* Is any of `kinds` set by a backend other than `except`, which is all zeros to except nobody? */
static inline bool
holders_any(const struct holders *holders, uint32_t object, AO_t kinds, const struct holder *except)
{
    AO_t *stripe = holders->words;
    AO_t found = 0;

    for (uint32_t left = holders_stripes_for(word_load(holders->slots_used)); left > 0; left--) {
        found |= word_load(&stripe[object]) & ~(stripe == except->stripe ? except->pin | except->share : 0);
        stripe += holders->stride;
    }
    return found & kinds;
}

#endif

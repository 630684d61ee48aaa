/*
 * holders.h - who pins each object, and who holds its lock shared: two bits for each, in an array of each
 * backend's own. So taking and leaving a hold writes no line that another backend writes. Workers have no
 * bits.
 *
 * Whoever asks "does anyone hold it?" must know whose arrays to read. So a backend that holds an object is
 * also in a slot_set that the object keeps, which it joins once and does not leave when it lets go. The set
 * lies in the word of the lock that the asker takes, and is emptied only under that lock, by one who has seen
 * the holders go. So a holder that sees, in one load, that the lock is free and that it is in the set, will
 * be found by the lock's next owner.
 *
 * Only a backend writes its own bits, or the launcher does once it is dead.
 */
#ifndef SHMEM_HOLDERS_H
#define SHMEM_HOLDERS_H

#include "shmem/member.h"

enum {
    HOLDS_PIN = 1,
    HOLDS_SHARE = 2,
    HOLDS_BOTH = HOLDS_PIN | HOLDS_SHARE,
    OBJECTS_IN_WORD = 32
};

_Static_assert((int) MAX_BACKENDS <= (int) SLOT_SET_SLOTS, "a slot_set must tell all backends apart");

struct holders {
    AO_t *words;
    uint64_t stride; /* words for each backend */
    uint32_t backends;
};

/* One backend's bits. */
struct holder {
    AO_t *words;
};

void holders_layout(struct holders *holders, struct layout *layout, const struct member *member,
                    uint64_t objects);

/* Does a backend in the set, other than the one in slot `except`, hold the object in one of these ways? */
bool holders_any(const struct holders *holders, slot_set set, uint32_t object, unsigned kinds,
                 uint32_t except);

static inline struct holder
holder_of(const struct holders *holders, uint32_t slot)
{
    return (struct holder){holders->words + slot * holders->stride};
}

static inline AO_t *
holder_word(struct holder holder, uint32_t object)
{
    return &holder.words[object / OBJECTS_IN_WORD];
}

static inline AO_t
holder_bits(uint32_t object, unsigned kinds)
{
    return (AO_t) kinds << object * 2 % (OBJECTS_IN_WORD * 2);
}

static inline bool
holder_has(struct holder holder, uint32_t object, unsigned kinds)
{
    return word_load(holder_word(holder, object)) & holder_bits(object, kinds);
}

/* A full barrier. */
static inline void
holder_take(struct holder holder, uint32_t object, unsigned kinds)
{
    word_set(holder_word(holder, object), holder_bits(object, kinds));
}

/* Only a release, so the processor may serve later loads first: see lwlock_note_leaving(). */
static inline void
holder_leave(struct holder holder, uint32_t object, unsigned kinds)
{
    AO_t *word = holder_word(holder, object);

    word_store(word, AO_load(word) & ~holder_bits(object, kinds));
    barrier_compiler();
}

static inline bool
holders_include(const struct holders *holders, uint32_t object, unsigned kinds, uint32_t slot)
{
    return holder_has(holder_of(holders, slot), object, kinds);
}

#endif

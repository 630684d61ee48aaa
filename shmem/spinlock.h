/*
 * spinlock.h - a spinlock in the low bits of a word whose other bits go on changing. It names its owner.
 * Nothing searches, waits or calls out while it holds one.
 */
#ifndef SHMEM_SPINLOCK_H
#define SHMEM_SPINLOCK_H

#include "shmem/member.h"

static inline bool
spinlock_try(const struct member *self, AO_t *word)
{
    AO_t value = word_load(word);

    return !(value & OWNER_MASK) && word_swap_if(word, value, value | (self->slot + 1));
}

static inline void
spinlock_release(AO_t *word)
{
    word_clear(word, OWNER_MASK);
}

static inline void
spinlock_reclaim(AO_t *word, uint32_t slot)
{
    if ((word_load(word) & OWNER_MASK) == slot + 1)
        spinlock_release(word);
}

/* One round of waiting for a holder, which may be descheduled, stopped or dead. `rounds` starts at 0. */
void spin_delay(unsigned *rounds);

/* These give up with -ESHUTDOWN once the pool has closed, since a dead holder may then stay for good. */
int spin_delay_while_open(const struct member *self, unsigned *rounds);
int spinlock_await_free(const struct member *self, const AO_t *word);
int spinlock_acquire(const struct member *self, AO_t *word);

#endif

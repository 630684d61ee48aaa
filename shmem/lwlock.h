/*
 * lwlock.h - a sleeping lock that names its owner: one word, and holder bits if it has a shared mode.
 *
 * A writer puts its slot in the word and then waits for the shared bits to go. A reader sets its bit and
 * then reads the word, and steps back if there is an owner. Each side's update is a full barrier, so one of
 * them sees the other, and a waiting writer holds off new readers.
 */
#ifndef SHMEM_LWLOCK_H
#define SHMEM_LWLOCK_H

#include "shmem/holders.h"
#include "shmem/wait.h"

/* A deadline that means: return -EAGAIN rather than wait. */
#define NO_WAITING UINT64_C(0)

enum {
    /* The low bits are the owner, OWNER_MASK. */
    LOCK_SLEEPERS = 1 << OWNER_BITS,         /* some wait for the owner */
    LOCK_DRAINING = 1 << (OWNER_BITS + 1),   /* the owner waits for readers */
    LOCK_FIRST_NOTE = 1 << (OWNER_BITS + 2), /* two bits for the owner to use, which go with the lock */
    LOCK_SECOND_NOTE = LOCK_FIRST_NOTE << 1,
    LOCK_OF_OWNER = OWNER_MASK | LOCK_DRAINING | LOCK_FIRST_NOTE | LOCK_SECOND_NOTE,
    LOCK_PIN_WAITER_SHIFT = 16, /* an owner field: who waits to be the only pinner */
    LOCK_PIN_WAITER = OWNER_MASK << LOCK_PIN_WAITER_SHIFT,
};

struct lwlock {
    AO_t word;
};

/* The owner's slot + 1, or 0. */
static inline uint32_t
lwlock_owner(const struct lwlock *lock)
{
    return word_load(&lock->word) & OWNER_MASK;
}

/* Takes the word. That is the whole lock if it has no shared mode. */
static inline bool
lwlock_try_own(const struct member *self, struct lwlock *lock)
{
    AO_t value;

    while (!((value = word_load(&lock->word)) & OWNER_MASK))
        if (word_swap_if(&lock->word, value, value | (self->slot + 1)))
            return true;
    return false;
}

/* -EAGAIN and -ETIMEDOUT come without a message: the caller knows what the lock protects. */
int lwlock_own(const struct member *self, struct lwlock *lock, wait_key key, uint64_t deadline);
/* The second half of taking it exclusively. On failure the word is given up. */
int lwlock_drain(const struct member *self, struct lwlock *lock, const struct holders *holders,
                 uint32_t object, uint64_t deadline);
int lwlock_share(const struct member *self, struct lwlock *lock, const struct holder *holder, uint32_t object,
                 uint64_t deadline);

static inline void
lwlock_disown(const struct member *self, struct lwlock *lock, wait_key key)
{
    word_clear(&lock->word, LOCK_OF_OWNER);
    wake_flagged(self, &lock->word, LOCK_SLEEPERS, key);
}

void lwlock_wake_drainers(const struct member *self, AO_t word, uint32_t object);

/* Clears some of this backend's holder bits, and wakes those who wait for that. */
static inline void
lwlock_let_go(const struct member *self, const struct lwlock *lock, const struct holder *holder,
              uint32_t object, AO_t bits)
{
    word_clear(&holder->stripe[object], bits);

    AO_t word = word_load(&lock->word);

    if (unlikely(word & (LOCK_DRAINING | LOCK_PIN_WAITER)))
        lwlock_wake_drainers(self, word, object);
}

/* Takes a dead process's name out of the word. The caller wakes everyone. */
void lwlock_reclaim(struct lwlock *lock, uint32_t slot);

#endif

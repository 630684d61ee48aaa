/*
 * lwlock.h - a sleeping lock that names its owner: one word, and holder bits if it has a shared mode.
 *
 * A writer puts its slot in the word and then waits for the shared bits to go. A reader sets its bit and
 * then reads the word, and steps back if there is an owner. Each side's update is a full barrier, so one of
 * them sees the other, and a waiting writer holds off new readers. A reader that upgrades takes the word away
 * from such a writer, which therefore checks that it still has the word after it has seen the last bit go.
 *
 * The word also has the set of those who have been readers since the last writer (holders.h). It is their
 * bits that a writer looks at, so one that follows another writer looks at none.
 *
 * A release wakes the readers and one writer, and whoever runs first gets the lock: handing it to a sleeper
 * would cost a context switch each time. But once the oldest waiter has waited too long, the word names it as
 * next, and others give way. That lapses if it does not come, as it may be stopped.
 */
#ifndef SHMEM_LWLOCK_H
#define SHMEM_LWLOCK_H

#include "shmem/holders.h"
#include "shmem/wait.h"

/* A deadline that means: return -EAGAIN rather than wait. */
#define NO_WAITING UINT64_C(0)

enum {
    /* The low bits are the owner, OWNER_MASK. */
    LOCK_SLEEPERS = 1 << OWNER_BITS,     /* some wait for the owner */
    LOCK_WATCHERS = LOCK_SLEEPERS << 1,  /* some wait for something that the owner does: WAIT_EDIT */
    LOCK_DRAINING = LOCK_SLEEPERS << 2,  /* the owner waits for readers */
    LOCK_UPGRADING = LOCK_SLEEPERS << 3, /* the owner was a reader, and the word cannot be taken from it */
    LOCK_NOTE = LOCK_SLEEPERS << 4,      /* for the owner to use; goes with the lock */
    LOCK_OF_OWNER = OWNER_MASK | LOCK_DRAINING | LOCK_UPGRADING | LOCK_NOTE,
    LOCK_PIN_WAITER_SHIFT = 16, /* an owner field: who waits to be the only pinner */
    LOCK_PIN_WAITER = OWNER_MASK << LOCK_PIN_WAITER_SHIFT,
    LOCK_PIN_WAITER_IN_TRANSACTION = 1 << (LOCK_PIN_WAITER_SHIFT + OWNER_BITS),
    LOCK_OF_PIN_WAITER = LOCK_PIN_WAITER | LOCK_PIN_WAITER_IN_TRANSACTION,
    LOCK_LISTENERS = LOCK_PIN_WAITER_IN_TRANSACTION << 1, /* some bells listen for a holder to let go */
    LOCK_NEXT_SHIFT = 29, /* an owner field. It counts only while that slot shows that it wants this lock. */
    LOCK_READERS_SHIFT = 64 - SLOT_SET_BITS,
};

#define LOCK_NEXT ((AO_t) OWNER_MASK << LOCK_NEXT_SHIFT)
#define LOCK_READERS ((AO_t) SLOT_SET_ALL << LOCK_READERS_SHIFT)

struct lwlock {
    AO_t word;
};

/* The owner's slot + 1, or 0. */
static inline uint32_t
lwlock_owner(const struct lwlock *lock)
{
    return word_load(&lock->word) & OWNER_MASK;
}

static inline uint32_t
lwlock_pin_waiter(AO_t word)
{
    return (word & LOCK_PIN_WAITER) >> LOCK_PIN_WAITER_SHIFT;
}

static inline slot_set
lwlock_readers(AO_t word)
{
    return (slot_set) (word >> LOCK_READERS_SHIFT);
}

static inline AO_t
lwlock_reader_bits(const struct member *self)
{
    return (AO_t) self->alone << LOCK_READERS_SHIFT;
}

/* Nothing needs writing if this backend has been a reader since the last writer. */
static inline void
lwlock_join_readers(const struct member *self, struct lwlock *lock)
{
    if (~word_load(&lock->word) & lwlock_reader_bits(self))
        word_set(&lock->word, lwlock_reader_bits(self));
}

static inline bool
lwlock_has_other_readers(const struct member *self, const struct lwlock *lock, const struct holders *holders,
                         uint32_t object)
{
    slot_set readers = lwlock_readers(word_load(&lock->word));

    return (readers & ~self->alone) && holders_any(holders, readers, object, HOLDS_SHARE, self->slot);
}

/* The whole exclusive lock in one try, if nobody else has wanted the lock since its last writer. */
static inline bool
lwlock_try_exclude(const struct member *self, struct lwlock *lock)
{
    AO_t quiet = AO_load(&lock->word) & lwlock_reader_bits(self);

    return word_swap_if(&lock->word, quiet, quiet | (self->slot + 1));
}

/* Undoes that, if still nobody else has wanted it. */
static inline bool
lwlock_try_disown(const struct member *self, struct lwlock *lock)
{
    AO_t quiet = AO_load(&lock->word) & lwlock_reader_bits(self);

    return word_swap_if(&lock->word, quiet | (self->slot + 1), quiet);
}

/* Takes the shared lock too, for a backend that has the exclusive one. */
static inline void
lwlock_share_own(const struct member *self, struct lwlock *lock, struct holder holder, uint32_t object)
{
    holder_take(holder, object, HOLDS_SHARE);
    lwlock_join_readers(self, lock);
}

/* Takes the word. That is the whole lock if it has no shared mode. */
static inline bool
lwlock_try_own(const struct member *self, struct lwlock *lock)
{
    AO_t value;

    while (!((value = word_load(&lock->word)) & (OWNER_MASK | LOCK_NEXT)))
        if (word_swap_if(&lock->word, value, value | (self->slot + 1)))
            return true;
    return false;
}

/* The errors of these three come without a message: the caller knows what the lock protects. */

int lwlock_own(const struct member *self, struct lwlock *lock, wait_key key, uint64_t deadline);
/* The caller may have the word already, or the shared lock, which it keeps. On failure it loses the word. */
int lwlock_exclude(const struct member *self, struct lwlock *lock, const struct holders *holders,
                   uint32_t object, uint64_t deadline);
int lwlock_share(const struct member *self, struct lwlock *lock, struct holder holder, uint32_t object,
                 uint64_t deadline);

/* Wakes those whose turn it is. */
void lwlock_pass_on(const struct member *self, struct lwlock *lock, wait_key key);

/* For an owner that has seen the other readers go. */
static inline void
lwlock_disown(const struct member *self, struct lwlock *lock, wait_key key)
{
    word_clear(&lock->word, LOCK_OF_OWNER | (LOCK_READERS & ~lwlock_reader_bits(self)));
    if (unlikely(word_load(&lock->word) & LOCK_SLEEPERS))
        lwlock_pass_on(self, lock, key);
}

void lwlock_wake_drainers(const struct member *self, struct lwlock *lock, uint32_t object, unsigned kinds);

/*
 * After a holder has cleared some of its bits: wakes those who wait for that. A barrier here would cost a hit
 * a fifth of its time. Without it we can miss a flag that is being raised, by one who still sees our bits. So
 * whoever raises one of these flags takes a second look (wait.h). From then on we see it, and do pass a
 * barrier.
 */
static inline void
lwlock_note_leaving(const struct member *self, struct lwlock *lock, uint32_t object, unsigned kinds)
{
    if (unlikely(word_load(&lock->word) & (LOCK_DRAINING | LOCK_PIN_WAITER | LOCK_LISTENERS)))
        lwlock_wake_drainers(self, lock, object, kinds);
}

static inline void
lwlock_let_go(const struct member *self, struct lwlock *lock, struct holder holder, uint32_t object,
              unsigned kinds)
{
    holder_leave(holder, object, kinds);
    lwlock_note_leaving(self, lock, object, kinds);
}

/* Takes a dead process's name out of the word. The caller wakes the waiters. */
void lwlock_reclaim(struct lwlock *lock, uint32_t slot);

#endif

/* lwlock.c - the waiting paths of the sleeping lock. */
#include "shmem/lwlock.h"

#include "base/error.h"

int
lwlock_own(const struct member *self, struct lwlock *lock, wait_key key, uint64_t deadline)
{
    if (lwlock_try_own(self, lock))
        return 0;
    if (deadline == NO_WAITING)
        return -EAGAIN;

    struct waiter waiter = wait_begin(self, key, deadline);
    int status = 0;

    while (status == 0 && !lwlock_try_own(self, lock))
        status = wait_step(&waiter, &lock->word, LOCK_SLEEPERS);
    wait_end(&waiter);
    return status;
}

int
lwlock_drain(const struct member *self, struct lwlock *lock, const struct holders *holders, uint32_t object,
             uint64_t deadline)
{
    static const struct holder nobody;
    struct waiter waiter = wait_begin(self, wait_key_of(WAIT_READERS, object), deadline);
    int status = 0;

    while (status == 0 && holders_any(holders, object, HOLDERS_SHARES, &nobody))
        status = deadline == NO_WAITING ? -EAGAIN : wait_step(&waiter, &lock->word, LOCK_DRAINING);
    wait_end(&waiter);
    if (status < 0)
        lwlock_disown(self, lock, wait_key_of(WAIT_CONTENT_LOCK, object));
    return status;
}

static bool
try_share(const struct member *self, struct lwlock *lock, const struct holder *holder, uint32_t object)
{
    while (!lwlock_owner(lock)) {
        word_set(&holder->stripe[object], holder->share);
        if (!lwlock_owner(lock))
            return true;
        lwlock_let_go(self, lock, holder, object, holder->share);
    }
    return false;
}

int
lwlock_share(const struct member *self, struct lwlock *lock, const struct holder *holder, uint32_t object,
             uint64_t deadline)
{
    struct waiter waiter = wait_begin(self, wait_key_of(WAIT_CONTENT_LOCK, object), deadline);
    int status = 0;

    while (status == 0 && !try_share(self, lock, holder, object))
        status = deadline == NO_WAITING ? -EAGAIN : wait_step(&waiter, &lock->word, LOCK_SLEEPERS);
    wait_end(&waiter);
    return status;
}

void
lwlock_wake_drainers(const struct member *self, AO_t word, uint32_t object)
{
    uint32_t pin_waiter = (word & LOCK_PIN_WAITER) >> LOCK_PIN_WAITER_SHIFT;

    if (word & LOCK_DRAINING)
        wake_slot(self, (word & OWNER_MASK) - 1, wait_key_of(WAIT_READERS, object));
    if (pin_waiter)
        wake_slot(self, pin_waiter - 1, wait_key_of(WAIT_PINS, object));
}

void
lwlock_reclaim(struct lwlock *lock, uint32_t slot)
{
    AO_t word = word_load(&lock->word);

    if ((word & LOCK_PIN_WAITER) >> LOCK_PIN_WAITER_SHIFT == slot + 1)
        word_clear(&lock->word, LOCK_PIN_WAITER);
    if ((word & OWNER_MASK) == slot + 1)
        word_clear(&lock->word, LOCK_OF_OWNER);
}

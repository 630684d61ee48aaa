/* wait.c - sleeping and waking. */
#include "shmem/wait.h"

#include "base/error.h"

enum {
    SPINS = 100,
    IDLE_SPINS = 400,
    MOST_PENDING_POSTS = 8,
    LONGEST_SLEEP_MS = 250,
    LONGEST_IDLE_MS = 5000,
};

static bool
is_idling(enum wait_kind kind)
{
    return kind >= WAIT_WORK;
}

struct waiter
wait_begin(const struct member *member, wait_key key, uint64_t deadline)
{
    unsigned spins = is_idling(wait_key_kind(key)) ? 0 : SPINS;

    return (struct waiter){.member = member, .key = key, .deadline = deadline, .spins_left = spins};
}

int
wait_step(struct waiter *waiter, AO_t *flags, AO_t flag)
{
    const struct member *self = waiter->member;

    if (waiter->spins_left > 0) {
        waiter->spins_left--;
        cpu_relax();
        return 0;
    }
    if (!waiter->announced) {
        /* Paired with the waker's barrier: either it sees these, or the caller's next check sees its change.
         */
        word_publish(&self->waits[self->slot], waiter->key);
        if (flags)
            word_set(flags, flag);
        waiter->announced = true;
        return 0;
    }

    int status = member_check_cancel(self);
    uint64_t now = clock_now();

    if (status < 0)
        return status;
    if (now >= waiter->deadline)
        return -ETIMEDOUT;

    uint64_t longest_ms = is_idling(wait_key_kind(waiter->key)) ? LONGEST_IDLE_MS : LONGEST_SLEEP_MS;
    struct timespec until = clock_timespec(min_u64(waiter->deadline, wait_net(longest_ms)));

    if (!waiter->asleep_since)
        waiter->asleep_since = now;
    /* Work comes in bursts. A worker spins with its key up, so that it is the one chosen, at no cost to
     * either. */
    for (int spins = wait_key_kind(waiter->key) == WAIT_WORK ? IDLE_SPINS : 0;
         spins > 0 && word_load(&self->waits[self->slot]) == waiter->key; spins--)
        cpu_relax();
    /* A post, the timeout and a signal all mean the same: look again. */
    sem_clockwait(&self->slots[self->slot].semaphore, CLOCK_MONOTONIC, &until);
    waiter->announced = false;
    return 0;
}

void
wait_end(struct waiter *waiter)
{
    const struct member *self = waiter->member;
    enum wait_kind kind = wait_key_kind(waiter->key);

    if (waiter->spins_left > 0)
        return;
    word_swap_if(&self->waits[self->slot], waiter->key, 0);
    if (waiter->asleep_since && !is_idling(kind)) {
        member_count(self, kind >= WAIT_OWN_IO ? COUNT_IO_WAITS : COUNT_LOCK_WAITS, 1);
        member_count(self, kind >= WAIT_OWN_IO ? COUNT_IO_WAIT_NS : COUNT_LOCK_WAIT_NS,
                     clock_now() - waiter->asleep_since);
    }
}

/* Taking the key down means that one waker posts, however many come before the sleeper runs. */
bool
wake_slot_for(const struct member *self, uint32_t slot, wait_key key, wait_key next)
{
    if (word_load(&self->waits[slot]) != key || !word_swap_if(&self->waits[slot], key, next))
        return false;
    sem_post(&self->slots[slot].semaphore);
    return true;
}

void
wake_all(const struct member *self, wait_key key)
{
    uint32_t backends = (uint32_t) word_load(&self->roster->slots_used);

    for (uint32_t slot = 0; slot < backends; slot++)
        wake_slot(self, slot, key);
    for (uint32_t slot = self->max_backends; slot < self->slot_count; slot++)
        wake_slot(self, slot, key);
}

/* Posts must not pile up on a process that is stopped. One that is pending may be half made, so allow a few.
 */
static void
post_from(const struct member *self, uint32_t first)
{
    for (uint32_t slot = first; slot < self->slot_count; slot++) {
        sem_t *semaphore = &self->slots[slot].semaphore;
        int pending = 0;

        if (word_load(&self->slots[slot].role) > ROLE_LEFT && sem_getvalue(semaphore, &pending) == 0 &&
            pending < MOST_PENDING_POSTS)
            sem_post(semaphore);
    }
}

void
wake_workers(const struct member *self)
{
    post_from(self, self->max_backends);
}

void
wake_everyone(const struct member *self)
{
    post_from(self, 0);
}

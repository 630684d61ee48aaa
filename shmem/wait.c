/* wait.c - sleeping and waking. */
#include "shmem/wait.h"

#include "base/error.h"
#include "shmem/bell.h"

#include <sched.h>

enum {
    SPINS = 100,
    IDLE_SPINS = 400,
    MOST_PENDING_POSTS = 8,
    LONGEST_SLEEP_MS = 250,
    LONGEST_IDLE_MS = 5000,
    ON_WAIT_MS = 50,
};

static bool
is_idling(enum wait_kind kind)
{
    return kind >= WAIT_WORK;
}

static bool
is_for_lock(wait_key key)
{
    return wait_key_kind(key) < WAIT_OWN_IO;
}

static bool
is_interruptible(wait_key key)
{
    return wait_is_for_page(key) || (wait_key_kind(key) >= WAIT_LOG && wait_key_kind(key) <= WAIT_STEP);
}

struct waiter
wait_begin(const struct member *member, wait_key key, uint64_t deadline)
{
    return (struct waiter){.member = member,
                           .wanted = key,
                           .key = key,
                           .deadline = deadline,
                           .look_again_at = NO_DEADLINE,
                           .spins_left = is_idling(wait_key_kind(key)) ? 0 : SPINS};
}

/* Paired with the waker's barrier: either it sees our key and flag, or the caller's next check sees its
 * change. */
static void
announce(struct waiter *waiter, AO_t *flags, AO_t flag)
{
    const struct member *self = waiter->member;

    if (!waiter->in_line && is_for_lock(waiter->wanted)) {
        word_store(&self->slots[self->slot].waiting_since, clock_now());
        word_store(&self->slots[self->slot].wanted, waiter->wanted);
        waiter->in_line = true;
    }
    word_publish(&self->waits[self->slot], waiter->key);
    if (flags)
        word_set(flags, flag);
    waiter->shown = waiter->key;
}

static void
sleep_once(struct waiter *waiter)
{
    const struct member *self = waiter->member;
    uint64_t net = wait_net(is_idling(wait_key_kind(waiter->key)) ? LONGEST_IDLE_MS : LONGEST_SLEEP_MS);
    uint64_t second_look = waiter->needs_second_look ? clock_after_ms(SECOND_LOOK_MS) : NO_DEADLINE;
    struct timespec until =
        clock_timespec(min_u64(min_u64(waiter->deadline, waiter->look_again_at), min_u64(second_look, net)));

    /* Work comes in bursts. A worker spins with its key up, so that it is the one chosen, at no cost to
     * either. */
    for (int spins = wait_key_kind(waiter->key) == WAIT_WORK ? IDLE_SPINS : 0;
         spins > 0 && word_load(&self->waits[self->slot]) == waiter->key; spins--)
        cpu_relax();
    /* A post, the timeout and a signal all mean the same: look again. */
    sem_clockwait(&self->slots[self->slot].semaphore, CLOCK_MONOTONIC, &until);
    waiter->needs_second_look = waiter->needs_second_look && clock_now() < second_look;
    waiter->look_again_at = NO_DEADLINE;
    waiter->shown = 0;
}

/* The check makes the count odd. Until it is even again we take and release nothing, so others can trust what
 * they see us hold. */
static int
sleep_unless_deadlocked(struct waiter *waiter)
{
    const struct member *self = waiter->member;
    int status = self->check_for_deadlock(self->deadlock_context);

    if (status == 0)
        sleep_once(waiter);
    word_add(&self->slots[self->slot].blockings, 1);
    return status;
}

static void
tell_program(struct waiter *waiter)
{
    const struct member *self = waiter->member;
    enum wait_kind kind = wait_key_kind(waiter->key);

    if (self->on_wait && (is_interruptible(waiter->key) || kind == WAIT_IO || kind == WAIT_OWN_IO)) {
        wait_tell_program(self);
        waiter->look_again_at = min_u64(waiter->look_again_at, clock_after_ms(ON_WAIT_MS));
    }
}

int
wait_step(struct waiter *waiter, AO_t *flags, AO_t flag)
{
    if (waiter->spins_left > 0) {
        waiter->spins_left--;
        cpu_relax();
        return 0;
    }
    if (waiter->yield_until && clock_now() < waiter->yield_until) {
        sched_yield();
        return 0;
    }
    if (waiter->shown != waiter->key) {
        announce(waiter, flags, flag);
        return 0;
    }
    tell_program(waiter);

    int status = member_check_cancel(waiter->member);
    uint64_t now = clock_now();

    if (status < 0 || (is_interruptible(waiter->key) && (status = wait_check_interrupt(waiter->member)) < 0))
        return status;
    if (now >= waiter->deadline)
        return -ETIMEDOUT;
    if (!waiter->asleep_since)
        waiter->asleep_since = now;
    if (wait_is_for_page(waiter->key))
        return sleep_unless_deadlocked(waiter);
    sleep_once(waiter);
    return 0;
}

void
wait_end(struct waiter *waiter)
{
    const struct member *self = waiter->member;
    bool for_lock = is_for_lock(waiter->key);

    if (waiter->spins_left > 0)
        return;
    if (waiter->in_line) {
        word_store(&self->waits[self->slot], 0);
        word_publish(&self->slots[self->slot].wanted, 0);
    } else {
        word_swap_if(&self->waits[self->slot], waiter->key, 0);
    }
    if (waiter->asleep_since && !is_idling(wait_key_kind(waiter->key))) {
        member_count(self, for_lock ? COUNT_LOCK_WAITS : COUNT_IO_WAITS, 1);
        member_count(self, for_lock ? COUNT_LOCK_WAIT_NS : COUNT_IO_WAIT_NS,
                     clock_now() - waiter->asleep_since);
    }
}

/* If the flag was up already, so was a post made, and posts must not pile up. */
void
wait_interrupt(const struct member *self)
{
    int error = errno;

    if (word_swap_if(&self->slots[self->slot].interrupted, false, true))
        sem_post(&self->slots[self->slot].semaphore);
    errno = error;
}

int
wait_check_interrupt(const struct member *self)
{
    if (likely(!wait_is_interrupted(self)))
        return 0;
    wait_forget_interrupt(self);
    return fail(EINTR, "the wait was ended by pp_interrupt");
}

bool
wait_reclaim(const struct member *self, uint32_t slot)
{
    struct slot *entry = &self->slots[slot];
    bool was_waiting = word_load(&entry->wanted);

    word_add(&entry->blockings, word_load(&entry->blockings) & 1);
    word_store(&self->waits[slot], 0);
    word_store(&entry->interrupted, false);
    if (slot < self->max_backends) {
        bell_silence(self, slot);
        word_store(&self->bells[slot].name, 0);
    }
    word_publish(&entry->wanted, 0);
    return was_waiting;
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

uint32_t
wait_count(const struct member *self, wait_key key)
{
    uint32_t count = 0;

    for (uint32_t slot = (uint32_t) word_load(&self->roster->slots_used); slot-- > 0;)
        count += word_load(&self->waits[slot]) == key;
    return count;
}

void
wake_all(const struct member *self, wait_key key)
{
    uint32_t backends = (uint32_t) word_load(&self->roster->slots_used);

    for (uint32_t slot = 0; slot < backends; slot++)
        wake_slot(self, slot, key);
    for (uint32_t slot = self->max_backends; slot < member_slots_end(self); slot++)
        wake_slot(self, slot, key);
    bell_ring_listeners(self, key);
}

/* Posts must not pile up on a process that is stopped. One that is pending may be half made, so allow a few.
 */
static void
post(const struct member *self, uint32_t slot)
{
    sem_t *semaphore = &self->slots[slot].semaphore;
    int pending = 0;

    if (word_load(&self->slots[slot].role) > ROLE_LEFT && sem_getvalue(semaphore, &pending) == 0 &&
        pending < MOST_PENDING_POSTS)
        sem_post(semaphore);
}

void
wake_slot_again(const struct member *self, uint32_t slot, wait_key key)
{
    if (word_load(&self->waits[slot]) == key)
        post(self, slot);
}

static void
post_from(const struct member *self, uint32_t first)
{
    for (uint32_t slot = first; slot < self->slot_count; slot++)
        post(self, slot);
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
    bell_ring_everyone(self);
}

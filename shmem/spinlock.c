/* spinlock.c - waiting for a spinlock. */
#include "shmem/spinlock.h"

#include "base/clock.h"

#include <sched.h>

enum {
    SPIN_ROUNDS = 100,
    YIELD_ROUNDS = 110,
    LONGEST_SLEEP_US = 1000
};

void
spin_delay(unsigned *rounds)
{
    unsigned round = (*rounds)++;

    if (round < SPIN_ROUNDS)
        cpu_relax();
    else if (round < YIELD_ROUNDS)
        sched_yield();
    else
        clock_sleep(min_u64((round - YIELD_ROUNDS + 1) * UINT64_C(20), LONGEST_SLEEP_US) * NS_PER_US);
}

int
spin_delay_while_open(const struct member *self, unsigned *rounds)
{
    if (*rounds > YIELD_ROUNDS && !member_pool_open(self))
        return member_fail_closed(self);
    spin_delay(rounds);
    return 0;
}

int
spinlock_await_free(const struct member *self, const AO_t *word)
{
    int status = 0;

    for (unsigned rounds = 0; status == 0 && (word_load(word) & OWNER_MASK);)
        status = spin_delay_while_open(self, &rounds);
    return status;
}

int
spinlock_acquire(const struct member *self, AO_t *word)
{
    int status = 0;

    while (status == 0 && !spinlock_try(self, word))
        status = spinlock_await_free(self, word);
    return status;
}

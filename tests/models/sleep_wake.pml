/*
 * sleep_wake.pml - sleeping for a lock, and waking: shmem/wait.c, shmem/lwlock.h.
 * Three processes each take one lock. Sleeps have no timeout here, so a lost wake-up is a deadlock.
 */
#define MORTALS 3
#include "death.pml"

byte owner = NOBODY;
bool sleepers;
bool key[MORTALS];
byte semaphore[MORTALS];

inline try_lock()
{
    d_step {
        got = owner == NOBODY;
        owner = (got -> me : owner)
    }
}

inline wake(slot)
{
    d_step { found = key[slot]; key[slot] = false };
    if
    :: found -> semaphore[slot]++
    :: else
    fi
}

proctype locker(byte me)
{
    bool got, found;
    {
        try_lock();
        do
        :: got -> break
        :: else ->
#ifndef WITHOUT_KEY_BEFORE_FLAG
            key[me] = true;
            sleepers = true;
#else
            sleepers = true;
            key[me] = true;
#endif
#ifndef WITHOUT_RECHECK
            try_lock();
#endif
            if
            :: got
            :: else ->
                d_step { semaphore[me] > 0 -> semaphore[me]-- };
                try_lock()
            fi
        od;
        key[me] = false;

#ifndef WITHOUT_BARRIER_AFTER_UNLOCK
        owner = NOBODY;
        found = sleepers;
#else
        found = sleepers;
        owner = NOBODY;
#endif
        if
        :: found ->
            sleepers = false;
            wake(0);
            wake(1);
            wake(2)
        :: else
        fi
    } unless { doomed == me };
    gone[me] = true
}

init
{
    byte victim;

    atomic { run locker(0); run locker(1); run locker(2) };
    if
    :: skip /* nobody dies, so nobody is woken by the launcher */
    :: await_a_death(victim);
        if
        :: owner == victim -> owner = NOBODY
        :: else
        fi;
#ifndef WITHOUT_WAKING_EVERYONE
        semaphore[0]++;
        semaphore[1]++;
        semaphore[2]++
#endif
    fi
}

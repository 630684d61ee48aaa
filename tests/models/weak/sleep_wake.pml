/*
 * sleep_wake.pml - a sleeper against its waker: shmem/wait.c. The waker goes by a flag, as at an unlock, or
 * straight to the sleeper's key, as when it queues work. A lost wake-up leaves the sleeper blocked.
 */
#define WORDS 3
#define HISTORY 3
#include "memory.pml"

#define CONDITION 0
#define FLAG 1
#define KEY 2

bool by_flag, posted;

proctype sleeper()
{
    VIEWS;
    byte condition;

    BARRIER(WITHOUT_BARRIER_AFTER_KEY) word_publish(KEY, 1);
    if
    :: by_flag -> BARRIER(WITHOUT_BARRIER_AFTER_FLAG) word_set(FLAG, 1)
    :: else
    fi;
    word_load(CONDITION, condition);
    condition || posted
}

proctype waker()
{
    VIEWS;
    byte flag, key;

    BARRIER(WITHOUT_BARRIER_AFTER_CHANGE) word_publish(CONDITION, 1);
    if
    :: by_flag -> word_load(FLAG, flag)
    :: else
    fi;
    if
    :: flag -> word_clear(FLAG, 1)
    :: else
    fi;
    if
    :: flag || !by_flag -> word_load(KEY, key)
    :: else
    fi;
    if
    :: key -> word_swap_if(KEY, 1, 0, posted)
    :: else
    fi
}

init
{
    if
    :: by_flag = true
    :: by_flag = false
    fi;
    atomic { run sleeper(); run waker() }
}

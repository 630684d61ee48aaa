/*
 * sleep_wake.pml - a sleeper against its waker: shmem/wait.c. The waker goes by a flag, as at an unlock, or
 * straight to the sleeper's key, as when it queues work. A lost wake-up leaves the sleeper blocked.
 *
 * Two more pairs come from lwlock_pass_on(). It lowers the flag if it finds no key, and must not leave it down
 * over a sleeper. And it names a waiter as next: if that one is leaving, either of them must notice.
 */
#define WORDS 5
#define HISTORY 4
#include "memory.pml"

#define CONDITION 0
#define FLAG 1
#define KEY 2
#define NEXT 3
#define LEFT_THE_LINE 4

bool by_flag, posted, noticed;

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

proctype newcomer()
{
    VIEWS;

    word_publish(KEY, 1);
    word_set(FLAG, 1)
}

proctype lowerer()
{
    VIEWS;
    byte key;

    word_clear(FLAG, 1);
    word_load(KEY, key);
    if
    :: key -> word_set(FLAG, 1)
    :: else
    fi
}

proctype namer()
{
    VIEWS;
    byte left;

    BARRIER(WITHOUT_BARRIER_AFTER_NAMING) word_set(NEXT, 1);
    word_load(LEFT_THE_LINE, left);
    noticed = noticed || left
}

proctype leaver()
{
    VIEWS;
    byte named;

    BARRIER(WITHOUT_BARRIER_AFTER_LEAVING) word_publish(LEFT_THE_LINE, 1);
    word_load(NEXT, named);
    noticed = noticed || named
}

init
{
    if
    :: atomic { by_flag = true; run sleeper(); run waker() }
    :: atomic { run sleeper(); run waker() }
    :: atomic { run newcomer(); run lowerer() };
        _nr_pr == 1;
        assert(latest(FLAG))
    :: atomic { run namer(); run leaver() };
        _nr_pr == 1;
        assert(noticed)
    fi
}

/*
 * bell.pml - the first listener of a pool against a waker: shmem/bell.c.
 * The waker reads three words before it finds the key. The listener must be rung, or see the change itself.
 */
#define WORDS 5
#define HISTORY 2
#include "memory.pml"

#define CONDITION 0
#define BELLS_USED 1
#define STATE 2
#define KEY 3
#define COUNT 4

bool waits, rung;

proctype listener()
{
    VIEWS;
    byte condition;

    word_add(BELLS_USED, 1);
    word_store(STATE, 1);
    word_store(KEY, 1);
    BARRIER(WITHOUT_BARRIER_AFTER_LISTENING) word_publish(COUNT, 1);
    word_load(CONDITION, condition);
    waits = !condition
}

proctype waker()
{
    VIEWS;
    byte used, state, count, key;

    BARRIER(WITHOUT_BARRIER_AFTER_CHANGE) word_publish(CONDITION, 1);
    word_load(BELLS_USED, used);
    word_load(STATE, state);
    word_load(COUNT, count);
    word_load(KEY, key);
    rung = used && state && count && key
}

init
{
    atomic { run listener(); run waker() };
    _nr_pr == 1;
    assert(rung || !waits)
}

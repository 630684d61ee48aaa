/*
 * pin_evict.pml - pin_cached() against an eviction and the read that follows it: bufmgr/pin.h, bufmgr/evict.c,
 * bufmgr/read.c. The buffer goes from page A to page B. Whoever pins either must get that page's bytes.
 */
#define WORDS 4
#define HISTORY 5
#include "memory.pml"

#define PINS 0
#define STATE 1
#define TAG 2
#define PAGE 3

#define LOCKED 1
#define VALID 2
#define A 1
#define B 2

proctype pinner(byte wanted)
{
    VIEWS;
    byte state, tag, bytes;

    BARRIER(WITHOUT_BARRIER_AFTER_PIN) word_set(PINS, wanted);
    ACQUIRE(WITHOUT_ACQUIRING_STATE) word_load(STATE, state);
    word_load(TAG, tag);
    if
    :: state == VALID && tag == wanted ->
        plain_load(PAGE, bytes);
        assert(bytes == wanted)
    :: else
    fi;
    word_clear(PINS, wanted)
}

proctype evictor()
{
    VIEWS;
    byte pins;

    BARRIER(WITHOUT_BARRIER_AFTER_HEADER_LOCK) word_set(STATE, LOCKED);
    word_load(PINS, pins);
    if
    :: pins -> word_clear(STATE, LOCKED)
    :: else ->
        word_clear(STATE, VALID);
        word_store(TAG, 0);
        word_clear(STATE, LOCKED);
        word_store(TAG, B);
        plain_store(PAGE, B);
        RELEASE(WITHOUT_RELEASING_VALID) word_set(STATE, VALID)
    fi
}

init
{
    atomic {
        latest(STATE) = VALID;
        latest(TAG) = A;
        latest(PAGE) = A;
        run pinner(A);
        run pinner(B);
        run evictor()
    }
}

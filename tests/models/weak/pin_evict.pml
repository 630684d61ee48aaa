/*
 * pin_evict.pml - pin_cached() against an eviction and the read that follows it: bufmgr/pin.h, bufmgr/evict.c,
 * bufmgr/read.c. The buffer goes from page A to page B. Whoever pins either must get that page's bytes.
 * The pinner of A is among the visitors already, and may take the exclusive lock. The pinner of B has to join them.
 */
#define WORDS 6
#define HISTORY 6
#include "memory.pml"

#define STATE 0
#define PIN(page) (page)
#define TAG 3
#define PAGE 4
#define LOCK 5

#define LOCKED 1
#define VALID 2
#define A 1
#define B 2
#define VISITOR(page) (4 * (page))

proctype pinner(byte wanted)
{
    VIEWS;
    byte state, tag, bytes;

    if
    :: BARRIER(WITHOUT_BARRIER_AFTER_PIN) word_set(PIN(wanted), 1)
    :: wanted == A ->
        word_store(PIN(wanted), 1);
        BARRIER(WITHOUT_BARRIER_AFTER_LOCKING) word_set(LOCK, 1)
    fi;
    if
    :: wanted == B -> word_set(STATE, VISITOR(B))
    :: else
    fi;
    ACQUIRE(WITHOUT_ACQUIRING_STATE) word_load(STATE, state);
    word_load(TAG, tag);
    if
    :: (state & (LOCKED | VALID | VISITOR(wanted))) == (VALID | VISITOR(wanted)) && tag == wanted ->
        plain_load(PAGE, bytes);
        assert(bytes == wanted)
    :: else
    fi;
    word_clear(PIN(wanted), 1)
}

proctype evictor()
{
    VIEWS;
    byte state, pin_a, pin_b;

    BARRIER(WITHOUT_BARRIER_AFTER_HEADER_LOCK) word_set(STATE, LOCKED);
    word_load(STATE, state);
    word_load(PIN(A), pin_a);
    word_load(PIN(B), pin_b);
    if
    :: (pin_a && (state & VISITOR(A))) || (pin_b && (state & VISITOR(B))) -> word_clear(STATE, LOCKED)
    :: else ->
        word_clear(STATE, VALID | VISITOR(A) | VISITOR(B));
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
        latest(STATE) = VALID | VISITOR(A);
        latest(TAG) = A;
        latest(PAGE) = A;
        if
        :: run pinner(A)
        :: run pinner(B)
        fi;
        run evictor()
    }
}

/*
 * claim.pml - a pin and a write against a truncate's claim on the file: bufmgr/pin.h, bufmgr/write.c,
 * bufmgr/drop.c, aio/call.c. Neither may be using the page when it is dropped, or begin to afterwards.
 */
#define WORDS 3
#define HISTORY 4
#include "memory.pml"

#define CLAIM 0
#define PINS 1
#define STATE 2

#define VALID 1
#define WRITING 2

byte users;
bool dropped;

inline use_unless_claimed()
{
    ACQUIRE(WITHOUT_ACQUIRING_CLAIM) word_load(CLAIM, claim);
    word_load(STATE, state);
    if
    :: !claim && (state & VALID) ->
        d_step { assert(!dropped); users++ };
        users--
    :: else
    fi
}

proctype pinner()
{
    VIEWS;
    byte claim, state;

    BARRIER(WITHOUT_BARRIER_AFTER_PIN) word_set(PINS, 1);
    use_unless_claimed();
    word_clear(PINS, 1)
}

proctype writer()
{
    VIEWS;
    byte claim, state;

    BARRIER(WITHOUT_BARRIER_AFTER_MARKING_WRITE) word_set(STATE, WRITING);
    use_unless_claimed();
    word_clear(STATE, WRITING)
}

proctype truncater()
{
    VIEWS;
    byte pins, state;

    BARRIER(WITHOUT_BARRIER_AFTER_CLAIM) word_set(CLAIM, 1);
    word_load(PINS, pins);
    word_load(STATE, state);
    if
    :: !pins && !(state & WRITING) ->
        d_step { assert(users == 0); dropped = true };
        word_clear(STATE, VALID)
    :: else
    fi;
    word_store(CLAIM, 0)
}

init
{
    atomic { latest(STATE) = VALID; run pinner(); run writer(); run truncater() }
}

/*
 * shrink.pml - a miss takes a buffer as the launcher cuts it off: bufmgr/evict.c, bufmgr/vacate.c,
 * proc/resize.c. The launcher must not free a buffer that has a page, or is about to get one.
 */
#define WORDS 4
#define HISTORY 4
#include "memory.pml"

#define IS_PAST_LIMIT 0
#define HEADER 1
#define PINS 2
#define TAG 3

bool taken, freed;

proctype miss()
{
    VIEWS;
    byte is_past_limit;

    BARRIER(WITHOUT_BARRIER_AFTER_HEADER_LOCK) word_set(HEADER, 1);
    word_load(IS_PAST_LIMIT, is_past_limit);
    if
    :: is_past_limit -> word_clear(HEADER, 1)
    :: else ->
        d_step { assert(!freed); taken = true };
        word_set(PINS, 1);
        word_clear(HEADER, 1);
        word_store(TAG, 1);
        word_clear(PINS, 1)
    fi
}

proctype launcher()
{
    VIEWS;
    byte header, pins, tag;

    BARRIER(WITHOUT_BARRIER_AFTER_LOWERING_LIMIT) word_publish(IS_PAST_LIMIT, 1);
    ACQUIRE(WITHOUT_ACQUIRING_HEADER) word_load(HEADER, header);
    ACQUIRE(WITHOUT_ACQUIRING_PINS) word_load(PINS, pins);
    word_load(TAG, tag);
    if
    :: !header && !pins && !tag -> d_step { assert(!taken); freed = true }
    :: else
    fi
}

init
{
    atomic { run miss(); run launcher() }
}

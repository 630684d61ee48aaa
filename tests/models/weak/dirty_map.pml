/*
 * dirty_map.pml - marking a page dirty against clearing its group's bit: bufmgr/dirty_map.c.
 * The bit is left over from a page that has been written. It must still be set once the edit is made.
 */
#define WORDS 2
#define HISTORY 3
#include "memory.pml"

#define MAP 0
#define DIRTY 1

#define BIT 1
#ifndef WITHOUT_COUNTING_MARKS
#define ONE_MARK 2
#else
#define ONE_MARK 0
#endif

proctype editor()
{
    VIEWS;

    /* Either of these two is enough. */
    BARRIER(WITHOUT_ORDERING_DIRTY_BEFORE_MARK) word_set(DIRTY, 1);
    RELEASE(WITHOUT_ORDERING_DIRTY_BEFORE_MARK) d_step { update(MAP, (before | BIT) + ONE_MARK) };
    barrier_full()
}

proctype searcher()
{
    VIEWS;
    byte map, dirty;
    bool swapped;

    ACQUIRE(WITHOUT_ACQUIRING_MAP) word_load(MAP, map);
    word_load(DIRTY, dirty);
    if
    :: !dirty -> word_swap_if(MAP, map, map & ~BIT, swapped)
    :: else
    fi
}

init
{
    atomic { latest(MAP) = BIT; run editor(); run searcher() };
    _nr_pr == 1;
    assert(latest(MAP) & BIT)
}

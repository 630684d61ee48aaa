/*
 * dirty_map.pml - marking a page dirty against clearing its group's bit: bufmgr/dirty_map.c.
 * The bit is left over from a page that has been written. It must still be set once the edit is made.
 */
#define WORDS 2
#define HISTORY 5
#include "memory.pml"

#define MAP 0
#define DIRTY 1

#define BIT 1
#define WATCHED 2
#ifndef WITHOUT_COUNTING_MARKS
#define ONE_MARK 4
#else
#define ONE_MARK 0
#endif

proctype editor()
{
    VIEWS;
    byte map;
    bool swapped;

    BARRIER(WITHOUT_BARRIER_AFTER_DIRTYING) word_set(DIRTY, 1);
    do
    :: swapped -> break
    :: else ->
        word_load(MAP, map);
        if
        :: (map & (BIT | WATCHED)) == BIT -> break
        :: else -> word_swap_if(MAP, map, ((map | BIT) & ~WATCHED) + ONE_MARK, swapped)
        fi
    od
}

proctype searcher()
{
    VIEWS;
    byte map, dirty;
    bool swapped;

    BARRIER(WITHOUT_BARRIER_AFTER_WATCHING) word_set(MAP, WATCHED);
    word_load(MAP, map);
    word_load(DIRTY, dirty);
    if
    :: !dirty && (map & WATCHED) -> word_swap_if(MAP, map, map & ~BIT, swapped)
    :: else
    fi
}

/* Another searcher, which gets no further than this. */
proctype watcher()
{
    VIEWS;

    word_set(MAP, WATCHED)
}

init
{
    atomic { latest(MAP) = BIT; run editor(); run searcher(); run watcher() };
    _nr_pr == 1;
    assert(latest(MAP) & BIT)
}

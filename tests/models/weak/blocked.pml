/*
 * blocked.pml - two backends that close a cycle at the same moment: bufmgr/deadlock.c. Each shows what it wants,
 * marks itself blocked, and reads the other's mark. One at least must see it, and with it the other's wish.
 */
#define WORDS 4
#define HISTORY 2
#include "memory.pml"

#define WANTED(slot) (slot)
#define BLOCKINGS(slot) (2 + (slot))

bool found;

proctype backend(byte me)
{
    VIEWS;
    byte blockings, wanted;

    word_store(WANTED(me), 1);
    BARRIER(WITHOUT_BARRIER_AFTER_MARKING) word_add(BLOCKINGS(me), 1);
    word_load(BLOCKINGS(1 - me), blockings);
    word_load(WANTED(1 - me), wanted);
    found = found || (blockings && wanted)
}

init
{
    atomic { run backend(0); run backend(1) };
    _nr_pr == 1;
    assert(found)
}

/*
 * turn.pml - a commit and its pp_sync() against another caller's sync: aio/call.c, aio/execute.c.
 * The caller relies on a turn that it did not see begin, so such a turn must have found the commit.
 */
#define WORDS 2
#define HISTORY 2
#include "memory.pml"

#define COMMITS 0
#define BEGUN 1

byte begun_before, found;

proctype caller()
{
    VIEWS;

    BARRIER(WITHOUT_BARRIER_AFTER_COMMIT) word_add(COMMITS, 1);
    word_load(BEGUN, begun_before)
}

proctype worker()
{
    VIEWS;

    BARRIER(WITHOUT_BARRIER_AFTER_BEGINNING) word_add(BEGUN, 1);
    word_load(COMMITS, found)
}

init
{
    atomic { run caller(); run worker() };
    _nr_pr == 1;
    assert(begun_before || found)
}

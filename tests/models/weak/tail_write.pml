/*
 * tail_write.pml - the write of a partial last page against a direct write of that file: bufmgr/write.c.
 * They must not both go ahead.
 */
#define WORDS 3
#define HISTORY 2
#include "memory.pml"

#define HANDLE 0
#define STATE 1
#define CLAIM 2

byte claim, staged;

proctype direct_writer()
{
    VIEWS;

    word_store(HANDLE, 1); /* staging has no barrier of its own, but marking the first page has */
    BARRIER(WITHOUT_BARRIER_AFTER_MARKING_WRITE) word_set(STATE, 1);
    word_load(CLAIM, claim)
}

proctype tail_writer()
{
    VIEWS;

    BARRIER(WITHOUT_BARRIER_AFTER_CLAIM) word_set(CLAIM, 1);
    word_load(HANDLE, staged)
}

init
{
    atomic { run direct_writer(); run tail_writer() };
    _nr_pr == 1;
    assert(claim || staged)
}

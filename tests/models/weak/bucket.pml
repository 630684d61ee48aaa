/*
 * bucket.pml - two backends add a buffer each to one chain, under its bucket's lock: bufmgr/buftable.c.
 * The second must see what the first has done, or a buffer is lost.
 */
#define WORDS 2
#define HISTORY 5
#include "memory.pml"

#define LOCK 0
#define CHAIN 1

proctype inserter(byte buffer)
{
    VIEWS;
    byte chain;

    d_step { latest(LOCK) == 0 -> update(LOCK, buffer) };
    word_load(CHAIN, chain);
    word_store(CHAIN, chain | buffer);
    RELEASE(WITHOUT_RELEASING_LOCK) word_store(LOCK, 0)
}

init
{
    atomic { run inserter(1); run inserter(2) };
    _nr_pr == 1;
    assert(latest(CHAIN) == 3)
}

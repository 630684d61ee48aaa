/*
 * chain.pml - a search without a lock, while a buffer moves from the end of its chain to the head:
 * bufmgr/buftable.h, bufmgr/buftable.c. It must find the page that is there all the while.
 */
#define WORDS 2
#define HISTORY 3
#include "memory.pml"

#define BUCKET 0
#define MOVERS_LINK 1

#define IN_NO_CHAIN 0
#define NO_BUFFER 1
#define WANTED 2
#define MOVER 3

proctype changer()
{
    VIEWS;

    word_store(MOVERS_LINK, IN_NO_CHAIN);
    word_store(MOVERS_LINK, WANTED);
    RELEASE(WITHOUT_RELEASING_BUCKET) word_store(BUCKET, MOVER)
}

proctype searcher()
{
    VIEWS;
    byte buffer;

    ACQUIRE(WITHOUT_ACQUIRING_BUCKET) word_load(BUCKET, buffer);
    if
    :: buffer == MOVER -> word_load(MOVERS_LINK, buffer)
    :: else
    fi;
    assert(buffer != NO_BUFFER) /* from IN_NO_CHAIN it starts again */
}

init
{
    atomic { latest(BUCKET) = WANTED; latest(MOVERS_LINK) = NO_BUFFER; run changer(); run searcher() }
}

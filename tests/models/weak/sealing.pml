/*
 * sealing.pml - a commit against a seal that finds its flag still up from the last: wal/append.c, wal/frame.c.
 * The writer then stores nothing in the commit word. A commit that is made with the old epoch must be found in the
 * ring all the same, with its records.
 */
#define WORDS 3
#define HISTORY 4
#include "memory.pml"

#define EPOCH 0
#define COMMITS 1
#define RECORDS 2

#define SEALED 1
#define HEAD 2

byte my_epoch, found, records;
bool made;

proctype backend()
{
    VIEWS;

    BARRIER(WITHOUT_BARRIER_AFTER_CLEARING) word_clear(COMMITS, SEALED);
    word_load(EPOCH, my_epoch);
    plain_store(RECORDS, 1);
    word_swap_if(COMMITS, 0, HEAD, made)
}

proctype writer()
{
    VIEWS;

    BARRIER(WITHOUT_BARRIER_AFTER_RAISING) word_publish(EPOCH, 1);
    word_load(COMMITS, found);
    if
    :: !(found & SEALED) -> word_set(COMMITS, SEALED)
    :: else
    fi;
    word_load(COMMITS, found);
    plain_load(RECORDS, records)
}

init
{
    atomic { latest(COMMITS) = SEALED; run backend(); run writer() };
    _nr_pr == 1;
    assert(!made || my_epoch == 1 || (found & HEAD));
    assert(!(found & HEAD) || records)
}

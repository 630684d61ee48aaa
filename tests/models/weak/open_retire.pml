/*
 * open_retire.pml - opening a file against retiring its entry: bufmgr/open_file.c, worker/entries.c.
 * The entry must not be retired under a backend that takes it for open.
 */
#define WORDS 3
#define HISTORY 3
#include "memory.pml"

#define OPENERS 0
#define CLAIM 1
#define GENERATION 2

bool opened, retired;

proctype opener()
{
    VIEWS;
    byte claim, generation;

    BARRIER(WITHOUT_BARRIER_AFTER_MARKING_OPEN) word_set(OPENERS, 1);
    do
    :: ACQUIRE(WITHOUT_ACQUIRING_CLAIM) word_load(CLAIM, claim);
        if
        :: !claim -> break
        :: else
        fi
    od;
    word_load(GENERATION, generation);
    opened = generation == 0
}

proctype file_worker()
{
    VIEWS;
    byte openers;

    BARRIER(WITHOUT_BARRIER_AFTER_CLAIM) word_set(CLAIM, 1);
    word_load(OPENERS, openers);
    if
    :: !openers -> word_add(GENERATION, 1); retired = true
    :: else
    fi;
    word_store(CLAIM, 0)
}

init
{
    atomic { run opener(); run file_worker() };
    _nr_pr == 1;
    assert(!(opened && retired))
}

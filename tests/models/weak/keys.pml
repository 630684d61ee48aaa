/*
 * keys.pml - two workers that want one name or identity: aio/claim.c. They must not both get it.
 */
#define WORDS 2
#define HISTORY 3
#include "memory.pml"

#define FIRST_KEY 0
#define SECOND_KEY 1

byte holders;

proctype worker(byte own; byte other)
{
    VIEWS;
    byte theirs;

    BARRIER(WITHOUT_BARRIER_AFTER_KEY) word_publish(own, 1);
    word_load(other, theirs);
    if
    :: theirs -> word_store(own, 0)
    :: else -> d_step { holders++; assert(holders == 1) }
    fi
}

init
{
    atomic { run worker(FIRST_KEY, SECOND_KEY); run worker(SECOND_KEY, FIRST_KEY) }
}

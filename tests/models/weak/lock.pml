/*
 * lock.pml - a reader against a writer of a content lock: shmem/lwlock.h.
 * The writer changes both halves of the page. A reader that gets the lock must see both changes or neither.
 */
#define WORDS 4
#define HISTORY 3
#include "memory.pml"

#define OWNER 0
#define SHARES 1
#define LEFT 2
#define RIGHT 3

proctype reader()
{
    VIEWS;
    byte owner, left, right;

    BARRIER(WITHOUT_BARRIER_AFTER_SHARING) word_set(SHARES, 1);
    ACQUIRE(WITHOUT_ACQUIRING_LOCK) word_load(OWNER, owner);
    if
    :: !owner ->
        plain_load(LEFT, left);
        plain_load(RIGHT, right);
        assert(left == right)
    :: else
    fi;
    word_clear(SHARES, 1)
}

proctype writer()
{
    VIEWS;
    byte shares;

    BARRIER(WITHOUT_BARRIER_AFTER_OWNING) word_set(OWNER, 1);
    do
    :: word_load(SHARES, shares);
        if
        :: !shares -> break
        :: else
        fi
    od;
    plain_store(LEFT, 1);
    plain_store(RIGHT, 1);
    RELEASE(WITHOUT_RELEASING_LOCK) word_clear(OWNER, 1)
}

init
{
    atomic { run reader(); run writer() }
}

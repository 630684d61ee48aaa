/*
 * lock.pml - a reader against a writer of a content lock: shmem/lwlock.c.
 * The writer changes both halves of the page. A reader that gets the lock must see both changes or neither.
 * It may then upgrade, taking the word from the writer, and change them too. Neither's change may be lost.
 */
#define WORDS 4
#define HISTORY 6
#include "memory.pml"

#define OWNER 0
#define SHARES 1
#define LEFT 2
#define RIGHT 3

#define WRITER 1
#define UPGRADER 2

byte changes;

inline change(from)
{
    plain_store(LEFT, from + 1);
    plain_store(RIGHT, from + 1);
    changes++;
    RELEASE(WITHOUT_RELEASING_LOCK) word_clear(OWNER, WRITER | UPGRADER)
}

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
    if
    :: !owner ->
        d_step { update(OWNER, UPGRADER) };
        barrier_full();
        word_clear(SHARES, 1);
        change(left)
    :: word_clear(SHARES, 1)
    fi
}

proctype writer()
{
    VIEWS;
    byte shares, owner, left;

    do
    :: d_step { latest(OWNER) == 0 -> update(OWNER, WRITER) };
        BARRIER(WITHOUT_BARRIER_AFTER_OWNING) barrier_full();
        do
        :: ACQUIRE(WITHOUT_ACQUIRING_SHARES) word_load(SHARES, shares);
            if
            :: !shares -> break
            :: else
            fi
        od;
        word_load(OWNER, owner);
        if
        :: owner == WRITER -> break
        :: else
        fi
    od;
    plain_load(LEFT, left);
    change(left)
}

init
{
    atomic { run reader(); run writer() };
    _nr_pr == 1;
    assert(latest(LEFT) == changes && latest(RIGHT) == changes)
}

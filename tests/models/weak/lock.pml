/*
 * lock.pml - a reader against a writer of a content lock: shmem/lwlock.c.
 * The writer changes both halves of the page. A reader that gets the lock must see both changes or neither.
 * It may then upgrade, taking the word from the writer, and change them too. Neither's change may be lost.
 * The reader may be in the word's set already, and then writes only its own bit.
 */
#define WORDS 4
#define HISTORY 7
#include "memory.pml"

#define OWNER 0
#define SHARES 1
#define LEFT 2
#define RIGHT 3

#define WRITER 1
#define UPGRADER 2
#define OWNERS (WRITER | UPGRADER)
#define IN_SET 4

byte changes;

inline change(from, cleared)
{
    plain_store(LEFT, from + 1);
    plain_store(RIGHT, from + 1);
    changes++;
    RELEASE(WITHOUT_RELEASING_LOCK) word_clear(OWNER, cleared)
}

proctype reader()
{
    VIEWS;
    byte owner, left, right;

    BARRIER(WITHOUT_BARRIER_AFTER_SHARING) word_set(SHARES, 1);
    if
    :: word_set(OWNER, IN_SET)
    :: skip
    fi;
    ACQUIRE(WITHOUT_ACQUIRING_LOCK) word_load(OWNER, owner);
    if
    :: owner == IN_SET ->
        plain_load(LEFT, left);
        plain_load(RIGHT, right);
        assert(left == right)
    :: else
    fi;
    if
    :: owner == IN_SET ->
        d_step { update(OWNER, IN_SET | UPGRADER) };
        barrier_full();
        word_clear(SHARES, 1);
        change(left, OWNERS)
    :: word_clear(SHARES, 1)
    fi
}

proctype writer()
{
    VIEWS;
    byte shares, owner, left;

    do
    :: d_step { !(latest(OWNER) & OWNERS) -> update(OWNER, before | WRITER) };
        BARRIER(WITHOUT_BARRIER_AFTER_OWNING) barrier_full();
        do
        :: word_load(OWNER, owner);
            ACQUIRE(WITHOUT_ACQUIRING_SHARES) word_load(SHARES, shares);
            if
            :: !(owner & IN_SET) || !shares -> break
            :: else
            fi
        od;
        word_load(OWNER, owner);
        if
        :: (owner & OWNERS) == WRITER -> break
        :: else
        fi
    od;
    plain_load(LEFT, left);
    if
    :: change(left, OWNERS | IN_SET)
    :: change(left, OWNERS) /* the digits of other slots can put the reader in the set again */
    fi
}

init
{
    atomic { if :: latest(OWNER) = IN_SET :: skip fi; run reader(); run writer() };
    _nr_pr == 1;
    assert(latest(LEFT) == changes && latest(RIGHT) == changes)
}

/*
 * content_lock.pml - the content lock and a page's edits: shmem/lwlock.c, bufmgr/edit_log.c, bufmgr/commit.c.
 * A writer, and a reader that then upgrades, each add one to both halves of a page. Another only reads. No
 * reader may see the halves differ, and no commit may be lost. Both editors have other pages open, so their
 * logs are not empty while they wait.
 */
#define MORTALS 3
#include "death.pml"

#define WRITER 0
#define UPGRADER 1
#define READER 2

byte owner = NOBODY, readers; /* one word */
bool share[MORTALS];
bool edits; /* the page's word, which leads into its owner's log */
byte left, right, commits;
bool committed[2];
byte old[2];

#define bit(slot) (1 << (slot))

/* Only those in the word's set are looked at. */
inline drain(slot)
{
    if
    :: readers & bit(slot) -> !share[slot]
    :: else
    fi
}

inline lock_shared()
{
    do
    :: owner == NOBODY ->
#ifndef WITHOUT_BARRIER_AFTER_SHARE
        share[me] = true;
#endif
        readers = readers | bit(me);
#ifndef WITHOUT_CONFIRMING_THE_SET
        clear = owner == NOBODY && (readers & bit(me));
#else
        clear = owner == NOBODY;
#endif
        share[me] = true;
        if
        :: clear -> break
        :: else -> share[me] = false
        fi
    od;
    seen = left;
    assert(seen == right && seen == commits)
}

inline edit_from(value)
{
    old[me] = value;
#ifndef WITHOUT_LOGGING_FIRST
    edits = true;
#endif
    left = old[me] + 1;
    edits = true;
    right = old[me] + 1;
    d_step { committed[me] = true; commits++ };
    edits = false;
    d_step { owner = NOBODY; readers = readers & bit(me) }
}

proctype writer(byte me)
{
    {
        do
        :: if
            :: d_step { owner == NOBODY -> owner = me }
            :: owner == me
            fi;
#ifdef WITHOUT_CHECKING_THE_WORD_LAST
            if
            :: owner == me -> drain(UPGRADER); drain(READER); break
            :: else
            fi
#else
#ifndef WITHOUT_DRAINING_READERS
            drain(READER);
#endif
            drain(UPGRADER);
            if
            :: owner == me -> break
            :: else
            fi
#endif
        od;
        edit_from(left)
    } unless { doomed == me };
    gone[me] = true
}

proctype upgrader(byte me)
{
    bool clear;
    byte seen;
    {
        lock_shared();
#ifndef WITHOUT_TAKING_THE_WORD_FROM_A_WRITER
        owner = me;
#else
        d_step { owner == NOBODY -> owner = me };
#endif
        drain(READER);
        share[me] = false;
        edit_from(seen)
    } unless { doomed == me };
    gone[me] = true
}

proctype reader(byte me)
{
    bool clear;
    byte seen;
    {
        lock_shared();
        share[me] = false
    } unless { doomed == me };
    gone[me] = true
}

/* The dead owner may not have seen the readers go, so the set stays. */
inline free_lock()
{
#ifdef WITHOUT_KEEPING_THE_SET
    readers = (owner == victim -> 0 : readers);
#endif
#ifndef WITHOUT_SWAPPING_THE_WORD_FREE
    d_step { owner = (owner == victim -> NOBODY : owner) }
#else
    found = owner == victim;
    owner = (found -> NOBODY : owner)
#endif
}

init
{
    byte victim;
    bool found;

    atomic { run writer(WRITER); run upgrader(UPGRADER); run reader(READER) };
    await_a_death(victim);
#ifdef WITHOUT_UNDOING_BEFORE_UNLOCKING
    free_lock();
#endif
#ifndef WITHOUT_READING_THE_OWNER_LAST
    found = edits;
    found = found && owner == victim;
#else
    found = owner == victim;
    found = found && edits;
#endif
    if
    :: found && !committed[victim] ->
        right = old[victim];
        left = old[victim]
    :: else
    fi;
    edits = (found -> false : edits);
    free_lock();
#ifndef WITHOUT_RECLAIMING_SHARE
    share[victim] = false;
#endif
    gone[WRITER] && gone[UPGRADER];
    assert(left == commits && right == commits)
}

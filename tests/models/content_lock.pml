/*
 * content_lock.pml - the content lock and the edit log: shmem/lwlock.c, bufmgr/edit_log.c.
 * Two writers each add one to both halves of a page. A reader must never see the halves differ, and no commit
 * may be lost.
 */
#define MORTALS 3
#include "death.pml"

#define READER 2

mtype = { empty_log, open_log, committed_log };

byte owner = NOBODY;
bool share;
byte left, right, commits;
mtype log[2] = empty_log;
byte old[2];

proctype writer(byte me)
{
    {
        d_step { owner == NOBODY -> owner = me };
#ifndef WITHOUT_DRAINING_READERS
        !share;
#endif
        old[me] = left;
#ifndef WITHOUT_LOGGING_FIRST
        log[me] = open_log;
#endif
        left++;
        log[me] = open_log;
        right++;
        d_step { log[me] = committed_log; commits++ };
        log[me] = empty_log;
        owner = NOBODY
    } unless { doomed == me };
    gone[me] = true
}

proctype reader(byte me)
{
    bool clear;
    byte seen;
    {
        do
        :: owner == NOBODY ->
#ifndef WITHOUT_BARRIER_AFTER_SHARE
            share = true;
#endif
            clear = owner == NOBODY;
            share = true;
            if
            :: clear -> break
            :: else -> share = false
            fi
        od;
        seen = left;
        assert(seen == right && seen == commits);
        share = false
    } unless { doomed == me };
    gone[me] = true
}

inline free_lock(victim)
{
    if
    :: owner == victim -> owner = NOBODY
    :: else
    fi
}

init
{
    byte victim;

    atomic { run writer(0); run writer(1); run reader(READER) };
    await_a_death(victim);
#ifdef WITHOUT_UNDOING_BEFORE_UNLOCKING
    free_lock(victim);
#endif
    if
    :: victim == READER ->
#ifndef WITHOUT_RECLAIMING_SHARE
        share = false
#else
        skip
#endif
    :: victim != READER && log[victim] == open_log ->
        right = old[victim];
        left = old[victim]
    :: else
    fi;
    free_lock(victim);
    gone[0] && gone[1];
    assert(left == commits && right == commits)
}

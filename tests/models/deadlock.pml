/*
 * deadlock.pml - finding cycles of waits: bufmgr/deadlock.c. Three backends take exclusive locks, and the
 * highest slot has the highest rank. In one run they can form a ring, which must cost its highest member, and
 * nobody else, -EDEADLK; that one may also die. In the other they never do, but their waits, read at
 * different times, add up to one. A cycle that nobody finds shows as an invalid end state. To keep
 * the search small, one edge is read in one step.
 */
#define MORTALS 3
#include "death.pml"

byte owner[MORTALS] = NOBODY;
byte wanted[MORTALS] = NOBODY;
byte blockings[MORTALS];
bool posted[MORTALS];
bool is_ring;
byte victims;

#define HIGHEST 2
#define IMPATIENT 0 /* has a lock_timeout, in the run with no ring */

inline find_blocker(waiter)
{
    blocker = (wanted[waiter] == NOBODY -> NOBODY : owner[wanted[waiter]])
}

/* Leaves in path[0..length] those whom it followed. `holds` if the last of them waits for us. */
inline search()
{
    d_step { path[0] = me; length = 0 };
    do
    :: find_blocker(path[length]);
        if
        :: d_step {
                blocker != NOBODY && blocker != me && blocker != path[length] && length < 2 &&
                blockings[blocker] % 2 ->
                length++;
                path[length] = blocker;
                counts[length] = blockings[blocker]
            }
        :: else -> break
        fi
    od;
    atomic { holds = blocker == me && length > 0; blocker = 0 }
}

inline confirm()
{
#ifndef WITHOUT_READING_THE_EDGES_AGAIN
    at = length + 1;
    do
    :: holds && at > 0 ->
        find_blocker(path[at - 1]);
        d_step { holds = blocker == (at > length -> me : path[at]); blocker = 0; at-- }
    :: else -> break
    od;
#endif
#ifndef WITHOUT_READING_THE_COUNTS_AGAIN
    at = length;
    do
    :: d_step { holds && at > 0 -> holds = blockings[path[at]] == counts[at]; at-- }
    :: else -> break
    od;
#endif
    at = 0
}

#ifndef WITHOUT_RANKS
#define outranks_us(at) (at <= length && path[at] > me)
#else
#define outranks_us(at) false
#endif

inline wake_if_higher(at)
{
    posted[path[at]] = posted[path[at]] || outranks_us(at)
}

inline check_for_deadlock()
{
#ifndef WITHOUT_MARKING_FIRST
    blockings[me]++;
#endif
    do
    :: search();
        if
        :: !holds -> break
        :: holds && (outranks_us(1) || outranks_us(2)) ->
#ifndef WITHOUT_WAKING_THE_VICTIM
            wake_if_higher(1);
            wake_if_higher(2);
#endif
            break
        :: else ->
            confirm();
            if
            :: holds -> d_step { victims++; assert(is_ring && victims == 1); failed = true }; break
            :: else
            fi
        fi
    od;
#ifdef WITHOUT_MARKING_FIRST
    blockings[me]++;
#endif
    atomic { holds = false; length = 0; path[1] = 0; path[2] = 0; counts[1] = 0; counts[2] = 0 }
}

inline lock(which)
{
    failed = false;
    do
    :: d_step { !failed && owner[which] == NOBODY -> owner[which] = me }; break
    :: failed -> break
    :: else ->
        wanted[me] = which;
        check_for_deadlock();
        if
        :: failed
        :: d_step { !failed && (posted[me] || owner[which] == NOBODY) -> posted[me] = false }
        :: !is_ring && me == IMPATIENT -> failed = true
        fi;
        blockings[me]++
    od;
    atomic { wanted[me] = NOBODY; posted[me] = false }
}

inline unlock(which)
{
    d_step { owner[which] = (owner[which] == me -> NOBODY : owner[which]) }
}

/* It begins with the lock of its own number, and wants the one before. */
proctype backend(byte me)
{
    byte path[MORTALS], counts[MORTALS], length, at, blocker, round;
    bool holds, failed;
    {
        if
        :: !is_ring && me == IMPATIENT ->
            /* Never holds its own while it waits. */
            for (round : 1 .. 2) {
                unlock(me);
                lock(HIGHEST);
                unlock(HIGHEST);
                d_step { owner[me] = (owner[me] == NOBODY -> me : owner[me]) }
            }
        :: else ->
            lock((me + 2) % 3);
            assert(!failed || me == HIGHEST);
            unlock((me + 2) % 3)
        fi;
        unlock(me)
    } unless { doomed == me };
    gone[me] = true
}

init
{
    byte me;

    atomic {
        if
        :: is_ring = true
        :: skip
        fi;
        for (me : 0 .. 2) {
            owner[me] = me;
            run backend(me)
        }
    };
    if
    :: true
    :: is_ring ->
        me = HIGHEST;
        doomed = me;
        gone[me];
        d_step { blockings[me] = blockings[me] + blockings[me] % 2; wanted[me] = NOBODY };
        unlock(1);
        unlock(2)
    fi
}

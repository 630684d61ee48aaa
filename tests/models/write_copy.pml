/*
 * write_copy.pml - writing a page from a copy, without its lock: bufmgr/write.c, edit_log.c and commit.c.
 * An editor twice adds one to both halves of a dirty page, and commits or rolls back. What is written must be a
 * state that was committed, and if the page ends up clean it must be the last one.
 */
#define MORTALS 1
#include "death.pml"

mtype = { empty_log, open_log, committed_log };

byte left = 1, right = 1, committed = 1, on_disk, old, version;
mtype log = empty_log;
bool edits; /* the page's word, which leads to `old` */
bool dirty = true, copied, written;

inline mark_dirty()
{
    d_step { dirty = true; copied = false }
}

inline settle()
{
#ifdef WITHOUT_SETTLING_BEFORE_FORGETTING
    edits = false;
#endif
    d_step { version = version + version % 2 };
    edits = false;
    log = empty_log
}

inline undo()
{
    right = old;
    left = old
}

proctype editor(byte me)
{
    byte round;
    bool must_mark;
    {
        for (round : 1 .. 2) {
            log = open_log;
            old = left;
            edits = true;
#ifndef WITHOUT_BARRIER_AFTER_VERSION
            version++;
            must_mark = !dirty || copied;
#else
            must_mark = !dirty || copied;
            version++;
#endif
            if
            :: must_mark -> mark_dirty()
            :: else
            fi;
            left++;
            right++;
            if
            :: d_step { log = committed_log; committed++ }
            :: undo()
            fi;
            settle()
        }
    } unless { doomed == me };
    gone[me] = true
}

proctype worker()
{
    byte seen, copy_left, copy_right;
    bool must_undo;

    do
    :: copied = true;
        seen = version;
#ifndef WITHOUT_ASKING_BEFORE_THE_COPY
        must_undo = seen % 2 == 1 && log != committed_log;
#endif
        copy_left = left;
        copy_right = right;
#ifdef WITHOUT_ASKING_BEFORE_THE_COPY
        must_undo = seen % 2 == 1 && log != committed_log;
#endif
        if
        :: must_undo && edits ->
            copy_right = old;
            copy_left = old
        :: else
        fi;
        if
#ifndef WITHOUT_CHECKING_VERSION
        :: version != seen
#endif
        :: else -> break
        fi
    od;
#ifndef WITHOUT_STAYING_DIRTY_PAST_AN_EDIT
    if
    :: seen % 2 == 1 -> copied = false
    :: else
    fi;
#endif
    assert(copy_left == copy_right && copy_left <= committed);
    on_disk = copy_left;
    d_step { dirty = dirty && !copied; copied = false; written = true }
}

init
{
    byte victim;

    atomic { run editor(0); run worker() };
    await_a_death(victim);
    if
    :: log == open_log && edits ->
        d_step { version = version + 1 - version % 2 };
        mark_dirty();
        undo()
    :: else
    fi;
    settle();
    written;
    assert(left == committed && right == committed && (dirty || on_disk == committed))
}

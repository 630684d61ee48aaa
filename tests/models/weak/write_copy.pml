/*
 * write_copy.pml - a worker's copy of a page against edits, commits, rollbacks and the reuse of the log:
 * bufmgr/edit_log.c, commit.c and write.c. Twice, the editor adds one to each half of a dirty page, in two edits,
 * and commits or rolls back. The copy must be a state that was committed: the last, if the page ends up clean.
 */
#define WORDS 9
#define HISTORY 7
#include "memory.pml"

#define VERSION 0
#define STATE 1
#define TOP 2
#define COMMITS 3
#define LEFT 4
#define RIGHT 5
#define OLD_LEFT 6 /* the first record */
#define OLD_RIGHT 7
#define EDITS 8 /* how many of the records it leads to */

#define DIRTY 1
#define COPIED 2

#define top_of(commits) ((commits) + 1)

/* Also what each half holds, as of the last commit. */
#define committed latest(COMMITS)

byte on_disk;

inline change()
{
    word_store(TOP, top_of(committed));
    plain_store(OLD_LEFT, committed);
    RELEASE(WITHOUT_RELEASING_RECORD) word_store(EDITS, 1);
    BARRIER(WITHOUT_BARRIER_AFTER_UNSETTLING) word_add(VERSION, 1);
    word_load(STATE, state);
    if
    :: state != DIRTY -> d_step { update(STATE, DIRTY); state = 0 }; barrier_full()
    :: else -> state = 0
    fi;
    plain_store(LEFT, committed + 1);

    /* The version is odd already, so nothing else keeps this edit behind its record. */
    plain_store(OLD_RIGHT, committed);
    RELEASE(WITHOUT_RELEASING_RECORD) word_store(EDITS, 2);
    BARRIER(WITHOUT_BARRIER_AFTER_RECORD) barrier_write();
    plain_store(RIGHT, committed + 1)
}

proctype editor()
{
    VIEWS;
    byte round, state;

    for (round : 1 .. 2) {
        change();
        if
        :: RELEASE(WITHOUT_RELEASING_COMMIT) word_add(COMMITS, 1);
            BARRIER(WITHOUT_BARRIER_BEFORE_REUSING_LOG) word_add(VERSION, 1)
        :: plain_store(RIGHT, committed);
            plain_store(LEFT, committed);
            RELEASE(WITHOUT_RELEASING_ROLLBACK) word_add(VERSION, 1)
        fi;
        word_store(EDITS, 0);
        word_store(TOP, 0)
    }
}

proctype worker()
{
    VIEWS;
    byte version, top, commits, edits, left, right, again;
    bool must_undo;

    BARRIER(WITHOUT_BARRIER_AFTER_COPIED) word_set(STATE, COPIED);
    ACQUIRE(WITHOUT_ACQUIRING_VERSION) word_load(VERSION, version);
    if
    :: version % 2 == 1 ->
        word_load(TOP, top);
        ACQUIRE(WITHOUT_ACQUIRING_COMMIT) word_load(COMMITS, commits);
        d_step { must_undo = !top || top == top_of(commits); top = 0; commits = 0 }
    :: else
    fi;
    plain_load(LEFT, left);
    plain_load(RIGHT, right);
    BARRIER(WITHOUT_BARRIER_AFTER_COPY) barrier_read();
    if
    :: must_undo ->
        ACQUIRE(WITHOUT_ACQUIRING_RECORD) word_load(EDITS, edits);
        if
        :: edits == 2 -> plain_load(OLD_RIGHT, right)
        :: else
        fi;
        if
        :: edits >= 1 -> plain_load(OLD_LEFT, left)
        :: else
        fi;
        BARRIER(WITHOUT_BARRIER_AFTER_UNDOING) barrier_read()
    :: else
    fi;
    word_load(VERSION, again);
    if
    :: again == version ->
        d_step { assert(left == right && left <= committed); on_disk = left };
        if
        :: version % 2 == 1 -> word_clear(STATE, COPIED)
        :: else -> d_step { update(STATE, (before & COPIED -> 0 : before)) }
        fi
    :: else /* it would start again, and that try is like this one */
    fi
}

init
{
    atomic { latest(STATE) = DIRTY; run editor(); run worker() };
    _nr_pr == 1;
    assert((latest(STATE) & DIRTY) || on_disk == committed)
}

/*
 * commit_close.pml - a commit that grows its file against the closing of the pool: edit_commit() and
 * edit_log_freeze_all(). The last checkpoint must find the new size if the commit succeeded, and only then.
 */
#define WORDS 4
#define HISTORY 3
#include "memory.pml"

#define COMMITS 0
#define TOP 1
#define RECORD 2
#define SIZE 3

#define FROZEN 1
#define GROWN 1
#define NEXT_RECORD 9

inline raise_size(bytes)
{
    word_load(SIZE, size);
    if
    :: size < bytes -> d_step { update(SIZE, bytes) }; barrier_full()
    :: else
    fi
}

proctype committer()
{
    VIEWS;
    byte size;
    bool swapped;

    plain_store(RECORD, GROWN);
    word_store(TOP, 1);
    RELEASE(WITHOUT_RELEASING_COMMIT) word_swap_if(COMMITS, 0, 2, swapped);
    if
    :: swapped -> raise_size(GROWN)
    :: else
    fi;
    word_store(TOP, 0);
    BARRIER(WITHOUT_BARRIER_BEFORE_REUSING_LOG) barrier_write();
    plain_store(RECORD, NEXT_RECORD)
}

proctype closer()
{
    VIEWS;
    byte top, record, commits, size;

    word_set(COMMITS, FROZEN);
    ACQUIRE(WITHOUT_ACQUIRING_TOP) word_load(TOP, top);
    if
    :: top ->
        plain_load(RECORD, record);
        BARRIER(WITHOUT_BARRIER_AFTER_READING_RECORD) barrier_read();
        word_load(TOP, top);
        word_load(COMMITS, commits);
        if
        :: top && commits != FROZEN -> raise_size(record)
        :: else
        fi
    :: else
    fi;
    word_load(SIZE, size);
    assert(size == (latest(COMMITS) == FROZEN -> 0 : GROWN))
}

init
{
    atomic { run committer(); run closer() }
}

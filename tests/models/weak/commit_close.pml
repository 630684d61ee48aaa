/*
 * commit_close.pml - a commit that grows its file against the closing of the pool: bufmgr/commit.c, and
 * edit_log_committed_size(). The last checkpoint must find the new size if the commit succeeded, and only then.
 * It must not take the growth that the backend begins next, and never commits, for this one.
 */
#define WORDS 4
#define HISTORY 4
#include "memory.pml"

#define COMMITS 0
#define TOP 1
#define PENDING 2 /* the `edits` word of the file's end */
#define SIZE 3

#define FROZEN 1
#define GROWN 1
#define GROWN_AGAIN 9

#define top_of(commits) (((commits) & ~FROZEN) + 1)

proctype committer()
{
    VIEWS;
    bool swapped;

    word_store(TOP, top_of(0));
    word_store(PENDING, GROWN);
    RELEASE(WITHOUT_RELEASING_COMMIT) word_swap_if(COMMITS, 0, 2, swapped);
    if
    :: swapped -> word_set(SIZE, GROWN)
    :: else
    fi;
    word_store(PENDING, 0);
    word_store(TOP, 0);

    word_store(TOP, top_of(latest(COMMITS)));
    RELEASE(WITHOUT_RELEASING_NEXT_GROWTH) word_store(PENDING, GROWN_AGAIN)
}

proctype closer()
{
    VIEWS;
    byte top, again, commits, pending, size;

    word_set(COMMITS, FROZEN);
    ACQUIRE(WITHOUT_ACQUIRING_TOP) word_load(TOP, top);
    word_load(COMMITS, commits);
    if
    :: top && top != top_of(commits) ->
        ACQUIRE(WITHOUT_ACQUIRING_PENDING) word_load(PENDING, pending);
#ifndef WITHOUT_READING_TOP_AGAIN
        word_load(TOP, again);
        pending = (again == top -> pending : 0)
#endif
    :: else
    fi;
    word_load(SIZE, size);
    assert((pending > size -> pending : size) == (latest(COMMITS) == FROZEN -> 0 : GROWN))
}

init
{
    atomic { run committer(); run closer() }
}

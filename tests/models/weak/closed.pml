/*
 * closed.pml - a file's last close against the search for an entry to reuse: storage/storage.c,
 * storage/file_table.c. A closed file must keep its hint, or no search would find it again.
 */
#define WORDS 2
#define HISTORY 4
#include "memory.pml"

#define OPENERS 0
#define MAYBE_CLOSED 1

inline note_maybe_closed()
{
    word_load(MAYBE_CLOSED, hint);
    if
    :: !hint -> word_set(MAYBE_CLOSED, 1)
    :: else
    fi
}

proctype closer()
{
    VIEWS;
    byte hint;

    BARRIER(WITHOUT_BARRIER_AFTER_CLOSING) word_clear(OPENERS, 1);
    note_maybe_closed()
}

proctype searcher()
{
    VIEWS;
    byte hint, openers;

    BARRIER(WITHOUT_BARRIER_AFTER_CLEARING_HINT) word_clear(MAYBE_CLOSED, 1);
    word_load(OPENERS, openers);
    if
    :: !openers -> note_maybe_closed()
    :: else
    fi
}

init
{
    atomic { latest(OPENERS) = 1; latest(MAYBE_CLOSED) = 1; run closer(); run searcher() };
    _nr_pr == 1;
    assert(latest(MAYBE_CLOSED))
}

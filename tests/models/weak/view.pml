/*
 * view.pml - pp_peek() and pp_view_valid() against an edit and then an eviction: api/pages.c,
 * bufmgr/descriptor.h. A view that is still valid must have shown one committed state of its own page.
 */
#define WORDS 4
#define HISTORY 5
#include "memory.pml"

#define VERSION 0
#define TAG 1
#define LEFT 2
#define RIGHT 3

#define A 0
#define B 9

inline fill(bytes)
{
    plain_store(LEFT, bytes);
    plain_store(RIGHT, bytes)
}

proctype changer()
{
    VIEWS;

    BARRIER(WITHOUT_BARRIER_AFTER_UNSETTLING) word_add(VERSION, 1);
    fill(1);
    RELEASE(WITHOUT_RELEASING_VERSION) word_add(VERSION, 1);

    word_add(VERSION, 1);
    word_store(TAG, B);
    fill(B);
    word_add(VERSION, 1)
}

proctype peeker()
{
    VIEWS;
    byte version, tag, left, right, again;

    ACQUIRE(WITHOUT_ACQUIRING_VERSION) word_load(VERSION, version);
    word_load(TAG, tag);
    if
    :: version % 2 == 0 && tag == A ->
        plain_load(LEFT, left);
        plain_load(RIGHT, right);
        BARRIER(WITHOUT_BARRIER_BEFORE_VALIDATING) barrier_read();
        plain_load(VERSION, again);
        assert(again != version || (left == right && left != B))
    :: else
    fi
}

init
{
    atomic { run changer(); run peeker() }
}

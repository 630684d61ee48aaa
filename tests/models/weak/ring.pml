/*
 * ring.pml - ring_peek() against another reaper and the kernel: aio/ring.c. The ring has one entry, which the
 * kernel fills twice. What is peeked must be the completion that belongs to its position.
 */
#define WORDS 3
#define HISTORY 3
#include "memory.pml"

#define HEAD 0
#define TAIL 1
#define ENTRY 2

/* The other reaper consumes the first completion, and so lets the kernel post the second in its place. */
proctype others()
{
    VIEWS;

    plain_store(ENTRY, 1);
    word_store(TAIL, 1);
    word_add(HEAD, 1);
    plain_store(ENTRY, 2);
    word_store(TAIL, 2)
}

proctype peeker()
{
    VIEWS;
    byte head, tail, entry, again;

    word_load(HEAD, head);
    ACQUIRE(WITHOUT_ACQUIRING_TAIL) word_load(TAIL, tail);
    plain_load(ENTRY, entry);
    BARRIER(WITHOUT_BARRIER_AFTER_ENTRY) barrier_read();
    word_load(HEAD, again);
    assert(head == tail || again != head || entry == head + 1)
}

init
{
    atomic { run others(); run peeker() }
}

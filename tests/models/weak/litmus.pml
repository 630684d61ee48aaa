/*
 * litmus.pml - tests of memory.pml itself. With its barriers each must not give the outcome that it names, and
 * with any one of them taken away it must be able to.
 */
#define WORDS 2
#define HISTORY 3
#include "memory.pml"

#define X 0
#define Y 1

mtype = { store_buffering, buffering_of_updates, message, fenced_message, coherence, counting };

mtype test;
byte first, second;

proctype left()
{
    VIEWS;

    if
    :: test == store_buffering ->
        BARRIER(WITHOUT_BARRIER_AFTER_STORE) word_publish(X, 1);
        word_load(Y, first)
    :: test == buffering_of_updates ->
        BARRIER(WITHOUT_BARRIER_AFTER_UPDATE) word_set(X, 1);
        word_load(Y, first)
    :: test == message ->
        plain_store(X, 1);
        RELEASE(WITHOUT_RELEASE) word_store(Y, 1)
    :: test == fenced_message ->
        word_store(X, 1); /* that it releases does not hold the next store back */
        BARRIER(WITHOUT_WRITE_BARRIER) barrier_write();
        plain_store(Y, 1)
    :: test == coherence ->
        plain_store(X, 1);
        plain_store(X, 2)
    :: test == counting -> word_add(X, 1)
    fi
}

proctype right()
{
    VIEWS;

    if
    :: test == store_buffering || test == buffering_of_updates ->
        word_store(Y, 1);
#ifdef WITHOUT_MORE_THAN_THE_LESSER_BARRIERS
        barrier_write();
        barrier_read();
#else
        barrier_full();
#endif
        word_load(X, second)
    :: test == message ->
        ACQUIRE(WITHOUT_ACQUIRE) word_load(Y, first);
        plain_load(X, second)
    :: test == fenced_message ->
        plain_load(Y, first);
        BARRIER(WITHOUT_READ_BARRIER) barrier_read();
        word_load(X, second) /* that it acquires does not make it wait for the load above */
    :: test == coherence ->
        plain_load(X, first);
        plain_load(X, second)
    :: test == counting -> word_add(X, 1)
    fi
}

init
{
    if
    :: test = store_buffering
    :: test = buffering_of_updates
    :: test = message
    :: test = fenced_message
    :: test = coherence
    :: test = counting
    fi;
    atomic { run left(); run right() };
    _nr_pr == 1;
    if
    :: test == store_buffering || test == buffering_of_updates -> assert(first || second)
    :: test == message || test == fenced_message || test == coherence -> assert(first <= second)
    :: test == counting -> assert(latest(X) == 2)
    fi
}

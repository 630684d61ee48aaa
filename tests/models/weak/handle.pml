/*
 * handle.pml - a request and its answer, through a handle and a queue: aio/handle.c, aio/queue.c.
 * The queue has a bit left over from the handle's last use. The request must be served whole, or stay posted.
 */
#define WORDS 4
#define HISTORY 4
#include "memory.pml"

#define HANDLE 0
#define QUEUE 1
#define REQUEST 2
#define ANSWER 3

#define QUEUED 1
#define RUNNING 2
#define FINISHED 3

proctype caller()
{
    VIEWS;
    byte handle, answer;

    plain_store(REQUEST, 1);
    RELEASE(WITHOUT_RELEASING_REQUEST) word_publish(HANDLE, QUEUED);
    word_set(QUEUE, 1);

    ACQUIRE(WITHOUT_ACQUIRING_ANSWER) word_load(HANDLE, handle);
    plain_load(ANSWER, answer);
    assert(handle != FINISHED || answer)
}

proctype worker()
{
    VIEWS;
    byte request;
    bool taken;

    word_clear(QUEUE, 1);
    word_swap_if(HANDLE, QUEUED, RUNNING, taken);
    if
    :: taken ->
        plain_load(REQUEST, request);
        plain_store(ANSWER, request);
        RELEASE(WITHOUT_RELEASING_ANSWER) word_publish(HANDLE, FINISHED)
    :: else
    fi
}

init
{
    atomic { latest(QUEUE) = 1; run caller(); run worker() };
    _nr_pr == 1;
    assert(latest(HANDLE) == FINISHED || latest(QUEUE))
}

/*
 * quota.pml - backends raise their look-ahead quotas at once: bufmgr/lookahead.c.
 * What they keep must not add up to more than the limit.
 */
#define WORDS 2 /* a quota for each backend */
#define HISTORY 3
#include "memory.pml"

#define WANTED 2
#define LIMIT 3
#define excess_over(value, limit) ((value) > (limit) -> (value) - (limit) : 0)

byte granted;

proctype backend(byte me)
{
    VIEWS;
    byte slot, quota, total;

    BARRIER(WITHOUT_BARRIER_AFTER_RAISING) word_publish(me, WANTED);
    for (slot : 0 .. WORDS - 1) {
        word_load(slot, quota);
        total = total + quota
    };
    quota = excess_over(WANTED, excess_over(total, LIMIT));
    word_store(me, quota);
    d_step { granted = granted + quota; assert(granted <= LIMIT) }
}

init
{
    atomic { run backend(0); run backend(1) }
}

/*
 * settle.pml - a commit against a backend that waits for the edit to end: bufmgr/commit.c, bufmgr/content.c.
 * No barrier lies between settling the page and looking for watchers. So a watcher that is missed must have seen
 * either the page settled, or the commit made, in which case it looks again by itself.
 */
#define WORDS 4
#define HISTORY 2
#include "memory.pml"

#define COMMITS 0
#define VERSION 1
#define TOP 2
#define WATCHERS 3

bool sleeps, woken;

proctype committer()
{
    VIEWS;
    byte watchers;

    BARRIER(WITHOUT_BARRIER_AFTER_COMMIT) word_add(COMMITS, 1);
    word_store(VERSION, 2);
    word_load(WATCHERS, watchers);
    woken = watchers;
    RELEASE(WITHOUT_RELEASING_TOP) word_store(TOP, 0)
}

proctype watcher()
{
    VIEWS;
    byte top, commits, version;

    BARRIER(WITHOUT_BARRIER_AFTER_WATCHING) word_set(WATCHERS, 1);
    ACQUIRE(WITHOUT_ACQUIRING_TOP) word_load(TOP, top);
#ifndef WITHOUT_LOOKING_FOR_A_COMMIT
    word_load(COMMITS, commits);
#endif
    word_load(VERSION, version);
    sleeps = version == 1 && !(top && commits)
}

init
{
    atomic { latest(VERSION) = 1; latest(TOP) = 1; run committer(); run watcher() };
    _nr_pr == 1;
    assert(woken || !sleeps)
}

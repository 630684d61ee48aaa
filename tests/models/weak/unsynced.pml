/*
 * unsynced.pml - a change on its way from a dirty page to the disk: bufmgr/write.c, storage/sync.c.
 * Whoever asks if a sync is owed must find it in one of its three places until the fsync has ended.
 */
#define WORDS 3
#define HISTORY 3
#include "memory.pml"

#define DIRTY 0
#define UNSYNCED 1
#define SYNCING 2

bool durable;

proctype worker()
{
    VIEWS;

    word_set(UNSYNCED, 1);
    word_clear(DIRTY, 1);

    word_set(SYNCING, 1);
    word_clear(UNSYNCED, 1);
    durable = true;
    word_store(SYNCING, 0)
}

proctype asker()
{
    VIEWS;
    byte dirty, unsynced, syncing;

    ACQUIRE(WITHOUT_ACQUIRING_STATE) word_load(DIRTY, dirty);
    ACQUIRE(WITHOUT_ACQUIRING_UNSYNCED) word_load(UNSYNCED, unsynced);
    word_load(SYNCING, syncing);
    assert(dirty || unsynced || syncing || durable)
}

init
{
    atomic { latest(DIRTY) = 1; run worker(); run asker() }
}

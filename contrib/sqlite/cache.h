/*
 * cache.h - decides which of a connection's reads the pool may serve.
 *
 * Plain connections share the file, and any process may be killed, so these hold on top of SQLite's locks:
 *
 * Q1  The pool has the database open read-only, and every write goes to the file through the unix VFS. A
 * dirty page would outlive a killed writer and its locks, and land on top of what a plain connection did
 * next. Q2  Before one of our connections writes a range, it marks it in the ledger. Marked ranges are read
 * from the file: a detour. So a kill between the two steps costs a cached page and no more. Q3  The ledger's
 * stamp names a version of the file that differs from the cached pages only where they are marked. Plain
 * writers mark nothing, so whoever finds another version on disk resets the ledger. Only a writer that found
 * the stamp right moves it on, once its change is final.
 *
 * A reset also brings marked pages back into the pool, and is made when the detours have cost as much as it.
 */
#ifndef CONTRIB_SQLITE_CACHE_H
#define CONTRIB_SQLITE_CACHE_H

#include "contrib/sqlite/attachment.h"

/* The bytes of the header by which SQLite validates its own cache. */
enum {
    VERSION_OFFSET = 24,
    VERSION_BYTES = 16,
};

struct cache {
    struct attachment attachment;
    bool trusted;  /* the stamp was right, and our locks have kept plain writers out since. Implies handles */
    bool changing; /* we have begun to change the file, which may be in no committed state */
    bool reset_due;
    bool postponed; /* no upkeep before the next transaction */
    uint64_t
        known_bytes; /* the file's size, if this transaction has seen it and it cannot have moved; or 0 */
    uint32_t detours;
};

/* A plain connection may have changed the file. */
void cache_doubt(struct cache *cache);
/* Reads SQLite's version bytes from the file, and uses them to compare the stamp. False if it has not. */
bool cache_read_version(struct cache *cache, void *to);
/* False if the bytes must be read from the file. */
bool cache_read(struct cache *cache, void *to, size_t length, uint64_t offset);

static inline bool
cache_needs_upkeep(const struct cache *cache)
{
    return (!cache->trusted || cache->reset_due) && !cache->changing && !cache->postponed;
}

/*
 * Compares the stamp, and resets the ledger if need be. Needs handles, and locks that keep the file in one
 * committed state. It either succeeds, loses the handles, or postpones itself and gives the cause.
 */
int cache_upkeep(struct cache *cache);

/* These come before the change, and give a negative errno if it must not be made. `alone`: nobody reads. */
int cache_before_write(struct cache *cache, uint64_t offset, size_t length, bool alone);
int cache_before_truncate(struct cache *cache, uint64_t bytes, bool alone);
/* Ends a change, before its lock is released. Unless `committed`, a journal may yet undo it. */
void cache_settle(struct cache *cache, bool committed);

#endif

/*
 * cache.h - one connection's view of a database file in the pool.
 *
 * Programs that bypass the pool share the file, so two invariants hold on top of SQLite's locks:
 *
 * S1  No page is dirty while the application has control. A dirty page outlives a killed writer and its
 *     locks, and would land on top of whatever a plain connection did next.
 * S2  The stamp, in the file NAME-pool, names the version of the database that the cached pages belong
 *     to. A writer blanks it before its first change and sets it when the change is final. Whoever finds
 *     it different from the file on disk drops the cached pages. The cached header could not serve: it
 *     may be evicted and read afresh while stale pages stay.
 *
 * Calls return 0 or a negative errno, with the cause in `message`.
 */
#ifndef CONTRIB_SQLITE_CACHE_H
#define CONTRIB_SQLITE_CACHE_H

#include "pinpool.h"

#include <sqlite3ext.h>

enum {
    CACHE_MESSAGE_BYTES = 1536
};

/* How much of the stamp has to be compared before the cached pages are used again. */
enum doubt {
    DOUBT_NONE,
    DOUBT_HEADER, /* the change counter, which every commit with a rollback journal moves */
    DOUBT_ALL,    /* the size and modification time too */
};

struct cache {
    const char *path;   /* absolute; SQLite keeps it until the file is closed */
    sqlite3_file *disk; /* the same file in the unix VFS, which holds the locks */
    bool read_only;

    pp_backend *backend; /* NULL after the pool went away; the next use attaches again */
    pp_file *database;
    pp_file *stamp;

    enum doubt doubt;
    bool changing;         /* we have blanked the stamp */
    uint64_t bytes_before; /* the size when we did */
    bool batching;         /* a flush is certain to come before SQLite returns to the application */
    bool unflushed;        /* some of our writes are only in the pool */
    char message[CACHE_MESSAGE_BYTES];
};

/* Needs only `path`, so that a missing pool is found before the database is created. */
int cache_attach(struct cache *cache);
void cache_detach(struct cache *cache);
/* Opens the database in the pool. Needs no lock, and reads nothing. */
int cache_open(struct cache *cache);

/* The rest need a lock that keeps other programs from changing the file. */
void cache_doubt(struct cache *cache, enum doubt doubt);
int cache_validate(struct cache *cache);

ssize_t cache_read(struct cache *cache, void *to, size_t length, uint64_t offset);
int cache_size(struct cache *cache, uint64_t *bytes);
int cache_write(struct cache *cache, const void *from, size_t length, uint64_t offset);
int cache_truncate(struct cache *cache, uint64_t bytes);
int cache_flush(struct cache *cache); /* also ends a batch */
int cache_sync(struct cache *cache);
/* Our changes are final: no journal will undo them. If this fails, it only costs the cached pages. */
void cache_settle(struct cache *cache);

#endif

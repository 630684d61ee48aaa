/* cache.c - keeps invariants Q2 and Q3 of cache.h. */
#include "contrib/sqlite/cache.h"

#include "contrib/sqlite/ledger.h"

#include <string.h>
#include <sys/stat.h>

enum {
    WRITE_VERSION_OFFSET = 18,
    WRITE_VERSION_OF_WAL = 2,
    NS_PER_S = 1000000000,
    /* A miss, which a worker serves, costs about as much as this many reads from the kernel do over hits. */
    DETOURS_PER_BATCH = 32,
};

static bool
lost_pool(struct cache *cache, ssize_t status)
{
    if (!attachment_lose(&cache->attachment, status))
        return false;
    cache->trusted = false;
    return true;
}

/* ---- The stamp ---- */

/*
 * False if the file cannot be read, or has lost its name: the ledger then belongs to its successor.
 *
 * The change counter alone would not do, even with a rollback journal. A read that the pool makes under no
 * lock, for `pinpool prewarm`, a warm restart or a connection that was killed, can cache a page that a plain
 * writer then rolls back.
 */
static bool
stamp_from_disk(const struct cache *cache, struct stamp *stamp)
{
    sqlite3_file *disk = cache->attachment.disk;
    int result = disk->pMethods->xRead(disk, stamp->header, sizeof stamp->header, STAMP_HEADER_OFFSET);
    struct stat file;

    if ((result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ) ||
        stat(cache->attachment.path, &file) != 0 || file.st_ino != cache->attachment.inode)
        return false;
    stamp->bytes = (uint64_t) file.st_size;
    stamp->modified_ns = (uint64_t) file.st_mtim.tv_sec * NS_PER_S + (uint64_t) file.st_mtim.tv_nsec;
    return true;
}

static bool
stamp_is_of_wal(const struct stamp *stamp)
{
    return stamp->header[WRITE_VERSION_OFFSET - STAMP_HEADER_OFFSET] == WRITE_VERSION_OF_WAL;
}

/* False if there is none. */
static bool
stamp_from_ledger(struct cache *cache, struct stamp *stamp)
{
    int status = ledger_get_stamp(&cache->attachment, stamp);

    return !lost_pool(cache, status) && status > 0;
}

void
cache_doubt(struct cache *cache)
{
    cache->trusted = false;
    cache->postponed = false;
    cache->known_bytes = 0;
}

/* In WAL mode SQLite reads them before it has opened the WAL, while a checkpoint can still change the file.
 */
bool
cache_read_version(struct cache *cache, void *to)
{
    struct stamp actual;
    struct stamp stored;

    cache_settle(cache, false); /* with locking_mode=EXCLUSIVE, no unlock follows a hot journal's rollback */
    cache_doubt(cache);
    if (!cache->attachment.handles.backend || !stamp_from_disk(cache, &actual) || actual.bytes == 0)
        return false;
    memcpy(to, actual.header + VERSION_OFFSET - STAMP_HEADER_OFFSET, VERSION_BYTES);
    if (!stamp_is_of_wal(&actual)) {
        cache->trusted = stamp_from_ledger(cache, &stored) && memcmp(&stored, &actual, sizeof stored) == 0;
        cache->known_bytes = actual.bytes;
    }
    return true;
}

int
cache_upkeep(struct cache *cache)
{
    struct stamp actual;
    struct stamp stored;
    int status = ledger_get_stamp(&cache->attachment, &stored);

    if (status >= 0 && !stamp_from_disk(cache, &actual)) {
        cache->postponed = true;
        return 0;
    }

    /* Asked again, as other connections were told that it was due when we were, and one may have made it. */
    if (status > 0 && cache->reset_due && (status = ledger_count_detours(&cache->attachment)) >= 0)
        status = !status;
    if (status == 0 || (status > 0 && memcmp(&stored, &actual, sizeof stored) != 0))
        status = ledger_reset(&cache->attachment, &actual);
    cache->reset_due = false;
    if (lost_pool(cache, status))
        return 0;
    cache->trusted = status >= 0;
    cache->postponed = status < 0;
    return status < 0 ? attachment_check(&cache->attachment, status) : 0;
}

/*
 * After a rollback only the time has moved. One that failed leaves a header that is not yet a commit, and a
 * plain writer could later reach the same header by other changes, within one tick of a coarse clock.
 */
void
cache_settle(struct cache *cache, bool committed)
{
    struct stamp actual;
    struct stamp stored;

    if (!cache->changing)
        return;
    cache->changing = false;
    if (!cache->trusted || !stamp_from_disk(cache, &actual))
        return;
    if (committed || stamp_is_of_wal(&actual) ||
        (stamp_from_ledger(cache, &stored) &&
         memcmp(stored.header, actual.header, sizeof stored.header) == 0))
        (void) lost_pool(cache, ledger_set_stamp(&cache->attachment, &actual));
}

/* ---- Reading ---- */

/* Whatever else goes wrong in the pool, the file has the bytes, or gives the error that SQLite should see. */
bool
cache_read(struct cache *cache, void *to, size_t length, uint64_t offset)
{
    if (!cache->trusted)
        return false;

    ssize_t status = ledger_vouches_for(&cache->attachment, offset, length);

    if (status > 0 &&
        (status = pp_pread(cache->attachment.handles.database, to, length, offset)) == (ssize_t) length)
        return true;
    if (!lost_pool(cache, status) && !cache->changing && cache->detours++ % DETOURS_PER_BATCH == 0)
        cache->reset_due = ledger_count_detours(&cache->attachment) > 0;
    return false;
}

/* ---- Writing ---- */

/* A length of 0 stands for a cut at that offset. */
static int
note_change(struct cache *cache, uint64_t offset, size_t length)
{
    struct attachment *attachment = &cache->attachment;

    return attachment_check(attachment, length ? ledger_mark(attachment, offset, length)
                                               : ledger_cut(attachment, offset));
}

/*
 * A change may outlive the pool: our lock keeps everybody from upkeep, and so from reading a page into the
 * next pool, until it is over. For the same reason it may begin without one if nobody else is reading: we are
 * then as a plain writer. But a checkpoint runs beside readers, who may be in a newer pool than our handles
 * are.
 */
static int
before_change(struct cache *cache, uint64_t offset, size_t length, bool alone)
{
    struct attachment *attachment = &cache->attachment;
    int status;

    do {
        status = cache->changing ? 0 : attachment_renew(attachment, !alone);
        if (attachment->handles.backend)
            status = note_change(cache, offset, length);
        else if (alone || status == 0)
            status = 0;
        else
            return status;
    } while (lost_pool(cache, status));
    cache->changing = true;
    cache->known_bytes = 0;
    return status;
}

int
cache_before_write(struct cache *cache, uint64_t offset, size_t length, bool alone)
{
    return length ? before_change(cache, offset, length, alone) : 0;
}

int
cache_before_truncate(struct cache *cache, uint64_t bytes, bool alone)
{
    return before_change(cache, bytes, 0, alone);
}

/*
 * wal.c - keeps the cache true in WAL mode, where only a checkpoint changes the database.
 *
 * A checkpoint leaves no mark that a reader could test cheaply, and it runs in the middle of other
 * connections' transactions. So one that would bypass the pool is prevented instead:
 *
 * S3  Each of our connections holds SQLite's checkpoint lock, shared, for as long as it uses the WAL: the
 *     guard. Plain connections read and commit as usual, but find that lock busy. Among ourselves, a
 *     flock on the WAL file takes its place. SQLite has no POSIX lock on that file for a close to drop.
 *
 * Lock numbers and offsets are those of https://sqlite.org/walformat.html.
 */
#include "contrib/sqlite/wal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    CHECKPOINT_LOCK = 1,
    INDEX_REGION_BYTES = 32768,
    BACKFILL_OFFSET = 96,
};

static int
lock_on_disk(struct database *database, int first, int count, int flags)
{
    return database->disk->pMethods->xShmLock(database->disk, first, count, flags);
}

/* ---- The checkpoint lock among our own connections ---- */

static void
checkpoint_unlock(struct database *database)
{
    if (database->checkpoint_fd < 0)
        return;
    flock(database->checkpoint_fd, LOCK_UN); /* a child forked meanwhile has the descriptor too */
    close(database->checkpoint_fd);
    database->checkpoint_fd = -1;
}

static int
checkpoint_lock(struct database *database, int mode)
{
    database->checkpoint_fd = open(sqlite3_filename_wal(database->cache.path), O_RDONLY | O_CLOEXEC);
    if (database->checkpoint_fd >= 0 && flock(database->checkpoint_fd, mode | LOCK_NB) == 0)
        return SQLITE_OK;

    int result = errno == EWOULDBLOCK ? SQLITE_BUSY : SQLITE_IOERR_SHMLOCK;

    checkpoint_unlock(database);
    return result;
}

/* Stands in for a range of locks that starts with the checkpoint lock. Recovery takes the next one too. */
static int
lock_from_checkpoint(struct database *database, int count, int flags)
{
    bool locking = flags & SQLITE_SHM_LOCK;
    int result = SQLITE_OK;

    if (locking)
        result = checkpoint_lock(database, flags & SQLITE_SHM_SHARED ? LOCK_SH : LOCK_EX);
    if (result == SQLITE_OK && count > 1)
        result = lock_on_disk(database, CHECKPOINT_LOCK + 1, count - 1, flags);
    if (!locking || result != SQLITE_OK)
        checkpoint_unlock(database);
    return result;
}

/* ---- The guard ---- */

static void
guard_release(struct database *database)
{
    if (database->guarding)
        lock_on_disk(database, CHECKPOINT_LOCK, 1, SQLITE_SHM_UNLOCK | SQLITE_SHM_SHARED);
    database->guarding = false;
}

/* Anyone may have checkpointed while nobody held the guard. */
static int
validate_under_guard(struct database *database)
{
    int result = checkpoint_lock(database, LOCK_SH);

    if (result == SQLITE_BUSY && database->cache.backend) {
        /* One of ours is checkpointing. It has blanked the stamp, but it validated under its own guard. */
        database->cache.doubt = DOUBT_NONE;
        return SQLITE_OK;
    }
    if (result != SQLITE_OK)
        return result;
    cache_doubt(&database->cache, DOUBT_ALL);
    result = database_result(database, cache_validate(&database->cache), SQLITE_IOERR_SHMLOCK);
    checkpoint_unlock(database);
    return result;
}

static int
guard_take(struct database *database)
{
    int result = lock_on_disk(database, CHECKPOINT_LOCK, 1, SQLITE_SHM_LOCK | SQLITE_SHM_SHARED);

    if (result != SQLITE_OK)
        return result;
    database->guarding = true;
    result = validate_under_guard(database);
    if (result != SQLITE_OK)
        guard_release(database);
    return result;
}

/* ---- Checkpoints ---- */

/* How many frames of the WAL are in the database, so that nobody need read or copy them again. */
static volatile uint32_t *
backfill_count(struct database *database)
{
    volatile void *index = NULL;

    if (database->guarding)
        wal_index_map(&database->base, 0, INDEX_REGION_BYTES, false, &index);
    return index ? (volatile uint32_t *) index + BACKFILL_OFFSET / sizeof(uint32_t) : NULL;
}

void
wal_checkpoint_start(struct database *database)
{
    database->cache.changing = false;
    database->cache.batching = true;
    database->checkpoint_error = SQLITE_OK;
}

/* SQLite ignores the result, and goes on to count the frames as copied: see take_back_checkpoint(). */
int
wal_checkpoint_done(struct database *database)
{
    int status = cache_flush(&database->cache);

    cache_settle(&database->cache);
    if (status < 0) {
        volatile uint32_t *backfill = backfill_count(database);

        database->backfill_before = backfill ? *backfill : 0;
    }
    database->checkpoint_error = database_result(database, status, SQLITE_IOERR_WRITE);
    return database->checkpoint_error;
}

/* Runs before the failed checkpoint lets go of any lock, so the WAL cannot have been reset. */
static void
take_back_checkpoint(struct database *database)
{
    volatile uint32_t *backfill = backfill_count(database);

    if (backfill)
        *backfill = database->backfill_before;
    database->checkpoint_error = SQLITE_OK;
}

/* ---- Methods ---- */

int
wal_index_map(sqlite3_file *file, int region, int region_bytes, int extend, void volatile **memory)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xShmMap(disk, region, region_bytes, extend, memory);
}

int
wal_index_lock(sqlite3_file *file, int first, int count, int flags)
{
    struct database *database = (struct database *) file;

    if (database->checkpoint_error != SQLITE_OK)
        take_back_checkpoint(database);
    if (!database->guarding && flags & SQLITE_SHM_LOCK) {
        int result = guard_take(database);

        if (result != SQLITE_OK)
            return result;
    }
    if (first == CHECKPOINT_LOCK)
        return lock_from_checkpoint(database, count, flags);
    return lock_on_disk(database, first, count, flags);
}

void
wal_index_barrier(sqlite3_file *file)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    disk->pMethods->xShmBarrier(disk);
}

int
wal_index_unmap(sqlite3_file *file, int delete)
{
    struct database *database = (struct database *) file;

    checkpoint_unlock(database);
    guard_release(database);
    return database->disk->pMethods->xShmUnmap(database->disk, delete);
}

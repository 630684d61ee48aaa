/*
 * wal.c - keeps the cache true in WAL mode, where only a checkpoint changes the database.
 *
 * A checkpoint leaves no mark that a reader could test cheaply, and it runs in the middle of other
 * connections' transactions. So one that would bypass the pool is prevented instead:
 *
 * Q4  A connection reads from the pool only while it holds SQLite's checkpoint lock, shared: the guard. It
 *     keeps that for as long as it uses the WAL. Plain connections read and commit as usual, but find the
 *     lock busy. Among ourselves, a flock on the WAL file takes its place. SQLite has no POSIX lock on that
 *     file for a close to drop.
 *
 * A connection that comes while a plain checkpoint has the lock does not wait. It reads from the file, and
 * tries for the guard again with each lock that it takes.
 *
 * Lock numbers and offsets are those of https://sqlite.org/walformat.html.
 */
#include "contrib/sqlite/wal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    CHECKPOINT_LOCK = 1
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

/* A lock that is taken twice is held once, as in the unix VFS. */
static int
checkpoint_lock(struct database *database, int mode)
{
    if (database->checkpoint_fd < 0)
        database->checkpoint_fd =
            open(sqlite3_filename_wal(database->cache.attachment.path), O_RDONLY | O_CLOEXEC);
    if (database->checkpoint_fd >= 0 && flock(database->checkpoint_fd, mode | LOCK_NB) == 0)
        return SQLITE_OK;

    int result = errno == EWOULDBLOCK ? SQLITE_BUSY : SQLITE_IOERR_SHMLOCK;

    checkpoint_unlock(database);
    return result;
}

/* Or a connection that only ever checkpoints could not move the stamp on, and each time cost the cached
 * pages. */
static void
prepare_checkpoint(struct database *database)
{
    if (database->cache.attachment.handles.backend && cache_needs_upkeep(&database->cache))
        database_result(database, cache_upkeep(&database->cache), SQLITE_WARNING);
}

/* Stands in for a range of locks that starts with the checkpoint lock. Recovery takes the next one too. */
static int
lock_from_checkpoint(struct database *database, int count, int flags)
{
    bool locking = flags & SQLITE_SHM_LOCK;
    int result = SQLITE_OK;

    if (!locking)
        cache_settle(&database->cache, false);
    else if (database->guard != GUARD_HELD)
        return SQLITE_BUSY; /* a plain connection has the real lock */
    else
        result = checkpoint_lock(database, flags & SQLITE_SHM_SHARED ? LOCK_SH : LOCK_EX);
    if (result == SQLITE_OK && count > 1)
        result = lock_on_disk(database, CHECKPOINT_LOCK + 1, count - 1, flags);
    if (!locking || result != SQLITE_OK)
        checkpoint_unlock(database);
    else
        prepare_checkpoint(database);
    return result;
}

/* Our own checkpoint counts too: its lock must not be weakened, or released early. */
bool
wal_exclude_checkpoints(struct database *database)
{
    return database->guard == GUARD_NOT_NEEDED ||
           (database->guard == GUARD_HELD && database->checkpoint_fd < 0 &&
            checkpoint_lock(database, LOCK_SH) == SQLITE_OK);
}

void
wal_admit_checkpoints(struct database *database)
{
    checkpoint_unlock(database);
}

/* ---- The guard ---- */

/* Anyone may have checkpointed while we did not hold it. */
static int
guard_try(struct database *database)
{
    int result = lock_on_disk(database, CHECKPOINT_LOCK, 1, SQLITE_SHM_LOCK | SQLITE_SHM_SHARED);

    database->guard = result == SQLITE_OK ? GUARD_HELD : GUARD_WANTED;
    cache_doubt(&database->cache);
    return result == SQLITE_BUSY ? SQLITE_OK : result;
}

static void
guard_release(struct database *database)
{
    if (database->guard == GUARD_HELD)
        lock_on_disk(database, CHECKPOINT_LOCK, 1, SQLITE_SHM_UNLOCK | SQLITE_SHM_SHARED);
    database->guard = GUARD_NOT_NEEDED;
    cache_doubt(&database->cache);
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

    if (flags & SQLITE_SHM_LOCK) {
        int result = database->guard == GUARD_HELD ? SQLITE_OK : guard_try(database);

        if (result != SQLITE_OK)
            return result;
        database->cache.postponed = false;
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

    cache_settle(&database->cache, false);
    checkpoint_unlock(database);
    guard_release(database);
    return database->disk->pMethods->xShmUnmap(database->disk, delete);
}

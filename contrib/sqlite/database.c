/* database.c - SQLite's file methods: bytes go to the pool, and locks to the unix VFS. */
#include "contrib/sqlite/database.h"

#include "contrib/sqlite/wal.h"

#include <errno.h>
#include <string.h>

enum {
    HEADER_BYTES = 100,
    CHANGE_COUNTER_OFFSET = 24,
    CHANGE_COUNTER_BYTES = 4,
};

int
database_result(struct database *database, int status, int result)
{
    if (status == 0)
        return SQLITE_OK;
    if (status == -ENOSPC || status == -EDQUOT)
        result = SQLITE_FULL;
    sqlite3_log(result, "pinpool: %s", database->cache.message);
    return result;
}

static int
flush(struct database *database)
{
    return database_result(database, cache_flush(&database->cache), SQLITE_IOERR_WRITE);
}

static int
database_close(sqlite3_file *file)
{
    struct database *database = (struct database *) file;

    cache_detach(&database->cache);
    return database->disk->pMethods->xClose(database->disk);
}

static int
database_read(sqlite3_file *file, void *to, int length, sqlite3_int64 offset)
{
    struct database *database = (struct database *) file;

    /* A new connection reads the header without the locks that validating needs. By S1 the disk has it. */
    if (offset < HEADER_BYTES && database->cache.doubt == DOUBT_ALL)
        return database->disk->pMethods->xRead(database->disk, to, length, offset);

    ssize_t copied = cache_read(&database->cache, to, (size_t) length, (uint64_t) offset);

    if (copied == length)
        return SQLITE_OK;
    if (copied < 0)
        return database_result(database, (int) copied, SQLITE_IOERR_READ);
    memset((char *) to + copied, 0, (size_t) (length - copied));
    return SQLITE_IOERR_SHORT_READ;
}

static int
database_size(sqlite3_file *file, sqlite3_int64 *size)
{
    struct database *database = (struct database *) file;
    uint64_t bytes = 0;

    /* This decides whether a journal is hot, and its dead writer may not have moved the change counter. */
    if (database->cache.doubt != DOUBT_NONE)
        return database->disk->pMethods->xFileSize(database->disk, size);

    int status = cache_size(&database->cache, &bytes);

    *size = (sqlite3_int64) bytes;
    return database_result(database, status, SQLITE_IOERR_FSTAT);
}

/*
 * A commit writes its pages in order, starting with a new change counter, and SQLITE_FCNTL_SYNC follows.
 * Any other write may be a spill, after which the application has control for as long as it likes.
 */
static bool
starts_commit(struct database *database, const char *page, sqlite3_int64 offset)
{
    char counter[CHANGE_COUNTER_BYTES] = {0};

    return offset == 0 && cache_read(&database->cache, counter, sizeof counter, CHANGE_COUNTER_OFFSET) >= 0 &&
           memcmp(counter, page + CHANGE_COUNTER_OFFSET, sizeof counter) != 0;
}

static int
database_write(sqlite3_file *file, const void *from, int length, sqlite3_int64 offset)
{
    struct database *database = (struct database *) file;

    if (length >= HEADER_BYTES && !database->cache.batching)
        database->cache.batching = starts_commit(database, from, offset);

    int status = cache_write(&database->cache, from, (size_t) length, (uint64_t) offset);

    return database_result(database, status, SQLITE_IOERR_WRITE);
}

static int
database_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    struct database *database = (struct database *) file;

    /* A complete checkpoint always ends with this call: the last chance to keep the WAL from being reset. */
    if (database->checkpoint_error != SQLITE_OK)
        return database->checkpoint_error;
    return database_result(database, cache_truncate(&database->cache, (uint64_t) size),
                           SQLITE_IOERR_TRUNCATE);
}

static int
database_sync(sqlite3_file *file, int flags)
{
    struct database *database = (struct database *) file;

    (void) flags;
    return database_result(database, cache_sync(&database->cache), SQLITE_IOERR_FSYNC);
}

static int
database_lock(sqlite3_file *file, int lock)
{
    struct database *database = (struct database *) file;
    int held = database->lock;
    int result = database->disk->pMethods->xLock(database->disk, lock);

    if (result != SQLITE_OK || lock <= held)
        return result;
    database->lock = lock;
    if (held == SQLITE_LOCK_NONE)
        cache_doubt(&database->cache, DOUBT_HEADER);
    if (held != SQLITE_LOCK_SHARED || database->guarding)
        return SQLITE_OK;

    /* About to write, or to roll back the journal of a writer that died before it moved the counter. */
    cache_doubt(&database->cache, DOUBT_ALL);
    result = database_result(database, cache_validate(&database->cache), SQLITE_IOERR_LOCK);
    if (result != SQLITE_OK) {
        database->disk->pMethods->xUnlock(database->disk, held);
        database->lock = held;
    }
    return result;
}

static int
database_unlock(sqlite3_file *file, int lock)
{
    struct database *database = (struct database *) file;
    /* There is something to flush only after an error, and then the stamp stays blank. */
    int flushed = flush(database);
    int result = database->disk->pMethods->xUnlock(database->disk, lock);

    database->cache.changing = false;
    database->checkpoint_error = SQLITE_OK;
    if (lock < database->lock)
        database->lock = lock;
    return result != SQLITE_OK ? result : flushed;
}

static int
database_check_reserved(sqlite3_file *file, int *reserved)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xCheckReservedLock(disk, reserved);
}

static int
name_vfs_stack(sqlite3_file *disk, char **names)
{
    if (disk->pMethods->xFileControl(disk, SQLITE_FCNTL_VFSNAME, (void *) names) != SQLITE_OK)
        return SQLITE_NOTFOUND;
    *names = sqlite3_mprintf("pinpool/%z", *names);
    return *names ? SQLITE_OK : SQLITE_NOMEM;
}

static int
database_control(sqlite3_file *file, int operation, void *arg)
{
    struct database *database = (struct database *) file;

    switch (operation) {
    case SQLITE_FCNTL_SYNC: /* comes with synchronous=OFF too, when xSync does not */
        return flush(database);
    case SQLITE_FCNTL_COMMIT_PHASETWO:
        cache_settle(&database->cache);
        return SQLITE_OK;
    case SQLITE_FCNTL_CKPT_START:
        wal_checkpoint_start(database);
        return SQLITE_OK;
    case SQLITE_FCNTL_CKPT_DONE:
        return wal_checkpoint_done(database);
    case SQLITE_FCNTL_SIZE_HINT: /* the unix VFS would resize the file behind the pool's back */
    case SQLITE_FCNTL_CHUNK_SIZE:
        return SQLITE_OK;
    case SQLITE_FCNTL_MMAP_SIZE:
        *(sqlite3_int64 *) arg = 0;
        return SQLITE_OK;
    case SQLITE_FCNTL_VFSNAME:
        return name_vfs_stack(database->disk, arg);
    default:
        return database->disk->pMethods->xFileControl(database->disk, operation, arg);
    }
}

static int
database_sector_size(sqlite3_file *file)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xSectorSize(disk);
}

/* The file system's promises of atomic or ordered writes do not hold for the pool's write-back. */
static int
database_characteristics(sqlite3_file *file)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xDeviceCharacteristics(disk) & SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

/* Version 2 has no xFetch, so SQLite never maps the file. */
const sqlite3_io_methods database_methods = {
    .iVersion = 2,
    .xClose = database_close,
    .xRead = database_read,
    .xWrite = database_write,
    .xTruncate = database_truncate,
    .xSync = database_sync,
    .xFileSize = database_size,
    .xLock = database_lock,
    .xUnlock = database_unlock,
    .xCheckReservedLock = database_check_reserved,
    .xFileControl = database_control,
    .xSectorSize = database_sector_size,
    .xDeviceCharacteristics = database_characteristics,
    .xShmMap = wal_index_map,
    .xShmLock = wal_index_lock,
    .xShmBarrier = wal_index_barrier,
    .xShmUnmap = wal_index_unmap,
};

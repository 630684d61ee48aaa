/* database.c - SQLite's file methods: reads go to the pool where they can, and all else to the unix VFS. */
#include "contrib/sqlite/database.h"

#include "contrib/sqlite/wal.h"

enum {
    HEADER_BYTES = 100
};

int
database_result(struct database *database, int status, int result)
{
    if (status == 0)
        return SQLITE_OK;
    sqlite3_log(result, "pinpool: %s", database->cache.attachment.message);
    return result;
}

static int
database_close(sqlite3_file *file)
{
    struct database *database = (struct database *) file;

    attachment_close(&database->cache.attachment);
    return database->disk->pMethods->xClose(database->disk);
}

/* Fails only if the pool is gone and does not come back in time. After any other trouble we read the file. */
static int
keep_up(struct database *database)
{
    struct cache *cache = &database->cache;

    while (cache_needs_upkeep(cache)) {
        int status = attachment_renew(&cache->attachment, true);

        if (status < 0)
            return status;
        if (wal_exclude_checkpoints(database)) {
            database_result(database, cache_upkeep(cache), SQLITE_WARNING);
            wal_admit_checkpoints(database);
        } else {
            cache->postponed = true;
        }
    }
    return 0;
}

static int
database_read(sqlite3_file *file, void *to, int length, sqlite3_int64 offset)
{
    struct database *database = (struct database *) file;
    struct cache *cache = &database->cache;
    /* SQLite reads the header before it has the locks that upkeep needs: to learn which those are. */
    bool locked = offset >= HEADER_BYTES;

    if (offset == VERSION_OFFSET && length == VERSION_BYTES && cache_read_version(cache, to))
        return SQLITE_OK;
    do {
        int status = locked ? keep_up(database) : 0;

        if (status < 0)
            return database_result(database, status, SQLITE_IOERR_READ);
        if (cache_read(cache, to, (size_t) length, (uint64_t) offset))
            return SQLITE_OK;
    } while (locked && cache_needs_upkeep(cache));
    return database->disk->pMethods->xRead(database->disk, to, length, offset);
}

static int
database_size(sqlite3_file *file, sqlite3_int64 *size)
{
    struct database *database = (struct database *) file;

    *size = (sqlite3_int64) database->cache.known_bytes;
    return *size ? SQLITE_OK : database->disk->pMethods->xFileSize(database->disk, size);
}

static int
database_write(sqlite3_file *file, const void *from, int length, sqlite3_int64 offset)
{
    struct database *database = (struct database *) file;
    int status = cache_before_write(&database->cache, (uint64_t) offset, (size_t) length,
                                    database->lock == SQLITE_LOCK_EXCLUSIVE);

    return status < 0 ? database_result(database, status, SQLITE_IOERR_WRITE)
                      : database->disk->pMethods->xWrite(database->disk, from, length, offset);
}

static int
database_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    struct database *database = (struct database *) file;
    int status =
        cache_before_truncate(&database->cache, (uint64_t) size, database->lock == SQLITE_LOCK_EXCLUSIVE);

    return status < 0 ? database_result(database, status, SQLITE_IOERR_TRUNCATE)
                      : database->disk->pMethods->xTruncate(database->disk, size);
}

static int
database_sync(sqlite3_file *file, int flags)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xSync(disk, flags);
}

static int
database_unlock(sqlite3_file *file, int lock)
{
    struct database *database = (struct database *) file;

    cache_settle(&database->cache, false);
    if (lock == SQLITE_LOCK_NONE)
        cache_doubt(&database->cache);
    if (lock < database->lock)
        database->lock = lock;
    return database->disk->pMethods->xUnlock(database->disk, lock);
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
    if (lock != SQLITE_LOCK_RESERVED) /* which the rollback of a hot journal skips */
        return SQLITE_OK;

    /* The last moment at which the stamp can be found right, so that our commit may move it on. */
    result = database_result(database, keep_up(database), SQLITE_IOERR_LOCK);
    if (result != SQLITE_OK)
        database_unlock(file, held);
    return result;
}

static int
database_check_reserved(sqlite3_file *file, int *reserved)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xCheckReservedLock(disk, reserved);
}

static int
database_control(sqlite3_file *file, int operation, void *arg)
{
    struct database *database = (struct database *) file;

    if (operation != SQLITE_FCNTL_COMMIT_PHASETWO)
        return attachment_control(&database->cache.attachment, operation, arg);
    cache_settle(&database->cache, true);
    return SQLITE_OK;
}

static int
database_sector_size(sqlite3_file *file)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xSectorSize(disk);
}

static int
database_characteristics(sqlite3_file *file)
{
    sqlite3_file *disk = ((struct database *) file)->disk;

    return disk->pMethods->xDeviceCharacteristics(disk);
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

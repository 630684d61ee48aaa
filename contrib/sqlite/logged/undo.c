/* undo.c - see undo.h. */
#include "contrib/sqlite/logged/undo.h"

#include <string.h>

struct undo {
    sqlite3_file base;
    struct spool *spool;
    sqlite3_int64 bytes;
};

static int
undo_close(sqlite3_file *file)
{
    spool_clear(((struct undo *) file)->spool);
    return SQLITE_OK;
}

static int
undo_read(sqlite3_file *file, void *to, int length, sqlite3_int64 offset)
{
    struct undo *undo = (struct undo *) file;
    sqlite3_int64 left = undo->bytes > offset ? undo->bytes - offset : 0;
    int found = left < length ? (int) left : length;
    int status = spool_read(undo->spool, to, (size_t) found, (uint64_t) offset);

    memset((char *) to + found, 0, (size_t) (length - found));
    return status == 0 && found < length ? SQLITE_IOERR_SHORT_READ
                                         : result_of_status(status, SQLITE_IOERR_READ);
}

static int
undo_write(sqlite3_file *file, const void *from, int length, sqlite3_int64 offset)
{
    struct undo *undo = (struct undo *) file;
    int status = spool_write(undo->spool, from, (size_t) length, (uint64_t) offset);

    if (status == 0 && offset + length > undo->bytes)
        undo->bytes = offset + length;
    return result_of_status(status, SQLITE_IOERR_WRITE);
}

static int
undo_truncate(sqlite3_file *file, sqlite3_int64 bytes)
{
    struct undo *undo = (struct undo *) file;

    if (bytes < undo->bytes)
        undo->bytes = bytes;
    if (bytes == 0)
        spool_clear(undo->spool);
    return SQLITE_OK;
}

static int
undo_sync(sqlite3_file *file, int flags)
{
    (void) file, (void) flags;
    return SQLITE_OK;
}

static int
undo_size(sqlite3_file *file, sqlite3_int64 *bytes)
{
    *bytes = ((struct undo *) file)->bytes;
    return SQLITE_OK;
}

static int
undo_control(sqlite3_file *file, int operation, void *arg)
{
    (void) file, (void) operation, (void) arg;
    return SQLITE_NOTFOUND;
}

void
undo_open(sqlite3_file *file, struct spool *spool)
{
    /* SQLite locks only databases, and asks only them about the device. */
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = undo_close,
        .xRead = undo_read,
        .xWrite = undo_write,
        .xTruncate = undo_truncate,
        .xSync = undo_sync,
        .xFileSize = undo_size,
        .xFileControl = undo_control,
    };

    *(struct undo *) file = (struct undo){.base.pMethods = &methods, .spool = spool};
}

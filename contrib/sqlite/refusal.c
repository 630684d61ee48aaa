/*
 * refusal.c - a stand-in for a database that could not be opened in the pool.
 *
 * Whatever xOpen returns, the application reads only "unable to open database file". An automatic extension
 * runs later in the same sqlite3_open() and can give a message, so the stand-in carries the cause that far.
 * No extension runs for ATTACH, which fails when it first locks the stand-in.
 */
#include "contrib/sqlite/refusal.h"

#include <string.h>

SQLITE_EXTENSION_INIT3

struct refusal {
    sqlite3_file base;
    char cause[ATTACHMENT_MESSAGE_BYTES];
};

static int
refusal_close(sqlite3_file *file)
{
    (void) file;
    return SQLITE_OK;
}

/* Opening reads the header, and must get past it. */
static int
refusal_read(sqlite3_file *file, void *to, int length, sqlite3_int64 offset)
{
    (void) file, (void) offset;
    memset(to, 0, (size_t) length);
    return SQLITE_IOERR_SHORT_READ;
}

static int
refusal_size(sqlite3_file *file, sqlite3_int64 *size)
{
    (void) file;
    *size = 0;
    return SQLITE_CANTOPEN;
}

static int
refusal_lock(sqlite3_file *file, int lock)
{
    (void) file, (void) lock;
    return SQLITE_CANTOPEN;
}

static int
refusal_check_reserved(sqlite3_file *file, int *reserved)
{
    (void) file;
    *reserved = 0;
    return SQLITE_CANTOPEN;
}

static int
refusal_control(sqlite3_file *file, int operation, void *arg)
{
    (void) file, (void) operation, (void) arg;
    return SQLITE_NOTFOUND;
}

static int
refusal_nothing(sqlite3_file *file)
{
    (void) file;
    return 0;
}

/* SQLite writes to no file whose size it has not learnt. */
static const sqlite3_io_methods refusal_methods = {
    .iVersion = 1,
    .xClose = refusal_close,
    .xRead = refusal_read,
    .xFileSize = refusal_size,
    .xLock = refusal_lock,
    .xUnlock = refusal_lock,
    .xCheckReservedLock = refusal_check_reserved,
    .xFileControl = refusal_control,
    .xSectorSize = refusal_nothing,
    .xDeviceCharacteristics = refusal_nothing,
};

void
refusal_open(sqlite3_file *file, const char *cause)
{
    sqlite3_log(SQLITE_CANTOPEN, "pinpool: %s", cause);
    memmove(((struct refusal *) file)->cause, cause, strlen(cause) + 1);
    file->pMethods = &refusal_methods;
}

int
refusal_report(sqlite3 *connection, char **message, const sqlite3_api_routines *api)
{
    sqlite3_file *file = NULL;

    (void) api;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *) &file);
    if (!file || file->pMethods != &refusal_methods)
        return SQLITE_OK;
    *message = sqlite3_mprintf("pinpool: %s", ((struct refusal *) file)->cause);
    return SQLITE_CANTOPEN;
}

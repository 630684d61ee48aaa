/* follower.c - see follower.h. */
#include "contrib/sqlite/follower.h"

#include "contrib/sqlite/logged/store.h"
#include "contrib/sqlite/refusal.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

SQLITE_EXTENSION_INIT3

enum {
    ROLE_OF_FOLLOWER = 2,
    CACHE_CHECK_BYTES = 16 /* at AT_COUNTER: SQLite reads these alone when a transaction begins */
};

bool
follower_has(const struct attachment *attachment)
{
    uint64_t role;

    return pp_stat(attachment->handles.backend, "remote_role", &role) == 0 && role == ROLE_OF_FOLLOWER;
}

static int
report(const struct followed *self, int result)
{
    sqlite3_log(result, "pinpool: %s", self->attachment.message);
    return result;
}

/* Opens the file unless it is open, and again if the writer has put another in its place. */
static int
measure(struct followed *self, const char *suffix, pp_file **file, uint64_t *bytes)
{
    const struct handles *handles = &self->attachment.handles;
    int status = *file ? pp_size(*file, bytes) : -ESTALE;
    char name[PATH_MAX];

    while (status == -ESTALE) {
        self->cache_is_wrong |= file != &self->journal;
        pp_close(*file);
        (void) snprintf(name, sizeof name, "%s%s", self->attachment.path + handles->pool_length + 1, suffix);
        if ((status = pp_open(handles->backend, name, PP_RDONLY, file)) == 0)
            status = pp_size(*file, bytes);
    }
    return attachment_check(&self->attachment, status);
}

/* -EAGAIN in the middle of a journalled commit. */
static int
begin_reading(struct followed *self)
{
    struct handles *handles = &self->attachment.handles;
    uint64_t journal_bytes = 0;
    int status = attachment_check(&self->attachment, pp_begin(handles->backend, 0));

    if (status == 0 && (status = measure(self, "", &handles->database, &self->bytes)) == 0 &&
        (status = measure(self, "-wal", &self->journal, &journal_bytes)) == -ENOENT)
        status = 0;
    if (status == 0 && journal_bytes > 0)
        status = -EAGAIN;
    if (status < 0)
        pp_rollback(handles->backend);
    return status;
}

static int
followed_lock(sqlite3_file *file, int level)
{
    struct followed *self = (struct followed *) file;
    int status = 0;

    if (level > SQLITE_LOCK_SHARED)
        return SQLITE_READONLY;
    while (!self->is_reading && (status = attachment_rejoin(&self->attachment)) == 0) {
        self->is_reading = (status = begin_reading(self)) == 0;
        if (!attachment_lose(&self->attachment, status))
            break;
        self->journal = NULL;
    }
    return status == 0 ? SQLITE_OK : status == -EAGAIN ? SQLITE_BUSY : report(self, SQLITE_IOERR_LOCK);
}

static int
followed_unlock(sqlite3_file *file, int level)
{
    struct followed *self = (struct followed *) file;

    if (level == SQLITE_LOCK_NONE && self->is_reading) {
        pp_rollback(self->attachment.handles.backend);
        self->is_reading = false;
    }
    return SQLITE_OK;
}

/* SQLite reads the header once without a lock, for the page size, and can do without. */
static int
followed_read(sqlite3_file *file, void *to, int length, sqlite3_int64 offset)
{
    struct followed *self = (struct followed *) file;
    uint8_t *bytes = to;
    ssize_t found = self->is_reading
                        ? pp_pread(self->attachment.handles.database, to, (size_t) length, (uint64_t) offset)
                        : 0;

    if (found < 0) {
        attachment_check(&self->attachment, (int) found);
        return report(self, SQLITE_IOERR_READ);
    }
    memset(bytes + found, 0, (size_t) (length - found));
    if (offset == AT_COUNTER && length == CACHE_CHECK_BYTES && self->cache_is_wrong) {
        memset(to, UINT8_MAX, CACHE_CHECK_BYTES); /* no header has these, so SQLite empties its cache */
        self->cache_is_wrong = false;
    }
    if (offset == 0 && found > AT_READ_VERSION && bytes[AT_READ_VERSION] == VERSION_OF_WAL)
        bytes[AT_WRITE_VERSION] = bytes[AT_READ_VERSION] = VERSION_OF_ROLLBACK;
    return found < length ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int
followed_size(sqlite3_file *file, sqlite3_int64 *bytes)
{
    *bytes = (sqlite3_int64) ((struct followed *) file)->bytes;
    return SQLITE_OK;
}

static int
followed_write(sqlite3_file *file, const void *from, int length, sqlite3_int64 offset)
{
    (void) file, (void) from, (void) length, (void) offset;
    return SQLITE_READONLY;
}

static int
followed_truncate(sqlite3_file *file, sqlite3_int64 bytes)
{
    (void) file, (void) bytes;
    return SQLITE_READONLY;
}

static int
followed_sync(sqlite3_file *file, int flags)
{
    (void) file, (void) flags;
    return SQLITE_OK;
}

static int
followed_check_reserved(sqlite3_file *file, int *reserved)
{
    (void) file;
    *reserved = false;
    return SQLITE_OK;
}

static int
followed_control(sqlite3_file *file, int operation, void *arg)
{
    if (operation == SQLITE_FCNTL_BUSYHANDLER || operation == SQLITE_FCNTL_MMAP_SIZE)
        return attachment_control(&((struct followed *) file)->attachment, operation, arg);
    if (operation != SQLITE_FCNTL_VFSNAME)
        return SQLITE_NOTFOUND;
    *(char **) arg = sqlite3_mprintf("pinpool");
    return SQLITE_OK;
}

static int
followed_sector_size(sqlite3_file *file)
{
    (void) file;
    return SMALLEST_PAGE_BYTES;
}

static int
followed_characteristics(sqlite3_file *file)
{
    (void) file;
    return 0;
}

static int
followed_close(sqlite3_file *file)
{
    attachment_close(&((struct followed *) file)->attachment);
    return SQLITE_OK;
}

int
follower_open(sqlite3_file *file, const struct attachment *attachment, int flags, int *granted)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = followed_close,
        .xRead = followed_read,
        .xWrite = followed_write,
        .xTruncate = followed_truncate,
        .xSync = followed_sync,
        .xFileSize = followed_size,
        .xLock = followed_lock,
        .xUnlock = followed_unlock,
        .xCheckReservedLock = followed_check_reserved,
        .xFileControl = followed_control,
        .xSectorSize = followed_sector_size,
        .xDeviceCharacteristics = followed_characteristics,
    };
    struct followed *self = (struct followed *) file;
    struct followed made = {.attachment = {.path = attachment->path,
                                           .may_start = attachment->may_start,
                                           .handles = attachment->handles}};

    if (measure(&made, "", &made.attachment.handles.database, &made.bytes) < 0) {
        attachment_close(&made.attachment);
        refusal_open(file, made.attachment.message);
        return SQLITE_OK;
    }
    *self = made;
    self->base.pMethods = &methods;
    if (granted)
        *granted = (flags & ~(SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE)) | SQLITE_OPEN_READONLY;
    return SQLITE_OK;
}

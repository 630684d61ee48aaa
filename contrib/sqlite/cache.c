/* cache.c - reads and writes a database through the pool, keeping invariants S1 and S2 of cache.h. */
#include "contrib/sqlite/cache.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HEADER_VERSION_OFFSET = 24,
    HEADER_VERSION_BYTES = 16,
    /* Other connections pin a page only while they copy it, unless they are stopped. */
    PIN_WAIT_MICROSECONDS = 200,
    PIN_WAITS = 10000,
};

/* It means nothing once the pool has stopped, so its layout is free to change. */
struct stamp {
    uint64_t valid;
    uint8_t header[HEADER_VERSION_BYTES]; /* the bytes by which SQLite validates its own cache */
    int64_t bytes;
    struct timespec modified;
};

/* ---- Failures ---- */

static int
own_failure(struct cache *cache, int code, const char *cause)
{
    (void) snprintf(cache->message, sizeof cache->message, "%s: %s", cache->path, cause);
    return -code;
}

/* Passes on the result of a pp_* call, keeping its message. */
static int
checked(struct cache *cache, ssize_t result)
{
    if (result >= 0)
        return 0;
    (void) snprintf(cache->message, sizeof cache->message, "%s", pp_errmsg());
    return (int) result;
}

/*
 * Lets go of handles that a stopped pool, a fork or an outside change has made useless. True if no write of
 * ours may have gone with them, so that the call can be repeated on new ones.
 */
static bool
can_start_over(struct cache *cache, ssize_t status)
{
    if (status != -ESHUTDOWN && status != -ECHILD && status != -ESTALE)
        return false;

    bool nothing_lost = !cache->unflushed;

    cache_detach(cache);
    return nothing_lost;
}

static bool
waited_for_pins(int status, int *waits)
{
    if (status != -EBUSY || ++*waits > PIN_WAITS)
        return false;
    usleep(PIN_WAIT_MICROSECONDS);
    return true;
}

/* ---- Handles ---- */

int
cache_attach(struct cache *cache)
{
    char dir[PATH_MAX];

    int length = (int) (strrchr(cache->path, '/') - cache->path);

    (void) snprintf(dir, sizeof dir, "%.*s", length ? length : 1, cache->path);
    cache->doubt = DOUBT_ALL;
    return checked(cache, pp_attach(dir, &cache->backend));
}

void
cache_detach(struct cache *cache)
{
    if (cache->backend)
        pp_detach(cache->backend);
    cache->backend = NULL;
    cache->doubt = DOUBT_ALL;
    cache->unflushed = false;
}

static int
open_files(struct cache *cache)
{
    const char *name = strrchr(cache->path, '/') + 1;
    char stamp_name[PATH_MAX];
    int moved = 0;
    /* Closing any descriptor of the database would drop this process's SQLite locks. */
    unsigned flags = PP_NO_FD | (cache->read_only ? PP_RDONLY : 0);
    int status = checked(cache, pp_open(cache->backend, name, flags, &cache->database));

    if (status < 0)
        return status;
    cache->disk->pMethods->xFileControl(cache->disk, SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved)
        return own_failure(cache, ENOENT,
                           "the name no longer belongs to the file that this connection locks");
    (void) snprintf(stamp_name, sizeof stamp_name, "%s-pool", name);
    return checked(cache, pp_open(cache->backend, stamp_name, PP_CREATE | PP_NO_FD, &cache->stamp));
}

int
cache_open(struct cache *cache)
{
    int status = open_files(cache);

    if (status < 0)
        cache_detach(cache);
    return status;
}

/* ---- The stamp ---- */

/* Fills in the header; with DOUBT_ALL, the rest too. */
static int
stamp_from_disk(struct cache *cache, enum doubt doubt, struct stamp *stamp)
{
    struct stat file;
    int result =
        cache->disk->pMethods->xRead(cache->disk, stamp->header, sizeof stamp->header, HEADER_VERSION_OFFSET);

    if (result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ)
        return own_failure(cache, EIO, "cannot read the header");
    stamp->valid = true;
    if (doubt != DOUBT_ALL)
        return 0;
    if (stat(cache->path, &file) != 0)
        return own_failure(cache, EIO, strerror(errno));
    stamp->bytes = file.st_size;
    stamp->modified = file.st_mtim;
    return 0;
}

static int
stamp_store(struct cache *cache, const struct stamp *stamp)
{
    return checked(cache, pp_pwrite(cache->stamp, stamp, sizeof *stamp, 0));
}

static int
stamp_renew(struct cache *cache)
{
    struct stamp stamp;
    int status = stamp_from_disk(cache, DOUBT_ALL, &stamp);

    return status < 0 ? status : stamp_store(cache, &stamp);
}

static int
stamp_blank(struct cache *cache)
{
    return stamp_store(cache, &(struct stamp){.valid = false});
}

static int
drop_pages(struct cache *cache)
{
    int waits = 0;
    int status;

    do
        status = pp_evict(cache->database);
    while (waited_for_pins(status, &waits));
    return checked(cache, status);
}

static int
drop_pages_if_stale(struct cache *cache)
{
    struct stamp stored = {0};
    int status = checked(cache, pp_pread(cache->stamp, &stored, sizeof stored, 0));
    struct stamp actual = stored;

    if (status == 0)
        status = stamp_from_disk(cache, cache->doubt, &actual);
    if (status < 0 || memcmp(&stored, &actual, sizeof stored) == 0)
        return status;
    status = drop_pages(cache);
    return status < 0 ? status : stamp_renew(cache);
}

/* After this, the handles are open and the cached pages are those of the file. */
static int
prepare(struct cache *cache)
{
    int status = 0;

    if (cache->doubt == DOUBT_NONE)
        return 0;
    if (!cache->backend) {
        status = cache_attach(cache);
        if (status == 0)
            status = cache_open(cache);
    }
    if (status == 0)
        status = drop_pages_if_stale(cache);
    if (status == 0 && cache->changing) /* the pool restarted in the middle of our transaction */
        status = stamp_blank(cache);
    if (status == 0)
        cache->doubt = DOUBT_NONE;
    return status;
}

static int
prepare_change(struct cache *cache)
{
    int status = prepare(cache);

    if (status < 0 || cache->changing)
        return status;
    status = checked(cache, pp_size(cache->database, &cache->bytes_before));
    if (status == 0)
        status = stamp_blank(cache);
    cache->changing = status == 0;
    return status;
}

void
cache_doubt(struct cache *cache, enum doubt doubt)
{
    if (cache->doubt < doubt)
        cache->doubt = doubt;
}

int
cache_validate(struct cache *cache)
{
    int status = prepare(cache);

    return can_start_over(cache, status) ? prepare(cache) : status;
}

void
cache_settle(struct cache *cache)
{
    if (cache->changing && cache->doubt == DOUBT_NONE && !cache->unflushed)
        stamp_renew(cache);
    cache->changing = false;
}

/* ---- Reading ---- */

static ssize_t
try_read(struct cache *cache, void *to, size_t length, uint64_t offset)
{
    int status = prepare(cache);

    if (status < 0)
        return status;

    ssize_t copied = pp_pread(cache->database, to, length, offset);

    return copied < 0 ? checked(cache, copied) : copied;
}

ssize_t
cache_read(struct cache *cache, void *to, size_t length, uint64_t offset)
{
    ssize_t copied = try_read(cache, to, length, offset);

    return can_start_over(cache, copied) ? try_read(cache, to, length, offset) : copied;
}

static int
try_size(struct cache *cache, uint64_t *bytes)
{
    int status = prepare(cache);

    return status < 0 ? status : checked(cache, pp_size(cache->database, bytes));
}

int
cache_size(struct cache *cache, uint64_t *bytes)
{
    int status = try_size(cache, bytes);

    return can_start_over(cache, status) ? try_size(cache, bytes) : status;
}

/* ---- Writing ---- */

static int
cut(struct cache *cache, uint64_t bytes)
{
    int waits = 0;
    int status;

    do
        status = pp_truncate(cache->database, bytes);
    while (waited_for_pins(status, &waits));
    return status;
}

/*
 * SQLite abandons a transaction or checkpoint whose write fails. On a full disk, the pages that it appended
 * could be neither written nor evicted, and would stand in the way of the rollback that removes them.
 */
static void
abandon_growth(struct cache *cache)
{
    uint64_t bytes;

    if (cache->backend && cache->changing && pp_size(cache->database, &bytes) == 0 &&
        bytes > cache->bytes_before)
        cut(cache, cache->bytes_before);
}

static int
try_write(struct cache *cache, const char *from, size_t length, uint64_t offset)
{
    int status = prepare_change(cache);

    for (size_t done = 0; status == 0 && done < length;) {
        ssize_t copied = pp_pwrite(cache->database, from + done, length - done, offset + done);

        status = checked(cache, copied);
        if (status == 0) {
            cache->unflushed = true;
            done += (size_t) copied;
        }
    }
    return status;
}

int
cache_write(struct cache *cache, const void *from, size_t length, uint64_t offset)
{
    int status = try_write(cache, from, length, offset);

    if (can_start_over(cache, status))
        status = try_write(cache, from, length, offset);
    if (status < 0)
        abandon_growth(cache);
    return status < 0 || cache->batching ? status : cache_flush(cache);
}

int
cache_truncate(struct cache *cache, uint64_t bytes)
{
    uint64_t current = 0;
    int status = cache_size(cache, &current);

    if (status < 0 || current == bytes)
        return status;
    status = prepare_change(cache);
    if (status == 0)
        status = checked(cache, cut(cache, bytes));
    (void) can_start_over(cache, status);
    return status;
}

int
cache_flush(struct cache *cache)
{
    int status = cache->unflushed ? checked(cache, pp_flush(cache->database)) : 0;

    cache->batching = false;
    if (status == 0)
        cache->unflushed = false;
    else
        abandon_growth(cache);
    (void) can_start_over(cache, status);
    return status;
}

/* Never repeated: a new pool knows nothing of what the old one left unsynced. */
int
cache_sync(struct cache *cache)
{
    int status = prepare(cache);

    if (status == 0)
        status = checked(cache, pp_sync(cache->database));
    if (status == 0)
        cache->unflushed = false;
    (void) can_start_over(cache, status);
    return status;
}

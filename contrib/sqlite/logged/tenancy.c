/* tenancy.c - keeps invariant Q5 of tenancy.h. */
#include "contrib/sqlite/logged/tenancy.h"

#include "contrib/sqlite/logged/fence.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

SQLITE_EXTENSION_INIT3

static const char *
name_in_pool(const struct attachment *attachment, const char *path)
{
    return path + attachment->handles.pool_length + 1;
}

static const char *
journal_name(const struct attachment *attachment)
{
    return name_in_pool(attachment, sqlite3_filename_wal(attachment->path));
}

static void
forget(struct tenancy *self)
{
    self->store.database = self->store.journal = NULL;
    locks_forget(&self->locks);
}

bool
tenancy_lose(struct tenancy *self, int status)
{
    if (!attachment_lose(&self->store.attachment, status))
        return false;
    forget(self);
    return true;
}

/* ---- Coming ---- */

static int
take_seat(struct tenancy *self)
{
    struct attachment *attachment = &self->store.attachment;
    int status = 0;

    if (!self->seat || seat_descriptor(self->seat) < 0) {
        seat_close(self->seat);
        status = seat_open(attachment->path, &self->seat);
    }
    if (status == 0)
        status = seat_take(self->seat);
    return status < 0 ? attachment_fail(attachment, -status, "cannot lock it for logged=1") : 0;
}

/* SQLite does that for any connection that reads, if no seat is in its way. */
static int
roll_back_hot_journal(struct tenancy *self)
{
    struct attachment *attachment = &self->store.attachment;
    sqlite3 *plain;

    seat_leave(self->seat);

    int result =
        sqlite3_open_v2(attachment->path, &plain, SQLITE_OPEN_READWRITE | SQLITE_OPEN_PRIVATECACHE, "unix");

    if (result == SQLITE_OK)
        result = sqlite3_exec(plain, "PRAGMA schema_version", NULL, NULL, NULL);
    sqlite3_close(plain);

    int status = take_seat(self);

    if (status < 0 || (status = fence_examine(attachment)) != FENCE_HOT_JOURNAL)
        return status;
    seat_leave(self->seat); /* or we would be in the way of the next to try */
    return attachment_fail(attachment, result == SQLITE_OK || result == SQLITE_BUSY ? EAGAIN : EIO,
                           "cannot roll back its hot journal");
}

static off_t
bytes_on_disk(const struct tenancy *self)
{
    struct stat file;

    return fstat(seat_descriptor(self->seat), &file) == 0 ? file.st_size : -1;
}

/* A WAL beside an empty file is that of a database since deleted, and SQLite too removes it. */
static int
write_blank(struct tenancy *self)
{
    struct attachment *attachment = &self->store.attachment;

    unlink(sqlite3_filename_wal(attachment->path));
    if (pwrite(seat_descriptor(self->seat), blank_database, sizeof blank_database, 0) < 0)
        return attachment_fail(attachment, errno, "cannot write to it");
    return 0;
}

/* The pool does not look for outside changes while a connection without logged=1 has the file open. */
static int
put_up_fence(struct tenancy *self)
{
    struct attachment *attachment = &self->store.attachment;
    int status = fence_examine(attachment);

    if (status == FENCE_HOT_JOURNAL)
        status = roll_back_hot_journal(self);
    if (status < 0)
        return status;
    if (bytes_on_disk(self) == 0)
        status = write_blank(self);
    else if (status == FENCE_UP)
        return 0;
    if (status < 0 || (status = store_evict(&self->store, attachment->handles.database)) < 0)
        return status;
    return fence_raise(attachment);
}

static int
open_store(struct tenancy *self)
{
    struct store *store = &self->store;
    struct attachment *attachment = &store->attachment;
    pp_backend *backend = attachment->handles.backend;
    int status = locks_prepare(&self->locks);

    if (status < 0)
        return status;
    status = pp_open(backend, journal_name(attachment), PP_CREATE | PP_LOGGED, &store->journal);
    if (status == 0)
        status = pp_open(backend, name_in_pool(attachment, attachment->path), PP_LOGGED | PP_NO_FD,
                         &store->database);
    if (attachment_check(attachment, status) < 0) {
        pp_close(store->journal);
        store->journal = NULL;
    }
    return status;
}

static int
lock_door(struct tenancy *self)
{
    int status = seat_lock_door(self->seat);

    return status < 0 ? attachment_fail(&self->store.attachment, -status, "cannot lock it") : 0;
}

int
tenancy_begin(struct tenancy *self, bool wait)
{
    while (!self->store.database) {
        int status = attachment_renew(&self->store.attachment, wait);

        if (status < 0 || (status = take_seat(self)) < 0 || (status = lock_door(self)) < 0)
            return status;
        if ((status = put_up_fence(self)) == 0)
            status = open_store(self);
        seat_unlock_door(self->seat);
        if (status < 0 && !tenancy_lose(self, status))
            return status;
    }
    return 0;
}

/* ---- Going ---- */

/* A journal that a killed writer has left is one that SQLite can read, so it may stay. */
static int
give_back(struct tenancy *self)
{
    struct store *store = &self->store;
    struct attachment *attachment = &store->attachment;
    struct snapshot snapshot;
    uint64_t journal_bytes;
    int status;

    /* A killed connection loses its seat a little before the pool has finished or undone its commit. */
    while ((status = locks_raise(&self->locks, SQLITE_LOCK_EXCLUSIVE)) == -EAGAIN)
        locks_lower(&self->locks, SQLITE_LOCK_NONE);
    if (status < 0 || (status = store_snapshot(store, &snapshot)) < 0 ||
        (status = store_size(store, store->journal, &journal_bytes)) < 0 ||
        (status = store_evict(store, store->journal)) < 0 ||
        (status = store_evict(store, store->database)) < 0)
        return status;
    if (journal_bytes == 0 && pp_close(store->journal) == 0)
        (void) pp_unlink(attachment->handles.backend, journal_name(attachment), 0);
    fence_lower(attachment);
    if (snapshot.bytes == 0 && journal_bytes == 0 && ftruncate(seat_descriptor(self->seat), 0) != 0)
        return attachment_fail(attachment, errno, "cannot empty it again");
    return 0;
}

/* Seat and door go in one close, so of two who leave together the second finds itself alone. */
int
tenancy_end(struct tenancy *self)
{
    struct attachment *attachment = &self->store.attachment;
    uint64_t bytes;
    int status = 0;

    if (self->store.database)
        tenancy_lose(self, pp_size(self->store.database, &bytes));
    locks_lower(&self->locks, SQLITE_LOCK_NONE);
    if (self->seat && seat_descriptor(self->seat) >= 0 && seat_take(self->seat) == 0 &&
        (status = lock_door(self)) == 0 && seat_is_the_only_one(self->seat) &&
        fence_examine(attachment) == FENCE_UP) {
        if (!self->store.database && (status = attachment_renew(attachment, false)) == 0)
            status = open_store(self);
        if (status == 0)
            status = give_back(self);
    }
    attachment_lose(attachment, -ESHUTDOWN); /* this backend is no use to others as a spare */
    attachment_close(attachment);
    seat_close(self->seat);
    return status;
}

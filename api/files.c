/* files.c - the public calls on files. */
#include "api/entry.h"
#include "bufmgr/copy.h"
#include "bufmgr/edit_log.h"
#include "bufmgr/file_end.h"
#include "bufmgr/follow.h"
#include "bufmgr/writeback.h"
#include "proc/backend.h"
#include "storage/page_check.h"
#include "storage/sync.h"
#include "wal/await.h"

#include <inttypes.h>
#include <limits.h>

static int
check_name(const pp_backend *backend, const char *path, bool changes)
{
    int status = entry_check(&backend->pool.bufmgr);

    if (status == 0)
        status = path_check(path);
    if (status == 0 && changes && backend->pool.member.settings.private_pool)
        return fail(EROFS, "%s: a private pool is read-only", path);
    if (status == 0 && changes && backend->pool.member.settings.follow)
        return fail(EROFS, "%s: a follower is read-only", path);
    return status;
}

int
pp_open(pp_backend *backend, const char *path, unsigned flags, pp_file **file)
{
    if (file)
        *file = NULL;
    if (!backend || !file)
        return fail_null(__func__);

    unsigned implied = flags & PP_POSTGRES ? flags | PP_RDONLY | PP_SEGMENTED : flags;

    if (implied & PP_RDONLY)
        implied &= ~(unsigned) PP_LOGGED;
    if ((flags & ~(FORMAT_FLAGS | PP_RDONLY | PP_CREATE | PP_NO_FD | PP_LOGGED)) ||
        ((implied & PP_RDONLY) && (flags & PP_CREATE)) || ((flags & PP_POSTGRES) && (flags & PP_CHECKSUM)))
        return fail_flags(__func__, flags);

    if (backend->pool.member.settings.follow)
        implied = (implied | PP_RDONLY) & ~(unsigned) PP_LOGGED;

    int status = check_name(backend, path, !(implied & PP_RDONLY));

    if (status == 0 && (flags & PP_POSTGRES) && pp_page_size(backend) != POSTGRES_PAGE_BYTES)
        return fail(EINVAL, "%s: a PostgreSQL relation needs a pool with page_size=8kB", path);
    return status < 0 ? status : open_file_open(&backend->pool.bufmgr, path, implied, file);
}

int
pp_close(pp_file *file)
{
    int status = file ? entry_check(file->bufmgr) : 0;

    if (!file || status < 0)
        return status;
    if (file->pages_out > 0 || file->streams > 0)
        return fail(EBUSY, "%s still has %" PRIu64 " pages and %u streams out", open_file_name(file),
                    file->pages_out, file->streams);
    if (transaction_keeps_any_of(file->bufmgr, file->id))
        return fail(EBUSY, "the transaction keeps a lock in %s", open_file_name(file));
    open_file_close(file);
    return 0;
}

int
pp_size(pp_file *file, uint64_t *bytes)
{
    int status = file && bytes ? entry_check(file->bufmgr) : fail_null(__func__);

    if (status == 0)
        status = file->bufmgr->transaction.open && !file->bufmgr->follow
                     ? file_end_keep(file, PP_SHARED)
                     : call_await_holder(file->bufmgr->aio, file->id, HOLD_PINS);
    if (status == 0 && unlikely(file->bufmgr->follow))
        status = follow_check_file(file);
    if (bytes)
        *bytes = status == 0 ? open_file_bytes(file) : 0;
    return status;
}

static int
call_on(const pp_file *file, aio_op op, uint64_t amount)
{
    return call_make(file->bufmgr->aio, &(struct request){.op = op, .file = file->id, .amount = amount});
}

int
pp_extend(pp_file *file, uint32_t count, pp_block *first)
{
    int status = file ? entry_check_writable(file) : fail_null(__func__);

    if (status == 0)
        status = count > 0 ? file_end_extend(file, count)
                           : fail(EINVAL, "%s: cannot extend by no pages", open_file_name(file));
    if (first)
        *first = status == 0 ? call_of(file->bufmgr->aio, file->bufmgr->member->slot)->answer : 0;
    return status;
}

int
pp_truncate(pp_file *file, uint64_t bytes)
{
    int status = file ? entry_check_writable(file) : fail_null(__func__);

    if (status == 0)
        status = entry_check_no_transaction(__func__, file->bufmgr);
    if (status == 0 && (file->flags & PP_CHECKSUM) && bytes % file->bufmgr->page_bytes)
        return fail(EINVAL, "%s has checksums, so its size must be a whole number of pages",
                    open_file_name(file));
    return status < 0 ? status : call_on(file, OP_TRUNCATE, bytes);
}

/* Recovery gives a logged file the size that the log says, so an extend lasts only once its record does. */
static int
await_logged_size(const char *function, const pp_file *file)
{
    int status = file ? entry_check(file->bufmgr) : fail_null(function);

    if (status < 0 || word_load(&file->entry->binding) == FILE_UNBOUND)
        return status;
    file->bufmgr->member->defers_interrupts = true; /* the caller must hear of what has been done */
    status = wal_await(file->bufmgr->wal, wal_mark(file->bufmgr->wal));
    file->bufmgr->member->defers_interrupts = false;
    return status;
}

int
pp_flush(pp_file *file)
{
    int status = await_logged_size(__func__, file);

    return status < 0 || !writeback_is_owed(file->bufmgr, file->id) ? status : call_on(file, OP_FLUSH, 0);
}

int
pp_sync(pp_file *file)
{
    int status = await_logged_size(__func__, file);

    if (status < 0)
        return status;

    /* In the order in which a change passes through them. */
    bool owed = writeback_is_owed(file->bufmgr, file->id) || sync_is_owed(file->bufmgr->storage, file->id) ||
                word_load(&file->entry->never_synced);

    return owed ? call_on(file, OP_SYNC, 0) : 0;
}

int
pp_evict(pp_file *file)
{
    int status = file ? entry_check(file->bufmgr) : fail_null(__func__);

    if (status == 0)
        status = entry_check_no_transaction(__func__, file->bufmgr);
    return status < 0 ? status : call_on(file, OP_EVICT, 0);
}

static int
sync_name(pp_backend *backend, const char *path)
{
    return call_make(&backend->pool.aio, &(struct request){OP_SYNC_DIRECTORIES, NO_FILE, .path = path});
}

int
pp_rename(pp_backend *backend, const char *from, const char *to)
{
    int status = backend ? check_name(backend, from, true) : fail_null(__func__);

    if (status < 0 || (status = path_check(to)) < 0 ||
        (status = entry_check_no_transaction(__func__, &backend->pool.bufmgr)) < 0 ||
        (status = call_make(&backend->pool.aio, &(struct request){OP_RENAME, NO_FILE, .path = from,
                                                                  .second_path = to, .sync_op = OP_SYNC})) <
            0 ||
        (status = sync_name(backend, to)) < 0)
        return status;
    return path_is_beside(from, to) ? 0 : sync_name(backend, from);
}

int
pp_unlink(pp_backend *backend, const char *path, unsigned flags)
{
    int status = backend ? check_name(backend, path, true) : fail_null(__func__);

    if (status == 0 && (flags & ~PP_SEGMENTED))
        return fail_flags(__func__, flags);
    if (status == 0 && (status = entry_check_no_transaction(__func__, &backend->pool.bufmgr)) == 0)
        status = call_make(&backend->pool.aio,
                           &(struct request){OP_UNLINK, NO_FILE, flags, .path = path, .sync_op = OP_SYNC});
    return status < 0 ? status : sync_name(backend, path);
}

static int
check_copy(const char *function, const pp_file *file, const void *memory, size_t length)
{
    if (!file || (!memory && length > 0))
        return fail_null(function);
    return length > SSIZE_MAX ? fail(EINVAL, "%s: the length is too great", function)
                              : entry_check(file->bufmgr);
}

ssize_t
pp_pread(pp_file *file, void *to, size_t length, uint64_t offset)
{
    int status = check_copy(__func__, file, to, length);

    return status < 0 || offset >= LARGEST_FILE_BYTES ? status : copy_out(file, to, length, offset);
}

static int
check_write(const char *function, const pp_file *file, const void *from, size_t length)
{
    int status = check_copy(function, file, from, length);

    if (status < 0 || (status = entry_check_writable(file)) < 0)
        return status;
    if (file->flags & PP_CHECKSUM)
        return fail(EINVAL, "%s has checksums, so it is changed with pp_edit and not %s",
                    open_file_name(file), function);
    if (!file->bufmgr->transaction.open && !edit_log_is_empty(file->bufmgr->log))
        return fail(EBUSY, "%s: %s would commit this backend's open edits", open_file_name(file), function);
    return 0;
}

/* Part of it may have been written, so the transaction must not commit. */
static int
spoil_if_failed(const pp_file *file, int status)
{
    if (status < 0 && file && file->bufmgr->transaction.open)
        file->bufmgr->transaction.spoiled = true;
    return status;
}

ssize_t
pp_pwrite(pp_file *file, const void *from, size_t length, uint64_t offset)
{
    int status = check_write(__func__, file, from, length);

    if (status == 0)
        status = copy_in(file, from, length, offset);
    return spoil_if_failed(file, status) < 0 ? status : (ssize_t) length;
}

int
pp_append(pp_file *file, const void *from, size_t length, uint64_t *offset)
{
    uint64_t at = 0;
    int status = check_write(__func__, file, from, length);

    if (status == 0)
        status = copy_to_end(file, from, length, &at);
    if (offset)
        *offset = status == 0 ? at : 0;
    return spoil_if_failed(file, status);
}

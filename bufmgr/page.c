/* page.c - a backend's work on whole pages. */
#include "bufmgr/page.h"

#include "bufmgr/edit_log.h"
#include "storage/segments.h"

#include <string.h>

int
page_acquire_slowly(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                    buffer_id *buffer)
{
    int status = read_block(file, block, pin_flags, flags, buffer);

    if (status < 0 || !(flags & LOCK_MODES))
        return status;
    status = content_lock(file->bufmgr, *buffer, flags);
    if (status < 0)
        pin_release(file->bufmgr, *buffer);
    return status;
}

static int
lock_and_blank(struct bufmgr *self, buffer_id buffer, unsigned flags)
{
    int status = content_lock(self, buffer, flags);

    if (status < 0)
        return status;
    while ((status = edit_begin_whole(self, buffer, flags & PP_ZERO)) > 0) {
        aio_ref io = bufmgr_io_of(self, buffer);

        if (io && (status = aio_wait(self->aio, io, NO_DEADLINE)) < 0)
            break;
    }
    if (status < 0)
        content_unlock_exclusive(self, buffer);
    return status;
}

int
page_acquire_blank(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                   buffer_id *buffer)
{
    int status = pin_block(file, block, pin_flags, NULL, buffer);

    if (status < 0)
        return status;
    status = lock_and_blank(file->bufmgr, *buffer, flags);
    if (status < 0)
        pin_release(file->bufmgr, *buffer);
    return status;
}

int
page_peek_slowly(struct pp_file *file, pp_block block, buffer_id *buffer, AO_t *version)
{
    struct bufmgr *self = file->bufmgr;
    int status = read_block(file, block, 0, 0, buffer);

    if (status < 0)
        return status;
    /* Our own open edit is no reason to wait. The view then lasts until that is committed or rolled back. */
    while (status == 0 && ((*version = word_load(&bufmgr_descriptor(self, *buffer)->version)) & 1) &&
           !content_is_mine(self, *buffer))
        status = content_await_edit(self, *buffer, 0, false);
    pin_release(self, *buffer);
    return status;
}

/* The part of a byte range that is still to be copied. */
struct span {
    uint64_t offset, end;
};

static uint32_t
offset_in_page(const struct bufmgr *self, const struct span *span)
{
    return (uint32_t) span->offset & (self->page_bytes - 1);
}

static uint32_t
length_in_page(const struct bufmgr *self, const struct span *span)
{
    return (uint32_t) min_u64(span->end - span->offset, self->page_bytes - offset_in_page(self, span));
}

/* Releases the page. The size is read under its lock, so it agrees with the bytes. */
static void
copy_page_out(struct pp_file *file, buffer_id buffer, struct span *span, char **to)
{
    struct bufmgr *self = file->bufmgr;

    span->end = max_u64(span->offset, min_u64(span->end, word_load(&file->entry->bytes)));

    uint32_t length = length_in_page(self, span);

    *to = mempcpy(*to, bufmgr_page(self, buffer) + offset_in_page(self, span), length);
    span->offset += length;
    page_release_shared(self, buffer);
}

/* Reads the next pages together, and copies them. -EAGAIN rather than wait for a lock with later ones pinned.
 */
static int
copy_run_out(struct pp_file *file, struct span *span, char **to, uint32_t most_pages)
{
    struct bufmgr *self = file->bufmgr;
    buffer_id buffers[MAX_COMBINE_PAGES];
    struct read read = {
        .file = file, .buffers = buffers, .block = span->offset >> self->page_shift, .how = AIO_START_NOW};

    read.nblocks = (uint32_t) min_u64(divide_up(span->end, self->page_bytes) - read.block, most_pages);

    int status = read_start(&read);

    for (uint32_t i = 0; i < read.npinned; i++) {
        bool wanted = status == 0 && i < read.nblocks && span->offset < span->end;
        unsigned flags = i + 1 < read.npinned ? PP_SHARED | PP_NOWAIT : PP_SHARED;

        if (wanted && (status = read_wait(file, buffers[i], flags)) == 0 &&
            (status = content_lock(self, buffers[i], flags)) == 0)
            copy_page_out(file, buffers[i], span, to);
        else
            pin_release(self, buffers[i]);
    }
    return status;
}

ssize_t
page_copy_out(struct pp_file *file, char *to, size_t length, uint64_t offset)
{
    struct bufmgr *self = file->bufmgr;
    struct span span = {offset, offset + length};
    int status = 0;

    while (status == 0 && span.offset < span.end) {
        buffer_id buffer = pin_cached(self, file, span.offset >> self->page_shift, true, MAX_USAGE);

        if (buffer != NO_BUFFER)
            copy_page_out(file, buffer, &span, &to);
        else if ((status = copy_run_out(file, &span, &to, read_modest_run(self))) == -EAGAIN)
            status = copy_run_out(file, &span, &to, 1);
    }
    return status < 0 && status != -ERANGE ? status : (ssize_t) (span.offset - offset);
}

static int
copy_page_in(struct pp_file *file, const char *from, const struct span *span)
{
    struct bufmgr *self = file->bufmgr;
    pp_block block = span->offset >> self->page_shift;
    uint32_t length = length_in_page(self, span);
    bool whole = length == self->page_bytes;
    buffer_id buffer;
    int status = whole ? page_acquire_blank(file, block, PP_EXCLUSIVE, PIN_PAST_END, &buffer)
                       : page_acquire(file, block, PP_EXCLUSIVE, PIN_PAST_END, &buffer);

    if (status < 0)
        return status;
    if (!whole)
        status = edit_begin(self, buffer, offset_in_page(self, span), length);
    if (status == 0) {
        memmove(bufmgr_page(self, buffer) + offset_in_page(self, span), from, length);
        if (span->offset + length > word_load(&file->entry->bytes))
            edit_grow_file(self, file->id, span->offset + length);
        status = edit_commit(self);
    }
    content_unlock_exclusive(self, buffer);
    pin_release(self, buffer);
    return status;
}

ssize_t
page_copy_in(struct pp_file *file, const char *from, size_t length, uint64_t offset)
{
    for (struct span span = {offset, offset + length}; span.offset < span.end;
         span.offset += length_in_page(file->bufmgr, &span)) {
        int status = copy_page_in(file, from + (span.offset - offset), &span);

        if (status < 0)
            return status;
        /*
         * Beginning a segment takes a sync. Better that we wait for it than whoever needs our buffers, but
         * not behind another sync.
         */
        if ((file->flags & PP_SEGMENTED) && segments_lacks_last(file->bufmgr->storage, file->id) &&
            !lwlock_owner(&file->entry->sync.lock))
            call_make(file->bufmgr->aio,
                      &(struct request){.op = OP_GROW, .file = file->id, .amount = UINT64_MAX});
    }
    return (ssize_t) length;
}

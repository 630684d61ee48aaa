/* copy.c - reads and writes of any byte range. */
#include "bufmgr/copy.h"

#include "bufmgr/commit.h"
#include "bufmgr/file_end.h"
#include "bufmgr/page.h"
#include "bufmgr/redo.h"
#include "storage/limits.h"
#include "storage/segments.h"

#include <string.h>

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
static ALWAYS_INLINE int
copy_page_out(struct pp_file *file, buffer_id buffer, struct span *span, char **to)
{
    struct bufmgr *self = file->bufmgr;
    /* A follower stands still for the whole transaction, which can then read any amount. */
    int status =
        self->transaction.open && !self->follow ? transaction_keep_slowly(self, buffer, PP_SHARED) : 0;

    if (status == 0) {
        span->end = max_u64(span->offset, min_u64(span->end, open_file_bytes(file)));

        uint32_t length = length_in_page(self, span);

        *to = mempcpy(*to, bufmgr_page(self, buffer) + offset_in_page(self, span), length);
        span->offset += length;
    }
    page_release(self, buffer, PP_SHARED);
    return status;
}

/* Reads the next pages together and copies them. -EAGAIN rather than wait with later ones pinned. */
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
            status = copy_page_out(file, buffers[i], span, to);
        else
            pin_release(self, buffers[i]);
    }
    return status;
}

/* Stops at the end of the file. */
static ALWAYS_INLINE int
copy_span_out(struct pp_file *file, struct span *span, char *to)
{
    struct bufmgr *self = file->bufmgr;
    int status = 0;

    while (status == 0 && span->offset < span->end) {
        buffer_id buffer = pin_cached(self, file, span->offset >> self->page_shift, true, MAX_USAGE);

        if (buffer != NO_BUFFER)
            status = copy_page_out(file, buffer, span, &to);
        else if ((status = copy_run_out(file, span, &to, read_modest_run(self))) == -EAGAIN)
            status = copy_run_out(file, span, &to, 1);
    }
    return status == -ERANGE ? 0 : status;
}

/*
 * The end comes before the pages, as it does for an append. A read that does not seem to need it can still
 * fall short, because of a truncate. It then takes the end after all, and reads again.
 */
static ssize_t
copy_out_and_keep(struct pp_file *file, char *to, size_t length, uint64_t offset)
{
    for (bool needs_end = length > 0 && offset + length > open_file_bytes(file);; needs_end = true) {
        struct span span = {offset, offset + length};
        int status = needs_end ? file_end_keep(file, PP_SHARED) : 0;

        if (status < 0 || (status = copy_span_out(file, &span, to)) < 0)
            return transaction_explain_pin(file, span.offset >> file->bufmgr->page_shift, status);
        if (needs_end || span.offset == offset + length)
            return (ssize_t) (span.offset - offset);
    }
}

ssize_t
copy_out(struct pp_file *file, char *to, size_t length, uint64_t offset)
{
    struct bufmgr *self = file->bufmgr;
    struct span span = {offset, offset + length};

    if (unlikely(self->transaction.open))
        return copy_out_and_keep(file, to, length, offset);
    footprint_pass_through(self, file->id);

    int status = copy_span_out(file, &span, to);

    footprint_pass_through(self, NO_FILE);
    return status < 0 ? status : (ssize_t) (span.offset - offset);
}

/* Pins and locks the span's first page, and opens an edit of its part of that. */
static int
open_edit(struct pp_file *file, const struct span *span, buffer_id *buffer)
{
    struct bufmgr *self = file->bufmgr;
    pp_block block = span->offset >> self->page_shift;
    uint32_t length = length_in_page(self, span);

    if (length == self->page_bytes)
        return page_acquire_blank(file, block, PP_EXCLUSIVE, PIN_PAST_END, buffer);

    int status = self->transaction.open
                     ? page_acquire_and_keep(file, block, PP_EXCLUSIVE, PIN_PAST_END, buffer)
                     : page_acquire(file, block, PP_EXCLUSIVE, PIN_PAST_END, buffer);

    if (status == 0 && ((status = redo_prepare(file, *buffer)) < 0 ||
                        (status = edit_begin(self, *buffer, offset_in_page(self, span), length)) < 0))
        page_release(self, *buffer, PP_EXCLUSIVE);
    return status;
}

/* The size is read with the page pinned, so no truncate can come between that and the commit. */
static int
copy_page_in(struct pp_file *file, const char *from, const struct span *span)
{
    struct bufmgr *self = file->bufmgr;
    uint32_t length = length_in_page(self, span);
    uint64_t end = span->offset + length;
    buffer_id buffer;
    int status = open_edit(file, span, &buffer);

    if (status < 0)
        return status;
    memmove(bufmgr_page(self, buffer) + offset_in_page(self, span), from, length);
    if (end > open_file_bytes(file))
        status = self->transaction.open ? file_end_grow(file, end) : file_end_grow_and_commit(file, end);
    else if (!self->transaction.open)
        status = commit_edits(self);
    page_release(self, buffer, PP_EXCLUSIVE);
    return status;
}

/* Beginning a segment takes a sync. Better that we wait for it than whoever needs our buffers, but not behind
 * another sync. */
static void
begin_segment_early(struct pp_file *file)
{
    struct bufmgr *self = file->bufmgr;

    if (!(file->flags & PP_SEGMENTED) || !segments_lacks_last(self->storage, file->id) ||
        lwlock_owner(&file->entry->sync.lock))
        return;

    /* The call may wait for a truncate, which must not wait for us in turn. */
    file_id passing = footprint_pass_through(self, NO_FILE);

    call_make(self->aio, &(struct request){.op = OP_GROW, .file = file->id, .amount = UINT64_MAX});
    footprint_pass_through(self, passing);
}

static ALWAYS_INLINE int
copy_span_in(struct pp_file *file, const char *from, size_t length, uint64_t offset)
{
    int status = 0;

    for (struct span span = {offset, offset + length}; status == 0 && span.offset < span.end;
         span.offset += length_in_page(file->bufmgr, &span))
        if ((status = copy_page_in(file, from + (span.offset - offset), &span)) == 0)
            begin_segment_early(file);
    return status;
}

int
copy_in(struct pp_file *file, const char *from, size_t length, uint64_t offset)
{
    struct bufmgr *self = file->bufmgr;

    if (offset > LARGEST_FILE_BYTES || length > LARGEST_FILE_BYTES - offset)
        return fail_os(EFBIG, "cannot write to %s", open_file_name(file));
    if (length == 0)
        return 0;

    int status = page_is_inside(file, (offset + length - 1) >> self->page_shift)
                     ? 0
                     : page_check_limit(file, offset + length);

    if (status < 0)
        return status;
    if (self->transaction.open) {
        status = offset + length > open_file_bytes(file) ? file_end_keep(file, PP_EXCLUSIVE) : 0;
        return status < 0 ? status : copy_span_in(file, from, length, offset);
    }
    footprint_pass_through(self, file->id);
    status = copy_span_in(file, from, length, offset);
    footprint_pass_through(self, NO_FILE);
    return status;
}

static int
append_in_transaction(struct pp_file *file, const char *from, size_t length, uint64_t *offset)
{
    int status = file_end_keep(file, PP_EXCLUSIVE);

    *offset = open_file_bytes(file);
    return status < 0 ? status : copy_in(file, from, length, *offset);
}

/* A deadlock that one of the caller's own pins is part of would only come back. */
static bool
holds_no_page(const struct bufmgr *self)
{
    return footprint_next_pin(self, self->member->slot, 0) == NO_BUFFER;
}

int
copy_to_end(struct pp_file *file, const char *from, size_t length, uint64_t *offset)
{
    struct bufmgr *self = file->bufmgr;
    int status;

    if (self->transaction.open)
        return append_in_transaction(file, from, length, offset);
    do {
        if ((status = transaction_begin(self)) < 0)
            return status;
        if ((status = append_in_transaction(file, from, length, offset)) == 0)
            status = transaction_commit(self);
        else
            transaction_roll_back(self);
    } while (status == -EDEADLK && holds_no_page(self));
    if (status == 0)
        begin_segment_early(file);
    return status;
}

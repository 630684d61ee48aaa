/* writeback.c - writes sets of dirty pages. */
#include "bufmgr/writeback.h"

#include "bufmgr/edit_log.h"
#include "bufmgr/write.h"
#include "storage/descriptors.h"
#include "storage/outside.h"
#include "storage/segments.h"
#include "storage/stall.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_IN_FLIGHT = 64,
    SHORTEST_SERIES = 3
};

struct run {
    aio_ref io;
    const struct dirty_page *pages;
    uint32_t count;
};

struct batch {
    struct bufmgr *bufmgr;
    struct run runs[MAX_IN_FLIGHT]; /* circular */
    uint32_t oldest, in_flight, most_in_flight;
    struct first_error error;
};

static int
compare_tags(const void *a, const void *b)
{
    page_tag left = ((const struct dirty_page *) a)->tag;
    page_tag right = ((const struct dirty_page *) b)->tag;

    return (left > right) - (left < right);
}

void
writeback_sort(struct dirty_page *pages, size_t count)
{
    if (count > 1)
        qsort(pages, count, sizeof *pages, compare_tags);
}

static bool
is_cancelled(struct batch *batch)
{
    return first_error_note(&batch->error, member_check_cancel(batch->bufmgr->member)) < 0;
}

/* Starts a write from the first page on. Returns how many pages are dealt with: 0 if *blocker comes first. */
static size_t
start_run(struct batch *batch, struct run *run, size_t count, enum aio_start how, aio_ref *blocker)
{
    struct bufmgr *self = batch->bufmgr;
    descriptors_close_stale(self->storage); /* a long flush must not keep another file locked */

    int status = aio_acquire(self->aio, OP_WRITE, tag_file(run->pages->tag), &run->io);

    *blocker = 0;
    run->count = 0;
    if (status < 0)
        return 0; /* our predecessor's writes still have the handles, or the pool is gone: the caller sees to
                     both */
    run->count = write_claim_run(self, run->io, run->pages, count, blocker);
    if (run->count == 0) {
        aio_abandon(self->aio, run->io);
        return *blocker ? 0 : 1;
    }
    aio_keep(self->aio, run->io, true);
    aio_start(self->aio, run->io, how);
    return run->count;
}

/* 0, or why the write failed, with no message. */
static int
await_run(struct batch *batch, const struct run *run)
{
    struct aio *aio = batch->bufmgr->aio;

    stall_turn_to(aio->storage, tag_file(run->pages->tag));

    int result = aio_wait(aio, run->io, NO_DEADLINE);

    aio_keep(aio, run->io, false);
    if (result == 0)
        result = aio_result(aio, run->io);
    return result < 0 ? result : result == (int) aio_handle(aio, run->io)->bytes ? 0 : -EIO;
}

static void
note_failure(struct batch *batch, page_tag tag, int status)
{
    const char *name = storage_name(batch->bufmgr->storage, tag_file(tag));

    if (status == -ESTALE)
        error_format("%s was removed or replaced from outside the pool, or cut short, so its pages cannot be "
                     "written",
                     name);
    else
        error_format_os(-status, "%s, block %" PRIu64 ": cannot write it", name, tag_block(tag));
    first_error_note(&batch->error, status);
}

/* Writes the pages one run at a time, and takes the kernel's word for what fails. */
static void
write_in_turn(struct batch *batch, const struct dirty_page *pages, size_t count)
{
    for (size_t done = 0; done < count && !is_cancelled(batch);) {
        struct run run = {.pages = pages + done};
        aio_ref blocker;

        done += start_run(batch, &run, count - done, AIO_START_NOW, &blocker);

        int status = run.count > 0 ? await_run(batch, &run) : 0;

        if (status < 0 && !is_cancelled(batch))
            note_failure(batch, run.pages->tag, status);
        if (run.count == 0 && blocker)
            aio_wait(batch->bufmgr->aio, blocker, NO_DEADLINE);
    }
}

/* The same for pages of one file, of whose writes only the last asks for the ctime: see
 * outside_put_off_note(). */
static void
write_series(struct batch *batch, file_id file, const struct dirty_page *pages, size_t count)
{
    struct bufmgr *self = batch->bufmgr;
    page_tag outer = self->series_end;

    self->series_end = pages[count - 1].tag;
    write_in_turn(batch, pages, count);
    self->series_end = outer;
    outside_catch_up(self->storage, file);
}

/* A write in the background can fall short, or be cancelled, for no lasting reason: it gets another try. */
static void
finish_runs(struct batch *batch, uint32_t leave)
{
    while (batch->in_flight > leave) {
        struct run run = batch->runs[batch->oldest];

        batch->oldest = (batch->oldest + 1) % MAX_IN_FLIGHT;
        batch->in_flight--;
        if (await_run(batch, &run) < 0)
            write_in_turn(batch, run.pages, run.count);
    }
}

static void
write_overlapped(struct batch *batch, const struct dirty_page *pages, size_t count)
{
    for (size_t done = 0; done < count && !is_cancelled(batch);) {
        struct run run = {.pages = pages + done};
        aio_ref blocker;

        finish_runs(batch, batch->most_in_flight - 1);
        done += start_run(batch, &run, count - done, AIO_START_BACKGROUND, &blocker);
        if (run.count > 0) {
            batch->runs[(batch->oldest + batch->in_flight++) % MAX_IN_FLIGHT] = run;
        } else if (blocker) {
            finish_runs(batch, 0); /* we may end up running the blocker, and it may need our handles */
            aio_wait(batch->bufmgr->aio, blocker, NO_DEADLINE);
        }
    }
}

static bool
is_being_changed(const struct bufmgr *self, file_id file)
{
    const struct aio *aio = self->aio;

    for (uint32_t index = self->member->max_backends * aio->slot_handles; index < aio_handles_end(aio);
         index++)
        if (!aio_finished(aio, aio_current(aio, index)) && AO_int_load(&aio->handles[index].file) == file)
            return true;
    return call_holding(aio, file, ANY_CLAIM);
}

/*
 * Our write is about to cover the traces of any change from outside, which the next open must know of. A
 * newer ctime may also be that of another worker's write, which is noted only as that completes.
 */
static void
look_for_outside_change(const struct bufmgr *self, file_id file)
{
    struct file_survey survey;

    if (storage_openers(self->storage, file) == 0 && measure_entry(self->storage, file, &survey) == 0 &&
        !is_being_changed(self, file) && outside_is_newer(self->storage, file, survey.facts.changed_ns))
        outside_remember_change(self->storage, file);
}

static bool
is_short_on_disk(const struct bufmgr *self, file_id file)
{
    const struct file_entry *entry = &self->storage->files[file];

    return edit_log_committed_size(self, file) > word_load(&entry->disk_bytes) &&
           storage_in_use(self->storage, file);
}

int
writeback_grow_claimed(struct bufmgr *self, file_id file, uint64_t most_bytes)
{
    AO_t *bytes = &self->storage->files[file].bytes;

    if (!storage_in_use(self->storage, file))
        return 0;
    /* A backend may be stopped just after a commit. No truncate can come now, so we settle its growth for it.
     */
    word_raise(bytes, edit_log_committed_size(self, file));
    return segments_grow(self->storage, file, min_u64(word_load(bytes), most_bytes), false);
}

static int
grow_to(struct bufmgr *self, file_id file, uint64_t most_bytes)
{
    return call_make(self->aio, &(struct request){.op = OP_GROW, .file = file, .amount = most_bytes});
}

/* Some file systems show their limit only by refusing. The sorted pages below it must still be written. */
static int
grow_on_disk(struct bufmgr *self, file_id file, const struct dirty_page *pages, size_t count)
{
    struct first_error error = {0};

    if (!is_short_on_disk(self, file) || first_error_note(&error, grow_to(self, file, UINT64_MAX)) != -EFBIG)
        return error.status;
    for (size_t fitting = 0, middle; fitting < count;) {
        middle = (fitting + count) / 2;
        if (grow_to(self, file, (tag_block(pages[middle].tag) + 1) << self->page_shift) == 0)
            fitting = middle + 1;
        else
            count = middle;
    }
    return first_error_raise(&error);
}

static bool
growing_may_sync(const struct bufmgr *self, file_id file)
{
    const struct file_entry *entry = &self->storage->files[file];

    return segments_lacks_last(self->storage, file) ||
           ((word_load(&entry->format) & PP_SEGMENTED) && call_holding(self->aio, file, ANY_CLAIM));
}

static int
write_by_file(struct bufmgr *self, const struct dirty_page *pages, size_t count, bool may_sync)
{
    const struct settings *settings = &self->member->settings;
    struct batch batch;

    batch.bufmgr = self;
    batch.oldest = batch.in_flight = 0;
    batch.most_in_flight = (uint32_t) min_u64(MAX_IN_FLIGHT, aio_most_in_flight(self->aio));
    batch.error.status = 0;

    for (size_t first = 0, end; first < count; first = end) {
        file_id file = tag_file(pages[first].tag);

        for (end = first + 1; end < count && tag_file(pages[end].tag) == file;)
            end++;
        stall_turn_to(self->storage, file);
        look_for_outside_change(self, file);
        if (is_short_on_disk(self, file) && (may_sync || !growing_may_sync(self, file)) &&
            (tag_block(pages[end - 1].tag) + 1) << self->page_shift >
                word_load(&self->storage->files[file].disk_bytes)) {
            finish_runs(&batch, 0);
            first_error_note(&batch.error, grow_on_disk(self, file, pages + first, end - first));
        }
        /* A buffered write is a copy under the file's lock in the kernel: there is nothing to overlap. */
        if (settings->io_direct && count > 1)
            write_overlapped(&batch, pages + first, end - first);
        else if (end - first >= SHORTEST_SERIES && outside_may_put_off_notes(self->storage, file))
            write_series(&batch, file, pages + first, end - first);
        else
            write_in_turn(&batch, pages + first, end - first);
    }
    finish_runs(&batch, 0);
    return first_error_raise(&batch.error);
}

int
writeback_pages(struct bufmgr *self, const struct dirty_page *pages, size_t count)
{
    return write_by_file(self, pages, count, true);
}

int
writeback_ready_pages(struct bufmgr *self, const struct dirty_page *pages, size_t count)
{
    return write_by_file(self, pages, count, false);
}

int
writeback_page_claimed(struct bufmgr *self, const struct dirty_page *page)
{
    struct batch batch = {.bufmgr = self};

    look_for_outside_change(self, tag_file(page->tag));
    if (first_error_note(&batch.error, writeback_grow_claimed(self, tag_file(page->tag), UINT64_MAX)) == 0)
        write_in_turn(&batch, page, 1);
    return first_error_raise(&batch.error);
}

int
writeback_plan(struct bufmgr *self, file_id file, struct dirty_page **pages, size_t *count)
{
    int status = dirty_map_collect(self, file, pages, count);

    writeback_sort(*pages, *count);
    if (status < 0 || !is_short_on_disk(self, file))
        return status;
    look_for_outside_change(self, file);
    return grow_on_disk(self, file, *pages, *count);
}

int
writeback_file(struct bufmgr *self, file_id file)
{
    struct first_error error = {0};
    struct dirty_page *pages;
    size_t count;

    first_error_note(&error, writeback_plan(self, file, &pages, &count));
    first_error_note(&error, writeback_pages(self, pages, count));
    free(pages);
    return first_error_raise(&error);
}

bool
writeback_is_owed(const struct bufmgr *self, file_id file)
{
    return dirty_map_any(self, file) || is_short_on_disk(self, file);
}

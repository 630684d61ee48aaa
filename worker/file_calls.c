/* file_calls.c - the calls that write a file's pages, sync it, or change its length. */
#include "worker/calls.h"

#include "bufmgr/drop.h"
#include "bufmgr/file_end.h"
#include "bufmgr/writeback.h"
#include "storage/file_table.h"
#include "storage/limits.h"
#include "storage/segments.h"
#include "storage/sync.h"
#include "worker/checkpoint.h"
#include "worker/logging.h"

enum {
    PHASE_GROWING = 1,
    PHASE_CUTTING
};

static struct file_entry *
entry_of(const struct bufmgr *self, const struct call *call)
{
    return &self->storage->files[call->file];
}

/* Of the errand's buffers, those that still hold a page of its file, sorted. */
static size_t
list_pages(const struct bufmgr *self, uint32_t index, struct dirty_page pages[CLEAN_BATCH])
{
    const struct aio_handle *handle = &self->aio->handles[index];
    size_t count = 0;

    for (uint32_t i = 0; i < handle->count; i++) {
        buffer_id buffer = aio_list(self->aio, index)[i];

        pages[count] = (struct dirty_page){word_load(&bufmgr_descriptor(self, buffer)->tag), buffer};
        count += tag_file(pages[count].tag) == handle->file;
    }
    writeback_sort(pages, count);
    return count;
}

int
run_clean(void *context, uint32_t handle)
{
    struct dirty_page pages[CLEAN_BATCH];
    size_t count = list_pages(context, handle, pages);

    return writeback_ready_pages(context, pages, count);
}

int
run_clean_at_any_cost(void *context, uint32_t handle)
{
    struct dirty_page pages[CLEAN_BATCH];
    size_t count = list_pages(context, handle, pages);

    return writeback_pages(context, pages, count);
}

int
run_flush(void *context, struct call *call)
{
    return writeback_file(context, call->file);
}

int
run_sync(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct first_error error = {0};

    first_error_note(&error, writeback_file(self, call->file));
    first_error_note(&error, sync_file(self->storage, call->file, true));
    return first_error_raise(&error);
}

int
run_sync_directories(void *context, struct call *call)
{
    return sync_directories(((struct bufmgr *) context)->storage, call->paths[0]);
}

int
run_checkpoint(void *context, struct call *call)
{
    (void) call;
    return checkpoint_now(context, true);
}

int
run_grow(void *context, struct call *call)
{
    return writeback_grow_claimed(context, call->file, call->amount);
}

static int
lengthen(struct bufmgr *self, struct call *call, uint64_t bytes, bool reserve)
{
    bool lengthens = !word_load(&call->phase) && bytes > word_load(&entry_of(self, call)->bytes);
    int status = lengthens ? limits_check(self->storage, call->file, bytes) : 0;

    if (status < 0 || (!word_load(&call->phase) && (status = logging_prepare(self, call)) < 0))
        return status;
    word_store(&call->phase, PHASE_GROWING);
    if ((status = segments_grow(self->storage, call->file, bytes, reserve)) < 0)
        return status;
    status = logging_note_growth(self, call->file, bytes);
    word_raise(&entry_of(self, call)->bytes, bytes);
    return status;
}

int
run_extend(void *context, struct call *call)
{
    struct bufmgr *self = context;

    if (!word_load(&call->phase)) {
        int status = file_end_check_free(self, call);

        if (status < 0)
            return status;
        call->answer = bufmgr_blocks(self, entry_of(self, call));
    }
    return lengthen(self, call, (call->answer + call->amount) << self->page_shift, true);
}

/* The disk is cut before any page is dropped, so a failure loses no dirty page and uncovers no old one. */
static int
cut(struct bufmgr *self, struct call *call)
{
    struct file_entry *entry = entry_of(self, call);
    struct first_error error = {0};
    int status = first_error_note(&error, segments_cut(self->storage, call->file, call->amount));
    uint64_t reached = status == 0 ? call->amount : word_load(&entry->disk_bytes);
    /* A segmented file can fail with its last segments emptied. It then ends where they began. */
    bool is_shorter = status == 0 || reached < call->answer;

    first_error_note(&error,
                     logging_note_truncate(self, call->file, is_shorter ? WAL_DONE : WAL_FAILED, reached));
    if (is_shorter) {
        drop_from(self, call->file, reached);
        word_store(&entry->bytes, reached);
    }
    return first_error_raise(&error);
}

int
run_truncate(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct file_entry *entry = entry_of(self, call);
    AO_t phase = word_load(&call->phase);
    int status = phase ? 0 : drop_prepare_end(self, call, call->file);

    if (status < 0)
        return status;
    if (phase == PHASE_GROWING || (!phase && call->amount >= word_load(&entry->bytes)))
        return lengthen(self, call, call->amount, false);
    if (!phase) {
        if ((status = drop_prepare(self, call, call->file, call->amount)) < 0 ||
            (status = logging_prepare(self, call)) < 0)
            return status;
        call->answer = word_load(&entry->disk_bytes);
        word_store(&call->phase, PHASE_CUTTING);
    }
    status = logging_note_truncate(self, call->file, WAL_INTENDED, call->amount);
    return status < 0 ? status : cut(self, call);
}

int
run_evict(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct file_survey survey;
    int status = drop_prepare(self, call, call->file, 0);

    /* We have the claim, so the flush must find no growing left to ask for. */
    if (status == 0)
        status = writeback_grow_claimed(self, call->file, UINT64_MAX);
    if (status == 0)
        status = writeback_file(self, call->file);
    /* It may now be changed from outside, and no older record must be replayed over that. */
    if (status == 0)
        status = logging_sync_and_unbind(self, call, call->file);
    if (status == 0)
        status = measure_entry(self->storage, call->file, &survey);
    if (status != 0)
        return status;
    word_store(&entry_of(self, call)->was_evicted, true);
    drop_clean_pages(self, call->file);
    word_store(&entry_of(self, call)->bytes, survey.facts.bytes);
    file_table_adopt_survey(self->storage, call->file, &survey);
    return 0;
}

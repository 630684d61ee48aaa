/* file_calls.c - the calls that write a file's pages, sync it, or change its length. */
#include "worker/calls.h"

#include "bufmgr/drop.h"
#include "bufmgr/writeback.h"
#include "storage/segments.h"
#include "storage/sync.h"
#include "worker/checkpoint.h"

enum {
    PHASE_GROWING = 1,
    PHASE_CUTTING
};

static struct file_entry *
entry_of(const struct bufmgr *self, const struct call *call)
{
    return &self->storage->files[call->file];
}

static int
run_clean(void *context, struct call *call)
{
    struct bufmgr *self = context;
    const buffer_id *buffers = aio_list(self->aio, aio_index(call->ref));
    struct dirty_page pages[CLEAN_BATCH];
    size_t count = 0;

    for (uint64_t i = 0; i < call->amount; i++) {
        pages[count] = (struct dirty_page){word_load(&bufmgr_descriptor(self, buffers[i])->tag), buffers[i]};
        count += pages[count].tag != 0;
    }
    writeback_sort(pages, count);
    return call->flags & CLEAN_AT_ANY_COST ? writeback_pages(self, pages, count)
                                           : writeback_ready_pages(self, pages, count);
}

static int
run_flush(void *context, struct call *call)
{
    return writeback_file(context, call->file);
}

static int
run_sync(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct first_error error = {0};

    first_error_note(&error, writeback_file(self, call->file));
    first_error_note(&error, sync_file(self->storage, call->file, true));
    return first_error_raise(&error);
}

static int
run_sync_directories(void *context, struct call *call)
{
    return sync_directories(((struct bufmgr *) context)->storage, call->paths[0]);
}

static int
run_checkpoint(void *context, struct call *call)
{
    (void) call;
    return checkpoint_now(context, true);
}

static int
run_grow(void *context, struct call *call)
{
    struct bufmgr *self = context;

    if (!storage_in_use(self->storage, call->file))
        return 0;
    return segments_grow(self->storage, call->file, word_load(&entry_of(self, call)->bytes), false);
}

static int
lengthen(struct bufmgr *self, struct call *call, uint64_t bytes, bool reserve)
{
    if (bytes > LARGEST_FILE_BYTES)
        return fail_os(EFBIG, "cannot extend %s", storage_name(self->storage, call->file));
    word_store(&call->phase, PHASE_GROWING);

    int status = segments_grow(self->storage, call->file, bytes, reserve);

    if (status == 0)
        word_raise(&entry_of(self, call)->bytes, bytes);
    return status;
}

static int
run_extend(void *context, struct call *call)
{
    struct bufmgr *self = context;

    if (!word_load(&call->phase))
        call->answer = bufmgr_blocks(self, entry_of(self, call));
    return lengthen(self, call, (call->answer + call->amount) << self->page_shift, true);
}

/* The disk is cut before any page is dropped, so a failure loses no dirty page and uncovers no old one. */
static int
run_truncate(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct file_entry *entry = entry_of(self, call);
    AO_t phase = word_load(&call->phase);

    if (phase == PHASE_GROWING || (!phase && call->amount >= word_load(&entry->bytes)))
        return lengthen(self, call, call->amount, false);
    if (!phase) {
        int status = drop_prepare(self, call, call->file, call->amount);

        if (status < 0)
            return status;
        /* edit_log_freeze_all() may be about to repeat a commit that raised the size. */
        if (!member_pool_open(self->member))
            return member_fail_closed(self->member);
        call->answer = word_load(&entry->disk_bytes);
        word_store(&call->phase, PHASE_CUTTING);
    }

    int status = segments_cut(self->storage, call->file, call->amount);
    uint64_t reached = status == 0 ? call->amount : word_load(&entry->disk_bytes);

    /* A segmented file can fail with its last segments emptied. It then ends where they began. */
    if (status == 0 || reached < call->answer) {
        drop_from(self, call->file, reached);
        word_store(&entry->bytes, reached);
    }
    return status;
}

static int
run_evict(void *context, struct call *call)
{
    struct bufmgr *self = context;
    struct file_survey survey;
    int status = drop_prepare(self, call, call->file, 0);

    /* We have the claim, so the flush must find no growing left to ask for. */
    if (status == 0)
        status = run_grow(self, call);
    if (status == 0)
        status = writeback_file(self, call->file);
    if (status == 0)
        status = segments_survey_entry(self->storage, call->file, &survey);
    if (status != 0)
        return status;
    drop_clean_pages(self, call->file);
    word_store(&entry_of(self, call)->bytes, survey.facts.bytes);
    storage_adopt_survey(self->storage, call->file, &survey);
    return 0;
}

void
file_calls_register(struct bufmgr *self)
{
    static int (*const runs[])(void *, struct call *) = {
        [AIO_CLEAN] = run_clean,
        [AIO_FLUSH] = run_flush,
        [AIO_SYNC] = run_sync,
        [AIO_SYNC_DIRECTORIES] = run_sync_directories,
        [AIO_CHECKPOINT] = run_checkpoint,
        [AIO_GROW] = run_grow,
        [AIO_EXTEND] = run_extend,
        [AIO_TRUNCATE] = run_truncate,
        [AIO_EVICT] = run_evict,
    };

    for (enum aio_op op = AIO_CLEAN; op <= AIO_EVICT; op++)
        self->aio->callbacks[op] = (struct aio_callbacks){.context = self, .run = runs[op]};
}

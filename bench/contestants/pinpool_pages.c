/* pinpool_pages.c - pinpool's steps on the file of pages. */
#include "bench/contestants/pinpool_part.h"

static void
step_read(void *self, uint32_t block)
{
    pp_page page;

    require(pp_pin(self, block, PP_SHARED, &page));
    page_read(page.data, block);
    require(pp_release(&page));
}

void
pages_read(pp_file *file, uint32_t block)
{
    step_read(file, block);
}

/* Nobody edits or evicts during this job, so a view that is not valid is a fault. */
static void
step_peek(void *self, uint32_t block)
{
    pp_view view;

    require(pp_peek(self, block, &view));
    page_read(view.data, block);
    if (!pp_view_valid(&view))
        trial_fail("block %" PRIu32 " changed under a view", block);
}

static void
step_edit(void *self, uint32_t block)
{
    struct part *part = self;
    pp_page page;
    void *word;

    require(pp_pin(part->file, block, PP_EXCLUSIVE, &page));
    page_read(page.data, block);
    require(pp_edit(&page, EDIT_OFFSET, sizeof(uint64_t), &word));
    ++*(uint64_t *) word;
    require(pp_commit(part->backend));
    require(pp_release(&page));
}

/* A range starts again at its end, as a sequential cursor does. */
static void
step_stream(void *self, uint32_t block)
{
    pp_page page;

    while (require(pp_stream_next(self, &page, NULL)) == 0)
        require(pp_stream_reset(self));
    page_read(page.data, block);
    require(pp_release(&page));
}

static pp_block
next_block(void *cursor, void *extra)
{
    (void) extra;
    return cursor_next(cursor);
}

static void
load(void *self, uint32_t first, uint32_t count)
{
    pp_stream *stream;

    require(pp_stream_range(self, first, count, PP_SHARED, &stream));
    for (uint32_t i = 0; i < count; i++)
        step_stream(stream, first + i);
    require(pp_stream_close(stream));
}

static void
repeat_stream(struct part *part)
{
    const struct job *job = &part->trial->job;
    struct cursor ahead = cursor_start(part->trial, part->index);
    unsigned flags = PP_SHARED | (job->bulk ? PP_BULK : 0);
    pp_stream *stream;

    if (job->sequential)
        require(pp_stream_range(part->file, 0, job->pages, flags, &stream));
    else
        require(pp_stream_open(part->file, next_block, &ahead, 0, flags, &stream));
    work_repeat(part->trial, part->index, step_stream, stream);
    require(pp_stream_close(stream));
}

void
pages_work(struct part *part)
{
    struct trial *trial = part->trial;

    work_load(trial, part->index, load, part->file);
    if (trial->job.work == WORK_STREAM)
        repeat_stream(part);
    else if (trial->job.work == WORK_EDIT)
        work_repeat(trial, part->index, step_edit, part);
    else if (trial->job.work == WORK_PEEK)
        work_repeat(trial, part->index, step_peek, part->file);
    else
        work_repeat(trial, part->index, step_read, part->file);
}

static void
checkpoint(void *self)
{
    require(pp_checkpoint(((struct part *) self)->backend));
}

double
pages_checkpoint(struct part *part)
{
    work_load(part->trial, part->index, load, part->file);
    return work_checkpoint(part->trial, step_edit, checkpoint, part);
}

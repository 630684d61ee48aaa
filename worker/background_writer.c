/* background_writer.c - keeps clean buffers ahead of the clock hand. */
#include "worker/background_writer.h"

#include "aio/serve.h"
#include "bufmgr/writeback.h"
#include "storage/stall.h"

enum {
    LONGEST_LEAD = 2048,
    ROUND_BUFFERS = 128, /* short, so that reads which have no other worker do not wait long */
    QUIET_AFTER_FAILURE_MS = 1000,
};

bool
background_writer_is_wanted(const struct bufmgr *self)
{
    return word_load(&self->clock->writer_wanted) || word_load(&self->storage->table->orphanings) ||
           vacate_is_asked(self);
}

/* The counts go back to 0 only after the work, and only if they have not moved, so a death loses nothing. */
static void
write_orphans(struct bufmgr *self)
{
    struct storage *storage = self->storage;
    AO_t all = word_load(&storage->table->orphanings);

    for (file_id file = 0; file < storage_entries_used(storage); file++) {
        AO_t orphanings = word_load(&storage->files[file].orphanings);

        if (!orphanings)
            continue;
        if (writeback_file(self, file) < 0)
            member_log(self->member, "background write failed: %s", error_message());
        if (!word_swap_if(&storage->files[file].orphanings, orphanings, 0))
            return;
    }
    word_swap_if(&storage->table->orphanings, all, 0);
}

/* Of the next buffers, those that the hand would take if they were clean. */
static size_t
find_victims(const struct bufmgr *self, uint64_t from, uint64_t to, struct dirty_page *pages)
{
    size_t count = 0;

    for (uint64_t tick = from; tick < to && count < ROUND_BUFFERS; tick++) {
        buffer_id buffer = (buffer_id) (tick % self->buffers);
        const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

        if (hands_is_protected(self, buffer) ||
            (word_load(&descriptor->state) & (BUFFER_DIRTY | BUFFER_IO)) != BUFFER_DIRTY ||
            !policy_is_idle(self, buffer) || bufmgr_is_pinned(self, buffer))
            continue;
        pages[count] = (struct dirty_page){word_load(&descriptor->tag), buffer};
        count +=
            pages[count].tag != 0 &&
            !stall_holds_up(self->storage, task_on_file(self->storage, OP_CLEAN, tag_file(pages[count].tag)));
    }
    return count;
}

static void
clean_ahead(struct bufmgr *self, struct background_writer *writer)
{
    struct clock *clock = self->clock;
    struct dirty_page pages[ROUND_BUFFERS];
    /* In buffers on probation. The rest of the lap is for the newest pages to be used some more. */
    uint32_t lead = (uint32_t) min_u64(hands_probation_size(self) * UINT64_C(3) / 4, LONGEST_LEAD);
    uint64_t hand = word_load(&clock->hand);
    uint64_t goal = hands_look_ahead(self, hand, lead);
    /* Once overtaken, start well ahead: backends are having the nearest buffers written themselves. */
    uint64_t from = writer->cleaned_to > hand ? writer->cleaned_to : hands_look_ahead(self, hand, lead / 8);

    writer->cleaned_to = max_u64(from, min_u64(hands_look_ahead(self, from, ROUND_BUFFERS), goal));

    size_t count =
        clock_now() < writer->quiet_until ? 0 : find_victims(self, from, writer->cleaned_to, pages);

    writeback_sort(pages, count);

    int status = writeback_ready_pages(self, pages, count);

    if (status < 0 && status != -ESHUTDOWN) {
        member_log(self->member, "background write failed: %s", error_message());
        writer->quiet_until = clock_after_ms(QUIET_AFTER_FAILURE_MS);
    }
    writer->found_any |= count > 0;
    if (writer->cleaned_to < goal)
        return;
    word_publish(&clock->writer_wanted, false);
    word_store(&clock->wake_writer,
               writer->found_any ? hands_look_ahead(self, word_load(&clock->hand), lead / 4 + 1) : 0);
    writer->found_any = false;
}

/* Passes follow each other for as long as a page cannot be written, so a failure is logged only now and then.
 */
static void
help_to_shrink(struct bufmgr *self, struct background_writer *writer)
{
    int status = vacate_some(self, &writer->vacating);

    if (status < 0 && status != -ESHUTDOWN && clock_now() >= writer->quiet_until) {
        member_log(self->member, "background write failed: %s", error_message());
        writer->quiet_until = clock_after_ms(QUIET_AFTER_FAILURE_MS);
    }
}

void
background_writer_round(struct bufmgr *self, struct background_writer *writer)
{
    aio_step_aside(self->aio);
    stall_begin(self->storage, task_on_path(OP_CLEAN, ""));
    if (word_load(&self->storage->table->orphanings))
        write_orphans(self);
    if (vacate_is_asked(self))
        help_to_shrink(self, writer);
    hands_follow_size(self);
    clean_ahead(self, writer);
    stall_end(self->storage);
}

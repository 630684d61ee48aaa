/* edit_log.c - opening edits, and seeing past them. commit.c ends them. */
#include "bufmgr/edit_log.h"

#include "bufmgr/dirty_map.h"
#include "bufmgr/evict.h"

#include <string.h>

enum {
    /* An editor lets a starving copy through, but does not wait for a worker that is not running. */
    COPY_PAUSE_US = 30,
    /* Each edit may have to search its page's records, so a transaction takes a shadow rather than more. */
    MOST_RECORDS_OF_A_PAGE = 64,
};

void
edit_log_layout(struct bufmgr *self, struct layout *layout)
{
    self->edit_log_bytes =
        self->member->settings.edit_log_size * (self->page_bytes + (uint32_t) sizeof(struct edit_record));
    self->edit_logs = layout_region(layout, self->member->max_backends, edit_log_stride(self));
}

/* ---- Opening ---- */

/* Opens the log if it is empty. Returns where the next record was to go, before `bytes` were added. */
static inline uint32_t
take_room(const struct bufmgr *self, uint32_t bytes)
{
    struct edit_log *log = self->log;
    AO_t top = AO_load(&log->top);

    word_store(&log->top,
               (top ? top : (AO_t) commit_count(AO_load(self->commits)) << 32 | EDIT_LOG_OPEN) + bytes);
    return edit_log_used(top);
}

/* Returns the page's new `edits`. `newest` is NULL for its first record. */
static ALWAYS_INLINE AO_t
add_record(struct bufmgr *self, buffer_id buffer, const struct edit_record *newest, uint32_t offset,
           uint32_t length)
{
    struct edit_log *log = self->log;
    uint32_t at = take_room(self, edit_record_bytes(length));
    uint16_t first = (uint16_t) offset;
    uint16_t last = (uint16_t) (offset + length - 1);
    struct edit_record record = {.count = 1, first, last, first, last};
    char *old_bytes = log->records + at + sizeof record;

    if (newest) {
        record.previous = (uint32_t) ((const char *) newest - log->records);
        record.count += newest->count;
        record.lowest = (uint16_t) min_u64(first, newest->lowest);
        record.highest = (uint16_t) max_u64(last, newest->highest);
    }
    memcpy(log->records + at, &record, sizeof record);
    if (length == sizeof(uint64_t))
        memcpy(old_bytes, bufmgr_page(self, buffer) + offset,
               sizeof(uint64_t)); /* spares the commonest a call */
    else
        memcpy(old_bytes, bufmgr_page(self, buffer) + offset, length);
    return EDITS_OPEN | (length == self->page_bytes ? EDITS_WHOLE : 0) | at;
}

static bool
is_covered(const struct edit_log *log, const struct edit_record *record, uint32_t first, uint32_t last)
{
    for (; record && record->lowest <= first && last <= record->highest;
         record = edit_record_before(log, record))
        if (record->first <= first && last <= record->last)
            return true;
    return false;
}

/* The page's records stay where they are, for a worker that is reading them. */
static int
add_shadow(struct bufmgr *self, buffer_id buffer, AO_t *edits)
{
    buffer_id shadow;
    int status = evict_take(self, bufmgr_file_of(self, buffer), NULL, true, &shadow);

    if (status == -ENOBUFS)
        bufmgr_describe_buffer(self, buffer, error_message());
    if (status < 0)
        return status;
    memcpy(bufmgr_page(self, shadow), bufmgr_page(self, buffer), self->page_bytes);
    edit_log_undo_on(self, self->log, *edits, bufmgr_page(self, shadow));
    take_room(self, 0);
    *edits = EDITS_OPEN | EDITS_WHOLE | EDITS_IN_SHADOW | shadow;
    return 0;
}

/* Sees that *edits leads to the old bytes of that range too. */
static int
save_old_bytes(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length, AO_t *edits)
{
    const struct edit_record *newest = *edits ? edit_record_at(self->log, (uint32_t) *edits) : NULL;

    if (is_covered(self->log, newest, offset, offset + length - 1))
        return 0;
    if (self->transaction.open &&
        (!edit_log_has_room(self, length) || (newest && newest->count == MOST_RECORDS_OF_A_PAGE)))
        return add_shadow(self, buffer, edits);
    if (!edit_log_has_room(self, length))
        return fail_buffer(
            self, buffer, E2BIG,
            "the open edits fill edit_log_size; commit, or use pp_begin, which borrows the room it needs");
    *edits = add_record(self, buffer, newest, offset, length);
    return 0;
}

static void
pause_for_copy(struct descriptor *descriptor)
{
    if (!(word_load(&descriptor->state) & BUFFER_COPY_WANTED))
        return;

    uint64_t deadline = clock_now() + COPY_PAUSE_US * NS_PER_US;

    while ((word_load(&descriptor->state) & BUFFER_COPY_WANTED) && clock_now() < deadline)
        cpu_relax();
}

void
edit_mark_dirty(const struct bufmgr *self, buffer_id buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    pause_for_copy(descriptor);
    state_change(descriptor, BUFFER_DIRTY, BUFFER_COPIED | BUFFER_COPY_WANTED);
    dirty_map_mark(self, buffer);
}

static ALWAYS_INLINE void
open_page(struct bufmgr *self, buffer_id buffer, AO_t edits)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    buffer_list_add(&self->edited, buffer);
    word_store(&descriptor->edits, edits);
    /*
     * A worker sets BUFFER_COPIED and then reads the version, and we move the version and then read the flag.
     * Otherwise it could copy the page before our edit, and call it clean after our commit.
     */
    version_unsettle(descriptor);
    if ((word_load(&descriptor->state) & (BUFFER_DIRTY | BUFFER_COPIED | BUFFER_COPY_WANTED)) != BUFFER_DIRTY)
        edit_mark_dirty(self, buffer);
}

int
edit_begin_slowly(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t edits = AO_load(&descriptor->edits);
    bool is_first = !edits;
    int status = 0;

    if (edits & EDITS_WHOLE)
        return 0;
    /* A record cannot be empty, and an edit of nothing is still an open edit. */
    if (length == 0)
        offset = 0, length = 1;
    if ((is_first && (status = buffer_list_make_room(&self->edited)) < 0) ||
        (status = save_old_bytes(self, buffer, offset, length, &edits)) < 0)
        return status;
    if (is_first)
        open_page(self, buffer, edits);
    else
        word_store(&descriptor->edits, edits);
    /* A worker whose copy has the new bytes in it must find the record that undoes them. */
    barrier_write();
    return 0;
}

int
edit_begin_first(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length)
{
    open_page(self, buffer, add_record(self, buffer, NULL, offset, length));
    return 0;
}

/* 1 if the buffer has I/O, or has just changed. */
static int
begin_fresh(struct bufmgr *self, buffer_id buffer, AO_t state)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    int status = buffer_list_make_room(&self->edited);

    if (status < 0)
        return status;
    if ((state & BUFFER_IO) ||
        !word_swap_if(&descriptor->state, state, state | BUFFER_ZEROING | BUFFER_DIRTY))
        return 1;
    version_unsettle(descriptor);
    take_room(self, 0);
    buffer_list_add(&self->edited, buffer);
    word_store(&descriptor->edits, EDITS_OPEN | EDITS_WHOLE | EDITS_FRESH);
    dirty_map_mark(self, buffer);
    return 0;
}

int
edit_begin_whole(struct bufmgr *self, buffer_id buffer, bool spoil_on_rollback)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t state = word_load(&descriptor->state);
    int status = state & (BUFFER_VALID | BUFFER_ZEROING) ? edit_begin(self, buffer, 0, self->page_bytes)
                                                         : begin_fresh(self, buffer, state);

    if (status == 0 && spoil_on_rollback)
        word_store(&descriptor->edits, AO_load(&descriptor->edits) | EDITS_ZEROED);
    return status;
}

int
edit_grow_file(struct bufmgr *self, file_id file, uint64_t bytes)
{
    buffer_id end = bufmgr_end_of(self, file);
    AO_t *pending = &bufmgr_descriptor(self, end)->edits;

    if (!AO_load(pending)) {
        int status = buffer_list_make_room(&self->edited);

        if (status < 0)
            return status;
        take_room(self, 0);
        buffer_list_add(&self->edited, end);
        self->grown_files++;
    }
    word_store(pending, max_u64(AO_load(pending), bytes));
    return 0;
}

/* ---- Seeing past them ---- */

/* Reading `top` first, a log that is settled and refilled meanwhile can only be taken for committed. */
bool
edit_log_is_committed(const struct bufmgr *self, const struct edit_log *log)
{
    size_t slot = (size_t) ((const char *) log - self->edit_logs) / edit_log_stride(self);
    AO_t top = word_load(&log->top);

    return top && (uint32_t) (top >> 32) != commit_count(word_load(&self->wal->slots[slot].commits));
}

/* A worker may be reading records that are being overwritten. It finds out later, and until then must not
 * stray. */
void
edit_log_undo_on(const struct bufmgr *self, const struct edit_log *log, AO_t edits, char *page)
{
    if (edits & EDITS_IN_SHADOW)
        memcpy(page, bufmgr_page(self, (buffer_id) edits), self->page_bytes);
    if (!edits || (edits & (EDITS_IN_SHADOW | EDITS_FRESH)))
        return;
    for (uint32_t at = (uint32_t) edits;;) {
        struct edit_record record = *edit_record_at(log, at);

        AO_compiler_barrier();

        uint32_t length = record.last + 1U - record.first;

        if (record.first > record.last || record.last >= self->page_bytes ||
            at + edit_record_bytes(length) > self->edit_log_bytes)
            return;
        memcpy(page + record.first, log->records + at + sizeof record, length);
        if (record.count <= 1 || record.previous >= at || record.previous % sizeof(uint64_t))
            return;
        at = record.previous;
    }
}

/* The log of the backend that has the exclusive lock, or NULL. */
static const struct edit_log *
editor_log(const struct bufmgr *self, const struct descriptor *descriptor)
{
    uint32_t owner = lwlock_owner(&descriptor->lock);

    return owner ? edit_log_of(self, owner - 1) : NULL;
}

/* These two give 0 if the backend moves on while we look. It has raised the size by then. */
static uint64_t
committed_under_lock(const struct bufmgr *self, const struct descriptor *end)
{
    const struct edit_log *log = editor_log(self, end);
    AO_t top = log ? word_load(&log->top) : 0;
    uint64_t pending = top && edit_log_is_committed(self, log) ? word_load(&end->edits) : 0;

    return pending && editor_log(self, end) == log && word_load(&log->top) == top ? pending : 0;
}

static uint64_t
committed_without_lock(const struct bufmgr *self, const struct edit_log *log, file_id file)
{
    AO_t top = word_load(&log->top);
    bool grows = top && edit_log_is_committed(self, log) && word_load(&log->growing) == file + 1;
    uint64_t pending = grows ? word_load(&log->growing_to) : 0;

    return word_load(&log->top) == top ? pending : 0;
}

uint64_t
edit_log_committed_size(const struct bufmgr *self, file_id file)
{
    buffer_id end = bufmgr_end_of(self, file);
    uint64_t pending = 0;

    if (bufmgr_is_pinned(self, end)) {
        pending = committed_under_lock(self, bufmgr_descriptor(self, end));
        for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++)
            if (holders_include(&self->holders, end, HOLDS_PIN, slot))
                pending = max_u64(pending, committed_without_lock(self, edit_log_of(self, slot), file));
    }
    return max_u64(pending, word_load(&self->storage->files[file].bytes));
}

bool
edit_log_has_contents(const struct bufmgr *self, buffer_id buffer)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    if (word_load(&descriptor->state) & BUFFER_VALID)
        return true;

    /* In the order in which a commit changes them. */
    const struct edit_log *log = editor_log(self, descriptor);
    AO_t top = log ? word_load(&log->top) : 0;
    bool committed = top && edit_log_is_committed(self, log);
    AO_t state = word_load(&descriptor->state);

    /* A log that has moved on may have been rolled back, and the page opened afresh for a later commit. */
    if (committed && (state & BUFFER_ZEROING) && editor_log(self, descriptor) == log &&
        word_load(&log->top) == top)
        return true;
    return word_load(&descriptor->state) & BUFFER_VALID;
}

enum copy_outcome
edit_log_copy_committed(const struct bufmgr *self, buffer_id buffer, char *copy)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t version = word_load(&descriptor->version);
    const struct edit_log *log = version & 1 ? editor_log(self, descriptor) : NULL;
    /* Asked before the copy: a commit that comes during it leaves us a mixture, which only undoing can mend.
     */
    bool must_undo = log && !edit_log_is_committed(self, log);

    memcpy(copy, bufmgr_page(self, buffer), self->page_bytes);
    barrier_read();
    if (must_undo) {
        edit_log_undo_on(self, log, word_load(&descriptor->edits), copy);
        barrier_read();
    }
    if (word_load(&descriptor->version) != version)
        return COPY_SPOILED;
    return version & 1 ? COPY_PAST_AN_EDIT : COPY_OF_SETTLED_PAGE;
}

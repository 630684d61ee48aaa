/* edit_log.c - a backend's open edits. */
#include "bufmgr/edit_log.h"

#include "bufmgr/dirty_map.h"

#include <string.h>

enum {
    FROZEN = 1,
    /* An editor lets a starving copy through, but does not wait for a worker that is not running. */
    COPY_PAUSE_US = 30,
};

enum record_kind {
    RECORD_BYTES,  /* the old bytes of a range */
    RECORD_ZEROED, /* the same, for PP_ZERO on a cached page */
    RECORD_FRESH,  /* a page that was not cached, and so has no old bytes */
    RECORD_GROWTH, /* the new size of the file that `target` names */
};

struct trailer {
    uint32_t target; /* a buffer */
    uint32_t offset;
    uint32_t length; /* of the payload, before it is padded */
    uint32_t kind;
};

enum {
    GROWTH_BYTES = sizeof(uint64_t) + sizeof(struct trailer)
};

void
edit_log_layout(struct bufmgr *self, struct layout *layout)
{
    self->edit_log_bytes =
        self->member->settings.edit_log_size * (self->page_bytes + (uint32_t) sizeof(struct trailer)) +
        GROWTH_BYTES;
    self->edit_logs = layout_region(layout, self->member->max_backends, edit_log_stride(self));
}

static uint32_t
record_bytes(uint32_t length)
{
    return (uint32_t) (round_up(length, sizeof(uint64_t)) + sizeof(struct trailer));
}

/* Reads the records from the last to the first. */
struct cursor {
    const struct edit_log *log;
    uint32_t at;
    struct trailer record;
    const char *payload;
};

static struct cursor
cursor_at_top(const struct edit_log *log)
{
    return (struct cursor){.log = log, .at = (uint32_t) word_load(&log->top)};
}

/* A worker may be reading records that are being overwritten. It finds out later, and until then must not
 * stray. */
static inline bool
cursor_step(struct cursor *cursor)
{
    if (cursor->at < sizeof cursor->record)
        return false;
    memcpy(&cursor->record, cursor->log->records + cursor->at - sizeof cursor->record, sizeof cursor->record);
    AO_compiler_barrier();
    if (cursor->record.length > MAX_PAGE_BYTES || record_bytes(cursor->record.length) > cursor->at)
        return false;
    cursor->at -= record_bytes(cursor->record.length);
    cursor->payload = cursor->log->records + cursor->at;
    return true;
}

static bool
has_old_bytes(const struct trailer *record)
{
    return record->kind == RECORD_BYTES || record->kind == RECORD_ZEROED;
}

/* Reading `top` first, a log that is settled and refilled meanwhile can only be taken for committed. */
static bool
is_committed(const struct edit_log *log)
{
    AO_t top = word_load(&log->top);

    return top && (uint32_t) (top >> 32) != ((uint32_t) word_load(&log->commits) & ~(uint32_t) FROZEN);
}

static inline int
check_room(const struct bufmgr *self, buffer_id buffer, uint32_t length)
{
    if (likely((uint32_t) AO_load(&self->log->top) + record_bytes(length) + GROWTH_BYTES <=
               self->edit_log_bytes))
        return 0;
    return fail_page(self, word_load(&bufmgr_descriptor(self, buffer)->tag), E2BIG,
                     "the edit log is full; commit, or raise edit_log_size");
}

static inline void
append(struct edit_log *log, struct trailer record, const void *payload)
{
    uint32_t at = (uint32_t) AO_load(&log->top);
    uint32_t end = at + record_bytes(record.length);

    if (record.length == sizeof(uint64_t))
        memcpy(log->records + at, payload, sizeof(uint64_t)); /* spares the commonest edit a call */
    else
        memcpy(log->records + at, payload, record.length);
    memcpy(log->records + end - sizeof record, &record, sizeof record);
    word_store(&log->top, (AO_load(&log->commits) & ~(AO_t) FROZEN) << 32 | end);
}

static void
pause_for_copy(struct descriptor *descriptor)
{
    uint64_t deadline = clock_now() + COPY_PAUSE_US * NS_PER_US;

    while ((word_load(&descriptor->state) & BUFFER_COPY_WANTED) && clock_now() < deadline)
        cpu_relax();
}

static void
mark_dirty(const struct bufmgr *self, buffer_id buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    pause_for_copy(descriptor);
    state_change(descriptor, BUFFER_DIRTY, BUFFER_COPIED | BUFFER_COPY_WANTED);
    dirty_map_mark(self, buffer);
}

static inline int
begin_logged(struct bufmgr *self, struct trailer record)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, record.target);
    int status = check_room(self, record.target, record.length);

    if (status < 0)
        return status;
    append(self->log, record, bufmgr_page(self, record.target) + record.offset);
    /* Its barrier is paired with that of setting BUFFER_COPIED: the writer sees our version, or we its flag.
     */
    if (version_unsettle(descriptor) &&
        (word_load(&descriptor->state) & (BUFFER_DIRTY | BUFFER_COPIED | BUFFER_COPY_WANTED)) != BUFFER_DIRTY)
        mark_dirty(self, record.target);
    if (unlikely(record.length == self->page_bytes))
        word_set(&descriptor->lock.word, NOTE_COVERED);
    return 0;
}

int
edit_begin(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length)
{
    if (unlikely(word_load(&bufmgr_descriptor(self, buffer)->lock.word) & NOTE_COVERED))
        return 0;
    return begin_logged(self, (struct trailer){buffer, offset, length, RECORD_BYTES});
}

int
edit_begin_whole(struct bufmgr *self, buffer_id buffer, bool spoil_on_rollback)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t state = word_load(&descriptor->state);

    if (state & BUFFER_VALID)
        return begin_logged(self, (struct trailer){buffer, 0, self->page_bytes,
                                                   spoil_on_rollback ? RECORD_ZEROED : RECORD_BYTES});

    int status = check_room(self, buffer, 0);

    if (status < 0)
        return status;
    if ((state & BUFFER_IO) ||
        !word_swap_if(&descriptor->state, state, state | BUFFER_ZEROING | BUFFER_DIRTY))
        return 1;
    version_unsettle(descriptor);
    append(self->log, (struct trailer){.target = buffer, .kind = RECORD_FRESH}, "");
    word_set(&descriptor->lock.word, NOTE_COVERED);
    dirty_map_mark(self, buffer);
    return 0;
}

void
edit_grow_file(struct bufmgr *self, file_id file, uint64_t bytes)
{
    append(self->log, (struct trailer){file, 0, sizeof bytes, RECORD_GROWTH}, &bytes);
}

static uint64_t
grown_size(const struct cursor *cursor)
{
    uint64_t bytes;

    memcpy(&bytes, cursor->payload, sizeof bytes);
    return bytes;
}

/* Ends the edits, whichever way they went. A growth record is read first, so the size moves before its page.
 */
static ALWAYS_INLINE void
settle(struct bufmgr *self, struct edit_log *log, bool committed)
{
    for (struct cursor cursor = cursor_at_top(log); cursor_step(&cursor);) {
        uint32_t target = cursor.record.target;

        if (cursor.record.kind == RECORD_GROWTH) {
            if (committed)
                word_raise(&self->storage->files[target].bytes, grown_size(&cursor));
            continue;
        }

        struct descriptor *descriptor = bufmgr_descriptor(self, target);
        bool fresh = cursor.record.kind == RECORD_FRESH;

        if (!committed && cursor.record.kind != RECORD_BYTES)
            word_set(&descriptor->lock.word, NOTE_SPOILED);
        if (unlikely(word_load(&descriptor->lock.word) & NOTE_COVERED))
            word_clear(&descriptor->lock.word, NOTE_COVERED);
        if (fresh && !(word_load(&descriptor->state) & BUFFER_ZEROING))
            continue; /* done before a death, and the buffer may have been read into since */
        if (committed || !fresh)
            version_settle(descriptor);
        if (fresh)
            state_change(descriptor, committed ? BUFFER_VALID : 0,
                         BUFFER_ZEROING | (committed ? 0 : BUFFER_DIRTY));
        wake_flagged(self->member, &descriptor->lock.word, LOCK_SLEEPERS,
                     wait_key_of(WAIT_CONTENT_LOCK, target));
    }
    word_store(&log->top, 0);
}

/* A dead owner may have stopped before any step of an edit, or of a rollback: take them all again. */
static uint32_t
undo(struct bufmgr *self, struct edit_log *log, bool owner_is_dead)
{
    uint32_t edits = 0;

    for (struct cursor cursor = cursor_at_top(log); cursor_step(&cursor);) {
        buffer_id buffer = cursor.record.target;

        edits += cursor.record.kind != RECORD_GROWTH;
        if (!has_old_bytes(&cursor.record))
            continue;
        if (owner_is_dead) {
            version_unsettle(bufmgr_descriptor(self, buffer));
            mark_dirty(self, buffer);
        }
        memcpy(bufmgr_page(self, buffer) + cursor.record.offset, cursor.payload, cursor.record.length);
    }
    settle(self, log, false);
    return edits;
}

void
edit_rollback(struct bufmgr *self)
{
    member_count(self->member, COUNT_ROLLBACKS, undo(self, self->log, false) > 0);
}

int
edit_commit(struct bufmgr *self)
{
    struct edit_log *log = self->log;
    AO_t commits = AO_load(&log->commits) & ~(AO_t) FROZEN;

    if (edit_log_is_empty(log))
        return 0;
    if (unlikely(!lifeline_held(self->gate) || !word_swap_if(&log->commits, commits, commits + 2))) {
        edit_rollback(self);
        return member_fail_closed(self->member);
    }
    settle(self, log, true);
    member_count(self->member, COUNT_COMMITS, 1);
    return 0;
}

uint32_t
edit_log_reclaim(struct bufmgr *self, uint32_t slot)
{
    struct edit_log *log = edit_log_of(self, slot);

    if (!is_committed(log))
        return undo(self, log, true);
    settle(self, log, true);
    return 0;
}

void
edit_log_freeze_all(struct bufmgr *self)
{
    for (uint32_t slot = 0; slot < self->member->max_backends; slot++) {
        struct edit_log *log = edit_log_of(self, slot);

        word_set(&log->commits, FROZEN);

        /* Its owner may be stopped or dead just after a commit. No other commit can follow that one. */
        struct cursor cursor = cursor_at_top(log);

        if (!cursor_step(&cursor) || cursor.record.kind != RECORD_GROWTH)
            continue;

        uint64_t bytes = grown_size(&cursor);

        AO_nop_read();
        if (is_committed(log))
            word_raise(&self->storage->files[cursor.record.target].bytes, bytes);
    }
}

/* The log of the backend that has the page unsettled. Check the version afterwards. */
static const struct edit_log *
editor_log(const struct bufmgr *self, const struct descriptor *descriptor)
{
    uint32_t owner = lwlock_owner(&descriptor->lock);

    return owner ? edit_log_of(self, owner - 1) : NULL;
}

bool
edit_log_has_contents(const struct bufmgr *self, buffer_id buffer)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    if (word_load(&descriptor->state) & BUFFER_VALID)
        return true;

    /* In the order in which a commit changes them. */
    const struct edit_log *log = editor_log(self, descriptor);
    bool committed = log && is_committed(log);
    AO_t state = word_load(&descriptor->state);

    return (state & BUFFER_VALID) || (committed && (state & BUFFER_ZEROING));
}

enum copy_outcome
edit_log_copy_committed(const struct bufmgr *self, buffer_id buffer, char *copy)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t version = word_load(&descriptor->version);
    const struct edit_log *log = version & 1 ? editor_log(self, descriptor) : NULL;
    /* Asked before the copy: a commit that comes during it leaves us a mixture, which only undoing can mend.
     */
    bool must_undo = log && !is_committed(log);

    memcpy(copy, bufmgr_page(self, buffer), self->page_bytes);
    AO_nop_read();
    if (must_undo) {
        for (struct cursor cursor = cursor_at_top(log); cursor_step(&cursor);)
            if (has_old_bytes(&cursor.record) && cursor.record.target == buffer &&
                (uint64_t) cursor.record.offset + cursor.record.length <= self->page_bytes)
                memcpy(copy + cursor.record.offset, cursor.payload, cursor.record.length);
        AO_nop_read();
    }
    if (word_load(&descriptor->version) != version)
        return COPY_SPOILED;
    return version & 1 ? COPY_PAST_AN_EDIT : COPY_OF_SETTLED_PAGE;
}

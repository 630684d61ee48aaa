/* commit.c - ends a backend's open edits. Each step can be taken again by whoever finds the backend dead. */
#include "bufmgr/commit.h"

#include "bufmgr/pin.h"
#include "bufmgr/redo.h"

#include <string.h>

/* The size moves before any page is settled, so whoever sees a page's new bytes finds them inside the file.
 */
static void
settle_end(struct bufmgr *self, buffer_id end, bool committed)
{
    AO_t *pending = &bufmgr_descriptor(self, end)->edits;

    if (committed)
        word_raise(&self->storage->files[bufmgr_file_of(self, end)].bytes, word_load(pending));
    word_store(pending, 0);
}

/* Whoever waits for this is woken as the end's pin goes. */
static inline void
settle_unlocked_growth(struct bufmgr *self, struct edit_log *log, bool committed)
{
    AO_t growing = AO_load(&log->growing);

    if (likely(!growing))
        return;
    if (committed)
        word_raise(&self->storage->files[growing - 1].bytes, AO_load(&log->growing_to));
    word_store(&log->growing, 0);
}

static void
settle_fresh_page(struct bufmgr *self, buffer_id buffer, bool committed)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    /* Not if this was done before a death: the buffer may have been read into since. */
    if (!(word_load(&descriptor->state) & BUFFER_ZEROING))
        return;
    if (committed) {
        version_settle(descriptor);
    } else {
        word_add(&descriptor->version, 2); /* it stays odd, but the editor's own views must end */
        memset(bufmgr_page(self, buffer), 0, self->page_bytes); /* for its handles, should no read succeed */
        word_store(&descriptor->stamp, 0);
    }
    state_change(descriptor, committed ? BUFFER_VALID : 0, BUFFER_ZEROING | (committed ? 0 : BUFFER_DIRTY));
}

/* The version moves before the old bytes are given up (E1). Only the flags of `edits` matter. */
static ALWAYS_INLINE void
settle_page(struct bufmgr *self, buffer_id buffer, AO_t edits, bool committed)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    if (!committed && (edits & EDITS_ZEROED))
        word_set(&descriptor->lock.word, LOCK_NOTE);
    if (unlikely(edits & EDITS_FRESH))
        settle_fresh_page(self, buffer, committed);
    else
        version_settle(descriptor);
    word_store(&descriptor->edits, 0);
    if (!committed)
        barrier_full(); /* a commit's swap stands in for this: see is_being_settled() in content.c */
    wake_flagged(self->member, &descriptor->lock.word, LOCK_WATCHERS, wait_key_of(WAIT_EDIT, buffer));
}

static ALWAYS_INLINE void
settle_own(struct bufmgr *self, bool committed)
{
    const struct buffer_list *edited = &self->edited;

    settle_unlocked_growth(self, self->log, committed);
    for (uint32_t i = 0; unlikely(self->grown_files > 0) && i < edited->count; i++) {
        if (bufmgr_is_end(self, edited->buffers[i])) {
            settle_end(self, edited->buffers[i], committed);
            self->grown_files--;
        }
    }
    for (uint32_t i = 0; i < edited->count; i++) {
        buffer_id buffer = edited->buffers[i];
        AO_t edits = AO_load(&bufmgr_descriptor(self, buffer)->edits);

        if (unlikely(bufmgr_is_end(self, buffer)))
            continue;
        if (!committed)
            edit_log_undo_on(self, self->log, edits, bufmgr_page(self, buffer));
        settle_page(self, buffer, edits, committed);
        if (unlikely(edits & EDITS_IN_SHADOW)) {
            pin_release(self, (buffer_id) edits);
            evict_note_spare(self, (buffer_id) edits);
        }
    }
    self->edited.count = 0;
    self->has_logged_edits = false;
    word_store(&self->log->top, 0);
}

void
commit_roll_back(struct bufmgr *self)
{
    member_count(self->member, COUNT_ROLLBACKS, self->edited.count > 0);
    settle_own(self, false);
}

/* The swap can also fail because the WAL writer has sealed an epoch, which is nothing to this commit. */
static inline int
commit_unlogged(struct bufmgr *self)
{
    for (AO_t word; likely(!((word = AO_load(self->commits)) & COMMIT_FROZEN));)
        if (likely(word_swap_if(self->commits, word, commit_next(word, 0))))
            return 0;
    return member_fail_closed(self->member);
}

static NEVER_INLINE int
commit_any_edits(struct bufmgr *self)
{
    if (edit_log_is_empty(self->log))
        return 0;

    int status = unlikely(!lifeline_held(self->gate)) ? member_fail_closed(self->member)
                 : self->has_logged_edits             ? redo_commit(self)
                                                      : commit_unlogged(self);

    if (unlikely(status < 0)) {
        commit_roll_back(self);
        return status;
    }
    settle_own(self, true);
    member_count(self->member, COUNT_COMMITS, 1);
    return 0;
}

/* The commonest commit is of one unlogged page, which was cached and has no shadow, with no growth. */
int
commit_edits(struct bufmgr *self)
{
    struct edit_log *log = self->log;

    if (self->edited.count != 1 || self->has_logged_edits || self->grown_files || AO_load(&log->growing))
        return commit_any_edits(self);

    buffer_id buffer = self->edited.buffers[0];
    AO_t word = AO_load(self->commits);

    if (unlikely(AO_load(&bufmgr_descriptor(self, buffer)->edits) & (EDITS_FRESH | EDITS_IN_SHADOW)) ||
        unlikely(word & COMMIT_FROZEN) || unlikely(!lifeline_held(self->gate)) ||
        unlikely(!word_swap_if(self->commits, word, commit_next(word, 0))))
        return commit_any_edits(self);
    settle_page(self, buffer, 0, true);
    self->edited.count = 0;
    word_store(&log->top, 0);
    member_count(self->member, COUNT_COMMITS, 1);
    return 0;
}

/*
 * The next descriptor from `first` on that has open edits of the slot's. The owner is read last. If the slot
 * was only waiting for readers, one of them can take the word from it and open an edit while we look.
 */
static buffer_id
next_edited(const struct bufmgr *self, uint32_t slot, buffer_id first)
{
    buffer_id buffer = first;

    for (; (buffer = footprint_next_pin(self, slot, buffer)) != NO_BUFFER; buffer++)
        if (word_load(&bufmgr_descriptor(self, buffer)->edits) &&
            lwlock_owner(&bufmgr_descriptor(self, buffer)->lock) == slot + 1)
            break;
    return buffer;
}

/* The owner may have stopped before any step of an edit, or of a rollback. Returns how many edits there were.
 */
static uint32_t
undo_for_dead(struct bufmgr *self, const struct edit_log *log, buffer_id buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    AO_t edits = word_load(&descriptor->edits);

    if (edits & EDITS_FRESH)
        return 1;
    version_unsettle(descriptor);
    edit_mark_dirty(self, buffer);
    edit_log_undo_on(self, log, edits, bufmgr_page(self, buffer));
    return edits & EDITS_IN_SHADOW ? 1 : edit_record_at(log, (uint32_t) edits)->count;
}

/* Its shadows go afterwards, with the rest of its pins. */
uint32_t
commit_reclaim(struct bufmgr *self, uint32_t slot)
{
    struct edit_log *log = edit_log_of(self, slot);
    bool committed = edit_log_is_committed(self, log);
    uint32_t undone = 0;

    if (edit_log_is_empty(log))
        return 0;
    settle_unlocked_growth(self, log, committed);
    for (buffer_id end = bufmgr_end_of(self, 0); (end = next_edited(self, slot, end)) != NO_BUFFER; end++)
        settle_end(self, end, committed);
    for (buffer_id buffer = 0; (buffer = next_edited(self, slot, buffer)) != NO_BUFFER; buffer++) {
        undone += committed ? 0 : undo_for_dead(self, log, buffer);
        settle_page(self, buffer, word_load(&bufmgr_descriptor(self, buffer)->edits), committed);
    }
    word_store(&log->top, 0);
    return undone;
}

void
commit_freeze_all(struct bufmgr *self)
{
    for (uint32_t slot = 0; slot < self->member->max_backends; slot++)
        word_set(&self->wal->slots[slot].commits, COMMIT_FROZEN);
}

/*
 * edit_log.h - a backend's open edits, in shared memory, so that others can see past them or undo them.
 *
 * An edit publishes the old bytes, makes the page's version odd, marks it dirty, and only then changes it.
 * Commit is one compare-and-swap on `commits`. After it the pages are settled and the log is emptied. So the
 * log is empty, or open, or committed but not settled, and whoever finds its owner dead goes on from there.
 *
 * E1: while a page's version stays the same odd number, its records in the log are not overwritten.
 */
#ifndef BUFMGR_EDIT_LOG_H
#define BUFMGR_EDIT_LOG_H

#include "bufmgr/bufmgr.h"

/* Notes in a page's lock word. */
enum {
    NOTE_SPOILED = LOCK_FIRST_NOTE,
    NOTE_COVERED = LOCK_SECOND_NOTE, /* an open edit is of the whole page, so later ones need no record */
};

struct edit_log {
    /* Goes up by 2 at each commit. The lowest bit is set when the pool closes, and makes commits fail. */
    alignas(CACHE_LINE) AO_t commits;
    /* The low half of `commits` when the records were written, above their length in bytes; or 0. */
    AO_t top;
    /* Each is its payload and then a trailer, so that they can be read from the last to the first. */
    alignas(16) char records[];
};

void edit_log_layout(struct bufmgr *self, struct layout *layout);

static inline size_t
edit_log_stride(const struct bufmgr *self)
{
    return round_up(sizeof(struct edit_log) + self->edit_log_bytes, CACHE_LINE);
}

static inline struct edit_log *
edit_log_of(const struct bufmgr *self, uint32_t slot)
{
    return (struct edit_log *) (self->edit_logs + slot * edit_log_stride(self));
}

static inline bool
edit_log_is_empty(const struct edit_log *log)
{
    return word_load(&log->top) == 0;
}

/* These need the page's exclusive lock. */

int edit_begin(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length);
/* An edit of the whole page that does not need its contents. 1 if the page must be waited for first. */
int edit_begin_whole(struct bufmgr *self, buffer_id buffer, bool spoil_on_rollback);
/* The commit will also raise the file's size to `bytes`. Comes after the edits. */
void edit_grow_file(struct bufmgr *self, file_id file, uint64_t bytes);

int edit_commit(struct bufmgr *self);
void edit_rollback(struct bufmgr *self);

/* Was it pinned with PP_ZERO, and then rolled back? */
static inline bool
edit_is_spoiled(const struct descriptor *descriptor)
{
    return word_load(&descriptor->lock.word) & NOTE_SPOILED;
}

static inline bool
edit_is_open(const struct bufmgr *self, const struct descriptor *descriptor)
{
    return !edit_log_is_empty(self->log) && !edit_is_spoiled(descriptor) &&
           (word_load(&descriptor->version) & 1);
}

/* Returns how many edits it undid. */
uint32_t edit_log_reclaim(struct bufmgr *self, uint32_t slot);
/* After this no commit succeeds, and each that has succeeded shows in the dirty maps and the files' sizes. */
void edit_log_freeze_all(struct bufmgr *self);

/* For a worker that is writing the buffer. */

/* False for a PP_ZERO page that has no committed contents. */
bool edit_log_has_contents(const struct bufmgr *self, buffer_id buffer);

enum copy_outcome {
    COPY_SPOILED,
    COPY_OF_SETTLED_PAGE,
    COPY_PAST_AN_EDIT
};

/* One try at copying the page's committed contents, without its lock. */
enum copy_outcome edit_log_copy_committed(const struct bufmgr *self, buffer_id buffer, char *copy);

#endif

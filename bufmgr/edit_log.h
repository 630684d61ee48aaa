/*
 * edit_log.h - a backend's open edits, in shared memory, so that others can see past them or undo them.
 *
 * An edit publishes the old bytes, makes the page's version odd, marks it dirty, and only then changes it.
 * Commit is one compare-and-swap on the slot's commit word. After it the pages are settled and the log is
 * emptied. So the log is empty, or open, or committed but not settled, and whoever finds its owner dead goes
 * on from there.
 *
 * A page's `edits` word leads to its old bytes. They are in a chain of records in the backend's log, or else
 * in a shadow: a buffer that a transaction borrows when its log is full, to hold a copy of the whole page.
 * The `edits` word of a file's end is simply the size that the commit will give it.
 *
 * E1: while a page's version stays the same odd number, none of its old bytes are overwritten.
 */
#ifndef BUFMGR_EDIT_LOG_H
#define BUFMGR_EDIT_LOG_H

#include "bufmgr/bufmgr.h"

struct edit_log {
    /* 0, or EDIT_LOG_OPEN and the length of the records, below the count of commits at the first edit. */
    alignas(CACHE_LINE) AO_t top;
    /* A growth that is made without the lock of the file's end (file_end.h): that file + 1, or 0; and its
     * size. */
    AO_t growing, growing_to;
    alignas(16) char records[];
};

#define EDIT_LOG_OPEN ((AO_t) 1 << 31)

/* The upper half of a page's `edits`. With neither of the first two, the lower is its newest record's offset.
 */
#define EDITS_IN_SHADOW ((AO_t) 1 << 32) /* the lower half is that buffer */
#define EDITS_FRESH ((AO_t) 1 << 33)     /* it was not cached, and so has no old bytes */
#define EDITS_OPEN ((AO_t) 1 << 34)
#define EDITS_WHOLE ((AO_t) 1 << 35)  /* further edits need no record */
#define EDITS_ZEROED ((AO_t) 1 << 36) /* by PP_ZERO, so a rollback spoils it */

/* Followed by the old bytes from `first` to `last`, padded to 8. */
struct edit_record {
    uint32_t previous; /* an offset, if `count` is above 1 */
    uint32_t count;    /* of the page's records up to this one */
    uint16_t first, last;
    uint16_t lowest, highest; /* of all those records */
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

static inline const struct edit_record *
edit_record_at(const struct edit_log *log, uint32_t offset)
{
    return (const struct edit_record *) (log->records + offset);
}

static inline const struct edit_record *
edit_record_before(const struct edit_log *log, const struct edit_record *record)
{
    return record->count > 1 ? edit_record_at(log, record->previous) : NULL;
}

static inline uint32_t
edit_log_used(AO_t top)
{
    return (uint32_t) (top & (EDIT_LOG_OPEN - 1));
}

static inline uint32_t
edit_record_bytes(uint32_t length)
{
    return (uint32_t) (sizeof(struct edit_record) + round_up(length, sizeof(uint64_t)));
}

static inline bool
edit_log_has_room(const struct bufmgr *self, uint32_t length)
{
    return edit_log_used(AO_load(&self->log->top)) + edit_record_bytes(length) <= self->edit_log_bytes;
}

static inline bool
edit_log_is_empty(const struct edit_log *log)
{
    return word_load(&log->top) == 0;
}

/* These need the exclusive lock of the page, or of the file's end. */

int edit_begin_slowly(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length);
/* Once edit_is_first_and_fits() has said so. It gives 0. */
int edit_begin_first(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length);
/* An edit of the whole page that does not need its contents. 1 if the page must be waited for first. */
int edit_begin_whole(struct bufmgr *self, buffer_id buffer, bool spoil_on_rollback);
/* The commit will also raise the file's size to `bytes`. */
int edit_grow_file(struct bufmgr *self, file_id file, uint64_t bytes);

/* After the page's version has been made odd. */
void edit_mark_dirty(const struct bufmgr *self, buffer_id buffer);

/* Was it pinned with PP_ZERO, and then rolled back? */
static inline bool
edit_is_spoiled(const struct descriptor *descriptor)
{
    return word_load(&descriptor->lock.word) & LOCK_NOTE;
}

static inline bool
edit_is_open(const struct descriptor *descriptor)
{
    return AO_load(&descriptor->edits);
}

static inline bool
edit_is_first_and_fits(const struct bufmgr *self, buffer_id buffer, uint32_t length)
{
    return likely(!edit_is_open(bufmgr_descriptor(self, buffer))) && likely(length > 0) &&
           likely(edit_log_has_room(self, length)) && likely(self->edited.count < self->edited.capacity);
}

static inline int
edit_begin(struct bufmgr *self, buffer_id buffer, uint32_t offset, uint32_t length)
{
    return edit_is_first_and_fits(self, buffer, length) ? edit_begin_first(self, buffer, offset, length)
                                                        : edit_begin_slowly(self, buffer, offset, length);
}

/* For anyone. The owner of the log may be changing it meanwhile, so check the page's version afterwards. */

/* Is the log's commit made, but not yet settled? */
bool edit_log_is_committed(const struct bufmgr *self, const struct edit_log *log);
/* Puts a page's old bytes back, on the page itself or on a copy. */
void edit_log_undo_on(const struct bufmgr *self, const struct edit_log *log, AO_t edits, char *page);

/* The file's size, with a growth that is committed but that a stopped or dead backend has not settled. */
uint64_t edit_log_committed_size(const struct bufmgr *self, file_id file);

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

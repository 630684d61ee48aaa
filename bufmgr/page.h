/* page.h - a backend's work on whole pages, out of pins, locks and edits. `flags` are the public ones. */
#ifndef BUFMGR_PAGE_H
#define BUFMGR_PAGE_H

#include "bufmgr/content.h"
#include "bufmgr/read.h"
#include "bufmgr/transaction.h"

enum {
    LOCK_MODES = PP_SHARED | PP_EXCLUSIVE | PP_CLEANUP
};

int page_acquire_slowly(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                        buffer_id *buffer);

/* Pins a page with its contents, and locks it as `flags` ask. */
static ALWAYS_INLINE int
page_acquire(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags, buffer_id *buffer)
{
    struct bufmgr *self = file->bufmgr;

    *buffer = pin_cached(self, file, block, flags & PP_SHARED, MAX_USAGE);
    if (unlikely(*buffer == NO_BUFFER))
        return page_acquire_slowly(file, block, flags, pin_flags, buffer);

    int status = flags & (PP_EXCLUSIVE | PP_CLEANUP) ? content_lock(self, *buffer, flags) : 0;

    if (unlikely(status < 0))
        pin_release(self, *buffer);
    return status;
}

/* Gives up a pin and the lock that was taken through it: in one write, if that is shared and they are the
 * last. */
static ALWAYS_INLINE void
page_release(struct bufmgr *self, buffer_id buffer, unsigned mode)
{
    if (mode == PP_SHARED && likely(!repeats_find(&self->repeats, buffer))) {
        footprint_unpin(self, buffer, HOLDS_BOTH);
        return;
    }
    content_unlock(self, buffer, mode);
    pin_release(self, buffer);
}

/* page_acquire() with a lock, which a transaction keeps. */
int page_acquire_and_keep(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                          buffer_id *buffer);
/* Pins and locks a page without reading it, and opens an edit of all of it. A transaction keeps it. */
int page_acquire_blank(struct pp_file *file, pp_block block, unsigned flags, unsigned pin_flags,
                       buffer_id *buffer);

/* Does all of the page lie inside the file, and inside the limit on its length? */
static inline bool
page_is_inside(const struct pp_file *file, pp_block block)
{
    uint64_t end = (block + 1) << file->bufmgr->page_shift;

    return likely(end <= word_load(&file->entry->bytes)) && likely(end <= word_load(&file->entry->limit));
}

/* -EFBIG unless a change that ends at `end` can be written, with all that the file has of that page. */
int page_check_limit(const struct pp_file *file, uint64_t end);

/* Finds the page, and a version under which its bytes are whole. */
int page_peek_slowly(struct pp_file *file, pp_block block, buffer_id *buffer, AO_t *version);

#endif

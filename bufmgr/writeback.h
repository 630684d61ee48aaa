/* writeback.h - writes sets of dirty pages: sorted, merged, and many at a time. Workers only. */
#ifndef BUFMGR_WRITEBACK_H
#define BUFMGR_WRITEBACK_H

#include "bufmgr/dirty_map.h"

void writeback_sort(struct dirty_page *pages, size_t count);

/*
 * On success, what was committed to these sorted pages before the call has reached the kernel. After a
 * failure it goes on with the other pages, and returns the first error. A page that was not written stays
 * dirty.
 */
int writeback_pages(struct bufmgr *self, const struct dirty_page *pages, size_t count);
/* For making room: passes over pages that could be written only after a sync, as S4 may demand. */
int writeback_ready_pages(struct bufmgr *self, const struct dirty_page *pages, size_t count);

/* Gives the file its full length on disk, and lists its dirty pages, sorted. The caller frees *pages. */
int writeback_plan(struct bufmgr *self, file_id file, struct dirty_page **pages, size_t *count);
int writeback_file(struct bufmgr *self, file_id file);

/* Under the file's claim: gives it its length on disk, up to `most_bytes`. */
int writeback_grow_claimed(struct bufmgr *self, file_id file, uint64_t most_bytes);
/* Likewise, and writes the page. It stays dirty if it was changed, or its file grew, meanwhile. */
int writeback_page_claimed(struct bufmgr *self, const struct dirty_page *page);

/* Would writeback_file() do anything? Backends may ask too. */
bool writeback_is_owed(const struct bufmgr *self, file_id file);

#endif

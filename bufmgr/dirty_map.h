/*
 * dirty_map.h - where each file's dirty pages are, so that flushing one need not search the pool.
 *
 * A file has a bit for each group of 64 buffers. D1: a dirty page's bit is set, once its edit may be
 * committed.
 *
 * An editor whose bit is set already writes nothing, unless the word is *watched*. Then it ends the watch,
 * and counts that in the word. So anyone may watch a word, search its groups, and clear the bits of the clean
 * ones, by a compare-and-swap that fails if a page has become dirty meanwhile.
 */
#ifndef BUFMGR_DIRTY_MAP_H
#define BUFMGR_DIRTY_MAP_H

#include "bufmgr/bufmgr.h"

struct dirty_page {
    page_tag tag;
    buffer_id buffer;
};

void dirty_map_layout(struct bufmgr *self, struct layout *layout);
/* After the full barrier that set BUFFER_DIRTY. */
void dirty_map_mark(const struct bufmgr *self, buffer_id buffer);
bool dirty_map_is_marked(const struct bufmgr *self, file_id file, buffer_id buffer);

bool dirty_map_any(const struct bufmgr *self, file_id file);
/* The caller frees *pages. */
int dirty_map_collect(const struct bufmgr *self, file_id file, struct dirty_page **pages, size_t *count);

#endif

/* overlay.h - the writes of a run of log records, by page. It points into the records, which must stay. */
#ifndef REMOTE_OVERLAY_H
#define REMOTE_OVERLAY_H

#include "remote/format.h"

/* A page that is written; or with OVERLAY_FILE, a file that is changed in any way. */
struct overlay_key {
    uint64_t file, block;
};

#define OVERLAY_FILE UINT64_MAX

struct overlay_cell {
    struct overlay_key key; /* its file is 0 in an empty cell */
    uint32_t first, last; /* links, or 0. A page's writes; or a file's last BUCKET_FILE, and its last cut. */
};

/* All zero but for `page_bytes` is an empty one. */
struct overlay {
    uint32_t page_bytes;
    struct overlay_cell *cells;
    size_t cell_count, cells_used;
    struct overlay_link *links;
    uint32_t link_count, link_capacity;
};

void overlay_clear(struct overlay *self);
int overlay_add(struct overlay *self, const struct bucket_entry *entry);

bool overlay_changes(const struct overlay *self, uint64_t file);
/* Has a BUCKET_FILE given it new contents? */
bool overlay_replaces(const struct overlay *self, uint64_t file);
/* The least size that it has been cut to, or UINT64_MAX. 0 if it is replaced. */
uint64_t overlay_least_bytes(const struct overlay *self, uint64_t file);
/* Does the page owe nothing to the file's image? */
bool overlay_covers(const struct overlay *self, struct overlay_key page);

/* Takes the page as it was before the records, and zeroes it from byte `cut` of the file on before it begins.
 */
void overlay_apply(const struct overlay *self, struct overlay_key page, uint64_t cut, bool has_checksum,
                   char *bytes);

#endif

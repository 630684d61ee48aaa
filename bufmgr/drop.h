/*
 * drop.h - takes a file's pages out of the pool. Workers only, under a claim on the file that holds back
 * pins. The cost is that of the file's blocks or of the pool's, whichever is less.
 */
#ifndef BUFMGR_DROP_H
#define BUFMGR_DROP_H

#include "bufmgr/bufmgr.h"

/*
 * Sees that no page with bytes at or past `from` is pinned or has I/O. -EBUSY if one stays pinned; -EAGAIN
 * if I/O, a header lock or a call that only passes through lasts long, as a stopped backend's may.
 */
int drop_prepare(struct bufmgr *self, struct call *call, file_id file, uint64_t from);
/* The same for the file's end alone, which that includes. */
int drop_prepare_end(struct bufmgr *self, struct call *call, file_id file);

/* Forgets everything from that byte on, dirty or not. The page that it falls in keeps its first part. */
void drop_from(struct bufmgr *self, file_id file, uint64_t from);
void drop_clean_pages(struct bufmgr *self, file_id file);

/* Needs no claim. Pages that were preloaded, and that nobody has pinned since, are no loss. */
bool drop_would_lose_pages(const struct bufmgr *self, file_id file);

#endif

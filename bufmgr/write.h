/*
 * write.h - one write of a run of neighbouring pages. Workers only.
 *
 * It writes a copy of the committed contents and takes no lock, so no editor waits for the disk, and no
 * write for an editor. W1: a buffer has at most one write in flight, and is clean afterwards only if it has
 * not changed since the copy.
 */
#ifndef BUFMGR_WRITE_H
#define BUFMGR_WRITE_H

#include "bufmgr/dirty_map.h"

int write_join(struct bufmgr *self);

/* The row of OP_WRITE. */
int write_prepare(void *context, uint32_t index, bool lasting, struct transfer *transfer);
void write_complete(void *context, uint32_t index, int result);

/*
 * Marks as many of the pages as can go in one write, from the first on, as the staged handle's. Returns their
 * number. If that is 0 the caller abandons the handle, and *blocker is what to wait for, or 0 if the first
 * page needs no write.
 */
uint32_t write_claim_run(struct bufmgr *self, aio_ref ref, const struct dirty_page *pages, size_t count,
                         aio_ref *blocker);

#endif

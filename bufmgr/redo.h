/*
 * redo.h - logged commits: the new bytes go into the backend's ring, and the commit's one swap publishes
 * them.
 *
 * Only what changed is logged, but for one case. Recovery gives each PP_CHECKSUM page that it touches a fresh
 * checksum, which would hide damage elsewhere in it. So such a page is logged whole at its first change after
 * a checkpoint.
 */
#ifndef BUFMGR_REDO_H
#define BUFMGR_REDO_H

#include "bufmgr/open_file.h"

int redo_prepare_slowly(struct pp_file *file, buffer_id buffer);

/* Comes before each edit of a page, or growth of an end, under its exclusive lock. */
static inline int
redo_prepare(struct pp_file *file, buffer_id buffer)
{
    return likely(!(file->flags & PP_LOGGED)) ? 0 : redo_prepare_slowly(file, buffer);
}

/* Makes the swap. The caller then settles the edits, or after an error rolls them back. */
int redo_commit(struct bufmgr *self);

#endif

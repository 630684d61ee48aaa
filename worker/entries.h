/* entries.h - the file worker's steps for emptying entries of the file table. -EAGAIN is as in aio/execute.h.
 */
#ifndef WORKER_ENTRIES_H
#define WORKER_ENTRIES_H

#include "bufmgr/bufmgr.h"

/* Claims a file that nobody has open, and waits for its I/O. -EBUSY if somebody has. */
int entry_seize(struct bufmgr *self, struct call *call, file_id file);
/* Empties a seized entry, and drops its pages, dirty ones too. */
void entry_discard(struct bufmgr *self, file_id file);

bool entry_needs_sync(const struct bufmgr *self, file_id file);
/* Has the caller sync the file and call again. */
int entry_ask_for_sync(struct call *call, file_id file);
/* Empties the entry of a file that lives on, so nothing of it may be lost. */
int entry_retire(struct bufmgr *self, struct call *call, file_id file);
/* Such a call takes only what is free: the functions below retire no entry for it. */
bool entry_is_for_warmer(const struct bufmgr *self, const struct call *call);
/* Retires an entry that is in the way of using its file in another format. -EINVAL if it is open or cached.
 */
int entry_make_way(struct bufmgr *self, struct call *call, file_id file);

/* Sees that the pool does not also know `path` as a segment of another file, or its segments as files. */
int entry_check_overlap(struct bufmgr *self, struct call *call, const char *path, bool segmented);

/* Claims a free entry, retiring one that was opened long ago if need be. */
int entry_find_room(struct bufmgr *self, struct call *call, file_id *file);
/* After write_lock_take() has given -EMFILE: retires a locked file and gives -EAGAIN, or else that error. */
int entry_give_up_a_lock(struct bufmgr *self, struct call *call);

#endif

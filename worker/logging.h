/*
 * logging.h - takes files into the write-ahead log and out of it, and logs what workers do to them.
 *
 * A logged file is one that the catalog lists. It is bound, to the number of its entry in the file table,
 * from its first change until it leaves that table, or is evicted, or stops being logged. At both ends it is
 * synced, so recovery needs only the records in between, and never replays one over a later change that was
 * not logged.
 *
 * A truncate, rename or unlink logs its intent and waits for that, so all earlier commits are durable before
 * it shows on disk. It waits for its outcome too, before it gives up its claims.
 *
 * Shared memory changes only after the record that says so. A checkpoint can then copy it without a lock:
 * what it reads half changed, a record after its redo epoch puts right. It waits for calls that began before
 * that.
 *
 * Backends are the exception: they are told before a WAL_UNBIND, since recovery would pass over a commit that
 * came after it. If its worker dies and the call then fails, the file stays FILE_UNBINDING. It counts as
 * bound, but before the next record that names it, it is bound afresh or its unbinding is finished.
 *
 * All of this is under the file's claim, and can be run again after a death.
 */
#ifndef WORKER_LOGGING_H
#define WORKER_LOGGING_H

#include "bufmgr/bufmgr.h"

static inline bool
logging_is_bound(const struct bufmgr *self, file_id file)
{
    return word_load(&self->storage->files[file].binding) != FILE_UNBOUND;
}

/* Before a call's first record, while it can still answer -EAGAIN. Starts the log if need be. */
int logging_enter(struct bufmgr *self, struct call *call);

/* Does the catalog list what that path leads to? With `follow` it may be a symbolic link. */
bool logging_is_listed(const struct bufmgr *self, const char *path, bool follow);
/* Before a call changes the length of its file: if that is logged, enters and binds it. */
int logging_prepare(struct bufmgr *self, struct call *call);
/* The file is bound, and is synced or gone. After an error too it is no longer bound. */
int logging_unbind(struct bufmgr *self, file_id file);
/* `file` may be NO_FILE. */
int logging_finish_unbinding(struct bufmgr *self, struct call *call, file_id file);
/* Syncs it first, if it is bound. The call holds pins off, or the file has no writers. */
int logging_sync_and_unbind(struct bufmgr *self, struct call *call, file_id file);

/* These do nothing for a file that is not bound. */
int logging_note_growth(struct bufmgr *self, file_id file, uint64_t bytes);
int logging_note_truncate(struct bufmgr *self, file_id file, enum wal_stage stage, uint64_t bytes);

#endif

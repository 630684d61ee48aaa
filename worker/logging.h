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
 * While a WAL_BIND or WAL_UNBIND is being logged the file is FILE_IN_DOUBT. It stays so if the worker dies
 * and the call then fails. Workers take it for bound, and backends for unbound, as recovery would pass over a
 * commit that followed a WAL_UNBIND. Any other record that names it comes after a fresh WAL_UNBIND.
 *
 * All of this is under the claim of the file, or else of its name, and can be run again after a death.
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
/*
 * Before an open makes a logged file. That must not be there after a power cut unless the commits before it
 * are too. And it is listed first, so that it is logged even if its caller never gets as far as binding it.
 */
int logging_prepare_creation(struct bufmgr *self, struct call *call);
/* After that creation has failed. */
void logging_undo_creation(const struct bufmgr *self, const struct call *call);
/* If the name is listed and leads to nothing: lest another file inherit the entry. */
int logging_forget_free_name(const struct bufmgr *self, const char *path);
/* Before a call changes the length of its file: if that is logged, enters and binds it. */
int logging_prepare(struct bufmgr *self, struct call *call);
/* The file is bound, and is synced or gone. After an error too it is no longer bound. */
int logging_unbind(struct bufmgr *self, file_id file);
/* Unbinds it if it is in doubt. `file` may be NO_FILE. */
int logging_end_doubt(struct bufmgr *self, struct call *call, file_id file);
/* Syncs it first, if it is bound. The call holds pins off, or the file has no writers. */
int logging_sync_and_unbind(struct bufmgr *self, struct call *call, file_id file);

/* These do nothing for a file that is not bound. */
int logging_note_growth(struct bufmgr *self, file_id file, uint64_t bytes);
int logging_note_truncate(struct bufmgr *self, file_id file, enum wal_stage stage, uint64_t bytes);

#endif

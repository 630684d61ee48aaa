/*
 * sync.h - fsync, and never forgetting that one failed.
 *
 * The kernel reports a failed write-back once to each descriptor that was open at the time, and then
 * carries on as if the data were safe. So one worker at a time syncs a file, and records a failure before
 * the next may try. In case it dies between the kernel's report and that record, it leaves a
 * witness (witness.h), which whoever reclaims its slot asks before freeing the lock.
 */
#ifndef STORAGE_SYNC_H
#define STORAGE_SYNC_H

#include "storage/storage.h"

/* A worker has changed that segment. Comes before the change is called done. */
void sync_note_change(struct storage *self, file_id file, uint64_t segment);
void sync_note_name(struct storage *self, file_id file);
/* For an entry that is being given to another file. */
void sync_forget(struct storage *self, file_id file);

/* Has the kernel start writing these blocks to disk, so that the sync that follows has less to wait for. */
void sync_begin_early(struct storage *self, file_id file, pp_block first, pp_block last);

/* Has the pool changed it since its last sync, or has a sync of it failed? */
bool sync_is_owed(const struct storage *self, file_id file);
bool sync_has_failed(const struct storage *self, file_id file);

/* Syncs what the pool has changed. With `thorough`, also what it may have inherited unsynced. */
int sync_file(struct storage *self, file_id file, bool thorough);
/* Syncs each directory from the one that holds `path` up to the pool's. */
int sync_directories(struct storage *self, const char *path);
/* The error of the first fsync that failed since the pool started, or 0. */
int sync_check_pool(const struct storage *self);

/* The lock that a WAIT_SYNC_LOCK key with that id is for. */
struct lwlock *sync_lock_of(const struct storage *self, uint32_t id);
void sync_reclaim(struct storage *self, uint32_t slot);

#endif

/*
 * write_lock.h - keeps two pools from writing one file.
 *
 * A pool takes the file's flock exclusively when it first opens it for writing, and then shares it with
 * its own workers, who lock every descriptor that they write through. So it cannot be had while another pool
 * has the file, nor while the kernel is still doing a dead pool's writes.
 *
 * The lock has two keepers, the launcher and the file worker, so that the death of either leaves no gap. A
 * new file worker inherits the launcher's. A deputy hands its locks to the launcher, and the file worker
 * catches up when it is back.
 */
#ifndef STORAGE_WRITE_LOCK_H
#define STORAGE_WRITE_LOCK_H

#include "storage/storage.h"

/* For the launcher. It polls the socket, and serves it then and before it forks a worker. */
int write_locks_init(struct storage *self);
int write_locks_socket(const struct storage *self);
void write_locks_serve(struct storage *self);
/* After a worker's death: lets go of the locks of entries that it had retired. */
void write_locks_reclaim(struct storage *self);
/* For each of its workers. Only the file worker keeps the locks that it has inherited. */
void write_locks_join(struct storage *self);
/* For the launcher at its end, and for the backends that it forks. */
void write_locks_free(struct storage *self);

/* For the file worker: lets go of the locks that it should no longer have, and takes those that it lacks. */
void write_locks_catch_up(struct storage *self);
bool write_locks_are_behind(const struct storage *self);
/* Has the name by which a locked file was opened been deleted, rather than just moved? */
bool write_lock_file_is_deleted(const struct storage *self, file_id file);

/* For whoever has claimed the file's identity. */

/* -ENOLCK if the file is locked, which may pass. -EMFILE if there is nothing left to keep a lock with. */
int write_lock_take(struct storage *self, file_id file);
void write_lock_drop(struct storage *self, file_id file);

#endif

/*
 * write_lock.h - keeps two pools from writing one file.
 *
 * A pool takes the file's flock exclusively when it first opens it for writing, and then shares it with
 * its own workers, who lock every descriptor that they write through. So it cannot be had while another pool
 * has the file, nor while the kernel is still doing a dead pool's writes.
 *
 * The file worker holds the lock through a mapping, which keeps the open file without using a descriptor. The
 * launcher holds it too, so that the death of either leaves no gap, and a new file worker inherits it.
 */
#ifndef STORAGE_WRITE_LOCK_H
#define STORAGE_WRITE_LOCK_H

#include "storage/storage.h"

/* For the launcher. It polls the socket, and serves it then and before it forks a worker. */
int write_locks_init(struct storage *self);
int write_locks_socket(const struct storage *self);
void write_locks_serve(struct storage *self);
/* For the launcher at its end, and for each of its children but the file worker. */
void write_locks_free(struct storage *self);

/* For the file worker. */

/* Lets go of inherited locks that its predecessor was about to, and takes those that the launcher missed. */
void write_locks_tidy(struct storage *self);
/* Makes the entry writable. -ENOLCK if the file is locked, which may pass. */
int write_lock_take(struct storage *self, file_id file);
void write_lock_drop(struct storage *self, file_id file);
/* Has the name by which a locked file was opened been deleted, rather than just moved? */
bool write_lock_file_is_deleted(const struct storage *self, file_id file);

#endif

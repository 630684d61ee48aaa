/*
 * write_lock.h - keeps two pools from writing one file.
 *
 * A pool takes the file's flock exclusively when it first opens it for writing, and then shares it with
 * its own workers, who lock every descriptor that they write through. So it cannot be had while another pool
 * has the file, nor while the kernel is still doing a dead pool's writes.
 *
 * The file worker holds the lock through a mapping, which keeps the open file without using a descriptor.
 */
#ifndef STORAGE_WRITE_LOCK_H
#define STORAGE_WRITE_LOCK_H

#include "storage/storage.h"

/* Takes back the locks that a previous file worker held. */
int write_locks_init(struct storage *self);
/* Makes the entry writable. -ENOLCK if the file is locked, which may pass. */
int write_lock_take(struct storage *self, file_id file);
void write_lock_drop(struct storage *self, file_id file);
/* Has a file whose lock this process holds been deleted, rather than just moved? */
bool write_lock_file_is_deleted(const struct storage *self, file_id file);

#endif

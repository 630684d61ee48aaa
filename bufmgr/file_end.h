/*
 * file_end.h - the lock on a file's size.
 *
 * A transaction that grows the file keeps it exclusively, and one that has seen where the file ends keeps it
 * shared. Outside a transaction, writes that grow a file must not wait for each other, as one may be stopped.
 * So such a write shows its growth in its edit log, pins the end, and commits if it then finds the lock free.
 * A transaction takes the lock and then waits for those that it finds. If the lock is not free the write
 * takes it after all: as its last, so that it adds no deadlock to a program's own.
 *
 * An extend or a truncate is done by a worker, which takes no lock. It claims the file and then looks for
 * holders of the end, while a transaction locks the end and then looks for a claim.
 */
#ifndef BUFMGR_FILE_END_H
#define BUFMGR_FILE_END_H

#include "bufmgr/open_file.h"

enum {
    FILE_END_TRY_AGAIN = 1
};

/* Pins and locks it. page_release() undoes that. `flags` are a mode, and maybe PP_NOWAIT. */
int file_end_acquire(struct pp_file *file, unsigned flags);
/* In a transaction. */
int file_end_keep(struct pp_file *file, unsigned flags);
/*
 * Passes on the status of a pin or an edit. But -ERANGE tells a transaction where the file ends, so it has to
 * keep the end first. The file may grow before it has that, and the answer is then FILE_END_TRY_AGAIN.
 */
int file_end_confirm(struct pp_file *file, unsigned flags, int status);

/* Outside a transaction: commits the open edits, or rolls them back, and with them raises the size to
 * `bytes`. */
int file_end_grow_and_commit(struct pp_file *file, uint64_t bytes);
/* In one: keeps the end, and has the commit raise the size. */
int file_end_grow(struct pp_file *file, uint64_t bytes);

/* Does any backend hold it, or is one about to? */
bool file_end_is_locked(const struct bufmgr *self, file_id file);

/* Has a worker extend the file, once no other backend holds its end. */
int file_end_extend(struct pp_file *file, uint32_t count);
/* For that worker: -ETXTBSY, for the caller to wait, if a backend other than the caller holds it. */
int file_end_check_free(const struct bufmgr *self, const struct call *call);

#endif

/*
 * file_end.h - the lock on a file's size.
 *
 * A write that grows the file has it exclusively, and a transaction that has seen where the file ends keeps
 * it shared. Outside a transaction it is the last lock to be taken, so it adds no deadlock to a program's
 * own.
 *
 * An extend or a truncate is done by a worker, which takes no lock. It claims the file and then looks for
 * holders of the end, while a transaction locks the end and then looks for a claim.
 */
#ifndef BUFMGR_FILE_END_H
#define BUFMGR_FILE_END_H

#include "bufmgr/open_file.h"

/* Pins and locks it. page_release() undoes that. */
int file_end_acquire(struct pp_file *file, unsigned mode);
/* In a transaction. */
int file_end_keep(struct pp_file *file, unsigned mode);

/* Has a worker extend the file, once no other backend holds its end. */
int file_end_extend(struct pp_file *file, uint32_t count);
/* For that worker: -ETXTBSY, for the caller to wait, if a backend other than the caller holds it. */
int file_end_check_free(const struct bufmgr *self, const struct call *call);

#endif

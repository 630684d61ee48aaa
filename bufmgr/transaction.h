/*
 * transaction.h - keeps locks until a commit or a rollback: two-phase locking.
 *
 * A kept lock is one more pin with a lock of its own, in the same holder bits. So nothing in shared memory
 * knows of transactions, and a backend that dies in one is reclaimed like any other.
 */
#ifndef BUFMGR_TRANSACTION_H
#define BUFMGR_TRANSACTION_H

#include "bufmgr/open_file.h"

int transaction_begin(struct bufmgr *self);
/* These end the open edits, and any transaction. An error means that they were rolled back. */
int transaction_commit(struct bufmgr *self);
/* It fails only to read back a page that a handle still shows. All is undone even so. */
int transaction_roll_back(struct bufmgr *self);

/* After this, keeping that buffer cannot fail. */
int transaction_make_room(struct bufmgr *self, buffer_id buffer);
int transaction_keep_slowly(struct bufmgr *self, buffer_id buffer, unsigned mode);
/*
 * For the status of pinning a page that was to be kept. In a small pool, a full transaction and its shadows
 * can have every buffer. Then one page more is -E2BIG as it always is, and not -ENOBUFS, which invites a
 * retry.
 */
int transaction_explain_pin(const struct pp_file *file, pp_block block, int status);

/* Any transaction holds the buffer too from now on. The caller has locked it in that mode, or a stronger. */
static inline int
transaction_keep(struct bufmgr *self, buffer_id buffer, unsigned mode)
{
    return likely(!self->transaction.open) ? 0 : transaction_keep_slowly(self, buffer, mode);
}

/* The mode in which it keeps the buffer, or 0. */
static inline unsigned
transaction_kept(const struct bufmgr *self, buffer_id buffer)
{
    const struct repeat *repeat = repeats_find(&self->repeats, buffer);

    return repeat ? repeat->kept : 0;
}

bool transaction_keeps_any_of(const struct bufmgr *self, file_id file);

#endif

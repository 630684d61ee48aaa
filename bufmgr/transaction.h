/*
 * transaction.h - keeps locks until a commit or a rollback: two-phase locking.
 *
 * A kept lock is one more pin with a lock of its own, in the same holder bits. So nothing in shared memory
 * knows of transactions, and a backend that dies in one is reclaimed like any other.
 */
#ifndef BUFMGR_TRANSACTION_H
#define BUFMGR_TRANSACTION_H

#include "bufmgr/bufmgr.h"

int transaction_begin(struct bufmgr *self);
/* These end the transaction, if there is one, and the open edits. An error means that those were rolled back.
 */
int transaction_commit(struct bufmgr *self);
void transaction_roll_back(struct bufmgr *self);

/* After this, keeping that buffer cannot fail. */
int transaction_make_room(struct bufmgr *self, buffer_id buffer);
int transaction_keep_slowly(struct bufmgr *self, buffer_id buffer, unsigned mode);

/* If there is a transaction, it too holds the buffer from now on, which the caller has locked in that mode.
 */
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

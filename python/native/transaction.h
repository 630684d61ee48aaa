/* transaction.h - Transaction: a context manager, and the caller who alone may use the connection meanwhile.
 */
#ifndef PYTHON_TRANSACTION_H
#define PYTHON_TRANSACTION_H

#include "connection.h"

/* Leaves the open transaction, if there is one, to be rolled back. */
void transaction_abandon(struct connection *connection);

/* With the turn: the flags that lock a page, until the end of the transaction if one is open. */
static inline unsigned
transaction_lock_flags(const struct connection *connection, bool exclusive)
{
    return (exclusive ? PP_EXCLUSIVE : PP_SHARED) | (connection->owner ? PP_HOLD : 0);
}

#endif

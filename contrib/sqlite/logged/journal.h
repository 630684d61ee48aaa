/*
 * journal.h - NAME-wal, the logged file through which a commit goes if it is too large for one transaction of
 * the pool's. It is empty at all other times.
 *
 * It has the format of SQLite's own WAL. The log keeps the writes to both files in order, so whichever moment
 * a backup or a recovery gives, SQLite makes a whole database of them with no help from us.
 */
#ifndef CONTRIB_SQLITE_LOGGED_JOURNAL_H
#define CONTRIB_SQLITE_LOGGED_JOURNAL_H

#include "contrib/sqlite/logged/draft.h"

/* Both need SQLite's exclusive lock. The draft is committed once its last page is in the journal. */
int journal_write(const struct draft *draft);
/* Copies the journal's whole transactions to the database, and empties it. It may be cut off and run again.
 */
int journal_apply(struct store *store);

#endif

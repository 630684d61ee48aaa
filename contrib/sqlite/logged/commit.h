/* commit.h - makes a draft the committed database, whole or not at all. */
#ifndef CONTRIB_SQLITE_LOGGED_COMMIT_H
#define CONTRIB_SQLITE_LOGGED_COMMIT_H

#include "contrib/sqlite/logged/draft.h"

/*
 * Needs SQLite's exclusive lock, and leaves the draft empty. It does not wait for the log. After a failure
 * the journal may have the commit. Sets *amended if the header is not stored as SQLite has it in its cache.
 */
int commit_draft(struct draft *draft, bool *amended);

#endif

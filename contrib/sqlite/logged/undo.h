/*
 * undo.h - SQLite's rollback journal, for a logged database. Nothing is shared before a commit, so the
 * journal serves only ROLLBACK and savepoints. It is private, is never synced, and is never hot.
 */
#ifndef CONTRIB_SQLITE_LOGGED_UNDO_H
#define CONTRIB_SQLITE_LOGGED_UNDO_H

#include "contrib/sqlite/logged/spool.h"

/* Makes `file` an empty journal, whose bytes are in `spool` until it is closed. */
void undo_open(sqlite3_file *file, struct spool *spool);

#endif

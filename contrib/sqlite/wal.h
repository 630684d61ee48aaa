/* wal.h - the WAL index methods of a database, and its part in a checkpoint. */
#ifndef CONTRIB_SQLITE_WAL_H
#define CONTRIB_SQLITE_WAL_H

#include "contrib/sqlite/database.h"

int wal_index_map(sqlite3_file *file, int region, int region_bytes, int extend, void volatile **memory);
int wal_index_lock(sqlite3_file *file, int first, int count, int flags);
void wal_index_barrier(sqlite3_file *file);
int wal_index_unmap(sqlite3_file *file, int delete);

void wal_checkpoint_start(struct database *database);
int wal_checkpoint_done(struct database *database);

#endif

/* wal.h - the WAL index methods of a database, and the locks that keep checkpoints in step with the cache. */
#ifndef CONTRIB_SQLITE_WAL_H
#define CONTRIB_SQLITE_WAL_H

#include "contrib/sqlite/database.h"

int wal_index_map(sqlite3_file *file, int region, int region_bytes, int extend, void volatile **memory);
int wal_index_lock(sqlite3_file *file, int first, int count, int flags);
void wal_index_barrier(sqlite3_file *file);
int wal_index_unmap(sqlite3_file *file, int delete);

/* Keeps every checkpoint out until the second call. False, at once, if one may be running. */
bool wal_exclude_checkpoints(struct database *database);
void wal_admit_checkpoints(struct database *database);

#endif

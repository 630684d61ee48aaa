/* sqlite_common.h - what the programs that run SQLite share. Any failure ends the trial. */
#ifndef BENCH_CONTESTANTS_SQLITE_COMMON_H
#define BENCH_CONTESTANTS_SQLITE_COMMON_H

#include "bench/contestants/store_pool.h"

#include <sqlite3.h>

/* Enters the store's directory, so that no URI has a path to escape. */
struct trial *sql_trial(int argc, char **argv);
void sql_load_vfs(const struct trial *trial);

sqlite3 *sql_open(const char *uri);
void sql_close(sqlite3 *connection);
void sql_expect(sqlite3 *connection, int status, int wanted);
void sql_execute(sqlite3 *connection, const char *sql);
sqlite3_stmt *sql_prepare(sqlite3 *connection, const char *sql);

#endif

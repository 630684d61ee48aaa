/* support.h - connections and checks for the tests of the SQLite VFS. The database is app.db. */
#ifndef TESTS_CONTRIB_SQLITE_SUPPORT_H
#define TESTS_CONTRIB_SQLITE_SUPPORT_H

#include "tests/support/harness.h"

#include <sqlite3.h>

/* Loop tests over the journal modes. */
enum {
    ROLLBACK_JOURNAL,
    WAL,
    JOURNAL_MODES
};

/* 2000 rows in about 100 pages: many more than a connection's own cache holds. */
#define ROWS 2000

#define LOGGED_URI "file:app.db?vfs=pinpool&logged=1"

/* test_case(), with the extension loaded. */
TCase *sqlite_case(Suite *suite, const char *name);

/* Each has a tiny cache_size and synchronous=OFF, and waits for locks. */
sqlite3 *connect_uri(const char *uri);
sqlite3 *connect_pooled(void);
sqlite3 *connect_logged(void);
sqlite3 *connect_plain(void);
void disconnect(sqlite3 *connection);

/* The format is sqlite3_mprintf's. */
void execute(sqlite3 *connection, const char *format, ...);
int try_execute(sqlite3 *connection, const char *sql);
/* The first value of the first row. The text lasts until this thread's next query. */
const char *query_text(sqlite3 *connection, const char *sql);
long long query_integer(sqlite3 *connection, const char *sql);

/* Opens a connection with no busy handler, and gives the first primary result code that is not SQLITE_OK. */
int try_once(const char *uri, const char *sql);

/* The table item(id, version, payload), with ROWS rows of version 0. */
void create_items(sqlite3 *connection, int journal_mode);
/* The database is sound, and has ROWS rows, all of that version. */
void assert_items(sqlite3 *connection, int version);
/* The same through a plain connection of its own. */
void assert_items_on_disk(int version);

/* Reads all of `item`. Gives how many of its pages came from the file rather than the pool. */
int scan_items(sqlite3 *connection);
/* A second scan of `item` reads none of its pages from the file, or into the pool. */
void assert_served_by_pool(sqlite3 *connection);

/* From now on, calls `action` before each of SQLite's system calls that writes, cuts, deletes or locks a
 * file. */
void before_each_step(void (*action)(void));
/* The same, but only for writes to app.db. */
void before_database_write(void (*action)(void));
void die(void);
/* Reaps a child. True if SIGKILL ended it; otherwise it must have succeeded. */
bool child_was_killed(pid_t child);
/* The main database, as SQLite calls it. */
sqlite3_file *file_of(sqlite3 *connection);
long long file_bytes(const char *path);
/* Ends the pool as a crash would: its dirty pages are lost. */
void pool_crash(void);

#endif

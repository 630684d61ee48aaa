/* sqlite_common.c - see sqlite_common.h. */
#include "bench/contestants/sqlite_common.h"

#include <unistd.h>

struct trial *
sql_trial(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    FORMAT(trial->version, "SQLite %s", sqlite3_libversion());
    if (chdir(store_path(trial, "")) != 0)
        trial_fail("cannot enter %s", store_path(trial, ""));
    return trial;
}

void
sql_load_vfs(const struct trial *trial)
{
    sqlite3 *loader = sql_open(":memory:");
    char path[PATH_MAX];
    char *message = NULL;

    sqlite3_enable_load_extension(loader, true);
    if (sqlite3_load_extension(loader, FORMAT(path, "%s/pinpool_sqlite.so", trial->build_dir), NULL,
                               &message) != SQLITE_OK)
        trial_fail("SQLite: %s", message);
    sql_close(loader);
}

sqlite3 *
sql_open(const char *uri)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI;
    sqlite3 *connection;
    int status = sqlite3_open_v2(uri, &connection, flags, NULL);

    sql_expect(connection, status, SQLITE_OK);
    return connection;
}

void
sql_close(sqlite3 *connection)
{
    sql_expect(connection, sqlite3_close(connection), SQLITE_OK);
}

void
sql_expect(sqlite3 *connection, int status, int wanted)
{
    if (status != wanted)
        trial_fail("SQLite: %s", sqlite3_errmsg(connection));
}

void
sql_execute(sqlite3 *connection, const char *sql)
{
    sql_expect(connection, sqlite3_exec(connection, sql, NULL, NULL, NULL), SQLITE_OK);
}

sqlite3_stmt *
sql_prepare(sqlite3 *connection, const char *sql)
{
    sqlite3_stmt *statement;

    sql_expect(connection,
               sqlite3_prepare_v3(connection, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL),
               SQLITE_OK);
    return statement;
}

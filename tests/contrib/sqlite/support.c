/* support.c - see support.h. */
#include "tests/contrib/sqlite/support.h"

#include "proc/control.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void
load_extension(void)
{
    sqlite3 *connection;
    char *message = NULL;

    ck_assert_int_eq(sqlite3_open(":memory:", &connection), SQLITE_OK);
    sqlite3_enable_load_extension(connection, true);
    ck_assert_msg(sqlite3_load_extension(connection, build_path("pinpool_sqlite"), NULL, &message) ==
                      SQLITE_OK,
                  "%s", message);
    disconnect(connection);
}

TCase *
sqlite_case(Suite *suite, const char *name)
{
    TCase *tcase = test_case(suite, name);

    tcase_add_checked_fixture(tcase, load_extension, NULL);
    return tcase;
}

static int
wait_for_lock(void *arg, int attempts)
{
    (void) arg, (void) attempts;
    test_pause();
    return true;
}

sqlite3 *
connect_uri(const char *uri)
{
    sqlite3 *connection;
    int result =
        sqlite3_open_v2(uri, &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI, NULL);

    if (result != SQLITE_OK)
        ck_abort_msg("%s: %s", uri, sqlite3_errmsg(connection));
    sqlite3_busy_handler(connection, wait_for_lock, NULL);
    execute(connection, "PRAGMA cache_size=10; PRAGMA synchronous=OFF");
    return connection;
}

sqlite3 *
connect_pooled(void)
{
    return connect_uri("file:app.db?vfs=pinpool");
}

sqlite3 *
connect_plain(void)
{
    return connect_uri("file:app.db");
}

void
disconnect(sqlite3 *connection)
{
    if (sqlite3_close(connection) != SQLITE_OK)
        ck_abort_msg("cannot close: %s", sqlite3_errmsg(connection));
}

int
try_execute(sqlite3 *connection, const char *sql)
{
    return sqlite3_exec(connection, sql, NULL, NULL, NULL);
}

/* These report to check only on failure: a child may be killed, and would leave half a report. */
void
execute(sqlite3 *connection, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *sql = sqlite3_vmprintf(format, arguments);

    va_end(arguments);
    if (try_execute(connection, sql) != SQLITE_OK)
        ck_abort_msg("%s: %s (%d)", sql, sqlite3_errmsg(connection), sqlite3_extended_errcode(connection));
    sqlite3_free(sql);
}

const char *
query_text(sqlite3 *connection, const char *sql)
{
    static _Thread_local char text[512];
    sqlite3_stmt *statement;

    if (sqlite3_prepare_v2(connection, sql, -1, &statement, NULL) != SQLITE_OK ||
        sqlite3_step(statement) != SQLITE_ROW)
        ck_abort_msg("%s: %s (%d)", sql, sqlite3_errmsg(connection), sqlite3_extended_errcode(connection));
    sqlite3_snprintf(sizeof text, text, "%s", sqlite3_column_text(statement, 0));
    sqlite3_finalize(statement);
    return text;
}

long long
query_integer(sqlite3 *connection, const char *sql)
{
    return strtoll(query_text(connection, sql), NULL, 10);
}

void
create_items(sqlite3 *connection, int journal_mode)
{
    execute(connection,
            "PRAGMA journal_mode=%s;"
            "CREATE TABLE item(id INTEGER PRIMARY KEY, version, payload);"
            "WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n LIMIT %d)"
            "INSERT INTO item SELECT i, 0, randomblob(200) FROM n;"
            "PRAGMA wal_checkpoint",
            journal_mode == WAL ? "WAL" : "DELETE", ROWS);
}

void
assert_items(sqlite3 *connection, int version)
{
    char expected[64];

    (void) snprintf(expected, sizeof expected, "%d rows of version %d to %d", ROWS, version, version);
    ck_assert_str_eq(query_text(connection, "PRAGMA integrity_check"), "ok");
    ck_assert_str_eq(query_text(connection, "SELECT printf('%d rows of version %d to %d', count(*),"
                                            "min(version), max(version)) FROM item"),
                     expected);
}

void
assert_items_on_disk(int version)
{
    sqlite3 *plain = connect_plain();

    assert_items(plain, version);
    disconnect(plain);
}

static struct {
    const sqlite3_io_methods *real;
    sqlite3_io_methods methods;
    int operation;
    void (*action)(void);
} hook;

static int
hooked_control(sqlite3_file *file, int operation, void *arg)
{
    if (operation == hook.operation)
        hook.action();
    return hook.real->xFileControl(file, operation, arg);
}

void
before_file_control(sqlite3 *connection, int operation, void (*action)(void))
{
    sqlite3_file *file;

    ck_assert_int_eq(sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *) &file), 0);
    if (file->pMethods != &hook.methods)
        hook.real = file->pMethods;
    hook.methods = *hook.real;
    hook.methods.xFileControl = hooked_control;
    hook.operation = operation;
    hook.action = action;
    file->pMethods = &hook.methods;
}

long long
file_bytes(const char *path)
{
    struct stat status;

    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_size;
}

void
pool_crash(void)
{
    assert_ok(control_stop(test_dir(), true));
}

/* support.c - see support.h. */
#include "tests/contrib/sqlite/support.h"

#include "proc/control.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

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
connect_logged(void)
{
    return connect_uri(LOGGED_URI);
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

int
try_once(const char *uri, const char *sql)
{
    sqlite3 *connection;
    int result =
        sqlite3_open_v2(uri, &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI, NULL);

    if (result == SQLITE_OK)
        result = try_execute(connection, sql);
    disconnect(connection);
    return result;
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

/* ---- Standing between the unix VFS and the kernel ---- */

static void (*step_action)(void);
static void (*write_action)(void);
static int page_reads;

static bool
is_the_database(int fd)
{
    struct stat opened;
    struct stat named;

    return fstat(fd, &opened) == 0 && stat("app.db", &named) == 0 && opened.st_ino == named.st_ino;
}

static void
step(void)
{
    if (step_action)
        step_action();
}

/* The first page has the header, which SQLite reads before it can use the pool. */
static ssize_t
hooked_pread(int fd, void *to, size_t length, off_t offset)
{
    page_reads += offset >= 100 && is_the_database(fd);
    return pread(fd, to, length, offset);
}

static ssize_t
hooked_pwrite(int fd, const void *from, size_t length, off_t offset)
{
    step();
    if (write_action && is_the_database(fd))
        write_action();
    return pwrite(fd, from, length, offset);
}

static int
hooked_ftruncate(int fd, off_t bytes)
{
    step();
    return ftruncate(fd, bytes);
}

static int
hooked_unlink(const char *path)
{
    step();
    return unlink(path);
}

static int
hooked_fcntl(int fd, int command, ...)
{
    va_list arguments;

    va_start(arguments, command);

    void *argument = va_arg(arguments, void *);

    va_end(arguments);
    if (command == F_SETLK)
        step();
    return fcntl(fd, command, argument);
}

/* Which of the two names for pread and pwrite is in use depends on how SQLite was built. */
static void
hook_system_calls(void)
{
    static const struct {
        const char *name;
        sqlite3_syscall_ptr hook;
    } hooks[] = {
        {"pread", (sqlite3_syscall_ptr) hooked_pread},
        {"pread64", (sqlite3_syscall_ptr) hooked_pread},
        {"pwrite", (sqlite3_syscall_ptr) hooked_pwrite},
        {"pwrite64", (sqlite3_syscall_ptr) hooked_pwrite},
        {"ftruncate", (sqlite3_syscall_ptr) hooked_ftruncate},
        {"unlink", (sqlite3_syscall_ptr) hooked_unlink},
        {"fcntl", (sqlite3_syscall_ptr) hooked_fcntl},
    };
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");

    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++)
        vfs->xSetSystemCall(vfs, hooks[i].name, hooks[i].hook);
}

void
before_each_step(void (*action)(void))
{
    hook_system_calls();
    step_action = action;
}

void
before_database_write(void (*action)(void))
{
    hook_system_calls();
    write_action = action;
}

int
scan_items(sqlite3 *connection)
{
    hook_system_calls();
    page_reads = 0;
    execute(connection, "PRAGMA shrink_memory; SELECT sum(version) FROM item");
    return page_reads;
}

void
assert_served_by_pool(sqlite3 *connection)
{
    scan_items(connection);

    uint64_t blocks_read = pool_stat("blocks_read");

    ck_assert_int_eq(scan_items(connection), 0);
    ck_assert_uint_eq(pool_stat("blocks_read"), blocks_read);
}

/* ---- Processes and files ---- */

void
die(void)
{
    (void) raise(SIGKILL);
}

bool
child_was_killed(pid_t child)
{
    int status;

    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL), "a child failed");
    return status != 0;
}

sqlite3_file *
file_of(sqlite3 *connection)
{
    sqlite3_file *file;

    ck_assert_int_eq(sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *) &file), 0);
    return file;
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

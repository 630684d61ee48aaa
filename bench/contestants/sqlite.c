/* sqlite.c - SQLite's transfers: the same statements in its own WAL mode, and on pinpool's log. */
#include "bench/contestants/store_pool.h"

#include <sqlite3.h>
#include <string.h>
#include <unistd.h>

/* SQLite stores an integer in as few bytes as it can. Near this it takes 8, so a row keeps its size. */
#define STORED_ZERO (INT64_C(1) << 60)

enum statement {
    BEGIN,
    CREDIT,
    COMMIT,
    BALANCE,
    STATEMENTS
};

/* BEGIN IMMEDIATE waits for the write lock. A plain BEGIN could fail at the first write instead. */
static const char *const texts[STATEMENTS] = {"BEGIN IMMEDIATE",
                                              "UPDATE account SET balance = balance + ?2 WHERE id = ?1",
                                              "COMMIT", "SELECT balance FROM account WHERE id = ?1"};

enum {
    BUSY_TIMEOUT_MS = 5 * 60 * 1000
};

static sqlite3 *connection;
static sqlite3_stmt *statements[STATEMENTS];
static bool is_logged;

static void
expect(int status, int wanted)
{
    if (status != wanted)
        trial_fail("SQLite: %s", sqlite3_errmsg(connection));
}

static void
execute(const char *sql)
{
    expect(sqlite3_exec(connection, sql, NULL, NULL, NULL), SQLITE_OK);
}

static void
open_database(const struct trial *trial, unsigned index)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI;
    char sql[MESSAGE_BYTES];

    (void) index;
    expect(sqlite3_open_v2(is_logged ? "file:accounts.db?vfs=pinpool&logged=1" : "accounts.db", &connection,
                           flags, NULL),
           SQLITE_OK);
    sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS);
    execute(FORMAT(sql, "PRAGMA synchronous=%s; PRAGMA cache_size=-%u",
                   trial->job.durable ? "FULL" : "NORMAL", trial->job.pool_pages * (PAGE_BYTES / 1024)));
}

static void
close_database(void)
{
    for (int i = 0; i < STATEMENTS; i++) {
        sqlite3_finalize(statements[i]);
        statements[i] = NULL;
    }
    expect(sqlite3_close(connection), SQLITE_OK);
}

static void
load(uint32_t count)
{
    char sql[MESSAGE_BYTES];

    if (!is_logged)
        execute("PRAGMA journal_mode=WAL");
    execute(FORMAT(sql,
                   "CREATE TABLE account(id INTEGER PRIMARY KEY, balance INTEGER, rest BLOB);"
                   "WITH RECURSIVE n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n LIMIT %u)"
                   "INSERT INTO account SELECT i, %" PRId64 ", zeroblob(%zu) FROM n",
                   count, STORED_ZERO, sizeof((struct account *) NULL)->rest));
}

static sqlite3_stmt *
prepared(enum statement which)
{
    if (statements[which] == NULL)
        expect(sqlite3_prepare_v3(connection, texts[which], -1, SQLITE_PREPARE_PERSISTENT, &statements[which],
                                  NULL),
               SQLITE_OK);
    return statements[which];
}

static void
run(enum statement which)
{
    expect(sqlite3_step(prepared(which)), SQLITE_DONE);
    sqlite3_reset(statements[which]);
}

static void
credit(uint32_t key, int64_t amount)
{
    sqlite3_bind_int64(prepared(CREDIT), 1, key);
    sqlite3_bind_int64(prepared(CREDIT), 2, amount);
    run(CREDIT);
}

static void
transfer(struct transfer transfer)
{
    run(BEGIN);
    credit(transfer.from, -transfer.amount);
    credit(transfer.to, transfer.amount);
    run(COMMIT);
}

static int64_t
balance(uint32_t key)
{
    sqlite3_stmt *select = prepared(BALANCE);

    sqlite3_bind_int64(select, 1, key);
    expect(sqlite3_step(select), SQLITE_ROW);

    int64_t stored = sqlite3_column_int64(select, 0);

    sqlite3_reset(select);
    return stored - STORED_ZERO;
}

static const struct store store = {open_database, close_database, load, transfer, balance};

static int
run_on_the_log(pp_backend *backend, int index, void *arg)
{
    struct trial *trial = arg;
    char path[PATH_MAX];
    char *message = NULL;

    (void) index;
    expect(sqlite3_open(":memory:", &connection), SQLITE_OK);
    sqlite3_enable_load_extension(connection, true);
    if (sqlite3_load_extension(connection, FORMAT(path, "%s/pinpool_sqlite.so", trial->build_dir), NULL,
                               &message) != SQLITE_OK)
        trial_fail("SQLite: %s", message);
    close_database();
    store_pool_transfer(trial, backend, &store);
    return 0;
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    FORMAT(trial->version, "SQLite %s", sqlite3_libversion());
    is_logged = strcmp(trial->variant, "wal") != 0;
    if (chdir(store_path(trial, "")) != 0) /* so that the URI has no path to escape */
        trial_fail("cannot enter %s", store_path(trial, ""));
    if (is_logged)
        store_pool_run(trial, run_on_the_log);
    else
        transfers_run(trial, &store);
    return 0;
}

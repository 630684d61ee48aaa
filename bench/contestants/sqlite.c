/* sqlite.c - SQLite's transfers: the same statements in its own WAL mode, and on pinpool's log. */
#include "bench/contestants/sqlite_common.h"

#include <string.h>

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
open_database(const struct trial *trial, unsigned index)
{
    char sql[MESSAGE_BYTES];

    (void) index;
    connection = sql_open(is_logged ? "file:accounts.db?vfs=pinpool&logged=1" : "accounts.db");
    sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS);
    sql_execute(connection,
                FORMAT(sql, "PRAGMA synchronous=%s; PRAGMA cache_size=-%u",
                       trial->job.durable ? "FULL" : "NORMAL", trial->job.pool_pages * (PAGE_BYTES / 1024)));
}

static void
close_database(void)
{
    for (int i = 0; i < STATEMENTS; i++) {
        sqlite3_finalize(statements[i]);
        statements[i] = NULL;
    }
    sql_close(connection);
}

static void
load(uint32_t count)
{
    char sql[MESSAGE_BYTES];

    if (!is_logged)
        sql_execute(connection, "PRAGMA journal_mode=WAL");
    sql_execute(connection, FORMAT(sql,
                                   "CREATE TABLE account(id INTEGER PRIMARY KEY, balance INTEGER, rest BLOB);"
                                   "WITH RECURSIVE n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n LIMIT %u)"
                                   "INSERT INTO account SELECT i, %" PRId64 ", zeroblob(%zu) FROM n",
                                   count, STORED_ZERO, sizeof((struct account *) NULL)->rest));
}

static sqlite3_stmt *
prepared(enum statement which)
{
    if (statements[which] == NULL)
        statements[which] = sql_prepare(connection, texts[which]);
    return statements[which];
}

static void
run(enum statement which)
{
    sql_expect(connection, sqlite3_step(prepared(which)), SQLITE_DONE);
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
    sql_expect(connection, sqlite3_step(select), SQLITE_ROW);

    int64_t stored = sqlite3_column_int64(select, 0);

    sqlite3_reset(select);
    return stored - STORED_ZERO;
}

static const struct store store = {open_database, close_database, load, transfer, balance};

static int
run_on_the_log(pp_backend *backend, int index, void *arg)
{
    struct trial *trial = arg;

    (void) index;
    sql_load_vfs(trial);
    store_pool_transfer(trial, backend, &store);
    return 0;
}

int
main(int argc, char **argv)
{
    struct trial *trial = sql_trial(argc, argv);

    is_logged = strcmp(trial->variant, "wal") != 0;
    if (is_logged)
        store_pool_run(trial, run_on_the_log);
    else
        transfers_run(trial, &store);
    return 0;
}

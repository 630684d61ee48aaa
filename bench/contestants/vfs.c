/*
 * vfs.c - the same SQL through SQLite's default VFS, with mmap_size, and through the pool: lookups, which a
 * cache should speed up, and chores, which it must not slow down. Nothing is synced, which would time the
 * disk.
 */
#include "bench/contestants/sqlite_common.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define DATABASE "items.db"
#define NUMBERS "WITH RECURSIVE n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n LIMIT %u)"
#define LOOKUP "SELECT twice, payload FROM item WHERE id = ?"
#define SPILL_EVERY_PAGE "BEGIN; UPDATE item SET twice = twice + 1"

enum {
    PAYLOAD_BYTES = 100,
    LEAST_REPEATS = 3,
    MOST_REPEATS = 10000
};

static struct trial *trial;
static const char *uri = DATABASE;
static sqlite3 *connection;

static sqlite3 *
connect_with_small_cache(void)
{
    sqlite3 *fresh = sql_open(uri);

    sql_execute(fresh, "PRAGMA cache_size=16; PRAGMA synchronous=OFF");
    return fresh;
}

static void
look_up(void *lookup, uint32_t id)
{
    sqlite3_bind_int64(lookup, 1, id);
    sql_expect(sqlite3_db_handle(lookup), sqlite3_step(lookup), SQLITE_ROW);
    if (sqlite3_column_int64(lookup, 0) != 2 * (int64_t) id ||
        sqlite3_column_bytes(lookup, 1) != PAYLOAD_BYTES)
        trial_fail("row %" PRIu32 " is not as it was committed", id);
    sqlite3_reset(lookup);
}

static void
look_up_once(sqlite3 *through)
{
    sqlite3_stmt *lookup = sql_prepare(through, LOOKUP);

    look_up(lookup, trial->job.rows / 2);
    sqlite3_finalize(lookup);
}

static void
time_lookups(void)
{
    if (strcmp(trial->variant, "mmap") == 0)
        sql_execute(connection, "PRAGMA mmap_size=1073741824");
    if (trial->job.sql == SQL_LOOKUP_EACH_WAL)
        sql_execute(connection, "PRAGMA journal_mode=WAL");
    sql_execute(connection, "SELECT sum(twice) FROM item"); /* warms whichever cache there is */
    if (trial->job.sql == SQL_LOOKUP)
        sql_execute(connection, "BEGIN");

    sqlite3_stmt *lookup = sql_prepare(connection, LOOKUP);

    trial->job.pages = trial->job.rows; /* the cursor's numbers are our keys */
    work_repeat(trial, 0, look_up, lookup);
    sqlite3_finalize(lookup);
}

/* ---- Chores. Each returns when its timed part began ---- */

static uint64_t
write_through_small_cache(void)
{
    char sql[MESSAGE_BYTES];
    uint64_t start_ns = clock_ns();

    sql_execute(connection,
                FORMAT(sql,
                       "CREATE TABLE scratch(id INTEGER PRIMARY KEY, scattered UNIQUE, filler);" NUMBERS
                       "INSERT INTO scratch SELECT i, i * 40503 %% 65537, zeroblob(100) FROM n;"
                       "UPDATE scratch SET scattered = -scattered WHERE id %% 2;"
                       "DELETE FROM scratch WHERE id %% 3 = 0; DROP TABLE scratch",
                       trial->job.rows / 10));
    return start_ns;
}

static uint64_t
roll_back(void)
{
    sql_execute(connection, SPILL_EVERY_PAGE);

    uint64_t start_ns = clock_ns();

    sql_execute(connection, "ROLLBACK");
    look_up_once(connection);
    return start_ns;
}

static uint64_t
recover_hot_journal(void)
{
    pid_t writer = process_fork();

    if (writer == 0) {
        sql_execute(connect_with_small_cache(), SPILL_EVERY_PAGE);
        (void) raise(SIGKILL);
    }
    if (process_wait(writer) || access(DATABASE "-journal", F_OK) != 0)
        trial_fail("the writer has left no hot journal");

    uint64_t start_ns = clock_ns();

    look_up_once(connection);
    return start_ns;
}

static uint64_t
connect_for_one_query(void)
{
    uint64_t start_ns = clock_ns();
    sqlite3 *brief = sql_open(uri);

    look_up_once(brief);
    sql_close(brief);
    return start_ns;
}

/* Records the median. The first time only warms up. */
static void
time_chore(uint64_t (*chore)(void))
{
    static double times[MOST_REPEATS];
    size_t count = 0;

    chore();
    for (uint64_t end_ns = clock_ns() + trial->duration_ns;
         count < LEAST_REPEATS || (count < MOST_REPEATS && clock_ns() < end_ns);) {
        uint64_t start_ns = chore();

        times[count++] = (double) (clock_ns() - start_ns);
    }
    trial_record(trial, "ns", quantile(times, count, 0.5));
}

static void
work(void)
{
    char sql[MESSAGE_BYTES];

    connection = connect_with_small_cache();
    sql_execute(connection, FORMAT(sql,
                                   "CREATE TABLE item(id INTEGER PRIMARY KEY, twice, payload);" NUMBERS
                                   "INSERT INTO item SELECT i, 2 * i, randomblob(%d) FROM n",
                                   trial->job.rows, PAYLOAD_BYTES));
    sql_close(connection);
    connection = trial->job.sql == SQL_CONNECT_ALONE ? NULL : connect_with_small_cache();
    switch (trial->job.sql) {
    case SQL_WRITE:
        time_chore(write_through_small_cache);
        break;
    case SQL_ROLLBACK:
        time_chore(roll_back);
        break;
    case SQL_RECOVER:
        time_chore(recover_hot_journal);
        break;
    case SQL_CONNECT:
    case SQL_CONNECT_ALONE:
        time_chore(connect_for_one_query);
        break;
    default:
        time_lookups();
    }
    sql_close(connection);
}

/* The VFS attaches for itself. */
static int
work_through_pool(pp_backend *backend, int index, void *arg)
{
    (void) index, (void) arg;
    sql_load_vfs(trial);
    uri = "file:" DATABASE "?vfs=pinpool";
    work();
    if (store_pool_stat(backend, "hits") == 0)
        trial_fail("no page came from the pool");
    return 0;
}

int
main(int argc, char **argv)
{
    trial = sql_trial(argc, argv);
    if (*trial->variant == '\0')
        store_pool_run(trial, work_through_pool);
    else
        work();
    return 0;
}

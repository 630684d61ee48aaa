/* test_sqlite_crash.c - no acknowledged row is lost when writers are killed or the pool goes away. */
#define SQLITE_CORE /* or the extension's header would redirect our calls */

#include "contrib/sqlite/database.h"
#include "tests/contrib/sqlite/support.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL_POOL SETTINGS("shared_buffers=256kB")

/* ---- Killed writers ---- */

enum {
    WRITERS = 3,
    KILLS = 60,
    ROWS_PER_BATCH = 8,
};

struct writer {
    int number;
    atomic_llong begun;        /* transactions, by all the processes that had this number */
    atomic_llong acknowledged; /* the last batch whose COMMIT returned */
};

static int
write_batches(void *arg)
{
    struct writer *writer = arg;
    sqlite3 *pooled = connect_pooled();
    char next_batch[96];

    (void) snprintf(next_batch, sizeof next_batch,
                    "SELECT coalesce(max(batch), 0) + 1 FROM entry WHERE writer = %d", writer->number);
    execute(pooled, "PRAGMA wal_autocheckpoint=30");
    for (;;) {
        execute(pooled, "BEGIN IMMEDIATE");
        writer->begun++;

        long long batch = query_integer(pooled, next_batch);

        for (int row = 0; row < ROWS_PER_BATCH; row++)
            execute(pooled, "INSERT INTO entry VALUES (%d, %lld, randomblob(8), randomblob(1500))",
                    writer->number, batch);
        execute(pooled, "COMMIT");
        writer->acknowledged = batch;
    }
    return 1;
}

/* Batches 1 to N are there, each whole, and N is the last acknowledged or the one that was under way. */
static void
assert_batches(sqlite3 *connection, const struct writer *writers)
{
    ck_assert_str_eq(query_text(connection, "PRAGMA integrity_check"), "ok");
    for (int i = 0; i < WRITERS; i++) {
        char sql[128];

        (void) snprintf(sql, sizeof sql, "SELECT max(batch) FROM entry WHERE writer = %d", i);

        long long last = query_integer(connection, sql);

        ck_assert_int_ge(last, writers[i].acknowledged);
        (void) snprintf(sql, sizeof sql,
                        "SELECT count(*) FROM (SELECT 1 FROM entry WHERE writer = %d GROUP BY batch "
                        "HAVING count(*) = %d)",
                        i, ROWS_PER_BATCH);
        ck_assert_int_eq(query_integer(connection, sql), last);
    }
}

/* Any writer that has just begun a transaction. A writer that ended by itself has failed. */
static int
await_transaction(const struct writer *writers, const pid_t *pids)
{
    long long begun[WRITERS];

    for (int i = 0; i < WRITERS; i++)
        begun[i] = writers[i].begun;
    for (;; test_pause())
        for (int i = 0; i < WRITERS; i++) {
            if (writers[i].begun != begun[i])
                return i;
            if (waitpid(pids[i], NULL, WNOHANG) != 0)
                ck_abort_msg("writer %d failed", i);
        }
}

static void
kill_writer(pid_t pid)
{
    ck_assert_int_eq(kill(pid, SIGKILL), 0);
    ck_assert(child_was_killed(pid));
}

START_TEST(killed_writers_lose_no_acknowledged_row)
{
    struct writer *writers = shared_alloc(WRITERS * sizeof *writers);
    pid_t pids[WRITERS];
    uint64_t seed = test_seed(1);

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    execute(pooled,
            "PRAGMA journal_mode=%s; CREATE TABLE entry(writer, batch, scatter UNIQUE, payload);"
            "CREATE INDEX by_batch ON entry(writer, batch)",
            _i == WAL ? "WAL" : "DELETE");
    disconnect(pooled);
    for (int i = 0; i < WRITERS; i++) {
        writers[i].number = i;
        pids[i] = child_start(write_batches, &writers[i]);
    }
    for (int kills = 0; kills < KILLS || writers[0].acknowledged == 0; kills++) {
        int victim = await_transaction(writers, pids);

        usleep((useconds_t) (test_random(&seed) % 4000)); /* picks the point of death */
        kill_writer(pids[victim]);
        pids[victim] = child_start(write_batches, &writers[victim]);
    }
    for (int i = 0; i < WRITERS; i++)
        kill_writer(pids[i]);

    pooled = connect_pooled();
    assert_batches(pooled, writers);
    disconnect(pooled);
    pool_assert_idle();
    pool_stop();

    sqlite3 *plain = connect_plain();

    assert_batches(plain, writers);
    disconnect(plain);
}
END_TEST

/* ---- The pool goes away ---- */

START_TEST(connection_outlives_a_restart)
{
    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, _i);
    execute(pooled, "UPDATE item SET version = 1; PRAGMA wal_checkpoint");
    pool_crash();
    sqlite3_busy_timeout(pooled, 2);
    ck_assert_int_eq(try_execute(pooled, "SELECT sum(version) FROM item"), SQLITE_IOERR);
    ck_assert_int_eq(try_execute(pooled, "UPDATE item SET version = 9"), SQLITE_IOERR);

    pool_start(SETTINGS("shared_buffers=1MB", "page_size=16kB"));
    assert_items(pooled, 1);
    execute(pooled, "BEGIN; UPDATE item SET version = version + 1");
    pool_crash();

    pool_start(SMALL_POOL);
    execute(pooled, "UPDATE item SET version = version + 1; COMMIT");
    assert_items(pooled, 3);
    disconnect(pooled);
    pool_stop();
    assert_items_on_disk(3);
}
END_TEST

enum {
    WAITS_FOR_A_START = 3
};

static int
start_pool_after_a_while(void *starts, int waits)
{
    if (waits == WAITS_FOR_A_START) {
        pool_start(SMALL_POOL);
        ++*(int *) starts;
    }
    return waits <= WAITS_FOR_A_START;
}

START_TEST(busy_handler_waits_out_a_restart)
{
    static const char *const statements[] = {"SELECT sum(version) FROM item",
                                             "BEGIN; UPDATE item SET version = 1",
                                             "COMMIT; PRAGMA wal_checkpoint; SELECT sum(version) FROM item"};
    int starts = 0;

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, _i);
    sqlite3_busy_handler(pooled, start_pool_after_a_while, &starts);
    for (int i = 0; i < 3; i++) {
        pool_stop();
        execute(pooled, statements[i]);
        ck_assert_int_eq(starts, i + 1);
    }
    assert_items(pooled, 1);
    disconnect(pooled);
    pool_stop();
    assert_items_on_disk(1);
}
END_TEST

static int writes;
static sqlite3 *newcomer;

/* In WAL mode a connection can read beside the checkpoint, from a pool that has heard nothing of it. */
static void
restart_at_third_write(void)
{
    if (++writes != 3)
        return;
    pool_crash();
    pool_start(SETTINGS("shared_buffers=16MB"));
    if (access("app.db-wal", F_OK) == 0) {
        newcomer = connect_pooled();
        assert_items(newcomer, 1);
    }
}

/* Every other page of the database changes, so that those that are read share the pool's pages with them. */
START_TEST(commit_or_checkpoint_outlives_the_pool)
{
    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, _i);
    execute(pooled, "UPDATE item SET version = 1; PRAGMA wal_checkpoint");
    before_database_write(restart_at_third_write);
    execute(pooled, "UPDATE item SET payload = zeroblob(200) WHERE id %% 40 = 0");
    ck_assert_int_eq(sqlite3_wal_checkpoint(pooled, "main"), SQLITE_OK);
    ck_assert_int_gt(writes, 3);
    ck_assert_int_eq(query_integer(_i == WAL ? newcomer : pooled,
                                   "SELECT count(*) FROM item WHERE payload = zeroblob(200)"),
                     ROWS / 40);
    disconnect(newcomer);
    disconnect(pooled);
    pool_stop();
    assert_items_on_disk(1);
}
END_TEST

/* Its handles are of the old pool, and the reader's pages are in the new one. */
START_TEST(checkpoint_after_a_restart_tells_the_new_pool)
{
    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, WAL);
    pool_crash();
    pool_start(SETTINGS("shared_buffers=16MB"));

    sqlite3 *reader = connect_pooled();

    assert_served_by_pool(reader);
    execute(reader, "UPDATE item SET version = 1");
    ck_assert_int_eq(sqlite3_wal_checkpoint_v2(pooled, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL),
                     SQLITE_OK);
    assert_items(reader, 1);
    disconnect(reader);
    disconnect(pooled);
    pool_stop();
}
END_TEST

/* ---- The disk ---- */

/* A limit on file size stands for a full disk. */
START_TEST(database_stays_usable_when_it_cannot_grow)
{
    struct rlimit usual;

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, ROLLBACK_JOURNAL);
    execute(pooled, "PRAGMA cache_size=%d", _i ? 10000 : 10);
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    ck_assert(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, usual.rlim_max}), 0);
    ck_assert_int_eq(try_execute(pooled, "INSERT INTO item VALUES (NULL, 9, zeroblob(2000000))"),
                     SQLITE_IOERR);
    execute(pooled, "UPDATE item SET version = 1");
    assert_items(pooled, 1);
    disconnect(pooled);
    pool_stop();
    assert_items_on_disk(1);
}
END_TEST

static int syncs;

static int
count_sync(sqlite3_file *file, int flags)
{
    (void) file, (void) flags;
    syncs++;
    return SQLITE_OK;
}

START_TEST(synchronous_commit_syncs_the_database)
{
    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();
    sqlite3_file *disk = ((struct database *) file_of(pooled))->disk;
    sqlite3_io_methods methods = *disk->pMethods;

    create_items(pooled, _i);
    methods.xSync = count_sync;
    disk->pMethods = &methods;
    execute(pooled, "PRAGMA synchronous=FULL; UPDATE item SET version = 1; PRAGMA wal_checkpoint");
    ck_assert_int_gt(syncs, 0);
    disconnect(pooled);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite_crash");
    TCase *tcase = sqlite_case(suite, "crash");

    tcase_add_loop_test(tcase, killed_writers_lose_no_acknowledged_row, 0, JOURNAL_MODES);
    tcase_add_loop_test(tcase, connection_outlives_a_restart, 0, JOURNAL_MODES);
    tcase_add_loop_test(tcase, busy_handler_waits_out_a_restart, 0, JOURNAL_MODES);
    tcase_add_loop_test(tcase, commit_or_checkpoint_outlives_the_pool, 0, JOURNAL_MODES);
    tcase_add_test(tcase, checkpoint_after_a_restart_tells_the_new_pool);
    tcase_add_loop_test(tcase, database_stays_usable_when_it_cannot_grow, 0, 2);
    tcase_add_loop_test(tcase, synchronous_commit_syncs_the_database, 0, JOURNAL_MODES);
    return suite;
}

/* test_sqlite_logged_crash.c - a logged database whose writers are killed, and whose pool crashes or
 * restarts. */
#include "proc/backend.h"
#include "tests/contrib/sqlite/support.h"
#include "tests/support/deaths.h"
#include "tests/support/program.h"
#include "tests/wal/power/loop_device.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A transaction of this pool's holds 64kB, and the accounts take 100kB. */
#define POOL SMALL_POOL("shared_buffers=64", "max_wal_size=16MB")

#define TRANSFER                                                                                             \
    "UPDATE account SET balance = balance - 7 WHERE id = %d; UPDATE account SET balance = balance + 7 "      \
    "WHERE id = %d"
/* Changes every page, and lengthens or shortens the file. */
#define SHUFFLE "UPDATE account SET balance = balance + id %% 2 * 2 - 1, filler = randomblob(%d)"
#define READ "SELECT * FROM account"

enum {
    ACCOUNTS = 100,
    WRITERS = 3
};

static sqlite3 *
open_bank(void)
{
    sqlite3 *logged = connect_logged();

    execute(logged,
            "PRAGMA auto_vacuum=FULL; PRAGMA synchronous=FULL; BEGIN;"
            "CREATE TABLE account(id INTEGER PRIMARY KEY, balance, filler); CREATE INDEX rich ON "
            "account(balance);"
            "CREATE TABLE tally(writer INTEGER PRIMARY KEY, commits);"
            "WITH RECURSIVE n(i) AS (VALUES(0) UNION ALL SELECT i + 1 FROM n LIMIT %d)"
            "INSERT INTO account SELECT i, 0, randomblob(900) FROM n;"
            "INSERT INTO tally SELECT id, 0 FROM account LIMIT %d; COMMIT",
            ACCOUNTS, WRITERS);
    return logged;
}

static void
assert_sound(sqlite3 *connection)
{
    ck_assert_str_eq(query_text(connection, "SELECT (SELECT * FROM pragma_integrity_check) || ' ' || count(*)"
                                            " || ' ' || sum(balance) FROM account"),
                     "ok 100 0");
}

/* Whatever it does, and however it is set up. */
static void
assert_plain_connections_are_kept_out(void)
{
    long long bytes = file_bytes("app.db");

    ck_assert_int_eq(try_once("file:app.db", READ), SQLITE_CANTOPEN);
    ck_assert_int_eq(try_once("file:app.db?mode=ro", READ), SQLITE_READONLY);
    ck_assert_int_eq(try_once("file:app.db", "PRAGMA journal_mode=OFF; CREATE TABLE t(x)"), SQLITE_CANTOPEN);
    ck_assert_int_ge(file_bytes("app.db"), bytes > 0 ? 512 : 1);
}

/* ---- Writers who go on until they are killed ---- */

struct writer {
    int index;
    uint64_t seed;
    atomic_llong acknowledged;
    atomic_int rounds;
};

/* A transaction may fail when the pool stops under it. */
static int
write_for_ever(void *arg)
{
    struct writer *writer = arg;
    sqlite3 *logged;

    while (sqlite3_open_v2(LOGGED_URI, &logged, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI, NULL) != SQLITE_OK)
        disconnect(logged);
    sqlite3_busy_timeout(logged, 60000);
    (void) try_execute(logged, "PRAGMA cache_size=10");
    for (;;) {
        int dice = (int) (test_random(&writer->seed) % 1000000);
        char *change = dice % 8 ? sqlite3_mprintf(TRANSFER, dice / 100 % ACCOUNTS, dice / 10000)
                                : sqlite3_mprintf(SHUFFLE, 700 + dice % 600);
        char *sql = sqlite3_mprintf(
            "BEGIN IMMEDIATE; %z; UPDATE tally SET commits = commits + 1 WHERE writer = %d; COMMIT", change,
            writer->index);
        int result = try_execute(logged, sql);

        sqlite3_free(sql);
        if (result == SQLITE_OK) {
            writer->acknowledged++;
            writer->rounds++;
        } else if (result != SQLITE_IOERR) {
            ck_abort_msg("a writer got: %s", sqlite3_errmsg(logged));
        } else {
            (void) try_execute(logged, "ROLLBACK");
        }
    }
}

static void
await_progress(struct writer *writer, pid_t pid)
{
    for (int rounds = writer->rounds; writer->rounds < rounds + 2; test_pause())
        ck_assert_int_eq(waitpid(pid, NULL, WNOHANG), 0);
}

/* Each writer may have made one commit that it did not hear of, for each time that it or the pool ended. */
static void
assert_tallies(sqlite3 *connection, struct writer writers[], int ends)
{
    assert_sound(connection);
    for (int i = 0; i < WRITERS; i++) {
        char *sql = sqlite3_mprintf("SELECT commits FROM tally WHERE writer = %d", i);
        long long commits = query_integer(connection, sql);

        ck_assert_int_ge(commits, writers[i].acknowledged);
        ck_assert_int_le(commits, writers[i].acknowledged + ends);
        writers[i].acknowledged = commits;
        sqlite3_free(sql);
    }
}

/* Looks at a copy, so that the logged connections of the next round find the files as they were left. */
static void
assert_tallies_for_plain_sqlite(struct writer writers[], int ends)
{
    program_exits(0, "sh", "-c", "rm -rf copy && mkdir copy && cp -P app.db* copy");

    sqlite3 *plain = connect_uri("file:copy/app.db");

    assert_tallies(plain, writers, ends);
    execute(plain, "CREATE TABLE t(x)");
    disconnect(plain);
}

static void
start_writers(struct writer writers[], pid_t pids[], uint64_t *seed)
{
    for (int i = 0; i < WRITERS; i++) {
        writers[i].index = i;
        writers[i].seed = test_random(seed);
        pids[i] = child_start(write_for_ever, &writers[i]);
    }
}

START_TEST(kills_and_crashes_lose_no_acknowledged_transfer)
{
    struct writer *writers = shared_alloc(WRITERS * sizeof *writers);
    uint64_t seed = test_seed(1);
    pid_t pids[WRITERS];

    pool_start(POOL);
    disconnect(open_bank());
    for (int round = 0; round < (deaths_are_exhaustive() ? 300 : 4); round++) {
        start_writers(writers, pids, &seed);
        for (int i = 0; i < WRITERS; i++) {
            await_progress(&writers[i], pids[i]);
            child_kill(pids[(i + 1) % WRITERS]);
            pids[(i + 1) % WRITERS] = child_start(write_for_ever, &writers[(i + 1) % WRITERS]);
        }
        (round % 2 ? pool_stop : pool_crash)();
        pool_start(POOL);
        await_progress(&writers[round % WRITERS], pids[round % WRITERS]);
        usleep((useconds_t) (test_random(&seed) % 5000));
        pool_crash();
        for (int i = 0; i < WRITERS; i++)
            child_kill(pids[i]);
        assert_plain_connections_are_kept_out();
        pool_start(POOL);
        assert_tallies_for_plain_sqlite(writers, 3);
    }

    sqlite3 *logged = connect_logged();

    assert_tallies(logged, writers, 0);
    disconnect(logged);
    pool_assert_idle();
}
END_TEST

START_TEST(a_power_cut_loses_no_acknowledged_transfer)
{
    struct writer *writers = shared_alloc(WRITERS * sizeof *writers);
    uint64_t seed = test_seed(1);
    pid_t pids[WRITERS];
    struct loop_device device;
    const char *lack = loop_device_open(&device, "ext4", test_dir());

    if (lack) {
        (void) fprintf(stderr, "skipped: no power cut was tried under SQLite, because %s\n", lack);
        return;
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pool_start(POOL);
    disconnect(open_bank());
    for (int round = 0; round < (deaths_are_exhaustive() ? 200 : 2); round++) {
        start_writers(writers, pids, &seed);
        await_progress(&writers[0], pids[0]);
        usleep((useconds_t) (test_random(&seed) % 20000));
        for (int i = 0; i < WRITERS; i++)
            process_freeze(pids[i]); /* or they would report the disk's errors */
        loop_device_shut_down(&device);
        children_kill_all();
        loop_device_remount(&device);
        assert_plain_connections_are_kept_out();
        pool_start(POOL);
        assert_tallies_for_plain_sqlite(writers, 1);
    }
    pool_stop();
    loop_device_close(&device);
}
END_TEST

START_TEST(a_backup_beside_writers_is_a_whole_database_for_plain_sqlite)
{
    struct writer *writers = shared_alloc(WRITERS * sizeof *writers);
    uint64_t seed = test_seed(1);
    pid_t pids[WRITERS];
    char *backup = sqlite3_mprintf("%s.backup", test_dir());
    char *uri = sqlite3_mprintf("file:%s/app.db", backup);

    pool_start(SMALL_POOL("shared_buffers=64"));
    disconnect(open_bank());
    start_writers(writers, pids, &seed);
    for (int round = 0; round < (deaths_are_exhaustive() ? 100 : 2); round++) {
        await_progress(&writers[0], pids[0]);

        long long acknowledged = writers[0].acknowledged;

        program_exits(0, build_path("pinpool"), "backup", backup);

        sqlite3 *plain = connect_uri(uri);

        assert_sound(plain);
        ck_assert_int_ge(query_integer(plain, "SELECT commits FROM tally WHERE writer = 0"), acknowledged);
        disconnect(plain);
        program_exits(0, "rm", "-r", backup);
    }
    for (int i = 0; i < WRITERS; i++)
        child_kill(pids[i]);
    sqlite3_free(uri);
    sqlite3_free(backup);
}
END_TEST

/* ---- The wait for the log ---- */

static int
transfer_durably(void *arg)
{
    sqlite3 *logged = connect_logged();

    ck_assert_int_eq(raise(SIGSTOP), 0);
    execute(logged, "PRAGMA synchronous=FULL; BEGIN;" TRANSFER "; COMMIT", 1, 2);
    disconnect(logged);
    return arg != NULL;
}

/* While the WAL writer is stopped, each gets as far as that wait, which it could not if another kept a lock.
 */
START_TEST(commits_wait_for_the_log_together_and_with_no_lock)
{
    pid_t pids[WRITERS];

    pool_start(SMALL_POOL("shared_buffers=1024", "wal_delay=10s"));

    pp_backend *backend = pool_attach();
    sqlite3 *logged = open_bank();
    pid_t wal_writer = slot_pid(backend, member_wal_writer_slot(&backend->pool.member));

    for (int i = 0; i < WRITERS; i++) {
        pids[i] = child_start(transfer_durably, NULL);
        ck_assert_int_eq(waitpid(pids[i], NULL, WUNTRACED), pids[i]);
    }

    uint64_t syncs = pool_stat("wal_syncs");

    process_freeze(wal_writer);
    for (int i = 0; i < WRITERS; i++) {
        ck_assert_int_eq(kill(pids[i], SIGCONT), 0);
        slot_await_sleep(backend, 2 + (uint32_t) i, WAIT_LOG);
    }
    ck_assert_int_eq(query_integer(logged, "SELECT balance FROM account WHERE id = 2"), 7LL * WRITERS);
    ck_assert_int_eq(kill(wal_writer, SIGCONT), 0);
    for (int i = 0; i < WRITERS; i++)
        child_join(pids[i]);
    ck_assert_uint_lt(pool_stat("wal_syncs"), syncs + WRITERS);
    disconnect(logged);
    pp_detach(backend);
}
END_TEST

/* ---- A commit through the journal, cut off at chosen points ---- */

static int
shuffle(void *arg)
{
    sqlite3 *logged = connect_logged();

    execute(logged, "BEGIN;" SHUFFLE, 1300);
    ck_assert_int_eq(raise(SIGSTOP), 0);
    execute(logged, "COMMIT");
    return arg != NULL;
}

/* The writer gets as far as a page that we hold: one of the journal's, or one of the database's. */
START_TEST(a_journalled_commit_that_is_cut_off_is_whole_or_absent)
{
    bool in_database = _i % 2;
    bool plain_comes_next = _i / 2;
    pp_file *file;
    pp_page page;

    pool_start(POOL);
    disconnect(open_bank());
    pool_await_stat("backends", 0);

    pp_backend *backend = pool_attach();
    pid_t writer = child_start(shuffle, NULL);

    ck_assert_int_eq(waitpid(writer, NULL, WUNTRACED), writer);
    assert_ok(pp_open(backend, in_database ? "app.db" : "app.db-wal", PP_LOGGED, &file));
    if (!in_database)
        assert_ok(pp_truncate(file, 24 * SMALL_PAGE));
    assert_ok(pp_pin(file, 23, PP_SHARED, &page));
    ck_assert_int_eq(kill(writer, SIGCONT), 0);
    slot_await_sleep(backend, 1, WAIT_READERS);
    child_kill(writer);
    pp_detach(backend);
    assert_plain_connections_are_kept_out();
    if (plain_comes_next) {
        pool_stop();
        ck_assert_int_gt(file_bytes("app.db-wal"), 0);
    }

    sqlite3 *next = plain_comes_next ? connect_plain() : connect_logged();

    assert_sound(next);
    ck_assert_int_eq(query_integer(next, "SELECT count(*) FROM account WHERE length(filler) = 1300"),
                     in_database ? ACCOUNTS : 0);
    execute(next, TRANSFER, 1, 2);
    disconnect(next);
    ck_assert_int_eq(access("app.db-wal", F_OK), -1);
}
END_TEST

/* ---- Restarts under an open connection ---- */

static int
restart_pool(void *arg, int attempts)
{
    (void) arg;
    if (attempts == 2)
        pool_start(POOL);
    return true;
}

START_TEST(a_transaction_waits_out_a_restart)
{
    pool_start(POOL);

    sqlite3 *logged = open_bank();

    execute(logged, "BEGIN;" SHUFFLE, 500);
    (_i ? pool_crash : pool_stop)();
    ck_assert_int_eq(try_once("file:app.db", READ), SQLITE_BUSY);
    sqlite3_busy_handler(logged, restart_pool, NULL);
    execute(logged, "COMMIT");
    assert_sound(logged);
    ck_assert_int_eq(query_integer(logged, "SELECT max(length(filler)) FROM account"), 500);
    pool_crash();
    disconnect(logged);
    assert_plain_connections_are_kept_out();
}
END_TEST

START_TEST(a_transaction_fails_if_another_came_between)
{
    pool_start(POOL);

    sqlite3 *first = open_bank();
    sqlite3 *second = connect_logged();

    execute(first, "BEGIN;" TRANSFER, 1, 2);
    pool_stop();
    pool_start(POOL);
    execute(second, TRANSFER, 1, 3);
    ck_assert_int_eq(try_execute(first, "COMMIT"), SQLITE_IOERR);
    assert_sound(first);
    ck_assert_str_eq(query_text(first, "SELECT group_concat(id) FROM account WHERE balance > 0"), "3");
    disconnect(first);
    disconnect(second);
}
END_TEST

/* The second commit brings the change counter back to what the first connection has cached. */
START_TEST(a_commit_that_a_crash_lost_does_not_live_on_in_a_cache)
{
    pool_start(SMALL_POOL("shared_buffers=1024", "wal_delay=10s"));

    sqlite3 *first = open_bank();
    sqlite3 *second = connect_logged();

    execute(first, "PRAGMA synchronous=OFF; UPDATE tally SET commits = 1");
    pool_crash();
    pool_start(POOL);
    execute(second, "UPDATE tally SET commits = 2");
    ck_assert_int_eq(query_integer(first, "SELECT commits FROM tally"), 2);
    disconnect(first);
    disconnect(second);
}
END_TEST

START_TEST(another_pool_does_not_take_a_database_that_needs_recovery)
{
    pool_start(POOL);
    ck_assert_int_eq(mkdir("sub", 0700), 0);

    sqlite3 *logged = connect_uri("file:sub/app.db?vfs=pinpool&logged=1");

    execute(logged, "PRAGMA synchronous=FULL; CREATE TABLE account(x)");
    pool_crash();
    disconnect(logged);
    program_exits(0, build_path("pinpool"), "start", "-D", "sub", "-c", "shared_buffers=1MB");

    int result = try_once("file:sub/app.db?vfs=pinpool&logged=1", READ);

    program_exits(0, build_path("pinpool"), "stop", "-D", "sub");
    ck_assert_int_eq(result, SQLITE_CANTOPEN);
    pool_start(POOL);
    ck_assert_int_eq(try_once("file:sub/app.db", READ), SQLITE_OK);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite_logged_crash");
    TCase *tcase = sqlite_case(suite, "sqlite_logged_crash");

    tcase_add_test(tcase, kills_and_crashes_lose_no_acknowledged_transfer);
    tcase_add_test(tcase, a_power_cut_loses_no_acknowledged_transfer);
    tcase_add_test(tcase, a_backup_beside_writers_is_a_whole_database_for_plain_sqlite);
    tcase_add_test(tcase, commits_wait_for_the_log_together_and_with_no_lock);
    tcase_add_loop_test(tcase, a_journalled_commit_that_is_cut_off_is_whole_or_absent, 0, 4);
    tcase_add_loop_test(tcase, a_transaction_waits_out_a_restart, 0, 2);
    tcase_add_test(tcase, a_transaction_fails_if_another_came_between);
    tcase_add_test(tcase, a_commit_that_a_crash_lost_does_not_live_on_in_a_cache);
    tcase_add_test(tcase, another_pool_does_not_take_a_database_that_needs_recovery);
    return suite;
}

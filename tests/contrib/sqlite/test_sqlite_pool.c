/* test_sqlite_pool.c - which pool a database uses, what it keeps there, and what it leaves behind. */
#include "tests/contrib/sqlite/support.h"
#include "tests/support/program.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOMY_POOL SETTINGS("shared_buffers=16MB")

static sqlite3 *
create_and_connect(int journal_mode)
{
    sqlite3 *plain = connect_plain();

    create_items(plain, journal_mode);
    disconnect(plain);
    pool_start(ROOMY_POOL);

    sqlite3 *pooled = connect_pooled();

    assert_served_by_pool(pooled);
    return pooled;
}

/* ---- Finding the pool ---- */

static void
inner_pool(const char *command)
{
    program_exits(0, build_path("pinpool"), command, "-D", "inner");
}

static void
use_and_expect_files(const char *uri, uint64_t files_in_outer_pool)
{
    sqlite3 *pooled = connect_uri(uri);

    execute(pooled, "CREATE TABLE IF NOT EXISTS t(x); INSERT INTO t VALUES (1)");
    disconnect(pooled);
    ck_assert_uint_eq(pool_stat("files"), files_in_outer_pool);
}

START_TEST(database_uses_the_nearest_pool_above_it)
{
    pool_start(ROOMY_POOL);
    program_exits(0, "sh", "-c", "mkdir -p a/b inner/deep && echo shared_buffers=1MB >inner/pinpool.conf");
    use_and_expect_files("file:a/b/app.db?vfs=pinpool", 2);

    sqlite3 *early = connect_uri("file:inner/early.db?vfs=pinpool");

    inner_pool("start");
    use_and_expect_files("file:inner/deep/app.db?vfs=pinpool", 4);

    /* A database's connections stay together, in the pool that the first of them found. */
    use_and_expect_files("file:inner/early.db?vfs=pinpool", 4);
    ck_assert_int_eq(query_integer(early, "SELECT count(*) FROM t"), 1);
    disconnect(early);

    sqlite3 *inner = connect_uri("file:inner/deep/app.db?vfs=pinpool");

    inner_pool("stop");
    sqlite3_busy_handler(inner, NULL, NULL);
    ck_assert_int_eq(try_execute(inner, "SELECT * FROM t"), SQLITE_IOERR);
    disconnect(inner);
    pool_stop();
}
END_TEST

START_TEST(pool_in_a_public_directory_above_is_passed_over)
{
    sqlite3 *connection;

    pool_start(ROOMY_POOL);
    ck_assert_int_eq(mkdir("mine", 0700), 0);
    ck_assert_int_eq(chmod(".", 01777), 0);
    ck_assert_int_eq(
        sqlite3_open_v2("mine/app.db", &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, "pinpool"),
        SQLITE_CANTOPEN);
    disconnect(connection);
    pool_stop();
}
END_TEST

/* ---- Handles ---- */

START_TEST(closed_connection_leaves_one_backend_for_the_next)
{
    sqlite3 *first = create_and_connect(ROLLBACK_JOURNAL);
    sqlite3 *second = connect_pooled();
    sqlite3 *third = connect_pooled();

    disconnect(second);
    disconnect(third);
    pool_await_stat("backends", 2);
    second = connect_pooled();
    assert_served_by_pool(second);
    ck_assert_uint_eq(pool_stat("backends"), 2);
    disconnect(second);

    pool_stop();
    ck_assert_int_eq(sqlite3_open_v2("app.db", &second, SQLITE_OPEN_READWRITE, "pinpool"), SQLITE_CANTOPEN);
    disconnect(second);
    pool_start(ROOMY_POOL);
    disconnect(connect_pooled());
    disconnect(first);
    pool_await_stat("backends", 0);
    pool_stop();
}
END_TEST

/* Whether an open comes soon enough after a close depends on the machine, so it tries until one has. */
START_TEST(backend_lingers_between_quick_connections_and_then_goes)
{
    disconnect(create_and_connect(ROLLBACK_JOURNAL));

    pp_backend *window = pool_attach();
    uint64_t backends = 0;

    while (backends < 2) {
        disconnect(connect_pooled());
        for (int i = 0; i < 10; i++)
            test_pause(); /* for the launcher to free a slot that was given up */
        assert_ok(pp_stat(window, "backends", &backends));
    }
    assert_ok(pp_unlink(window, "app.db-pool", 0)); /* it has no file open */
    pp_detach(window);

    sqlite3 *pooled = connect_pooled();

    assert_served_by_pool(pooled);
    disconnect(pooled);
    pool_await_stat("backends", 0);
    pool_stop();
}
END_TEST

START_TEST(start_1_starts_a_pool_and_another_after_a_crash)
{
    const char *uri = _i ? LOGGED_URI "&start=1" : "file:app.db?vfs=pinpool&start=1";

    write_text("pinpool.conf", "shared_buffers = nonsense\n");
    ck_assert_int_eq(try_once(uri, "SELECT 1"), SQLITE_CANTOPEN);
    write_text("pinpool.conf", "shared_buffers = 4MB\n");

    sqlite3 *first = connect_uri(uri);
    uint64_t incarnation = pool_stat("incarnation");

    execute(first, "PRAGMA synchronous=FULL");
    create_items(first, ROLLBACK_JOURNAL);
    ck_assert_int_eq(try_once(uri, "SELECT * FROM item"), SQLITE_OK);
    ck_assert_uint_eq(pool_stat("incarnation"), incarnation);
    pool_crash();
    assert_items(first, 0);
    ck_assert_uint_ne(pool_stat("incarnation"), incarnation);
    disconnect(first);
    pool_crash();
}
END_TEST

START_TEST(spare_backend_does_not_serve_a_file_that_took_the_name)
{
    sqlite3 *first = create_and_connect(ROLLBACK_JOURNAL);
    sqlite3 *plain = connect_plain();

    disconnect(connect_pooled());
    execute(plain, "VACUUM INTO 'copy.db'; ATTACH 'copy.db' AS copy; UPDATE copy.item SET version = 1");
    disconnect(plain);
    ck_assert_int_eq(rename("copy.db", "app.db"), 0);

    sqlite3 *second = connect_pooled();

    assert_items(second, 1);
    assert_served_by_pool(second);
    disconnect(second);
    disconnect(first);
    pool_stop();
}
END_TEST

/* The pool looks for deleted files every few seconds, and at once when a checkpoint comes across one. */
START_TEST(pool_lets_go_of_a_deleted_database)
{
    pp_file *file;

    disconnect(create_and_connect(ROLLBACK_JOURNAL));

    pp_backend *backend = pool_attach();

    assert_ok(pp_open(backend, "dirty", PP_CREATE, &file));
    ck_assert_int_eq(pp_pwrite(file, "x", 1, 0), 1);
    assert_ok(pp_close(file));
    ck_assert_uint_eq(pool_stat("files"), 3);
    program_exits(0, "rm", "app.db", "app.db-pool", "dirty");
    assert_ok(pp_checkpoint(backend));
    ck_assert_uint_eq(pool_stat("files"), 0);
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

/* ---- Cached pages ---- */

START_TEST(write_costs_only_the_pages_that_it_changes)
{
    sqlite3 *pooled = create_and_connect(_i);
    sqlite3 *other = connect_pooled();
    uint64_t blocks_read = pool_stat("blocks_read");

    execute(pooled, "UPDATE item SET version = 1 WHERE id = 1000; PRAGMA wal_checkpoint(TRUNCATE)");
    ck_assert_int_eq(scan_items(other), 1);
    ck_assert_int_eq(query_integer(other, "SELECT sum(version) FROM item"), 1);
    ck_assert_uint_eq(pool_stat("blocks_read"), blocks_read);
    disconnect(other);
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(connection_that_only_checkpoints_costs_no_other_page)
{
    sqlite3 *pooled = create_and_connect(WAL);
    sqlite3 *checkpointer = connect_pooled();
    uint64_t blocks_read = pool_stat("blocks_read");

    execute(pooled, "UPDATE item SET version = 1 WHERE id = 1000");
    execute(checkpointer, "PRAGMA wal_checkpoint(TRUNCATE)");
    disconnect(checkpointer);

    sqlite3 *newcomer = connect_pooled();

    ck_assert_int_eq(scan_items(newcomer), 1);
    ck_assert_uint_eq(pool_stat("blocks_read"), blocks_read);
    disconnect(newcomer);
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(rewritten_and_new_pages_come_back_once_they_are_read_enough)
{
    sqlite3 *pooled = create_and_connect(_i);
    int scans = 0;

    execute(pooled, "UPDATE item SET version = 1, payload = zeroblob(400); PRAGMA wal_checkpoint(TRUNCATE)");
    while (scan_items(pooled) > 0)
        ck_assert_int_lt(++scans, 20);
    ck_assert_int_gt(scans, 1);
    assert_served_by_pool(pooled);
    assert_items(pooled, 1);
    disconnect(pooled);
    pool_stop();
}
END_TEST

/* As a power cut could leave it. */
START_TEST(ledger_that_was_cut_short_is_made_again)
{
    static const off_t lengths[] = {0, 20, 128};

    disconnect(create_and_connect(ROLLBACK_JOURNAL));
    pool_stop();
    ck_assert_int_eq(truncate("app.db-pool", lengths[_i]), 0);
    pool_start(ROOMY_POOL);

    sqlite3 *pooled = connect_pooled();

    assert_served_by_pool(pooled);
    execute(pooled, "UPDATE item SET version = 1");
    assert_items(pooled, 1);
    disconnect(pooled);
    pool_stop();
}
END_TEST

/* See "SQLite's ledger" in docs/formats.md. */
START_TEST(files_of_version_1_open_whole)
{
    static const char *const names[] = {"closed", "killed-journal", "killed-wal"};
    char uri[64];

    program_exits(0, "cp", "-R", "--no-preserve=mode", source_path("tests/data/sqlite-v1/."), ".");
    pool_start(ROOMY_POOL);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        (void) snprintf(uri, sizeof uri, "file:%s.db?vfs=pinpool", names[i]);

        sqlite3 *pooled = connect_uri(uri);

        ck_assert_str_eq(query_text(pooled, "PRAGMA integrity_check"), "ok");
        execute(pooled, "UPDATE item SET version = version + 1; PRAGMA wal_checkpoint; PRAGMA shrink_memory");
        ck_assert_int_eq(query_integer(pooled, "SELECT count(*) FROM item"
                                               " WHERE version = 3 AND payload = printf('%020d', id)"),
                         200);
        disconnect(pooled);
    }
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite_pool");
    TCase *tcase = sqlite_case(suite, "pool");

    tcase_add_test(tcase, database_uses_the_nearest_pool_above_it);
    tcase_add_test(tcase, pool_in_a_public_directory_above_is_passed_over);
    tcase_add_test(tcase, closed_connection_leaves_one_backend_for_the_next);
    tcase_add_test(tcase, backend_lingers_between_quick_connections_and_then_goes);
    tcase_add_loop_test(tcase, start_1_starts_a_pool_and_another_after_a_crash, 0, 2);
    tcase_add_test(tcase, spare_backend_does_not_serve_a_file_that_took_the_name);
    tcase_add_test(tcase, pool_lets_go_of_a_deleted_database);
    tcase_add_loop_test(tcase, write_costs_only_the_pages_that_it_changes, 0, JOURNAL_MODES);
    tcase_add_test(tcase, connection_that_only_checkpoints_costs_no_other_page);
    tcase_add_loop_test(tcase, rewritten_and_new_pages_come_back_once_they_are_read_enough, 0, JOURNAL_MODES);
    tcase_add_loop_test(tcase, ledger_that_was_cut_short_is_made_again, 0, 3);
    tcase_add_test(tcase, files_of_version_1_open_whole);
    return suite;
}

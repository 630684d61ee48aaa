/* test_sqlite_logged.c - SQL on a logged database, and its locks. */
#include "tests/contrib/sqlite/support.h"

#include <sys/stat.h>
#include <unistd.h>

#define BUMP "UPDATE item SET version = version + 1"
#define READ "SELECT * FROM item"

/* Loop tests over both ways to commit: `item` fits a transaction of the first pool, and not one of the
 * second. */
static const char *const pool_sizes[] = {"shared_buffers=32MB", "shared_buffers=256kB"};

static sqlite3 *
start_with_items(int pool)
{
    pool_start(SETTINGS(pool_sizes[pool], "max_wal_size=16MB"));

    sqlite3 *logged = connect_logged();

    create_items(logged, ROLLBACK_JOURNAL);
    return logged;
}

static sqlite3 *
connect_impatient(void)
{
    sqlite3 *logged = connect_logged();

    sqlite3_busy_handler(logged, NULL, NULL);
    return logged;
}

static bool
exists(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0;
}

static bool
log_is_durable(pp_backend *backend)
{
    return pp_await(backend, PP_LATEST, PP_NOWAIT) == 0;
}

START_TEST(rollbacks_and_savepoints_undo_spilled_pages)
{
    static const char *const modes[] = {"DELETE", "TRUNCATE", "PERSIST", "MEMORY"};
    sqlite3 *logged = start_with_items(_i);
    sqlite3 *other = connect_logged();

    for (int i = 0; i < 4; i++) {
        execute(logged, "PRAGMA journal_mode=%s", modes[i]);
        execute(logged, "BEGIN;" BUMP "; INSERT INTO item VALUES(-1, -1, zeroblob(3000000)); ROLLBACK");
        assert_items(logged, i);
        execute(logged, "BEGIN;" BUMP "; SAVEPOINT s;" BUMP "; DELETE FROM item; ROLLBACK TO s; COMMIT");
        assert_items(other, i + 1);
    }
    execute(logged, "PRAGMA journal_mode=OFF; BEGIN;" BUMP "; ROLLBACK");
    assert_items(other, 4);
    disconnect(other);
    disconnect(logged);
    ck_assert(!exists("app.db-journal") && !exists("app.db-wal"));
    assert_items_on_disk(4);
    pool_assert_idle();
}
END_TEST

START_TEST(vacuum_changes_the_page_size_and_shortens_the_file)
{
    static const int sizes[] = {512, 65536, 1024};
    sqlite3 *logged = start_with_items(_i);
    sqlite3 *other = connect_logged();

    execute(logged, "CREATE TABLE junk AS SELECT randomblob(2500000); DROP TABLE junk");
    for (int i = 0; i < 3; i++) {
        execute(logged, "PRAGMA page_size=%d; PRAGMA auto_vacuum=FULL; VACUUM;" BUMP, sizes[i]);
        assert_items(other, i + 1);
        ck_assert_int_eq(query_integer(other, "PRAGMA page_size"), sizes[i]);
    }
    execute(logged, "DELETE FROM item");
    disconnect(other);
    disconnect(logged);
    ck_assert_int_eq(file_bytes("app.db"), 3072);
}
END_TEST

START_TEST(a_new_database_is_empty_until_its_first_commit)
{
    pool_start(NULL);
    disconnect(connect_logged());
    ck_assert_int_eq(file_bytes("app.db"), 0);

    sqlite3 *first = connect_logged();
    sqlite3 *second = connect_logged();

    execute(second, "PRAGMA page_size=16384; PRAGMA encoding='UTF-16le'; CREATE TABLE t(x)");
    ck_assert_int_eq(query_integer(second, "PRAGMA page_size"), 16384);
    ck_assert_str_eq(query_text(second, "PRAGMA encoding"), "UTF-16le");
    disconnect(first);
    disconnect(second);
    ck_assert_int_eq(file_bytes("app.db"), 32768);
}
END_TEST

START_TEST(locks_are_sqlites_own)
{
    sqlite3 *writer = start_with_items(0);
    sqlite3 *reader = connect_impatient();
    sqlite3 *late = connect_impatient();

    sqlite3_busy_handler(writer, NULL, NULL);
    execute(writer, "BEGIN IMMEDIATE; UPDATE item SET version = 7 WHERE id = 1");
    ck_assert_int_eq(try_execute(late, "BEGIN IMMEDIATE"), SQLITE_BUSY);
    execute(reader, "BEGIN");
    assert_items(reader, 0);
    ck_assert_int_eq(try_execute(writer, "COMMIT"), SQLITE_BUSY);
    ck_assert_int_eq(try_execute(late, READ), SQLITE_BUSY);
    ck_assert_int_eq(try_execute(reader, BUMP), SQLITE_BUSY);
    execute(reader, "ROLLBACK");
    execute(writer, "COMMIT");
    ck_assert_int_eq(query_integer(late, "SELECT sum(version) FROM item"), 7);
    disconnect(writer);
    disconnect(reader);
    disconnect(late);
}
END_TEST

START_TEST(a_commit_under_an_open_cursor_keeps_the_shared_lock)
{
    sqlite3 *logged = start_with_items(0);
    sqlite3 *other = connect_impatient();
    sqlite3_stmt *cursor;

    ck_assert_int_eq(sqlite3_prepare_v2(logged, READ, -1, &cursor, NULL), SQLITE_OK);
    ck_assert_int_eq(sqlite3_step(cursor), SQLITE_ROW);
    execute(logged, "PRAGMA synchronous=FULL;" BUMP);
    ck_assert_int_eq(try_execute(other, BUMP), SQLITE_BUSY);
    sqlite3_finalize(cursor);
    assert_items(other, 1);
    disconnect(other);
    disconnect(logged);
}
END_TEST

START_TEST(a_commit_waits_for_the_log_unless_synchronous_is_off)
{
    static const char *const modes[] = {"journal_mode=DELETE", "journal_mode=MEMORY",
                                        "locking_mode=EXCLUSIVE"};

    pool_start(SETTINGS("wal_delay=10s"));

    sqlite3 *logged = connect_logged();
    pp_backend *backend = pool_attach();

    execute(logged, "CREATE TABLE t(x); INSERT INTO t VALUES(0)");
    for (int i = 0; i < 3; i++) {
        execute(logged, "PRAGMA %s; PRAGMA synchronous=NORMAL; UPDATE t SET x = x + 1", modes[i]);
        ck_assert(log_is_durable(backend));

        uint64_t syncs = pool_stat("wal_syncs");
        uint64_t bytes = pool_stat("wal_bytes");

        execute(logged, "PRAGMA synchronous=OFF");
        for (int j = 0; j < 100; j++)
            execute(logged, "UPDATE t SET x = x + 1");
        assert_ok(pp_await(backend, PP_LATEST, 0));
        ck_assert_uint_le(pool_stat("wal_syncs"), syncs + 10);
        ck_assert_uint_le(pool_stat("wal_bytes"), bytes + 50000); /* the pages would be 800kB */
    }
    disconnect(logged);
    pp_detach(backend);
}
END_TEST

START_TEST(other_kinds_of_connection_take_turns_with_logged_ones)
{
    static const char *const uris[] = {"file:app.db", "file:app.db?mode=ro", "file:app.db?vfs=pinpool"};
    sqlite3 *logged = start_with_items(0);
    sqlite3 *reader = connect_uri(LOGGED_URI "&mode=ro");

    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(try_once(uris[i], READ), SQLITE_BUSY);
    disconnect(logged);
    ck_assert_int_eq(try_once(uris[0], READ), SQLITE_BUSY);
    ck_assert_int_eq(try_execute(reader, BUMP), SQLITE_READONLY);
    assert_items(reader, 0);
    disconnect(reader);

    sqlite3 *pooled = connect_pooled();
    sqlite3 *plain = connect_plain();

    assert_served_by_pool(pooled);
    execute(plain, "BEGIN;" BUMP);
    ck_assert_int_eq(try_once(LOGGED_URI, READ), SQLITE_BUSY);
    ck_assert_int_eq(try_once(LOGGED_URI, READ),
                     SQLITE_BUSY); /* the first has not dropped the plain one's locks */
    execute(plain, "COMMIT");
    ck_assert_int_eq(try_once(LOGGED_URI, BUMP), SQLITE_OK);
    assert_items(pooled, 2);
    assert_items(plain, 2);
    disconnect(pooled);
    disconnect(plain);
}
END_TEST

static int
die_in_a_transaction(void *journal_mode)
{
    sqlite3 *plain = connect_plain();

    create_items(plain, *(int *) journal_mode);
    execute(plain, BUMP ";" BUMP "; BEGIN;" BUMP);
    die();
    return 1;
}

START_TEST(what_a_killed_plain_writer_left_is_recovered_and_its_journal_mode_stays)
{
    pool_start(NULL);
    ck_assert(child_was_killed(child_start(die_in_a_transaction, &_i)));
    ck_assert_int_gt(file_bytes(_i == WAL ? "app.db-wal" : "app.db-journal"), 0);

    sqlite3 *logged = connect_logged();

    assert_items(logged, 2);
    ck_assert_str_eq(query_text(logged, "PRAGMA journal_mode=WAL"), "delete");
    execute(logged, "PRAGMA locking_mode=EXCLUSIVE");
    ck_assert_str_eq(query_text(logged, "PRAGMA journal_mode=WAL"), "delete");
    execute(logged, BUMP "; VACUUM");
    disconnect(logged);

    sqlite3 *plain = connect_plain();

    assert_items(plain, 3);
    ck_assert_str_eq(query_text(plain, "PRAGMA journal_mode"), _i == WAL ? "wal" : "delete");
    disconnect(plain);
}
END_TEST

START_TEST(a_backup_in_wal_mode_can_be_restored)
{
    pool_start(NULL);

    sqlite3 *source = connect_uri("file:source.db");
    sqlite3 *logged = connect_logged();

    create_items(source, WAL);

    sqlite3_backup *backup = sqlite3_backup_init(logged, "main", source, "main");

    ck_assert_int_eq(sqlite3_backup_step(backup, -1), SQLITE_DONE);
    ck_assert_int_eq(sqlite3_backup_finish(backup), SQLITE_OK);
    assert_items(logged, 0);
    disconnect(logged);
    disconnect(source);
}
END_TEST

START_TEST(attached_databases_commit_and_roll_back_together)
{
    sqlite3 *logged = start_with_items(0);

    ck_assert_int_eq(mkdir("sub", 0700), 0);
    execute(
        logged,
        "ATTACH 'file:sub/b.db?logged=1' AS b; ATTACH 'c.db' AS c; CREATE TABLE b.t(x); CREATE TABLE c.u(x)");
    for (int i = 0; i < 2; i++) {
        execute(logged,
                "PRAGMA synchronous=%d; BEGIN;" BUMP
                "; INSERT INTO t VALUES(1); INSERT INTO u VALUES(1); COMMIT",
                i);
        execute(logged, "BEGIN;" BUMP "; DELETE FROM t; DELETE FROM u; ROLLBACK");
    }
    ck_assert_int_eq(try_once("file:sub/b.db", "SELECT * FROM t"), SQLITE_BUSY);
    execute(logged, "VACUUM INTO 'copy.db'");
    ck_assert_int_eq(try_once("file:copy.db", READ), SQLITE_OK);
    pool_crash();
    pool_start(NULL);
    assert_items(logged, 2);
    ck_assert_int_eq(query_integer(logged, "SELECT count(*) FROM t, u"), 4);
    disconnect(logged);
}
END_TEST

static int
bump_through(void *connection)
{
    execute(connection, BUMP);
    disconnect(connection);
    return 0;
}

START_TEST(an_idle_connection_works_in_a_forked_child)
{
    sqlite3 *logged = start_with_items(0);

    child_join(child_start(bump_through, logged));
    ck_assert_int_eq(try_once("file:app.db", READ), SQLITE_BUSY);
    assert_items(logged, 1);
    disconnect(logged);
    assert_items_on_disk(1);
}
END_TEST

START_TEST(bad_requests_are_refused_and_leave_no_fence)
{
    pool_start(NULL);
    ck_assert_int_eq(try_once("file:app.db?vfs=pinpool&logged=ye", READ), SQLITE_CANTOPEN);
    ck_assert_int_eq(try_once(LOGGED_URI "&nolock=1", READ), SQLITE_CANTOPEN);
    ck_assert(!exists("app.db"));
    write_text("app.db", "This is not a database.");
    ck_assert_int_eq(try_once(LOGGED_URI, READ), SQLITE_NOTADB);
    ck_assert(!exists("app.db-journal"));
    ck_assert_int_eq(file_bytes("app.db"), 23);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite_logged");
    TCase *tcase = sqlite_case(suite, "sqlite_logged");

    tcase_add_loop_test(tcase, rollbacks_and_savepoints_undo_spilled_pages, 0, 2);
    tcase_add_loop_test(tcase, vacuum_changes_the_page_size_and_shortens_the_file, 0, 2);
    tcase_add_test(tcase, a_new_database_is_empty_until_its_first_commit);
    tcase_add_test(tcase, locks_are_sqlites_own);
    tcase_add_test(tcase, a_commit_under_an_open_cursor_keeps_the_shared_lock);
    tcase_add_test(tcase, a_commit_waits_for_the_log_unless_synchronous_is_off);
    tcase_add_test(tcase, other_kinds_of_connection_take_turns_with_logged_ones);
    tcase_add_loop_test(tcase, what_a_killed_plain_writer_left_is_recovered_and_its_journal_mode_stays, 0,
                        JOURNAL_MODES);
    tcase_add_test(tcase, a_backup_in_wal_mode_can_be_restored);
    tcase_add_test(tcase, attached_databases_commit_and_roll_back_together);
    tcase_add_test(tcase, an_idle_connection_works_in_a_forked_child);
    tcase_add_test(tcase, bad_requests_are_refused_and_leave_no_fence);
    return suite;
}

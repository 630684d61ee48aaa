/* test_sqlite_mixing.c - connections through the pool, and plain ones, on one database. */
#include "tests/contrib/sqlite/support.h"

#include <stdio.h>
#include <unistd.h>

/* Holds the whole database, and writes nothing of its own accord. */
#define ROOMY_POOL SETTINGS("shared_buffers=16MB")

static void
run_until_killed(int (*victim)(void *arg), void *arg)
{
    ck_assert(child_was_killed(child_start(victim, arg)));
}

static void
create_and_cache_items(int journal_mode)
{
    pool_start(ROOMY_POOL);

    sqlite3 *plain = connect_plain();

    create_items(plain, journal_mode);
    disconnect(plain);

    sqlite3 *pooled = connect_pooled();

    assert_served_by_pool(pooled);
    disconnect(pooled);
}

START_TEST(plain_reader_sees_each_unsynced_commit)
{
    create_and_cache_items(_i);

    sqlite3 *pooled = connect_pooled();

    /* In exclusive mode no unlock follows the commit; `immutable` reads the bare file all the same. */
    execute(pooled, "PRAGMA locking_mode=EXCLUSIVE");
    for (int version = 1; version <= 3; version++) {
        execute(pooled, "UPDATE item SET version = %d; PRAGMA wal_checkpoint", version);

        sqlite3 *bare = connect_uri("file:app.db?immutable=1");

        assert_items(bare, version);
        disconnect(bare);
    }
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(plain_commit_is_noticed_by_the_next_transaction)
{
    create_and_cache_items(_i);

    sqlite3 *pooled = connect_pooled();
    sqlite3 *plain = connect_plain();

    execute(plain, "UPDATE item SET version = version + 1");
    assert_items(pooled, 1);
    execute(plain, "UPDATE item SET version = version + 1, payload = randomblob(400)");
    execute(pooled, "UPDATE item SET version = version + 1");
    execute(plain, "UPDATE item SET version = version + 1, payload = NULL; VACUUM");
    execute(pooled, "UPDATE item SET version = version + 1");
    assert_items(pooled, 5);
    disconnect(plain);
    disconnect(pooled);
    assert_items_on_disk(5);
    pool_stop();
}
END_TEST

/* The scan pushes the header out of the pool, and leaves the last pages in. */
START_TEST(plain_commit_is_noticed_when_the_header_is_not_cached)
{
    pool_start(SETTINGS("shared_buffers=128kB"));

    sqlite3 *pooled = connect_pooled();
    sqlite3 *plain = connect_plain();

    create_items(pooled, ROLLBACK_JOURNAL);
    assert_items(pooled, 0);
    execute(plain, "UPDATE item SET version = 1");
    ck_assert_int_eq(query_integer(pooled, "SELECT version FROM item ORDER BY id DESC"), 1);
    disconnect(plain);
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(plain_checkpoint_is_busy_while_the_pool_uses_the_wal)
{
    create_and_cache_items(WAL);

    sqlite3 *pooled = connect_pooled();
    sqlite3 *plain = connect_plain();

    execute(plain, "UPDATE item SET version = 1");
    ck_assert_int_eq(sqlite3_wal_checkpoint(plain, "main"), SQLITE_BUSY);
    ck_assert_int_eq(query_integer(pooled, "PRAGMA wal_checkpoint(TRUNCATE)"), 0);
    ck_assert_int_eq(file_bytes("app.db-wal"), 0);
    assert_items(plain, 1);
    disconnect(pooled);
    ck_assert_int_eq(sqlite3_wal_checkpoint(plain, "main"), SQLITE_OK);
    disconnect(plain);
    pool_stop();
}
END_TEST

/* The backend keeps the file open, so the pool itself has no occasion to notice. */
START_TEST(plain_checkpoint_between_connections_is_noticed)
{
    pp_file *file;

    create_and_cache_items(WAL);

    pp_backend *backend = pool_attach();
    sqlite3 *plain = connect_plain();

    assert_ok(pp_open(backend, "app.db", PP_RDONLY | PP_NO_FD, &file));
    execute(plain, "UPDATE item SET version = 1; PRAGMA wal_checkpoint(TRUNCATE)");

    sqlite3 *pooled = connect_pooled();

    assert_items(pooled, 1);
    disconnect(pooled);
    disconnect(plain);
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

static sqlite3 *rival;
static int rival_result = -1;

static void
rival_joins_and_checkpoints(void)
{
    if (rival)
        return;
    rival = connect_pooled();
    assert_items(rival, 1);
    rival_result = sqlite3_wal_checkpoint(rival, "main");
}

START_TEST(pooled_checkpoints_exclude_each_other)
{
    create_and_cache_items(WAL);

    sqlite3 *pooled = connect_pooled();

    execute(pooled, "UPDATE item SET version = 1");
    before_database_write(rival_joins_and_checkpoints);
    ck_assert_int_eq(sqlite3_wal_checkpoint(pooled, "main"), SQLITE_OK);
    ck_assert_int_eq(rival_result, SQLITE_BUSY);
    disconnect(pooled);
    assert_items(rival, 1);
    disconnect(rival);
    pool_stop();
}
END_TEST

/* The newcomer reads the file itself, and finds the cached pages stale when it does get to the pool. */
START_TEST(plain_checkpoint_holds_up_no_pooled_connection)
{
    create_and_cache_items(WAL);

    sqlite3 *plain = connect_plain();

    execute(plain, "UPDATE item SET version = 1");
    before_database_write(rival_joins_and_checkpoints);
    ck_assert_int_eq(sqlite3_wal_checkpoint(plain, "main"), SQLITE_OK);
    ck_assert_int_eq(rival_result, SQLITE_BUSY);
    assert_items(rival, 1);
    assert_served_by_pool(rival);
    ck_assert_int_eq(sqlite3_wal_checkpoint(plain, "main"), SQLITE_BUSY);
    disconnect(plain);
    disconnect(rival);
    pool_stop();
}
END_TEST

START_TEST(checkpoint_lock_that_is_taken_twice_is_released_once)
{
    create_and_cache_items(WAL);

    sqlite3 *pooled = connect_pooled();
    sqlite3 *other = connect_pooled();
    sqlite3_file *file = file_of(pooled);

    assert_items(pooled, 0);
    assert_items(other, 0);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(file->pMethods->xShmLock(file, 1, 1, SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE),
                         SQLITE_OK);
        ck_assert_int_eq(sqlite3_wal_checkpoint(other, "main"), SQLITE_BUSY);
    }
    ck_assert_int_eq(file->pMethods->xShmLock(file, 1, 1, SQLITE_SHM_UNLOCK | SQLITE_SHM_EXCLUSIVE),
                     SQLITE_OK);
    ck_assert_int_eq(sqlite3_wal_checkpoint(other, "main"), SQLITE_OK);
    disconnect(other);
    disconnect(pooled);
    pool_stop();
}
END_TEST

static int
spill_and_die(void *uri)
{
    execute(connect_uri(uri), "BEGIN; UPDATE item SET version = 9, payload = randomblob(400)");
    die();
    return 1;
}

START_TEST(hot_journal_is_rolled_back_by_the_other_kind)
{
    create_and_cache_items(ROLLBACK_JOURNAL);

    sqlite3 *pooled = connect_pooled();
    long long bytes = file_bytes("app.db");

    run_until_killed(spill_and_die, _i ? "file:app.db" : "file:app.db?vfs=pinpool");
    ck_assert_int_gt(file_bytes("app.db"), bytes);
    if (_i == 0)
        assert_items_on_disk(0);
    assert_items(pooled, 0);
    disconnect(pooled);
    pool_stop();
    ck_assert_int_eq(file_bytes("app.db"), bytes);
    assert_items_on_disk(0);
}
END_TEST

static int
create_and_die(void *arg)
{
    (void) arg;
    execute(connect_plain(), "BEGIN; CREATE TABLE t AS SELECT zeroblob(200000)");
    die();
    return 1;
}

/* SQLite would discard the journal of a database that looks empty. */
START_TEST(plain_writer_that_died_in_an_empty_database_is_rolled_back)
{
    pool_start(ROOMY_POOL);

    sqlite3 *pooled = connect_pooled();

    execute(pooled, "BEGIN IMMEDIATE; ROLLBACK");
    run_until_killed(create_and_die, NULL);
    ck_assert_int_gt(file_bytes("app.db"), 0);
    ck_assert_int_eq(query_integer(pooled, "SELECT count(*) FROM sqlite_master"), 0);
    ck_assert_int_eq(file_bytes("app.db"), 0);
    disconnect(pooled);
    pool_stop();
}
END_TEST

/* As a read does that was queued by a connection which has since been killed. */
START_TEST(page_that_was_cached_amid_a_plain_transaction_is_not_served)
{
    pp_file *file;
    char page[4096];

    create_and_cache_items(ROLLBACK_JOURNAL);

    pp_backend *backend = pool_attach();
    sqlite3 *pooled = connect_pooled();
    sqlite3 *plain = connect_plain();

    assert_items(pooled, 0);
    assert_ok(pp_open(backend, "app.db", PP_RDONLY | PP_NO_FD, &file));
    execute(plain, "BEGIN; UPDATE item SET version = 1");
    assert_ok(pp_evict(file));
    ck_assert_int_eq(pp_pread(file, page, sizeof page, 20 * sizeof page), sizeof page);
    execute(plain, "ROLLBACK");
    assert_items(pooled, 0);
    disconnect(plain);
    disconnect(pooled);
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

/* The two files share a ledger, and the new one's connection clears its marks. */
START_TEST(connection_keeps_to_its_file_when_another_takes_the_name)
{
    create_and_cache_items(ROLLBACK_JOURNAL);

    sqlite3 *old = connect_pooled();

    assert_served_by_pool(old);
    execute(old,
            "VACUUM INTO 'file:copy.db?vfs=unix'; UPDATE item SET version = 1; BEGIN; SELECT * FROM item");
    ck_assert_int_eq(rename("copy.db", "app.db"), 0);

    sqlite3 *pooled = connect_pooled();

    assert_items(pooled, 0);
    assert_items(old, 1);
    execute(old, "COMMIT");
    assert_items(old, 1);
    assert_served_by_pool(pooled);
    disconnect(old);
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(connection_does_not_follow_its_name_to_another_file)
{
    create_and_cache_items(ROLLBACK_JOURNAL);

    sqlite3 *pooled = connect_pooled();

    execute(pooled, "VACUUM INTO 'file:copy.db?vfs=unix'");
    pool_stop();
    ck_assert_int_eq(rename("copy.db", "app.db"), 0);
    pool_start(ROOMY_POOL);
    ck_assert_int_eq(try_execute(pooled, "SELECT sum(version) FROM item"), SQLITE_IOERR);
    disconnect(pooled);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite_mixing");
    TCase *tcase = sqlite_case(suite, "mixing");

    tcase_add_loop_test(tcase, plain_reader_sees_each_unsynced_commit, 0, JOURNAL_MODES);
    tcase_add_loop_test(tcase, plain_commit_is_noticed_by_the_next_transaction, 0, JOURNAL_MODES);
    tcase_add_test(tcase, plain_commit_is_noticed_when_the_header_is_not_cached);
    tcase_add_test(tcase, plain_checkpoint_is_busy_while_the_pool_uses_the_wal);
    tcase_add_test(tcase, plain_checkpoint_between_connections_is_noticed);
    tcase_add_test(tcase, pooled_checkpoints_exclude_each_other);
    tcase_add_test(tcase, plain_checkpoint_holds_up_no_pooled_connection);
    tcase_add_test(tcase, checkpoint_lock_that_is_taken_twice_is_released_once);
    tcase_add_loop_test(tcase, hot_journal_is_rolled_back_by_the_other_kind, 0, 2);
    tcase_add_test(tcase, plain_writer_that_died_in_an_empty_database_is_rolled_back);
    tcase_add_test(tcase, page_that_was_cached_amid_a_plain_transaction_is_not_served);
    tcase_add_test(tcase, connection_keeps_to_its_file_when_another_takes_the_name);
    tcase_add_test(tcase, connection_does_not_follow_its_name_to_another_file);
    return suite;
}

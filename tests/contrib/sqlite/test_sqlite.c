/* test_sqlite.c - SQLite's features work through the pinpool VFS. */
#include "tests/contrib/sqlite/support.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMALL_POOL SETTINGS("shared_buffers=256kB")

START_TEST(connections_share_one_cache)
{
    sqlite3 *plain = connect_plain();

    create_items(plain, _i);
    disconnect(plain);
    pool_start(SETTINGS("shared_buffers=4MB"));

    sqlite3 *first = connect_pooled();

    assert_items(first, 0);
    ck_assert_uint_ge(pool_stat("blocks_read") * 8192, file_bytes("app.db") - 8192);

    /* Neither a commit, a checkpoint nor a newcomer costs the cached pages. */
    uint64_t blocks_read = pool_stat("blocks_read");

    execute(first, "UPDATE item SET version = 1; PRAGMA wal_checkpoint");

    sqlite3 *second = connect_pooled();

    assert_items(second, 1);
    disconnect(first);
    disconnect(second);
    first = connect_pooled();
    assert_items(first, 1);
    ck_assert_uint_le(pool_stat("blocks_read"), blocks_read + 1);
    disconnect(first);
    pool_await_stat("backends", 0);
    pool_assert_idle();
    pool_stop();
}
END_TEST

START_TEST(any_page_size_works_on_any_pool)
{
    static const int page_sizes[] = {512, 4096, 16384, 65536};

    pool_start(_i / JOURNAL_MODES ? SETTINGS("page_size=64kB", "shared_buffers=1MB") : SMALL_POOL);
    for (size_t i = 0; i < sizeof page_sizes / sizeof *page_sizes; i++) {
        sqlite3 *pooled = connect_pooled();

        execute(pooled, "PRAGMA journal_mode=DELETE; DROP TABLE IF EXISTS item; PRAGMA page_size=%d; VACUUM",
                page_sizes[i]);
        create_items(pooled, _i % JOURNAL_MODES);
        execute(pooled, "UPDATE item SET version = 1; PRAGMA wal_checkpoint");
        assert_items(pooled, 1);
        ck_assert_int_eq(file_bytes("app.db"), page_sizes[i] * query_integer(pooled, "PRAGMA page_count"));
        disconnect(pooled);
        assert_items_on_disk(1);
    }
    pool_stop();
}
END_TEST

START_TEST(rollback_undoes_spilled_pages_in_every_mode)
{
    static const char *const modes[] = {"journal_mode=DELETE",  "journal_mode=TRUNCATE",
                                        "journal_mode=PERSIST", "journal_mode=MEMORY",
                                        "journal_mode=WAL",     "synchronous=FULL"};

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, ROLLBACK_JOURNAL);
    execute(pooled, "PRAGMA locking_mode=%s", _i ? "EXCLUSIVE" : "NORMAL");
    for (int i = 0; i < 6; i++) {
        execute(pooled, "PRAGMA %s; UPDATE item SET version = %d", modes[i], i);
        execute(pooled, "BEGIN; UPDATE item SET version = -1; SAVEPOINT s; DELETE FROM item; ROLLBACK TO s;"
                        "INSERT INTO item VALUES (NULL, -1, zeroblob(100000)); ROLLBACK");
        assert_items(pooled, i);
    }
    disconnect(pooled);
    assert_items_on_disk(5);
    pool_stop();
}
END_TEST

START_TEST(vacuum_shrinks_the_file_whatever_the_chunk_size)
{
    int chunk_bytes = 4 << 20;

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    ck_assert_int_eq(sqlite3_file_control(pooled, "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk_bytes), SQLITE_OK);
    create_items(pooled, _i);
    ck_assert_int_eq(file_bytes("app.db"), 4096 * query_integer(pooled, "PRAGMA page_count"));
    execute(pooled, "UPDATE item SET payload = NULL; VACUUM; PRAGMA wal_checkpoint");
    ck_assert_int_lt(file_bytes("app.db"), 50000);
    execute(pooled, "UPDATE item SET version = 1, payload = randomblob(300)");
    assert_items(pooled, 1);
    disconnect(pooled);
    assert_items_on_disk(1);
    pool_stop();
}
END_TEST

START_TEST(mmap_size_does_not_bypass_the_pool)
{
    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    ck_assert_str_eq(query_text(pooled, "PRAGMA mmap_size=100000000"), "0");
    create_items(pooled, ROLLBACK_JOURNAL);

    uint64_t blocks_read = pool_stat("blocks_read");

    assert_items(pooled, 0);
    ck_assert_uint_gt(pool_stat("blocks_read"), blocks_read);
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(file_has_a_vfs_name_and_zero_fills_short_reads)
{
    char *names = NULL;
    sqlite3_file *file;
    char bytes[8];

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    sqlite3_file_control(pooled, "main", SQLITE_FCNTL_VFSNAME, (void *) &names);
    ck_assert_str_eq(names, "pinpool/unix");
    sqlite3_free(names);

    execute(pooled, "CREATE TABLE t(x); INSERT INTO t VALUES ('tail')"); /* a row ends where its page does */
    file = file_of(pooled);
    memset(bytes, 'x', sizeof bytes);
    ck_assert_int_eq(file->pMethods->xRead(file, bytes, 8, file_bytes("app.db") - 4),
                     SQLITE_IOERR_SHORT_READ);
    ck_assert_mem_eq(bytes, "tail\0\0\0", 8);
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(one_transaction_spans_attached_databases)
{
    pool_start(SMALL_POOL);
    ck_assert_int_eq(mkdir("elsewhere", 0700), 0);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, ROLLBACK_JOURNAL);
    execute(pooled, "VACUUM INTO 'second.db'; VACUUM INTO 'file:elsewhere/third.db?vfs=unix';"
                    "ATTACH 'second.db' AS second; ATTACH 'file:elsewhere/third.db?vfs=unix' AS third;"
                    "PRAGMA synchronous=FULL; BEGIN; UPDATE main.item SET version = 1;"
                    "UPDATE second.item SET version = 2; UPDATE third.item SET version = 3; COMMIT");
    pool_await_stat("backends", 2);
    ck_assert_int_eq(try_execute(pooled, "ATTACH '/no-pool.db' AS no_pool"), SQLITE_CANTOPEN);
    disconnect(pooled);

    sqlite3 *plain = connect_uri("file:second.db");

    assert_items(plain, 2);
    disconnect(plain);
    assert_items_on_disk(1);
    pool_stop();
}
END_TEST

START_TEST(read_only_connection_reads_through_the_pool)
{
    static const char *const uris[] = {"file:app.db?vfs=pinpool&mode=ro",
                                       "file:app.db?vfs=pinpool&immutable=1"};

    pool_start(SMALL_POOL);
    for (int version = 0; version < 2; version++) {
        sqlite3 *plain = connect_plain();
        uint64_t blocks_read = pool_stat("blocks_read");

        if (version == 0)
            create_items(plain, _i);
        execute(plain, "UPDATE item SET version = %d", version);
        disconnect(plain);

        sqlite3 *reader = connect_uri(uris[version]);

        assert_items(reader, version);
        ck_assert_uint_gt(pool_stat("blocks_read"), blocks_read);
        ck_assert_int_eq(try_execute(reader, "DELETE FROM item"), SQLITE_READONLY);
        disconnect(reader);
    }
    pool_stop();
}
END_TEST

static void
assert_refused(const char *cause)
{
    sqlite3 *connection;

    ck_assert_int_eq(
        sqlite3_open_v2("app.db", &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, "pinpool"),
        SQLITE_CANTOPEN);
    ck_assert_msg(strstr(sqlite3_errmsg(connection), cause), "%s", sqlite3_errmsg(connection));
    disconnect(connection);
}

START_TEST(refusal_names_its_cause)
{
    assert_refused("no pool");
    ck_assert_int_ne(access("app.db", F_OK), 0);

    pool_start(SETTINGS("shared_buffers=256kB", "max_backends=1"));

    sqlite3 *pooled = connect_pooled();

    assert_refused("max_backends");
    disconnect(pooled);
    pool_stop();
}
END_TEST

static int
finds_database_locked(void *arg)
{
    struct flock lock = {.l_type = F_RDLCK};

    (void) arg;
    return fcntl(open("app.db", O_RDONLY | O_CLOEXEC), F_GETLK, &lock) != 0 || lock.l_type != F_WRLCK;
}

START_TEST(locks_survive_misses_and_other_connections)
{
    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();
    sqlite3 *other = connect_pooled();

    create_items(pooled, ROLLBACK_JOURNAL);
    assert_items(other, 0);
    execute(pooled, "BEGIN EXCLUSIVE; UPDATE item SET version = 1");
    disconnect(other);
    child_join(child_start(finds_database_locked, NULL));
    execute(pooled, "COMMIT");
    disconnect(pooled);
    pool_stop();
}
END_TEST

enum {
    WORKERS = 4,
    UPDATES = 5
};

static int
update_items(void *connection)
{
    for (int i = 0; i < UPDATES; i++)
        execute(connection, "BEGIN IMMEDIATE; UPDATE item SET version = version + 1; COMMIT;"
                            "PRAGMA wal_checkpoint");
    disconnect(connection);
    return 0;
}

static void *
update_items_in_thread(void *connection)
{
    update_items(connection);
    return NULL;
}

START_TEST(threads_use_connections_that_another_opened)
{
    pthread_t threads[WORKERS];

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, _i);
    for (int i = 0; i < WORKERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, update_items_in_thread, connect_pooled()), 0);
    for (int i = 0; i < WORKERS; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    assert_items(pooled, WORKERS * UPDATES);
    disconnect(pooled);
    pool_stop();
}
END_TEST

START_TEST(idle_connection_works_on_both_sides_of_a_fork)
{
    pid_t children[WORKERS];

    pool_start(SMALL_POOL);

    sqlite3 *pooled = connect_pooled();

    create_items(pooled, ROLLBACK_JOURNAL);
    for (int i = 0; i < WORKERS; i++)
        children[i] = child_start(update_items, pooled);
    for (int i = 0; i < WORKERS; i++)
        child_join(children[i]);
    assert_items(pooled, WORKERS * UPDATES);
    disconnect(pooled);
    pool_assert_idle();
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite");
    TCase *tcase = sqlite_case(suite, "features");

    tcase_add_loop_test(tcase, connections_share_one_cache, 0, JOURNAL_MODES);
    tcase_add_loop_test(tcase, any_page_size_works_on_any_pool, 0, 2 * JOURNAL_MODES);
    tcase_add_loop_test(tcase, rollback_undoes_spilled_pages_in_every_mode, 0, 2);
    tcase_add_loop_test(tcase, vacuum_shrinks_the_file_whatever_the_chunk_size, 0, JOURNAL_MODES);
    tcase_add_test(tcase, mmap_size_does_not_bypass_the_pool);
    tcase_add_test(tcase, file_has_a_vfs_name_and_zero_fills_short_reads);
    tcase_add_test(tcase, one_transaction_spans_attached_databases);
    tcase_add_loop_test(tcase, read_only_connection_reads_through_the_pool, 0, JOURNAL_MODES);
    tcase_add_test(tcase, refusal_names_its_cause);
    tcase_add_test(tcase, locks_survive_misses_and_other_connections);
    tcase_add_loop_test(tcase, threads_use_connections_that_another_opened, 0, JOURNAL_MODES);
    tcase_add_test(tcase, idle_connection_works_on_both_sides_of_a_fork);
    return suite;
}

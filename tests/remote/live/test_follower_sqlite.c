/* test_follower_sqlite.c - SQLite reads a logged database on a follower. */
#include "tests/contrib/sqlite/support.h"
#include "tests/remote/live/following.h"

#include <sys/stat.h>
#include <unistd.h>

#define FOLLOWED_URI "file:" FOLLOWER "/sub/app.db?vfs=pinpool&logged=1"

static pp_backend *writer, *follower;
static sqlite3 *writing, *reading;

static void
start_both(void)
{
    start_writer(WRITER, ARGUMENTS("-c", "shared_buffers=2MB"));
    writer = attach_to(WRITER);
    ck_assert_int_eq(mkdir(WRITER "/sub", 0700), 0);
    writing = connect_uri("file:" WRITER "/sub/app.db?vfs=pinpool&logged=1");
    create_items(writing, ROLLBACK_JOURNAL);
    publish(writer);
    start_follower(ARGUMENTS("-c", "shared_buffers=32"));
    follower = attach_to(FOLLOWER);
    reading = connect_uri(FOLLOWED_URI);
}

START_TEST(it_reads_each_commit_and_cannot_write)
{
    start_both();
    assert_items(reading, 0);
    ck_assert_int_eq(try_execute(reading, "UPDATE item SET version = 9"), SQLITE_READONLY);
    ck_assert_int_eq(try_once("file:" FOLLOWER "/none.db?vfs=pinpool&logged=1", "SELECT 1"), SQLITE_CANTOPEN);
    ck_assert_int_ne(access(FOLLOWER "/none.db", F_OK), 0);

    execute(reading, "BEGIN; SELECT count(*) FROM item");
    execute(writing, "UPDATE item SET version = 1");

    uint64_t mark = publish(writer);

    while (stat_of(follower, "remote_lag_ms") < 50) {
        assert_fails(pp_await(follower, mark, PP_NOWAIT), EAGAIN, "PP_NOWAIT");
        test_pause();
    }
    assert_items(reading, 0);
    execute(reading, "COMMIT");
    assert_ok(pp_await(follower, mark, 0));
    assert_items(reading, 1);

    /* Too large for one transaction of the writer's pool. */
    execute(writing,
            "BEGIN; UPDATE item SET version = 2; CREATE TABLE large AS SELECT randomblob(3000000); COMMIT");
    execute(writing, "DROP TABLE large; VACUUM");
    disconnect(writing);
    catch_up(writer, follower);
    assert_items(reading, 2);

    pinpool_ok("restart", "-D", FOLLOWER);
    assert_items(reading, 2);
}
END_TEST

/* SQLite by itself would raise the change counter only once for such a writer. */
START_TEST(it_sees_each_commit_of_an_exclusive_writer)
{
    start_both();
    execute(writing, "PRAGMA locking_mode = EXCLUSIVE");
    for (int version = 1; version <= 3; version++) {
        execute(writing, "UPDATE item SET version = %d WHERE id = 1", version);
        catch_up(writer, follower);
        ck_assert_int_eq(query_integer(reading, "SELECT version FROM item WHERE id = 1"), version);
    }
}
END_TEST

START_TEST(it_is_busy_while_the_journal_is_not_empty)
{
    start_both();

    pp_file *journal = open_in(writer, "sub/app.db-wal", PP_LOGGED);

    put_word(journal, 0, 1);
    catch_up(writer, follower);
    ck_assert_int_eq(try_once(FOLLOWED_URI, "SELECT count(*) FROM item"), SQLITE_BUSY);
    assert_ok(pp_truncate(journal, 0));
    publish(writer);
    assert_items(reading, 0);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("follower sqlite");
    TCase *all = sqlite_case(suite, "all");

    tcase_add_test(all, it_reads_each_commit_and_cannot_write);
    tcase_add_test(all, it_sees_each_commit_of_an_exclusive_writer);
    tcase_add_test(all, it_is_busy_while_the_journal_is_not_empty);
    return suite;
}

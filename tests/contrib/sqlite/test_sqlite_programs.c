/* test_sqlite_programs.c - the sqlite3 shell and Python load the VFS as docs/sqlite.md says. */
#include "tests/contrib/sqlite/support.h"
#include "tests/support/program.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PYTHON "/usr/bin/python3"

static const char *
shell(int code, const char *sql)
{
    ck_assert_int_eq(symlink(build_path("pinpool_sqlite.so"), "pinpool_sqlite.so"), 0);
    return program_exits(code, "sqlite3", "-init", "/dev/null", "-bail", "-cmd", ".load ./pinpool_sqlite",
                         "-cmd", ".open file:app.db?vfs=pinpool", ":memory:", ".vfsname", sql);
}

static void
create_plain_items(int journal_mode)
{
    sqlite3 *plain = connect_plain();

    create_items(plain, journal_mode);
    disconnect(plain);
}

START_TEST(shell_updates_through_the_pool)
{
    create_plain_items(_i);
    pool_start(SETTINGS("shared_buffers=256kB"));
    ck_assert_str_eq(shell(0, "UPDATE item SET version = 1; PRAGMA integrity_check"), "pinpool/unix\nok\n");
    ck_assert_uint_gt(pool_stat("blocks_read"), 0);
    assert_items_on_disk(1);
    pool_stop();
}
END_TEST

START_TEST(shell_says_that_no_pool_runs)
{
    ck_assert_ptr_nonnull(strstr(shell(1, "SELECT * FROM item"), "pinpool: no pool"));
}
END_TEST

static const char python_workers[] =
    "import multiprocessing, sqlite3, sys\n"
    "loader = sqlite3.connect(':memory:')\n"
    "loader.enable_load_extension(True)\n"
    "loader.load_extension(sys.argv[1])\n"
    "loader.close()\n"
    "def work(_):\n"
    "    db = sqlite3.connect('file:app.db?vfs=pinpool', uri=True, timeout=100)\n"
    "    with db:\n"
    "        db.execute('UPDATE item SET version = version + 1')\n"
    "    db.close()\n"
    "with multiprocessing.get_context('fork').Pool(3) as workers:\n"
    "    workers.map(work, range(6))\n";

START_TEST(pre_forked_python_workers_share_the_pool)
{
    create_plain_items(_i);
    pool_start(SETTINGS("shared_buffers=256kB"));
    program_exits(0, PYTHON, "-c", python_workers, build_path("pinpool_sqlite"));
    ck_assert_uint_gt(pool_stat("blocks_read"), 0);
    assert_items_on_disk(6);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sqlite_programs");
    TCase *tcase = sqlite_case(suite, "programs");

    if (SANITIZED) {
        (void) fprintf(stderr, "skipped: other programs cannot load an extension built with a sanitizer\n");
        return suite;
    }
    tcase_add_loop_test(tcase, shell_updates_through_the_pool, 0, JOURNAL_MODES);
    tcase_add_test(tcase, shell_says_that_no_pool_runs);
    if (access(PYTHON, X_OK) == 0)
        tcase_add_loop_test(tcase, pre_forked_python_workers_share_the_pool, 0, JOURNAL_MODES);
    else
        (void) fprintf(stderr, "skipped: " PYTHON " is not installed\n");
    return suite;
}

/* test_log_faults.c - a disk that fails or fills up costs no commit that was acknowledged. */
#include "tests/support/crashing.h"

#include "bufmgr/open_file.h"
#include "proc/control.h"
#include "tests/support/confine.h"
#include "tests/support/wrappers/intercept.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define ONLY_WHEN_AWAITED "wal_delay=1min"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(path_resolve) __real_path_resolve, __wrap_path_resolve;

/* The kernel needs memory for this, so it fails when an allocation would. */
int
__wrap_path_resolve(int dir_fd, const char *path, bool follow, char to[PATH_BYTES])
{
    void *volatile memory = malloc(1);
    int status = memory ? __real_path_resolve(dir_fd, path, follow, to) : path_fail_open(ENOMEM, path);

    free(memory);
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
commit_durably(pp_file *file, uint64_t offset, size_t length, char letter)
{
    must_write(file, offset, length, letter);
    assert_ok(pp_await(backend, PP_LATEST, 0));
}

/* One call fails, once. The next would succeed. */
static void
break_the_log(pp_file *file, enum primitive primitive)
{
    pool_assert_idle();
    must_write(file, 0, 5, 'b');
    intercept_fail_nth(primitive, 1, EIO);
    assert_fails(pp_await(backend, PP_LATEST, 0), EIO, "restart the pool");
}

static void
stop_with_a_failure(void)
{
    int status;

    assert_ok(pp_detach(backend));
    assert_fails(control_stop(test_dir(), false), EIO, "");
    ck_assert(waitpid(small_pool_launcher(), &status, 0) > 0 && WIFEXITED(status));
    ck_assert_int_eq(WEXITSTATUS(status), 1);
    ck_assert_uint_gt(log_bytes(), 0);
}

START_TEST(a_failed_write_or_sync_of_the_log_is_never_retried_into_success)
{
    uint64_t acknowledged;

    logged_pool_start(SETTINGS(ONLY_WHEN_AWAITED, "io_workers=1"));

    pp_file *file = open_logged("f", 0);
    pp_file *unlogged = must_make(backend, "u", "a10");

    commit_durably(file, 0, 10, 'a');
    assert_ok(pp_mark(backend, &acknowledged));
    break_the_log(file, _i ? ON_SYNC : ON_WRITE);
    worker_replace(backend, WAL_WRITER_SLOT);
    assert_fails(pp_await(backend, PP_LATEST, 0), EIO, "has failed");
    assert_fails(pp_await(backend, PP_LATEST, PP_NOWAIT), EIO, "has failed");
    assert_ok(pp_await(backend, acknowledged, 0));

    assert_fails(try_write(file, 0, 20, 'c'), EIO, "has failed");
    assert_fails(pp_truncate(file, 1), EIO, "has failed");
    assert_fails(pp_sync(file), EIO, "");
    assert_in_pool(file, "b5 a5");
    must_write(unlogged, 0, 5, 'u');
    pool_assert_sound();

    stop_with_a_failure();
    assert_on_disk("u", "u5 a5");
    assert_on_disk("f", "");
    logged_pool_start(NULL);
    assert_on_disk("f", _i ? "b5 a5" : "a10"); /* this sync only said that it had failed */
    commit_durably(open_logged("f", 0), 0, 10, 'd');
    logged_pool_end();
}
END_TEST

static int
commit_and_await(pp_backend *own, pp_file *file)
{
    int status = try_write(file, 0, 1, 'x');

    return status < 0 ? status : pp_await(own, PP_LATEST, 0);
}

START_TEST(those_who_wait_for_this_frame_and_for_the_next_all_get_the_error)
{
    struct actor waiters[2];

    logged_pool_start(SETTINGS(ONLY_WHEN_AWAITED));
    open_logged("data", 0);
    open_flags = PP_LOGGED;
    pool_assert_idle();
    intercept_fail_nth(ON_SYNC, 1, EIO);
    intercept_hold_next(ON_SYNC);
    for (int i = 0; i < 2; i++) {
        waiters[i] = actor_start(commit_and_await);
        intercept_await_held();
        slot_await_sleep(backend, waiters[i].slot, WAIT_LOG);
    }
    intercept_let_go();
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(actor_result(&waiters[i]), -EIO);
        child_kill(waiters[i].pid);
    }
    stop_with_a_failure();
}
END_TEST

/* The closed logged file is the oldest in the table, but can no longer leave it. */
START_TEST(after_the_log_has_failed_a_full_file_table_still_makes_room)
{
    logged_pool_start(SETTINGS(ONLY_WHEN_AWAITED, "max_files=3"));
    assert_ok(pp_close(open_logged("closed", 0)));
    break_the_log(open_logged("f", 0), ON_SYNC);
    for (char name[] = "0"; *name < '3'; ++*name)
        assert_ok(pp_close(must_make(backend, name, "a1")));
    stop_with_a_failure();
}
END_TEST

START_TEST(a_logged_file_whose_sync_failed_keeps_the_log_and_is_mended_from_it)
{
    logged_pool_start(SETTINGS(ONLY_WHEN_AWAITED));

    pp_file *file = open_logged("f", 0);

    commit_durably(file, 0, 10, 'a');
    pool_assert_idle();
    intercept_fail_nth(ON_SYNC, 1, EIO);
    assert_fails(pp_sync(file), EIO, "");
    assert_fails(pp_checkpoint(backend), EIO, "");
    stop_with_a_failure();
    put_on_disk("f", "_10"); /* as the kernel may have left it */
    logged_pool_start(NULL);
    assert_on_disk("f", "a10");
    logged_pool_end();
}
END_TEST

/*
 * Whatever a rename answers, the log must not be left with an intent that is over: recovery would carry it
 * out on the next file of that name.
 */
static void
rename_with_a_failure(enum primitive primitive, uint64_t nth)
{
    pp_file *file = open_logged("old", 0);

    commit_durably(file, 0, 10, 'a');
    assert_ok(pp_sync(file));
    pool_assert_idle();
    intercept_fail_nth(primitive, nth, EIO);
    pp_rename(backend, "old", "new");
    intercept_fail_none();

    bool moved = access("new", F_OK) == 0;
    bool goes_on = try_write(file, 0, 5, 'b') == 0;

    if (moved && goes_on)
        put_on_disk("old", "n3");
    ck_assert(pp_await(backend, PP_LATEST, 0) == 0 || !goes_on);
    crash_and_recover();
    if (goes_on) {
        assert_on_disk("old", moved ? "n3" : "b5 a5");
        assert_on_disk("new", moved ? "b5 a5" : "missing");
    } else {
        assert_on_disk(access("new", F_OK) == 0 ? "new" : "old", "a10");
    }
    pp_unlink(backend, "old", 0);
    pp_unlink(backend, "new", 0);
}

START_TEST(a_rename_recovers_as_it_was_seen_whichever_of_its_calls_fails)
{
    static const enum primitive primitives[] = {ON_ALLOCATE,       ON_OPEN,   ON_WRITE, ON_SYNC,
                                                ON_SYNC_DIRECTORY, ON_RENAME, ON_UNLINK};
    uint64_t nth = 0;

    intercept_spare(true);
    logged_pool_start(SETTINGS(ONLY_WHEN_AWAITED, "max_wal_size=4MB"));
    do
        rename_with_a_failure(primitives[_i], ++nth);
    while (intercept_failures() > 0);
    ck_assert_uint_gt(nth, 1);
    logged_pool_end();
}
END_TEST

static int
checkpoint(pp_backend *own, pp_file *file)
{
    (void) file;
    return pp_checkpoint(own);
}

/* A checkpoint copies the names with no lock, and snprintf() begins by emptying the one that it replaces. */
START_TEST(a_checkpoint_that_finds_a_name_half_changed_can_be_recovered_from)
{
    logged_pool_start(SETTINGS(ONLY_WHEN_AWAITED));
    open_flags = PP_LOGGED;
    open_logged("data", 0);
    must_write(open_logged("sick", 0), 0, 1, 's');

    pp_file *file = open_logged("old", 0);
    char *name = wal_binding(&backend->pool.wal, file->id)->path;

    intercept_hang_sick(ON_WRITE);

    struct actor checkpointer = actor_start(checkpoint);

    await_that(intercept_hanging() > 0);
    assert_ok(pp_rename(backend, "old", "new"));
    name[0] = '\0';
    intercept_cure();
    assert_ok(actor_result(&checkpointer));
    child_kill(checkpointer.pid);
    name[0] = 'n';
    must_write(file, 0, 10, 'a');
    await_crash_and_recover();
    assert_on_disk("new", "a10");
    logged_pool_end();
}
END_TEST

static void
fill_disk(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    while (write(fd, (char[PAGE]){0}, PAGE) > 0)
        continue;
    ck_assert_int_eq(errno, ENOSPC);
    close(fd);
}

static char
letter_of(int commit)
{
    return (char) ('a' + commit % 26);
}

static void
assert_last_commit_is(const char *runs, int commit)
{
    char expected[16];

    (void) snprintf(expected, sizeof expected, "%c%d", letter_of(commit), PAGE);
    ck_assert_str_eq(runs, expected);
}

START_TEST(a_full_disk_loses_nothing_and_clears_when_space_does)
{
    int commits = 0;
    int status;

    if (!confine_tmpfs(test_dir(), "size=4m"))
        return;
    ck_assert_int_eq(chdir(test_dir()), 0);
    put_on_disk("f", "_4096");
    logged_pool_start(NULL);

    pp_file *file = open_logged("f", 0);

    pool_assert_idle();
    fill_disk("ballast");
    while ((status = try_write(file, 0, PAGE, letter_of(commits + 1))) == 0)
        commits++;
    assert_fails(status, ENOSPC, "the write-ahead log is full");
    ck_assert_int_gt(commits, 0);
    assert_last_commit_is(runs_in_pool(file), commits);
    assert_ok(pp_await(backend, PP_LATEST, 0));
    if (_i)
        crash();
    ck_assert_int_eq(unlink("ballast"), 0);
    if (_i == 2) /* as after a crash in the making of a log file that would not have fitted */
        fill_disk("pinpool.wal/next");
    /* A try at making room that had already failed may still be reported. */
    for (int last = commits + 500; !_i && commits < last; commits += status == 0)
        if ((status = try_write(file, 0, PAGE, letter_of(commits + 1))) < 0)
            ck_assert(status == -ENOSPC && commits == last - 500);
    _i ? logged_pool_start(NULL) : await_crash_and_recover();
    assert_last_commit_is(runs_on_disk("f"), commits);
    logged_pool_end();
}
END_TEST

/* As on a file system that copies on write, where even space that was written in advance can run out. */
START_TEST(a_frame_that_finds_no_space_is_written_once_there_is_some)
{
    logged_pool_start(SETTINGS(ONLY_WHEN_AWAITED));
    must_write(open_logged("f", 0), 0, 10, 'a');
    pool_assert_idle();
    intercept_fail_nth(ON_WRITE, 1, ENOSPC);
    assert_ok(pp_await(backend, PP_LATEST, 0));
    ck_assert(intercept_failures() == 1 && pool_log_has("waiting for space"));
    crash_and_recover();
    assert_on_disk("f", "a10");
    logged_pool_end();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("log faults");
    TCase *tcase = test_case(suite, "faults");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, a_failed_write_or_sync_of_the_log_is_never_retried_into_success, 0, 2);
    tcase_add_test(tcase, those_who_wait_for_this_frame_and_for_the_next_all_get_the_error);
    tcase_add_test(tcase, after_the_log_has_failed_a_full_file_table_still_makes_room);
    tcase_add_test(tcase, a_logged_file_whose_sync_failed_keeps_the_log_and_is_mended_from_it);
    tcase_add_loop_test(tcase, a_rename_recovers_as_it_was_seen_whichever_of_its_calls_fails, 0, 7);
    tcase_add_test(tcase, a_checkpoint_that_finds_a_name_half_changed_can_be_recovered_from);
    tcase_add_loop_test(tcase, a_full_disk_loses_nothing_and_clears_when_space_does, 0, 3);
    tcase_add_test(tcase, a_frame_that_finds_no_space_is_written_once_there_is_some);
    return suite;
}

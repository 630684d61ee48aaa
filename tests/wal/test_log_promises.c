/* test_log_promises.c - when commits become durable, what they cost, and where the log may be and go. */
#include "tests/support/crashing.h"

#include "proc/control.h"
#include "tests/support/confine.h"
#include "tests/support/wrappers/intercept.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What the WAL writer is up to. The test can put its clock forward, and hold it as it is about to doze. */
static struct {
    AO_t ahead_ns, deadline, holds, is_held;
} * writer;

static bool is_writer;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
__typeof__(wait_begin) __real_wait_begin, __wrap_wait_begin;

int
__wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int status = __real_clock_gettime(clock, now);

    now->tv_sec += is_writer ? (time_t) (word_load(&writer->ahead_ns) / NS_PER_S) : 0;
    return status;
}

struct waiter
__wrap_wait_begin(const struct member *member, wait_key key, uint64_t deadline)
{
    if (wait_key_kind(key) == WAIT_COMMITS) {
        is_writer = true;
        word_store(&writer->deadline, deadline);
        while (deadline == NO_DEADLINE && word_load(&writer->holds)) {
            word_store(&writer->is_held, true);
            test_pause();
        }
    }
    return __real_wait_begin(member, key, deadline);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
set_up(void)
{
    writer = shared_alloc(sizeof *writer);
    intercept_start_without_syncs();
}

static uint64_t
take_mark(void)
{
    uint64_t mark;

    assert_ok(pp_mark(backend, &mark));
    return mark;
}

/* ---- Time ---- */

START_TEST(a_commit_becomes_durable_though_nobody_waits)
{
    logged_pool_start(SETTINGS("wal_delay=10ms"));
    must_write(open_logged("f", 0), 0, 10, 'a');
    await_that(word_load(&log_state()->durable) >= take_mark());
    crash_and_recover();
    assert_on_disk("f", "a10");
    logged_pool_end();
}
END_TEST

/* The commit comes once the writer has chosen to doze: before it says so, or after it has fallen asleep. */
START_TEST(a_writer_that_dozes_off_still_looks_within_wal_delay)
{
    logged_pool_start(SETTINGS("wal_delay=1min", "io_workers=1"));

    pp_file *file = open_logged("f", 0);

    slot_await_sleep(backend, WAL_WRITER_SLOT, WAIT_COMMITS);
    word_store(&writer->holds, _i);
    word_store(&writer->ahead_ns, 11 * NS_PER_S);
    wal_wake_writer(&backend->pool.wal);
    await_that(word_load(_i ? &writer->is_held : &log_state()->writer_dozes));
    must_write(file, 0, 10, 'a');
    word_store(&writer->holds, false);
    while (word_load(&writer->deadline) == NO_DEADLINE)
        ck_assert(!_i || slot_wait(backend, WAL_WRITER_SLOT) != WAIT_COMMITS ||
                  process_state(slot_pid(backend, WAL_WRITER_SLOT)) != 'S' ||
                  word_load(&writer->deadline) != NO_DEADLINE);
    ck_assert_uint_le(word_load(&writer->deadline), clock_now() + (11 + 30) * NS_PER_S);
    logged_pool_end();
}
END_TEST

static int
commit_under_seccomp(void *arg)
{
    pp_backend *own = pool_attach();
    pp_file *file = must_open(own, "f", PP_LOGGED);
    int status = 0;

    (void) arg;
    must_write(file, 0, 2 * PAGE, 'a');
    if (!confine_to_call(SYS_exit_group))
        return 0;
    for (uint64_t i = 0, mark; status == 0 && i < 500; i++)
        status = pp_begin(own, 0) || pp_pwrite(file, &i, sizeof i, 0) < 0 ||
                 pp_pwrite(file, &i, sizeof i, PAGE) < 0 || pp_commit(own) || pp_mark(own, &mark);
    return (int) syscall(SYS_exit_group, status); /* a sanitizer's _exit makes calls of its own */
}

START_TEST(a_logged_commit_makes_no_system_call)
{
    logged_pool_start(SETTINGS("wal_delay=1ms")); /* so that epochs end meanwhile */
    open_logged("f", 0);
    child_join(child_start(commit_under_seccomp, NULL));
    logged_pool_end();
}
END_TEST

/* ---- Size ---- */

static int
commit_pages(pp_file *file, size_t pages, char letter)
{
    assert_ok(pp_begin(backend, 0));
    must_write(file, 0, pages * PAGE, letter);
    return pp_commit(backend);
}

START_TEST(a_commit_of_a_quarter_of_the_pool_is_recovered_whole)
{
    logged_pool_start(SETTINGS("shared_buffers=2048"));

    pp_file *file = open_logged("f", _i ? PP_CHECKSUM : 0);
    pp_page page;

    assert_ok(pp_extend(file, 512, NULL));
    for (int letter = 'a'; letter <= 'b'; letter++) {
        assert_ok(pp_begin(backend, 0));
        for (pp_block block = 0; block < 512; block++) {
            page = must_pin(file, block, PP_EXCLUSIVE);
            must_edit(&page, 0, letter == 'a' ? 3000 : 2001, (char) letter);
            assert_ok(pp_release(&page));
        }
        assert_ok(pp_commit(backend));
    }
    await_crash_and_recover();
    file = open_logged("f", _i ? PP_CHECKSUM : 0);
    for (pp_block block = 0; block < 512; block++) {
        page = must_pin(file, block, PP_SHARED);
        ck_assert_str_eq(runs_of(page.data, 4000), "b2001 a999 _1000");
        assert_ok(pp_release(&page));
    }
    logged_pool_end();
}
END_TEST

START_TEST(a_commit_that_can_never_fit_names_the_setting_and_the_largest_that_can_gets_through)
{
    size_t pages = 256;
    char runs[16];

    logged_pool_start(SETTINGS("shared_buffers=1024", "max_wal_size=1MB"));

    pp_file *file = open_logged("f", 0);

    assert_fails(commit_pages(file, pages, 'a'), E2BIG, "max_wal_size");
    assert_in_pool(file, "");
    while (commit_pages(file, pages, 'a') == -E2BIG)
        pages--;
    ck_assert_uint_gt(pages, 128);
    for (int letter = 'b'; letter <= 'f'; letter++) {
        assert_ok(commit_pages(file, pages, (char) letter));
        ck_assert_uint_le(log_bytes(), 1 << 20);
    }
    await_crash_and_recover();
    (void) snprintf(runs, sizeof runs, "f%zu", pages * PAGE);
    assert_on_disk("f", runs);
    logged_pool_end();
}
END_TEST

static int
write_twice_the_log(pp_backend *own, pp_file *file)
{
    int status = 0;

    (void) own;
    for (int i = 0; status == 0 && i < 520; i++)
        status = try_write(file, 0, PAGE, (char) ('a' + i % 26));
    return status;
}

START_TEST(at_the_bound_commits_wait_for_a_checkpoint_and_awaits_do_not)
{
    logged_pool_start(SETTINGS("max_wal_size=1MB", "io_workers=1"));
    open_logged("data", 0);
    open_flags = PP_LOGGED;
    must_write(open_logged("sick", 0), 0, 1, 's');
    intercept_hang_sick(ON_SYNC);

    struct actor filler = actor_start(write_twice_the_log);

    await_that(log_bytes() == 1 << 20 && word_load(&log_state()->urgency) == WAL_HURRIED_CHECKPOINT);
    slot_await_sleep(backend, filler.slot, WAIT_LOG_ROOM);
    assert_ok(pp_await(backend, PP_LATEST, 0));
    ck_assert(!actor_is_done(&filler) && log_bytes() == 1 << 20);
    intercept_cure();
    assert_ok(actor_result(&filler));
    child_kill(filler.pid);
    await_crash_and_recover();
    assert_on_disk("data", "z4096");
    logged_pool_end();
}
END_TEST

/* ---- Restarts ---- */

START_TEST(marks_rise_across_stops_and_crashes_and_each_keeps_its_fate)
{
    uint64_t marks[6];

    for (int i = 0; i < 6; i++) {
        logged_pool_start(SETTINGS("wal_delay=1min"));
        ck_assert(i == 0 || take_mark() >= marks[i - 1]);
        must_write(open_logged("f", 0), (uint64_t) i, 1, (char) ('a' + i));
        marks[i] = take_mark();
        ck_assert(i == 0 || marks[i] > marks[i - 1]);
        if (i % 3 == 0) {
            logged_pool_end();
        } else if (i % 3 == 1) {
            crash();
        } else {
            assert_ok(pp_await(backend, marks[i], 0));
            assert_ok(control_stop(test_dir(), true));
            assert_ok(pp_detach(backend));
        }
    }
    logged_pool_start(NULL);
    assert_on_disk("f", "a1 _1 c1 d1 _1 f1");
    for (int i = 0; i < 6; i++)
        ck_assert_int_eq(pp_await(backend, marks[i], PP_NOWAIT), i % 3 == 1 ? -ENOTRECOVERABLE : 0);
    logged_pool_end();
}
END_TEST

static void
run(const char *command)
{
    ck_assert_int_eq(system(command), 0); /* NOLINT(cert-env33-c): the text is ours */
}

static void
commit_and_crash(void)
{
    logged_pool_start(NULL);
    must_write(open_logged("f", 0), 10, 2 * PAGE, 'a');
    must_write(open_logged("g", PP_SEGMENTED), 4 * PAGE, 10, 'b');
    assert_ok(pp_await(backend, PP_LATEST, 0));
    crash();
}

static int
do_nothing(pp_backend *own, int index, void *arg)
{
    return own && index == 0 && !arg ? 0 : 1;
}

START_TEST(a_copy_is_recovered_under_other_settings_and_the_original_stays_as_it_was)
{
    commit_and_crash();
    run("mkdir copy && cp -r f g* pinpool.wal pinpool.checkpoint copy");
    assert_ok(pp_run("copy",
                     SMALL_POOL("page_size=16kB", "max_files=1", "max_backends=1", "max_wal_size=1MB"), 1,
                     do_nothing, NULL));
    assert_on_disk("copy/f", "_10 a8192");
    assert_on_disk("copy/g.1", "b10");
    assert_on_disk("f", "");
    logged_pool_start(NULL);
    assert_on_disk("f", "_10 a8192");
    ck_assert(pool_log_has("recovery replayed"));
    logged_pool_end();
}
END_TEST

START_TEST(a_private_pool_says_that_the_files_need_recovery)
{
    commit_and_crash();
    assert_fails(pp_run(test_dir(), SMALL_POOL("private=on"), 1, do_nothing, NULL), EUCLEAN, "need recovery");
    logged_pool_start(NULL);
    open_logged("f", 0);
    assert_ok(pp_run(test_dir(), SMALL_POOL("private=on"), 1, do_nothing, NULL));
    logged_pool_end();
    assert_ok(pp_run(test_dir(), SMALL_POOL("private=on"), 1, do_nothing, NULL));
}
END_TEST

START_TEST(the_log_may_be_a_link_to_another_disk_but_a_copy_may_not_share_it)
{
    ck_assert_int_eq(mkdir("disk", 0700), 0);
    confine_tmpfs("disk", "size=8m");
    run("ln -s \"$PWD/disk\" pinpool.wal");
    commit_and_crash();
    run("ls disk/*.wal >/dev/null && mkdir copy && cp -a f g* pinpool.wal pinpool.checkpoint copy");
    assert_fails(pp_run("copy", SMALL_POOL(NULL), 1, do_nothing, NULL), EUCLEAN,
                 "link to the original's log");
    logged_pool_start(NULL);
    assert_on_disk("f", "_10 a8192");
    logged_pool_end();
    run("test -L pinpool.wal");
}
END_TEST

START_TEST(the_log_is_made_at_the_first_logged_open_and_not_needed_after_a_clean_stop)
{
    logged_pool_start(SETTINGS("wal_delay=1min"));
    must_write(must_make(backend, "u", ""), 0, 1, 'u');
    assert_ok(pp_await(backend, PP_LATEST, 0));
    assert_ok(pp_checkpoint(backend));
    run("! test -e pinpool.wal && ! test -e pinpool.checkpoint");
    must_write(open_logged("f", 0), 0, 10, 'a');
    logged_pool_end();
    assert_on_disk("f", "a10");
    if (_i)
        run("rm -r pinpool.wal pinpool.checkpoint");
    logged_pool_start(NULL);
    ck_assert(!pool_log_has("recover"));
    must_write(open_logged("f", 0), 0, 5, 'b');
    await_crash_and_recover();
    assert_on_disk("f", "b5 a5");
    logged_pool_end();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("log promises");
    TCase *tcase = test_case(suite, "promises");

    tcase_add_checked_fixture(tcase, set_up, NULL);
    tcase_add_test(tcase, a_commit_becomes_durable_though_nobody_waits);
    tcase_add_loop_test(tcase, a_writer_that_dozes_off_still_looks_within_wal_delay, 0, 2);
    tcase_add_test(tcase, a_logged_commit_makes_no_system_call);
    tcase_add_loop_test(tcase, a_commit_of_a_quarter_of_the_pool_is_recovered_whole, 0, 2);
    tcase_add_test(tcase,
                   a_commit_that_can_never_fit_names_the_setting_and_the_largest_that_can_gets_through);
    tcase_add_test(tcase, at_the_bound_commits_wait_for_a_checkpoint_and_awaits_do_not);
    tcase_add_test(tcase, marks_rise_across_stops_and_crashes_and_each_keeps_its_fate);
    tcase_add_test(tcase, a_copy_is_recovered_under_other_settings_and_the_original_stays_as_it_was);
    tcase_add_test(tcase, a_private_pool_says_that_the_files_need_recovery);
    tcase_add_test(tcase, the_log_may_be_a_link_to_another_disk_but_a_copy_may_not_share_it);
    tcase_add_loop_test(tcase, the_log_is_made_at_the_first_logged_open_and_not_needed_after_a_clean_stop, 0,
                        2);
    return suite;
}

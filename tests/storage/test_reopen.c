/* test_reopen.c - a backend opens a known file by itself, and only where a worker would have nothing to do.
 */
#include "tests/support/writing.h"

#include "tests/support/deaths.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static pp_backend *backend;

static void
start(void)
{
    backend = small_pool_start(NULL);
    ck_assert_int_eq(mkdir("d", 0700), 0);
    put_on_disk("f", "a10");
    put_on_disk("d/f", "b10");
}

static void
end(void)
{
    small_pool_end(backend);
}

static bool
open_takes_a_call(const char *path, unsigned flags)
{
    const AO_t *tickets = &backend->pool.storage.table->tickets;
    AO_t before = word_load(tickets);

    assert_ok(pp_close(must_open(backend, path, flags)));
    return word_load(tickets) != before;
}

START_TEST(each_new_right_takes_one_call_and_then_none)
{
    const char *path = _i ? "d/f" : "f";
    const unsigned rights[] = {PP_RDONLY, 0, PP_NO_FD};

    for (size_t i = 0; i < sizeof rights / sizeof *rights; i++) {
        ck_assert(open_takes_a_call(path, rights[i]));
        for (size_t known = 0; known <= i; known++)
            ck_assert(!open_takes_a_call(path, rights[known]));
    }
    ck_assert(!open_takes_a_call(path, PP_CREATE));
}
END_TEST

START_TEST(another_name_or_format_takes_a_call)
{
    pp_file *file;

    ck_assert_int_eq(link("f", "g"), 0);
    ck_assert(open_takes_a_call("f", 0));
    ck_assert(open_takes_a_call("g", 0));
    ck_assert(!open_takes_a_call("g", 0));
    assert_fails(pp_open(backend, "g", PP_CHECKSUM, &file), EINVAL, "whole number");
}
END_TEST

START_TEST(a_directory_that_has_become_a_link_out_of_the_pool_is_refused)
{
    char outside[PATH_BYTES];
    pp_file *file;

    ck_assert(open_takes_a_call("d/f", PP_RDONLY));
    (void) snprintf(outside, sizeof outside, "%s/e", test_dir());
    ck_assert_int_eq(rename("d", "e"), 0);
    ck_assert_int_eq(symlink(outside, "d"), 0);
    assert_fails(pp_open(backend, "d/f", PP_RDONLY, &file), EXDEV, "leaves");
}
END_TEST

static int
unlink_it(void *arg)
{
    return pp_unlink(pool_attach(), arg, 0);
}

static int
resume_once_we_wait(void *arg)
{
    slot_await_sleep(backend, backend->pool.member.slot, WAIT_IO);
    return kill(*(pid_t *) arg, SIGCONT);
}

START_TEST(an_open_comes_after_the_unlink_of_a_backend_that_was_killed)
{
    pp_file *file;

    ck_assert(open_takes_a_call("f", 0));

    pid_t worker = worker_await_idle(backend, member_file_worker_slot(&backend->pool.member));

    process_freeze(worker);

    pid_t unlinker = child_start(unlink_it, "f");

    slot_await_sleep(backend, 1, WAIT_IO);
    child_kill(unlinker);

    pid_t resumer = child_start(resume_once_we_wait, &worker);

    assert_fails(pp_open(backend, "f", 0, &file), ENOENT, "f");
    child_join(resumer);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("reopen");
    TCase *tcase = test_case(suite, "reopen");

    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_loop_test(tcase, each_new_right_takes_one_call_and_then_none, 0, 2);
    tcase_add_test(tcase, another_name_or_format_takes_a_call);
    tcase_add_test(tcase, a_directory_that_has_become_a_link_out_of_the_pool_is_refused);
    tcase_add_test(tcase, an_open_comes_after_the_unlink_of_a_backend_that_was_killed);
    return suite;
}

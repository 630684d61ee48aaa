/* test_attach.c - a backend's life: attaching, forking, several pools, and the pool's end. */
#include "proc/control.h"
#include "proc/launcher.h"
#include "tests/support/reader.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCKS = 64
};

/* One of each thing that a backend can hold. */
struct holdings {
    struct reader reader;
    pp_page page;
    pp_stream *stream;
};

static struct holdings
hold_things(void)
{
    struct holdings held = {.reader = reader_attach()};

    held.page = reader_pin(held.reader, 0, PP_EXCLUSIVE);
    assert_ok(pp_stream_range(held.reader.file, 1, PP_END, PP_SHARED, &held.stream));
    reader_expect(held.reader, held.stream, 1, 4);
    return held;
}

static void
assert_every_call_fails(struct holdings *held, int code, const char *text)
{
    pp_backend *backend = held->reader.backend;
    pp_file *file = held->reader.file;
    pp_file *opened;
    pp_stream *stream;
    uint64_t number;
    pp_page page;
    pp_view view;

    assert_fails(pp_pin(file, 1, 0, &page), code, text);
    assert_fails(pp_pin(file, BLOCKS - 1, 0, &page), code, text);
    assert_fails(pp_peek(file, 1, &view), code, text);
    assert_fails(pp_pread(file, &number, sizeof number, SMALL_PAGE), code, text);
    assert_fails(pp_prefetch(file, 1, 1), code, text);
    assert_fails(pp_size(file, &number), code, text);
    assert_fails(pp_retain(&held->page, &page), code, text);
    assert_fails(pp_lock(&held->page, PP_SHARED), code, text);
    assert_fails(pp_unlock(&held->page), code, text);
    assert_fails(pp_release(&held->page), code, text);
    assert_fails(pp_stream_range(file, 0, 1, 0, &stream), code, text);
    assert_fails(pp_stream_next(held->stream, &page, NULL), code, text);
    assert_fails(pp_stream_reset(held->stream), code, text);
    assert_fails(pp_stream_next(held->stream, &page, NULL), code, text);
    assert_fails(pp_stream_close(held->stream), code, text);
    assert_fails(pp_close(file), code, text);
    assert_fails(pp_open(backend, TABLE, 0, &opened), code, text);
    assert_fails(pp_stat(backend, "hits", &number), code, text);
    assert_fails(pp_set(backend, "lock_timeout", "1"), code, text);
    assert_ok(pp_detach(backend));
}

START_TEST(without_a_pool_attaching_is_refused)
{
    pp_backend *backend;

    assert_fails(pp_attach(NULL, &backend), ECONNREFUSED, test_dir());
    assert_fails(pp_attach("missing", &backend), ECONNREFUSED, "no pool is running in missing");
    ck_assert_int_eq(unsetenv("PINPOOL_DIR"), 0);
    assert_fails(pp_attach(NULL, &backend), EINVAL, "PINPOOL_DIR");
}
END_TEST

START_TEST(a_full_pool_refuses_a_backend_until_one_detaches)
{
    pool_start(SMALL_POOL("max_backends=2"));

    pp_backend *backends[] = {pool_attach(), pool_attach()};
    pp_backend *refused;

    for (int i = 0; i < 50; i++) {
        assert_fails(pp_attach(NULL, &refused), EUSERS, "max_backends is 2");
        assert_ok(pp_detach(backends[i % 2]));
        backends[i % 2] = pool_attach();
    }
    pp_detach(backends[0]);
    pp_detach(backends[1]);
    pool_await_stat("backends", 0);
    ck_assert_uint_eq(pool_stat("backends_reclaimed"), 0);
    pool_stop();
}
END_TEST

START_TEST(a_pool_with_another_layout_is_refused)
{
    pool_start(SMALL_POOL("max_backends=2"));

    pp_backend *backend = pool_attach();
    pp_backend *refused;

    backend->pool.header->fingerprint ^= 1;
    assert_fails(pp_attach(NULL, &refused), EPROTO, "pinpool");
    backend->pool.header->fingerprint ^= 1;
    pool_await_stat("backends", 1);
    pp_detach(backend);
    pool_stop();
}
END_TEST

static int
use_the_parent_s_handles(void *held)
{
    assert_every_call_fails(held, ECHILD, "fork");

    struct reader own = reader_attach();
    pp_page page;

    assert_fails(pp_pin(own.file, 0, PP_SHARED | PP_NOWAIT, &page), EAGAIN, "another backend");
    return pp_detach(own.backend);
}

START_TEST(after_a_fork_only_detach_works_and_the_parent_is_unharmed)
{
    table_pool_start(BLOCKS, SMALL_POOL("max_backends=2"));

    struct holdings held = hold_things();
    uint32_t pins = reader_pins(held.reader);

    child_join(child_start(use_the_parent_s_handles, &held));
    ck_assert_uint_eq(reader_pins(held.reader), pins);
    reader_expect(held.reader, held.stream, 5, BLOCKS - 5);
    reader_verify(held.reader, &held.page, 0);
    assert_ok(pp_release(&held.page));
    ck_assert_uint_eq(pool_stat("backends_reclaimed"), 0);
    pp_detach(held.reader.backend);
    pool_assert_idle();
    pool_stop();
}
END_TEST

START_TEST(after_the_pool_s_end_every_call_says_so_and_a_held_page_can_still_be_read)
{
    pid_t launcher = table_pool_start(BLOCKS, SMALL_POOL("max_backends=2"));
    struct holdings held = hold_things();

    if (_i)
        child_kill(launcher);
    else
        pool_stop();
    reader_verify(held.reader, &held.page, 0);
    pool_start(SMALL_POOL("max_backends=2")); /* a new pool does not revive the old handles */
    assert_every_call_fails(&held, ESHUTDOWN, "the pool has stopped");
    pool_stop();
}
END_TEST

static int
launch_second(void *arg)
{
    (void) arg;
    return launcher_run(&(struct launch){.dir = "second", .settings = SMALL_POOL("page_size=16kB")});
}

START_TEST(one_process_uses_two_pools_that_stop_separately)
{
    struct reader second;

    table_pool_start(BLOCKS, SMALL_POOL("max_backends=1"));
    ck_assert_int_eq(mkdir("second", 0700), 0);
    pattern_file("second/" TABLE, 16384, 0, BLOCKS);

    struct reader first = reader_attach();
    pid_t launcher = child_start(launch_second, NULL);

    while (pp_attach("second", &second.backend) == -ECONNREFUSED)
        test_pause();
    second = reader_open(second.backend, 0);
    ck_assert_uint_eq(pp_page_size(first.backend), SMALL_PAGE);
    ck_assert_uint_eq(pp_page_size(second.backend), 16384);

    pp_page pages[] = {reader_pin(first, 0, PP_EXCLUSIVE), reader_pin(second, 0, PP_EXCLUSIVE)};

    reader_read(second, 1, 5);
    ck_assert_uint_eq(reader_stat(first, "blocks_read"), 1);
    assert_ok(control_stop("second", false));
    child_join(launcher);
    assert_fails(pp_release(&pages[1]), ESHUTDOWN, "stopped");
    pp_detach(second.backend);
    assert_ok(pp_release(&pages[0]));
    reader_read(first, 0, BLOCKS);
    pp_detach(first.backend);
    pool_stop();
}
END_TEST

START_TEST(the_library_installs_no_signal_handler)
{
    struct sigaction before[NSIG] = {0}, after;

    table_pool_start(BLOCKS, SMALL_POOL("max_backends=1"));
    for (int signal = 1; signal <= SIGSYS; signal++)
        sigaction(signal, NULL, &before[signal]);

    struct holdings held = hold_things();

    for (int signal = 1; signal <= SIGSYS; signal++)
        ck_assert(sigaction(signal, NULL, &after) == 0 && after.sa_handler == before[signal].sa_handler);
    pp_detach(held.reader.backend);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("attach");
    TCase *tcase = test_case(suite, "attach");

    tcase_add_test(tcase, without_a_pool_attaching_is_refused);
    tcase_add_test(tcase, a_full_pool_refuses_a_backend_until_one_detaches);
    tcase_add_test(tcase, a_pool_with_another_layout_is_refused);
    tcase_add_test(tcase, after_a_fork_only_detach_works_and_the_parent_is_unharmed);
    tcase_add_loop_test(tcase, after_the_pool_s_end_every_call_says_so_and_a_held_page_can_still_be_read, 0,
                        2);
    tcase_add_test(tcase, one_process_uses_two_pools_that_stop_separately);
    tcase_add_test(tcase, the_library_installs_no_signal_handler);
    return suite;
}

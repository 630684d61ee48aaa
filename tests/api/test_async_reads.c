/* test_async_reads.c - misses with PP_ASYNC: the caller does no I/O, hears of each end, and learns of
 * failures. */
#include "tests/support/events.h"
#include "tests/support/wrappers/intercept.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    BLOCKS = 300
};

static pp_backend *backend;
static pp_file *file;

static void
start(const char *const settings[], const char *path, unsigned flags)
{
    pattern_file(path, SMALL_PAGE, 0, BLOCKS);
    intercept_start_without_syncs();
    intercept_spare(true);
    pool_start(settings);
    backend = pool_attach();
    assert_ok(pp_open(backend, path, flags, &file));
}

static void
finish(void)
{
    events_settle(backend);
    pool_assert_idle();
    pp_detach(backend);
    pool_stop();
}

static void
check_and_release(pp_page *page, pp_block block)
{
    if (page->block != block || !pattern_matches(page->data, SMALL_PAGE, block))
        ck_abort_msg("block %lu has the wrong bytes", block);
    assert_ok(pp_release(page));
}

static void
get(pp_block block)
{
    pp_page page;

    assert_ok(events_pin(backend, file, block, PP_SHARED, &page));
    check_and_release(&page, block);
}

/* Asks for every block at once, and for those that are left after each event. */
static void
get_all_at_once(void)
{
    bool done[BLOCKS] = {false};

    for (unsigned left = BLOCKS;; events_await(backend)) {
        for (pp_block block = 0; block < BLOCKS; block++) {
            pp_page page;
            int status = done[block] ? -EINPROGRESS : pp_pin(file, block, PP_SHARED | PP_ASYNC, &page);

            if (status == -EINPROGRESS)
                continue;
            assert_ok(status);
            check_and_release(&page, block);
            done[block] = true;
            if (--left == 0)
                return;
        }
    }
}

static pp_block
name_backwards(void *arg, void *extra)
{
    pp_block *left = arg;

    (void) extra;
    return *left > 0 ? --*left : PP_END;
}

static void
stream_all(bool backwards, unsigned flags)
{
    pp_block left = BLOCKS;
    pp_stream *stream;
    pp_page page;
    int status;

    assert_ok(backwards ? pp_stream_open(file, name_backwards, &left, 0, flags | PP_ASYNC, &stream)
                        : pp_stream_range(file, 0, PP_END, flags | PP_ASYNC, &stream));
    for (pp_block i = 0; i <= BLOCKS; i++) {
        events_repeat(backend, status, pp_stream_next(stream, &page, NULL));
        if (status != (i < BLOCKS))
            ck_abort_msg("step %lu gave %d: %s", i, status, pp_errmsg());
        if (status == 1)
            check_and_release(&page, backwards ? BLOCKS - 1 - i : i);
    }
    assert_ok(pp_stream_close(stream));
}

/* The pool is much smaller than the file, and the file has several segments. */
static int
read_everything(pp_backend *own, int index, void *arg)
{
    (void) index, (void) arg;
    backend = own;
    assert_ok(pp_open(backend, "data", PP_SEGMENTED, &file));

    uint64_t waits = backend_figure(backend, "own_io_waits");

    get_all_at_once();
    stream_all(false, PP_SHARED);
    stream_all(true, PP_BULK);
    ck_assert_uint_eq(backend->pool.storage.descriptor_count, 0);
    ck_assert_uint_eq(backend_figure(backend, "own_io_waits"), waits);
    return 0;
}

START_TEST(the_caller_opens_no_file_and_never_sleeps_under_any_method)
{
    struct io_mode mode;

    if (!io_mode_get(_i / 2, &mode))
        return;

    const char *const *settings =
        SMALL_POOL(mode.method, mode.direct, "shared_buffers=64", "segment_size=1MB");

    pattern_file("data", SMALL_PAGE, 0, 256);
    pattern_file("data.1", SMALL_PAGE, 256, BLOCKS - 256);
    if (_i % 2) {
        assert_ok(pp_run(test_dir(), settings, 1, read_everything, NULL));
        return;
    }
    pool_start(settings);
    read_everything(pool_attach(), 0, NULL);
    pp_detach(backend);
    pool_stop();
}
END_TEST

START_TEST(hundreds_of_misses_get_through_the_smallest_pool_and_one_handle)
{
    start(SMALL_POOL(_i ? "io_max_concurrency=1" : "io_max_concurrency=64"), "data", 0);
    get_all_at_once();
    ck_assert_uint_le(backend_figure(backend, "blocks_read"), BLOCKS + BLOCKS / 2);
    finish();
}
END_TEST

START_TEST(a_read_that_hangs_holds_nothing_and_rings_when_it_ends)
{
    pp_page page;

    start(SMALL_POOL("io_workers=2"), "sick", 0);
    /* The worker that ended our open rings just after that, if by then we listen. */
    slot_await_sleep(backend, member_file_worker_slot(&backend->pool.member), WAIT_WORK);
    intercept_hang_sick(_i ? ON_OPEN : ON_READ);
    assert_in_progress(pp_pin(file, 3, PP_EXCLUSIVE | PP_ASYNC, &page));
    await_that(intercept_hanging() > 0);
    assert_in_progress(pp_pin(file, 3, PP_EXCLUSIVE | PP_ASYNC, &page));
    ck_assert_ptr_null(page.data);
    ck_assert_uint_eq(backend_figure(backend, "pinned_buffers"), 0);
    ck_assert(!events_were_rung(backend));
    intercept_cure();
    await_that(events_were_rung(backend));
    events_await(backend);
    assert_ok(pp_pin(file, 3, PP_ASYNC, &page));
    check_and_release(&page, 3);
    ck_assert_uint_eq(backend_figure(backend, "reads"), 1);
    finish();
}
END_TEST

START_TEST(the_death_of_the_reading_worker_loses_no_wake_up)
{
    pp_page page;

    start(SMALL_POOL("io_workers=1"), "data", 0);
    process_freeze(worker_await_idle(backend, WRITER_SLOT));
    intercept_hold_next(ON_READ);
    assert_in_progress(pp_pin(file, 3, PP_ASYNC, &page));
    intercept_await_held();
    worker_replace(backend, IO_WORKER_SLOT);
    events_await(backend);
    get(3);
    kill(slot_pid(backend, WRITER_SLOT), SIGCONT);
    finish();
}
END_TEST

/* Under io_method=sync, a prefetch waits for somebody to want it. */
START_TEST(a_read_that_was_put_off_is_handed_to_the_workers)
{
    pp_backend *other;
    pp_file *others_file;

    start(SMALL_POOL("shared_buffers=64"), "data", 0);
    other = _i ? pool_attach() : backend;
    assert_ok(pp_open(other, "data", 0, &others_file));
    assert_ok(pp_prefetch(others_file, 4, 4));
    get(6);
    ck_assert_uint_eq(backend_figure(backend, "reads"), 1);
    if (_i)
        pp_detach(other);
    finish();
}
END_TEST

static int
get_what_was_prefetched(pp_backend *own, int index, void *arg)
{
    (void) index, (void) arg;
    backend = own;
    assert_ok(pp_open(backend, "data", 0, &file));
    for (pp_block block = 0; block < 20; block++) {
        assert_ok(pp_prefetch(file, block, 1));
        get(block);
    }
    return 0;
}

START_TEST(a_read_in_the_callers_own_ring_is_reaped)
{
    struct io_mode mode;

    pattern_file("data", SMALL_PAGE, 0, BLOCKS);
    if (io_mode_get(IO_MODES - 1, &mode))
        assert_ok(pp_run(test_dir(), SMALL_POOL(mode.method, mode.direct), 1, get_what_was_prefetched, NULL));
}
END_TEST

START_TEST(failures_are_reported_and_not_remembered)
{
    struct io_mode mode;
    pp_page page;

    if (!io_mode_get(_i, &mode))
        return;
    start(SMALL_POOL(mode.method, mode.direct), "data", PP_RDONLY);
    assert_fails(events_pin(backend, file, BLOCKS, 0, &page), ERANGE, "past the end");
    intercept_fail_all(ON_READ, EIO);
    assert_fails(events_pin(backend, file, 3, 0, &page), EIO, "data, block 3: cannot read it");
    intercept_fail_none();
    get(3);
    ck_assert_int_eq(truncate("data", 10L * SMALL_PAGE), 0);
    assert_fails(events_pin(backend, file, 20, 0, &page), ESTALE, "cut short");
    finish();
}
END_TEST

START_TEST(a_stream_reports_each_page_that_fails_its_check)
{
    pp_stream *stream;
    pp_page page;
    int status;

    start(SMALL_POOL("shared_buffers=64"), "data", PP_CHECKSUM);
    assert_ok(pp_stream_range(file, 0, 20, PP_ASYNC, &stream));
    for (pp_block block = 0; block < 20; block++) {
        events_repeat(backend, status, pp_stream_next(stream, &page, NULL));
        assert_fails(status, EBADMSG, "data, block");
        ck_assert_uint_eq(page.block, block);
    }
    assert_ok(pp_stream_close(stream));
    finish();
}
END_TEST

static void
dirty_the_pool(void)
{
    process_freeze(worker_await_idle(backend, WRITER_SLOT));
    for (pp_block block = 0; block < SMALL_POOL_PAGES; block++)
        assert_ok(word_commit(backend, file, block, 7));
}

START_TEST(a_dirty_victim_is_not_waited_for)
{
    pp_page page;

    start(SMALL_POOL("io_workers=1"), "data", 0);
    dirty_the_pool();
    intercept_hold_next(ON_WRITE);
    assert_in_progress(pp_pin(file, 100, _i ? PP_ZERO | PP_ASYNC : PP_ASYNC, &page));
    intercept_await_held();
    assert_in_progress(pp_pin(file, 101, PP_ASYNC, &page));
    intercept_let_go();
    events_await(backend);
    get(100);
    get(101);
    kill(slot_pid(backend, WRITER_SLOT), SIGCONT);
    finish();
}
END_TEST

START_TEST(victims_that_cannot_be_written_end_in_enobufs)
{
    pp_page page;

    start(SMALL_POOL("io_workers=1"), "data", 0);
    dirty_the_pool();
    intercept_fail_all(ON_WRITE, ENOSPC);
    assert_fails(events_pin(backend, file, 100, 0, &page), ENOBUFS, "No space left");
    intercept_fail_none();
    get(100);
    kill(slot_pid(backend, WRITER_SLOT), SIGCONT);
    finish();
}
END_TEST

/* Leaves the workers stopped, with the file yet to be taken back into the log. */
static void
begin_to_zero_an_evicted_file(void)
{
    pp_page page;

    start(SMALL_POOL("io_workers=1"), "data", PP_LOGGED);
    assert_ok(pp_evict(file));
    process_freeze(worker_await_idle(backend, FILE_WORKER_SLOT));
    process_freeze(worker_await_idle(backend, IO_WORKER_SLOT));
    for (int tries = 0; tries < 2; tries++)
        assert_in_progress(pp_pin(file, 0, PP_ZERO | PP_ASYNC, &page));
}

static void
thaw_workers(void)
{
    kill(slot_pid(backend, FILE_WORKER_SLOT), SIGCONT);
    kill(slot_pid(backend, IO_WORKER_SLOT), SIGCONT);
}

static void
zero_and_commit(void)
{
    pp_page page;

    assert_ok(events_pin(backend, file, 0, PP_ZERO, &page));
    ck_assert_uint_eq(word_load(&file->entry->binding), FILE_BOUND);
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&page));
}

START_TEST(an_evicted_file_joins_the_log_again_without_a_wait)
{
    begin_to_zero_an_evicted_file();
    if (_i)
        worker_replace(backend, FILE_WORKER_SLOT);
    thaw_workers();
    await_that(events_were_rung(backend));
    zero_and_commit();
    finish();
}
END_TEST

START_TEST(a_failure_to_join_the_log_is_reported_and_not_remembered)
{
    pp_page page;

    begin_to_zero_an_evicted_file();
    ck_assert_int_eq(rename("data", "moved"), 0);
    thaw_workers();
    assert_fails(events_pin(backend, file, 0, PP_ZERO, &page), ESTALE, "data");
    ck_assert_int_eq(rename("moved", "data"), 0);
    zero_and_commit();
    finish();
}
END_TEST

START_TEST(joining_the_log_can_be_given_up)
{
    begin_to_zero_an_evicted_file();
    assert_ok(pp_close(file));
    thaw_workers();
    assert_ok(pp_open(backend, "data", 0, &file));
    ck_assert(!word_load(&file->entry->is_logged));
    get(0);
    finish();
}
END_TEST

START_TEST(calls_that_are_given_up_leave_nothing_behind)
{
    pp_stream *stream;
    pp_page page;

    start(SMALL_POOL("shared_buffers=64"), "data", 0);
    for (pp_block block = 0; block < BLOCKS; block++)
        if (pp_pin(file, block, PP_EXCLUSIVE | PP_ASYNC, &page) == 0)
            assert_ok(pp_release(&page));
    assert_ok(pp_stream_range(file, 100, PP_END, PP_ASYNC, &stream));
    if (pp_stream_next(stream, &page, NULL) == 1)
        assert_ok(pp_release(&page));
    assert_ok(pp_stream_close(stream));
    pool_assert_idle();
    events_settle(backend);
    ck_assert_uint_eq(backend->pool.bufmgr.async->read_count, 0);
    assert_ok(pp_close(file));
    finish();
}
END_TEST

static pp_block
name_after_a_blocking_miss(void *arg, void *extra)
{
    pp_block *next = arg;
    pp_page page;

    (void) extra;
    assert_ok(pp_pin(file, 200 + *next, 0, &page));
    assert_ok(pp_release(&page));
    return *next < 3 ? (*next)++ : PP_END;
}

START_TEST(a_streams_callback_may_block)
{
    pp_block next = 0;
    pp_stream *stream;
    pp_page page;
    int status;

    start(SMALL_POOL("shared_buffers=64"), "data", 0);
    assert_ok(pp_stream_open(file, name_after_a_blocking_miss, &next, 0, PP_ASYNC, &stream));
    for (pp_block block = 0; block < 3; block++) {
        events_repeat(backend, status, pp_stream_next(stream, &page, NULL));
        check_and_release(&page, block);
    }
    assert_ok(pp_stream_close(stream));
    finish();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("async_reads");
    TCase *tcase = test_case(suite, "async_reads");

    tcase_add_loop_test(tcase, the_caller_opens_no_file_and_never_sleeps_under_any_method, 0, 2 * IO_MODES);
    tcase_add_loop_test(tcase, hundreds_of_misses_get_through_the_smallest_pool_and_one_handle, 0, 2);
    tcase_add_loop_test(tcase, a_read_that_hangs_holds_nothing_and_rings_when_it_ends, 0, 2);
    tcase_add_test(tcase, the_death_of_the_reading_worker_loses_no_wake_up);
    tcase_add_loop_test(tcase, a_read_that_was_put_off_is_handed_to_the_workers, 0, 2);
    tcase_add_test(tcase, a_read_in_the_callers_own_ring_is_reaped);
    tcase_add_loop_test(tcase, failures_are_reported_and_not_remembered, 0, IO_MODES);
    tcase_add_test(tcase, a_stream_reports_each_page_that_fails_its_check);
    tcase_add_loop_test(tcase, a_dirty_victim_is_not_waited_for, 0, 2);
    tcase_add_test(tcase, victims_that_cannot_be_written_end_in_enobufs);
    tcase_add_loop_test(tcase, an_evicted_file_joins_the_log_again_without_a_wait, 0, 2);
    tcase_add_test(tcase, a_failure_to_join_the_log_is_reported_and_not_remembered);
    tcase_add_test(tcase, joining_the_log_can_be_given_up);
    tcase_add_test(tcase, calls_that_are_given_up_leave_nothing_behind);
    tcase_add_test(tcase, a_streams_callback_may_block);
    return suite;
}

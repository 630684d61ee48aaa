/* test_reads.c - reads that fail, fall short, or find no handle; and prefetching. */
#include "tests/support/reader.h"
#include "tests/support/wrappers/read_faults.h"

enum {
    BLOCKS = 256
};

static struct read_faults *faults;
static struct reader me, other;

static void
set_up(void)
{
    faults = read_faults_install();
    table_pool_start(BLOCKS, SMALL_POOL("shared_buffers=128", "io_max_concurrency=2", "io_combine_limit=8"));
    me = reader_attach();
    other = reader_attach();
}

static void
tear_down(void)
{
    ck_assert_uint_eq(reader_pins(me) + reader_pins(other), 0);
    pp_detach(me.backend);
    pp_detach(other.backend);
    pool_assert_idle();
    pool_stop();
}

START_TEST(a_failed_read_keeps_its_errno_and_is_not_remembered)
{
    struct reader reader = reader_open(me.backend, _i ? PP_NO_FD : 0);
    pp_page page;

    faults->bad_offset = 3 * SMALL_PAGE;
    faults->failures = 1;
    assert_fails(pp_pin(reader.file, 3, 0, &page), EIO, "table, block 3: cannot read it: Input/output error");
    ck_assert_uint_eq(reader_stat(me, "read_errors"), 1);
    reader_read(reader, 3, 1);
}
END_TEST

START_TEST(a_waiter_retries_the_read_that_failed_for_its_starter)
{
    struct pending_pin starter, waiter;

    faults->failures = 1;
    faults->hold = true;
    pending_pin_start(&starter, other, 0, 0);
    while (faults->calls == 0)
        test_pause();
    pending_pin_start(&waiter, me, 0, 0);
    reader_await_wait(me, reader_slot(me), WAIT_IO);
    faults->hold = false;

    ck_assert_int_eq(pending_pin_join(&waiter), 0);
    reader_verify(me, &waiter.page, 0);
    assert_ok(pp_release(&waiter.page));
    /* The starter may find the page that the waiter has read by then. */
    ck_assert(pending_pin_join(&starter) == -EIO || pattern_matches(starter.page.data, SMALL_PAGE, 0));
    assert_ok(pp_release(&starter.page));
    ck_assert_int_eq(faults->calls, 2);
    ck_assert_uint_eq(reader_stat(me, "own_reads"), 1);
}
END_TEST

START_TEST(another_backend_s_failed_prefetch_is_retried_and_reported_only_if_it_fails_again)
{
    pp_page page;

    faults->failures = 1 + _i;
    assert_ok(pp_prefetch(other.file, 0, 4));
    ck_assert_int_eq(pp_pin(me.file, 0, 0, &page), _i ? -EIO : 0);
    assert_ok(pp_release(&page));
    ck_assert_int_eq(faults->calls, 2);
    reader_read(other, 0, 4);
}
END_TEST

START_TEST(a_short_read_is_continued)
{
    static const size_t most[] = {1000, SMALL_PAGE, SMALL_PAGE + 512, 8 * SMALL_PAGE - 1};

    /* Leaves block 3 with a buffer but no contents, so that the read has several parts. */
    pp_page page;

    faults->bad_offset = 3 * SMALL_PAGE;
    faults->failures = 1;
    ck_assert_int_eq(pp_pin(me.file, 3, 0, &page), -EIO);
    faults->calls = 0;
    faults->most_bytes = most[_i];
    assert_ok(pp_prefetch(me.file, 0, 8));
    reader_read(me, 0, 8);
    ck_assert_int_eq(faults->calls, divide_up(8 * SMALL_PAGE, most[_i]));
    ck_assert_uint_eq(reader_stat(me, "read_errors"), 1);
}
END_TEST

START_TEST(a_read_that_fails_half_way_keeps_its_whole_pages_and_no_part_of_one)
{
    faults->bad_offset = 3 * SMALL_PAGE + 100;
    faults->failures = 1;
    assert_ok(pp_prefetch(me.file, 0, 8));
    reader_read(me, 0, 1);
    ck_assert_uint_eq(reader_cached(me, 0, 3), 3);
    ck_assert_uint_eq(reader_cached(me, 3, 5), 0);
    reader_read(me, 0, 8);
}
END_TEST

START_TEST(prefetch_starts_merged_reads_and_neither_waits_nor_pins)
{
    assert_ok(pp_prefetch(me.file, 0, 16));
    ck_assert_int_eq(faults->calls, 0);
    ck_assert_uint_eq(reader_pins(me), 0);
    ck_assert_uint_eq(reader_stat(me, "ios_in_flight"), 2);
    assert_ok(pp_prefetch(other.file, 0, 16));
    reader_read(me, 0, 16);
    ck_assert_int_eq(faults->calls, 2);
}
END_TEST

START_TEST(prefetch_stops_at_the_end_of_the_file)
{
    assert_ok(pp_prefetch(me.file, BLOCKS - 3, UINT32_MAX));
    assert_ok(pp_prefetch(me.file, 0, 0));
    ck_assert_uint_eq(reader_stat(me, "blocks_read"), 3);
}
END_TEST

START_TEST(a_backend_whose_handles_run_out_finishes_its_oldest_read)
{
    for (pp_block block = 0; block < 20; block += 2) {
        assert_ok(pp_prefetch(me.file, block, 1));
        ck_assert_uint_le(reader_stat(me, "ios_in_flight"), 2);
    }
    ck_assert_uint_eq(reader_cached(me, 0, 20), 8);
    ck_assert_uint_eq(reader_stat(me, "reads"), 10);
}
END_TEST

START_TEST(with_every_handle_stuck_a_prefetch_gives_up_and_pins_and_streams_go_on)
{
    struct reader helper = reader_attach();
    struct pending_pin holders[2];
    pp_stream *stream;

    /* Two other backends take over this one's reads, and stop in the middle of them. */
    assert_ok(pp_prefetch(me.file, 200, 16));
    faults->hold = true;
    pending_pin_start(&holders[0], other, 200, 0);
    pending_pin_start(&holders[1], helper, 208, 0);
    while (faults->calls < 2)
        test_pause();
    read_faults_install(); /* later reads are not held */

    assert_ok(pp_prefetch(me.file, 0, 8));
    ck_assert_uint_eq(reader_stat(me, "reads"), 2);
    reader_read(me, 0, 1);
    assert_ok(pp_stream_range(me.file, 1, 16, 0, &stream));
    reader_expect(me, stream, 1, 16);
    assert_ok(pp_stream_close(stream));

    faults->hold = false;
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(pending_pin_join(&holders[i]), 0);
        assert_ok(pp_release(&holders[i].page));
    }
    pp_detach(helper.backend);
}
END_TEST

START_TEST(buffers_that_are_only_being_read_are_waited_for_and_not_enobufs)
{
    pp_page pages[128];

    assert_ok(pp_prefetch(other.file, 200, 16));
    for (int i = 0; i < 128; i++)
        pages[i] = reader_pin(me, i, 0);
    for (int i = 0; i < 128; i++)
        assert_ok(pp_release(&pages[i]));
    ck_assert_uint_eq(reader_stat(me, "own_foreign_completions"), 2);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("reads");
    TCase *tcase = test_case(suite, "reads");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_loop_test(tcase, a_failed_read_keeps_its_errno_and_is_not_remembered, 0, 2);
    tcase_add_test(tcase, a_waiter_retries_the_read_that_failed_for_its_starter);
    tcase_add_loop_test(
        tcase, another_backend_s_failed_prefetch_is_retried_and_reported_only_if_it_fails_again, 0, 2);
    tcase_add_loop_test(tcase, a_short_read_is_continued, 0, 4);
    tcase_add_test(tcase, a_read_that_fails_half_way_keeps_its_whole_pages_and_no_part_of_one);
    tcase_add_test(tcase, prefetch_starts_merged_reads_and_neither_waits_nor_pins);
    tcase_add_test(tcase, prefetch_stops_at_the_end_of_the_file);
    tcase_add_test(tcase, a_backend_whose_handles_run_out_finishes_its_oldest_read);
    tcase_add_test(tcase, with_every_handle_stuck_a_prefetch_gives_up_and_pins_and_streams_go_on);
    tcase_add_test(tcase, buffers_that_are_only_being_read_are_waited_for_and_not_enobufs);
    return suite;
}

/* test_eviction.c - when pages are evicted, and what the bulk rings leave alone. */
#include "tests/support/deaths.h"
#include "tests/support/reader.h"

enum {
    BLOCKS = 2048,
    POOL_PAGES = 128
};

static struct reader me;

static void
set_up(void)
{
    table_pool_start(BLOCKS, SMALL_POOL("shared_buffers=128"));
    me = reader_attach();
}

static void
tear_down(void)
{
    pp_detach(me.backend);
    pool_assert_idle();
    pool_stop();
}

static void
scan(pp_block first, pp_block count, unsigned flags)
{
    pp_stream *stream;

    assert_ok(pp_stream_range(me.file, first, count, flags, &stream));
    reader_expect(me, stream, first, count);
    assert_ok(pp_stream_close(stream));
}

START_TEST(nothing_is_evicted_until_the_pool_is_full)
{
    reader_read(me, 0, POOL_PAGES);
    ck_assert_uint_eq(reader_cached(me, 0, POOL_PAGES), POOL_PAGES);
    ck_assert_uint_eq(reader_stat(me, "evictions"), 0);
    reader_read(me, POOL_PAGES, 10);
    ck_assert_uint_eq(reader_stat(me, "evictions"), 10);
    ck_assert_uint_eq(reader_cached(me, 0, POOL_PAGES), POOL_PAGES - 10);
}
END_TEST

START_TEST(pages_that_are_used_again_outlast_those_used_once)
{
    for (pp_block first = 100; first < 1000; first += 50) {
        reader_read(me, 0, 20);
        reader_read(me, first, 50);
    }
    ck_assert_uint_eq(reader_stat(me, "blocks_read"), 20 + 900);
}
END_TEST

START_TEST(a_pool_full_of_hot_pages_still_gives_a_buffer)
{
    for (int i = 0; i < 2 * MAX_USAGE; i++)
        reader_read(me, 0, POOL_PAGES);
    reader_read(me, POOL_PAGES, 1);
    ck_assert_uint_eq(reader_stat(me, "evictions"), 1);
}
END_TEST

START_TEST(a_bulk_scan_leaves_the_rest_of_the_pool_alone)
{
    reader_read(me, 0, POOL_PAGES / 2);
    scan(100, BLOCKS - 100, PP_BULK);
    ck_assert_uint_eq(reader_cached(me, 0, POOL_PAGES / 2), POOL_PAGES / 2);
    ck_assert_uint_le(reader_stat(me, "used_buffers"), POOL_PAGES * 5 / 6);
}
END_TEST

START_TEST(a_bulk_scan_of_a_full_pool_takes_only_its_ring)
{
    reader_read(me, 0, POOL_PAGES);
    scan(200, BLOCKS - 200, PP_BULK);
    ck_assert_uint_ge(reader_cached(me, 0, POOL_PAGES), POOL_PAGES * 2 / 3);
}
END_TEST

START_TEST(a_bulk_scan_does_not_make_cached_pages_hot)
{
    for (pp_block block = 0; block < 10; block += 2)
        reader_read(me, block, 1);
    /* The first scan meets them between misses, and the others on the fast path. */
    for (int i = 0; i < MAX_USAGE; i++)
        scan(0, 10, PP_BULK);
    for (pp_block block = 0; block < 10; block++)
        ck_assert(policy_is_idle(&me.backend->pool.bufmgr, reader_buffer(me, block)));
}
END_TEST

START_TEST(a_ring_gives_up_a_page_that_somebody_pins_or_uses)
{
    pp_stream *stream;

    assert_ok(pp_stream_range(me.file, 0, PP_END, PP_BULK, &stream));
    reader_expect(me, stream, 0, 100);

    pp_page page = reader_pin(me, 98, 0);

    reader_read(me, 99, 1);
    reader_expect(me, stream, 100, 1000);
    reader_verify(me, &page, 98);
    ck_assert_uint_eq(reader_cached(me, 0, 98), 0);
    ck_assert_uint_eq(reader_cached(me, 99, 1), 1);
}
END_TEST

START_TEST(a_reader_does_not_wait_for_the_writing_of_anothers_pages)
{
    table_pool_start(BLOCKS, SMALL_POOL("shared_buffers=1024"));
    me = reader_attach();

    uint64_t waits = reader_stat(me, "own_io_waits");
    struct reader writer = reader_attach();
    pp_file *other;

    assert_ok(pp_open(writer.backend, "other", PP_CREATE, &other));
    assert_ok(pp_extend(other, 1024, &(pp_block){0}));
    /* One that was stopped before it had put its task away would make the file look stalled. */
    for (uint32_t slot = IO_WORKER_SLOT; slot < LAUNCHER_SLOT; slot++)
        worker_await_idle(me.backend, slot);
    reader_pause_workers(me, true);
    for (pp_block block = 0; block < 1023; block++)
        assert_ok(word_commit(writer.backend, other, block, 1));
    for (pp_block block = 0; block < BLOCKS; block += 3)
        reader_read(me, block, 1);
    ck_assert_uint_eq(reader_stat(me, "own_io_waits"), waits);
    reader_pause_workers(me, false);
    pp_detach(writer.backend);
    tear_down();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("eviction");
    TCase *tcase = test_case(suite, "eviction");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, nothing_is_evicted_until_the_pool_is_full);
    tcase_add_test(tcase, pages_that_are_used_again_outlast_those_used_once);
    tcase_add_test(tcase, a_pool_full_of_hot_pages_still_gives_a_buffer);
    tcase_add_test(tcase, a_bulk_scan_leaves_the_rest_of_the_pool_alone);
    tcase_add_test(tcase, a_bulk_scan_of_a_full_pool_takes_only_its_ring);
    tcase_add_test(tcase, a_bulk_scan_does_not_make_cached_pages_hot);
    tcase_add_test(tcase, a_ring_gives_up_a_page_that_somebody_pins_or_uses);
    tcase_add_test(test_case(suite, "dirty"), a_reader_does_not_wait_for_the_writing_of_anothers_pages);
    return suite;
}

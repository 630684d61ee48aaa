/*
 * test_lookahead.c - how far streams read ahead. The kernel's cache seems empty and io_method is sync, so a
 * read stays in flight until its page is wanted.
 */
#include "tests/support/reader.h"
#include "tests/support/wrappers/read_faults.h"

enum {
    BLOCKS = 1024,
    POOL_PAGES = 128
};

static struct reader me;

static void
set_up(void)
{
    read_faults_install();
    table_pool_start(BLOCKS, SMALL_POOL("shared_buffers=128", "io_combine_limit=4"));
    me = reader_attach();
}

static void
tear_down(void)
{
    pp_detach(me.backend);
    pool_assert_idle();
    pool_stop();
}

static pp_stream *
open_range(struct reader reader, pp_block first)
{
    pp_stream *stream;

    assert_ok(pp_stream_range(reader.file, first, PP_END, 0, &stream));
    return stream;
}

/* Reads on, and returns the most that the figure was. */
static uint64_t
peak_of(const char *figure, pp_stream *stream, pp_block first, pp_block count)
{
    uint64_t peak = 0;

    for (pp_block block = first; block < first + count; block++) {
        reader_expect(me, stream, block, 1);
        peak = max_u64(peak, reader_stat(me, figure));
    }
    return peak;
}

START_TEST(neighbours_are_merged_up_to_io_combine_limit)
{
    static const char *const limits[] = {"1", "32kB", "16"};
    static const uint64_t pages[] = {1, 8, 16};

    assert_ok(pp_set(me.backend, "io_combine_limit", limits[_i]));
    reader_expect(me, open_range(me, 0), 0, BLOCKS);
    ck_assert_uint_eq(reader_stat(me, "blocks_read"), BLOCKS);
    ck_assert_uint_ge(reader_stat(me, "reads"), BLOCKS / pages[_i]);
    ck_assert_uint_le(reader_stat(me, "reads"), BLOCKS / pages[_i] + 5); /* the first ones are shorter */
}
END_TEST

START_TEST(reads_in_flight_reach_effective_io_concurrency_and_no_more)
{
    static const char *const settings[] = {"0", "1", "3", "8"};
    static const uint64_t depths[] = {0, 1, 3, 8};

    assert_ok(pp_set(me.backend, "effective_io_concurrency", settings[_i]));

    uint64_t peak = peak_of("ios_in_flight", open_range(me, 0), 0, 300);

    ck_assert_uint_le(peak, depths[_i]);
    ck_assert_uint_ge(peak + 1, depths[_i]); /* the read of the page that was returned has ended */
}
END_TEST

static pp_block
every_other_block(void *block, void *extra)
{
    (void) extra;
    return *(pp_block *) block += 2;
}

START_TEST(scattered_blocks_are_held_to_the_same_concurrency)
{
    pp_block last_named = 0;
    pp_stream *stream;
    uint64_t peak = 0;

    assert_ok(pp_set(me.backend, "effective_io_concurrency", "5"));
    assert_ok(pp_stream_open(me.file, every_other_block, &last_named, 0, 0, &stream));
    for (pp_block block = 2; block < 200; block += 2)
        peak = max_u64(peak, peak_of("ios_in_flight", stream, block, 1));
    ck_assert_uint_le(peak, 5);
    ck_assert_uint_ge(peak, 4);
}
END_TEST

START_TEST(a_cached_stream_pins_nothing_ahead)
{
    reader_read(me, 0, 100);
    ck_assert_uint_eq(peak_of("pinned_buffers", open_range(me, 0), 0, 100), 0);
    ck_assert_uint_eq(reader_stat(me, "hits"), 100);
}
END_TEST

START_TEST(the_distance_grows_with_misses_and_decays_with_hits)
{
    assert_ok(pp_set(me.backend, "effective_io_concurrency", "4"));

    pp_stream *stream = open_range(me, 0);

    reader_read(me, 30, 60);
    ck_assert_uint_le(peak_of("pinned_buffers", stream, 0, 1), 2);
    ck_assert_uint_ge(peak_of("pinned_buffers", stream, 1, 69), 12);
    ck_assert_uint_eq(peak_of("pinned_buffers", stream, 70, 20), 0);
    ck_assert_uint_ge(peak_of("pinned_buffers", stream, 90, 30), 12);
}
END_TEST

START_TEST(one_backend_s_streams_divide_half_the_pool)
{
    enum {
        STREAMS = 4
    };
    pp_stream *streams[STREAMS];
    uint64_t peak = 0;

    for (int i = 0; i < STREAMS; i++)
        streams[i] = open_range(me, i * 200);
    for (pp_block block = 0; block < 100; block++)
        for (int i = 0; i < STREAMS; i++)
            peak = max_u64(peak, peak_of("pinned_buffers", streams[i], i * 200 + block, 1));
    ck_assert_uint_le(peak, POOL_PAGES / 2);
    for (int i = 0; i < STREAMS; i++) {
        uint32_t before = reader_pins(me);

        assert_ok(pp_stream_close(streams[i]));
        ck_assert_uint_ge(before - reader_pins(me), POOL_PAGES / 4 / STREAMS);
    }
}
END_TEST

START_TEST(backends_that_come_later_get_their_share_and_half_the_pool_stays_free)
{
    enum {
        BACKENDS = 4,
        SHARE = POOL_PAGES / 2 / BACKENDS
    };
    struct reader readers[BACKENDS] = {me};
    pp_stream *streams[BACKENDS] = {open_range(me, 0)};

    ck_assert_uint_gt(peak_of("pinned_buffers", streams[0], 0, 100), POOL_PAGES / 2 - 8);
    for (int i = 1; i < BACKENDS; i++) {
        readers[i] = reader_attach();
        streams[i] = open_range(readers[i], 100 + i * 200);
    }
    for (pp_block block = 100; block < 200; block++) {
        for (int i = BACKENDS; i-- > 0;) {
            reader_expect(readers[i], streams[i], i * 200 + block, 1);
            require(reader_stat(me, "pinned_buffers") <= POOL_PAGES / 2);
        }
    }
    for (int i = BACKENDS; i-- > 0;) {
        ck_assert_uint_le(reader_pins(readers[i]), SHARE);
        ck_assert_uint_ge(reader_pins(readers[i]), SHARE / 2);
    }
    for (int i = 1; i < BACKENDS; i++)
        pp_detach(readers[i].backend);
}
END_TEST

START_TEST(a_stream_goes_on_while_an_idle_one_has_all_the_look_ahead)
{
    pp_stream *idle = open_range(me, 0);

    reader_expect(me, idle, 0, 100);

    struct reader late = reader_attach();
    pp_stream *stream = open_range(late, 500);

    reader_expect(late, stream, 500, 100);
    ck_assert_uint_le(reader_stat(me, "pinned_buffers"), POOL_PAGES / 2);
    assert_ok(pp_stream_close(idle));
    reader_expect(late, stream, 600, 100);
    ck_assert_uint_ge(reader_pins(late), POOL_PAGES / 8);
    pp_detach(late.backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("lookahead");
    TCase *tcase = test_case(suite, "lookahead");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_loop_test(tcase, neighbours_are_merged_up_to_io_combine_limit, 0, 3);
    tcase_add_loop_test(tcase, reads_in_flight_reach_effective_io_concurrency_and_no_more, 0, 4);
    tcase_add_test(tcase, scattered_blocks_are_held_to_the_same_concurrency);
    tcase_add_test(tcase, a_cached_stream_pins_nothing_ahead);
    tcase_add_test(tcase, the_distance_grows_with_misses_and_decays_with_hits);
    tcase_add_test(tcase, one_backend_s_streams_divide_half_the_pool);
    tcase_add_test(tcase, backends_that_come_later_get_their_share_and_half_the_pool_stays_free);
    tcase_add_test(tcase, a_stream_goes_on_while_an_idle_one_has_all_the_look_ahead);
    return suite;
}

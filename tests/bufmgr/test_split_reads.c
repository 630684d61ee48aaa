/*
 * test_split_reads.c - where a read is split, and what becomes of the pins beyond the split.
 * Under io_method=sync a prefetched read stays in progress until somebody waits for it.
 */
#include "bufmgr/stream.h"
#include "tests/support/reader.h"

#include <string.h>

enum {
    BLOCKS = 160,
    RUN = 8,
    MOST_CALLS = 256
};

int real_read_start(struct read *read) __asm__("__real_read_start");
int recorded_read_start(struct read *read) __asm__("__wrap_read_start");

static struct reader me, other;
static struct call_record {
    pp_block block;
    uint32_t wanted, forwarded_in, got, forwarded_out;
} calls[MOST_CALLS];
static int call_count;

int
recorded_read_start(struct read *read)
{
    struct call_record call = {read->block, read->nblocks, read->npinned, 0, 0};
    int status = real_read_start(read);

    call.got = read->nblocks;
    call.forwarded_out = read->npinned - read->nblocks;
    if (call_count < MOST_CALLS)
        calls[call_count++] = call;
    return status;
}

static void
set_up(void)
{
    table_pool_start(BLOCKS, SMALL_POOL("shared_buffers=256", "segment_size=4"));
    me = reader_attach();
    other = reader_attach();
}

static void
tear_down(void)
{
    ck_assert_uint_eq(reader_pins(me), 0);
    pp_detach(me.backend);
    pp_detach(other.backend);
    pool_assert_idle();
    pool_stop();
}

/* Reads RUN blocks from `first` on, and asserts the runs: a letter for each block, and a bar at each split.
 */
static void
assert_runs(pp_block first, const char *expected)
{
    static const char letters[] = {[RUN_CACHED] = 'c', [RUN_JOINED] = 'j', [RUN_ABSENT] = 'r'};
    buffer_id buffers[RUN], taken[RUN];
    struct read read = {.file = me.file, .buffers = buffers, .block = first, .how = AIO_START_BACKGROUND};
    char runs[2 * RUN + 1] = "";
    char *end = runs;

    for (uint32_t done = 0; done < RUN; done += read.nblocks, read_advance(&read)) {
        read.nblocks = RUN - done;
        assert_ok(read_start(&read));
        ck_assert_uint_eq(reader_pins(me), done + read.npinned);
        ck_assert_int_eq(read.io != 0, read.kind != RUN_CACHED);
        memcpy(taken + done, buffers, read.nblocks * sizeof *buffers);
        memset(end, letters[read.kind], read.nblocks);
        end += read.nblocks;
        *end++ = '|';
    }
    end[-1] = '\0';
    ck_assert_str_eq(runs, expected);
    ck_assert_uint_eq(read.npinned, 0);
    for (uint32_t i = 0; i < RUN; i++) {
        assert_ok(read_wait(me.file, taken[i], 0));
        ck_assert(pattern_matches(bufmgr_page(me.file->bufmgr, taken[i]), SMALL_PAGE, first + i));
        pin_release(me.file->bufmgr, taken[i]);
    }
    ck_assert_uint_eq(reader_stat(me, "blocks_read"), RUN);
}

static void
assert_splits(uint64_t leading_cached, uint64_t later_cached, uint64_t in_progress, uint64_t segment)
{
    ck_assert_uint_eq(reader_stat(me, "own_splits_leading_cached"), leading_cached);
    ck_assert_uint_eq(reader_stat(me, "own_splits_later_cached"), later_cached);
    ck_assert_uint_eq(reader_stat(me, "own_splits_in_progress"), in_progress);
    ck_assert_uint_eq(reader_stat(me, "own_splits_segment"), segment);
    ck_assert_uint_eq(reader_stat(me, "own_pins_forwarded"), leading_cached + later_cached + in_progress);
}

START_TEST(absent_neighbours_are_one_read)
{
    assert_runs(0, "rrrrrrrr");
    assert_splits(0, 0, 0, 0);
    ck_assert_uint_eq(reader_stat(me, "reads"), 1);
}
END_TEST

START_TEST(leading_cached_blocks_come_back_as_one_run)
{
    reader_read(other, 0, 3);
    assert_runs(0, "ccc|rrrrr");
    assert_splits(1, 0, 0, 0);
}
END_TEST

START_TEST(a_later_cached_block_ends_the_read)
{
    reader_read(other, 5, 3);
    assert_runs(0, "rrrrr|ccc");
    assert_splits(0, 1, 0, 0);
}
END_TEST

START_TEST(each_block_may_be_a_run_of_its_own)
{
    for (pp_block block = 1; block < RUN; block += 2)
        reader_read(other, block, 1);
    assert_runs(0, "r|c|r|c|r|c|r|c");
    assert_splits(3, 4, 0, 0);
}
END_TEST

static const struct {
    pp_block block;
    const char *runs;
    uint64_t splits;
} in_progress[] = {{0, "j|rrrrrrr", 1}, {3, "rrr|j|rrrr", 2}, {7, "rrrrrrr|j", 1}};

START_TEST(a_read_in_progress_is_joined_at_the_first_a_middle_or_the_last_block)
{
    assert_ok(pp_prefetch(other.file, in_progress[_i].block, 1));
    assert_runs(0, in_progress[_i].runs);
    assert_splits(0, 0, in_progress[_i].splits, 0);
    ck_assert_uint_eq(reader_stat(me, "own_foreign_completions"), 1);
}
END_TEST

START_TEST(a_stream_gets_past_a_read_in_progress_at_any_block)
{
    pp_stream *stream;

    assert_ok(pp_prefetch(other.file, _i, 1));
    assert_ok(pp_stream_range(me.file, 0, 16, PP_SHARED, &stream));
    reader_expect(me, stream, 0, 16);
    assert_ok(pp_stream_close(stream));
    ck_assert_uint_eq(reader_stat(me, "own_blocks_read"), 15);
    ck_assert_uint_eq(reader_stat(me, "own_foreign_completions"), 1);
}
END_TEST

START_TEST(a_read_never_crosses_a_segment)
{
    pattern_file("parts", SMALL_PAGE, 0, 4);
    pattern_file("parts.1", SMALL_PAGE, 4, 4);
    pattern_file("parts.2", SMALL_PAGE, 8, 4);
    assert_ok(pp_open(me.backend, "parts", PP_SEGMENTED, &me.file));
    assert_runs(1, "rrr|rrrr|r");
    assert_splits(0, 0, 0, 2);
}
END_TEST

START_TEST(forwarded_pins_can_be_given_back)
{
    buffer_id buffers[RUN];
    struct read read = {.file = me.file, .buffers = buffers, .nblocks = RUN, .how = AIO_START_NOW};

    reader_read(other, 0, 1);
    assert_ok(read_start(&read));
    pin_release(me.file->bufmgr, buffers[0]);
    read_advance(&read);
    ck_assert_uint_eq(reader_pins(me), 1);
    read_release_forwarded(&read);
    ck_assert_uint_eq(reader_pins(me), 0);
    reader_read(other, 1, 1);
}
END_TEST

/* The range starts at block 0, so a block's number is its position in the queue. */
static void
assert_split_across(pp_block wrap)
{
    int i = 0;

    while (i < call_count - 1 && calls[i].block + calls[i].got <= wrap)
        i++;
    ck_assert_uint_lt(calls[i].block, wrap);
    ck_assert_uint_lt(calls[i].got, calls[i].wanted);
    ck_assert_uint_eq(calls[i].forwarded_out, 1);
}

static void
assert_queue_is_poisoned(const struct pp_stream *stream)
{
#ifdef PINPOOL_DEBUG
    for (uint64_t position = stream->pinned; position < stream->named; position++)
        require(stream->queue[position & stream->mask].buffer >= stream->bufmgr->buffers);
    for (uint32_t i = stream->read.npinned; i < stream->combine_limit; i++)
        require(stream->read.buffers[i] >= stream->bufmgr->buffers);
#else
    (void) stream;
#endif
}

/* PostgreSQL's bug #19006: a stale buffer number, left at the queue's wrap, was taken for a forwarded pin. */
START_TEST(a_split_at_the_wrap_then_the_fast_path_then_another_wrap_reuses_no_stale_pin)
{
    enum {
        WRAP = 32,
        FIRST_CACHED = WRAP + 1,
        ABSENT_AGAIN = 77
    };
    uint32_t forwarded = 0;
    pp_block fast_blocks = BLOCKS;
    pp_stream *stream;

    reader_read(other, FIRST_CACHED, ABSENT_AGAIN - FIRST_CACHED);
    reader_read(other, 3 * WRAP + 1, 1);
    assert_ok(pp_set(me.backend, "io_combine_limit", "4"));
    assert_ok(pp_set(me.backend, "effective_io_concurrency", "2"));
    assert_ok(pp_stream_range(me.file, 0, PP_END, PP_SHARED, &stream));
    ck_assert_uint_eq(stream->mask + 1, WRAP);
    for (pp_block block = 0; block < BLOCKS; block++) {
        reader_expect(me, stream, block, 1);
        require(reader_pins(me) == stream->pinned - stream->head + stream->read.npinned);
        assert_queue_is_poisoned(stream);
    }

    assert_split_across(WRAP);
    assert_split_across(3 * WRAP);
    for (int i = 0; i < call_count; i++) {
        ck_assert_uint_eq(calls[i].forwarded_in, forwarded);
        forwarded = calls[i].forwarded_out;
        fast_blocks -= calls[i].got;
    }
    ck_assert_uint_ge(fast_blocks, WRAP);
    ck_assert_uint_eq(reader_stat(me, "blocks_read"), BLOCKS);
    assert_ok(pp_stream_close(stream));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("split_reads");
    TCase *tcase = test_case(suite, "split_reads");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, absent_neighbours_are_one_read);
    tcase_add_test(tcase, leading_cached_blocks_come_back_as_one_run);
    tcase_add_test(tcase, a_later_cached_block_ends_the_read);
    tcase_add_test(tcase, each_block_may_be_a_run_of_its_own);
    tcase_add_loop_test(tcase, a_read_in_progress_is_joined_at_the_first_a_middle_or_the_last_block, 0, 3);
    tcase_add_loop_test(tcase, a_stream_gets_past_a_read_in_progress_at_any_block, 0, 16);
    tcase_add_test(tcase, a_read_never_crosses_a_segment);
    tcase_add_test(tcase, forwarded_pins_can_be_given_back);
    tcase_add_test(tcase, a_split_at_the_wrap_then_the_fast_path_then_another_wrap_reuses_no_stale_pin);
    return suite;
}

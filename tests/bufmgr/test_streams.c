/* test_streams.c - what a read stream returns, in what order, and after which errors. */
#include "storage/page_check.h"
#include "tests/support/reader.h"
#include "tests/support/wrappers/read_faults.h"

#include <stdio.h>
#include <string.h>

enum {
    BLOCKS = 200,
    POOL_PAGES = 64
};

static struct read_faults *faults;
static struct reader me, other;
static pp_stream *stream;

static void
set_up(void)
{
    faults = read_faults_install();
    table_pool_start(BLOCKS, SMALL_POOL("shared_buffers=64", "io_combine_limit=4"));
    me = reader_attach();
    other = reader_attach();
}

static void
tear_down(void)
{
    assert_ok(pp_stream_close(stream));
    ck_assert_uint_eq(reader_pins(me), 0);
    ck_assert_uint_eq(reader_stat(me, "ios_in_flight"), 0);
    pp_detach(me.backend);
    pp_detach(other.backend);
    pool_assert_idle();
    pool_stop();
}

static void
expect_end(void)
{
    pp_page page;

    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 0);
    ck_assert_ptr_null(page.data);
}

static void
expect_error(pp_block block, int code, const char *text)
{
    pp_page page;

    assert_fails(pp_stream_next(stream, &page, NULL), code, text);
    ck_assert_uint_eq(page.block, block);
    ck_assert_ptr_null(page.data);
}

/* The cursor moves along a list that ends with PP_END. */
static pp_block
next_listed(void *cursor, void *extra)
{
    (void) extra;
    return *(*(const pp_block **) cursor)++;
}

START_TEST(a_range_gives_its_blocks_and_then_keeps_saying_that_it_has_ended)
{
    assert_ok(pp_stream_range(me.file, 10, 90, 0, &stream));
    reader_expect(me, stream, 10, 90);
    expect_end();
    expect_end();
    ck_assert_uint_eq(reader_stat(me, "blocks_read"), 90);
}
END_TEST

START_TEST(an_open_range_runs_to_the_end_of_the_file)
{
    static const pp_block firsts[] = {0, BLOCKS - 1, BLOCKS};

    assert_ok(pp_stream_range(me.file, firsts[_i], PP_END, PP_BULK, &stream));
    reader_expect(me, stream, firsts[_i], BLOCKS - firsts[_i]);
    expect_end();
}
END_TEST

START_TEST(blocks_may_repeat_and_go_backwards)
{
    static const pp_block list[] = {5,  5,  5,  6,  7,  8,  7,  6, 5, 4,     3,
                                    90, 91, 92, 90, 91, 92, 93, 0, 0, PP_END};
    const pp_block *cursor = list;

    assert_ok(pp_stream_open(me.file, next_listed, &cursor, 0, PP_EXCLUSIVE, &stream));
    for (const pp_block *block = list; *block != PP_END; block++)
        reader_expect(me, stream, *block, 1);
    expect_end();
    expect_end();
    ck_assert_ptr_eq(cursor, list + sizeof list / sizeof *list);
    ck_assert_uint_eq(reader_stat(me, "blocks_read"), 11);
}
END_TEST

struct numbering {
    pp_block next;
    size_t extra_bytes;
};

static pp_block
next_numbered(void *arg, void *extra)
{
    struct numbering *numbering = arg;

    memset(extra, (int) numbering->next, numbering->extra_bytes);
    return numbering->next < BLOCKS ? numbering->next++ : PP_END;
}

START_TEST(each_page_comes_with_the_data_that_the_callback_gave_it)
{
    static const size_t sizes[] = {1, 24, 65536};
    struct numbering numbering = {0, sizes[_i]};

    assert_fails(pp_stream_open(me.file, next_numbered, &numbering, 65537, 0, &stream), EINVAL,
                 "65536 at most");
    reader_read(other, 0, 40); /* for the fast path */
    assert_ok(pp_stream_open(me.file, next_numbered, &numbering, sizes[_i], 0, &stream));
    for (pp_block block = 0; block < BLOCKS; block++) {
        pp_page page;
        void *extra;

        require(pp_stream_next(stream, &page, &extra) == 1);
        reader_verify(me, &page, block);
        require(((uint8_t *) extra)[0] == block && ((uint8_t *) extra)[sizes[_i] - 1] == block);
        require(pp_release(&page) == 0);
    }
}
END_TEST

START_TEST(the_lock_is_taken_as_each_page_is_returned_and_not_ahead)
{
    unsigned lock = _i % 2 ? PP_EXCLUSIVE : PP_SHARED;
    pp_page page, probe;

    reader_read(other, 0, _i / 2 ? 20 : 0);
    assert_ok(pp_stream_range(me.file, 0, 20, lock, &stream));
    reader_expect(me, stream, 0, 5);
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
    assert_fails(pp_pin(other.file, 5, PP_EXCLUSIVE | PP_NOWAIT, &probe), EAGAIN, "block 5");
    ck_assert_int_eq(pp_pin(other.file, 5, PP_SHARED | PP_NOWAIT, &probe), lock == PP_SHARED ? 0 : -EAGAIN);
    assert_ok(pp_release(&probe));
    probe = reader_pin(other, 6, PP_EXCLUSIVE | PP_NOWAIT);
    assert_ok(pp_release(&probe));
    assert_ok(pp_unlock(&page));
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(a_page_outlives_its_stream)
{
    pp_page page;

    assert_ok(pp_stream_range(me.file, 0, PP_END, PP_BULK, &stream));
    reader_expect(me, stream, 0, 30);
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
    ck_assert_uint_gt(reader_stat(me, "ios_in_flight"), 0);
    assert_ok(pp_stream_close(stream));
    stream = NULL;
    ck_assert_uint_eq(reader_stat(me, "ios_in_flight"), 0);
    reader_read(other, 31, BLOCKS - 31);
    reader_verify(me, &page, 30);
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(reset_drops_the_look_ahead_and_restarts_a_range)
{
    assert_ok(pp_stream_range(me.file, 100, 60, 0, &stream));
    reader_expect(me, stream, 100, 20);
    ck_assert_uint_gt(reader_pins(me), 0);
    assert_ok(pp_stream_reset(stream));
    ck_assert_uint_eq(reader_pins(me), 0);
    reader_expect(me, stream, 100, 60);
    expect_end();
    assert_ok(pp_stream_reset(stream));
    reader_expect(me, stream, 100, 1);
}
END_TEST

START_TEST(after_a_reset_the_callback_is_asked_again)
{
    static const pp_block before[] = {1, 2, 3, 4, 5, 6, PP_END}, after[] = {70, 71, PP_END};
    const pp_block *cursor = before;

    assert_ok(pp_stream_open(me.file, next_listed, &cursor, 0, 0, &stream));
    reader_expect(me, stream, 1, 4);
    cursor = after;
    assert_ok(pp_stream_reset(stream));
    reader_expect(me, stream, 70, 2);
    expect_end();
}
END_TEST

static pp_block
next_from_an_index(void *index, void *extra)
{
    pp_page page;

    (void) extra;
    assert_fails(pp_stream_next(stream, &page, NULL), EINVAL, "callback");
    assert_fails(pp_stream_reset(stream), EINVAL, "callback");
    assert_fails(pp_stream_close(stream), EINVAL, "callback");
    if (pp_stream_next(index, &page, NULL) != 1)
        return PP_END;

    pp_block block = page.block;

    reader_verify(me, &page, block);
    assert_ok(pp_release(&page));
    reader_read(me, block / 2 + 100, 1);
    return block + 100;
}

START_TEST(a_callback_may_use_the_backend_and_other_streams_but_not_its_own)
{
    pp_stream *index;

    assert_ok(pp_stream_range(me.file, 0, 100, PP_SHARED, &index));
    assert_ok(pp_stream_open(me.file, next_from_an_index, index, 0, PP_SHARED, &stream));
    reader_expect(me, stream, 100, 100);
    expect_end();
    assert_ok(pp_stream_close(index));
}
END_TEST

START_TEST(a_block_past_the_end_is_reported_in_its_turn_and_passed_over)
{
    static const pp_block list[] = {BLOCKS, 196, 197, 198, 199, BLOCKS, BLOCKS + 1, 3, PP_END - 1, 4, PP_END};
    const pp_block *cursor = list;

    assert_ok(pp_stream_open(me.file, next_listed, &cursor, 0, 0, &stream));
    for (const pp_block *block = list; *block != PP_END; block++)
        if (*block < BLOCKS)
            reader_expect(me, stream, *block, 1);
        else
            expect_error(*block, ERANGE, "past the end");
    expect_end();
}
END_TEST

START_TEST(a_block_that_cannot_be_read_is_passed_over)
{
    faults->bad_offset = _i * SMALL_PAGE;
    faults->failures = 1000;
    assert_ok(pp_stream_range(me.file, 0, 20, PP_SHARED, &stream));
    reader_expect(me, stream, 0, _i);
    expect_error(_i, EIO, "cannot read it");
    reader_expect(me, stream, _i + 1, 19 - _i);
}
END_TEST

START_TEST(a_page_that_fails_its_check_is_passed_over)
{
    static alignas(CACHE_LINE) char contents[SMALL_PAGE];
    FILE *file = fopen("checked", "we");
    pp_page page;

    for (pp_block block = 0; block < 12; block++) {
        pattern_fill(contents, SMALL_PAGE, block);
        page_seal(contents, SMALL_PAGE, block % 5 ? block : block + 1);
        ck_assert(file && fwrite(contents, SMALL_PAGE, 1, file) == 1);
    }
    ck_assert_int_eq(fclose(file), 0);
    assert_ok(pp_open(me.backend, "checked", PP_CHECKSUM, &me.file));
    assert_ok(pp_stream_range(me.file, 0, PP_END, 0, &stream));
    for (pp_block block = 0; block < 12; block++) {
        if (block % 5 == 0) {
            expect_error(block, EBADMSG, "checked, block ");
            continue;
        }
        ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
        ck_assert(pattern_matches(page.data, SMALL_PAGE - PAGE_CHECKSUM_BYTES, block));
        assert_ok(pp_release(&page));
    }
    expect_end();
}
END_TEST

START_TEST(a_block_whose_lock_cannot_be_had_is_tried_again)
{
    bool own = _i & 1;

    reader_read(other, 0, _i & 2 ? 20 : 0);

    pp_page held = reader_pin(own ? me : other, 6, PP_EXCLUSIVE);

    assert_ok(pp_set(me.backend, "lock_timeout", "1ms"));
    assert_ok(pp_stream_range(me.file, 0, 20, _i & 4 ? PP_SHARED : PP_EXCLUSIVE, &stream));
    reader_expect(me, stream, 0, 6);
    for (int i = 0; i < 2; i++)
        expect_error(6, own ? EDEADLK : ETIMEDOUT, "table, block 6");
    assert_ok(pp_release(&held));
    reader_expect(me, stream, 6, 14);
}
END_TEST

START_TEST(with_no_buffer_a_block_is_tried_again_and_one_buffer_is_enough)
{
    pp_page pages[POOL_PAGES];

    for (int i = 0; i < POOL_PAGES; i++)
        pages[i] = reader_pin(other, i, 0);
    assert_ok(pp_stream_range(me.file, 60, PP_END, _i ? PP_BULK : 0, &stream));
    reader_expect(me, stream, 60, 4);
    for (int i = 0; i < 2; i++)
        expect_error(64, ENOBUFS, "table, block 64");
    assert_ok(pp_release(&pages[9]));
    reader_expect(me, stream, 64, BLOCKS - 64);
    expect_end();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("streams");
    TCase *tcase = test_case(suite, "streams");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, a_range_gives_its_blocks_and_then_keeps_saying_that_it_has_ended);
    tcase_add_loop_test(tcase, an_open_range_runs_to_the_end_of_the_file, 0, 3);
    tcase_add_test(tcase, blocks_may_repeat_and_go_backwards);
    tcase_add_loop_test(tcase, each_page_comes_with_the_data_that_the_callback_gave_it, 0, 3);
    tcase_add_loop_test(tcase, the_lock_is_taken_as_each_page_is_returned_and_not_ahead, 0, 4);
    tcase_add_test(tcase, a_page_outlives_its_stream);
    tcase_add_test(tcase, reset_drops_the_look_ahead_and_restarts_a_range);
    tcase_add_test(tcase, after_a_reset_the_callback_is_asked_again);
    tcase_add_test(tcase, a_callback_may_use_the_backend_and_other_streams_but_not_its_own);
    tcase_add_test(tcase, a_block_past_the_end_is_reported_in_its_turn_and_passed_over);
    tcase_add_loop_test(tcase, a_block_that_cannot_be_read_is_passed_over, 0, 9);
    tcase_add_test(tcase, a_page_that_fails_its_check_is_passed_over);
    tcase_add_loop_test(tcase, a_block_whose_lock_cannot_be_had_is_tried_again, 0, 8);
    tcase_add_loop_test(tcase, with_no_buffer_a_block_is_tried_again_and_one_buffer_is_enough, 0, 2);
    return suite;
}

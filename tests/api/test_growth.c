/* test_growth.c - the end of a file in transactions: who sees growth, and who waits for whom. */
#include "tests/support/transacting.h"

#include "bufmgr/edit_log.h"
#include "bufmgr/footprint.h"
#include "bufmgr/open_file.h"
#include "tests/support/deaths.h"

#include <string.h>

#define GROWN "a4096 b4096 c4096 d100 x10 _8082 y4096 z5"

static void
start(void)
{
    sides_start(NULL);
}

/* Part of the last page, a hole, a whole page and part of another. */
static void
grow(void)
{
    ck_assert_int_eq(try_append(me.file, 10, 'x'), ORIGINAL_BYTES);
    must_write(me.file, 5 * PAGE, PAGE, 'y');
    ck_assert_int_eq(try_append(me.file, 5, 'z'), 6 * PAGE);
}

/* Releases them all. Returns how many there were, or the error. */
static int
count_streamed(pp_file *file, pp_block first, pp_block count, unsigned flags)
{
    pp_stream *stream;
    pp_page page;
    int pages = 0;
    int status;

    assert_ok(pp_stream_range(file, first, count, flags, &stream));
    for (; (status = pp_stream_next(stream, &page, NULL)) == 1; pages++)
        assert_ok(pp_release(&page));
    assert_ok(pp_stream_close(stream));
    return status < 0 ? status : pages;
}

START_TEST(growth_is_seen_by_every_call_of_its_own_backend)
{
    pp_view view;

    must_begin();
    grow();
    assert_in_pool(me.file, GROWN);
    assert_in_pool(must_open(me.backend, "data", PP_RDONLY), GROWN);
    ck_assert_int_eq(count_streamed(me.file, 0, PP_END, PP_SHARED), 7);
    assert_ok(pp_prefetch(me.file, 6, 1));
    assert_ok(pp_peek(me.file, 5, &view));
    assert_page(view, "y4096");

    pp_page hole = must_pin(me.file, 4, PP_EXCLUSIVE);
    pp_page last = must_pin(me.file, 6, PP_EXCLUSIVE);

    must_edit(&hole, PAGE - 2, 2, 'h');
    must_edit(&last, 4, 1, 'l');
    assert_fails(pp_edit(&last, 5, 1, &(void *){NULL}), ERANGE, "block 6");
    assert_ok(pp_release(&hole));
    assert_ok(pp_release(&last));
    assert_fails(pp_pin(me.file, 7, 0, &last), ERANGE, "block 7");
    assert_ok(pp_commit(me.backend));
    assert_everywhere("a4096 b4096 c4096 d100 x10 _8080 h2 y4096 z4 l1");
}
END_TEST

START_TEST(growth_is_seen_by_nobody_else_before_the_commit)
{
    pp_page page;
    pp_view view;

    must_begin();
    grow();
    assert_in_pool(me.file, GROWN);
    ck_assert_uint_eq(size_of(other.file), ORIGINAL_BYTES);
    ck_assert_int_eq(count_streamed(other.file, 0, PP_END, 0), 4);
    for (pp_block block = 4; block < 7; block++) {
        ck_assert_int_eq(try_read(other.file, block * PAGE, 1), 0);
        assert_fails(pp_pin(other.file, block, 0, &page), ERANGE, "past the end");
        assert_fails(pp_peek(other.file, block, &view), ERANGE, "past the end");
    }
    assert_ok(pp_sync(other.file));
    assert_on_disk("data", ORIGINAL);
    assert_ok(pp_commit(me.backend));
    assert_everywhere(GROWN);
}
END_TEST

START_TEST(growth_that_was_rolled_back_leaves_zeros_for_the_next)
{
    must_begin();
    grow();

    pp_page hole = must_pin(me.file, 4, PP_EXCLUSIVE);

    must_edit(&hole, 0, PAGE, 'h');
    assert_ok(pp_release(&hole));
    assert_ok(pp_rollback(me.backend));
    ck_assert_uint_eq(size_of(me.file), ORIGINAL_BYTES);
    if (_i == 0)
        assert_ok(pp_extend(other.file, 3, NULL));
    else if (_i == 1)
        assert_ok(pp_truncate(other.file, 7 * PAGE));
    else
        must_write(other.file, 7 * PAGE - 1, 1, '_');
    assert_everywhere("a4096 b4096 c4096 d100 _16284");
}
END_TEST

START_TEST(a_transaction_grows_a_file_by_several_segments)
{
    pp_file *file = must_open(me.backend, "parts", open_flags | PP_CREATE | PP_SEGMENTED);

    must_begin();
    must_write(file, 9 * PAGE, 1, 'x');
    assert_ok(pp_flush(file));
    assert_on_disk("parts.1", "missing");
    assert_ok(pp_rollback(me.backend));
    ck_assert_int_eq(try_append(file, 9 * PAGE + 1, 'y'), 0);
    assert_ok(pp_flush(file));
    assert_on_disk("parts.1", "y16384");
    assert_on_disk("parts.2", "y4097");
}
END_TEST

enum {
    BY_SIZE,
    BY_SHORT_READ,
    BY_EMPTY_READ,
    BY_PIN,
    BY_ZEROING,
    BY_EDIT,
    BY_SCAN,
    BY_STREAMED_BLOCK,
    WAYS_TO_FIND_THE_END
};

/* Returns 0 if it found the end where it was at first, or the error. */
static int
find_the_end(int way)
{
    pp_page page = way == BY_EDIT ? must_pin(me.file, 3, PP_EXCLUSIVE) : (pp_page){0};
    uint64_t bytes;
    ssize_t result;
    ssize_t expected = -ERANGE;

    if (way == BY_SIZE)
        result = pp_size(me.file, &bytes), expected = 0;
    else if (way == BY_SHORT_READ)
        result = try_read(me.file, 3 * PAGE, 101), expected = 100;
    else if (way == BY_EMPTY_READ)
        result = try_read(me.file, 9 * PAGE, 1), expected = 0;
    else if (way == BY_PIN || way == BY_ZEROING)
        result = pp_pin(me.file, 4, way == BY_PIN ? PP_SHARED | PP_HOLD : PP_ZERO, &page);
    else if (way == BY_EDIT)
        result = pp_edit(&page, 100, 1, &(void *){NULL});
    else if (way == BY_SCAN)
        result = count_streamed(me.file, 0, PP_END, PP_SHARED | PP_HOLD), expected = 4;
    else
        result = count_streamed(me.file, 4, 1, PP_SHARED | PP_HOLD);
    assert_ok(pp_release(&page));
    return result == expected ? 0 : result < 0 ? (int) result : 1;
}

START_TEST(whatever_finds_the_end_keeps_it_shared_and_waits_for_growth)
{
    must_begin();
    assert_ok(find_the_end(_i));
    ck_assert_uint_eq(lock_on_end(), PP_SHARED);
    assert_ok(pp_commit(me.backend));
    ck_assert_uint_eq(lock_on_end(), 0);

    assert_ok(pp_begin(other.backend, 0));
    must_write(other.file, 5 * PAGE, 1, 'x');
    assert_ok(pp_set(me.backend, "lock_timeout", "1ms"));
    must_begin();
    assert_fails(find_the_end(_i), ETIMEDOUT, "the end of data");
}
END_TEST

static int
hold_block_four(pp_backend *backend, pp_file *file)
{
    pp_page page;
    int status = pp_begin(backend, 0);

    return status < 0 ? status : pp_pin(file, 4, PP_SHARED | PP_HOLD, &page);
}

START_TEST(a_hold_past_the_end_gets_the_page_if_the_growth_commits)
{
    pp_page page;

    must_begin();
    grow();
    assert_ok(pp_begin(other.backend, 0));
    assert_fails(pp_pin(other.file, 4, PP_SHARED | PP_HOLD | PP_NOWAIT, &page), EAGAIN, "the end of data");

    struct actor holder = actor_start(hold_block_four);

    await_that(actor_is_done(&holder) || slot_wait(me.backend, holder.slot) == WAIT_CONTENT_LOCK);
    assert_ok(_i ? pp_commit(me.backend) : pp_rollback(me.backend));
    ck_assert_int_eq(actor_result(&holder), _i ? 0 : -ERANGE);
    child_kill(holder.pid);
}
END_TEST

START_TEST(a_held_scan_goes_to_the_end_that_the_present_transaction_finds)
{
    pp_stream *stream;
    pp_page page;
    pp_block next = 0;

    must_begin();
    assert_ok(pp_stream_range(me.file, 0, PP_END, PP_SHARED | PP_HOLD, &stream));
    for (; pp_stream_next(stream, &page, NULL) == 1; next++) {
        ck_assert_uint_eq(page.block, next);
        assert_ok(pp_release(&page));
        if (next != 2)
            continue;
        assert_ok(pp_commit(me.backend));
        assert_ok(pp_extend(other.file, 2, NULL));
        must_begin();
    }
    ck_assert_uint_eq(next, 6);
}
END_TEST

START_TEST(a_stream_gives_no_page_of_a_growth_that_was_rolled_back)
{
    pp_stream *stream;
    pp_page page;

    must_begin();
    must_write(me.file, 8 * PAGE, PAGE, 'x');
    assert_ok(pp_stream_range(me.file, 0, _i ? PP_END : 9, PP_SHARED, &stream));
    for (int block = 0; block < 4; block++) {
        ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
        assert_ok(pp_release(&page));
    }
    assert_ok(pp_rollback(me.backend));
    ck_assert_uint_gt(pool_stat("pinned_buffers"), 0);
    for (pp_block block = 4; !_i && block < 9; block++) {
        assert_fails(pp_stream_next(stream, &page, NULL), ERANGE, "past the end");
        ck_assert_uint_eq(page.block, block);
    }
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 0);
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 0);
}
END_TEST

START_TEST(only_growth_keeps_the_end_exclusively)
{
    must_begin();
    ck_assert_int_eq(try_read(me.file, 0, ORIGINAL_BYTES), ORIGINAL_BYTES);
    must_write(me.file, ORIGINAL_BYTES - 1, 1, 'x');
    ck_assert_uint_eq(lock_on_end(), 0);
    ck_assert_uint_eq(size_of(me.file), ORIGINAL_BYTES);
    ck_assert_int_ge(_i ? try_append(me.file, 1, 'y') : try_write(me.file, ORIGINAL_BYTES, 1, 'y'), 0);
    ck_assert_uint_eq(lock_on_end(), PP_EXCLUSIVE);
}
END_TEST

START_TEST(nobody_else_moves_an_end_that_is_kept)
{
    must_begin();
    ck_assert_uint_eq(size_of(me.file), ORIGINAL_BYTES);
    if (_i)
        must_write(me.file, 9 * PAGE, 1, 'x');
    assert_fails(try_write(other.file, ORIGINAL_BYTES - 1, 2, 'y'), ETIMEDOUT, "the end of data");
    assert_fails(try_write(other.file, 4 * PAGE, PAGE, 'y'), ETIMEDOUT, "the end of data");
    assert_fails(try_append(other.file, 1, 'y'), ETIMEDOUT, "the end of data");
    assert_fails(pp_extend(other.file, 1, NULL), ETIMEDOUT, "the end of data");
    assert_fails(pp_truncate(other.file, 1), EBUSY, "the end of data");
    assert_fails(pp_truncate(other.file, 20 * PAGE), EBUSY, "the end of data");
    must_write(other.file, 0, 1, 'w');
    assert_ok(pp_rollback(me.backend));
    assert_everywhere("w1 a4095 b4096 c4096 d100");
}
END_TEST

static int
extend_by_one(pp_backend *backend, pp_file *file)
{
    pp_block first;
    int status = pp_extend(file, 1, &first);

    (void) backend;
    return status < 0 ? status : (int) first;
}

START_TEST(an_extend_waits_for_a_keeper_and_comes_after_its_growth)
{
    must_begin();
    ck_assert_uint_eq(size_of(me.file), ORIGINAL_BYTES);

    struct actor extender = actor_start(extend_by_one);

    slot_await_sleep(me.backend, extender.slot, WAIT_READERS);
    grow();
    assert_ok(_i ? pp_commit(me.backend) : pp_rollback(me.backend));
    ck_assert_int_eq(actor_result(&extender), _i ? 7 : 4);
    child_kill(extender.pid);
    assert_everywhere(_i ? GROWN " _8187" : ORIGINAL " _8092");
}
END_TEST

START_TEST(an_extend_is_not_undone_and_cannot_follow_growth)
{
    must_begin();
    ck_assert_uint_eq(size_of(me.file), ORIGINAL_BYTES);
    ck_assert_int_eq(extend_by_one(me.backend, me.file), 4);
    ck_assert_uint_eq(lock_on_end(), PP_SHARED);
    must_write(me.file, 4 * PAGE, 1, 'x');
    ck_assert_int_eq(try_append(me.file, 1, 'y'), 5 * PAGE);
    assert_fails(pp_extend(me.file, 1, NULL), EBUSY, "own growth");
    assert_ok(_i ? pp_commit(me.backend) : pp_rollback(me.backend));
    assert_everywhere(_i ? ORIGINAL " _3996 x1 _4095 y1" : ORIGINAL " _8092");
}
END_TEST

START_TEST(an_append_on_its_own_is_whole_or_nothing)
{
    pp_page theirs = must_pin(other.file, 3, PP_SHARED);
    uint64_t offset = 1;

    assert_ok(pp_set(me.backend, "lock_timeout", "1ms"));
    assert_fails(pp_append(me.file, "x", 1, &offset), ETIMEDOUT, "block 3");
    ck_assert_uint_eq(offset, 0);
    assert_ok(pp_release(&theirs));
    assert_fails(try_append(me.file, 20 * PAGE, 'x'), E2BIG, "16 pages");
    assert_fails(pp_append(me.file, NULL, 1, NULL), EINVAL, "NULL");
    assert_fails(try_append(must_open(me.backend, "data", PP_RDONLY), 1, 'x'), EROFS, "data");
    assert_everywhere(ORIGINAL);
    ck_assert_int_eq(try_append(me.file, 0, 'x'), ORIGINAL_BYTES);
    assert_ok(pp_append(me.file, "yy", 2, NULL));
    ck_assert_uint_eq(lock_on_end(), 0);
    assert_everywhere(ORIGINAL " y2");
}
END_TEST

enum {
    APPENDERS = 5,
    APPENDS = 150,
};

struct appender {
    int index;
    int64_t offsets[APPENDS];
};

static size_t
record_length(int number)
{
    return 1 + (size_t) number * 977 % (2 * PAGE);
}

/* Reading the size first makes the append an upgrade, so these deadlock with each other. */
static int64_t
append_in_a_transaction(struct side side, size_t length, char letter, bool commit)
{
    uint64_t bytes = 0;
    int64_t result = pp_begin(side.backend, 0);

    if (result == 0 && (result = pp_size(side.file, &bytes)) == 0)
        result = try_append(side.file, length, letter);
    if (result >= 0 && (uint64_t) result != bytes)
        return -EINVAL;

    int status = result >= 0 && commit ? pp_commit(side.backend) : pp_rollback(side.backend);

    return status < 0 ? status : result;
}

static int
append_records(void *arg)
{
    struct appender *self = arg;
    struct side side = {.backend = pool_attach()};
    char letter = (char) ('A' + self->index);

    side.file = must_open(side.backend, "data", open_flags);
    for (int i = 0; i < APPENDS; i++) {
        if (i % 7 == 0)
            append_in_a_transaction(side, record_length(i), '!', false);
        do
            self->offsets[i] = self->index % 2 ? append_in_a_transaction(side, record_length(i), letter, true)
                                               : try_append(side.file, record_length(i), letter);
        while (self->index % 2 && self->offsets[i] == -EDEADLK);
    }
    return pp_detach(side.backend);
}

START_TEST(appends_of_many_processes_neither_overlap_nor_leave_gaps)
{
    static char record[2 * PAGE];
    struct appender *appenders = shared_alloc(APPENDERS * sizeof *appenders);
    pid_t children[APPENDERS];
    uint64_t total = ORIGINAL_BYTES;

    for (int i = 0; i < APPENDERS; i++) {
        appenders[i].index = i;
        children[i] = child_start(append_records, &appenders[i]);
    }
    for (int i = 0; i < APPENDERS; i++)
        child_join(children[i]);
    for (int i = 0; i < APPENDERS * APPENDS; i++) {
        int64_t offset = appenders[i / APPENDS].offsets[i % APPENDS];
        size_t length = record_length(i % APPENDS);

        ck_assert_int_ge(offset, ORIGINAL_BYTES);
        ck_assert_int_eq(pp_pread(me.file, record, length, (uint64_t) offset), length);
        ck_assert(record[0] == 'A' + i / APPENDS && memcmp(record, record + 1, length - 1) == 0);
        total += length;
    }
    ck_assert_uint_eq(size_of(me.file), total);
}
END_TEST

static int
grow_for_ever(void *progress)
{
    pp_file *file = must_open(pool_attach(), "data", me.file->flags);

    for (uint64_t offset = ORIGINAL_BYTES; pp_pwrite(file, "x", 1, offset) == 1; offset++)
        word_add(progress, 1);
    return 1;
}

/* It is stopped again and again, until it has been caught growing the file often enough. */
START_TEST(a_stopped_write_holds_up_only_transactions_that_want_the_end)
{
    const struct bufmgr *bufmgr = me.file->bufmgr;
    AO_t *progress = shared_alloc(sizeof *progress);
    uint64_t bytes;

    assert_ok(pp_set(me.backend, "lock_timeout", "5ms"));
    for (int caught = 0; caught < 3;) {
        assert_ok(pp_truncate(me.file, ORIGINAL_BYTES));
        word_store(progress, 0);

        pid_t grower = child_start(grow_for_ever, progress);

        await_that(word_load(progress) > 0);
        process_freeze(grower);
        if (bufmgr_is_pinned(bufmgr, bufmgr_end_of(bufmgr, me.file->id))) {
            caught++;
            assert_ok(pp_size(me.file, &bytes));
            must_write(me.file, bytes + 2 * PAGE, 1, 'y');
            assert_ok(pp_extend(me.file, 1, NULL));
        }
        child_kill(grower);
        must_begin();
        assert_ok(pp_set(me.backend, "lock_timeout", "0"));
        assert_ok(pp_size(me.file, &bytes));
        assert_ok(pp_commit(me.backend));
        assert_ok(pp_set(me.backend, "lock_timeout", "5ms"));
        pool_await_stat("pinned_buffers", 0);
    }
}
END_TEST

/* The state of such a write just after it has found the end free. */
START_TEST(a_transaction_that_wants_the_end_waits_for_a_write_that_is_growing_the_file)
{
    struct bufmgr *writer = must_open(pool_attach(), "data", me.file->flags)->bufmgr;
    buffer_id end = bufmgr_end_of(writer, me.file->id);
    uint64_t bytes;

    word_store(&writer->log->growing, me.file->id + 1);
    footprint_pin(writer, end);
    assert_ok(pp_set(me.backend, "lock_timeout", "1ms"));
    must_begin();
    assert_fails(pp_size(me.file, &bytes), ETIMEDOUT, "the end of data");
    word_store(&writer->log->growing, 0);
    assert_ok(pp_size(me.file, &bytes));
    assert_ok(pp_commit(me.backend));
    assert_ok(pp_detach((pp_backend *) writer));
}
END_TEST

static void
add_tests(TCase *tcase)
{
    tcase_add_checked_fixture(tcase, start, sides_end);
    tcase_add_test(tcase, growth_is_seen_by_every_call_of_its_own_backend);
    tcase_add_test(tcase, growth_is_seen_by_nobody_else_before_the_commit);
    tcase_add_loop_test(tcase, growth_that_was_rolled_back_leaves_zeros_for_the_next, 0, 3);
    tcase_add_test(tcase, a_transaction_grows_a_file_by_several_segments);
    tcase_add_loop_test(tcase, whatever_finds_the_end_keeps_it_shared_and_waits_for_growth, 0,
                        WAYS_TO_FIND_THE_END);
    tcase_add_loop_test(tcase, a_hold_past_the_end_gets_the_page_if_the_growth_commits, 0, 2);
    tcase_add_test(tcase, a_held_scan_goes_to_the_end_that_the_present_transaction_finds);
    tcase_add_loop_test(tcase, a_stream_gives_no_page_of_a_growth_that_was_rolled_back, 0, 2);
    tcase_add_loop_test(tcase, only_growth_keeps_the_end_exclusively, 0, 2);
    tcase_add_loop_test(tcase, nobody_else_moves_an_end_that_is_kept, 0, 2);
    tcase_add_loop_test(tcase, an_extend_waits_for_a_keeper_and_comes_after_its_growth, 0, 2);
    tcase_add_loop_test(tcase, an_extend_is_not_undone_and_cannot_follow_growth, 0, 2);
    tcase_add_test(tcase, a_stopped_write_holds_up_only_transactions_that_want_the_end);
    tcase_add_test(tcase, a_transaction_that_wants_the_end_waits_for_a_write_that_is_growing_the_file);
    tcase_add_test(tcase, an_append_on_its_own_is_whole_or_nothing);
    tcase_add_test(tcase, appends_of_many_processes_neither_overlap_nor_leave_gaps);
}

Suite *
test_suite(void)
{
    Suite *suite = suite_create("growth");

    for_each_kind_of_file(suite, add_tests);
    return suite;
}

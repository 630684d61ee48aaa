/* test_sizes.c - sizes are exact to the byte: pp_pwrite, pp_extend, pp_truncate and pp_evict. */
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "proc/backend.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

static pp_backend *backend;

static void
start(void)
{
    intercept_start();
    intercept_replace_syncs(NULL);
    backend = small_pool_start(NULL);
}

static void
end(void)
{
    small_pool_end(backend);
}

static bool
restart_in_mode(int index)
{
    struct io_mode mode;

    if (!io_mode_get(index, &mode))
        return false;
    small_pool_end(backend);
    backend = small_pool_start(SETTINGS(mode.method, mode.direct));
    return true;
}

static void
assert_everywhere(pp_file *file, const char *runs)
{
    assert_in_pool(file, runs);
    assert_ok(pp_evict(file));
    assert_on_disk("f", runs);
    assert_in_pool(file, runs);
}

START_TEST(a_size_is_exact_whatever_changes_it)
{
    if (!restart_in_mode(_i))
        return;

    pp_file *file = must_open(backend, "f", PP_CREATE);

    assert_everywhere(file, "");
    must_write(file, 0, 1, 'a');
    assert_everywhere(file, "a1");
    must_write(file, 1, 4096, 'b');
    assert_everywhere(file, "a1 b4096");
    must_write(file, 20000, 511, 'c');
    assert_everywhere(file, "a1 b4096 _15903 c511");
    must_write(file, 90000, 0, 'd');
    assert_ok(pp_truncate(file, 4095));
    assert_everywhere(file, "a1 b4094");
    assert_ok(pp_truncate(file, 8193));
    assert_everywhere(file, "a1 b4094 _4098");
    small_pool_end(backend);
    backend = small_pool_start(NULL);
    assert_on_disk("f", "a1 b4094 _4098");
}
END_TEST

START_TEST(a_partial_last_page_is_zero_past_the_end_and_extend_fills_it_up)
{
    pp_file *file = must_make(backend, "f", "a5000");
    pp_page page = must_pin(file, 1, PP_SHARED);
    pp_block first;
    char byte;

    assert_page(page, "a904 _3192");
    ck_assert_int_eq(pp_pread(file, &byte, 1, 5000), 0);
    assert_ok(pp_extend(file, 2, &first));
    ck_assert_uint_eq(first, 2);
    assert_on_disk("f", "a5000 _11384");
    assert_ok(pp_release(&page));
    assert_everywhere(file, "a5000 _11384");
}
END_TEST

START_TEST(extend_reserves_disk_space)
{
    pp_file *file = must_open(backend, "f", PP_CREATE);
    struct stat status;
    pp_block first;

    assert_ok(pp_extend(file, 100, &first));
    ck_assert_int_eq(stat("f", &status), 0);
    ck_assert_int_ge(status.st_blocks * 512, 100 * PAGE);
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 0);
}
END_TEST

START_TEST(impossible_sizes_are_refused_and_change_nothing)
{
    pp_file *file = must_make(backend, "f", "a10");
    pp_block first = 1;

    assert_fails(pp_extend(file, 0, &first), EINVAL, "no pages");
    ck_assert_uint_eq(first, 0);
    assert_fails(pp_truncate(file, UINT64_MAX), EFBIG, "f");
    assert_fails(try_write(file, UINT64_MAX - 1, 2, 'x'), EFBIG, "f");
    assert_fails(try_write(file, INT64_MAX, 1, 'x'), EFBIG, "f");
    assert_everywhere(file, "a10");
}
END_TEST

enum {
    EXTENDERS = 4,
    EXTENDS = 40
};

/* Marks each block that it is given, which must be zeros. */
static int
extend_and_mark(void *flags)
{
    pp_backend *own = pool_attach();
    pp_file *file = must_open(own, "f", *(unsigned *) flags);
    pp_block first;

    for (int i = 0; i < EXTENDS; i++) {
        assert_ok(pp_extend(file, 2, &first));
        for (pp_block block = first; block < first + 2; block++) {
            pp_page page = must_pin(file, block, PP_EXCLUSIVE);

            assert_page(page, "_4096");
            must_edit(&page, 0, PAGE, 'x');
            assert_ok(pp_commit(own));
            assert_ok(pp_release(&page));
        }
    }
    return pp_detach(own);
}

START_TEST(concurrent_extends_get_distinct_blocks_and_leave_no_gap)
{
    unsigned flags = PP_CREATE | (_i ? PP_SEGMENTED : 0);
    pid_t children[EXTENDERS];

    for (int i = 0; i < EXTENDERS; i++)
        children[i] = child_start(extend_and_mark, &flags);
    for (int i = 0; i < EXTENDERS; i++)
        child_join(children[i]);
    assert_in_pool(must_open(backend, "f", flags), "x1310720");
}
END_TEST

enum {
    RECORD_BYTES = 64,
    RECORDS = 40000
};

static int
append_records(pp_file *file)
{
    int status = 0;

    for (uint64_t record = 0; status == 0 && record < RECORDS; record++)
        status = try_write(file, record * RECORD_BYTES, RECORD_BYTES, 'x');
    return status;
}

START_TEST(an_append_moves_the_size_and_the_bytes_together)
{
    pp_file *file = must_open(backend, "f", PP_CREATE);
    pid_t appender = start_call(append_records, "f");
    char tail[2 * PAGE];

    for (uint64_t size = 0; size < RECORDS * RECORD_BYTES;) {
        if (pp_size(file, &size) != 0)
            ck_abort_msg("%s", pp_errmsg());

        uint64_t offset = size ? size - RECORD_BYTES : 0;
        ssize_t length = pp_pread(file, tail, sizeof tail, offset);

        if (length < (ssize_t) (size - offset) || length % RECORD_BYTES || memchr(tail, 0, (size_t) length))
            ck_abort_msg("at size %zu, a read gave %zd bytes", (size_t) size, length);
    }
    child_join(appender);
}
END_TEST

static int
write_in_turns(void *done)
{
    pp_backend *own = pool_attach();
    pp_file *file = must_open(own, "f", 0);
    int status = 0;

    for (unsigned turn = 0; status == 0 && !*(_Atomic bool *) done; turn++)
        status = try_write(file, 1, 2 * PAGE - 1, turn % 2 ? 'x' : 'y');
    return status != 0 || pp_detach(own) != 0;
}

START_TEST(a_read_sees_each_page_of_a_write_whole_or_not_at_all)
{
    _Atomic bool *done = shared_alloc(sizeof *done);
    pp_file *file = must_make(backend, "f", "x8192");
    pid_t writer = child_start(write_in_turns, (void *) done);
    char pages[2 * PAGE];
    char last = 'x';

    for (int changes = 0; changes < 30; last = pages[1]) {
        if (pp_pread(file, pages, sizeof pages, 0) != sizeof pages ||
            memcmp(pages + 1, pages + 2, PAGE - 2) != 0 ||
            memcmp(pages + PAGE, pages + PAGE + 1, PAGE - 1) != 0)
            ck_abort_msg("read %s", runs_of(pages, sizeof pages));
        changes += pages[1] != last;
    }
    *done = true;
    child_join(writer);
}
END_TEST

/* The bytes that are cut off are only on disk, cached, dirty, or not yet within the file on disk. */
START_TEST(what_a_truncate_cut_off_is_zeros_however_the_file_grows_again)
{
    int where = _i % 4;
    int growth = _i / 4;
    pp_file *file = must_make(backend, "f", where == 3 ? "" : "a16384");
    pp_block first;

    if (where == 1)
        assert_in_pool(file, "a16384");
    if (where >= 2)
        must_write(file, 0, 4 * PAGE, 'a');
    assert_ok(pp_truncate(file, 5000));
    assert_in_pool(file, "a5000");
    assert_ok(growth == 0   ? pp_truncate(file, 4 * PAGE)
              : growth == 1 ? pp_extend(file, 2, &first)
                            : try_write(file, 4 * PAGE - 1, 1, '_'));
    assert_everywhere(file, "a5000 _11384");
}
END_TEST

START_TEST(a_truncate_is_refused_only_if_a_page_that_would_lose_bytes_is_pinned)
{
    pp_backend *other = pool_attach();
    pp_file *file = must_make(backend, "f", "a12288");

    must_write(file, 2 * PAGE, 10, 'x');

    pp_page page = must_pin(_i ? must_open(other, "f", 0) : file, 1, 0);

    assert_fails(pp_truncate(file, 0), EBUSY, "f, block 1");
    assert_fails(pp_truncate(file, 2 * PAGE - 1), EBUSY, "f, block 1");
    assert_in_pool(file, "a8192 x10 a4086");
    assert_ok(pp_truncate(file, 2 * PAGE));
    assert_page(page, "a4096");
    assert_ok(pp_release(&page));
    assert_ok(pp_truncate(file, 0));
    assert_fails(pp_pin(file, 0, 0, &page), ERANGE, "f, block 0");
    assert_ok(pp_detach(other));
}
END_TEST

START_TEST(a_truncate_spoils_the_views_of_pages_that_lose_bytes)
{
    pp_file *file = must_make(backend, "f", "a12288");
    pp_view views[3];

    for (pp_block block = 0; block < 3; block++)
        assert_ok(pp_peek(file, block, &views[block]));
    assert_ok(pp_truncate(file, 5000));
    ck_assert(pp_view_valid(&views[0]));
    ck_assert(!pp_view_valid(&views[1]));
    ck_assert(!pp_view_valid(&views[2]));
}
END_TEST

START_TEST(a_segmented_file_is_cut_and_grown_across_its_segments)
{
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_SEGMENTED);

    must_write(file, 0, 40000, 'a');
    assert_ok(pp_flush(file));
    assert_on_disk("f.2", "a7232");
    assert_ok(pp_truncate(file, 10000));
    assert_on_disk("f", "a10000");
    assert_on_disk("f.1", "");
    assert_on_disk("f.2", "");
    must_write(file, 50000, 1, 'b');
    assert_ok(pp_evict(file));
    assert_in_pool(file, "a10000 _40000 b1");
    assert_on_disk("f.1", "_16384");
    assert_on_disk("f.3", "_848 b1");
}
END_TEST

START_TEST(evict_writes_and_drops_one_files_pages_unless_one_is_pinned)
{
    pp_file *other = must_make(backend, "g", "g4096");
    pp_file *file = must_make(backend, "f", "a8192");

    must_write(other, 0, 1, 'y');
    must_write(file, 0, 1, 'x');

    pp_page page = must_pin(file, 1, 0);

    assert_fails(pp_evict(file), EBUSY, "f, block 1");
    assert_fails(pp_close(file), EBUSY, "f");
    assert_ok(pp_release(&page));
    ck_assert_uint_eq(pool_stat("used_buffers"), 3);
    assert_ok(pp_evict(must_open(backend, "f", PP_RDONLY)));
    ck_assert_uint_eq(pool_stat("used_buffers"), 1);
    assert_on_disk("f", "x1 a8191");
    assert_on_disk("g", "g4096");
}
END_TEST

static int
truncate_and_evict_in_turns(pp_file *file)
{
    int status = 0;

    for (int turn = 0; turn < 300 && (status == 0 || status == -EBUSY); turn++)
        status = turn % 3 ? pp_truncate(file, turn % 3 == 1 ? 5000 : 9 * PAGE) : pp_evict(file);
    return status == 0 || status == -EBUSY ? try_write(file, 0, 1, 'z') : status;
}

START_TEST(writes_below_a_cut_survive_racing_truncates_and_evicts)
{
    pp_file *file = must_make(backend, "f", "a5000");
    pid_t cutter = start_call(truncate_and_evict_in_turns, "f");
    char first = 'a';

    for (uint64_t turn = 1, found; first != 'z'; turn++) {
        if (pp_pwrite(file, &turn, sizeof turn, 4500) != sizeof turn ||
            try_write(file, 6000 + turn % 7 * PAGE, 100, 'x') != 0 ||
            (turn % 8 == 0 && pp_flush(file) != 0) ||
            pp_pread(file, &found, sizeof found, 4500) != sizeof found || found != turn ||
            pp_pread(file, &first, 1, 0) != 1)
            ck_abort_msg("turn %zu went wrong: %s", (size_t) turn, pp_errmsg());
    }
    child_join(cutter);
    must_write(file, 4500, 8, 'a');
    assert_ok(pp_truncate(file, 6000));
    assert_everywhere(file, "z1 a4999 _1000");
}
END_TEST

static int
truncate_to_5000(pp_file *file)
{
    return pp_truncate(file, 5000);
}

/* Opening would wait for the truncate too, so this child opens the file before it begins. */
static int
pin_or_flush_during_truncate(void *flushes)
{
    pp_backend *own = pool_attach();
    pp_file *file = must_open(own, "f", 0);
    pp_page page;

    must_write(file, 0, 3 * PAGE, 'x');
    intercept_await_held();
    if (*(bool *) flushes)
        assert_ok(pp_flush(file));
    else
        assert_fails(pp_pin(file, 2, 0, &page), ERANGE, "f, block 2");
    return pp_detach(own);
}

START_TEST(pins_and_writes_wait_for_a_truncate_that_has_begun)
{
    const struct member *member = &backend->pool.member;
    bool flushes = _i;
    bool waiting = false;

    put_on_disk("f", "a12288");

    pid_t latecomer = child_start(pin_or_flush_during_truncate, &flushes);

    pool_await_stat("commits", 3);
    pool_await_stat("pinned_buffers", 0);
    intercept_hold_next(ON_TRUNCATE);

    pid_t truncater = start_call(truncate_to_5000, "f");

    /* The one to wait is the worker that flushes, or the latecomer, which has the second slot. */
    for (; !waiting; test_pause()) {
        ck_assert_int_eq(waitpid(latecomer, NULL, WNOHANG), 0);
        for (uint32_t slot = 0; slot < member->slot_count; slot++)
            waiting |= (flushes ? slot >= member->max_backends : slot == 1) &&
                       wait_key_kind(word_load(&member->waits[slot])) == WAIT_IO;
    }
    ck_assert_uint_eq(intercept_count(ON_WRITE), 0);
    intercept_let_go();
    child_join(truncater);
    child_join(latecomer);
    assert_everywhere(must_open(backend, "f", 0), "x5000");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("sizes");
    TCase *tcase = test_case(suite, "sizes");

    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_loop_test(tcase, a_size_is_exact_whatever_changes_it, 0, IO_MODES);
    tcase_add_test(tcase, a_partial_last_page_is_zero_past_the_end_and_extend_fills_it_up);
    tcase_add_test(tcase, extend_reserves_disk_space);
    tcase_add_test(tcase, impossible_sizes_are_refused_and_change_nothing);
    tcase_add_loop_test(tcase, concurrent_extends_get_distinct_blocks_and_leave_no_gap, 0, 2);
    tcase_add_test(tcase, an_append_moves_the_size_and_the_bytes_together);
    tcase_add_test(tcase, a_read_sees_each_page_of_a_write_whole_or_not_at_all);
    tcase_add_loop_test(tcase, what_a_truncate_cut_off_is_zeros_however_the_file_grows_again, 0, 12);
    tcase_add_loop_test(tcase, a_truncate_is_refused_only_if_a_page_that_would_lose_bytes_is_pinned, 0, 2);
    tcase_add_test(tcase, a_truncate_spoils_the_views_of_pages_that_lose_bytes);
    tcase_add_test(tcase, a_segmented_file_is_cut_and_grown_across_its_segments);
    tcase_add_test(tcase, evict_writes_and_drops_one_files_pages_unless_one_is_pinned);
    tcase_add_test(tcase, writes_below_a_cut_survive_racing_truncates_and_evicts);
    tcase_add_loop_test(tcase, pins_and_writes_wait_for_a_truncate_that_has_begun, 0, 2);
    return suite;
}

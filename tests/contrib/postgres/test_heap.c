/* test_heap.c - heap scans and their slots, on a real server's relations. Tests loop over both slot modes. */
#include "contrib/postgres/heap.h"
#include "tests/support/sample.h"

#include <string.h>

static pp_backend *backend;
static pp_file *file;
static struct heap_scan *scan;

static void
start_pool(void)
{
    pool_start(SETTINGS("shared_buffers=16"));
    backend = pool_attach();
}

static void
stop_pool(void)
{
    if (scan)
        assert_ok(heap_scan_close(scan));
    assert_ok(pp_close(file));
    pool_assert_idle();
    assert_ok(pp_detach(backend));
    pool_stop();
}

static void
scan_table(void)
{
    assert_ok(pp_open(backend, "table", PP_POSTGRES, &file));
    assert_ok(heap_scan_range(file, 0, PP_END, PP_BULK, &scan));
}

static void
scan_sample(const char *name)
{
    sample_copy(name, "table");
    scan_table();
}

static void
close_scan(void)
{
    assert_ok(heap_scan_close(scan));
    scan = NULL;
}

static int32_t
id_of(const struct heap_slot *slot)
{
    int32_t id;

    ck_assert_ptr_nonnull(slot->row.data);
    memcpy(&id, slot->row.data, sizeof id);
    return id;
}

/* Takes rows until the end or a failure, which must be `status`. */
static unsigned
count_until(int status, struct heap_slot *slot)
{
    unsigned rows = 0;
    int last;

    while ((last = heap_scan_next(scan, slot)) == 1)
        rows++;
    ck_assert_int_eq(last, status);
    ck_assert_ptr_null(slot->row.data);
    return rows;
}

START_TEST(rows_come_in_order_with_their_place_and_columns)
{
    struct heap_slot slot = {.mode = _i};

    scan_sample("postgres/frozen");
    for (int i = 0; i < SAMPLE_FROZEN_ROWS; i++) {
        ck_assert_int_eq(heap_scan_next(scan, &slot), 1);
        ck_assert_int_eq(id_of(&slot), i + 1);
        ck_assert_uint_eq(slot.row.block, i / SAMPLE_ROWS_PER_PAGE);
        ck_assert_uint_eq(slot.row.line, i % SAMPLE_ROWS_PER_PAGE + 1);
        ck_assert_uint_eq(slot.row.length, 4 + 1 + 100);
        ck_assert_uint_eq(slot.row.data[slot.row.length - 1], 'x');
    }
    ck_assert_uint_eq(count_until(0, &slot), 0);
    ck_assert_uint_eq(count_until(0, &slot), 0);
}
END_TEST

static enum heap_state
state_in_mixed(int32_t id)
{
    if (id <= 3 || id > 500)
        return HEAP_UNDECIDED;
    return (id >= 11 && id <= 30) || id > 400 ? HEAP_DEAD : HEAP_LIVE;
}

START_TEST(rows_are_live_dead_or_undecided)
{
    struct heap_slot slot = {.mode = _i};
    unsigned counts[HEAP_STATES] = {0};

    scan_sample("postgres/mixed");
    while (heap_scan_next(scan, &slot) == 1) {
        ck_assert_uint_eq(slot.row.state, state_in_mixed(id_of(&slot)));
        counts[slot.row.state]++;
    }
    ck_assert_uint_eq(counts[HEAP_LIVE], SAMPLE_MIXED_LIVE);
    ck_assert_uint_eq(counts[HEAP_DEAD], SAMPLE_MIXED_DEAD);
    ck_assert_uint_eq(counts[HEAP_UNDECIDED], SAMPLE_MIXED_UNDECIDED);
}
END_TEST

START_TEST(an_index_has_no_rows)
{
    struct heap_slot slot = {.mode = _i};

    scan_sample("postgres/frozen_index");
    ck_assert_uint_eq(count_until(0, &slot), 0);
}
END_TEST

static void
assert_failed_at(pp_block expected, const char *part)
{
    pp_block block;
    const char *problem = heap_scan_error(scan, &block);

    ck_assert_msg(strstr(problem, part), "the problem is %s", problem);
    ck_assert_uint_eq(block, expected);
}

START_TEST(a_page_with_a_wrong_checksum_is_named_and_passed_over)
{
    struct heap_slot slot = {.mode = _i};

    sample_copy("postgres/frozen", "table");
    sample_flip_bits("table", 2, 5000, 1);
    scan_table();
    ck_assert_uint_eq(count_until(-EBADMSG, &slot), 2 * SAMPLE_ROWS_PER_PAGE);
    assert_failed_at(2, "wrong checksum");
    ck_assert_uint_eq(count_until(0, &slot), SAMPLE_FROZEN_ROWS - 3 * SAMPLE_ROWS_PER_PAGE);
}
END_TEST

START_TEST(a_page_with_a_damaged_line_pointer_is_named_and_passed_over)
{
    struct heap_slot slot = {.mode = _i};

    sample_copy("postgres/no_checksums", "table");
    sample_flip_bits("table", 0, 24 + 4 * 10 + 1, 0x40);
    scan_table();
    ck_assert_uint_eq(count_until(-EBADMSG, &slot), 0);
    assert_failed_at(0, "line pointer");
    ck_assert_uint_eq(count_until(0, &slot), SAMPLE_NO_CHECKSUMS_ROWS - SAMPLE_ROWS_PER_PAGE);
}
END_TEST

static pp_block
count_down(void *arg, void *extra)
{
    pp_block *left = arg;

    (void) extra;
    return *left == 0 ? PP_END : --*left;
}

START_TEST(a_callback_chooses_the_blocks)
{
    struct heap_slot slot = {.mode = _i};
    pp_block left = 2;

    sample_copy("postgres/frozen", "table");
    assert_ok(pp_open(backend, "table", PP_POSTGRES, &file));
    assert_ok(heap_scan_open(file, count_down, &left, 0, &scan));
    ck_assert_int_eq(heap_scan_next(scan, &slot), 1);
    ck_assert_int_eq(id_of(&slot), SAMPLE_ROWS_PER_PAGE + 1);
    ck_assert_uint_eq(count_until(0, &slot), 2 * SAMPLE_ROWS_PER_PAGE - 1);
}
END_TEST

START_TEST(a_reset_starts_again)
{
    struct heap_slot slot = {.mode = _i};

    scan_sample("postgres/frozen");
    ck_assert_int_eq(heap_scan_next(scan, &slot), 1);
    assert_ok(heap_scan_reset(scan));
    ck_assert_uint_eq(count_until(0, &slot), SAMPLE_FROZEN_ROWS);
}
END_TEST

static void
read_another_file_through_the_pool(void)
{
    pp_file *other;
    pp_page page;

    pattern_file("other", SAMPLE_PAGE_BYTES, 0, 200);
    assert_ok(pp_open(backend, "other", PP_RDONLY, &other));
    for (pp_block block = 0; block < 200; block++) {
        assert_ok(pp_pin(other, block, 0, &page));
        assert_ok(pp_release(&page));
    }
    assert_ok(pp_close(other));
}

START_TEST(a_pinning_slot_keeps_its_row_after_the_scan_has_gone)
{
    struct heap_slot kept = {.mode = HEAP_SLOT_PINS};
    struct heap_slot passing = {.mode = _i};

    scan_sample("postgres/frozen");
    ck_assert_int_eq(heap_scan_next(scan, &kept), 1);
    ck_assert_uint_eq(count_until(0, &passing), SAMPLE_FROZEN_ROWS - 1);
    close_scan();
    read_another_file_through_the_pool();

    ck_assert_uint_eq(pool_stat("pinned_buffers"), 1);
    ck_assert_int_eq(id_of(&kept), 1);
    heap_slot_clear(&kept);
    ck_assert_ptr_null(kept.row.data);
}
END_TEST

START_TEST(a_borrowing_slot_is_cleared_when_the_scan_leaves_its_page)
{
    struct heap_slot borrowed = {.mode = HEAP_SLOT_BORROWS};
    struct heap_slot passing = {.mode = HEAP_SLOT_PINS};

    scan_sample("postgres/frozen");
    ck_assert_int_eq(heap_scan_next(scan, &borrowed), 1);
    for (int i = 1; i < SAMPLE_ROWS_PER_PAGE; i++)
        ck_assert_int_eq(heap_scan_next(scan, &passing), 1);
    ck_assert_int_eq(id_of(&borrowed), 1);

    ck_assert_int_eq(heap_scan_next(scan, &passing), 1);
    ck_assert_ptr_null(borrowed.row.data);
    heap_slot_clear(&passing);
}
END_TEST

START_TEST(a_borrowing_slot_is_cleared_by_another_borrower_and_by_closing)
{
    struct heap_slot first = {.mode = HEAP_SLOT_BORROWS};
    struct heap_slot second = {.mode = HEAP_SLOT_BORROWS};

    scan_sample("postgres/frozen");
    ck_assert_int_eq(heap_scan_next(scan, &first), 1);
    ck_assert_int_eq(heap_scan_next(scan, &second), 1);
    ck_assert_ptr_null(first.row.data);
    ck_assert_int_eq(id_of(&second), 2);

    close_scan();
    ck_assert_ptr_null(second.row.data);
}
END_TEST

START_TEST(a_slot_moves_between_scans_of_one_page)
{
    struct heap_slot slot = {.mode = _i};
    struct heap_scan *inner;

    scan_sample("postgres/frozen");
    assert_ok(heap_scan_range(file, 0, 1, 0, &inner));
    ck_assert_int_eq(heap_scan_next(inner, &slot), 1);
    ck_assert_int_eq(heap_scan_next(inner, &slot), 1);
    ck_assert_int_eq(heap_scan_next(scan, &slot), 1);
    assert_ok(heap_scan_close(inner));
    ck_assert_int_eq(id_of(&slot), 1);
    heap_slot_clear(&slot);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("heap");
    TCase *tcase = test_case(suite, "scans");
    int modes = HEAP_SLOT_BORROWS + 1;

    tcase_add_checked_fixture(tcase, start_pool, stop_pool);
    tcase_add_loop_test(tcase, rows_come_in_order_with_their_place_and_columns, 0, modes);
    tcase_add_loop_test(tcase, rows_are_live_dead_or_undecided, 0, modes);
    tcase_add_loop_test(tcase, an_index_has_no_rows, 0, modes);
    tcase_add_loop_test(tcase, a_page_with_a_wrong_checksum_is_named_and_passed_over, 0, modes);
    tcase_add_loop_test(tcase, a_page_with_a_damaged_line_pointer_is_named_and_passed_over, 0, modes);
    tcase_add_loop_test(tcase, a_callback_chooses_the_blocks, 0, modes);
    tcase_add_loop_test(tcase, a_reset_starts_again, 0, modes);
    tcase_add_loop_test(tcase, a_pinning_slot_keeps_its_row_after_the_scan_has_gone, 0, modes);
    tcase_add_test(tcase, a_borrowing_slot_is_cleared_when_the_scan_leaves_its_page);
    tcase_add_test(tcase, a_borrowing_slot_is_cleared_by_another_borrower_and_by_closing);
    tcase_add_loop_test(tcase, a_slot_moves_between_scans_of_one_page, 0, modes);
    return suite;
}

/* test_heap_page.c - how the heap reader judges a real server's rows, and damaged ones. */
#include "contrib/postgres/heap.h"
#include "tests/support/sample.h"

#include <string.h>

enum {
    FLAGS_AT = 10,
    LINES_END_AT = 12,
    FIRST_LINE_AT = 24,
    ROW_HINTS_AT = 20,
    ROW_HEADER_LENGTH_AT = 22
};

#define LINE_POINTER(offset, kind, length) ((offset) | (kind) << 15 | (uint32_t) (length) << 17)

static unsigned char bytes[HEAP_PAGE_BYTES];
static struct heap_page page;

static void
read_sample(const char *name, pp_block block)
{
    sample_read_page(name, block, bytes);
    ck_assert_pstr_eq(heap_page_read(bytes, &page), NULL);
}

static void
store_16(size_t offset, uint16_t value)
{
    memcpy(bytes + offset, &value, sizeof value);
}

static void
store_32(size_t offset, uint32_t value)
{
    memcpy(bytes + offset, &value, sizeof value);
}

static void
assert_bad(const char *part)
{
    const char *problem = heap_page_read(bytes, &page);

    ck_assert_msg(problem && strstr(problem, part), "the problem is %s", problem ? problem : "missed");
    ck_assert_uint_eq(page.item_count, 0);
}

START_TEST(a_table_page_lists_its_rows)
{
    read_sample("postgres/frozen", 0);
    ck_assert(page.has_checksum && !page.is_index && !page.is_unused);
    ck_assert_uint_eq(page.item_count, SAMPLE_ROWS_PER_PAGE);

    read_sample("postgres/no_checksums", 0);
    ck_assert(!page.has_checksum);
}
END_TEST

START_TEST(index_pages_and_unused_pages_hold_no_rows)
{
    ck_assert_ptr_null(heap_page_read(bytes, &page));
    ck_assert(page.is_unused && !page.is_index && page.item_count == 0);

    for (pp_block block = 0; block < 2; block++) {
        read_sample("postgres/frozen_index", block);
        ck_assert(page.is_index && page.item_count == 0);
    }
}
END_TEST

static const struct {
    uint32_t inserter, deleter;
    uint16_t hints;
    enum heap_state state;
} verdicts[] = {
    {700, 0, 0x0900, HEAP_LIVE},        /* committed */
    {700, 0, 0x0b00, HEAP_LIVE},        /* frozen */
    {2, 0, 0x0800, HEAP_LIVE},          /* frozen by an old server */
    {700, 0, 0x0100, HEAP_LIVE},        /* no deleter, and no hint of that */
    {700, 701, 0x0900, HEAP_LIVE},      /* the deleter aborted */
    {700, 701, 0x01c0, HEAP_LIVE},      /* locked */
    {700, 701, 0x0140, HEAP_LIVE},      /* locked by an old server */
    {700, 9, 0x11d0, HEAP_LIVE},        /* locked by several */
    {700, 0, 0x0a00, HEAP_DEAD},        /* the inserter aborted */
    {0, 0, 0x0800, HEAP_DEAD},          /* withdrawn by ON CONFLICT */
    {700, 701, 0x0500, HEAP_DEAD},      /* deleted */
    {700, 701, 0x0700, HEAP_DEAD},      /* frozen, then deleted */
    {700, 700, 0x0400, HEAP_DEAD},      /* deleted, whatever became of the inserter */
    {700, 0, 0x0800, HEAP_UNDECIDED},   /* just inserted */
    {700, 701, 0x0100, HEAP_UNDECIDED}, /* just deleted */
    {700, 9, 0x1140, HEAP_UNDECIDED},   /* updated by one of several */
};

START_TEST(hint_bits_decide_a_row_or_leave_it_undecided)
{
    read_sample("postgres/frozen", 0);

    size_t row = page.items[0].offset;

    store_16(FLAGS_AT, 0);
    store_32(row, verdicts[_i].inserter);
    store_32(row + 4, verdicts[_i].deleter);
    store_16(row + ROW_HINTS_AT, verdicts[_i].hints);
    ck_assert_ptr_null(heap_page_read(bytes, &page));
    ck_assert_uint_eq(page.items[0].state, verdicts[_i].state);
}
END_TEST

/* A standby has the page's flag from the log, but not the rows' hints. */
START_TEST(an_all_visible_page_needs_no_hints)
{
    read_sample("postgres/frozen", 0);
    store_16(page.items[0].offset + ROW_HINTS_AT, 0x0800);
    ck_assert_ptr_null(heap_page_read(bytes, &page));
    ck_assert_uint_eq(page.items[0].state, HEAP_LIVE);
}
END_TEST

static const uint32_t damaged_pointers[] = {
    LINE_POINTER(32760, 1, 129), /* past the page */
    LINE_POINTER(8056, 1, 137),  /* ends past the page */
    LINE_POINTER(8184, 1, 8),    /* too short for a header */
    LINE_POINTER(24, 1, 129),    /* among the line pointers */
    LINE_POINTER(8057, 1, 129),  /* misaligned */
    LINE_POINTER(8056, 0, 129),  /* a row marked unused */
    LINE_POINTER(8056, 3, 129),  /* a row marked pruned */
    LINE_POINTER(0, 2, 0),       /* a redirect before the first line */
    LINE_POINTER(59, 2, 0),      /* ... and after the last */
};

START_TEST(a_damaged_line_pointer_makes_a_bad_page)
{
    read_sample("postgres/frozen", 0);
    store_32(FIRST_LINE_AT + 4, damaged_pointers[_i]);
    assert_bad("line pointer");
}
END_TEST

START_TEST(a_row_header_must_fit_its_row)
{
    read_sample("postgres/frozen", 0);
    bytes[page.items[3].offset + ROW_HEADER_LENGTH_AT] = _i ? 136 : 16;
    assert_bad("row's header");
}
END_TEST

START_TEST(more_lines_than_a_table_page_can_have_make_a_bad_page)
{
    read_sample("postgres/frozen", SAMPLE_FROZEN_PAGES - 1);
    store_16(LINES_END_AT, FIRST_LINE_AT + 4 * HEAP_MAX_LINES);
    ck_assert_ptr_null(heap_page_read(bytes, &page));
    store_16(LINES_END_AT, FIRST_LINE_AT + 4 * (HEAP_MAX_LINES + 1));
    assert_bad("impossible offsets");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("heap_page");
    TCase *tcase = test_case(suite, "pages");

    tcase_add_test(tcase, a_table_page_lists_its_rows);
    tcase_add_test(tcase, index_pages_and_unused_pages_hold_no_rows);
    tcase_add_loop_test(tcase, hint_bits_decide_a_row_or_leave_it_undecided, 0,
                        sizeof verdicts / sizeof *verdicts);
    tcase_add_test(tcase, an_all_visible_page_needs_no_hints);
    tcase_add_loop_test(tcase, a_damaged_line_pointer_makes_a_bad_page, 0,
                        sizeof damaged_pointers / sizeof *damaged_pointers);
    tcase_add_loop_test(tcase, a_row_header_must_fit_its_row, 0, 2);
    tcase_add_test(tcase, more_lines_than_a_table_page_can_have_make_a_bad_page);
    return suite;
}

/* test_scan_postgres.c - `pinpool scan --postgres` on a real server's relations. */
#include "tests/support/command.h"
#include "tests/support/sample.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEGMENT_PAGES = 131072
};

#define scan_text(code, ...) pinpool_exits((code), "scan", "--postgres", __VA_ARGS__)
#define scan_json(code, ...) outcome_json(scan_text((code), "--json", __VA_ARGS__))

static void
assert_rows(const json_t *report, int live, int dead, int undecided)
{
    ck_assert_int_eq(member_integer(report, "live_rows"), live);
    ck_assert_int_eq(member_integer(report, "dead_rows"), dead);
    ck_assert_int_eq(member_integer(report, "undecided_rows"), undecided);
}

static void
assert_bad_pages(const json_t *report, const char *expected)
{
    char *text = json_dumps(json_object_get(report, "bad_pages"), JSON_COMPACT);

    ck_assert_pstr_eq(text, expected);
    free(text);
}

START_TEST(a_frozen_table_has_an_exact_count)
{
    sample_copy("postgres/frozen", "16384");

    json_t *report = scan_json(0, "16384", "-j", "4");

    assert_rows(report, SAMPLE_FROZEN_ROWS, 0, 0);
    assert_bad_pages(report, "[]");
    ck_assert(member_boolean(report, "exact"));
    ck_assert_int_eq(member_integer(report, "pages"), SAMPLE_FROZEN_PAGES);
    ck_assert_int_eq(member_integer(report, "pages_without_checksum"), 0);
    assert_contains(scan_text(0, "16384").out, "checksums  right on 6 pages\nlive rows  300 (exact)\n");
    assert_rows(scan_json(0, "16384", "--blocks", "1,3-4,4"), 3 * SAMPLE_ROWS_PER_PAGE, 0, 0);
}
END_TEST

START_TEST(undecided_rows_give_a_range_and_advice)
{
    sample_copy("postgres/mixed", "16384");

    json_t *report = scan_json(0, "16384");
    const char *text = scan_text(0, "16384").out;

    assert_rows(report, SAMPLE_MIXED_LIVE, SAMPLE_MIXED_DEAD, SAMPLE_MIXED_UNDECIDED);
    ck_assert(!member_boolean(report, "exact"));
    assert_contains(text, "live rows  277 to 287\n");
    assert_contains(text, "VACUUM");
}
END_TEST

START_TEST(an_index_is_verified_and_holds_no_rows)
{
    sample_copy("postgres/frozen_index", "16384");

    json_t *report = scan_json(0, "16384");

    assert_rows(report, 0, 0, 0);
    ck_assert_int_eq(member_integer(report, "index_pages"), 2);
    sample_flip_bits("16384", 1, 7000, 1);
    assert_bad_pages(scan_json(1, "16384"), "[1]");
}
END_TEST

START_TEST(a_cluster_without_checksums_is_pointed_out)
{
    sample_copy("postgres/no_checksums", "16384");
    assert_contains(scan_text(0, "16384").out, "the cluster has no checksums");
    ck_assert_int_eq(member_integer(scan_json(0, "16384"), "pages_without_checksum"), 2);
}
END_TEST

START_TEST(a_checksum_missing_among_others_is_damage)
{
    sample_copy("postgres/frozen", "16384");
    sample_zero_checksum("16384", 2);
    assert_contains(scan_text(1, "16384").out, "missing from 1 pages");

    json_t *report = scan_json(1, "16384");

    assert_bad_pages(report, "[2]");
    ck_assert_int_eq(member_integer(report, "pages_without_checksum"), 1);
}
END_TEST

START_TEST(a_bad_page_is_named_and_its_rows_are_left_out)
{
    if (_i)
        pool_start(NULL); /* in PINPOOL_DIR */
    sample_copy("postgres/frozen", "16384");
    sample_flip_bits("16384", 1, 8000, 1);
    sample_flip_bits("16384", 4, 0, 1);

    json_t *report = scan_json(1, "16384");

    assert_bad_pages(report, "[1,4]");
    assert_rows(report, SAMPLE_FROZEN_ROWS - 2 * SAMPLE_ROWS_PER_PAGE, 0, 0);
    ck_assert(!member_boolean(report, "exact"));
    ck_assert_int_eq(member_integer(report, "pages"), SAMPLE_FROZEN_PAGES);
    assert_contains(scan_text(1, "16384").out, "live rows  184, and those on bad pages\n");
    if (_i)
        pool_stop();
}
END_TEST

START_TEST(a_damaged_line_pointer_is_a_bad_page)
{
    sample_copy("postgres/no_checksums", "16384");
    sample_flip_bits("16384", 1, 24 + 1, 0x60);

    struct outcome outcome = scan_text(1, "16384", "--json");

    assert_bad_pages(outcome_json(outcome), "[1]");
    assert_contains(outcome.err, "block 1: a line pointer");
}
END_TEST

static void
make_two_segments(void)
{
    sample_copy("postgres/frozen", "16384");
    ck_assert_int_eq(truncate("16384", (off_t) SEGMENT_PAGES * SAMPLE_PAGE_BYTES), 0);
    sample_copy("postgres/long.1", "16384.1");
}

START_TEST(blocks_are_numbered_across_segments)
{
    make_two_segments();
    assert_rows(scan_json(0, "16384", "--blocks", "0-9,131000-"),
                SAMPLE_FROZEN_ROWS + SAMPLE_LONG_SECOND_SEGMENT_ROWS, 0, 0);

    sample_flip_bits("16384", SEGMENT_PAGES - 1, 5000, 1);
    sample_flip_bits("16384.1", 0, 5000, 1);
    assert_bad_pages(scan_json(1, "16384", "--blocks", "131000-"), "[131071,131072]");
}
END_TEST

START_TEST(a_later_segment_is_not_taken_for_a_relation)
{
    sample_copy("postgres/long.1", "16384.1");
    assert_contains(scan_text(1, "16384.1").err, "later segment: scan 16384,");

    sample_copy("postgres/frozen", "copy.1");
    assert_rows(scan_json(0, "copy.1"), SAMPLE_FROZEN_ROWS, 0, 0);
    sample_copy("postgres/frozen", "copy");
    assert_contains(scan_text(1, "copy.1").err, "later segment: scan copy,");

    ck_assert_int_eq(mkdir("5", 0700), 0);
    sample_copy("postgres/long.1", "5/16384.1");
    assert_contains(scan_text(1, "5/16384.1").err, "later segment: scan 5/16384,");
}
END_TEST

START_TEST(a_relation_that_is_cut_short_fails)
{
    make_two_segments();
    ck_assert_int_eq(truncate("16384", SAMPLE_PAGE_BYTES), 0);
    assert_contains(scan_text(1, "16384").err, "segment");

    ck_assert_int_eq(unlink("16384.1"), 0);
    ck_assert_int_eq(truncate("16384", SAMPLE_PAGE_BYTES / 2), 0);
    assert_contains(scan_text(1, "16384").err, "16384");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("scan_postgres");
    TCase *tcase = test_case(suite, "postgres");

    tcase_add_test(tcase, a_frozen_table_has_an_exact_count);
    tcase_add_test(tcase, undecided_rows_give_a_range_and_advice);
    tcase_add_test(tcase, an_index_is_verified_and_holds_no_rows);
    tcase_add_test(tcase, a_cluster_without_checksums_is_pointed_out);
    tcase_add_test(tcase, a_checksum_missing_among_others_is_damage);
    tcase_add_loop_test(tcase, a_bad_page_is_named_and_its_rows_are_left_out, 0, 2);
    tcase_add_test(tcase, a_damaged_line_pointer_is_a_bad_page);
    tcase_add_test(tcase, blocks_are_numbered_across_segments);
    tcase_add_test(tcase, a_later_segment_is_not_taken_for_a_relation);
    tcase_add_test(tcase, a_relation_that_is_cut_short_fails);
    return suite;
}

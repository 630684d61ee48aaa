/* test_scan_cluster.c - `pinpool scan --postgres` on a data directory, and on a relation that lies in one. */
#include "tests/support/command.h"
#include "tests/support/sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGE_PAGES = 2100, /* more than one backend's task */
    FILES = 6,
    PAGES = 5 * SAMPLE_FROZEN_PAGES + LARGE_PAGES
};

#define TABLE "data/base/5/16384"
#define LARGE "data/base/5/16390"
#define VERSION_DIR "/PG_15_202209061"
#define FAR "data/pg_tblspc/16400" VERSION_DIR "/5/16401"

#define scan_text(code, ...) pinpool_exits((code), "scan", "--postgres", __VA_ARGS__)
#define scan_json(code, ...) outcome_json(scan_text((code), "--json", __VA_ARGS__))

static void
set_control(const char *version, const char *state)
{
    char name[64];

    (void) snprintf(name, sizeof name, "pg_control/%s.%s", version, state);
    sample_copy(name, "data/global/pg_control");
}

static void
set_pages(const char *path, off_t pages)
{
    ck_assert_int_eq(truncate(path, pages * SAMPLE_PAGE_BYTES), 0);
}

/* Its tablespace lies outside it, behind an absolute link. */
static void
make_cluster(const char *state)
{
    static const char *const relations[FILES] = {"data/global/1260", TABLE, TABLE "_fsm",
                                                 TABLE "_init",      LARGE, FAR};
    char space[256];

    program_exits(0, "mkdir", "-p", "data/global", "data/base/5", "data/pg_tblspc",
                  ("space" VERSION_DIR "/5"));
    (void) snprintf(space, sizeof space, "%s/space", test_dir());
    ck_assert_int_eq(symlink(space, "data/pg_tblspc/16400"), 0);
    set_control("15", state);
    for (int i = 0; i < FILES; i++)
        sample_copy("postgres/frozen", relations[i]);
    set_pages(LARGE, LARGE_PAGES);
}

/* `expected` has a line for each: its file and block. */
static void
assert_findings(const json_t *report, const char *key, const char *expected)
{
    const json_t *list = json_object_get(report, key);
    char text[1024] = "";
    size_t length = 0;

    ck_assert(json_is_array(list));
    for (size_t i = 0; i < json_array_size(list) && length < sizeof text; i++) {
        const json_t *finding = json_array_get(list, i);
        bool whole_file = json_is_null(json_object_get(finding, "block"));

        length +=
            (size_t) snprintf(text + length, sizeof text - length, "%s %d\n", member_string(finding, "file"),
                              whole_file ? -1 : (int) member_integer(finding, "block"));
    }
    ck_assert_str_eq(text, expected);
}

static const char *
list_files(void)
{
    return program_exits(0, "find", "data", "space", "-printf", "%p %s %T@ %C@\n");
}

START_TEST(a_sound_cluster_passes_and_is_left_untouched)
{
    make_cluster("stopped");
    if (_i) /* with no link, the pool's directory is the cluster's */
        ck_assert(unlink("data/pg_tblspc/16400") == 0 && rename("space", "data/pg_tblspc/16400") == 0 &&
                  mkdir("space", 0700) == 0);

    const char *before = list_files();
    json_t *report = scan_json(0, "data/");

    ck_assert(member_boolean(report, "ok") && member_boolean(report, "at_rest"));
    ck_assert_int_eq(member_integer(report, "files"), FILES);
    ck_assert_int_eq(member_integer(report, "pages"), PAGES);
    assert_contains(scan_text(0, "data").out, "checksums  on\nbad blocks 0\nproblems   0\n");
    ck_assert_str_eq(list_files(), before);
}
END_TEST

START_TEST(each_bad_block_of_every_fork_and_place_gets_a_line)
{
    make_cluster("stopped");
    sample_flip_bits("data/global/1260", 0, 8000, 1);
    sample_zero_checksum(TABLE, 2);
    sample_flip_bits(TABLE "_fsm", 5, 0, 1);
    sample_flip_bits(TABLE "_init", 1, 8, 1);
    sample_zero_checksum(LARGE, 3);
    sample_flip_bits(LARGE, LARGE_PAGES - 1, 14, 1);
    sample_flip_bits(FAR, 4, 4000, 1);

    /* With a setting, small files go through the pool too. */
    json_t *report = _i ? scan_json(1, "data", "-j3", "-c", "io_method=sync") : scan_json(1, "data");

    ck_assert(!member_boolean(report, "ok"));
    assert_findings(report, "bad_blocks",
                    TABLE " 2\n" TABLE "_fsm 5\n" TABLE "_init 1\n" LARGE " 3\n" LARGE " 2099\n"
                          "data/global/1260 0\n" FAR " 4\n");
    assert_findings(report, "problems", "");
    assert_contains(scan_text(1, "data").out, "bad block  " TABLE ", block 2: wrong checksum: stored 0000, ");
}
END_TEST

START_TEST(files_that_hold_no_pages_are_passed_over)
{
    static const char *const others[] = {"data/base/5/PG_VERSION",       "data/base/5/pg_filenode.map",
                                         "data/global/pg_internal.init", "data/global/pg_internal.init.77",
                                         "data/base/pgsql_tmp/1",        "space/PG_14_202107181/16401"};

    make_cluster("stopped");
    program_exits(0, "mkdir", "data/base/pgsql_tmp", "space/PG_14_202107181");
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        sample_copy("postgres/long.1", others[i]);
    ck_assert_int_eq(member_integer(scan_json(0, "data"), "files"), FILES);
}
END_TEST

START_TEST(a_later_segment_is_checked_even_if_the_one_before_is_not_whole)
{
    make_cluster("stopped");
    sample_copy("postgres/long.1", TABLE ".1");

    json_t *report = scan_json(1, "data");

    assert_findings(report, "bad_blocks", "");
    assert_findings(report, "problems", TABLE " -1\n");

    ck_assert_int_eq(unlink(TABLE), 0);
    sample_flip_bits(TABLE ".1", 0, 5000, 1);
    assert_findings(scan_json(1, "data"), "bad_blocks", TABLE ".1 0\n");
    assert_contains(scan_text(1, "data").out, TABLE ": is missing, though the next segment holds data");

    set_pages(TABLE ".1", 0); /* as a truncation leaves it */
    scan_text(0, "data");
}
END_TEST

START_TEST(what_cannot_be_checked_is_a_problem_and_hides_nothing_else)
{
    make_cluster("stopped");
    ck_assert_int_eq(truncate(TABLE, 2 * SAMPLE_PAGE_BYTES + 100), 0);
    sample_flip_bits(TABLE, 1, 5000, 1);
    sample_copy("postgres/frozen", TABLE ".bak");
    sample_flip_bits(LARGE, 70, 5000, 1); /* an unused page */
    ck_assert_int_eq(mkfifo("data/base/5/16391", 0600), 0);
    ck_assert_int_eq(symlink("..", "data/base/5/loop"), 0);
    ck_assert_int_eq(rename("space", "unmounted"), 0);
    ck_assert_int_eq(mkdir("data/pg_tblspc/16500", 0700), 0);

    json_t *report = scan_json(1, "data");

    assert_findings(report, "bad_blocks", TABLE " 1\n");
    assert_findings(report, "problems",
                    TABLE " 2\n" TABLE ".bak -1\n" LARGE " 70\ndata/base/5/16391 -1\ndata/base/5/loop -1\n"
                          "data/pg_tblspc/16400 -1\ndata/pg_tblspc/16500 -1\n");
}
END_TEST

START_TEST(a_name_is_printed_inert)
{
    make_cluster("stopped");
    sample_copy("postgres/long.1", "data/base/5/\033[2J\xff");
    assert_inert(scan_text(1, "data").out);
    ck_assert(!member_boolean(scan_json(1, "data"), "ok"));
}
END_TEST

START_TEST(with_checksums_off_old_ones_are_ignored_and_structure_is_checked)
{
    make_cluster("no_checksums");
    sample_flip_bits(TABLE, 1, 8190, 1);
    sample_zero_checksum(TABLE, 2);
    assert_contains(scan_text(0, "data").out, "checksums  off");
    ck_assert_int_eq(member_integer(scan_json(0, TABLE), "live_rows"), SAMPLE_FROZEN_ROWS);

    sample_flip_bits(TABLE, 3, 24 + 1, 0x60);
    assert_findings(scan_json(1, "data"), "bad_blocks", TABLE " 3\n");
    assert_contains(scan_text(1, TABLE).err, "block 3: a line pointer");
}
END_TEST

START_TEST(a_relation_without_any_checksum_is_damaged_if_its_cluster_has_them)
{
    make_cluster("stopped");
    sample_copy("postgres/no_checksums", FAR);
    assert_contains(scan_text(1, FAR).err, "block 1: wrong checksum");
}
END_TEST

START_TEST(a_running_servers_rows_are_not_exact)
{
    const char *file = _i ? FAR : TABLE;

    make_cluster("stopped");
    ck_assert(member_boolean(scan_json(0, file), "exact"));
    ck_assert(!member_boolean(scan_json(0, ("space" VERSION_DIR "/5/16401")), "exact"));

    set_control("15", "running");
    ck_assert(!member_boolean(scan_json(0, file), "exact"));
    assert_contains(scan_text(0, file).out, "live rows  300\ndead rows  0\nserver     running");
    assert_contains(scan_text(0, "data").out, "server     running");
}
END_TEST

START_TEST(each_layout_of_pg_control_is_read)
{
    static const char *const versions[] = {"12", "15", "17", "18"};
    static const char *const states[] = {"stopped", "running", "no_checksums"};

    make_cluster("stopped");
    ck_assert_int_eq(unlink("data/pg_tblspc/16400"), 0);
    for (int state = 0; state < 3; state++) {
        set_control(versions[_i], states[state]);

        json_t *report = scan_json(0, "data");

        ck_assert(member_boolean(report, "at_rest") == (state != 1));
        ck_assert(member_boolean(report, "checksums") == (state != 2));
    }
}
END_TEST

START_TEST(a_cluster_needs_a_sound_pg_control)
{
    make_cluster("stopped");
    assert_contains(scan_text(1, "space").err, "not a PostgreSQL data directory");
    sample_flip_bits("data/global/pg_control", 0, 252, 1); /* checksums off */
    assert_contains(scan_text(1, "data").err, "CRC is wrong");
    ck_assert(!member_boolean(scan_json(0, TABLE), "exact"));
    sample_flip_bits("data/global/pg_control", 0, 9, 0x40);
    assert_contains(scan_text(1, "data").err, "not from PostgreSQL 12 to 18");
}
END_TEST

START_TEST(options_that_do_not_fit_a_cluster_are_refused)
{
    make_cluster("stopped");
    assert_contains(scan_text(2, "data", "--blocks", "1").err, "--blocks is for one relation");
    assert_contains(scan_text(2, "data", "-D", ".").err, "drop -D");
    assert_contains(scan_text(1, "data", "-c", "page_size=4kB").err, "page_size=8kB");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("scan_cluster");
    TCase *tcase = test_case(suite, "cluster");

    tcase_add_loop_test(tcase, a_sound_cluster_passes_and_is_left_untouched, 0, 2);
    tcase_add_loop_test(tcase, each_bad_block_of_every_fork_and_place_gets_a_line, 0, 2);
    tcase_add_test(tcase, files_that_hold_no_pages_are_passed_over);
    tcase_add_test(tcase, a_later_segment_is_checked_even_if_the_one_before_is_not_whole);
    tcase_add_test(tcase, what_cannot_be_checked_is_a_problem_and_hides_nothing_else);
    tcase_add_test(tcase, a_name_is_printed_inert);
    tcase_add_test(tcase, with_checksums_off_old_ones_are_ignored_and_structure_is_checked);
    tcase_add_test(tcase, a_relation_without_any_checksum_is_damaged_if_its_cluster_has_them);
    tcase_add_loop_test(tcase, a_running_servers_rows_are_not_exact, 0, 2);
    tcase_add_loop_test(tcase, each_layout_of_pg_control_is_read, 0, 4);
    tcase_add_test(tcase, a_cluster_needs_a_sound_pg_control);
    tcase_add_test(tcase, options_that_do_not_fit_a_cluster_are_refused);
    return suite;
}

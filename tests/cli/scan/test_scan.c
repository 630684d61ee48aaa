/* test_scan.c - `pinpool scan` on plain files: which pool, which file, which blocks, and what it prints. */
#include "tests/support/command.h"
#include "tests/support/sample.h"

#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 8192,
    PAGES = 700
};

#define scan(...) outcome_json(pinpool_ok("scan", "--json", __VA_ARGS__))

static void
make_file(void)
{
    ck_assert_int_eq(unsetenv("PINPOOL_DIR"), 0);
    pattern_file("file", PAGE_BYTES, 0, PAGES);
}

static bool
was_private(const json_t *report)
{
    return json_is_null(json_object_get(report, "pool"));
}

START_TEST(backends_read_each_page_once)
{
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;

    json_t *report =
        scan("file", "-j", "4", "-c", mode.method, "-c", mode.direct, "-c", "shared_buffers=4MB");
    int64_t read_bytes = member_integer(report, "reads") * member_integer(report, "mean_read_bytes");

    ck_assert(was_private(report));
    ck_assert_int_eq(member_integer(report, "backends"), 4);
    ck_assert_int_eq(member_integer(report, "pages"), PAGES);
    ck_assert_int_eq(member_integer(report, "bytes"), PAGES * PAGE_BYTES);
    ck_assert_int_eq(member_integer(report, "hits"), 0);
    ck_assert_int_le(PAGES * PAGE_BYTES - read_bytes, PAGES); /* the mean is rounded down */
    ck_assert_int_ge(PAGES * PAGE_BYTES - read_bytes, 0);
}
END_TEST

START_TEST(the_text_report_has_the_figures)
{
    struct outcome outcome = pinpool_ok("scan", "file", "-c", "io_combine_limit=1");

    assert_contains(outcome.out, "pool       private, 1 backend\n");
    assert_contains(outcome.out, "pages      700 (5.5 MB)\n");
    assert_contains(outcome.out, "B/s\nhits       0\nreads      700, mean size 8");
    ck_assert_str_eq(outcome.err, "");
}
END_TEST

START_TEST(a_private_pool_changes_nothing_beside_the_file)
{
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    char events[4096];

    ck_assert_int_ge(
        inotify_add_watch(watch, ".", IN_CREATE | IN_DELETE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE), 0);
    pinpool_ok("scan", "file", "-j", "2", "-c", "private=off");
    ck_assert_int_eq(read(watch, events, sizeof events), -1);
    ck_assert_int_eq(errno, EAGAIN);
}
END_TEST

START_TEST(empty_files_and_partial_pages_are_counted_exactly)
{
    ck_assert_int_eq(truncate("file", PAGE_BYTES + 1), 0);

    json_t *report = scan("file");

    ck_assert_int_eq(member_integer(report, "pages"), 2);
    ck_assert_int_eq(member_integer(report, "bytes"), PAGE_BYTES + 1);

    ck_assert_int_eq(truncate("file", 0), 0);
    ck_assert_int_eq(member_integer(scan("file", "-j", "2"), "pages"), 0);
}
END_TEST

START_TEST(segments_are_read_as_one_file_only_when_asked)
{
    pattern_file("file.1", PAGE_BYTES, PAGES, 5);
    ck_assert_int_eq(member_integer(scan("file", "--segmented", "-c", "segment_size=700"), "pages"),
                     PAGES + 5);
    ck_assert_int_eq(member_integer(scan("file"), "pages"), PAGES);
    assert_contains(pinpool_exits(1, "scan", "file", "--segmented").err, "segment");
}
END_TEST

START_TEST(a_block_list_may_overlap_and_be_in_any_order)
{
    ck_assert_int_eq(member_integer(scan("file", "--blocks", "0-99,500-599", "-j", "3"), "pages"), 200);
    ck_assert_int_eq(member_integer(scan("file", "--blocks", "690-,7,5-9,8-12,6,695"), "pages"), 18);
    assert_contains(pinpool_exits(1, "scan", "file", "--blocks", "0-700").err,
                    "block 700 is past the end: the file has 700 pages");
}
END_TEST

START_TEST(a_malformed_block_list_is_misuse)
{
    static const char *const lists[] = {"",      "5-3", "1,", ",1", "-1",
                                        "1-2-3", "x",   "1 ", "+1", "99999999999999999999"};

    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        assert_contains(pinpool_exits(2, "scan", "file", "--blocks", lists[i]).err, "is not a block");
}
END_TEST

START_TEST(bad_input_is_named_once)
{
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    assert_contains(pinpool_exits(1, "scan", "missing").err, "missing: No such file");
    assert_contains(pinpool_exits(1, "scan", "file", "-c", "shared_buffers=1").err, "shared_buffers");
    assert_contains(pinpool_exits(1, "scan", "file", "-D", ".").err, "no pool");
    assert_contains(pinpool_exits(2, "scan", "file", "--postgres", "--checksum").err, "--postgres");

    struct outcome outcome = pinpool_exits(1, "scan", "fifo", "-j", "4");

    assert_contains(outcome.err, "fifo");
    ck_assert_ptr_eq(strchr(outcome.err, '\n'), strrchr(outcome.err, '\n'));
    ck_assert_str_eq(outcome.out, "");
}
END_TEST

START_TEST(a_hostile_name_stays_inert)
{
    const char *name = "a\"\n\033[2J\xff";

    sample_copy("checksum-v1.bin", name);
    sample_flip_bits(name, 0, 0, 1);

    struct outcome outcome = pinpool_exits(1, "scan", name, "--checksum");

    assert_inert(outcome.out);
    assert_inert(outcome.err);
    assert_contains(member_string(scan(name), "file"), "a\"");
}
END_TEST

START_TEST(checksums_are_verified_when_asked)
{
    sample_copy("checksum-v1.bin", "sealed");
    assert_contains(pinpool_ok("scan", "sealed", "--checksum").out, "bad pages  0\n");

    sample_flip_bits("sealed", 0, 100, 1);
    sample_flip_bits("sealed", 2, 100, 1);
    sample_flip_bits("sealed", 3, PAGE_BYTES - 1, 1);

    struct outcome outcome = pinpool_exits(1, "scan", "sealed", "--checksum");

    assert_contains(outcome.out, "bad pages  3: 0,2-3\n");
    assert_contains(outcome.err, "wrong checksum");
}
END_TEST

START_TEST(all_bad_pages_are_listed_in_order_but_few_explained)
{
    struct outcome outcome = pinpool_exits(1, "scan", "file", "--checksum", "--json", "-j", "3");
    json_t *blocks = json_object_get(outcome_json(outcome), "bad_pages");
    int lines = 0;

    ck_assert_uint_eq(json_array_size(blocks), PAGES);
    for (int i = 0; i < PAGES; i++)
        ck_assert_int_eq(json_integer_value(json_array_get(blocks, i)), i);
    for (const char *next = outcome.err; *next; next++)
        lines += *next == '\n';
    ck_assert_int_eq(lines, 21);
}
END_TEST

static int
scan_on_terminal(void *arg)
{
    int terminal = *(int *) arg;

    if (dup2(terminal, STDERR_FILENO) < 0 || !freopen("report", "w", stdout))
        return 1;
    return execl(build_path("pinpool"), "pinpool", "scan", "file", "--json", (char *) NULL);
}

START_TEST(a_terminal_gets_a_progress_bar_that_is_erased)
{
    char shown[4096] = "";
    size_t length = 0;
    ssize_t got;
    int reader;
    int terminal;

    ck_assert_int_eq(openpty(&reader, &terminal, NULL, NULL, NULL), 0);
    child_join(child_start(scan_on_terminal, &terminal));
    close(terminal);
    while ((got = read(reader, shown + length, sizeof shown - 1 - length)) > 0)
        length += (size_t) got;
    assert_contains(shown, "[##########                    ]  37%");
    ck_assert_str_eq(shown + length - 4, "\r\033[K");
}
END_TEST

START_TEST(a_running_pool_keeps_the_pages_for_the_next_scan)
{
    pool_start(NULL);
    ck_assert_int_eq(member_integer(scan("file", "-D", ".", "--blocks", "0-99"), "hits"), 0);

    json_t *report = scan("file", "-D", ".", "-j", "4", "-c", "io_combine_limit=1");

    ck_assert_int_eq(member_integer(report, "hits"), 100);
    ck_assert_int_eq(member_integer(report, "reads"), PAGES - 100);
    ck_assert_int_eq(member_integer(scan("file", "-D", "."), "hits"), PAGES);
    pool_assert_idle();
    pool_stop();
}
END_TEST

START_TEST(a_large_scan_leaves_a_running_pool_alone)
{
    pool_start(SETTINGS("shared_buffers=512"));
    pattern_file("hot", PAGE_BYTES, 0, 100);
    pinpool_ok("scan", "hot", "-D", ".");
    pinpool_ok("scan", "file", "-D", ".");
    ck_assert_int_eq(member_integer(scan("hot", "-D", "."), "hits"), 100);
    pool_stop();
}
END_TEST

/* A stopped terminal holds the scan at its first progress bar. */
START_TEST(other_backends_work_is_not_in_the_figures)
{
    json_t *report;
    pp_file *file;
    pp_page page;
    int reader;
    int terminal;

    pool_start(NULL);
    ck_assert_int_eq(setenv("PINPOOL_DIR", test_dir(), 1), 0);
    ck_assert_int_eq(openpty(&reader, &terminal, NULL, NULL, NULL), 0);
    ck_assert_int_eq(tcflow(terminal, TCOOFF), 0);

    pid_t scanner = child_start(scan_on_terminal, &terminal);
    pp_backend *other = pool_attach();

    while (pool_stat("blocks_read") < 256)
        test_pause();
    assert_ok(pp_open(other, "file", PP_RDONLY, &file));
    assert_ok(pp_pin(file, 0, 0, &page));
    ck_assert_uint_eq(pool_stat("hits"), 1);
    ck_assert_int_eq(tcflow(terminal, TCOON), 0);
    child_join(scanner);

    report = json_load_file("report", 0, NULL);
    ck_assert_int_eq(member_integer(report, "pages"), PAGES);
    ck_assert_int_eq(member_integer(report, "hits"), 0);
    json_decref(report);
    assert_ok(pp_detach(other));
    pool_stop();
}
END_TEST

START_TEST(a_running_pool_refuses_what_it_cannot_give)
{
    pool_start(SETTINGS("max_backends=2"));
    assert_contains(pinpool_exits(1, "scan", "file", "-D", ".", "-j", "3").err, "max_backends");
    assert_contains(pinpool_exits(1, "scan", "file", "-D", ".", "-c", "shared_buffers=1GB").err,
                    "shared_buffers");
    assert_contains(pinpool_exits(1, "scan", source_path("Makefile"), "-D", ".").err, "Makefile");
    pool_await_stat("backends", 0);
    pool_stop();
}
END_TEST

START_TEST(file_is_a_name_in_the_pool_or_a_path_into_it)
{
    pool_start(NULL);
    ck_assert_int_eq(mkdir("below", 0700), 0);
    ck_assert_int_eq(chdir("below"), 0);
    pattern_file("file", PAGE_BYTES, 0, 1);
    pattern_file("only_here", PAGE_BYTES, 0, 2);

    ck_assert_int_eq(member_integer(scan("file", "-D", ".."), "pages"), PAGES);
    ck_assert_int_eq(member_integer(scan("only_here", "-D", ".."), "pages"), 2);
    ck_assert_int_eq(member_integer(scan("../file", "-D", ".."), "hits"), PAGES);
    pool_stop();
}
END_TEST

START_TEST(pinpool_dir_is_used_if_its_pool_runs_and_holds_the_file)
{
    ck_assert_int_eq(setenv("PINPOOL_DIR", test_dir(), 1), 0);
    ck_assert(was_private(scan("file")));

    pool_start(NULL);
    ck_assert_str_eq(member_string(scan("file"), "pool"), test_dir());
    ck_assert(was_private(scan("file", "-c", "shared_buffers=1MB")));
    ck_assert(was_private(scan(source_path("tests/data/checksum-v1.bin"))));

    ck_assert_int_eq(chdir(source_path("tests/data")), 0);
    ck_assert_int_eq(member_integer(scan("file"), "hits"), PAGES);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("scan");
    TCase *tcase = test_case(suite, "plain");

    tcase_add_checked_fixture(tcase, make_file, NULL);
    tcase_add_loop_test(tcase, backends_read_each_page_once, 0, IO_MODES);
    tcase_add_test(tcase, the_text_report_has_the_figures);
    tcase_add_test(tcase, a_private_pool_changes_nothing_beside_the_file);
    tcase_add_test(tcase, empty_files_and_partial_pages_are_counted_exactly);
    tcase_add_test(tcase, segments_are_read_as_one_file_only_when_asked);
    tcase_add_test(tcase, a_block_list_may_overlap_and_be_in_any_order);
    tcase_add_test(tcase, a_malformed_block_list_is_misuse);
    tcase_add_test(tcase, bad_input_is_named_once);
    tcase_add_test(tcase, a_hostile_name_stays_inert);
    tcase_add_test(tcase, checksums_are_verified_when_asked);
    tcase_add_test(tcase, all_bad_pages_are_listed_in_order_but_few_explained);
    tcase_add_test(tcase, a_terminal_gets_a_progress_bar_that_is_erased);
    tcase_add_test(tcase, a_running_pool_keeps_the_pages_for_the_next_scan);
    tcase_add_test(tcase, a_large_scan_leaves_a_running_pool_alone);
    tcase_add_test(tcase, other_backends_work_is_not_in_the_figures);
    tcase_add_test(tcase, a_running_pool_refuses_what_it_cannot_give);
    tcase_add_test(tcase, file_is_a_name_in_the_pool_or_a_path_into_it);
    tcase_add_test(tcase, pinpool_dir_is_used_if_its_pool_runs_and_holds_the_file);
    return suite;
}

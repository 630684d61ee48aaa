/* test_cli_inspect.c - the commands that show a running pool, and those that fill and empty it. */
#include "tests/support/puppet.h"

#include "tests/support/command.h"

#include <limits.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 8192,
    POOL_PAGES = 128
};

#define SMALL "shared_buffers=1MB"

static const char awkward_name[] = "a \"b\"\n\x1b[2J\x7f\xc2\x9b\xc3\xa9";
static const char invalid_name[] = "not\xff\xfe";

static pp_file *
open_pages(pp_backend *backend, const char *path, pp_block pages)
{
    pp_file *file;

    pattern_file(path, PAGE_BYTES, 0, pages);
    assert_ok(pp_open(backend, path, 0, &file));
    return file;
}

static void
dirty_page(pp_backend *backend, pp_file *file, pp_block block)
{
    pp_page page;
    void *bytes;

    assert_ok(pp_pin(file, block, PP_EXCLUSIVE, &page));
    assert_ok(pp_edit(&page, 0, 1, &bytes));
    *(char *) bytes = '!';
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&page));
}

/* NULL if there is none. */
static const json_t *
find_row(const json_t *rows, const char *key, int64_t value)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (member_integer(json_array_get(rows, i), key) == value)
            return json_array_get(rows, i);
    return NULL;
}

static size_t
count_lines(const char *text)
{
    size_t lines = 0;

    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

START_TEST(stats_agree_in_every_format)
{
    pool_start(SETTINGS(SMALL));

    pp_backend *backend = pool_attach();
    pp_file *file = open_pages(backend, "pages", 4);

    for (pp_block block = 0; block < 3; block++)
        dirty_page(backend, file, block);

    const json_t *stats = outcome_json(pinpool_ok("stats", "--json"));
    const char *metrics = pinpool_ok("stats", "--prometheus").out;
    uint64_t read_ns = pool_stat("read_ns");
    char line[80];

    ck_assert_int_eq(member_integer(stats, "commits"), 3);
    ck_assert_int_eq(member_integer(stats, "buffers"), POOL_PAGES);
    assert_contains(pinpool_ok("stats").out, "\ncommits                               3\n");
    assert_contains(metrics, "# TYPE pinpool_commits_total counter\npinpool_commits_total 3\n");
    assert_contains(metrics, "# TYPE pinpool_buffers gauge\npinpool_buffers 128\n");
    (void) snprintf(line, sizeof line, "\npinpool_read_seconds_total %.9f\n", (double) read_ns / 1e9);
    assert_contains(metrics, line);
    ck_assert_uint_eq(count_lines(metrics), 3 * json_object_size(stats));
    pp_detach(backend);
    pool_stop();
}
END_TEST

START_TEST(settings_are_normalised_and_read_back_the_same)
{
    pool_start(SETTINGS("SHARED_BUFFERS=256", "lock_timeout=60000"));

    const json_t *settings = outcome_json(pinpool_ok("settings", "--json"));
    const char *text = pinpool_ok("settings").out;
    FILE *file = fopen("pinpool.conf", "we");

    ck_assert_str_eq(member_string(settings, "shared_buffers"), "2MB");
    ck_assert_str_eq(member_string(settings, "lock_timeout"), "1min");
    ck_assert_str_ne(member_string(settings, "io_method"), "auto");
    pool_stop();
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    pool_start(NULL);
    ck_assert_str_eq(pinpool_ok("settings").out, text);
    pool_stop();
}
END_TEST

START_TEST(buffers_show_dirt_pins_and_locks_while_every_slot_is_taken)
{
    pool_start(SETTINGS(SMALL, "max_backends=1"));

    pp_backend *backend = pool_attach();
    pp_file *file = open_pages(backend, "pages", 8);
    pp_page page;

    dirty_page(backend, file, 2);
    assert_ok(pp_pin(file, 5, PP_EXCLUSIVE, &page));

    const json_t *rows = outcome_json(pinpool_ok("buffers", "--json"));
    const json_t *dirty = find_row(rows, "block", 2);
    const json_t *pinned = find_row(rows, "block", 5);
    const json_t *summary = json_array_get(outcome_json(pinpool_ok("buffers", "--summary", "--json")), 0);

    ck_assert_uint_eq(json_array_size(rows), 2);
    ck_assert_str_eq(member_string(dirty, "file"), "pages");
    ck_assert(member_boolean(dirty, "dirty") && !member_boolean(pinned, "dirty"));
    ck_assert(json_is_null(json_object_get(dirty, "locked_by")));
    ck_assert_int_eq(member_integer(pinned, "locked_by"), getpid());
    ck_assert_int_eq(json_integer_value(json_array_get(json_object_get(pinned, "pinned_by"), 0)), getpid());
    ck_assert_int_eq(member_integer(summary, "buffers"), 2);
    ck_assert_int_eq(member_integer(summary, "dirty"), 1);
    ck_assert_int_eq(member_integer(summary, "pinned"), 1);
    ck_assert_int_eq(member_integer(summary, "file_bytes"), 8 * PAGE_BYTES);
    ck_assert_uint_eq(count_lines(pinpool_ok("buffers").out), 3);
    ck_assert_uint_eq(count_lines(pinpool_ok("backends").out), 2);
    ck_assert_str_eq(pinpool_ok("ios", "--json").out, "[]\n");
    ck_assert_str_eq(pinpool_ok("check").out, "ok\n");
    ck_assert(member_boolean(outcome_json(pinpool_ok("check", "--json")), "ok"));
    pinpool_ok("stats");
    pinpool_ok("settings");
    pinpool_ok("checkpoint");
    pp_detach(backend);
    pool_stop();
}
END_TEST

static int
lock_block_three(void *unused)
{
    pp_backend *backend;
    pp_file *file;
    pp_page page;

    (void) unused;
    return pp_attach(NULL, &backend) || pp_open(backend, "pages", 0, &file) ||
           pp_pin(file, 3, PP_SHARED, &page) || pp_detach(backend);
}

START_TEST(backends_show_who_waits_for_whom)
{
    pool_start(SETTINGS(SMALL));

    pp_backend *backend = pool_attach();
    const json_t *waiting;
    pp_page page;

    assert_ok(pp_pin(open_pages(backend, "pages", 8), 3, PP_EXCLUSIVE, &page));

    pid_t waiter = child_start(lock_block_three, NULL);

    do
        waiting = find_row(outcome_json(pinpool_ok("backends", "--json")), "pid", waiter);
    while (json_integer_value(json_object_get(waiting, "held_by")) != getpid());
    ck_assert_str_eq(member_string(waiting, "waits_for"), "content lock");
    ck_assert_str_eq(member_string(waiting, "file"), "pages");
    ck_assert_int_eq(member_integer(waiting, "block"), 3);
    ck_assert_int_eq(member_integer(waiting, "pins"), 1);
    ck_assert_ptr_null(strstr(pinpool_ok("backends").out, "checkpointer"));
    assert_contains(pinpool_ok("backends", "--all").out, "checkpointer");
    pp_detach(backend);
    child_join(waiter);
    pool_stop();
}
END_TEST

START_TEST(backends_name_all_who_keep_the_end_that_one_waits_for)
{
    stage_set_up();

    struct puppet *puppets[] = {puppet_new(), puppet_new(), puppet_new()};
    const json_t *waiting, *blockers;

    for (int i = 0; i < 2; i++) {
        puppet_do(puppets[i], MOVE(BEGIN));
        puppet_do(puppets[i], MOVE(SIZE));
    }
    puppet_block(puppets[2], MOVE(EXTEND));
    do
        waiting = find_row(outcome_json(pinpool_ok("backends", "--json")), "pid", puppets[2]->pid);
    while (json_array_size(blockers = json_object_get(waiting, "blocked_by")) != 2);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(json_integer_value(json_array_get(blockers, i)), puppets[i]->pid);
    ck_assert_int_eq(member_integer(waiting, "held_by"), puppets[0]->pid);
    ck_assert_str_eq(member_string(waiting, "file"), "data");
    ck_assert(json_is_null(json_object_get(waiting, "block")));
    assert_contains(pinpool_ok("backends").out, "BLOCKED_BY");
    puppet_do(puppets[0], MOVE(COMMIT));
    puppet_do(puppets[1], MOVE(COMMIT));
    ck_assert_int_eq(puppet_result(puppets[2]), 0);
    stage_tear_down();
}
END_TEST

static void
signal_workers(const json_t *processes, int signal_number)
{
    for (size_t i = 0; i < json_array_size(processes); i++) {
        pid_t pid = (pid_t) member_integer(json_array_get(processes, i), "pid");

        if (pid != getpid())
            ck_assert_int_eq(kill(pid, signal_number), 0);
    }
}

START_TEST(ios_show_a_read_that_no_worker_has_finished)
{
    pool_start(SETTINGS(SMALL, "io_method=worker"));

    pp_backend *backend = pool_attach();
    const json_t *processes = outcome_json(pinpool_ok("backends", "--all", "--json"));
    pp_file *file;

    pattern_file("pages", PAGE_BYTES, 0, 8);
    assert_ok(pp_open(backend, "pages", PP_NO_FD, &file));
    signal_workers(processes, SIGSTOP);
    assert_ok(pp_prefetch(file, 2, 4));

    const json_t *io = json_array_get(outcome_json(pinpool_ok("ios", "--json")), 0);

    signal_workers(processes, SIGCONT);
    ck_assert_str_eq(member_string(io, "operation"), "read");
    ck_assert_str_eq(member_string(io, "file"), "pages");
    ck_assert_int_eq(member_integer(io, "started_by"), getpid());
    ck_assert_int_eq(member_integer(io, "block"), 2);
    ck_assert_int_eq(member_integer(io, "blocks"), 4);
    pp_detach(backend);
    pool_stop();
}
END_TEST

START_TEST(awkward_file_names_stay_inert)
{
    pool_start(SETTINGS(SMALL));
    pattern_file(awkward_name, PAGE_BYTES, 0, 2);
    pattern_file(invalid_name, PAGE_BYTES, 0, 1);
    pinpool_ok("prewarm", awkward_name);
    pinpool_ok("prewarm", invalid_name);

    struct outcome summary = pinpool_ok("buffers", "--summary", "--json");
    struct outcome table = pinpool_ok("buffers");
    struct outcome missing = pinpool_exits(1, "evict", "gone\n\x1b[2J\xff");

    assert_inert(summary.out);
    ck_assert_str_eq(member_string(json_array_get(outcome_json(summary), 0), "file"), awkward_name);
    ck_assert_str_eq(member_string(json_array_get(outcome_json(summary), 1), "file"), "not\\xff\\xfe");
    assert_inert(table.out);
    assert_contains(table.out, "  a \"b\"\\x0a\\x1b[2J\\x7f\\xc2\\x9b\xc3\xa9\n");
    ck_assert_uint_eq(count_lines(table.out), 4);
    assert_inert(pinpool_ok("stats", "--prometheus").out);
    assert_contains(missing.err, "gone\\x0a\\x1b[2J\\xff");
    ck_assert_uint_eq(count_lines(missing.err), 1);
    pool_stop();
}
END_TEST

START_TEST(prewarm_reads_no_more_than_the_pool_holds)
{
    pool_start(SETTINGS(SMALL));
    pattern_file("small", PAGE_BYTES, 0, 20);
    pattern_file("large", PAGE_BYTES, 0, 3 * POOL_PAGES);
    pattern_file("empty", PAGE_BYTES, 0, 0);
    assert_contains(pinpool_ok("prewarm", "empty").out, "0 of 0 pages");
    assert_contains(pinpool_ok("prewarm", "small").out, "20 of 20 pages");
    ck_assert_uint_eq(pool_stat("used_buffers"), 20);
    assert_contains(pinpool_ok("prewarm", "large").out, "128 of 384 pages");
    ck_assert_uint_eq(pool_stat("blocks_read"), 20 + POOL_PAGES);
    pool_stop();
}
END_TEST

START_TEST(evict_and_prewarm_use_the_format_that_the_pool_knows)
{
    pool_start(SETTINGS(SMALL, "segment_size=4"));

    pp_backend *backend = pool_attach();
    pp_file *file;
    pp_block first;
    pp_page page;

    assert_ok(pp_open(backend, "table", PP_CREATE | PP_SEGMENTED | PP_CHECKSUM, &file));
    assert_ok(pp_extend(file, 10, &first));
    dirty_page(backend, file, 9);
    assert_ok(pp_pin(file, 0, 0, &page));
    assert_contains(pinpool_exits(1, "evict", "table").err, "pinned");
    assert_ok(pp_release(&page));
    pinpool_ok("evict", "./table");
    ck_assert_uint_eq(pool_stat("used_buffers"), 0);
    assert_contains(pinpool_ok("prewarm", "table").out, "10 of 10 pages");
    assert_ok(pp_pin(file, 9, PP_SHARED, &page));
    ck_assert_int_eq(*(const char *) page.data, '!');
    pp_detach(backend);
    pool_stop();

    pool_start(SETTINGS(SMALL, "segment_size=4"));
    assert_contains(pinpool_ok("prewarm", "--segmented", "--checksum", "table").out, "10 of 10 pages");
    pool_stop();
}
END_TEST

static const char *
absolute(const char *path)
{
    static char joined[PATH_MAX];

    (void) snprintf(joined, sizeof joined, "%s/%s", test_dir(), path);
    return joined;
}

START_TEST(prewarm_and_evict_take_an_absolute_path_however_the_directory_is_named)
{
    static const char *const dirs[] = {".", "link", "sub/.."};
    static const char *const files[] = {"sub/table", "link/sub/table", "sub/../shortcut"};

    pool_start(SETTINGS(SMALL));
    ck_assert_int_eq(mkdir("sub", 0700), 0);
    ck_assert_int_eq(symlink(test_dir(), "link"), 0);
    ck_assert_int_eq(symlink(absolute("sub/table"), "shortcut"), 0);
    pattern_file("sub/table", PAGE_BYTES, 0, 5);
    for (int i = 0; i < 3; i++) {
        pinpool_ok("prewarm", "-D", dirs[_i], absolute(files[i]));
        ck_assert_uint_eq(pool_stat("used_buffers"), 5);
        pinpool_ok("evict", "-D", dirs[_i], absolute(files[i]));
        ck_assert_uint_eq(pool_stat("used_buffers"), 0);
    }
    pool_stop();
}
END_TEST

START_TEST(an_absolute_path_outside_the_pool_is_refused)
{
    const char *command = (const char *[]){"prewarm", "evict", "scan"}[_i];
    const char *outside = source_path("README.md");

    pool_start(SETTINGS(SMALL));
    ck_assert_int_eq(symlink(outside, "way-out"), 0);
    assert_contains(pinpool_exits(1, command, "-D", ".", outside).err, "outside the pool's directory");
    assert_contains(pinpool_exits(1, command, "-D", ".", absolute("way-out")).err, "leads outside");
    assert_contains(pinpool_exits(1, command, "-D", ".", absolute("missing")).err, "No such file");
    assert_contains(pinpool_exits(1, command, "-D", ".", test_dir()).err, "is a directory");
    pool_stop();
}
END_TEST

START_TEST(prewarm_fails_on_a_damaged_page)
{
    pool_start(SETTINGS(SMALL));
    pattern_file("unsealed", PAGE_BYTES, 0, 2);
    assert_contains(pinpool_exits(1, "prewarm", "--checksum", "unsealed").err, "checksum");
    pool_stop();
}
END_TEST

/* Runs top on a new terminal, whose other end is *terminal. */
static pid_t
start_top(unsigned short rows, unsigned short columns, int *terminal)
{
    struct winsize size = {.ws_row = rows, .ws_col = columns};
    pid_t child = forkpty(terminal, NULL, NULL, &size);

    ck_assert_int_ge(child, 0);
    if (child == 0) {
        setenv("TERM", "vt100", 1);
        execl(build_path("pinpool"), "pinpool", "top", "--interval", "0.01", NULL);
        _exit(127);
    }
    return child;
}

static void
await_on_screen(int terminal, const char *text)
{
    static char seen[1 << 16];
    size_t length = 0;

    while (!memmem(seen, length, text, strlen(text))) {
        ssize_t more = read(terminal, seen + length, sizeof seen - length);

        ck_assert_msg(more > 0, "top never showed \"%s\"", text);
        length += (size_t) more;
    }
}

START_TEST(top_shows_files_inertly_and_quits_on_q)
{
    int terminal;

    pool_start(SETTINGS(SMALL));
    pattern_file(awkward_name, PAGE_BYTES, 0, 30);
    pinpool_ok("prewarm", awkward_name);
    assert_contains(pinpool_exits(1, "top").err, "needs a terminal");

    pid_t top = start_top(24, 80, &terminal);

    await_on_screen(terminal, "a \"b\"\\x0a\\x1b[2J");
    ck_assert_int_eq(write(terminal, "q", 1), 1);
    child_join(top);
    pool_stop();
}
END_TEST

START_TEST(top_shows_the_log_and_deadlocks)
{
    int terminal;

    pool_start(SETTINGS(SMALL));

    pid_t top = start_top(24, 80, &terminal);

    await_on_screen(terminal, _i ? "deadlocks" : "commits/sync");
    ck_assert_int_eq(write(terminal, "q", 1), 1);
    child_join(top);
    pool_stop();
}
END_TEST

START_TEST(top_fits_a_tiny_terminal_and_ends_with_the_pool)
{
    int terminal;
    int status;

    pool_start(SETTINGS(SMALL));

    pid_t top = start_top(3, 10, &terminal);

    await_on_screen(terminal, "reads");
    pool_stop();
    await_on_screen(terminal, "has stopped");
    ck_assert_int_eq(waitpid(top, &status, 0), top);
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 1);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("cli_inspect");
    TCase *tcase = test_case(suite, "inspect");

    tcase_add_test(tcase, stats_agree_in_every_format);
    tcase_add_test(tcase, settings_are_normalised_and_read_back_the_same);
    tcase_add_test(tcase, buffers_show_dirt_pins_and_locks_while_every_slot_is_taken);
    tcase_add_test(tcase, backends_show_who_waits_for_whom);
    tcase_add_test(tcase, backends_name_all_who_keep_the_end_that_one_waits_for);
    tcase_add_test(tcase, ios_show_a_read_that_no_worker_has_finished);
    tcase_add_test(tcase, awkward_file_names_stay_inert);
    tcase_add_test(tcase, prewarm_reads_no_more_than_the_pool_holds);
    tcase_add_test(tcase, evict_and_prewarm_use_the_format_that_the_pool_knows);
    tcase_add_loop_test(tcase, prewarm_and_evict_take_an_absolute_path_however_the_directory_is_named, 0, 3);
    tcase_add_loop_test(tcase, an_absolute_path_outside_the_pool_is_refused, 0, 3);
    tcase_add_test(tcase, prewarm_fails_on_a_damaged_page);
    tcase_add_test(tcase, top_shows_files_inertly_and_quits_on_q);
    tcase_add_loop_test(tcase, top_shows_the_log_and_deadlocks, 0, 2);
    tcase_add_test(tcase, top_fits_a_tiny_terminal_and_ends_with_the_pool);
    return suite;
}

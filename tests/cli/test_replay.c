/* test_replay.c - pinpool replay. */
#include "tests/support/command.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int64_t
figure(const json_t *report, size_t pool, const char *name)
{
    return member_integer(json_array_get(json_object_get(report, "pools"), pool), name);
}

static void
write_loop(unsigned long long first, unsigned blocks, unsigned laps)
{
    FILE *file = fopen("trace", "w");

    ck_assert_ptr_nonnull(file);
    for (unsigned i = 0; i < blocks * laps; i++)
        ck_assert_int_gt(fprintf(file, "%llu\n", first + i % blocks), 0);
    ck_assert_int_eq(fclose(file), 0);
}

START_TEST(it_counts_the_misses_at_each_size_and_leaves_nothing_behind)
{
    write_loop(UINT64_MAX - 199, 200, 10);
    ck_assert_int_eq(mkdir("scratch", 0700), 0);

    json_t *report =
        outcome_json(pinpool_ok("replay", "-D", "scratch", "--json", "--sizes", "1%, 90%,1000", "trace"));

    ck_assert_int_eq(member_integer(report, "references"), 2000);
    ck_assert_int_eq(member_integer(report, "distinct_blocks"), 200);
    ck_assert_int_eq(figure(report, 0, "pages"), 16);
    ck_assert_int_ge(figure(report, 0, "misses"), 200 + 9 * (200 - 16));
    ck_assert_int_eq(figure(report, 1, "pages"), 180);
    ck_assert_int_ge(figure(report, 1, "misses"), 200 + 9 * 20);
    ck_assert_int_lt(figure(report, 1, "misses"), 1000);
    ck_assert_int_eq(figure(report, 2, "misses"), 200);
    ck_assert_int_eq(rmdir("scratch"), 0);
    assert_contains(pinpool_ok("replay", "--sizes", "100%", "trace").out, "0.1000");
}
END_TEST

START_TEST(a_trace_gives_the_same_however_it_was_saved)
{
    static const char *const texts[] = {"\357\273\2777\r\n8\r\n7\r\n", "7\r8\r7", " 7 \n\n\t8\n007\n\n"};

    write_text("trace", "7\n8\n7\n");

    const char *clean = pinpool_ok("replay", "--sizes", "16", "trace").out;

    assert_contains(clean, "3 references to 2 distinct blocks");
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        write_text("trace", texts[i]);
        ck_assert_str_eq(pinpool_ok("replay", "--sizes", "16", "trace").out, clean);
    }
    ck_assert_str_eq(
        program_exits(0, "/bin/sh", "-c", "\"$0\" replay --sizes 16 - <trace", build_path("pinpool")), clean);
}
END_TEST

START_TEST(bad_input_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"1\n-2\n", "line 2"},
        {"1\n2 3\n", "not \"2 3\""},
        {"block\n1\n", "line 1"},
        {"18446744073709551616\n", "below 2^64"},
        {"\033[2J\n", "line 1"},
        {"\xff\xfe"
         "1",
         "UTF-16"},
        {"\x1f\x8b\x08", "gzip -dc"},
        {"\n \n", "no block numbers"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_text("trace", cases[i][0]);

        const char *message = pinpool_exits(1, "replay", "trace").err;

        assert_contains(message, cases[i][1]);
        assert_inert(message);
    }
    assert_contains(pinpool_exits(1, "replay", "absent").err, "No such file");
    assert_contains(pinpool_exits(1, "replay", ".").err, "Is a directory");
    assert_contains(pinpool_exits(2, "replay", "--sizes", "15", "trace").err, "not \"15\"");
    assert_contains(pinpool_exits(2, "replay", "--sizes", "101%", "trace").err, "not \"101%\"");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("replay");
    TCase *tcase = test_case(suite, "replay");

    tcase_add_test(tcase, it_counts_the_misses_at_each_size_and_leaves_nothing_behind);
    tcase_add_test(tcase, a_trace_gives_the_same_however_it_was_saved);
    tcase_add_test(tcase, bad_input_is_refused_with_its_cause);
    return suite;
}

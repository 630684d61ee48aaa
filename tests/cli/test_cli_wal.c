/* test_cli_wal.c - the commands that show the log, and the sample of it that every release must recover. */
#include "tests/support/command.h"
#include "tests/support/writing.h"

#include <string.h>

enum {
    LAST_WHOLE = 25 /* the epoch before the sample's torn frame */
};

static void
copy_sample(void)
{
    program_exits(0, "cp", "-RT", source_path("tests/data/wal-v1"), ".");
}

static const json_t *
frames_of(const json_t *listing)
{
    return json_object_get(listing, "frames");
}

/* docs/formats.md describes the sample. */
START_TEST(the_sample_of_version_1_is_recovered)
{
    copy_sample();
    assert_on_disk("plain", "p100");

    pp_backend *backend = small_pool_start(NULL);

    assert_on_disk("plain", "p100 _100 q10");
    assert_on_disk("sub/long", "l16384");
    assert_on_disk("sub/long.1", "l16384");
    assert_on_disk("sub/long.3", "l16384");
    assert_on_disk("sub/long.4", "l4464 m10");
    assert_on_disk("renamed", "r1 o99");
    assert_on_disk("old", "missing");
    assert_on_disk("unlinked", "missing");
    assert_on_disk("evicted", "e10");
    assert_on_disk("forgotten", "u5 f5");
    ck_assert_str_eq(
        runs_of(must_pin(must_open(backend, "sealed", PP_CHECKSUM | PP_LOGGED), 1, PP_SHARED).data, PAGE - 8),
        "s20 _4068");
    assert_fails(pp_await(backend, 3, 0), ENOTRECOVERABLE, "lost");
    assert_ok(pp_await(backend, LAST_WHOLE, 0));
    assert_fails(pp_await(backend, LAST_WHOLE + 1, 0), ENOTRECOVERABLE, "lost");
    small_pool_end(backend);

    const char *logged = pinpool_ok("files").out;

    ck_assert_uint_eq(json_array_size(outcome_json(pinpool_ok("files", "--json"))), 5);
    assert_contains(logged, "evicted\n");
    assert_contains(logged, "renamed\n");
    assert_contains(pinpool_ok("wal").out, "state: stopped");
}
END_TEST

START_TEST(wal_lists_every_kind_of_record_alike_in_text_and_json)
{
    static const char *const lines[] = {
        "state: crashed\n",
        "  bind     number=0 file_bytes=5000 segment_bytes=0 checksum=0 file=plain\n",
        "  truncate stage=intended number=0 file_bytes=100 file=plain\n",
        "  write    number=0 offset=200 length=10 file=plain\n",
        "  grow     number=0 file_bytes=210 file=plain\n",
        "  rename   stage=done slot=0 file=old to=renamed\n",
        " offset=0 length=1 file=renamed\n",
        "  unlink   stage=done slot=0 file=unlinked\n",
        "  unbind   stage=forgotten ",
        "its last frame is torn",
    };

    copy_sample();

    const char *text = pinpool_ok("wal").out;
    const json_t *listing = outcome_json(pinpool_ok("wal", "--json"));
    int64_t position = member_integer(json_object_get(listing, "checkpoint"), "position");

    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        assert_contains(text, lines[i]);
    for (size_t i = 0; i < json_array_size(frames_of(listing)); i++) {
        const json_t *frame = json_array_get(frames_of(listing), i);
        const json_t *records = json_object_get(frame, "records");

        ck_assert_int_eq(member_integer(frame, "position"), position);
        position += member_integer(frame, "bytes");
        ck_assert_ptr_nonnull(text = strstr(text, "\nframe "));
        for (size_t j = 0; j < json_array_size(records); j++) {
            const char *kind = member_string(json_array_get(records, j), "kind");

            text = strchr(text + 1, '\n');
            ck_assert_mem_eq(text + 3, kind, strlen(kind));
        }
        text++;
    }
    ck_assert_ptr_null(strstr(text, "\nframe "));
    ck_assert_int_eq(member_integer(json_object_get(listing, "end"), "position"), position);
    ck_assert_int_eq(member_integer(json_object_get(listing, "end"), "epoch"), LAST_WHOLE + 1);
    ck_assert_ptr_null(strstr(pinpool_ok("wal", "--frames").out, "  write"));
    ck_assert_uint_eq(json_array_size(frames_of(outcome_json(pinpool_ok("wal", "--json", "--from", "25")))),
                      1);
    program_exits(0, "diff", "-r", source_path("tests/data/wal-v1"), ".");
}
END_TEST

START_TEST(wal_and_files_show_a_running_pool_and_keep_names_inert)
{
    static const char name[] = "a \"b\"\n\x1b[2J";

    assert_contains(pinpool_ok("wal").out, "no file has been logged here");
    assert_contains(pinpool_exits(1, "wal", "-D", "absent").err, "No such file");
    assert_contains(pinpool_exits(2, "wal", "--salvage", "--json").err, "lists nothing");

    pp_backend *backend = small_pool_start(NULL);

    must_write(must_open(backend, name, PP_CREATE | PP_LOGGED), 0, 10, 'a');
    must_make(backend, "plain", "p5");
    assert_ok(pp_await(backend, PP_LATEST, 0));
    assert_inert(pinpool_ok("wal").out);
    assert_inert(pinpool_ok("files").out);

    const json_t *listing = outcome_json(pinpool_ok("wal", "--json"));
    const json_t *first = json_object_get(json_array_get(frames_of(listing), 0), "records");
    const json_t *files = outcome_json(pinpool_ok("files", "--json"));

    ck_assert_str_eq(member_string(listing, "state"), "running");
    ck_assert_str_eq(member_string(json_array_get(first, 1), "file"), name);
    ck_assert_uint_eq(json_array_size(files), 2);
    for (size_t i = 0; i < 2; i++)
        ck_assert_int_eq(member_boolean(json_array_get(files, i), "logged"),
                         strcmp(member_string(json_array_get(files, i), "file"), name) == 0);
    small_pool_end(backend);
}
END_TEST

START_TEST(stats_show_the_logs_rate_and_the_commits_for_each_sync)
{
    pp_backend *backend = small_pool_start(SETTINGS("wal_delay=1min"));
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_LOGGED);

    for (int i = 0; i < 100; i++)
        must_write(file, 0, 8, (char) ('a' + i % 2));
    assert_ok(pp_await(backend, PP_LATEST, 0));

    const json_t *stats = outcome_json(pinpool_ok("stats", "--json"));
    int64_t syncs = member_integer(stats, "wal_syncs");

    ck_assert_int_eq(member_integer(stats, "wal_commits"), 100);
    ck_assert_int_eq(member_integer(stats, "wal_commits_per_sync"), (100 + syncs / 2) / syncs);
    ck_assert_int_gt(member_integer(stats, "wal_bytes_per_second"), 0);
    ck_assert_int_eq(member_integer(stats, "deadlocks"), 0);
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("cli_wal");
    TCase *tcase = test_case(suite, "wal");

    tcase_add_test(tcase, the_sample_of_version_1_is_recovered);
    tcase_add_test(tcase, wal_lists_every_kind_of_record_alike_in_text_and_json);
    tcase_add_test(tcase, wal_and_files_show_a_running_pool_and_keep_names_inert);
    tcase_add_test(tcase, stats_show_the_logs_rate_and_the_commits_for_each_sync);
    return suite;
}

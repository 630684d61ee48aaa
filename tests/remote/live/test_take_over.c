/* test_take_over.c - start --take-over, and restore as of a time. */
#include "tests/remote/live/publishing.h"

#include "tests/support/deaths.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define HEIR "heir"
#define TAKE_OVER ARGUMENTS("--take-over")

static pp_backend *writer;
static pp_file *data;

static void
start(const char *setting)
{
    start_writer(WRITER, ARGUMENTS("-c", setting));
    writer = attach_to(WRITER);
    data = write_pattern(writer, "data", 600);
    put_word(data, 0, 1);
    publish(writer);
}

START_TEST(the_heir_has_what_was_awaited_and_the_old_writer_closes)
{
    uint64_t lost;

    start("remote_interval=1h");
    start_follower(NULL);

    uint64_t kept = publish(writer);

    put_word(data, 0, 2);
    assert_ok(pp_mark(writer, &lost));

    struct outcome outcome = try_to_start(HEIR, TAKE_OVER);

    ck_assert_msg(outcome.code == 0, "%s", outcome.err);
    assert_contains(outcome.err, "took over");
    assert_fails(pp_await(writer, lost, PP_REMOTE), ENOTRECOVERABLE, "another writer");
    await_stopped(WRITER);
    ck_assert(log_has(WRITER, "another writer has taken"));
    assert_fails(pp_pwrite(data, "x", 1, 0), ESHUTDOWN, "taken over");
    ck_assert_uint_eq(word_on_disk(WRITER "/data", 0), 2);
    assert_contains(try_to_start(WRITER, NULL).err, "another writer has taken");

    pp_backend *heir = attach_to(HEIR);
    pp_backend *follower = attach_to(FOLLOWER);

    assert_ok(pp_await(heir, kept, PP_REMOTE));
    assert_fails(pp_await(heir, lost, 0), ENOTRECOVERABLE, "lost");
    data = open_in(heir, "data", PP_LOGGED);
    ck_assert_uint_eq(get_word(data, 0), 1);
    put_word(data, 0, 3);
    catch_up(heir, follower);
    ck_assert(log_has(HEIR, "0 of 1 files have to be read"));
    ck_assert_uint_eq(get_word(open_in(follower, "data", PP_RDONLY), 0), 3);
    assert_ok(pp_detach(follower));
    assert_ok(pp_detach(heir));
    pinpool_ok("stop", "-D", HEIR);
    assert_bucket_is_like(HEIR);
}
END_TEST

START_TEST(an_idle_writer_finds_out_too)
{
    start("remote_interval=10ms");
    start_writer(HEIR, TAKE_OVER);
    await_stopped(WRITER);
    ck_assert(log_has(WRITER, "so this pool has closed"));
}
END_TEST

START_TEST(a_stop_says_that_it_could_not_publish)
{
    start("remote_interval=1h");
    start_writer(HEIR, TAKE_OVER);
    put_word(data, 0, 2);
    assert_contains(pinpool_exits(1, "stop", "-D", WRITER).err, "only in its own directory");
    ck_assert_uint_eq(restored_word("data", NULL), 1);
}
END_TEST

START_TEST(a_takeover_that_is_refused_fences_nobody)
{
    assert_contains(try_to_start(HEIR, TAKE_OVER).err, "nothing has been published");
    start("remote_interval=1h");
    assert_contains(try_to_start(WRITER, TAKE_OVER).err, "already running");
    assert_contains(try_to_start(HEIR, ARGUMENTS("--take-over", "-c", "page_size=4kB")).err, "page_size=8kB");
    assert_ok(pp_truncate(open_in(writer, "parts", PP_CREATE | PP_LOGGED | PP_SEGMENTED), 2 << 20));
    publish(writer);
    assert_contains(try_to_start(HEIR, ARGUMENTS("--take-over", "-c", "segment_size=1MB")).err,
                    "parts was written with segment_size=1048576kB");
    assert_contains(try_to_start(FOLLOWER, TAKE_OVER).err, "follow=on");
    assert_contains(pinpool_exits(1, "start", "-D", HEIR, "--take-over").err, "needs remote=");
    ck_assert_int_eq(mkdir("used", 0700), 0);
    write_text("used/notes", "mine");
    assert_contains(try_to_start("used", TAKE_OVER).err, "not empty: it has notes");
    put_word(data, 0, 2);
    publish(writer);
}
END_TEST

START_TEST(a_follower_s_directory_and_an_unfinished_one_will_do)
{
    start("remote_interval=1h");
    start_follower(NULL);
    pinpool_ok("stop", "-D", FOLLOWER);
    ck_assert_int_eq(rename(FOLLOWER, HEIR), 0);
    ck_assert_int_eq(try_to_start(HEIR, NULL).code, 1);
    ck_assert_int_eq(mkdir(HEIR "/" WAL_UNFINISHED_DOWNLOAD, 0700), 0);
    write_text(HEIR "/" WAL_UNFINISHED_DOWNLOAD "/half", "of a file");
    assert_contains(pinpool_exits(1, "start", "-D", HEIR).err, "not finished");
    start_writer(HEIR, TAKE_OVER);
    assert_bucket_is_like(HEIR);
}
END_TEST

/* A directory in the way of pinpool.remote fails the last step, when all else is in its place. */
START_TEST(a_takeover_that_is_cut_off_at_its_end_can_be_run_again)
{
    start("remote_interval=1h");
    ck_assert_int_eq(mkdir(WRITER "/folder", 0700), 0);
    put_word(open_in(writer, "folder/inner", PP_CREATE | PP_LOGGED), 0, 2);
    pinpool_ok("stop", "-D", WRITER);
    program_exits(0, "mkdir", "-p", HEIR "/" BUCKET_STUB_NAME);
    assert_contains(try_to_start(HEIR, TAKE_OVER).err, "take over again");
    ck_assert_uint_eq(word_on_disk(HEIR "/data", 0), 1);
    ck_assert_int_eq(rmdir(HEIR "/" BUCKET_STUB_NAME), 0);

    write_text(HEIR "/notes", "mine");
    assert_contains(try_to_start(HEIR, TAKE_OVER).err, "not empty: it has notes");
    ck_assert_int_eq(unlink(HEIR "/notes"), 0);
    start_writer(HEIR, TAKE_OVER);
    assert_bucket_is_like(HEIR);
    ck_assert_uint_eq(word_on_disk(HEIR "/folder/inner", 0), 2);
    ck_assert_ptr_null(strstr(program_exits(0, "ls", HEIR), "unfinished"));
}
END_TEST

/* ---- Times and retention ---- */

struct instant {
    char text[32];
};

static struct instant
instant_now(void)
{
    uint64_t ns = clock_since_1970();
    struct instant instant;

    (void) snprintf(instant.text, sizeof instant.text, "@%" PRIu64 ".%09" PRIu64, ns / NS_PER_S,
                    ns % NS_PER_S);
    return instant;
}

/* Each round's bulk is a quarter of what brings on a base. */
START_TEST(restore_gives_any_moment_across_bases_and_terms)
{
    struct instant before = instant_now();
    struct instant after[6];

    start("max_wal_size=1GB");
    for (uint64_t i = 0; i < 6; i++) {
        if (i == 2) {
            assert_ok(pp_detach(writer));
            pinpool_ok("restart", "-D", WRITER);
            writer = attach_to(WRITER);
            data = open_in(writer, "data", PP_LOGGED);
        }
        for (int j = 0; j < 4; j++)
            write_bulk(writer);
        put_word(data, 0, 100 + i);
        assert_ok(pp_await(writer, PP_LATEST, i % 2 ? PP_REMOTE : 0));
        after[i] = instant_now();
    }
    await_that(bucket_head_now().base != 0);
    for (uint64_t i = 0; i < 6; i++)
        ck_assert_uint_eq(restored_word("data", after[i].text), 100 + i);
    assert_contains(pinpool_exits(1, "restore", bucket_url(), "early", "--at", before.text).err,
                    "does not go back");
    ck_assert_str_eq(program_exits(0, "ls", "-A", "early"), "");
}
END_TEST

/* Each round writes one page fewer of every eight, so each leaves a segment that stays thinly in use. */
START_TEST(old_objects_go_and_thin_segments_are_rewritten)
{
    const uint64_t blocks = 512;

    start("remote_retention=0");

    struct instant early = instant_now();

    for (uint64_t round = 0; round < 8; round++) {
        for (uint64_t block = 0; block < blocks; block++)
            if (block % 8 >= round)
                put_word(data, block * PAGE, 1000 + round);
        publish(writer);
        for (uint64_t base = bucket_head_now().base; bucket_head_now().base == base;
             clock_sleep(20 * NS_PER_MS)) {
            put_word(data, 8, clock_now());
            publish(writer);
        }
    }
    await_that(bucket_bytes() < blocks * PAGE * 5 / 2);
    assert_contains(pinpool_exits(1, "restore", bucket_url(), "early", "--at", early.text).err,
                    "It has the moments from");
    pinpool_ok("stop", "-D", WRITER);
    assert_bucket_is_like(WRITER);
}
END_TEST

/* A base that is due at the start is all that an idle term publishes. */
START_TEST(a_term_with_a_base_and_no_log_can_be_followed)
{
    start("remote_interval=1h");
    await_that(clock_since_1970() > bucket_head_now().whole_ns + NS_PER_S / 4);
    put_word(data, 0, 2);
    pinpool_ok("restart", "-D", WRITER);
    pinpool_ok("stop", "-D", WRITER);

    uint64_t last_log = bucket_head_now().last_log;

    start_writer(WRITER, ARGUMENTS("-c", "remote_retention=1s"));
    await_that(bucket_head_now().base != 0);
    pinpool_ok("stop", "-D", WRITER);
    ck_assert_uint_eq(bucket_head_now().last_log, last_log);

    start("remote_interval=1h");
    ck_assert_uint_eq(restored_word("data", NULL), 1);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("take_over");
    TCase *takeovers = test_case(suite, "takeovers");
    TCase *history = test_case(suite, "history");

    tcase_add_test(takeovers, the_heir_has_what_was_awaited_and_the_old_writer_closes);
    tcase_add_test(takeovers, an_idle_writer_finds_out_too);
    tcase_add_test(takeovers, a_stop_says_that_it_could_not_publish);
    tcase_add_test(takeovers, a_takeover_that_is_refused_fences_nobody);
    tcase_add_test(takeovers, a_follower_s_directory_and_an_unfinished_one_will_do);
    tcase_add_test(takeovers, a_takeover_that_is_cut_off_at_its_end_can_be_run_again);
    tcase_add_test(history, a_term_with_a_base_and_no_log_can_be_followed);
    tcase_add_test(history, restore_gives_any_moment_across_bases_and_terms);
    tcase_add_test(history, old_objects_go_and_thin_segments_are_rewritten);
    return suite;
}

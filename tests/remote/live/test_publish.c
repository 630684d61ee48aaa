/* test_publish.c - what a writer sends, and when. */
#include "tests/remote/live/publishing.h"

#include "tests/support/events.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define ONLY_WHEN_ASKED ARGUMENTS("-c", "remote_interval=1h")

enum {
    LARGE_BLOCKS = 2048,
    LITTLE = 128 << 10
};

static pp_backend *writer;
static pp_file *data;

static void
start(const char *const more[])
{
    start_writer(WRITER, more);
    writer = attach_to(WRITER);
    data = open_in(writer, "data", PP_CREATE | PP_LOGGED);
}

static void
stop(void)
{
    assert_ok(pp_detach(writer));
    pinpool_ok("stop", "-D", WRITER);
}

static void
put_word_on_disk(const char *path, uint64_t offset, uint64_t value)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    ck_assert_int_eq(pwrite(fd, &value, sizeof value, (off_t) offset), sizeof value);
    close(fd);
}

START_TEST(a_commit_that_nobody_waits_for_is_published)
{
    uint64_t mark;

    start(ARGUMENTS("-c", "remote_interval=50ms", "-c", "wal_delay=10s"));
    publish(writer);
    put_word(data, 0, 7);
    assert_ok(pp_mark(writer, &mark));
    await_that(word_load(&writer->pool.remote->published) > mark);
    ck_assert_uint_eq(restored_word("data", NULL), 7);
}
END_TEST

START_TEST(a_wait_publishes_at_once_and_no_other_does)
{
    uint64_t mark;
    int status;

    start(ONLY_WHEN_ASKED);
    put_word(data, 0, 1);
    assert_ok(pp_await(writer, PP_LATEST, PP_REMOTE));
    put_word(data, 0, 2);
    assert_ok(pp_await(writer, PP_LATEST, 0));
    ck_assert_uint_eq(restored_word("data", NULL), 1);

    assert_ok(pp_mark(writer, &mark));
    assert_fails(pp_await(writer, mark, PP_REMOTE | PP_NOWAIT), EAGAIN, "not published yet");
    await_that(pp_await(writer, mark, PP_REMOTE | PP_NOWAIT) == 0);
    ck_assert_uint_eq(restored_word("data", NULL), 2);

    put_word(data, 0, 3);
    assert_ok(pp_mark(writer, &mark));
    events_repeat(writer, status, pp_await(writer, mark, PP_REMOTE | PP_ASYNC));
    assert_ok(status);
    ck_assert_uint_eq(restored_word("data", NULL), 3);
    assert_fails(pp_await(writer, mark + 1000, PP_REMOTE), EINVAL, "not a mark");
}
END_TEST

/* It looks at HEAD once a second, which gives the test its clock. */
START_TEST(an_idle_pool_makes_no_writes)
{
    start(ARGUMENTS("-c", "remote_interval=10ms", "-c", "checkpoint_timeout=1s"));
    put_word(data, 0, 1);
    assert_ok(pp_checkpoint(writer));
    publish(writer);

    uint64_t reads = stat_of(writer, "remote_reads");

    await_that(stat_of(writer, "remote_reads") > reads);

    uint64_t writes = stat_of(writer, "remote_writes");

    for (reads = stat_of(writer, "remote_reads"); stat_of(writer, "remote_reads") < reads + 2; test_pause())
        publish(writer);
    ck_assert_uint_eq(stat_of(writer, "remote_writes"), writes);
    ck_assert_uint_eq(stat_of(writer, "remote_lag_ms"), 0);
}
END_TEST

START_TEST(bytes_sent_follow_what_changed)
{
    ck_assert_int_eq(mkdir(WRITER, 0700), 0);
    pattern_file(WRITER "/data", PAGE, 0, LARGE_BLOCKS);
    start(NULL);
    publish(writer);
    await_that(stat_of(writer, "remote_bytes_sent") >= LARGE_BLOCKS * PAGE);

    uint64_t sent = stat_of(writer, "remote_bytes_sent");

    for (uint64_t i = 0; i < 5; i++) {
        put_word(data, i * 300 * PAGE, i);
        publish(writer);
    }
    ck_assert_uint_lt(stat_of(writer, "remote_bytes_sent") - sent, LITTLE);

    stop();
    start(NULL);
    publish(writer);
    ck_assert(log_has(WRITER, "0 of 1 files have to be read"));
    ck_assert_uint_lt(stat_of(writer, "remote_bytes_sent"), LITTLE);

    crash_pool(writer, WRITER);
    start(NULL);
    publish(writer);
    ck_assert_uint_lt(stat_of(writer, "remote_bytes_sent"), LITTLE);
    assert_bucket_is_like(WRITER);
}
END_TEST

START_TEST(a_clean_stop_publishes_the_rest_and_only_logged_files)
{
    start(ONLY_WHEN_ASKED);
    put_word(data, 0, 5);
    put_word(open_in(writer, "unlogged", PP_CREATE), 0, 6);
    stop();
    ck_assert_int_eq(unlink(WRITER "/unlogged"), 0);
    assert_bucket_is_like(WRITER);
    ck_assert_str_eq(program_exits(0, "ls", WRITER "/pinpool.wal"), "logged\n");
}
END_TEST

START_TEST(what_a_crash_left_unpublished_follows_the_next_start)
{
    start(ONLY_WHEN_ASKED);
    put_word(data, 0, 1);
    publish(writer);
    put_word(data, 0, 2);
    assert_ok(pp_await(writer, PP_LATEST, 0));
    crash_pool(writer, WRITER);
    ck_assert_uint_eq(restored_word("data", NULL), 1);
    start_writer(WRITER, ONLY_WHEN_ASKED);
    writer = attach_to(WRITER);
    publish(writer);
    ck_assert_uint_eq(restored_word("data", NULL), 2);
}
END_TEST

START_TEST(a_file_that_changed_while_it_was_not_logged_is_published_afresh)
{
    start(NULL);
    put_word(data, PAGE, 1);
    assert_ok(pp_close(data));
    data = open_in(writer, "data", 0);
    put_word(data, 0, 2);
    assert_ok(pp_close(data));
    publish(writer);
    ck_assert_str_eq(program_exits(0, "ls", restore_at(NULL)), "");
    data = open_in(writer, "data", PP_LOGGED);
    publish(writer);
    ck_assert_uint_eq(restored_word("data", NULL), 2);

    assert_ok(pp_evict(data));
    assert_ok(pp_close(data));
    put_word_on_disk(WRITER "/data", 0, 3);
    data = open_in(writer, "data", PP_LOGGED);
    publish(writer);
    ck_assert_uint_eq(restored_word("data", NULL), 3);

    stop();
    put_word_on_disk(WRITER "/data", 0, 4);
    start_writer(WRITER, NULL);
    pinpool_ok("stop", "-D", WRITER);
    ck_assert_uint_eq(restored_word("data", NULL), 4);

    pinpool_ok("start", "-D", WRITER, "-c", "shared_buffers=1MB");
    writer = attach_to(WRITER);
    put_word(open_in(writer, "data", PP_LOGGED), 0, 5);
    assert_fails(pp_await(writer, PP_LATEST, PP_REMOTE), EINVAL, "remote=");
    stop();
    start(NULL);
    publish(writer);
    ck_assert_uint_eq(restored_word("data", NULL), 5);
}
END_TEST

static void
assert_refused(const char *dir, const char *cause)
{
    uint64_t bytes = bucket_bytes();
    struct outcome outcome = try_to_start(dir, NULL);

    ck_assert_int_eq(outcome.code, 1);
    assert_contains(outcome.err, cause);
    assert_contains(outcome.err, "--take-over");
    ck_assert_uint_eq(bucket_bytes(), bytes);
}

START_TEST(a_directory_that_does_not_continue_the_history_is_refused)
{
    start(ONLY_WHEN_ASKED);
    put_word(data, 0, 1);
    stop();
    program_exits(0, "cp", "-a", WRITER, "stopped-copy");
    start(ONLY_WHEN_ASKED);
    publish(writer);
    pinpool_ok("backup", "-D", WRITER, "backup");
    publish(writer);
    program_exits(0, "cp", "-a", WRITER, "running-copy");
    for (uint64_t i = 2; i < 10; i++) {
        put_word(data, 0, i);
        publish(writer);
    }
    assert_refused("empty", "did not come from this directory");
    assert_refused("backup", "did not come from this directory");
    assert_refused("stopped-copy", "another writer");
    assert_refused("running-copy", "commits that this directory lacks");
    put_word(data, 0, 10);
    publish(writer);
    ck_assert_uint_eq(restored_word("data", NULL), 10);
}
END_TEST

START_TEST(a_directory_can_come_back_from_mistyped_prefixes)
{
    char mistyped[256];

    start(NULL);
    put_word(data, 0, 1);
    stop();
    for (uint64_t i = 2; i < 4; i++) {
        (void) snprintf(mistyped, sizeof mistyped, "remote=%s-%d", bucket_url(), (int) i);
        start(ARGUMENTS("-c", mistyped));
        put_word(data, 0, i);
        stop();
    }
    ck_assert_uint_eq(restored_word("data", NULL), 1);
    start(NULL);
    publish(writer);
    ck_assert_uint_eq(restored_word("data", NULL), 3);
}
END_TEST

START_TEST(but_not_once_it_has_been_emptied)
{
    char other[256];

    (void) snprintf(other, sizeof other, "remote=%s-other", bucket_url());
    start(NULL);
    put_word(data, 0, 1);
    stop();
    if (_i) {
        start(ARGUMENTS("-c", other));
        stop();
    }
    program_exits(0, "rm", "-r", WRITER "/data", WRITER "/pinpool.wal", WRITER "/pinpool.checkpoint");
    (void) snprintf(other, sizeof other, "remote=%s-third", bucket_url());
    start(ARGUMENTS("-c", other));
    for (uint64_t i = 2; i < 20; i++) {
        put_word(data, 0, i);
        assert_ok(pp_await(writer, PP_LATEST, 0));
    }
    stop();
    assert_refused(WRITER, "did not come from this directory");
    ck_assert_uint_eq(restored_word("data", NULL), 1);
}
END_TEST

START_TEST(a_lost_list_of_logged_files_does_not_empty_the_bucket)
{
    start(NULL);
    put_word(data, 0, 1);
    stop();
    ck_assert_int_eq(rename(WRITER "/pinpool.wal", "unmounted"), 0);
    assert_contains(try_to_start(WRITER, NULL).err, "pinpool.wal/logged is missing");
    ck_assert_uint_eq(restored_word("data", NULL), 1);
    program_exits(0, "mkdir", "-p", WRITER "/pinpool.wal/logged");
    start_writer(WRITER, NULL);
}
END_TEST

START_TEST(a_wrong_bucket_or_key_stops_the_start)
{
    assert_contains(try_to_start(WRITER, ARGUMENTS("-c", "remote=s3://no-such-bucket/x")).err,
                    "bucket does not exist");
    start(NULL);
    stop();
    ck_assert_int_eq(setenv("AWS_SECRET_ACCESS_KEY", "wrong", true), 0);
    assert_contains(try_to_start(WRITER, NULL).err, "secret key is wrong");
    pinpool_exits(3, "status", "-D", WRITER);
}
END_TEST

START_TEST(the_figures_are_shown_and_the_credentials_are_not)
{
    const char *secrets[] = {getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY")};

    start(NULL);
    put_word(data, 0, 1);
    publish(writer);
    await_that(stat_of(writer, "remote_bytes_sent") > 0);

    json_t *remote = json_object_get(outcome_json(pinpool_ok("status", "-D", WRITER, "--json")), "remote");

    ck_assert_str_eq(member_string(remote, "role"), "writer");
    ck_assert_str_eq(member_string(remote, "url"), bucket_url());
    ck_assert_int_gt(member_integer(remote, "requests"), 0);
    ck_assert_int_gt(member_integer(remote, "bytes_sent"), 0);
    ck_assert(json_is_null(json_object_get(remote, "last_error")));
    assert_contains(pinpool_ok("status", "-D", WRITER).out, "writer of s3://");
    for (int i = 0; i < 2; i++) {
        ck_assert_ptr_nonnull(secrets[i]);
        ck_assert(
            !memmem(writer->pool.segment.base, writer->pool.segment.bytes, secrets[i], strlen(secrets[i])));
        ck_assert(!strstr(pinpool_ok("settings", "-D", WRITER, "--sources").out, secrets[i]));
        program_exits(1, "grep", "-rqF", secrets[i], WRITER);
    }
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("publish");
    TCase *tests = test_case(suite, "publish");

    tcase_add_test(tests, a_commit_that_nobody_waits_for_is_published);
    tcase_add_test(tests, a_wait_publishes_at_once_and_no_other_does);
    tcase_add_test(tests, an_idle_pool_makes_no_writes);
    tcase_add_test(tests, bytes_sent_follow_what_changed);
    tcase_add_test(tests, a_clean_stop_publishes_the_rest_and_only_logged_files);
    tcase_add_test(tests, what_a_crash_left_unpublished_follows_the_next_start);
    tcase_add_test(tests, a_file_that_changed_while_it_was_not_logged_is_published_afresh);
    tcase_add_test(tests, a_directory_that_does_not_continue_the_history_is_refused);
    tcase_add_test(tests, a_directory_can_come_back_from_mistyped_prefixes);
    tcase_add_loop_test(tests, but_not_once_it_has_been_emptied, 0, 2);
    tcase_add_test(tests, a_lost_list_of_logged_files_does_not_empty_the_bucket);
    tcase_add_test(tests, a_wrong_bucket_or_key_stops_the_start);
    tcase_add_test(tests, the_figures_are_shown_and_the_credentials_are_not);
    return suite;
}

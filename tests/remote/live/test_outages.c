/* test_outages.c - a writer whose store is down, or fails. */
#include "tests/remote/live/publishing.h"

#include "tests/support/deaths.h"

#include <signal.h>
#include <unistd.h>

static struct proxy *proxy;
static pp_backend *writer;
static pp_file *data;

static void
start(void)
{
    if (!proxy)
        proxy = start_proxy();
    start_writer(WRITER, ARGUMENTS("-c", proxy_setting(proxy), "-c", "max_wal_size=8MB", "-c",
                                   "remote_interval=20ms"));
    writer = attach_to(WRITER);
    data = open_in(writer, "data", PP_CREATE | PP_LOGGED);
}

static const enum fate outages[] = {FATE_REQUEST_LOST, FATE_500, FATE_503, FATE_REPLY_LOST};

START_TEST(the_writer_commits_on_and_catches_up)
{
    start();
    publish(writer);
    proxy_doom(proxy, outages[_i]);
    put_word(data, 0, 1);
    assert_ok(pp_await(writer, PP_LATEST, 0));
    await_that(stat_of(writer, "remote_failures") >= 2 && stat_of(writer, "remote_lag_ms") > 0);
    assert_ok(pp_set(writer, "lock_timeout", "20ms"));
    assert_fails(pp_await(writer, PP_LATEST, PP_REMOTE), ETIMEDOUT, "its last error");
    assert_contains(pinpool_ok("status", "-D", WRITER).out, "last error");
    assert_contains(
        member_string(outcome_json(pinpool_ok("stats", "-D", WRITER, "--json")), "remote_last_error"),
        "s3://pinpool");
    proxy_doom(proxy, FATE_PASS);
    assert_ok(pp_set(writer, "lock_timeout", "0"));
    publish(writer);
    ck_assert_uint_eq(restored_word("data", NULL), 1);
}
END_TEST

/* More than the publisher holds in memory and the log on disk together. */
START_TEST(a_long_outage_ends_with_the_files_compared_afresh)
{
    start();
    publish(writer);
    proxy_doom(proxy, FATE_503);
    for (int round = 0; round < 16; round++)
        write_bulk(writer);
    put_word(data, 0, 1);
    program_exits(0, "bash", "-c", "(($(cat " WRITER "/pinpool.wal/*.wal | wc -c) <= 8 << 20))");
    proxy_doom(proxy, FATE_PASS);
    publish(writer);
    ck_assert(log_has(WRITER, "max_wal_size"));
    assert_ok(pp_checkpoint(writer));
    assert_bucket_is_like(WRITER);
}
END_TEST

START_TEST(a_stop_gives_up_and_the_next_start_needs_no_store)
{
    start();
    publish(writer);
    proxy_doom(proxy, FATE_503);
    put_word(data, 0, 1);
    assert_contains(pinpool_exits(1, "stop", "-D", WRITER).err, "the files are complete on disk");
    ck_assert_uint_eq(word_on_disk(WRITER "/data", 0), 1);

    start();
    ck_assert_uint_eq(stat_of(writer, "clean_start"), 1);
    put_word(data, PAGE, 2);
    proxy_doom(proxy, FATE_PASS);
    publish(writer);
    assert_ok(pp_checkpoint(writer));
    assert_bucket_is_like(WRITER);
}
END_TEST

/* A frozen publisher stands for one that has large files to compare. */
START_TEST(a_long_stop_does_not_give_up_for_a_failure_that_has_passed)
{
    start();
    publish(writer);
    proxy_doom(proxy, FATE_503);
    await_that(stat_of(writer, "remote_failures") > 0);
    proxy_doom(proxy, FATE_PASS);

    unsigned passed = proxy->met[FATE_PASS];
    pid_t publisher = worker_in(WRITER, "publisher");

    await_that(proxy->met[FATE_PASS] > passed + 1);
    process_freeze(publisher);
    put_word(data, 0, 1);

    struct running_command stop = command_start(ARGUMENTS("stop", "-D", WRITER));

    sleep(11); /* longer than a stop bears with a failing store */
    ck_assert_int_eq(kill(publisher, SIGCONT), 0);
    ck_assert_int_eq(command_finish(stop).code, 0);
    ck_assert_uint_eq(restored_word("data", NULL), 1);
}
END_TEST

/* Each try sends segments before it comes to the part that cannot be read, so the store never seems to fail.
 */
START_TEST(a_stop_gives_up_on_a_file_that_cannot_be_read)
{
    start_writer(WRITER, ARGUMENTS("-c", "segment_size=48MB"));
    writer = attach_to(WRITER);
    open_in(writer, "parts", PP_CREATE | PP_LOGGED | PP_SEGMENTED);
    pinpool_ok("stop", "-D", WRITER);
    program_exits(0, "bash", "-c", "cd " WRITER " && yes | head -c 48M >parts && mkdir -p parts.1/entry");
    start_writer(WRITER, NULL);
    assert_contains(pinpool_exits(1, "stop", "-D", WRITER).err, "parts");
}
END_TEST

START_TEST(a_writer_that_finds_the_log_damaged_sends_everything_again)
{
    struct store_request request = {STORE_PUT, .body = "damage", .length = 6, .deadline = NO_DEADLINE};
    struct store *store;

    start();
    put_word(data, 0, 1);
    pinpool_ok("stop", "-D", WRITER);

    struct bucket_head head = bucket_head_now();

    bucket_log_key(request.key, head.last_log, head.seal.term);
    assert_ok(store_open(bucket_url(), NULL, NULL, &store));
    assert_ok(store_do(store, &request));
    store_close(store);
    assert_contains(pinpool_exits(1, "restore", bucket_url(), "damaged").err, "damaged");
    start();
    publish(writer);
    assert_bucket_is_like(WRITER);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("outages");
    TCase *tests = test_case(suite, "outages");

    tcase_add_loop_test(tests, the_writer_commits_on_and_catches_up, 0, sizeof outages / sizeof *outages);
    tcase_add_test(tests, a_long_outage_ends_with_the_files_compared_afresh);
    tcase_add_test(tests, a_stop_gives_up_and_the_next_start_needs_no_store);
    tcase_add_test(tests, a_long_stop_does_not_give_up_for_a_failure_that_has_passed);
    tcase_add_test(tests, a_stop_gives_up_on_a_file_that_cannot_be_read);
    tcase_add_test(tests, a_writer_that_finds_the_log_damaged_sends_everything_again);
    return suite;
}

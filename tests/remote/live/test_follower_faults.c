/* test_follower_faults.c - a follower whose store, bucket, writer or own worker lets it down. */
#include "remote/bucket.h"
#include "storage/storage.h"
#include "tests/remote/live/pair.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCKS = 64,
    COLD = 50, /* a block that no test has read beforehand */
    MANY_BLOCKS = 3000
};

enum harm {
    FLIPPED,
    CUT,
    MISSING,
    HARMS
};

static struct proxy *proxy; /* the follower's alone */
static struct bucket bucket;

static void
open_bucket(void)
{
    assert_ok(store_open(bucket_url(), NULL, NULL, &bucket.store));
}

static void
start_behind_proxy(pp_block blocks)
{
    proxy = start_proxy();
    start_both(blocks, ARGUMENTS("-c", proxy_setting(proxy), "-c", "remote_interval=20ms"));
    open_bucket();
}

static void
assert_has_pattern(pp_block block)
{
    char page[PAGE];

    ck_assert_msg(pp_pread(followed, page, PAGE, block * PAGE) == PAGE, "%s", pp_errmsg());
    ck_assert(pattern_matches(page, PAGE, block));
}

static int
read_block(pp_block block)
{
    pp_page page;
    int status = pp_pin(followed, block, PP_SHARED, &page);

    return status < 0 ? status : pp_release(&page);
}

static void
await_error(const char *text)
{
    while (!strstr(pinpool("status", "-D", FOLLOWER).out, text))
        usleep(10000);
}

/*
 * Once a poll has been refused, no earlier one is still to be answered. No step may be waiting for a reader,
 * as there are then no polls.
 */
static void
cut_follower_off(void)
{
    proxy_doom(proxy, FATE_503);
    for (unsigned refused = proxy->met[FATE_503]; proxy->met[FATE_503] == refused;)
        test_pause();
}

/* ---- The bucket ---- */

static const struct bucket_head *
read_head(void)
{
    assert_ok(bucket_read_head(&bucket));
    return &bucket.head;
}

static int
request(struct store_request *request, const char *key)
{
    (void) snprintf(request->key, sizeof request->key, "%s", key);
    request->deadline = NO_DEADLINE;
    return store_do(bucket.store, request);
}

static void
put_object(const char *key, const void *bytes, size_t length)
{
    assert_ok(request(&(struct store_request){STORE_PUT, .body = bytes, .length = length}, key));
}

/* Harms it at that byte. Returns the object as it was. */
static struct store_request
harm_object(const char *key, size_t at, enum harm harm)
{
    struct store_request whole = {.length = BUCKET_LARGEST_BASE};

    assert_ok(request(&whole, key));
    ((char *) whole.into)[at] ^= 1;
    if (harm == MISSING)
        assert_ok(request(&(struct store_request){.verb = STORE_DELETE}, key));
    else
        put_object(key, whole.into, harm == CUT ? at : whole.bytes);
    ((char *) whole.into)[at] ^= 1;
    return whole;
}

/* From now on the writer makes several bases a second. */
static void
set_retention(const char *line)
{
    write_text(WRITER "/pinpool.conf", line);
    pinpool_ok("reload", "-D", WRITER);
}

static void
write_until_next_base(uint64_t offset)
{
    uint64_t log = read_head()->last_log;

    for (uint64_t value = 0; read_head()->first_log <= log; value++) {
        put_word(written, offset, value);
        publish(writer);
    }
}

static bool
exists(const char *key)
{
    char byte;

    return request(&(struct store_request){.into = &byte, .length = 1, .is_range = true}, key) == 0;
}

/* The segment that the file's first image begins in. The files here need only one. */
static const char *
first_segment(char key[BUCKET_KEY_BYTES])
{
    struct store_request log;
    struct bucket_records records;
    struct bucket_entry entry;

    for (uint64_t number = read_head()->first_log;; number++) {
        bucket_ask_for_log(&bucket, &bucket.head, number, &log);
        assert_ok(store_do(bucket.store, &log));
        assert_ok(bucket_decode_log(&bucket.head, number, log.into, log.bytes, &records));
        *key = '\0';
        while (bucket_next_record(&records, &entry) > 0)
            if (entry.record.kind == BUCKET_IMAGE)
                bucket_key(key, BUCKET_SEGMENT_FOLDER, entry.root->segment);
        free(log.into);
        if (*key)
            return key;
    }
}

/* ---- The store ---- */

START_TEST(without_its_store_it_serves_what_it_has_and_fails_the_rest)
{
    start_behind_proxy(BLOCKS);
    assert_has_pattern(1);
    assert_ok(pp_evict(followed));
    assert_has_pattern(2);
    cut_follower_off();
    put_word(written, 0, 1);

    uint64_t mark = publish(writer);

    assert_fails(read_block(COLD), EIO, "503");
    await_error("503");
    proxy_doom(proxy, FATE_SILENCE);
    assert_fails(read_block(COLD), EIO, "cannot read s3://");
    proxy_doom(proxy, FATE_REPLY_CUT);
    assert_fails(read_block(COLD), EIO, "cannot read s3://");
    followed = open_in(follower, "data", PP_RDONLY);
    assert_has_pattern(1);
    assert_has_pattern(2);
    ck_assert_uint_gt(stat_of(follower, "remote_lag_ms"), 0);

    proxy_doom(proxy, FATE_PASS);
    assert_ok(pp_await(follower, mark, 0));
    assert_same_as_writer(written, followed);
    ck_assert_uint_eq(stat_of(follower, "remote_writes") + stat_of(follower, "remote_deletes"), 0);
}
END_TEST

START_TEST(it_stops_while_a_read_waits_for_the_store)
{
    start_behind_proxy(BLOCKS);
    assert_has_pattern(1);
    proxy_doom(proxy, FATE_SILENCE);
    assert_ok(pp_prefetch(followed, COLD, 1));
    while (proxy->met[FATE_SILENCE] < 2)
        test_pause();
    pinpool_ok("stop", "-D", FOLLOWER);
    ck_assert_int_eq(read_block(COLD), -ESHUTDOWN);
}
END_TEST

START_TEST(a_stream_overlaps_its_requests_and_outlasts_their_faults)
{
    start_behind_proxy(MANY_BLOCKS);
    proxy->delay_ms = 20;
    for (enum fate fate = 0; fate < FATE_PASS; fate++)
        proxy->percent[fate] = fate == FATE_SILENCE ? 0 : 3;
    assert_streams_pattern(MANY_BLOCKS, PP_SHARED);
    ck_assert_uint_ge(proxy->most_delayed, 4);
}
END_TEST

/* ---- Damage ---- */

START_TEST(a_harmed_segment_gives_no_bytes_until_it_is_mended)
{
    char key[BUCKET_KEY_BYTES];

    start_behind_proxy(BLOCKS);
    assert_has_pattern(1);

    struct store_request whole = harm_object(first_segment(key), COLD * PAGE + 100, (enum harm) _i);
    pp_stream *stream;
    pp_page page;
    int status;

    assert_fails(read_block(COLD), EBADMSG, key);
    assert_ok(pp_stream_range(followed, 0, PP_END, PP_SHARED, &stream));
    for (pp_block block = 0; (status = pp_stream_next(stream, &page, NULL)) == 1; block++) {
        ck_assert(block < COLD && pattern_matches(page.data, PAGE, block));
        assert_ok(pp_release(&page));
    }
    assert_fails(status, EBADMSG, key);
    assert_ok(pp_stream_close(stream));
    put_object(key, whole.into, whole.bytes);
    assert_streams_pattern(BLOCKS, PP_SHARED);
    free(whole.into);
}
END_TEST

START_TEST(a_harmed_log_object_holds_it_until_the_next_base)
{
    char key[BUCKET_KEY_BYTES];

    start_behind_proxy(BLOCKS);
    assert_streams_pattern(BLOCKS, 0);
    cut_follower_off();
    put_word(written, 0, 1);

    uint64_t mark = publish(writer);
    const struct bucket_head *head = read_head();

    bucket_log_key(key, head->last_log, head->seal.term);
    free(harm_object(key, sizeof(struct bucket_seal), (enum harm) _i).into);
    proxy_doom(proxy, FATE_PASS);
    await_error(key);
    assert_fails(pp_await(follower, mark, PP_NOWAIT), EAGAIN, "has not reached");
    assert_streams_pattern(BLOCKS, 0);

    set_retention("remote_retention = 1s\n");
    write_until_next_base(PAGE);
    catch_up(writer, follower);
    assert_same_as_writer(written, followed);
}
END_TEST

/* Publishes a file of that size and name, as no writer would, with a HEAD that claims `logs` log objects. */
static uint64_t
forge(uint64_t bytes, const char *name, uint64_t logs)
{
    struct bucket_head head = *read_head();
    struct {
        struct bucket_seal seal;
        uint64_t records[32];
    } log = {{.history = head.seal.history, .number = head.last_log + 1, .term = head.seal.term}, {0}};
    uint64_t id = bucket_id(head.seal.term, UINT32_MAX);
    struct bucket_format format = {.page_bytes = PAGE};
    char key[BUCKET_KEY_BYTES];
    char *end = (char *) log.records;

    end = bucket_put_record(end, (struct bucket_record){BUCKET_FILE, sizeof format, id, 0}, &format);
    end = bucket_put_record(end, (struct bucket_record){BUCKET_GROW, 0, id, bytes}, NULL);
    end =
        bucket_put_record(end, (struct bucket_record){BUCKET_NAME, (uint32_t) strlen(name) + 1, id, 0}, name);
    end = bucket_put_record(end, (struct bucket_record){BUCKET_MOMENT, 0, head.time_ns, ++head.mark}, NULL);
    bucket_seal(&log.seal, (size_t) (end - (char *) &log), BUCKET_LOG_MAGIC);
    put_object(bucket_log_key(key, log.seal.number, log.seal.term), &log, (size_t) (end - (char *) &log));
    head.last_log += logs;
    bucket_seal(&head.seal, bucket_head_bytes(&head), BUCKET_HEAD_MAGIC);
    put_object(BUCKET_HEAD_KEY, &head, bucket_head_bytes(&head));
    return head.mark;
}

START_TEST(names_and_sizes_from_the_bucket_are_not_trusted)
{
    static const struct {
        uint64_t bytes;
        const char *name;
        uint64_t logs;
        const char *error;
    } forgeries[] = {
        {0, "../outside", 1, "cannot have written"},
        {UINT64_MAX, "huge", 1, "cannot have written"},
        {0, "endless", UINT64_C(1) << 60, "log takes more than"},
    };

    start_behind_proxy(BLOCKS);
    pinpool_ok("stop", "-D", WRITER);
    assert_ok(pp_await(follower, forge(LARGEST_FILE_BYTES, "vast", 1), 0));
    ck_assert_uint_eq(get_word(open_in(follower, "vast", PP_RDONLY), LARGEST_FILE_BYTES - PAGE), 0);

    uint64_t mark = forge(forgeries[_i].bytes, forgeries[_i].name, forgeries[_i].logs);

    await_error(forgeries[_i].error);
    assert_fails(pp_await(follower, mark, PP_NOWAIT), EAGAIN, "has not reached");
    assert_streams_pattern(BLOCKS, 0);
}
END_TEST

/* ---- Time ---- */

START_TEST(its_cache_stays_warm_across_bases)
{
    start_behind_proxy(BLOCKS);
    assert_streams_pattern(BLOCKS, 0);
    set_retention("remote_retention = 2s\n");

    uint64_t reads = stat_of(follower, "blocks_read");

    for (int base = 0; base < 2; base++) {
        write_until_next_base(base * PAGE);
        catch_up(writer, follower);
        assert_same_as_writer(written, followed);
    }
    ck_assert_uint_eq(stat_of(follower, "blocks_read"), reads);
    assert_ok(pp_evict(followed));
    assert_same_as_writer(written, followed);
}
END_TEST

START_TEST(a_stream_merges_its_requests_though_bases_have_scattered_the_pages)
{
    start_behind_proxy(MANY_BLOCKS);
    for (pp_block block = 0; block < MANY_BLOCKS; block += 5)
        put_word(written, block * PAGE, block);
    publish(writer);
    set_retention("remote_retention = 2s\n");
    write_until_next_base(0);
    assert_ok(pp_detach(follower));
    pinpool_ok("stop", "-D", FOLLOWER);
    start_follower(ARGUMENTS("-c", "remote_interval=1h"));
    follower = attach_to(FOLLOWER);
    followed = open_in(follower, "data", PP_RDONLY);

    uint64_t requests = stat_of(follower, "remote_reads");

    assert_same_as_writer(written, followed);
    ck_assert_uint_lt(stat_of(follower, "remote_reads") - requests, MANY_BLOCKS / 32);
}
END_TEST

START_TEST(behind_the_retention_it_fails_old_misses_and_then_leaps)
{
    char segment[BUCKET_KEY_BYTES];
    char log[BUCKET_KEY_BYTES];

    start_behind_proxy(BLOCKS);
    assert_has_pattern(1);
    assert_ok(pp_begin(follower, 0));
    cut_follower_off();
    first_segment(segment);
    bucket_log_key(log, bucket.head.last_log + 1, bucket.head.seal.term);
    for (pp_block block = 0; block < BLOCKS; block++)
        put_word(written, block * PAGE, 1);
    publish(writer);
    set_retention("remote_retention = 0\n");
    while (exists(segment) || exists(log))
        write_until_next_base(0);
    proxy_doom(proxy, FATE_PASS);

    assert_fails(read_block(COLD), EIO, "kept the follower back");
    assert_has_pattern(1);
    assert_ok(pp_commit(follower));
    catch_up(writer, follower);
    assert_same_as_writer(written, followed);
    assert_contains(program_exits(0, "cat", FOLLOWER "/pinpool.log"), "no longer reaches back");
}
END_TEST

/* ---- Deaths ---- */

START_TEST(a_new_worker_goes_on_at_the_moment_that_a_transaction_sees)
{
    start_behind_proxy(BLOCKS);
    put_word(written, COLD * PAGE, 1);
    catch_up(writer, follower);
    assert_has_pattern(1);
    assert_ok(pp_begin(follower, 0));
    put_word(written, COLD * PAGE, 2);
    publish(writer);

    while (stat_of(follower, "remote_lag_ms") == 0)
        test_pause();
    proxy_doom(proxy, FATE_503);
    ck_assert_int_eq(kill(worker_in(FOLLOWER, "follower"), SIGKILL), 0);
    assert_has_pattern(1);
    proxy_doom(proxy, FATE_PASS);
    ck_assert_uint_eq(get_word(followed, COLD * PAGE), 1);
    assert_ok(pp_commit(follower));
    catch_up(writer, follower);
    assert_same_as_writer(written, followed);
    pinpool_ok("check", "-D", FOLLOWER);
}
END_TEST

static void
join_writer(const char *dir, const char *const arguments[])
{
    pp_detach(writer);
    start_writer(dir, arguments);
    writer = attach_to(dir);
    written = open_in(writer, "data", PP_LOGGED);
}

START_TEST(it_goes_on_after_its_writer_has_stopped_or_crashed)
{
    start_behind_proxy(BLOCKS);
    assert_streams_pattern(BLOCKS, 0);
    put_word(written, 0, 1);
    assert_ok(pp_await(writer, PP_LATEST, 0));
    pinpool_ok("stop", "-D", WRITER, "-m", _i ? "immediate" : "fast");
    join_writer(WRITER, NULL);
    catch_up(writer, follower);
    assert_same_as_writer(written, followed);

    pinpool_ok("stop", "-D", WRITER);
    pattern_file(WRITER "/data", PAGE, 7, BLOCKS - 1);
    join_writer(WRITER, NULL);
    catch_up(writer, follower);
    assert_same_as_writer(written, open_in(follower, "data", PP_RDONLY));
}
END_TEST

START_TEST(it_goes_on_after_a_takeover_and_knows_the_marks_that_were_lost)
{
    uint64_t lost;

    start_behind_proxy(BLOCKS);
    assert_streams_pattern(BLOCKS, 0);
    put_word(written, 0, 1);

    uint64_t kept = publish(writer);
    uint64_t reads = stat_of(follower, "blocks_read");

    ck_assert_int_eq(kill(worker_in(WRITER, "publisher"), SIGSTOP), 0);
    put_word(written, 0, 2);
    assert_ok(pp_mark(writer, &lost));
    join_writer("heir", ARGUMENTS("--take-over"));
    assert_fails(pp_await(follower, lost, 0), ENOTRECOVERABLE, "takeover");
    assert_ok(pp_await(follower, kept, 0));
    put_word(written, PAGE, 3);
    catch_up(writer, follower);
    ck_assert_uint_eq(get_word(followed, 0), 1);
    assert_same_as_writer(written, followed);
    ck_assert_uint_eq(stat_of(follower, "blocks_read"), reads);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("follower faults");
    TCase *store = test_case(suite, "store");
    TCase *damage = test_case(suite, "damage");
    TCase *time = test_case(suite, "time");
    TCase *deaths = test_case(suite, "deaths");

    tcase_add_test(store, without_its_store_it_serves_what_it_has_and_fails_the_rest);
    tcase_add_test(store, it_stops_while_a_read_waits_for_the_store);
    tcase_add_test(store, a_stream_overlaps_its_requests_and_outlasts_their_faults);
    tcase_add_loop_test(damage, a_harmed_segment_gives_no_bytes_until_it_is_mended, 0, HARMS);
    tcase_add_loop_test(damage, a_harmed_log_object_holds_it_until_the_next_base, 0, HARMS);
    tcase_add_loop_test(damage, names_and_sizes_from_the_bucket_are_not_trusted, 0, 3);
    tcase_add_test(time, its_cache_stays_warm_across_bases);
    tcase_add_test(time, a_stream_merges_its_requests_though_bases_have_scattered_the_pages);
    tcase_add_test(time, behind_the_retention_it_fails_old_misses_and_then_leaps);
    tcase_add_test(deaths, a_new_worker_goes_on_at_the_moment_that_a_transaction_sees);
    tcase_add_loop_test(deaths, it_goes_on_after_its_writer_has_stopped_or_crashed, 0, 2);
    tcase_add_test(deaths, it_goes_on_after_a_takeover_and_knows_the_marks_that_were_lost);
    return suite;
}

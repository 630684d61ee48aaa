/* test_follower.c - what a follower shows of its writer, and when. */
#include "base/error.h"
#include "storage/page_check.h"
#include "tests/remote/live/pair.h"
#include "tests/support/events.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCKS = 64,
    MANY_BLOCKS = 3000, /* three times the pool */
    LONG_BLOCKS = 12000
};

START_TEST(the_whole_read_api_works_on_more_than_fits)
{
    pp_page page;
    pp_view view;

    start_both(MANY_BLOCKS, ARGUMENTS("-c", "remote_cache_size=2MB"));
    ck_assert_uint_eq(size_of(followed), MANY_BLOCKS * PAGE);
    ck_assert_uint_lt(stat_of(follower, "remote_bytes_received"), 20 * PAGE);
    assert_ok(pp_pin(followed, 2000, PP_EXCLUSIVE, &page));
    ck_assert(pattern_matches(page.data, PAGE, 2000));
    assert_ok(pp_release(&page));
    assert_ok(pp_peek(followed, 1000, &view));
    ck_assert(pattern_matches(view.data, PAGE, 1000) && pp_view_valid(&view));
    assert_ok(events_pin(follower, followed, 2500, PP_SHARED, &page));
    ck_assert(pattern_matches(page.data, PAGE, 2500));
    assert_ok(pp_release(&page));
    assert_ok(pp_prefetch(followed, 100, 10));
    assert_fails(pp_pin(followed, MANY_BLOCKS, 0, &page), ERANGE, "past the end");

    uint64_t requests = stat_of(follower, "remote_reads");

    assert_streams_pattern(MANY_BLOCKS, PP_SHARED);
    ck_assert_uint_lt(stat_of(follower, "remote_reads") - requests, MANY_BLOCKS / 32);
    assert_streams_pattern(MANY_BLOCKS, PP_BULK);
    assert_ok(pp_begin(follower, 0));
    assert_same_as_writer(written, followed);
    assert_ok(pp_commit(follower));
    ck_assert_int_le(strtol(program_exits(0, "du", "-sk", FOLLOWER), NULL, 10), 2048 + 64);
    pinpool_ok("check", "-D", FOLLOWER);
    pinpool_ok("stop", "-D", FOLLOWER);
}
END_TEST

/* The second time from the worker's memory or its disk, whichever has them. */
START_TEST(evicted_pages_come_back_without_the_store)
{
    pp_block blocks = _i ? 2 * MANY_BLOCKS : BLOCKS;

    start_both(blocks, ARGUMENTS("-c", "remote_interval=1min", "-c", "shared_buffers=64MB"));
    assert_streams_pattern(blocks, 0);

    uint64_t received = stat_of(follower, "remote_bytes_received");

    assert_ok(pp_evict(followed));
    ck_assert_uint_eq(stat_of(follower, "used_buffers"), 0);
    assert_streams_pattern(blocks, 0);
    ck_assert_uint_eq(stat_of(follower, "remote_bytes_received"), received);
}
END_TEST

/* With a small pool and no disk, 16MB can be read ahead. */
static void
start_with_little_room(void)
{
    start_both(LONG_BLOCKS, ARGUMENTS("-c", "remote_interval=1min", "-c", "remote_cache_size=0"));
}

static void
stream_over(pp_block first, pp_block count)
{
    pp_stream *stream;
    pp_page page;
    int status;

    assert_ok(pp_stream_range(followed, first, count, 0, &stream));
    while ((status = pp_stream_next(stream, &page, NULL)) == 1)
        pp_release(&page);
    assert_ok(status);
    assert_ok(pp_stream_close(stream));
}

START_TEST(a_stream_merges_its_requests_though_it_passes_over_cached_pages)
{
    pp_page page;

    start_with_little_room();
    for (pp_block block = 100; block < LONG_BLOCKS; block += 200)
        assert_ok(pp_pin(followed, block, 0, &page));

    uint64_t requests = stat_of(follower, "remote_reads");

    assert_streams_pattern(LONG_BLOCKS, 0);
    ck_assert_uint_lt(stat_of(follower, "remote_reads") - requests, LONG_BLOCKS / 100);
}
END_TEST

START_TEST(reads_ahead_of_a_stream_do_not_cost_it_what_was_fetched)
{
    pp_stream *stream;
    pp_page page, other;

    start_both(LONG_BLOCKS, ARGUMENTS("-c", "remote_interval=1min", "-c", "shared_buffers=32MB"));
    assert_ok(pp_stream_range(followed, 0, PP_END, 0, &stream));
    for (pp_block block = 0; block < LONG_BLOCKS; block++) {
        ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
        pp_release(&page);
        for (int i = 0; block % 2000 == 1000 && block + 2400 < LONG_BLOCKS && i < 2; i++)
            assert_ok(pp_pin(followed, block + 2300 + (pp_block) i, 0, &other));
    }
    ck_assert_uint_lt(stat_of(follower, "remote_bytes_received"), LONG_BLOCKS * PAGE * 11 / 10);
}
END_TEST

START_TEST(streams_that_were_given_up_leave_their_room_to_the_next)
{
    start_with_little_room();
    for (pp_block first = 0; first < 3 * 1500; first += 1500)
        stream_over(first, 300);
    usleep(150 * 1000); /* the least for which a run must have been silent */

    uint64_t requests = stat_of(follower, "remote_reads");

    stream_over(LONG_BLOCKS / 2, PP_END);
    ck_assert_uint_lt(stat_of(follower, "remote_reads") - requests, LONG_BLOCKS / 2 / 48);
}
END_TEST

START_TEST(changes_are_refused)
{
    pp_file *file;
    pp_page page;
    void *bytes;

    start_both(BLOCKS, NULL);
    assert_fails(pp_open(follower, "new", PP_CREATE, &file), EROFS, "follower");
    assert_fails(pp_open(follower, "new", PP_RDONLY, &file), ENOENT, "new");
    assert_fails(pp_open(follower, "../data", PP_RDONLY, &file), EXDEV, "data");
    assert_fails(pp_open(follower, "data", PP_RDONLY | PP_CHECKSUM, &file), EINVAL, "PP_CHECKSUM");
    assert_fails(pp_rename(follower, "data", "other"), EROFS, "follower");
    assert_fails(pp_unlink(follower, "data", 0), EROFS, "follower");
    file = open_in(follower, ".//data", PP_CREATE | PP_LOGGED);
    assert_fails(pp_pwrite(file, "x", 1, 0), EROFS, "follower");
    assert_fails(pp_append(file, "x", 1, NULL), EROFS, "follower");
    assert_fails(pp_extend(file, 1, NULL), EROFS, "follower");
    assert_fails(pp_truncate(file, 0), EROFS, "follower");
    assert_fails(pp_pin(file, 0, PP_ZERO, &page), EROFS, "follower");
    assert_ok(pp_pin(file, 0, PP_EXCLUSIVE, &page));
    assert_fails(pp_edit(&page, 0, 1, &bytes), EROFS, "follower");
    assert_ok(pp_sync(file));
    assert_ok(pp_checkpoint(follower));
    assert_contains(pinpool_exits(1, "backup", "-D", FOLLOWER, "copy").err, "pinpool restore");
}
END_TEST

START_TEST(a_step_patches_cached_pages_and_ends_only_their_views)
{
    pp_view changed;
    pp_view unchanged;
    pp_page pinned;

    start_both(BLOCKS, NULL);
    assert_streams_pattern(BLOCKS, 0);
    assert_ok(pp_peek(followed, 1, &changed));
    assert_ok(pp_peek(followed, 2, &unchanged));
    assert_ok(pp_pin(followed, 3, 0, &pinned));

    uint64_t reads = stat_of(follower, "blocks_read");

    put_word(written, PAGE, 111);
    put_word(written, 3 * PAGE, 333);
    catch_up(writer, follower);
    ck_assert(!pp_view_valid(&changed) && pp_view_valid(&unchanged));
    assert_ok(pp_lock(&pinned, PP_SHARED));
    ck_assert_uint_eq(*(const uint64_t *) pinned.data, 333);
    assert_same_as_writer(written, followed);
    ck_assert_uint_eq(stat_of(follower, "blocks_read"), reads);
}
END_TEST

START_TEST(sizes_follow_through_growth_and_cuts)
{
    uint64_t random = test_seed(1);

    start_both(BLOCKS, NULL);
    for (int round = 0; round < 12; round++) {
        for (int change = 0; change < 4; change++) {
            uint64_t place = test_random(&random) % (BLOCKS * PAGE);

            switch (test_random(&random) % 4) {
            case 0:
                assert_ok(pp_truncate(written, place));
                break;
            case 1:
                assert_ok(pp_extend(written, 2, NULL));
                break;
            default:
                put_word(written, place, random);
                assert_ok(pp_append(written, &random, 5, NULL));
            }
        }
        catch_up(writer, follower);
        assert_same_as_writer(written, followed);
        if (round % 3 == 0) {
            assert_ok(pp_evict(followed));
            assert_same_as_writer(written, followed);
        }
    }
    pinpool_ok("check", "-D", FOLLOWER);
}
END_TEST

START_TEST(names_follow_and_a_removed_file_goes_stale)
{
    pp_file *file;
    pp_view view;
    uint64_t value;

    start_both(BLOCKS, NULL);
    assert_ok(pp_peek(followed, 0, &view));
    assert_ok(pp_rename(writer, "data", "moved"));
    catch_up(writer, follower);
    ck_assert(pp_view_valid(&view));
    assert_fails(pp_open(follower, "data", PP_RDONLY, &file), ENOENT, "data");
    assert_same_as_writer(written, open_in(follower, "moved", PP_RDONLY));

    assert_ok(pp_close(written));
    written = write_pattern(writer, "fresh", 2);
    assert_ok(pp_rename(writer, "fresh", "moved"));
    catch_up(writer, follower);
    ck_assert(!pp_view_valid(&view));
    assert_fails(pp_pread(followed, &value, sizeof value, 0), ESTALE, "open it again");
    assert_fails(pp_size(followed, &value), ESTALE, "open it again");
    assert_same_as_writer(written, open_in(follower, "moved", PP_RDONLY));

    assert_ok(pp_close(written));
    assert_ok(pp_unlink(writer, "moved", 0));
    catch_up(writer, follower);
    assert_fails(pp_open(follower, "moved", PP_RDONLY, &file), ENOENT, "moved");
    pinpool_ok("check", "-D", FOLLOWER);
}
END_TEST

START_TEST(more_files_pass_through_than_the_table_holds)
{
    char name[] = "a";

    start_both(1, ARGUMENTS("-c", "max_files=3"));
    for (*name = 'a'; *name < 'g'; ++*name)
        put_word(open_in(writer, name, PP_CREATE | PP_LOGGED), 0, (uint64_t) *name);
    catch_up(writer, follower);
    for (*name = 'a'; *name < 'g'; ++*name) {
        pp_file *file = open_in(follower, name, PP_RDONLY);

        ck_assert_uint_eq(get_word(file, 0), (uint64_t) *name);
        assert_ok(pp_close(file));
    }
}
END_TEST

START_TEST(pages_with_checksums_keep_them)
{
    pp_page page;
    void *bytes;

    start_both(1, NULL);
    written = open_in(writer, "summed", PP_CREATE | PP_LOGGED | PP_CHECKSUM | PP_SEGMENTED);
    assert_ok(pp_extend(written, 2, NULL));
    for (uint64_t round = 1; round <= 2; round++) {
        assert_ok(pp_pin(written, 1, PP_EXCLUSIVE, &page));
        assert_ok(pp_edit(&page, 0, sizeof round, &bytes));
        memcpy(bytes, &round, sizeof round);
        assert_ok(pp_commit(writer));
        assert_ok(pp_release(&page));
        catch_up(writer, follower);
        followed = open_in(follower, "summed", PP_RDONLY | PP_CHECKSUM | PP_SEGMENTED);
        assert_ok(pp_pin(followed, 1, PP_SHARED, &page));
        ck_assert_uint_eq(*(const uint64_t *) page.data, round);
        ck_assert_ptr_null(page_check(PP_CHECKSUM, page.data, PAGE, 1));
        assert_ok(pp_release(&page));
    }
}
END_TEST

/* Either a transaction or a plain lock. */
static int
hold_and_stop(void *in_transaction)
{
    pp_backend *backend = attach_to(FOLLOWER);
    pp_file *file = open_in(backend, "data", PP_RDONLY);
    pp_page page;

    assert_ok(in_transaction ? pp_begin(backend, 0) : pp_pin(file, 0, PP_SHARED, &page));
    (void) raise(SIGSTOP);
    return 1;
}

START_TEST(a_stopped_reader_shows_as_lag_and_stalls_no_other)
{
    int status;

    start_both(BLOCKS, NULL);

    uint64_t before = get_word(followed, 0);
    uint64_t cold = get_word(written, 9 * PAGE);
    pid_t reader = child_start(hold_and_stop, _i ? &status : NULL);

    ck_assert_int_eq(waitpid(reader, &status, WUNTRACED), reader);
    assert_ok(pp_begin(writer, 0));
    put_word(written, 0, 1);
    put_word(written, 9 * PAGE, 2);
    assert_ok(pp_commit(writer));

    uint64_t mark = publish(writer);

    assert_ok(pp_set(follower, "lock_timeout", "50ms"));
    while (stat_of(follower, "remote_lag_ms") < 200)
        assert_fails(pp_await(follower, mark, 0), ETIMEDOUT, "has not reached");
    assert_fails(pp_await(follower, mark, PP_NOWAIT), EAGAIN, "PP_NOWAIT");
    assert_ok(pp_begin(follower, 0));
    ck_assert_uint_eq(get_word(followed, 0), before);
    ck_assert_uint_eq(get_word(followed, 9 * PAGE), cold);
    assert_ok(pp_commit(follower));

    child_kill(reader);
    events_repeat(follower, status, pp_await(follower, mark, PP_ASYNC));
    assert_ok(status);
    ck_assert_uint_eq(get_word(followed, 0), 1);
    ck_assert_uint_eq(get_word(followed, 9 * PAGE), 2);
    while (stat_of(follower, "remote_lag_ms") > 0)
        test_pause();
}
END_TEST

START_TEST(a_wait_that_its_own_backend_holds_up_is_a_deadlock)
{
    pp_page page;
    uint64_t shown;

    start_both(BLOCKS, NULL);
    assert_ok(pp_begin(follower, 0));
    assert_ok(pp_pin(followed, 0, PP_SHARED, &page));
    put_word(written, 0, 1);

    uint64_t mark = publish(writer);

    assert_fails(pp_await(follower, mark, 0), EDEADLK, "transaction");
    assert_ok(pp_rollback(follower));
    assert_fails(pp_await(follower, mark, 0), EDEADLK, "holds a page");
    assert_ok(pp_release(&page));
    assert_ok(pp_await(follower, mark, PP_REMOTE));
    assert_ok(pp_mark(follower, &shown));
    ck_assert_uint_ge(shown, mark);
    assert_ok(pp_interrupt(follower));
    assert_fails(pp_await(follower, shown + 1000000, 0), EINTR, "pp_interrupt");
}
END_TEST

static int
overlap_for_ever(void *begun)
{
    pp_backend *backend = attach_to(FOLLOWER);

    while (pp_begin(backend, 0) == 0) {
        word_add(begun, 1);
        usleep(30000);
        pp_rollback(backend);
    }
    return 1;
}

START_TEST(transactions_that_always_overlap_let_steps_through)
{
    AO_t *begun = shared_alloc(sizeof *begun);

    start_both(1, NULL);
    for (AO_t readers = 1; readers <= 4; readers++)
        for (child_start(overlap_for_ever, begun); word_load(begun) < readers;)
            test_pause();
    for (uint64_t round = 0; round < 3; round++) {
        put_word(written, 0, round);
        catch_up(writer, follower);
        ck_assert_uint_eq(get_word(followed, 0), round);
    }
}
END_TEST

START_TEST(long_transactions_of_new_backends_let_a_step_between_them)
{
    start_both(1, NULL);
    assert_ok(pp_begin(follower, 0));
    put_word(written, 0, 1);

    uint64_t mark = publish(writer);

    while (pp_await(follower, mark, PP_NOWAIT) == -EAGAIN) {
        pp_backend *last = follower;

        follower = attach_to(FOLLOWER);
        usleep(300000);
        assert_ok(pp_commit(last));
        assert_ok(pp_begin(follower, 0));
        assert_ok(pp_detach(last));
    }
    ck_assert_uint_eq(get_word(open_in(follower, "data", PP_RDONLY), 0), 1);
}
END_TEST

START_TEST(a_start_that_cannot_follow_names_the_cause)
{
    struct outcome outcome = try_to_start(FOLLOWER, NULL);

    ck_assert_int_eq(outcome.code, 1);
    assert_contains(outcome.err, "nothing has been published");
    assert_contains(pinpool_exits(1, "start", "-D", FOLLOWER, "-c", "follow=on").err, "remote");

    start_writer(WRITER, NULL);
    writer = attach_to(WRITER);
    write_pattern(writer, "data", 1);
    publish(writer);
    assert_contains(try_to_start(FOLLOWER, ARGUMENTS("-c", "page_size=4kB")).err, "page_size=8kB");
    pinpool_ok("stop", "-D", WRITER);
    assert_contains(try_to_start(WRITER, ARGUMENTS("-c", "follow=on")).err, "empty directory");
    ck_assert_int_eq(setenv("AWS_SECRET_ACCESS_KEY", "wrong", true), 0);
    assert_contains(try_to_start(FOLLOWER, NULL).err, "secret key");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("follower");
    TCase *reading = test_case(suite, "reading");
    TCase *steps = test_case(suite, "steps");

    tcase_add_test(reading, the_whole_read_api_works_on_more_than_fits);
    tcase_add_loop_test(reading, evicted_pages_come_back_without_the_store, 0, 2);
    tcase_add_test(reading, a_stream_merges_its_requests_though_it_passes_over_cached_pages);
    tcase_add_test(reading, reads_ahead_of_a_stream_do_not_cost_it_what_was_fetched);
    tcase_add_test(reading, streams_that_were_given_up_leave_their_room_to_the_next);
    tcase_add_test(reading, changes_are_refused);
    tcase_add_test(reading, more_files_pass_through_than_the_table_holds);
    tcase_add_test(reading, a_start_that_cannot_follow_names_the_cause);
    tcase_add_test(steps, a_step_patches_cached_pages_and_ends_only_their_views);
    tcase_add_test(steps, sizes_follow_through_growth_and_cuts);
    tcase_add_test(steps, names_follow_and_a_removed_file_goes_stale);
    tcase_add_test(steps, pages_with_checksums_keep_them);
    tcase_add_loop_test(steps, a_stopped_reader_shows_as_lag_and_stalls_no_other, 0, 2);
    tcase_add_test(steps, a_wait_that_its_own_backend_holds_up_is_a_deadlock);
    tcase_add_test(steps, transactions_that_always_overlap_let_steps_through);
    tcase_add_test(test_case(suite, "turns"), long_transactions_of_new_backends_let_a_step_between_them);
    return suite;
}

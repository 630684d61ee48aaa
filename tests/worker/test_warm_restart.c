/* test_warm_restart.c - warm_restart=on: what comes back, from lists that are good, stale and damaged. */
#include "tests/worker/warming.h"

#include "storage/warm_list.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void
assert_log_lines(const char *count)
{
    ck_assert_str_eq(program_exits(0, "grep", "-c", "warm restart", "pinpool.log"), count);
}

/* ---- What comes back ---- */

START_TEST(each_kind_of_file_comes_back_in_merged_reads)
{
    static const unsigned kinds[] = {0, PP_CHECKSUM, PP_SEGMENTED, PP_CHECKSUM | PP_SEGMENTED, PP_LOGGED};
    static const char *const paths[] = {"plain", "summed", "in/segments", "both", "logged"};
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    ck_assert_int_eq(mkdir("in", 0700), 0);
    start_and_warm(WARM(mode.method, mode.direct, "shared_buffers=512"));
    for (int i = 0; i < 5; i++)
        fill_through_pool(paths[i], kinds[i], 0);
    stop();
    start_and_warm(WARM(mode.method, mode.direct, "shared_buffers=320", "io_combine_limit=8"));
    ck_assert_uint_eq(pool_stat("blocks_warmed"), 320);
    ck_assert_uint_eq(pool_stat("reads"), 320 / 8);
    ck_assert_uint_eq(pool_stat("hits") + pool_stat("misses") + pool_stat("evictions"), 0);
    ck_assert_uint_eq(pool_stat("backends"), 1);
    ck_assert_uint_eq(pool_stat("clean_start"), 1);
    for (int i = 0; i < 5; i++)
        ck_assert_uint_eq(read_blocks(paths[i], kinds[i], 0, BLOCKS, 0), 0);
    ck_assert(pool_log_has("read 320 of 320 listed blocks"));
    stop();
}
END_TEST

/* The hot blocks lie last in the file, and twice the pool is cooler. The ranks outlast a pool that is not
 * used. */
START_TEST(a_smaller_pool_gets_the_hottest)
{
    pattern_file("data", SMALL_PAGE, 0, 200);
    start_and_warm(USUAL);
    read_blocks("data", 0, 0, 200, 0);
    for (int i = 0; i < 4; i++)
        read_blocks("data", 0, 170, 30, 0);
    stop();
    if (_i) {
        start_and_warm(USUAL);
        stop();
    }
    start_and_warm(WARM("shared_buffers=64"));
    ck_assert_uint_eq(pool_stat("used_buffers"), 64);
    ck_assert(pool_log_has("until the pool was full"));
    ck_assert_uint_eq(read_blocks("data", 0, 170, 30, 0), 0);
    stop();
}
END_TEST

START_TEST(a_checkpoint_notes_the_blocks_for_a_start_after_a_crash)
{
    start_and_warm(WARM(_i == 2 ? "checkpoint_timeout=10ms" : "checkpoint_timeout=1h"));
    fill_through_pool("logged", PP_LOGGED, 0);
    if (_i == 0)
        program_exits(0, build_path("pinpool"), "checkpoint");
    if (_i == 1)
        assert_ok(pp_checkpoint(backend));
    await_that(blocks_listed() == BLOCKS);
    fill_through_pool("logged", PP_LOGGED, 1000);
    assert_ok(pp_await(backend, PP_LATEST, 0));
    program_exits(0, build_path("pinpool"), "stop", "-m", "immediate");
    pp_detach(backend);
    start_and_warm(USUAL);
    ck_assert_uint_eq(pool_stat("clean_start"), 0);
    ck_assert_uint_eq(read_blocks("logged", PP_LOGGED, 0, BLOCKS, 1000), 0);
    stop();
}
END_TEST

START_TEST(it_costs_nothing_until_a_reload_turns_it_on)
{
    make_file("data");
    write_list({"data", 0, HOT}, {"other", 0, HOT});
    start(WARM("warm_restart=off"));
    ck_assert_uint_eq(word_load(&backend->pool.member.slots[warmer_slot()].role), ROLE_FREE);
    ck_assert_uint_eq(read_blocks("data", 0, 0, 10, 0), 10);
    program_exits(0, build_path("pinpool"), "checkpoint");
    ck_assert_uint_eq(blocks_listed(), 2UL * BLOCKS);
    program_exits(0, build_path("pinpool"), "reload", "-c", "warm_restart=on");
    slot_await_sleep(backend, warmer_slot(), WAIT_TIMER);
    program_exits(0, build_path("pinpool"), "reload", "-c", "warm_restart=off");
    await_that(word_load(&backend->pool.member.slots[warmer_slot()].role) == ROLE_FREE);
    program_exits(0, build_path("pinpool"), "reload", "-c", "warm_restart=on");
    ck_assert_uint_eq(pool_stat("workers_restarted") + pool_stat("blocks_warmed"), 0);
    stop();
    ck_assert_uint_eq(blocks_listed(), 10);
}
END_TEST

START_TEST(it_takes_no_backends_place_and_keeps_no_idle_pool)
{
    make_file("data");
    write_list({"data", 0, HOT});

    pid_t launcher = pool_start(WARM("max_backends=1", "idle_timeout=1ms"));

    backend = pool_attach();
    pool_await_stat("blocks_warmed", BLOCKS);
    assert_ok(pp_detach(backend));
    child_join(launcher);
    ck_assert_uint_eq(blocks_listed(), BLOCKS);
}
END_TEST

/* ---- Lists that are stale or damaged ---- */

START_TEST(the_sample_of_version_1_is_read)
{
    program_exits(0, "cp", source_path("tests/fuzz/seeds/warm_list/v1"), WARM_LIST_NAME);
    make_file("data");
    start_and_warm(USUAL);
    ck_assert_uint_eq(pool_stat("blocks_warmed"), 13);
    ck_assert_uint_eq(read_blocks("data", 0, 2, 12, 0) + read_blocks("data", 0, 40, 1, 0), 0);
    stop();
}
END_TEST

START_TEST(a_damaged_list_costs_one_line_and_is_replaced)
{
    static const struct {
        const char *command, *cause;
    } damages[] = {
        {": >pinpool.warm", "does not begin"},
        {"truncate -s -8 pinpool.warm", "checksum"},
        {"printf x | dd of=pinpool.warm bs=1 seek=25 conv=notrunc", "checksum"},
        {"printf '\\2' | dd of=pinpool.warm bs=1 seek=8 conv=notrunc", "has version 2"},
        {"truncate -s 2G pinpool.warm", "at most 1GB"},
        {"rm pinpool.warm && mkfifo pinpool.warm", "regular file"},
        {"ln -sf data pinpool.warm && ln -s data pinpool.warm.new", "cannot open"},
    };

    make_file("data");
    write_list({"data", 0, HOT});
    program_exits(0, "sh", "-c", damages[_i].command);
    start_and_warm(USUAL);
    ck_assert_uint_eq(read_blocks("data", 0, 0, 10, 0), 10);
    stop();
    ck_assert(pool_log_has("%s", damages[_i].cause));
    assert_log_lines("1\n");
    ck_assert_uint_eq(blocks_listed(), 10);
    make_file("same");
    program_exits(0, "cmp", "data", "same");
}
END_TEST

START_TEST(another_page_size_starts_cold)
{
    make_file("data");
    write_list({"data", 0, HOT});
    start_and_warm(WARM("page_size=8kB"));
    ck_assert_uint_eq(pool_stat("used_buffers"), 0);
    ck_assert(pool_log_has("another page_size"));
    stop();
}
END_TEST

START_TEST(a_stale_list_costs_one_line_and_brings_todays_bytes)
{
    pattern_file("replaced", SMALL_PAGE, 500, BLOCKS);
    pattern_file("shorter", SMALL_PAGE, 0, 5);
    make_file("unsummed");
    make_file("unsegmented");
    ck_assert_int_eq(mkfifo("fifo", 0600) + mkdir("directory", 0700) + symlink("..", "up"), 0);
    write_list({"gone", 0, HOT}, {"../outside", 0, HOT}, {"up/outside", 0, HOT}, {"fifo", 0, HOT},
               {"directory", 0, HOT}, {"unsummed", PP_CHECKSUM, HOT}, {"unsegmented", PP_SEGMENTED, HOT},
               {"shorter", 0, HOT}, {"replaced", 0, HOT});
    start_and_warm(USUAL);
    ck_assert_uint_eq(pool_stat("blocks_warmed"), 5 + BLOCKS);
    assert_log_lines("1\n");
    ck_assert(pool_log_has("left out: cannot open gone"));
    ck_assert_uint_eq(read_blocks("replaced", 0, 0, BLOCKS, 500) + read_blocks("shorter", 0, 0, 5, 0), 0);
    ck_assert_uint_eq(read_blocks("unsummed", 0, 0, BLOCKS, 0), BLOCKS);
    stop();
}
END_TEST

START_TEST(a_change_from_outside_after_the_reading_is_noticed)
{
    make_file("data");
    write_list({"data", 0, HOT});
    start_and_warm(USUAL);
    pattern_file(_i ? "new" : "data", SMALL_PAGE, 500, BLOCKS);
    ck_assert(!_i || rename("new", "data") == 0);
    ck_assert_uint_eq(read_blocks("data", PP_RDONLY, 0, BLOCKS, 500), BLOCKS);
    stop();
}
END_TEST

START_TEST(the_lists_formats_bind_no_program)
{
    static const char *const paths[] = {"opened", "renamed", "unlinked", "replaced", "whole"};

    for (int i = 0; i < 5; i++)
        pattern_file(paths[i], SMALL_PAGE, 0, 16);
    pattern_file("whole.1", SMALL_PAGE, 16, 16);
    make_file("plain");
    write_list({"opened", PP_SEGMENTED, HOT}, {"renamed", PP_SEGMENTED, HOT}, {"unlinked", PP_SEGMENTED, HOT},
               {"replaced", PP_SEGMENTED, HOT}, {"whole.1", 0, HOT}, {"plain", 0, HOT});
    start_and_warm(USUAL);
    ck_assert_uint_eq(pool_stat("blocks_warmed"), 5 * 16 + BLOCKS);
    read_blocks("opened", 0, 0, 16, 0);
    read_blocks("whole", PP_SEGMENTED, 0, 32, 0);
    assert_ok(pp_rename(backend, "renamed", "replaced"));
    assert_ok(pp_unlink(backend, "unlinked", 0));
    assert_ok(pp_close(open_file("plain", 0)));

    pp_page page;

    assert_fails(pp_pin(open_file("plain", PP_CHECKSUM), 1, 0, &page), EBADMSG, "plain");
    stop();
}
END_TEST

START_TEST(a_list_that_cannot_be_written_leaves_the_last_one)
{
    static const enum primitive steps[] = {ON_WRITE, ON_SYNC, ON_RENAME};

    make_file("data");
    write_list({"data", 0, HOT}, {"gone", 0, HOT});
    start_and_warm(USUAL);
    intercept_fail_all(steps[_i], ENOSPC);
    stop();
    intercept_fail_none();
    ck_assert(pool_log_has("cannot write pinpool.warm: No space"));
    ck_assert_uint_eq(blocks_listed(), 2UL * BLOCKS);
    ck_assert_int_ne(access(WARM_DRAFT_NAME, F_OK), 0);
    start(USUAL);
    ck_assert_uint_eq(pool_stat("clean_start"), 1);
    stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("warm_restart");
    TCase *tcase = test_case(suite, "warm_restart");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, each_kind_of_file_comes_back_in_merged_reads, 0, IO_MODES);
    tcase_add_loop_test(tcase, a_smaller_pool_gets_the_hottest, 0, 2);
    tcase_add_loop_test(tcase, a_checkpoint_notes_the_blocks_for_a_start_after_a_crash, 0, 3);
    tcase_add_test(tcase, it_costs_nothing_until_a_reload_turns_it_on);
    tcase_add_test(tcase, it_takes_no_backends_place_and_keeps_no_idle_pool);
    tcase_add_test(tcase, the_sample_of_version_1_is_read);
    tcase_add_loop_test(tcase, a_damaged_list_costs_one_line_and_is_replaced, 0, 7);
    tcase_add_test(tcase, another_page_size_starts_cold);
    tcase_add_test(tcase, a_stale_list_costs_one_line_and_brings_todays_bytes);
    tcase_add_loop_test(tcase, a_change_from_outside_after_the_reading_is_noticed, 0, 2);
    tcase_add_test(tcase, the_lists_formats_bind_no_program);
    tcase_add_loop_test(tcase, a_list_that_cannot_be_written_leaves_the_last_one, 0, 3);
    return suite;
}

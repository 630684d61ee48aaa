/* test_warm_races.c - nobody is the worse for a warm restart that is still going on. */
#include "tests/worker/warming.h"

#include "bufmgr/preload.h"

#include <stdio.h>

/* ---- The warmer hangs in the first read of "sick", and has yet to come to "data" ---- */

static void
start_with_a_hung_read(const char *setting)
{
    make_file("sick");
    make_file("data");
    write_list({"sick", 0, HOT}, {"data", 0, HOT});
    intercept_hang_sick(ON_READ);
    start(WARM("io_combine_limit=8", "effective_io_concurrency=1", setting));
    await_that(intercept_hanging() == 1);
    ck_assert_uint_eq(pool_stat("warming"), 1);
}

static void
finish_warming(void)
{
    intercept_cure();
    pool_await_stat("warming", 0);
}

START_TEST(it_evicts_nothing_that_a_backend_brought_in)
{
    pattern_file("own", SMALL_PAGE, 0, 40);
    start_with_a_hung_read("shared_buffers=64");
    read_blocks("own", 0, 0, 40, 0);
    finish_warming();
    ck_assert_uint_eq(pool_stat("blocks_warmed"), 64 - 40);
    ck_assert_uint_eq(pool_stat("evictions"), 0);
    ck_assert_uint_eq(read_blocks("own", 0, 0, 40, 0), 0);
    stop();
}
END_TEST

START_TEST(it_leaves_changed_pages_as_they_are)
{
    start_with_a_hung_read("shared_buffers=256");
    fill_through_pool("data", 0, 1000);
    finish_warming();
    ck_assert_uint_eq(read_blocks("data", 0, 0, BLOCKS, 1000), 0);
    stop();
}
END_TEST

START_TEST(it_leaves_a_file_that_was_evicted_to_be_changed_from_outside)
{
    start_with_a_hung_read("shared_buffers=256");

    pp_file *file = open_file("data", 0);

    assert_ok(pp_evict(file));
    finish_warming();
    pattern_file("data", SMALL_PAGE, 500, BLOCKS);
    ck_assert_uint_eq(read_blocks("data", 0, 0, BLOCKS, 500), BLOCKS);
    stop();
}
END_TEST

START_TEST(it_takes_no_entry_of_the_file_table_from_a_program)
{
    make_file("own");
    start_with_a_hung_read("max_files=2");
    read_blocks("own", 0, 0, BLOCKS, 0);
    finish_warming();
    ck_assert(pool_log_has("data: the file table is full"));
    read_blocks("data", 0, 0, BLOCKS, 0);
    ck_assert_uint_eq(read_blocks("own", 0, 0, BLOCKS, 0), 0);
    stop();
}
END_TEST

static int
take_the_file_away(void *how)
{
    backend = pool_attach();
    if (*(int *) how == 0)
        assert_ok(pp_truncate(open_file("sick", 0), 0));
    else if (*(int *) how == 1)
        assert_ok(pp_unlink(backend, "sick", 0));
    else if (*(int *) how == 2)
        assert_ok(pp_rename(backend, "data", "sick"));
    else
        open_file("sick", PP_CHECKSUM);
    return pp_detach(backend);
}

/* Such a call waits for the read in progress, as for any other. It is not refused, and no more reads follow.
 */
START_TEST(the_file_in_hand_can_be_taken_away)
{
    start_with_a_hung_read("shared_buffers=256");

    pid_t child = child_start(take_the_file_away, &_i);

    await_that(call_holding(&backend->pool.aio, 0, HOLD_PINS));
    finish_warming();
    child_join(child);
    pattern_file("next", SMALL_PAGE, 500, BLOCKS);
    ck_assert_uint_eq(read_blocks("next", 0, 0, BLOCKS, 500), BLOCKS);
    stop();
}
END_TEST

START_TEST(a_stop_ends_the_reading_and_keeps_the_whole_list)
{
    start_with_a_hung_read("shared_buffers=256");

    struct running_command stopping =
        program_start((const char *const[]){build_path("pinpool"), "stop", NULL}, true);

    await_that(!member_pool_open(&backend->pool.member));
    intercept_cure();
    ck_assert_int_eq(command_finish(stopping).code, 0);
    ck_assert_uint_le(member_total(&backend->pool.member, COUNT_BLOCKS_READ), 8);
    ck_assert_uint_eq(blocks_listed(), 2UL * BLOCKS);
    pp_detach(backend);
}
END_TEST

START_TEST(a_killed_warmer_is_replaced_but_not_for_ever)
{
    start_with_a_hung_read("shared_buffers=256");
    for (int kills = 0; kills < (_i ? 3 : 1); kills++) {
        await_that(word_load(&backend->pool.bufmgr.warmth->attempts) > (AO_t) kills);
        worker_replace(backend, warmer_slot());
    }
    finish_warming();
    ck_assert_int_eq(pool_log_has("given up"), _i);
    ck_assert(_i || read_blocks("data", 0, 0, BLOCKS, 0) == 0);
    read_blocks("sick", 0, 0, BLOCKS, 0);
    ck_assert_uint_eq(pool_stat("backends_reclaimed"), 0);
    stop();
    ck_assert_uint_ge(blocks_listed(), BLOCKS);
}
END_TEST

/* ---- At any moment ---- */

enum {
    FILES = 12
};

static void
replace_file(const char *path, pp_block shift, uint64_t how)
{
    if (how % 3 == 0) {
        pp_file *file = open_file(path, 0);

        assert_ok(pp_truncate(file, 0));
        assert_ok(pp_close(file));
    } else if (how % 3 == 1) {
        assert_ok(pp_unlink(backend, path, 0));
    }
    fill_through_pool(how % 3 == 2 ? "draft" : path, 0, shift);
    if (how % 3 == 2)
        assert_ok(pp_rename(backend, "draft", path));
}

/* The warmer is held in its first open, so that it and the program set off together. */
START_TEST(programs_and_kills_meet_no_refusal_and_no_wrong_byte)
{
    uint64_t seed = test_seed(1) + (uint64_t) _i;
    char paths[FILES][16];
    struct listed files[FILES + 2] = {{"sick", 0, HOT}};
    pp_block shifts[FILES] = {0};
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    make_file("sick");
    for (int i = 0; i < FILES; i++) {
        (void) snprintf(paths[i], sizeof paths[i], "f%d", i);
        files[i + 1] = (struct listed){paths[i], 0, HOT};
        make_file(paths[i]);
    }
    for (int round = 0; round < (deaths_are_exhaustive() ? 200 : 1); round++) {
        write_list_of(files);
        intercept_hang_sick(ON_OPEN);
        start(WARM(mode.method, mode.direct, "shared_buffers=768", "io_combine_limit=2", "max_files=8"));
        await_that(intercept_hanging() > 0);
        intercept_cure();
        for (int step = 0, kills = 0; step < 2 * FILES; step++) {
            uint64_t dice = test_random(&seed);
            int i = step / 2;

            if (dice % 2)
                replace_file(paths[i], shifts[i] += 100, dice / 2);
            else if (dice % 8 == 0 && kills++ < 2)
                worker_replace(backend, warmer_slot());
            read_blocks(paths[i], 0, dice / 8 % BLOCKS, 1, shifts[i]);
        }
        pool_await_stat("warming", 0);
        for (int i = 0; i < FILES; i++)
            read_blocks(paths[i], 0, 0, BLOCKS, shifts[i]);
        stop();
    }
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("warm_races");
    TCase *tcase = test_case(suite, "warm_races");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_test(tcase, it_evicts_nothing_that_a_backend_brought_in);
    tcase_add_test(tcase, it_leaves_changed_pages_as_they_are);
    tcase_add_test(tcase, it_leaves_a_file_that_was_evicted_to_be_changed_from_outside);
    tcase_add_test(tcase, it_takes_no_entry_of_the_file_table_from_a_program);
    tcase_add_loop_test(tcase, the_file_in_hand_can_be_taken_away, 0, 4);
    tcase_add_test(tcase, a_stop_ends_the_reading_and_keeps_the_whole_list);
    tcase_add_loop_test(tcase, a_killed_warmer_is_replaced_but_not_for_ever, 0, 2);
    tcase_add_loop_test(tcase, programs_and_kills_meet_no_refusal_and_no_wrong_byte, 0, IO_MODES);
    return suite;
}

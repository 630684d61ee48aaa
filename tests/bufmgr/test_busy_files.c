/* test_busy_files.c - what pp_truncate and pp_evict wait for, and what makes them give -EBUSY. */
#include "tests/support/puppet.h"

#include <string.h>

enum {
    KEPT_BLOCKS = 4,
    LOST_BLOCK = 6
};

/* Each test runs once with each. */
static const struct move drops[] = {{MOVE_TRUNCATE, KEPT_BLOCKS, 0}, {MOVE_EVICT, 0, 0}};

static struct puppet *
new_stopped_copier(enum move_kind kind, pp_block block)
{
    struct puppet *puppet = puppet_new();

    puppet_start(puppet, (struct move){kind, block, MOVE_STOPPING});
    await_that(process_state(puppet->pid) == 'T');
    return puppet;
}

/* Returns once a worker has twice run out of patience, and told it to come back. */
static struct puppet *
new_waiting_dropper(struct move drop)
{
    struct puppet *puppet = puppet_new();
    const uint64_t *pause_ms = &call_of(&stage->pool.aio, puppet->slot)->memo[0];

    puppet_start(puppet, drop);
    await_that(!puppet_is_busy(puppet) || AO_load((const AO_t *) pause_ms) > 1);
    ck_assert_msg(puppet_is_busy(puppet), "it did not wait, and gave %d: %s", puppet->result,
                  puppet->message);
    return puppet;
}

static void
assert_busy(struct puppet *dropper, struct move drop, const char *why)
{
    puppet_start(dropper, drop);
    ck_assert_int_eq(puppet_result(dropper), -EBUSY);
    ck_assert_msg(strstr(dropper->message, why), "%s", dropper->message);
}

static uint64_t
blocks_in_file(void)
{
    uint64_t bytes;

    assert_ok(pp_size(stage_file, &bytes));
    return bytes / SMALL_PAGE;
}

START_TEST(a_slow_copy_is_waited_for_and_others_go_on_meanwhile)
{
    struct puppet *copier = new_stopped_copier(_i / 2 ? MOVE_WRITE : MOVE_READ, LOST_BLOCK);
    struct puppet *dropper = new_waiting_dropper(drops[_i % 2]);

    ck_assert_uint_eq(word_in_pool(stage_file, LOST_BLOCK + 1), 0);
    kill(copier->pid, SIGCONT);
    ck_assert_int_eq(puppet_result(copier), 0);
    ck_assert_int_eq(puppet_result(dropper), 0);
    ck_assert_uint_eq(blocks_in_file(), _i % 2 ? PUPPET_BLOCKS : KEPT_BLOCKS);
}
END_TEST

START_TEST(calls_that_wait_behind_a_slow_copy_are_waited_for_too)
{
    struct puppet *waiters[] = {puppet_new(), puppet_new(), puppet_new()};
    struct puppet *writer = new_stopped_copier(MOVE_WRITE, LOST_BLOCK);

    puppet_block(waiters[0], MOVE(PEEK, LOST_BLOCK));
    puppet_block(waiters[1], MOVE(READ, LOST_BLOCK));
    puppet_block(waiters[2], MOVE(WRITE, LOST_BLOCK));

    struct puppet *dropper = new_waiting_dropper(drops[_i]);

    puppet_kill(writer);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(puppet_result(waiters[i]), 0);
    ck_assert_int_eq(puppet_result(dropper), 0);
}
END_TEST

START_TEST(a_real_pin_is_busy_though_a_copy_passes_through_its_page)
{
    struct puppet *copier = new_stopped_copier(MOVE_READ, LOST_BLOCK);
    struct puppet *pinner = puppet_new();

    puppet_do(pinner, MOVE(PIN, LOST_BLOCK));
    assert_busy(puppet_new(), drops[_i], "block 6: the page is pinned");
    assert_busy(pinner, drops[_i], "block 6: the page is pinned");
    ck_assert_uint_eq(blocks_in_file(), PUPPET_BLOCKS);
    puppet_kill(copier);
}
END_TEST

START_TEST(a_real_pin_is_busy_once_its_holder_s_copy_is_over)
{
    struct puppet *pinner = puppet_new();

    puppet_do(pinner, MOVE(PIN, LOST_BLOCK));
    puppet_start(pinner, MOVE(READ, 0, MOVE_STOPPING));
    await_that(process_state(pinner->pid) == 'T');

    struct puppet *dropper = new_waiting_dropper(drops[_i]);

    kill(pinner->pid, SIGCONT);
    ck_assert_int_eq(puppet_result(dropper), -EBUSY);
    ck_assert_int_eq(puppet_result(pinner), 0);
}
END_TEST

static int
pin_and_keep_reading(pp_backend *backend, pp_file *file)
{
    pp_page page;
    uint64_t word;
    int status = pp_pin(file, LOST_BLOCK, 0, &page);

    (void) backend;
    while (status == 0 && pp_pread(file, &word, sizeof word, 0) == sizeof word)
        continue;
    return -1;
}

START_TEST(a_real_pin_is_busy_though_its_holder_never_stops_reading)
{
    struct actor reader = actor_start(pin_and_keep_reading);

    await_that(backend_figure(stage, "hits") > 0);
    assert_busy(puppet_new(), drops[_i], "the page is pinned");
    ck_assert(!actor_is_done(&reader));
    child_kill(reader.pid);
    pool_await_stat("backends", 2);
}
END_TEST

/* The locked page comes after the pinned one in an evict's walk, and is not in a truncate's. */
START_TEST(a_pin_whose_holder_waits_in_a_copy_for_the_caller_is_busy)
{
    struct puppet *dropper = puppet_new();
    struct puppet *pinner = puppet_new();
    pp_block locked = _i ? LOST_BLOCK + 1 : 0;

    puppet_do(pinner, MOVE(PIN, LOST_BLOCK));
    puppet_do(dropper, MOVE(PIN, locked, PP_EXCLUSIVE));
    puppet_block(pinner, MOVE(READ, locked));
    assert_busy(dropper, drops[_i], "block 6: the page is pinned");
    puppet_do(dropper, MOVE(LET_GO));
    ck_assert_int_eq(puppet_result(pinner), 0);
}
END_TEST

START_TEST(a_write_that_waits_for_a_transaction_that_waits_for_the_caller_is_not_waited_for)
{
    struct puppet *dropper = puppet_new();
    struct puppet *keeper = puppet_new();
    struct puppet *writer = puppet_new();

    puppet_do(dropper, MOVE(PIN, 0, PP_EXCLUSIVE | MOVE_ELSEWHERE));
    puppet_do(keeper, MOVE(BEGIN));
    puppet_do(keeper, MOVE(SIZE));
    puppet_block(keeper, MOVE(READ, 0, MOVE_ELSEWHERE));
    puppet_block(writer, MOVE(WRITE, PUPPET_BLOCKS));
    assert_busy(dropper, drops[_i], "a transaction keeps it");
    puppet_do(dropper, MOVE(LET_GO));
    ck_assert_int_eq(puppet_result(keeper), 0);
    puppet_do(keeper, MOVE(COMMIT));
    ck_assert_int_eq(puppet_result(writer), 0);
}
END_TEST

START_TEST(what_a_transaction_has_read_is_busy_until_it_ends)
{
    struct puppet *dropper = puppet_new();
    struct puppet *reader = puppet_new();

    puppet_do(reader, MOVE(BEGIN));
    puppet_do(reader, MOVE(READ, LOST_BLOCK));
    assert_busy(dropper, drops[_i], "the page is pinned");
    puppet_do(reader, MOVE(COMMIT));
    puppet_do(dropper, drops[_i]);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("busy files");
    TCase *tcase = test_case(suite, "truncate and evict");

    tcase_add_checked_fixture(tcase, stage_set_up, stage_tear_down);
    tcase_add_loop_test(tcase, a_slow_copy_is_waited_for_and_others_go_on_meanwhile, 0, 4);
    tcase_add_loop_test(tcase, calls_that_wait_behind_a_slow_copy_are_waited_for_too, 0, 2);
    tcase_add_loop_test(tcase, a_real_pin_is_busy_though_a_copy_passes_through_its_page, 0, 2);
    tcase_add_loop_test(tcase, a_real_pin_is_busy_once_its_holder_s_copy_is_over, 0, 2);
    tcase_add_loop_test(tcase, a_real_pin_is_busy_though_its_holder_never_stops_reading, 0, 2);
    tcase_add_loop_test(tcase, a_pin_whose_holder_waits_in_a_copy_for_the_caller_is_busy, 0, 2);
    tcase_add_loop_test(
        tcase, a_write_that_waits_for_a_transaction_that_waits_for_the_caller_is_not_waited_for, 0, 2);
    tcase_add_loop_test(tcase, what_a_transaction_has_read_is_busy_until_it_ends, 0, 2);
    return suite;
}

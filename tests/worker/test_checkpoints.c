/* test_checkpoints.c - the background writer and the checkpointer. */
#include "tests/support/deaths.h"
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "proc/backend.h"
#include "proc/control.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    PACED_PAGES = 1024
};

/* The checkpointer's rests while some, but not all, of PACED_PAGES are written. */
static struct rests {
    _Atomic unsigned count;
    _Atomic bool endless;
} * rests;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
struct waiter __real_wait_begin(const struct member *member, wait_key key, uint64_t deadline);
struct waiter __wrap_wait_begin(const struct member *member, wait_key key, uint64_t deadline);

struct waiter
__wrap_wait_begin(const struct member *member, wait_key key, uint64_t deadline)
{
    bool is_rest =
        wait_key_kind(key) == WAIT_TIMER && member_total(member, COUNT_BLOCKS_WRITTEN) % PACED_PAGES != 0;

    rests->count += is_rest;
    return __real_wait_begin(member, key, is_rest && rests->endless ? NO_DEADLINE : deadline);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
start_intercepting(void)
{
    rests = shared_alloc(sizeof *rests);
    intercept_start();
    intercept_replace_syncs(NULL);
}

static void
await_sleep(const pp_backend *backend, uint32_t slot)
{
    for (enum wait_kind kind = WAIT_NOTHING; kind != WAIT_WORK && kind != WAIT_TIMER; test_pause())
        kind = slot_wait(backend, slot);
}

START_TEST(the_background_writer_cleans_ahead_of_the_hand_and_no_further)
{
    pp_backend *backend = small_pool_start(SETTINGS("shared_buffers=1024"));
    const struct bufmgr *bufmgr = &backend->pool.bufmgr;
    pp_file *file = must_open(backend, "f", PP_CREATE);
    pp_file *other = must_make(backend, "g", "g4096");

    must_write(file, 0, 1024 * PAGE, 'x');
    ck_assert_uint_eq(pool_stat("writes"), 0);
    assert_in_pool(other, "g4096");
    while (word_load(&bufmgr->clock->writer_wanted))
        test_pause();

    uint64_t hand = word_load(&bufmgr->clock->hand);

    for (uint64_t tick = hands_look_ahead(bufmgr, hand, 16); tick < hands_look_ahead(bufmgr, hand, 64);
         tick++)
        ck_assert(hands_is_protected(bufmgr, tick % 1024) ||
                  !(word_load(&bufmgr_descriptor(bufmgr, tick % 1024)->state) & BUFFER_DIRTY));
    ck_assert_uint_ge(pool_stat("dirty_buffers"), 512);
    ck_assert_uint_eq(intercept_count(ON_SYNC), 0);
    assert_in_pool(file, "x4194304");
    small_pool_end(backend);
}
END_TEST

START_TEST(a_checkpoint_writes_and_syncs_every_file_open_or_not)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *open = must_open(backend, "open", PP_CREATE);
    pp_file *closed = must_open(backend, "closed", PP_CREATE);

    must_write(open, 0, 5000, 'x');
    must_write(closed, 0, 10, 'y');
    assert_ok(pp_close(closed));
    assert_on_disk("closed", "");
    for (int round = 0; round < 2; round++) {
        assert_ok(_i ? control_checkpoint(test_dir()) : pp_checkpoint(backend));
        assert_on_disk("open", "x5000");
        assert_on_disk("closed", "y10");
        ck_assert_uint_eq(intercept_count(ON_WRITE), 2);
        ck_assert_uint_eq(intercept_count(ON_SYNC), 2);
    }
    small_pool_end(backend);
}
END_TEST

/* Keeps the timer from going off before every page is dirty. */
static pp_backend *
start_with_dirty_pages(const char *timeout)
{
    pp_backend *backend = small_pool_start(SETTINGS("shared_buffers=2048", timeout));
    uint32_t checkpointer = member_checkpointer_slot(&backend->pool.member);

    await_sleep(backend, checkpointer);
    process_freeze(slot_pid(backend, checkpointer));
    must_write(must_open(backend, "f", PP_CREATE), 0, PACED_PAGES * PAGE, 'x');
    ck_assert_int_eq(kill(slot_pid(backend, checkpointer), SIGCONT), 0);
    return backend;
}

START_TEST(timed_checkpoints_come_unasked_and_rest_between_their_writes)
{
    pp_backend *backend = start_with_dirty_pages("checkpoint_timeout=50ms");

    pool_await_stat("checkpoints", 1);
    assert_on_disk("f", "x4194304");
    ck_assert_uint_eq(intercept_count(ON_SYNC), 1);
    ck_assert_uint_ge(rests->count, 3);

    must_write(must_open(backend, "f", 0), 0, 1, 'y');
    while (strcmp(runs_on_disk("f"), "y1 x4194303") != 0 || intercept_count(ON_SYNC) < 2)
        test_pause();
    small_pool_end(backend);
}
END_TEST

START_TEST(a_checkpoint_that_is_asked_for_does_not_rest)
{
    pp_backend *backend = start_with_dirty_pages("checkpoint_timeout=60min");

    assert_ok(_i ? control_checkpoint(test_dir()) : pp_checkpoint(backend));
    assert_on_disk("f", "x4194304");
    ck_assert_uint_eq(rests->count, 0);
    small_pool_end(backend);
}
END_TEST

START_TEST(a_resting_checkpoint_holds_up_no_request_sync_or_stop)
{
    rests->endless = true;

    pp_backend *backend = start_with_dirty_pages("checkpoint_timeout=10ms");

    while (rests->count == 0)
        test_pause();
    if (_i < 2) {
        assert_ok(_i ? control_checkpoint(test_dir()) : pp_sync(must_open(backend, "f", 0)));
        assert_on_disk("f", "x4194304");
    }
    small_pool_end(backend);
    assert_on_disk("f", "x4194304");
}
END_TEST

START_TEST(a_resting_checkpoint_writes_nothing_of_a_file_that_is_cut_or_replaced_meanwhile)
{
    rests->endless = true;

    pp_backend *backend = start_with_dirty_pages("checkpoint_timeout=10ms");

    while (rests->count == 0)
        test_pause();
    assert_ok(pp_detach(backend));
    backend = pool_attach();
    if (_i)
        assert_ok(pp_unlink(backend, "f", 0));

    pp_file *file = must_open(backend, "f", PP_CREATE);

    assert_ok(pp_truncate(file, 0));
    must_write(file, 1000 * PAGE, 1, 'y');
    assert_ok(control_checkpoint(test_dir()));
    assert_on_disk("f", "_4096000 y1");
    small_pool_end(backend);
}
END_TEST

static uint64_t
processor_ns(const pp_backend *backend)
{
    const struct member *member = &backend->pool.member;
    uint64_t total = 0;

    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++) {
        pid_t pid = slot_pid(backend, slot);
        struct timespec used;
        clockid_t clock;

        if (pid == 0) /* the slot is empty, and the clock of pid 0 is the caller's */
            continue;
        ck_assert_int_eq(clock_getcpuclockid(pid, &clock), 0);
        ck_assert_int_eq(clock_gettime(clock, &used), 0);
        total += (uint64_t) used.tv_sec * NS_PER_S + (uint64_t) used.tv_nsec;
    }
    return total;
}

/* It counts processor time, which a busy machine does not add to. One spinning worker would use it all. */
START_TEST(an_idle_pool_sleeps_and_its_timed_checkpoints_do_nothing)
{
    const uint64_t idle_ns = 300 * NS_PER_MS;
    pp_backend *backend = small_pool_start(SETTINGS("shared_buffers=256", "checkpoint_timeout=100ms"));
    const struct member *member = &backend->pool.member;

    must_write(must_open(backend, "f", PP_CREATE), 0, 1000 * PAGE, 'x');
    assert_ok(control_checkpoint(test_dir()));
    for (uint32_t slot = member->max_backends; slot < member_launcher_slot(member); slot++)
        await_sleep(backend, slot);

    uint64_t used = processor_ns(backend);
    uint64_t calls = intercept_count(ON_WRITE) + intercept_count(ON_SYNC) + intercept_count(ON_OPEN);

    clock_sleep(idle_ns);
    ck_assert_uint_lt(processor_ns(backend) - used, idle_ns / 10);
    ck_assert_uint_eq(intercept_count(ON_WRITE) + intercept_count(ON_SYNC) + intercept_count(ON_OPEN), calls);
    small_pool_end(backend);
}
END_TEST

START_TEST(a_timed_checkpoint_that_fails_is_tried_again)
{
    pp_backend *backend = small_pool_start(SETTINGS("checkpoint_timeout=10ms"));

    intercept_fail_all(ON_WRITE, EIO);
    must_write(must_make(backend, "f", "a10"), 0, 5, 'x');
    while (intercept_failures() < 2)
        test_pause();
    ck_assert_uint_eq(pool_stat("checkpoints"), 0);
    intercept_fail_none();
    pool_await_stat("checkpoints", 1);
    assert_on_disk("f", "x5 a5");
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("checkpoints");
    TCase *tcase = test_case(suite, "checkpoints");

    tcase_add_checked_fixture(tcase, start_intercepting, NULL);
    tcase_add_test(tcase, the_background_writer_cleans_ahead_of_the_hand_and_no_further);
    tcase_add_loop_test(tcase, a_checkpoint_writes_and_syncs_every_file_open_or_not, 0, 2);
    tcase_add_test(tcase, timed_checkpoints_come_unasked_and_rest_between_their_writes);
    tcase_add_loop_test(tcase, a_checkpoint_that_is_asked_for_does_not_rest, 0, 2);
    tcase_add_loop_test(tcase, a_resting_checkpoint_holds_up_no_request_sync_or_stop, 0, 3);
    tcase_add_loop_test(
        tcase, a_resting_checkpoint_writes_nothing_of_a_file_that_is_cut_or_replaced_meanwhile, 0, 2);
    tcase_add_test(tcase, an_idle_pool_sleeps_and_its_timed_checkpoints_do_nothing);
    tcase_add_test(tcase, a_timed_checkpoint_that_fails_is_tried_again);
    return suite;
}

/* test_locks.c - shared, exclusive and cleanup locks: who waits for whom, for how long, and who is refused.
 */
#include "tests/support/reader.h"

#include "bufmgr/open_file.h"
#include "proc/backend.h"

#include <signal.h>
#include <stdatomic.h>

int real_sleep(sem_t *semaphore, clockid_t clock,
               const struct timespec *until) __asm__("__real_sem_clockwait");
int watched_sleep(sem_t *semaphore, clockid_t clock,
                  const struct timespec *until) __asm__("__wrap_sem_clockwait");

static struct reader first, second, third;
static atomic_bool sleep_until_woken;
static atomic_int sleepers, interruptions;
static buffer_id left_unheard = NO_BUFFER;

/* As if `first` had let go just now, but had looked for waiters before that showed. */
static void
leave_unheard(const struct timespec *until)
{
    ck_assert_uint_le((uint64_t) until->tv_sec * NS_PER_S + (uint64_t) until->tv_nsec,
                      clock_after_ms(SECOND_LOOK_MS));
    holder_leave(first.backend->pool.bufmgr.holder, left_unheard, HOLDS_BOTH);
    left_unheard = NO_BUFFER;
}

/* A sleeper looks again now and then, which would hide a lost wake-up. Here that hangs instead. */
int
watched_sleep(sem_t *semaphore, clockid_t clock, const struct timespec *until)
{
    if (left_unheard != NO_BUFFER)
        leave_unheard(until);
    sleepers++;

    int result = sleep_until_woken ? sem_wait(semaphore) : real_sleep(semaphore, clock, until);

    interruptions += result < 0 && errno == EINTR;
    sleepers--;
    return result;
}

static void
set_up(void)
{
    table_pool_start(4, SMALL_POOL("max_backends=3"));
    first = reader_attach();
    second = reader_attach();
    third = reader_attach();
    reader_read(first, 0, 4);
    sleep_until_woken = true;
}

static void
tear_down(void)
{
    ck_assert_uint_eq(reader_pins(first) + reader_pins(second) + reader_pins(third), 0);

    pp_page page = reader_pin(third, 0, PP_CLEANUP | PP_NOWAIT);

    assert_ok(pp_release(&page));
    pp_detach(first.backend);
    pp_detach(second.backend);
    pp_detach(third.backend);
    pool_assert_idle();
    pool_stop();
}

/* Returns once it is asleep, waiting for block 0. */
static void
start_waiting(struct pending_pin *pending, struct reader reader, unsigned flags, enum wait_kind kind)
{
    int before = sleepers;

    pending_pin_start(pending, reader, 0, flags);
    reader_await_wait(reader, reader_slot(reader), kind);
    while (sleepers <= before)
        test_pause();
}

static void
finish(struct pending_pin *pending)
{
    ck_assert_int_eq(pending_pin_join(pending), 0);
    reader_verify(pending->reader, &pending->page, 0);
    assert_ok(pp_release(&pending->page));
}

static const struct conflict {
    unsigned held, wanted;
    enum wait_kind kind;
} conflicts[] = {
    {PP_SHARED, PP_EXCLUSIVE, WAIT_READERS},
    {PP_SHARED, PP_CLEANUP, WAIT_READERS},
    {PP_EXCLUSIVE, PP_SHARED, WAIT_CONTENT_LOCK},
    {PP_EXCLUSIVE, PP_EXCLUSIVE, WAIT_CONTENT_LOCK},
    {PP_EXCLUSIVE, PP_CLEANUP, WAIT_CONTENT_LOCK},
    {PP_CLEANUP, PP_SHARED, WAIT_CONTENT_LOCK},
    {0, PP_CLEANUP, WAIT_PINS},
};

enum {
    CONFLICTS = sizeof conflicts / sizeof *conflicts
};

START_TEST(readers_share_a_page_and_a_bare_pin_never_waits)
{
    pp_page pages[] = {reader_pin(first, 0, PP_SHARED),  reader_pin(second, 0, PP_SHARED | PP_NOWAIT),
                       reader_pin(first, 1, PP_CLEANUP), reader_pin(second, 1, 0),
                       reader_pin(first, 2, 0),          reader_pin(second, 2, PP_EXCLUSIVE)};

    ck_assert_uint_eq(reader_stat(first, "lock_waits"), 0);
    for (size_t i = 0; i < sizeof pages / sizeof *pages; i++)
        assert_ok(pp_release(&pages[i]));
}
END_TEST

START_TEST(a_conflicting_lock_waits_and_is_woken_by_the_release)
{
    pp_page held = reader_pin(first, 0, conflicts[_i].held);
    struct pending_pin pending;

    start_waiting(&pending, second, conflicts[_i].wanted, conflicts[_i].kind);
    assert_ok(pp_release(&held));
    finish(&pending);
    ck_assert_uint_ge(reader_stat(second, "own_lock_waits"), 1);
}
END_TEST

START_TEST(a_waiter_looks_again_for_a_holder_that_left_as_the_flag_went_up)
{
    pp_page held = reader_pin(first, 0, _i ? 0 : PP_SHARED);

    sleep_until_woken = false;
    left_unheard = buftable_lookup(&first.backend->pool.bufmgr.table, first.file->first_tag);

    pp_page page = reader_pin(second, 0, _i ? PP_CLEANUP : PP_EXCLUSIVE);

    ck_assert_uint_eq(left_unheard, NO_BUFFER);
    assert_ok(pp_release(&page));
    assert_ok(pp_release(&held));
}
END_TEST

START_TEST(nowait_refuses_a_conflicting_lock_and_keeps_only_an_earlier_pin)
{
    pp_page held = reader_pin(first, 0, conflicts[_i].held);
    pp_page page;

    assert_fails(pp_pin(second.file, 0, conflicts[_i].wanted | PP_NOWAIT, &page), EAGAIN, "table, block 0");
    ck_assert_uint_eq(reader_pins(second), 0);
    page = reader_pin(second, 0, 0);
    assert_fails(pp_lock(&page, conflicts[_i].wanted | PP_NOWAIT), EAGAIN, "PP_NOWAIT");
    assert_ok(pp_release(&held));
    assert_ok(pp_lock(&page, conflicts[_i].wanted | PP_NOWAIT));
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(lock_timeout_ends_a_wait_and_leaves_no_claim)
{
    pp_page held = reader_pin(first, 0, conflicts[_i].held);
    pp_page page;

    sleep_until_woken = false;
    assert_ok(pp_set(second.backend, "lock_timeout", "5ms"));
    assert_fails(pp_pin(second.file, 0, conflicts[_i].wanted, &page), ETIMEDOUT, "lock_timeout");
    assert_ok(pp_release(&held));
}
END_TEST

static void
ignore(int signal)
{
    (void) signal;
}

START_TEST(signals_do_not_cut_a_wait_short)
{
    pp_page held = reader_pin(first, 0, conflicts[_i].held);
    struct pending_pin pending;

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    start_waiting(&pending, second, conflicts[_i].wanted, conflicts[_i].kind);
    while (interruptions < 3) {
        require(pthread_kill(pending.thread, SIGUSR1) == 0);
        test_pause();
    }
    assert_ok(pp_release(&held));
    finish(&pending);
}
END_TEST

START_TEST(unlocking_wakes_every_reader_and_keeps_the_pin)
{
    pp_page held = reader_pin(first, 0, PP_EXCLUSIVE);
    struct pending_pin one, another;

    start_waiting(&one, second, PP_SHARED, WAIT_CONTENT_LOCK);
    start_waiting(&another, third, PP_SHARED, WAIT_CONTENT_LOCK);
    assert_ok(pp_unlock(&held));
    finish(&one);
    finish(&another);
    ck_assert_uint_eq(reader_pins(first), 1);
    assert_fails(pp_unlock(&held), EINVAL, "no lock");
    assert_ok(pp_release(&held));
}
END_TEST

START_TEST(a_waiting_writer_holds_off_new_readers_but_not_a_nested_lock)
{
    pp_page held = reader_pin(first, 0, PP_SHARED);
    struct pending_pin writer, reader;
    pp_page page;

    start_waiting(&writer, second, PP_EXCLUSIVE, WAIT_READERS);
    assert_fails(pp_pin(third.file, 0, PP_SHARED | PP_NOWAIT, &page), EAGAIN, "another backend");
    start_waiting(&reader, third, PP_SHARED, WAIT_CONTENT_LOCK);
    reader_read(first, 0, 1);
    assert_ok(pp_release(&held));
    finish(&writer);
    finish(&reader);
}
END_TEST

START_TEST(shared_locks_nest_and_last_until_the_last_is_gone)
{
    pp_page outer = reader_pin(first, 0, PP_SHARED);
    pp_page inner = reader_pin(first, 0, PP_SHARED);
    pp_page page;

    assert_ok(pp_lock(&inner, PP_SHARED));
    assert_ok(pp_release(&outer));
    for (int left = 2; left > 0; left--) {
        assert_fails(pp_pin(second.file, 0, PP_EXCLUSIVE | PP_NOWAIT, &page), EAGAIN, "another backend");
        assert_ok(pp_unlock(&inner));
    }
    page = reader_pin(second, 0, PP_EXCLUSIVE | PP_NOWAIT);
    assert_ok(pp_release(&page));
    assert_ok(pp_release(&inner));
}
END_TEST

START_TEST(any_other_second_lock_is_a_deadlock)
{
    pp_page held = reader_pin(first, 0, conflicts[_i].held);
    pp_page page;

    assert_fails(pp_lock(&held, conflicts[_i].wanted), EDEADLK, "already holds");
    assert_fails(pp_pin(first.file, 0, conflicts[_i].wanted, &page), EDEADLK, "already holds");
    assert_fails(pp_pin(second.file, 0, PP_EXCLUSIVE | PP_NOWAIT, &page), EAGAIN, "another backend");
    assert_ok(pp_release(&held));
}
END_TEST

START_TEST(cleanup_does_not_wait_for_the_backend_s_own_pins)
{
    pp_page pin = reader_pin(first, 0, 0);
    pp_page page = reader_pin(first, 0, PP_CLEANUP | PP_NOWAIT);

    assert_ok(pp_release(&pin));
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(a_pin_that_cleanup_waits_for_can_still_take_the_lock)
{
    pp_page pin = reader_pin(first, 0, 0);
    struct pending_pin cleaner;

    start_waiting(&cleaner, second, PP_CLEANUP, WAIT_PINS);
    assert_ok(pp_lock(&pin, PP_EXCLUSIVE | PP_NOWAIT));
    assert_ok(pp_release(&pin));
    finish(&cleaner);
}
END_TEST

START_TEST(only_one_backend_at_a_time_waits_for_cleanup)
{
    struct pending_pin cleaner;

    /* Twice, as the first waiter must not keep the place. */
    for (int round = 0; round < 2; round++) {
        pp_page pin = reader_pin(first, 0, 0);

        start_waiting(&cleaner, round ? second : third, PP_CLEANUP, WAIT_PINS);
        assert_fails(pp_lock(&pin, PP_CLEANUP), EDEADLK, "already waiting");
        assert_ok(pp_release(&pin));
        finish(&cleaner);
    }
}
END_TEST

START_TEST(pread_takes_the_shared_lock)
{
    pp_page held = reader_pin(first, 1, PP_EXCLUSIVE);
    char bytes[2];

    sleep_until_woken = false;
    assert_ok(pp_set(second.backend, "lock_timeout", "1ms"));
    assert_fails(pp_pread(second.file, bytes, 2, SMALL_PAGE - 1), ETIMEDOUT, "block 1");
    assert_fails(pp_pread(first.file, bytes, 2, SMALL_PAGE - 1), EDEADLK, "block 1");
    assert_ok(pp_unlock(&held));
    assert_ok(pp_lock(&held, PP_SHARED));
    ck_assert_int_eq(pp_pread(first.file, bytes, 2, SMALL_PAGE - 1), 2);
    assert_ok(pp_unlock(&held));
    assert_ok(pp_release(&held));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("locks");
    TCase *tcase = test_case(suite, "locks");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, readers_share_a_page_and_a_bare_pin_never_waits);
    tcase_add_loop_test(tcase, a_conflicting_lock_waits_and_is_woken_by_the_release, 0, CONFLICTS);
    tcase_add_loop_test(tcase, a_waiter_looks_again_for_a_holder_that_left_as_the_flag_went_up, 0, 2);
    tcase_add_loop_test(tcase, nowait_refuses_a_conflicting_lock_and_keeps_only_an_earlier_pin, 0, CONFLICTS);
    tcase_add_loop_test(tcase, lock_timeout_ends_a_wait_and_leaves_no_claim, 0, CONFLICTS);
    tcase_add_loop_test(tcase, signals_do_not_cut_a_wait_short, 0, CONFLICTS);
    tcase_add_test(tcase, unlocking_wakes_every_reader_and_keeps_the_pin);
    tcase_add_test(tcase, a_waiting_writer_holds_off_new_readers_but_not_a_nested_lock);
    tcase_add_test(tcase, shared_locks_nest_and_last_until_the_last_is_gone);
    tcase_add_loop_test(tcase, any_other_second_lock_is_a_deadlock, 0, CONFLICTS - 1);
    tcase_add_test(tcase, cleanup_does_not_wait_for_the_backend_s_own_pins);
    tcase_add_test(tcase, a_pin_that_cleanup_waits_for_can_still_take_the_lock);
    tcase_add_test(tcase, only_one_backend_at_a_time_waits_for_cleanup);
    tcase_add_test(tcase, pread_takes_the_shared_lock);
    return suite;
}

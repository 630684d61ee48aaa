/* test_events.c - the descriptor itself, waiting for the log through it, and pp_interrupt. */
#include "tests/support/confine.h"
#include "tests/support/events.h"
#include "tests/support/puppet.h"
#include "tests/support/wrappers/intercept.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

static pp_page page;

static void
set_up(void)
{
    intercept_start_without_syncs();
    intercept_spare(true);
    stage_set_up();
}

static struct event_descriptor *
descriptor_of(const pp_backend *backend)
{
    return &backend->pool.bufmgr.async->descriptor;
}

/* The socket alone, so that the timer cannot stand in for a ring that was lost. */
static void
await_datagram(const pp_backend *backend)
{
    ck_assert_int_eq(poll(&(struct pollfd){descriptor_of(backend)->socket.fd, POLLIN, 0}, 1, -1), 1);
}

static struct puppet *
new_writer(void)
{
    struct puppet *writer = puppet_new();

    puppet_do(writer, MOVE(PIN, 0, PP_EXCLUSIVE));
    return writer;
}

static int
wait_in_other_namespaces(void *arg)
{
    pp_backend *backend = pool_attach();
    pp_file *file;

    assert_ok(pp_open(backend, "data", 0, &file));
    ck_assert(!events_come_within(backend, 0));
    assert_in_progress(pp_pin(file, 0, PP_SHARED | PP_ASYNC, &page));
    puppet_do(arg, MOVE(LET_GO));
    await_datagram(backend);
    assert_ok(pp_event_clear(backend));
    if (pp_pin(file, 9, PP_ASYNC, &page) == -EINPROGRESS)
        await_datagram(backend);
    return pp_detach(backend);
}

static int
enter_namespaces(void *arg)
{
    if (confine_namespaces(CLONE_NEWNET | CLONE_NEWPID))
        child_join(child_start(wait_in_other_namespaces, arg));
    return 0;
}

START_TEST(backends_and_workers_ring_across_namespaces)
{
    child_join(child_start(enter_namespaces, new_writer()));
}
END_TEST

START_TEST(a_descriptor_made_after_the_call_hears_of_it)
{
    struct puppet *writer = new_writer();

    assert_in_progress(pp_pin(stage_file, 0, PP_SHARED | PP_ASYNC, &page));
    puppet_do(writer, MOVE(LET_GO));
    events_await(stage);
    ck_assert(!events_come_within(stage, 0));
}
END_TEST

START_TEST(the_timer_makes_up_for_a_launcher_that_is_stopped)
{
    struct puppet *writer = new_writer();
    pid_t launcher = slot_pid(stage, member_launcher_slot(&stage->pool.member));

    if (!test_has_nets())
        return;
    events_come_within(stage, 0);
    assert_in_progress(pp_pin(stage_file, 0, PP_SHARED | PP_ASYNC, &page));
    process_freeze(launcher);
    puppet_do(writer, MOVE(LET_GO));
    events_await(stage);
    kill(launcher, SIGCONT);
}
END_TEST

START_TEST(a_datagram_without_the_password_is_not_heard)
{
    const struct member *member = &stage->pool.member;
    AO_t *password = &member->bells[member->slot].password;

    events_come_within(stage, 0);
    *password ^= 1;
    bell_send(member, member->slot);
    ck_assert(!events_come_within(stage, 0));
    *password ^= 1;
    bell_send(member, member->slot);
    ck_assert(events_come_within(stage, 0));
}
END_TEST

/* The program's own is of the same kind, which fstat() cannot tell from ours. */
START_TEST(a_descriptor_that_the_program_has_replaced_is_left_alone)
{
    pp_backend *backend = pool_attach();
    struct itimerspec setting;
    pp_file *file;
    int pair[2];

    new_writer();
    assert_ok(pp_open(backend, "data", 0, &file));
    events_come_within(backend, 0);
    assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
    ck_assert_int_eq(write(pair[1], "x", 1), 1);

    const struct event_descriptor before = *descriptor_of(backend);
    const int numbers[] = {before.set, before.timer, before.socket.fd};
    const int strangers[] = {epoll_create1(0), timerfd_create(CLOCK_MONOTONIC, 0), pair[0]};

    ck_assert_int_eq(dup2(strangers[_i], numbers[_i]), numbers[_i]);
    assert_ok(pp_set(backend, "lock_timeout", "1h")); /* so that it sets the timer in any build */
    ck_assert_int_eq(pp_pin(file, 0, PP_SHARED | PP_ASYNC, &page), _i == 1 ? -EBADF : -EINPROGRESS);
    ck_assert_int_eq(pp_event_clear(backend), _i == 2 ? -EBADF : 0);
    events_come_within(backend, 0);
    assert_ok(events_pin(backend, file, 10, 0, &page));
    pp_detach(backend);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(fcntl(numbers[i], F_GETFD) >= 0, i == _i);
    assert_ok(timerfd_gettime(strangers[1], &setting));
    ck_assert_int_eq(setting.it_interval.tv_sec, 0);
    ck_assert_int_eq(recv(pair[0], &setting, 1, MSG_DONTWAIT), 1);
}
END_TEST

static int
use_the_parents_backend(void *arg)
{
    int fd;

    (void) arg;
    assert_fails(pp_event_fd(stage, &fd), ECHILD, "fork");
    assert_fails(pp_event_clear(stage), ECHILD, "fork");
    ck_assert_int_eq(pp_interrupt(stage), -ECHILD);
    return pp_detach(stage);
}

START_TEST(a_forked_child_leaves_the_descriptor_to_its_parent)
{
    struct puppet *writer = new_writer();

    events_come_within(stage, 0);
    assert_in_progress(pp_pin(stage_file, 0, PP_SHARED | PP_ASYNC, &page));
    child_join(child_start(use_the_parents_backend, NULL));
    puppet_do(writer, MOVE(LET_GO));
    await_datagram(stage);
}
END_TEST

/* Leaves the log's write held up. */
static uint64_t
commit_and_hold_the_log(void)
{
    pp_file *file;
    uint64_t mark;

    assert_ok(pp_open(stage, "log", PP_CREATE | PP_LOGGED, &file));
    assert_ok(pp_append(file, "x", 1, NULL));
    assert_ok(pp_await(stage, PP_LATEST, 0));
    intercept_hold_next(ON_SYNC);
    assert_ok(pp_append(file, "x", 1, NULL));
    assert_ok(pp_mark(stage, &mark));
    return mark;
}

START_TEST(the_wal_writer_rings_when_a_mark_is_durable)
{
    uint64_t mark = commit_and_hold_the_log();

    events_come_within(stage, 0);
    assert_fails(pp_await(stage, PP_LATEST, PP_ASYNC), EINVAL, "use pp_mark");
    assert_in_progress(pp_await(stage, mark, PP_ASYNC));
    intercept_await_held();
    ck_assert(!events_were_rung(stage));
    intercept_let_go();
    await_datagram(stage);
    assert_ok(pp_await(stage, mark, PP_ASYNC));
}
END_TEST

/* ---- Interrupts ---- */

static void
interrupt_stage(int signal)
{
    (void) signal;
    pp_interrupt(stage); /* NOLINT(bugprone-signal-handler,cert-sig30-c): that is the promise under test */
}

static pthread_t main_thread;

static void *
interrupt_when_asleep(void *by_signal)
{
    await_that(slot_wait(stage, stage->pool.member.slot) != WAIT_NOTHING);
    if (by_signal)
        pthread_kill(main_thread, SIGUSR1);
    else
        pp_interrupt(stage);
    return NULL;
}

static int
wait_for_something(int what, uint64_t mark)
{
    pp_file *file;

    if (what == 0)
        return pp_pin(stage_file, 0, PP_SHARED, &page);
    if (what == 1)
        return pp_await(stage, mark, 0);
    file = stage->pool.bufmgr.files;
    return pp_pin(file, 0, 0, &page);
}

START_TEST(an_interrupt_ends_a_wait_for_a_lock_the_log_or_a_read)
{
    int what = _i / 2;
    uint64_t mark = what == 1 ? commit_and_hold_the_log() : 0;
    pthread_t thread;
    pp_file *file;

    new_writer();
    if (what == 2) {
        assert_ok(pp_open(stage, "other", PP_NO_FD, &file));
        intercept_hold_next(ON_READ);
    }
    main_thread = pthread_self();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = interrupt_stage, .sa_flags = SA_RESTART}, NULL);
    assert_ok(pthread_create(&thread, NULL, interrupt_when_asleep, _i % 2 ? &thread : NULL));
    assert_fails(wait_for_something(what, mark), EINTR, "pp_interrupt");
    assert_ok(pthread_join(thread, NULL));
    if (what == 0)
        return;
    intercept_await_held();
    intercept_let_go();
    assert_ok(wait_for_something(what, mark));
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(an_interrupt_waits_for_the_next_wait_unless_it_is_forgotten)
{
    new_writer();
    assert_ok(pp_set(stage, "lock_timeout", "1ms"));
    ck_assert_uint_eq(word_in_pool(stage_file, 1), 0);
    assert_ok(pp_interrupt(stage));
    assert_ok(pp_interrupt(stage));
    ck_assert_uint_eq(word_in_pool(stage_file, 1), 0);
    assert_ok(pp_sync(stage_file));
    assert_in_progress(pp_pin(stage_file, 0, PP_SHARED | PP_ASYNC, &page));
    if (_i == 0)
        assert_fails(pp_pin(stage_file, 0, PP_SHARED, &page), EINTR, "pp_interrupt");
    else if (_i == 1)
        assert_fails(pp_pread(stage_file, &(char){0}, 1, 9L * SMALL_PAGE), EINTR, "pp_interrupt");
    else
        assert_ok(_i == 2 ? pp_begin(stage, 0) : pp_event_clear(stage));
    assert_fails(pp_pin(stage_file, 0, PP_SHARED, &page), ETIMEDOUT, "lock_timeout");
    assert_ok(pp_rollback(stage));
}
END_TEST

static void
interrupt_at_third_call(void *calls)
{
    if (++*(int *) calls == 3)
        pp_interrupt(stage);
}

START_TEST(a_wait_keeps_calling_the_program_which_may_end_it)
{
    uint64_t mark = _i == 1 ? commit_and_hold_the_log() : 0;
    int calls = 0;
    pp_file *file;

    new_writer();
    if (_i == 2) {
        assert_ok(pp_open(stage, "other", PP_NO_FD, &file));
        intercept_hold_next(ON_READ);
    }
    assert_ok(pp_on_wait(stage, interrupt_at_third_call, &calls));
    assert_fails(wait_for_something(_i, mark), EINTR, "pp_interrupt");
    ck_assert_int_eq(calls, 3);
    assert_ok(pp_on_wait(stage, NULL, NULL));
    if (_i == 0)
        return;
    intercept_await_held();
    intercept_let_go();
    assert_ok(wait_for_something(_i, mark));
    assert_ok(pp_release(&page));
    ck_assert_int_eq(calls, 3);
}
END_TEST

static void
count_call(void *calls)
{
    ++*(int *) calls;
}

/* Nobody else reaps the ring, so the read lasts until the pin waits for it. */
static int
wait_for_own_ring(pp_backend *own, int index, void *arg)
{
    int calls = 0;
    pp_file *file;

    (void) index, (void) arg;
    assert_ok(pp_open(own, "data", 0, &file));
    assert_ok(pp_prefetch(file, 0, 1));
    assert_ok(pp_on_wait(own, count_call, &calls));
    assert_ok(pp_pin(file, 0, PP_SHARED, &page));
    assert_ok(pp_on_wait(own, NULL, NULL));
    ck_assert_int_gt(calls, 0);
    return pp_release(&page);
}

START_TEST(a_wait_in_a_ring_calls_the_program_too)
{
    struct io_mode mode;

    pattern_file("data", SMALL_PAGE, 0, 1);
    if (io_mode_get(IO_MODES - 1, &mode))
        assert_ok(pp_run(test_dir(), SMALL_POOL(mode.method, mode.direct), 1, wait_for_own_ring, NULL));
}
END_TEST

/* ---- The end of the pool ---- */

START_TEST(an_idle_descriptor_becomes_readable_when_the_pool_ends)
{
    pid_t launcher = pool_start(SMALL_POOL("io_workers=1"));
    pp_backend *backend = pool_attach();
    struct pollfd wanted = {.events = POLLIN};

    assert_ok(pp_event_fd(backend, &wanted.fd));
    if (_i == 0)
        pool_stop();
    for (uint32_t slot = IO_WORKER_SLOT; _i == 2 && slot < LAUNCHER_SLOT; slot++)
        process_freeze(slot_pid(backend, slot));
    if (_i > 0)
        child_kill(launcher);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(poll(&wanted, 1, -1), 1);
        assert_fails(pp_event_clear(backend), ESHUTDOWN, "stopped");
    }
    pp_detach(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("events");
    TCase *tcase = test_case(suite, "events");

    tcase_add_checked_fixture(tcase, set_up, stage_tear_down);
    tcase_add_test(tcase, backends_and_workers_ring_across_namespaces);
    tcase_add_test(tcase, a_descriptor_made_after_the_call_hears_of_it);
    tcase_add_test(tcase, the_timer_makes_up_for_a_launcher_that_is_stopped);
    tcase_add_test(tcase, a_datagram_without_the_password_is_not_heard);
    tcase_add_loop_test(tcase, a_descriptor_that_the_program_has_replaced_is_left_alone, 0, 3);
    tcase_add_test(tcase, a_forked_child_leaves_the_descriptor_to_its_parent);
    tcase_add_test(tcase, the_wal_writer_rings_when_a_mark_is_durable);
    tcase_add_loop_test(tcase, an_interrupt_ends_a_wait_for_a_lock_the_log_or_a_read, 0, 6);
    tcase_add_loop_test(tcase, an_interrupt_waits_for_the_next_wait_unless_it_is_forgotten, 0, 4);
    tcase_add_loop_test(tcase, a_wait_keeps_calling_the_program_which_may_end_it, 0, 3);
    tcase = test_case(suite, "closing");
    tcase_add_loop_test(tcase, an_idle_descriptor_becomes_readable_when_the_pool_ends, 0, 3);
    tcase_add_test(test_case(suite, "rings"), a_wait_in_a_ring_calls_the_program_too);
    return suite;
}

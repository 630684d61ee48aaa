/* test_fair_locks.c - whose turn it is at a lock, and who is woken for it. */
#include "tests/support/puppet.h"
#include "tests/support/stepper.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WRITERS = 6,
    PATIENCE_US = 2000 /* a waiter's, in lwlock.c */
};

/* The test's own backend lives in a time of its own, since what is fair depends on the clock. */
enum pace {
    REAL_TIME,
    NOBODY_HAS_WAITED, /* and no turn lapses */
    ALL_HAVE_WAITED    /* the same */
};

static _Atomic enum pace pace;
static _Atomic unsigned posts;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(sem_post) __real_sem_post, __wrap_sem_post;
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;

int
__wrap_sem_post(sem_t *semaphore)
{
    posts++;
    return __real_sem_post(semaphore);
}

int
__wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (pace == REAL_TIME)
        return __real_clock_gettime(clock, now);
    *now = (struct timespec){.tv_sec = pace == NOBODY_HAS_WAITED ? 0 : INT32_MAX};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static pp_page
hold(unsigned mode)
{
    pp_page page;

    assert_ok(pp_pin(stage_file, 0, mode, &page));
    return page;
}

/* Returns how many processes that woke. */
static unsigned
release_when(pp_page *page, enum pace when)
{
    posts = 0;
    pace = when;

    int status = pp_release(page);

    pace = REAL_TIME;
    assert_ok(status);
    return posts;
}

static struct puppet *
new_waiter(unsigned mode)
{
    struct puppet *puppet = puppet_new();

    puppet_block(puppet, MOVE(PIN, .flags = mode));
    return puppet;
}

static bool
is_next(const struct puppet *puppet)
{
    return (word_load(&stage_descriptor(0)->lock.word) & LOCK_NEXT) >> LOCK_NEXT_SHIFT == puppet->slot + 1;
}

/* A sleeper's net wakes it now and then to look again. This does not stop it in the middle of that. */
static void
freeze_asleep(const struct puppet *puppet)
{
    for (process_freeze(puppet->pid); !(word_load(&stage->pool.member.slots[puppet->slot].blockings) & 1);) {
        kill(puppet->pid, SIGCONT);
        ck_assert(puppet_sleeps(puppet));
        process_freeze(puppet->pid);
    }
}

/* Each lets go as soon as it has the lock, until all have had it. */
static void
serve_all(struct puppet **waiters, unsigned count)
{
    for (unsigned i = 0; count > 0; i = count ? (i + 1) % count : 0) {
        if (puppet_sleeps(waiters[i]))
            continue;
        ck_assert_int_eq(puppet_result(waiters[i]), 0);
        puppet_do(waiters[i], MOVE(LET_GO));
        waiters[i] = waiters[--count];
    }
}

START_TEST(a_release_wakes_one_writer_and_the_rest_follow_it)
{
    pp_page page = hold(PP_EXCLUSIVE);
    struct puppet *writers[WRITERS];

    for (int i = 0; i < WRITERS; i++)
        writers[i] = new_waiter(PP_EXCLUSIVE);
    ck_assert_uint_eq(release_when(&page, _i ? ALL_HAVE_WAITED : NOBODY_HAS_WAITED), 1);
    serve_all(writers, WRITERS);
}
END_TEST

START_TEST(a_release_wakes_the_readers_and_one_writer)
{
    pp_page page = hold(PP_EXCLUSIVE);
    struct puppet *waiters[WRITERS];

    for (int i = 0; i < WRITERS; i++)
        freeze_asleep(waiters[i] = new_waiter(i % 2 ? PP_EXCLUSIVE : PP_SHARED));
    ck_assert_uint_eq(release_when(&page, NOBODY_HAS_WAITED), WRITERS / 2 + 1);
    for (int i = 0; i < WRITERS; i++)
        kill(waiters[i]->pid, SIGCONT);
    serve_all(waiters, WRITERS);
}
END_TEST

static void *
thaw_once_the_test_waits(void *arg)
{
    struct puppet *waiter = arg;

    await_that(word_load(&stage->pool.member.slots[stage->pool.member.slot].wanted) || !is_next(waiter));
    kill(waiter->pid, SIGCONT);
    puppet_result(waiter);
    puppet_start(waiter, MOVE(LET_GO));
    return NULL;
}

static const struct {
    unsigned waiting, coming;
} rivals[] = {{PP_SHARED, PP_EXCLUSIVE}, {PP_EXCLUSIVE, PP_EXCLUSIVE}, {PP_EXCLUSIVE, PP_SHARED}};

/* The waiter is as slow to wake as can be, and the test asks for the lock again at once. */
START_TEST(one_that_has_waited_long_goes_before_one_that_comes_back)
{
    pp_page page = hold(PP_EXCLUSIVE);
    struct puppet *waiter = new_waiter(rivals[_i].waiting);
    pthread_t thread;

    freeze_asleep(waiter);
    release_when(&page, ALL_HAVE_WAITED);
    ck_assert(is_next(waiter));
    ck_assert_int_eq(pthread_create(&thread, NULL, thaw_once_the_test_waits, waiter), 0);
    pace = NOBODY_HAS_WAITED;
    page = hold(rivals[_i].coming);
    pace = REAL_TIME;
    ck_assert_msg(waiter->move.kind == MOVE_LET_GO, "the waiter was passed over");
    pthread_join(thread, NULL);
    ck_assert_int_eq(puppet_result(waiter), 0);
    assert_ok(pp_release(&page));
}
END_TEST

static int
take_turns(pp_backend *backend, pp_file *file, bool by_upgrade)
{
    for (int status = 0; status == 0 || status == -EDEADLK; pp_rollback(backend)) {
        pp_page page;

        pp_begin(backend, 0);
        if ((status = pp_pin(file, 0, by_upgrade ? PP_SHARED : PP_EXCLUSIVE, &page)) == 0 &&
            (status = pp_lock(&page, PP_EXCLUSIVE)) == 0)
            usleep(PATIENCE_US / 4);
        pp_release(&page);
    }
    return -1;
}

static int
keep_writing(pp_backend *backend, pp_file *file)
{
    return take_turns(backend, file, false);
}

static int
keep_upgrading(pp_backend *backend, pp_file *file)
{
    return take_turns(backend, file, true);
}

/* If the test starves, it never ends. */
START_TEST(those_who_take_turns_starve_nobody)
{
    struct actor actors[4];

    for (int i = 0; i < 4; i++)
        actors[i] = actor_start(_i / 2 ? keep_upgrading : keep_writing);
    for (int round = 0; round < 20; round++) {
        await_that(word_load(&stage->pool.member.slots[actors[round % 4].slot].wanted));

        pp_page page = hold(_i % 2 ? PP_EXCLUSIVE : PP_SHARED);

        assert_ok(pp_release(&page));
    }
    for (int i = 0; i < 4; i++) {
        ck_assert(!actor_is_done(&actors[i]));
        child_kill(actors[i].pid);
    }
    pool_await_stat("backends", 1);
}
END_TEST

START_TEST(an_upgrade_goes_ahead_of_a_waiting_writer_who_is_then_next)
{
    pp_page page;

    assert_ok(pp_begin(stage, 0));
    page = hold(PP_SHARED);

    struct puppet *writer = new_waiter(PP_EXCLUSIVE);

    freeze_asleep(writer);
    assert_ok(pp_lock(&page, PP_EXCLUSIVE | PP_NOWAIT));
    ck_assert_uint_eq(release_when(&page, ALL_HAVE_WAITED), 1);
    ck_assert(is_next(writer));
    kill(writer->pid, SIGCONT);
    ck_assert_int_eq(puppet_result(writer), 0);
    assert_ok(pp_rollback(stage));
}
END_TEST

static struct puppet *
name_a_stopped_waiter(pp_page *page, unsigned mode, struct puppet **behind)
{
    struct puppet *stopped = new_waiter(mode);

    if (behind)
        *behind = new_waiter(PP_EXCLUSIVE);
    freeze_asleep(stopped);
    release_when(page, ALL_HAVE_WAITED);
    return stopped;
}

START_TEST(the_turn_of_a_stopped_waiter_lapses)
{
    pp_page page = hold(PP_EXCLUSIVE);
    struct puppet *stopped = name_a_stopped_waiter(&page, rivals[_i].waiting, NULL);

    ck_assert(is_next(stopped));
    page = hold(rivals[_i].coming);
    ck_assert(!is_next(stopped));
    assert_ok(pp_release(&page));
    kill(stopped->pid, SIGCONT);
    ck_assert_int_eq(puppet_result(stopped), 0);
}
END_TEST

enum rescue {
    BY_KILL,
    BY_DETACH,
    BY_NEWCOMER,
    BY_NET,
    RESCUES
};

START_TEST(sleepers_get_past_a_waiter_that_is_named_and_never_comes)
{
    if (_i == BY_NET && !test_has_nets())
        return;

    pp_page page = hold(PP_EXCLUSIVE);
    struct puppet *behind;
    struct puppet *stopped = name_a_stopped_waiter(&page, PP_EXCLUSIVE, &behind);
    struct puppet *newcomer = puppet_new();

    if (_i == BY_KILL)
        puppet_kill(stopped);
    if (_i == BY_DETACH) {
        kill(stopped->pid, PUPPET_JUMP_OUT);
        puppet_interrupt(stopped, SIGCONT);
    }
    if (_i == BY_NEWCOMER)
        puppet_start(newcomer, MOVE(READ));
    ck_assert_int_eq(puppet_result(behind), 0);
    puppet_do(behind, MOVE(LET_GO));
    ck_assert_int_eq(puppet_result(newcomer), 0);
    if (stopped->pid)
        puppet_kill(stopped);
}
END_TEST

static int
try_to_upgrade(void *arg)
{
    pp_backend *backend;
    pp_file *file;
    pp_page page;

    (void) arg;
    if (pp_attach(NULL, &backend) || pp_open(backend, "data", 0, &file) || pp_begin(backend, 0) ||
        pp_pin(file, 0, PP_SHARED, &page))
        return 1;
    stepper_begin();
    return pp_lock(&page, PP_EXCLUSIVE | PP_NOWAIT) != -EAGAIN || pp_release(&page) || raise(SIGSTOP) != 0;
}

START_TEST(an_upgrader_is_woken_though_a_writer_takes_the_word_that_it_waited_for)
{
    static struct stepper stepper;
    struct puppet *upgrader = puppet_new();
    struct puppet *writer = puppet_new();

    if (!stepper_works())
        return;
    puppet_do(upgrader, MOVE(BEGIN));
    puppet_do(upgrader, MOVE(PIN, .flags = PP_SHARED));
    ck_assert(stepper_await_begin(&stepper, child_start(try_to_upgrade, NULL)));

    const struct lwlock *lock = &stage_descriptor(0)->lock;

    while (!lwlock_owner(lock))
        stepper_step_to(&stepper, 1);
    puppet_block(upgrader, MOVE(LOCK, .flags = PP_EXCLUSIVE));
    freeze_asleep(upgrader);
    while (lwlock_owner(lock))
        stepper_step_to(&stepper, 1);
    puppet_block(writer, MOVE(PIN, .flags = PP_EXCLUSIVE));
    ptrace(PTRACE_CONT, stepper.child, 0L, 0L);
    ck_assert_int_eq(waitpid(stepper.child, NULL, 0), stepper.child);
    ck_assert_msg(slot_wait(stage, upgrader->slot) == WAIT_NOTHING, "the upgrader was left asleep");
    kill(upgrader->pid, SIGCONT);
    serve_all((struct puppet *[]){upgrader, writer}, 2);
    child_kill(stepper.child);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("fair locks");
    TCase *tcase = test_case(suite, "turns");

    tcase_add_checked_fixture(tcase, stage_set_up, stage_tear_down);
    tcase_add_loop_test(tcase, a_release_wakes_one_writer_and_the_rest_follow_it, 0, 2);
    tcase_add_test(tcase, a_release_wakes_the_readers_and_one_writer);
    tcase_add_loop_test(tcase, one_that_has_waited_long_goes_before_one_that_comes_back, 0, 3);
    tcase_add_loop_test(tcase, those_who_take_turns_starve_nobody, 0, 4);
    tcase_add_test(tcase, an_upgrade_goes_ahead_of_a_waiting_writer_who_is_then_next);
    tcase_add_loop_test(tcase, the_turn_of_a_stopped_waiter_lapses, 0, 3);
    tcase_add_loop_test(tcase, sleepers_get_past_a_waiter_that_is_named_and_never_comes, 0, RESCUES);
    tcase_add_test(tcase, an_upgrader_is_woken_though_a_writer_takes_the_word_that_it_waited_for);
    return suite;
}

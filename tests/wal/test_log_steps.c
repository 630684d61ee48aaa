/*
 * test_log_steps.c - stops a logged commit after each of its instructions. Meanwhile another backend commits
 * and awaits, which seals the epoch. The first is then killed, or goes on. After a crash, recovery must find
 * just what the pool showed. `make check` takes a sample of the instructions, and `make torture` all.
 */
#include "tests/support/crashing.h"

#include "tests/support/stepper.h"
#include "tests/support/wrappers/intercept.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
    SAMPLED_STOPS = 4,
    RUNS_BYTES = 64
};

/* "data" begins as a5000, and "other" as o10. */
static const struct commit {
    const char *name;
    size_t appended; /* to "other" by a transaction. 0: one pp_pwrite grows "data" */
    const char *data, *other;
} commits[] = {
    {"a transaction", 5, "a1 b9 a4990", "o10 c5"},
    {"a transaction that lends its pages", PAGE, "a1 b9 a4990", "o10 c4096"},
    {"a write that grows its file", 0, "a4995 b10", "o10"},
};

enum ending {
    KILLED,
    KILLED_AFTER_A_CHECKPOINT,
    GOES_ON,
    ENDINGS
};

static const char *const ending_names[] = {"killed", "killed after a checkpoint", "let go on"};

enum {
    CASES = ENDINGS * sizeof commits / sizeof *commits
};

static char titles[CASES][64];
static struct stepper stepper;

static int
be_victim(void *arg)
{
    const struct commit *commit = arg;
    pp_backend *own = pool_attach();
    pp_file *data = must_open(own, "data", PP_LOGGED);
    pp_file *other = must_open(own, "other", PP_LOGGED);

    if (commit->appended) {
        assert_ok(pp_begin(own, 0));
        must_write(data, 1, 9, 'b');
        must_write(other, 10, commit->appended, 'c');
    }
    stepper_begin();

    bool failed = commit->appended ? pp_commit(own) < 0 : pp_pwrite(data, "bbbbbbbbbb", 10, 4995) < 0;

    stepper_end();
    return failed || pp_detach(own) < 0;
}

static pp_file *
make_afresh(const char *path, size_t length, char letter)
{
    pp_file *file = open_logged(path, 0);

    assert_ok(pp_truncate(file, 0));
    must_write(file, 0, length, letter);
    return file;
}

/* Each stop is a signal of the victim's, which it must not get. */
static void
let_go_on(pid_t victim)
{
    int status;

    do
        ptrace(PTRACE_CONT, victim, 0L, 0L);
    while (waitpid(victim, &status, 0) == victim && WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
    ck_assert_int_eq(status, 0);
}

enum way {
    RECORDING,
    HOPPING,
    STEPPING
};

/* False if the victim left the recorded way, say to wait for room in the log, and so ran to its end. */
static bool
advance(enum way way, size_t steps)
{
    if (way == RECORDING)
        ck_assert(stepper_record(&stepper));
    else if (way == STEPPING)
        stepper_step_to(&stepper, steps);
    return way != HOPPING || stepper_hop_to(&stepper, steps);
}

struct outcome {
    bool followed, made;
};

static struct outcome
stop_after(const struct commit *commit, enum ending ending, enum way way, size_t steps)
{
    pp_file *data = make_afresh("data", 5000, 'a');
    pp_file *other = make_afresh("other", 10, 'o');
    pp_file *bystander = open_logged("bystander", 0);
    char runs[RUNS_BYTES];

    assert_ok(pp_await(backend, PP_LATEST, 0));
    ck_assert(stepper_await_begin(&stepper, child_start(be_victim, (void *) commit)));

    bool followed = advance(way, steps);

    must_write(bystander, 0, 1, 's');
    assert_ok(pp_await(backend, PP_LATEST, 0));
    if (ending == KILLED_AFTER_A_CHECKPOINT)
        assert_ok(pp_checkpoint(backend));
    if (ending == GOES_ON)
        let_go_on(stepper.child);
    else
        child_kill(stepper.child);
    await_that(word_load(&backend->pool.member.roster->backends) == 1);
    pool_assert_sound();

    bool made = strcmp(runs_in_pool(data), "a5000") != 0;

    ck_assert(made || ending != GOES_ON);
    assert_in_pool(data, made ? commit->data : "a5000");
    assert_in_pool(other, made ? commit->other : "o10");
    /* What follows the commit in the pool must follow it in the log. */
    must_write(data, 5, 1, 'z');
    (void) snprintf(runs, sizeof runs, "%s", runs_in_pool(data));
    await_crash_and_recover();
    assert_on_disk("data", runs);
    assert_on_disk("other", made ? commit->other : "o10");
    return (struct outcome){followed, made};
}

START_TEST(a_commit_that_is_stopped_anywhere_delays_nobody_and_is_recovered_as_it_was_seen)
{
    const struct commit *commit = &commits[_i / ENDINGS];
    enum ending ending = _i % ENDINGS;
    uint64_t random = test_seed(1);
    size_t stops = 0, made = 0;

    logged_pool_start(SETTINGS("max_wal_size=1MB", "wal_buffer_size=1", "wal_delay=1min", "io_workers=1"));
    ck_assert(stop_after(commit, ending, RECORDING, 0).made);

    size_t stride = deaths_are_exhaustive() ? 1 : stepper.length / SAMPLED_STOPS;

    for (size_t steps = test_random(&random) % stride; steps < stepper.length; steps += stride, stops++) {
        struct outcome outcome = stop_after(commit, ending, HOPPING, steps);

        made += (outcome.followed ? outcome : stop_after(commit, ending, STEPPING, steps)).made;
    }
    ck_assert(ending == GOES_ON || made < stops);
    printf("%-62s %5zu instructions, %5zu stops, %5zu commits\n", titles[_i], stepper.length, stops, made);
    (void) fflush(stdout);
    logged_pool_end();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("log steps");
    bool can_step = stepper_works();

    for (int i = 0; can_step && i < CASES; i++) {
        (void) snprintf(titles[i], sizeof titles[i], "%s, %s", commits[i / ENDINGS].name,
                        ending_names[i % ENDINGS]);

        TCase *tcase = test_case(suite, titles[i]);

        tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
        if (deaths_are_exhaustive())
            tcase_set_timeout(tcase, 3600);
        tcase_add_loop_test(
            tcase, a_commit_that_is_stopped_anywhere_delays_nobody_and_is_recovered_as_it_was_seen, i, i + 1);
    }
    return suite;
}

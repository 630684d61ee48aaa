/* test_stress.c - the pool passes `pinpool stress`, and `pinpool stress` notices what it claims to. */
#include "tests/support/deaths.h"

#include "tests/support/command.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 8192
};

#define TINY "-c", "shared_buffers=128kB"
#define IMPATIENT "--stall-seconds", "2"
#define UNTIL_SIGNALLED "--seconds", "1000"

static size_t
count_matches(const char *pattern)
{
    glob_t matches = {0};
    size_t count = glob(pattern, 0, NULL, &matches) == 0 ? matches.gl_pathc : 0;

    globfree(&matches);
    return count;
}

/* The plain file of the run in this directory. */
static const char *
plain_file(void)
{
    static char path[64];
    glob_t matches;

    ck_assert_int_eq(glob("stress-*/plain", 0, NULL, &matches), 0);
    (void) snprintf(path, sizeof path, "%s", matches.gl_pathv[0]);
    globfree(&matches);
    return path;
}

static struct running_command
start_and_await_work(const char *const arguments[])
{
    struct running_command command = command_start(arguments);

    while (pinpool("status").code != 0)
        test_pause();
    while (pool_stat("commits") < 200)
        test_pause();
    return command;
}

static struct outcome
interrupt(struct running_command command)
{
    ck_assert_int_eq(kill(command.pid, SIGINT), 0);
    return command_finish(command);
}

static void
assert_finds(struct outcome outcome, const char *problem)
{
    assert_contains(outcome.err, problem);
    assert_contains(outcome.out, "FAILED");
    ck_assert_int_eq(outcome.code, 1);
    ck_assert_uint_eq(count_matches("stress-*/plain"), 1);
}

static pid_t
pid_with_role(const char *role)
{
    for (;;) {
        const json_t *rows = outcome_json(pinpool_ok("backends", "--all", "--json"));

        for (size_t i = 0; i < json_array_size(rows); i++)
            if (strcmp(member_string(json_array_get(rows, i), "role"), role) == 0)
                return (pid_t) member_integer(json_array_get(rows, i), "pid");
    }
}

START_TEST(sixteen_pages_survive_kills_in_every_mode)
{
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    ck_assert_int_eq(setenv("TMPDIR", test_dir(), 1), 0);

    const json_t *report =
        outcome_json(pinpool_ok("stress", "--kills", "60", "-c", "max_backends=48", "--seed", "7", "--json",
                                TINY, "-c", mode.method, "-c", mode.direct));

    ck_assert(member_boolean(report, "ok"));
    ck_assert_int_eq(member_integer(report, "kills"), 60);
    ck_assert_int_gt(member_integer(report, "forked_kills"), 0);
    ck_assert_int_gt(member_integer(report, "attached_kills"), 0);
    ck_assert_int_gt(member_integer(report, "worker_kills"), 0);
    ck_assert_int_gt(member_integer(report, "transfers"), 0);
    ck_assert_int_ge(member_integer(report, "pages_verified"), 512);
    ck_assert_uint_eq(count_matches("*"), 0);
}
END_TEST

START_TEST(logged_transactions_survive_kills_and_crashes)
{
    const json_t *report = outcome_json(
        pinpool_ok("stress", "-D", ".", "--logged", "--kills", "100", "--seed", "7", "--json", "-c",
                   _i ? "shared_buffers=128kB" : "shared_buffers=2MB", "-c", "max_wal_size=2MB"));

    ck_assert(member_boolean(report, "ok"));
    ck_assert_int_gt(member_integer(report, "crashes"), 0);
    ck_assert_int_gt(member_integer(report, "wal_writer_kills"), 0);
    ck_assert_int_gt(member_integer(report, "transactions_verified"), 0);
    ck_assert_uint_eq(count_matches("stress-*"), 0);
}
END_TEST

START_TEST(a_pool_survives_resizes_among_kills)
{
    struct running_command command = command_start(ARGUMENTS(
        "stress", "-D", ".", "--resize", "--kill", UNTIL_SIGNALLED, "--json", "-c", "shared_buffers=512kB",
        "-c", "max_shared_buffers=2MB", "-c", "max_backends=48", _i ? "--logged" : NULL));

    await_that(access("pinpool.log", F_OK) == 0);
    await_that(process_is_dead(command.pid) ||
               (pool_log_has("shared_buffers is now 128kB") && pool_log_has("shared_buffers is now 2MB")));

    struct outcome outcome = interrupt(command);

    ck_assert_msg(outcome.code == 0, "%.*s", QUOTED_BYTES, outcome.err);
    ck_assert(member_boolean(outcome_json(outcome), "ok"));
}
END_TEST

START_TEST(a_new_pool_takes_over_when_the_forked_backends_are_used_up)
{
    const json_t *report = outcome_json(
        pinpool_ok("stress", "-D", ".", "-j2", "--kills", "40", "--json", TINY, "-c", "max_backends=10"));

    ck_assert_int_gt(member_integer(report, "rounds"), 1);
    ck_assert_int_eq(member_integer(report, "kills"), 40);
}
END_TEST

START_TEST(an_interrupted_run_is_verified_reported_and_cleared_away)
{
    pattern_file("mine", PAGE_BYTES, 0, 1);

    struct outcome outcome = interrupt(
        start_and_await_work(ARGUMENTS("stress", "-D", ".", "-j8", UNTIL_SIGNALLED, "--json", TINY)));

    ck_assert_msg(outcome.code == 0, "%s", outcome.err);

    const json_t *report = outcome_json(outcome);
    const json_t *latency = json_object_get(json_object_get(report, "latency_ns"), "transfer");

    ck_assert_int_eq(member_integer(report, "kills"), 0);
    ck_assert_int_gt(member_integer(latency, "count"), 0);
    ck_assert_int_gt(member_integer(latency, "p50"), 0);
    ck_assert_int_ge(member_integer(latency, "max"), member_integer(latency, "p50"));
    ck_assert_uint_eq(count_matches("stress-*"), 0);
    ck_assert_uint_eq(count_matches("mine"), 1);
    pinpool_exits(3, "status");
}
END_TEST

START_TEST(a_run_that_cannot_start_leaves_nothing)
{
    ck_assert_int_eq(setenv("TMPDIR", test_dir(), 1), 0);
    assert_contains(pinpool_exits(1, "stress", "-c", "io_workers=0").err, "io_workers");
    assert_contains(pinpool_exits(1, "stress", "-j", "4", "-c", "max_backends=4").err, "max_backends=5");
    ck_assert_uint_eq(count_matches("*"), 0);
    pool_start(SETTINGS("shared_buffers=1MB"));
    assert_contains(pinpool_exits(1, "stress", "-D", ".", TINY).err, "already");
    ck_assert_uint_eq(count_matches("stress-*"), 0);
    pool_stop();
}
END_TEST

/* Block 0 of the run's plain file, locked by a backend of the test's own. */
struct intruder {
    pp_backend *backend;
    pp_page page;
};

static struct intruder
intrude(unsigned lock)
{
    struct intruder intruder = {.backend = pool_attach()};
    pp_file *file;

    assert_ok(pp_open(intruder.backend, plain_file(), 0, &file));
    assert_ok(pp_pin(file, 0, lock, &intruder.page));
    return intruder;
}

static void
overwrite_and_leave(struct intruder intruder, const void *page)
{
    void *bytes;

    assert_ok(pp_edit(&intruder.page, 0, PAGE_BYTES, &bytes));
    memcpy(bytes, page, PAGE_BYTES);
    assert_ok(pp_commit(intruder.backend));
    pp_detach(intruder.backend);
}

START_TEST(one_wrong_bit_is_found)
{
    struct running_command command =
        start_and_await_work(ARGUMENTS("stress", "-D", ".", "-j2", UNTIL_SIGNALLED));
    struct intruder intruder = intrude(PP_EXCLUSIVE);
    char page[PAGE_BYTES];

    memcpy(page, intruder.page.data, PAGE_BYTES);
    page[_i ? PAGE_BYTES - 1 : 8] ^= 1;
    overwrite_and_leave(intruder, page);
    assert_finds(command_finish(command),
                 _i ? "block 0: its bytes do not match" : "block 0: its account is damaged");
}
END_TEST

START_TEST(a_lost_transfer_is_found)
{
    struct running_command command =
        start_and_await_work(ARGUMENTS("stress", "-D", ".", "-j2", UNTIL_SIGNALLED));
    struct intruder intruder = intrude(PP_EXCLUSIVE);
    char old[PAGE_BYTES];

    memcpy(old, intruder.page.data, PAGE_BYTES);
    while (memcmp(old, intruder.page.data, PAGE_BYTES) == 0) {
        pp_detach(intruder.backend);
        intruder = intrude(PP_EXCLUSIVE);
    }
    overwrite_and_leave(intruder, old);
    assert_finds(command_finish(command), "block 0: a committed edit was lost");
}
END_TEST

/* The run waits for every backend to leave, so the one that this returns holds it just before the pool stops.
 */
static pp_backend *
hold_at_the_end(struct running_command *command)
{
    *command = start_and_await_work(ARGUMENTS("stress", "-D", ".", "-j2", UNTIL_SIGNALLED, TINY));

    pp_backend *backend = pool_attach();

    ck_assert_int_eq(kill(command->pid, SIGINT), 0);
    pool_await_stat("backends", 2);
    assert_ok(pp_checkpoint(backend));
    return backend;
}

START_TEST(damage_that_only_the_disk_has_is_found)
{
    struct running_command command;
    pp_backend *backend = hold_at_the_end(&command);
    int fd = open(plain_file(), O_WRONLY | O_CLOEXEC);

    ck_assert_int_eq(pwrite(fd, "\xff\xff\xff\x7f", 4, 9 * PAGE_BYTES + 12),
                     4); /* the balance's upper half */
    close(fd);
    pp_detach(backend);

    struct outcome outcome = command_finish(command);

    assert_finds(outcome, "on disk: wrong page");
    assert_contains(outcome.err, "plain, block 9");
    assert_contains(outcome.err, "the balances add up to");
}
END_TEST

START_TEST(a_stray_byte_or_segment_on_disk_is_found)
{
    struct running_command command;
    pp_backend *backend = hold_at_the_end(&command);
    const char *name = _i ? "shelf-2a.1" : "shelf-0b";
    char path[64];

    (void) snprintf(path, sizeof path, "%.*s%s", (int) strlen("stress-XXXXXX/"), plain_file(), name);

    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    ck_assert_int_eq(write(fd, "", 1), 1);
    close(fd);
    pp_detach(backend);

    struct outcome outcome = command_finish(command);

    assert_finds(outcome, "on disk: wrong file");
    assert_contains(outcome.err, _i ? "shelf-2a " : "shelf-0b ");
}
END_TEST

static const struct {
    const char *fault, *finding, *detail;
} broken_promises[] = {
    {"truncate rounds up", "after pp_truncate", "has a size of"},
    {"truncate uncovers a byte", "after pp_truncate", "stale bytes in place of zeros"},
    {"truncate stops halfway", "half of a pp_truncate", "has a size of"},
    {"truncate is busy", "pp_truncate was busy", "nobody had a page"},
    {"rename does nothing", "wrong file after", "shelf-"},
    {"rename brings a foreign byte", "wrong file after", "shelf-"},
    {"rename stops halfway", "half of a pp_rename", "is missing"},
    {"unlink does nothing", "after pp_unlink", "exists, and should not"},
    {"unlink is busy", "pp_unlink was busy", "nobody else"},
    {"unlink stops halfway", "half of a pp_unlink", "exists, and should not"},
    {"a visitor reads a foreign byte", "during a visit", "never held"},
};

/*
 * A visit may be the first to see half a call, and would word it otherwise. The seed rules that out: a lone
 * backend repeats itself exactly, in a run so long that no file is yet allowed to grow.
 */
START_TEST(a_truncate_rename_or_unlink_that_breaks_a_promise_is_found)
{
    ck_assert_int_eq(setenv("STRESS_FAULT", broken_promises[_i].fault, 1), 0);

    struct outcome outcome = command_finish(
        program_start(ARGUMENTS(build_path("tests/cli/stress/faulty-pinpool"), "stress", "-D", ".", "-j1",
                                "--seed", "1", "--seconds", "500000", TINY, "-c", "lock_timeout=1min"),
                      false));

    assert_finds(outcome, broken_promises[_i].finding);
    assert_contains(outcome.err, broken_promises[_i].detail);
}
END_TEST

static const struct {
    const char *fault, *finding;
} broken_transactions[] = {
    {"a hold keeps nothing", ", block "}, /* a wrong page if a backend meets it, or else not serializable */
    {"transactions run backwards", "not serializable"},
    {"a commit outlives an earlier one", "not a prefix"},
    {"a rollback leaves its append", "which was rolled back"},
    {"an append is torn", "no whole receipt"},
    {"await does not wait", "lost"},
    {"await forgets a crash", "though a crash lost"},
};

START_TEST(a_transaction_or_await_that_breaks_a_promise_is_found)
{
    ck_assert_int_eq(setenv("STRESS_FAULT", broken_transactions[_i].fault, 1), 0);

    /* With no room for the shelves' files, few calls sync the log, so a crash has much to lose. */
    struct running_command command =
        program_start(ARGUMENTS(build_path("tests/cli/stress/faulty-pinpool"), "stress", "-D", ".",
                                "--logged", "--kill", "--seed", "1", UNTIL_SIGNALLED, "-c", "max_files=8",
                                "-c", "max_backends=24", "-c", "shared_buffers=2MB"),
                      false);

    assert_finds(command_finish(command), broken_transactions[_i].finding);
}
END_TEST

START_TEST(a_leaked_pin_is_found)
{
    struct running_command command =
        start_and_await_work(ARGUMENTS("stress", "-D", ".", "-j2", UNTIL_SIGNALLED, IMPATIENT, TINY));
    pp_backend *backend = pool_attach();
    pp_file *file;
    pp_page page;

    pattern_file("mine", PAGE_BYTES, 0, 1);
    assert_ok(pp_open(backend, "mine", 0, &file));
    assert_ok(pp_pin(file, 0, 0, &page));
    assert_finds(interrupt(command), "leak: pinned_buffers stays at 1");
    pp_detach(backend);
}
END_TEST

START_TEST(a_stall_is_found_with_its_cause)
{
    struct running_command command =
        start_and_await_work(ARGUMENTS("stress", "-D", ".", "-j2", UNTIL_SIGNALLED, IMPATIENT, TINY));
    struct intruder intruder = intrude(PP_EXCLUSIVE);
    struct outcome outcome = command_finish(command);

    assert_finds(outcome, "stall: backend");
    assert_contains(outcome.err, "waits for content lock");
    pp_detach(intruder.backend);
}
END_TEST

START_TEST(a_death_that_it_did_not_cause_is_found)
{
    struct running_command command =
        start_and_await_work(ARGUMENTS("stress", "-D", ".", "-j2", UNTIL_SIGNALLED, TINY));

    ck_assert_int_eq(kill(pid_with_role(_i ? "checkpointer" : "attached"), SIGKILL), 0);
    while (_i && pool_stat("workers_restarted") == 0)
        test_pause();
    assert_finds(_i ? interrupt(command) : command_finish(command), _i ? "a worker died" : "died: Killed");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("stress");
    TCase *passes = test_case(suite, "passes");
    TCase *notices = test_case(suite, "notices");
    TCase *logged = test_case(suite, "logged");

    tcase_add_loop_test(passes, sixteen_pages_survive_kills_in_every_mode, 0, IO_MODES);
    tcase_add_loop_test(logged, logged_transactions_survive_kills_and_crashes, 0, 2);
    tcase_add_loop_test(logged, a_transaction_or_await_that_breaks_a_promise_is_found, 0,
                        sizeof broken_transactions / sizeof *broken_transactions);
    tcase_add_loop_test(test_case(suite, "resizes"), a_pool_survives_resizes_among_kills, 0, 2);
    tcase_add_test(passes, a_new_pool_takes_over_when_the_forked_backends_are_used_up);
    tcase_add_test(passes, an_interrupted_run_is_verified_reported_and_cleared_away);
    tcase_add_test(passes, a_run_that_cannot_start_leaves_nothing);
    tcase_add_loop_test(notices, one_wrong_bit_is_found, 0, 2);
    tcase_add_test(notices, a_lost_transfer_is_found);
    tcase_add_test(notices, damage_that_only_the_disk_has_is_found);
    tcase_add_loop_test(notices, a_stray_byte_or_segment_on_disk_is_found, 0, 2);
    tcase_add_loop_test(notices, a_truncate_rename_or_unlink_that_breaks_a_promise_is_found, 0,
                        sizeof broken_promises / sizeof *broken_promises);
    tcase_add_test(notices, a_leaked_pin_is_found);
    tcase_add_test(notices, a_stall_is_found_with_its_cause);
    tcase_add_loop_test(notices, a_death_that_it_did_not_cause_is_found, 0, 2);
    return suite;
}

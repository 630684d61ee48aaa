/*
 * test_log_deaths.c - kills a worker at an entry to or exit from a system call, along one logged operation,
 * and then crashes the pool. The caller must notice nothing, and recovery must find all that it did. Recovery
 * itself is killed likewise. `make check` takes a sample of the places. `make torture` takes each several
 * times, and also steps a random way past it.
 */
#include "tests/support/crashing.h"

#include "bufmgr/footprint.h"
#include "bufmgr/open_file.h"
#include "tests/support/stepper.h"
#include "tests/support/tracer.h"
#include "tests/support/wrappers/intercept.h"
#include "wal/recovery.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TORTURE_PASSES = 4,
    MOST_EXTRA_STEPS = 300
};

/* Log files of 64kB, and rings so small that all but the least commits lend their pages. */
#define TIGHT_LOG                                                                                            \
    "max_wal_size=1MB", "wal_buffer_size=1", "wal_delay=1min", "io_workers=1", "shared_buffers=128"

static int
commit_and_await(pp_backend *caller, pp_file *file)
{
    return try_write(file, 0, 10, 'b') || pp_await(caller, PP_LATEST, 0);
}

static int
write_a_frame_over_two_files(pp_backend *caller, pp_file *file)
{
    return pp_begin(caller, 0) || try_write(file, 0, 20 * PAGE, 'b') || pp_commit(caller) ||
           pp_await(caller, PP_LATEST, 0);
}

static int
truncate_and_extend(pp_backend *caller, pp_file *file)
{
    (void) caller;
    return pp_truncate(file, 100) || pp_extend(file, 1, NULL);
}

static int
evict_and_bind_again(pp_backend *caller, pp_file *file)
{
    return pp_evict(file) || commit_and_await(caller, file);
}

static int
go_round_the_log(pp_backend *caller, pp_file *file)
{
    int status = 0;

    for (int i = 0; status == 0 && i < 16; i++)
        status = pp_begin(caller, 0) || try_write(file, 0, 20 * PAGE, (char) ('b' + i)) || pp_commit(caller);
    return status;
}

static int
rename_over_another(pp_backend *caller, pp_file *file)
{
    (void) file;
    return pp_rename(caller, "data", "other");
}

static int
unlink_another(pp_backend *caller, pp_file *file)
{
    (void) file;
    return pp_unlink(caller, "other", 0);
}

/* "data" begins as a5000 and "other" as o10, in the log alone. The caller ends by writing one z to its file.
 */
static const struct scenario {
    const char *name;
    uint32_t worker;
    unsigned stride; /* of the sample */
    actor_fn *call;
    const char *data, *other;
} scenarios[] = {
    {"a commit", WAL_WRITER_SLOT, 1, commit_and_await, "z1 b9 a4990", "o10"},
    {"a large commit", WAL_WRITER_SLOT, 6, write_a_frame_over_two_files, "z1 b81919", "o10"},
    {"a truncate", WAL_WRITER_SLOT, 6, truncate_and_extend, "z1 a99 _8092", "o10"},
    {"a truncate", IO_WORKER_SLOT, 10, truncate_and_extend, "z1 a99 _8092", "o10"},
    {"an evict", IO_WORKER_SLOT, 30, evict_and_bind_again, "z1 b9 a4990", "o10"},
    {"making room", IO_WORKER_SLOT, 150, go_round_the_log, "z1 q81919", "o10"},
    {"making room", CHECKPOINTER_SLOT, 40, go_round_the_log, "z1 q81919", "o10"},
    {"a rename", FILE_WORKER_SLOT, 30, rename_over_another, "missing", "z1 a4999"},
    {"an unlink", FILE_WORKER_SLOT, 15, unlink_another, "z1 a4999", "missing"},
};

static int
be_caller(void *arg)
{
    const struct scenario *scenario = arg;
    pp_backend *caller;
    pp_file *file;

    if (pp_attach(test_dir(), &caller) == 0 && pp_open(caller, "data", PP_LOGGED, &file) == 0 &&
        scenario->call(caller, file) == 0 && try_write(file, 0, 1, 'z') == 0 &&
        pp_await(caller, PP_LATEST, 0) == 0)
        return pp_detach(caller);
    (void) fprintf(stderr, "%s: %s\n", scenario->name, pp_errmsg());
    return 1;
}

static void
make_afresh(const char *path, size_t length, char letter)
{
    pp_unlink(backend, path, 0);

    pp_file *file = open_logged(path, 0);

    must_write(file, 0, length, letter);
    assert_ok(pp_close(file));
}

static void
make_both_files(void)
{
    make_afresh("data", 5000, 'a');
    make_afresh("other", 10, 'o');
    assert_ok(pp_await(backend, PP_LATEST, 0));
}

/* tracer_advance() ends early for any child's end, so crash() has to have reaped the last launcher. */
static bool
kill_worker_at(const struct scenario *scenario, uint64_t boundary, uint64_t extra_steps)
{
    make_both_files();

    pid_t worker = slot_pid(backend, scenario->worker);

    tracer_seize(worker);

    pid_t caller = child_start(be_caller, (void *) scenario);
    bool in_time = tracer_advance(worker, boundary, extra_steps);

    tracer_kill(worker);
    child_join(caller);
    pool_await_stat("workers_restarted", 1);
    pool_assert_sound();
    ck_assert_uint_le(log_bytes(), 1 << 20);
    crash_and_recover();
    assert_on_disk("data", scenario->data);
    assert_on_disk("other", scenario->other);
    return in_time;
}

START_TEST(a_logged_operation_is_whole_and_durable_wherever_a_worker_dies)
{
    const struct scenario *scenario = &scenarios[_i];
    uint64_t stride = deaths_are_exhaustive() ? 1 : scenario->stride;
    uint64_t random = test_seed(1);
    unsigned kills = 0;

    logged_pool_start(SETTINGS(TIGHT_LOG));
    for (int pass = 0; pass < (deaths_are_exhaustive() ? TORTURE_PASSES : 1); pass++)
        for (uint64_t boundary = test_random(&random) % stride;
             kill_worker_at(scenario, boundary, pass ? test_random(&random) % MOST_EXTRA_STEPS : 0);
             boundary += stride)
            kills++;
    ck_assert_uint_gt(kills, 0);
    printf("the %-14s in %-16s %5u kills\n",
           scenario->worker == WAL_WRITER_SLOT
               ? "WAL writer"
               : member_role_name(member_worker_role(&backend->pool.member, scenario->worker)),
           scenario->name, kills);
    (void) fflush(stdout);
    logged_pool_end();
}
END_TEST

START_TEST(the_heir_finishes_the_frame_of_a_writer_that_died_with_the_launcher)
{
    logged_pool_start(SETTINGS(TIGHT_LOG));
    make_both_files();
    pool_assert_idle();

    pp_file *file = open_logged("data", 0);

    intercept_hold_next(_i ? ON_SYNC : ON_WRITE);
    must_write(file, 0, 10, 'b');
    assert_fails(pp_await(backend, PP_LATEST, PP_NOWAIT), EAGAIN, "not durable yet");
    intercept_await_held();
    must_write(file, PAGE, 10, 'c');
    child_kill(small_pool_launcher());
    process_end(slot_pid(backend, WAL_WRITER_SLOT));
    await_that(word_load(&backend->pool.member.roster->dismissed));
    assert_on_disk("data", "b10 a4086 c10 a894");
    ck_assert_uint_eq(log_bytes(), 0);
    assert_ok(pp_detach(backend));
}
END_TEST

static int
stop_and_evict(pp_backend *caller, pp_file *file)
{
    (void) caller;
    return raise(SIGSTOP) ? 1 : pp_evict(file);
}

static int
stop_and_truncate(pp_backend *caller, pp_file *file)
{
    (void) caller;
    return raise(SIGSTOP) ? 1 : pp_truncate(file, 1);
}

/*
 * The call's worker dies while it awaits its first record. Its successor finds the pin of a backend that was
 * stopped before it saw the claim, and gives up.
 */
static pp_file *
abandon_after_a_record(actor_fn *act, bool unbound)
{
    struct pool *pool = &backend->pool;
    pid_t writer = slot_pid(backend, WAL_WRITER_SLOT);
    pp_file *file = open_logged("data", 0);

    open_flags = PP_LOGGED;

    struct actor actor = actor_start(act);
    const AO_t *call = &pool->aio.handles[(size_t) actor.slot * pool->aio.slot_handles].word;

    await_that(process_state(actor.pid) == 'T');
    assert_ok(unbound ? pp_evict(file) : pp_sync(file));
    assert_in_pool(file, "a5000");
    pool_assert_idle();

    buffer_id buffer = buftable_lookup(&pool->bufmgr.table, file->first_tag);

    process_freeze(writer);
    kill(actor.pid, SIGCONT);
    await_that(word_load(&log_state()->requested) > word_load(&log_state()->durable));
    footprint_pin(&pool->bufmgr, buffer);
    process_end(slot_pid(backend, aio_actor_of(word_load(call))));
    kill(writer, SIGCONT);
    ck_assert_int_eq(actor_result(&actor), -EBUSY);
    footprint_unpin(&pool->bufmgr, buffer, HOLDS_PIN);
    child_kill(actor.pid);
    pool_assert_sound();
    return file;
}

START_TEST(a_file_whose_worker_died_while_taking_it_out_of_the_log_can_still_be_changed)
{
    logged_pool_start(SETTINGS(TIGHT_LOG));
    make_both_files();

    pp_file *file = abandon_after_a_record(stop_and_evict, false);

    if (_i)
        assert_ok(pp_rename(backend, "data", "other"));
    must_write(file, 0, 10, 'b');
    await_crash_and_recover();
    assert_on_disk(_i ? "other" : "data", "b10 a4990");
    logged_pool_end();
}
END_TEST

START_TEST(a_file_whose_worker_died_while_taking_it_into_the_log_can_still_be_changed_from_outside)
{
    logged_pool_start(SETTINGS(TIGHT_LOG));
    make_both_files();
    assert_ok(pp_evict(abandon_after_a_record(stop_and_truncate, true)));
    put_on_disk("data", "n6000");
    await_crash_and_recover();
    assert_on_disk("data", "n6000");
    logged_pool_end();
}
END_TEST

static int
recover_when_traced(void *arg)
{
    struct member logger = {.log_fd = -1, .log_dir_fd = -1};
    struct wal_checkpoint next;
    int dir_fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    while (!word_load(arg))
        deaths_pause();
    /* Nothing that a sanitizer does at an exit works under ptrace. */
    _exit(recovery_run(&(struct recovery_options){.dir_fd = dir_fd, .dir = ".", .logger = &logger}, &next) <
          0);
}

/* Each try goes a little further, on what the ones before have left. */
START_TEST(a_recovery_that_is_killed_again_and_again_comes_to_the_same_end)
{
    AO_t *is_traced = shared_alloc(sizeof *is_traced);
    unsigned kills = 0;

    logged_pool_start(SETTINGS(TIGHT_LOG));
    make_both_files();

    pp_file *segmented = open_logged("long", PP_SEGMENTED);

    must_write(segmented, 0, 9 * PAGE, 'x');
    assert_ok(pp_checkpoint(backend));
    assert_ok(pp_truncate(segmented, 10));
    must_write(segmented, 5 * PAGE, 10, 'y');
    open_flags = PP_LOGGED;
    intercept_hold_next(ON_RENAME); /* its intent is durable by then */

    struct actor renamer = actor_start(rename_over_another);

    intercept_await_held();
    crash();
    child_kill(renamer.pid);
    for (bool in_time = true; in_time; kills++) {
        word_store(is_traced, false);

        pid_t child = child_start(recover_when_traced, is_traced);

        tracer_seize(child);
        word_store(is_traced, true);
        in_time = tracer_advance(child, deaths_are_exhaustive() ? kills : 6 * kills, 0);
        tracer_kill(child);
    }
    ck_assert_uint_gt(kills, 10);
    logged_pool_start(NULL);
    assert_on_disk("data", "missing");
    assert_on_disk("other", "a5000");
    assert_on_disk("long", "x10 _16374");
    assert_on_disk("long.1", "_4096 y10");
    assert_in_pool(must_open(backend, "long", PP_SEGMENTED | PP_RDONLY), "x10 _20470 y10");
    logged_pool_end();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("log deaths");
    TCase *tcase = test_case(suite, "deaths");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, the_heir_finishes_the_frame_of_a_writer_that_died_with_the_launcher, 0, 2);
    tcase_add_loop_test(tcase, a_file_whose_worker_died_while_taking_it_out_of_the_log_can_still_be_changed,
                        0, 2);
    tcase_add_test(tcase,
                   a_file_whose_worker_died_while_taking_it_into_the_log_can_still_be_changed_from_outside);
    if (deaths_are_exhaustive())
        tcase_set_timeout(tcase, 3600);
    if (stepper_works()) {
        tcase_add_loop_test(tcase, a_logged_operation_is_whole_and_durable_wherever_a_worker_dies, 0,
                            sizeof scenarios / sizeof *scenarios);
        tcase_add_test(tcase, a_recovery_that_is_killed_again_and_again_comes_to_the_same_end);
    }
    return suite;
}

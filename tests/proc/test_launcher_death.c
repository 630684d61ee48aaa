/* test_launcher_death.c - the launcher dies, or all of the pool's own processes do. */
#include "bufmgr/dirty_map.h"
#include "proc/control.h"
#include "proc/launcher.h"
#include "tests/support/deaths.h"

#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCKS = 32,
    COMMITTED = 7,
    UNCOMMITTED = 666,
    WORKERS = LAUNCHER_SLOT - IO_WORKER_SLOT
};

#define CLEAN_END "pool stopped; every committed edit is written and synced"

static pid_t launcher;
static pid_t workers[WORKERS];
static pp_backend *backend;
static pp_file *data;

static struct {
    AO_t syncs_are_held, syncer; /* the pid of the last one held */
    AO_t synced_word;            /* of block 0, as the last sync found it */
    AO_t locks_refused;
    AO_t undos_to_live; /* the launcher dies as it comes to that edit of a dead backend's */
    AO_t acknowledged;
} * shared;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(fdatasync) __real_fdatasync, __wrap_fdatasync;
__typeof__(flock) __real_flock, __wrap_flock;
__typeof__(dirty_map_mark) __real_dirty_map_mark, __wrap_dirty_map_mark;

int
__wrap_fdatasync(int fd)
{
    uint64_t word = 0;

    word_store(&shared->syncer, (AO_t) getpid());
    await_that(!word_load(&shared->syncs_are_held));
    if (pread(fd, &word, sizeof word, 0) == sizeof word)
        word_store(&shared->synced_word, word);
    return __real_fdatasync(fd);
}

int
__wrap_flock(int fd, int operation)
{
    int result = __real_flock(fd, operation);

    word_add(&shared->locks_refused, result != 0);
    return result;
}

void
__wrap_dirty_map_mark(const struct bufmgr *bufmgr, buffer_id buffer)
{
    if (bufmgr->member->slot == LAUNCHER_SLOT && word_add(&shared->undos_to_live, (AO_t) -1) == 1)
        (void) raise(SIGKILL);
    __real_dirty_map_mark(bufmgr, buffer);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Leaves a commit on block 0 that is only in the pool. */
static void
start(const struct io_mode *mode)
{
    shared = shared_alloc(sizeof *shared);
    zero_file("data", BLOCKS);
    launcher = pool_start(SMALL_POOL(mode ? mode->method : "io_method=auto", mode ? mode->direct : NULL));
    backend = pool_attach();
    for (uint32_t i = 0; i < WORKERS; i++)
        workers[i] = worker_await_idle(backend, IO_WORKER_SLOT + i);
    assert_ok(pp_open(backend, "data", 0, &data));
    assert_ok(word_commit(backend, data, 0, COMMITTED));
}

static void
await_workers_end(void)
{
    for (int i = 0; i < WORKERS; i++)
        await_that(process_is_dead(workers[i]));
}

static void
assert_written_out(void)
{
    await_workers_end();
    ck_assert(pool_log_has("the launcher died; closing the pool") && pool_log_has(CLEAN_END));
    ck_assert_uint_eq(word_load(&shared->synced_word), COMMITTED);
    ck_assert_uint_eq(word_on_disk("data", 0), COMMITTED);
    ck_assert_uint_eq(word_on_disk("data", 1), 0);
}

/* Block 0 is cached, so the first three would be hits. */
static void
assert_calls_fail(void)
{
    pp_page page;
    pp_view view;
    uint64_t word;
    pp_file *file;

    assert_fails(pp_pin(data, 0, 0, &page), ESHUTDOWN, "its launcher died");
    assert_fails(pp_peek(data, 0, &view), ESHUTDOWN, "its launcher died");
    assert_fails(pp_pread(data, &word, sizeof word, 0), ESHUTDOWN, "its launcher died");
    assert_fails(pp_pin(data, BLOCKS - 1, 0, &page), ESHUTDOWN, "its launcher died");
    assert_fails(pp_sync(data), ESHUTDOWN, "its launcher died");
    assert_fails(pp_open(backend, "data", 0, &file), ESHUTDOWN, "its launcher died");
}

static void
assert_a_new_pool_works(void)
{
    pp_file *file;

    pool_start(SMALL_POOL("io_method=auto"));

    pp_backend *fresh = pool_attach();

    assert_ok(pp_open(fresh, "data", 0, &file));
    ck_assert_uint_eq(word_in_pool(file, 0), COMMITTED);
    assert_ok(word_commit(fresh, file, 1, 1));
    assert_ok(pp_detach(fresh));
    pool_stop();
    ck_assert_uint_eq(word_on_disk("data", 1), 1);
}

static int
open_two_edits(pp_backend *own, pp_file *file)
{
    pp_page pages[2];

    (void) own;
    return word_begin_edit(file, 0, UNCOMMITTED, &pages[0]) ||
           word_begin_edit(file, 1, UNCOMMITTED, &pages[1]);
}

START_TEST(the_workers_write_every_commit_and_no_open_edit_and_exit)
{
    struct io_mode mode;
    uint64_t word = COMMITTED;

    if (!io_mode_get(_i, &mode))
        return;
    start(&mode);
    ck_assert_int_eq(pp_pwrite(data, &word, sizeof word, (BLOCKS + 1) * (uint64_t) SMALL_PAGE), sizeof word);
    assert_ok(open_two_edits(backend, data));
    child_kill(launcher);
    assert_written_out();
    ck_assert_uint_eq(word_on_disk("data", BLOCKS + 1), COMMITTED);
    assert_fails(pp_commit(backend), ESHUTDOWN, "its launcher died");
    assert_calls_fail();
    assert_ok(pp_detach(backend));
    assert_a_new_pool_works();
}
END_TEST

START_TEST(a_stopped_backend_with_open_edits_does_not_hold_up_the_writing_out)
{
    start(NULL);

    struct actor editor = actor_run(open_two_edits);

    process_freeze(editor.pid);
    child_kill(launcher);
    assert_written_out();
    assert_a_new_pool_works();
    child_kill(editor.pid);
}
END_TEST

START_TEST(edits_of_a_dead_backend_that_nobody_reclaimed_are_not_written)
{
    start(NULL);

    struct actor editor = actor_run(open_two_edits);

    process_freeze(launcher);
    child_kill(editor.pid);
    child_kill(launcher);
    assert_written_out();
}
END_TEST

START_TEST(a_launcher_that_dies_half_way_through_a_rollback_leaves_no_half_edit)
{
    start(NULL);
    word_store(&shared->undos_to_live, 2);
    child_kill(actor_run(open_two_edits).pid);
    assert_written_out();
}
END_TEST

static int
lock_first_page(pp_backend *own, pp_file *file)
{
    pp_page page;

    (void) own;
    return pp_pin(file, 0, PP_EXCLUSIVE, &page);
}

static void
kill_whole_pool(void)
{
    process_freeze(launcher);
    for (int i = 0; i < WORKERS; i++)
        process_end(workers[i]);
    child_kill(launcher);
}

/* The second time round, no worker is left to wake them. */
START_TEST(backends_asleep_on_a_lock_or_a_call_get_eshutdown)
{
    if (_i && !test_has_nets())
        return;
    start(NULL);
    assert_ok(open_two_edits(backend, data));
    word_store(&shared->syncs_are_held, true);

    struct actor locker = actor_start(lock_first_page);
    struct actor syncer = actor_start(act_by_syncing);

    slot_await_sleep(backend, locker.slot, WAIT_CONTENT_LOCK);
    await_that(word_load(&shared->syncer));
    if (_i)
        kill_whole_pool();
    else
        child_kill(launcher);
    ck_assert_int_eq(actor_result(&locker), -ESHUTDOWN);
    ck_assert_int_eq(actor_result(&syncer), -ESHUTDOWN);
    word_store(&shared->syncs_are_held, false);
    await_workers_end();
    child_kill(locker.pid);
    child_kill(syncer.pid);
}
END_TEST

static int
count_upwards(pp_backend *own, pp_file *file)
{
    int status;

    for (uint64_t count = 1; (status = word_commit(own, file, 2, count)) == 0; count++)
        word_store(&shared->acknowledged, count);
    return status;
}

START_TEST(a_commit_that_races_with_the_death_is_written_or_refused)
{
    start(NULL);

    struct actor counter = actor_start(count_upwards);

    await_that(word_load(&shared->acknowledged) > 1000);
    child_kill(launcher);
    ck_assert_int_eq(actor_result(&counter), -ESHUTDOWN);
    assert_written_out();
    ck_assert_uint_eq(word_on_disk("data", 2), word_load(&shared->acknowledged));
    child_kill(counter.pid);
}
END_TEST

static pid_t
orphan_pool_and_hold_its_heir(void)
{
    word_store(&shared->syncs_are_held, true);
    child_kill(launcher);
    await_that(word_load(&shared->syncer));
    return (pid_t) word_load(&shared->syncer);
}

START_TEST(the_last_worker_finishes_what_three_dead_heirs_began)
{
    start(NULL);

    pid_t heir = orphan_pool_and_hold_its_heir();

    for (int i = 1; i < WORKERS; i++) {
        process_end(heir);
        await_that((pid_t) word_load(&shared->syncer) != heir);
        heir = (pid_t) word_load(&shared->syncer);
    }
    word_store(&shared->syncs_are_held, false);
    assert_written_out();
}
END_TEST

static int
start_daemon(void *arg)
{
    (void) arg;
    return launcher_start(test_dir(), SMALL_POOL("io_method=auto")) < 0;
}

START_TEST(start_waits_for_the_old_workers_and_then_works)
{
    pp_backend *fresh;
    pp_file *file;

    start(NULL);
    orphan_pool_and_hold_its_heir();

    pid_t starter = child_start(start_daemon, NULL);

    await_that(word_load(&shared->locks_refused) >= 3 || process_is_dead(starter));
    ck_assert(!process_is_dead(starter));
    ck_assert_int_eq(pp_attach(test_dir(), &fresh), -ECONNREFUSED);
    word_store(&shared->syncs_are_held, false);
    child_join(starter);
    ck_assert(pool_log_has(CLEAN_END));
    fresh = pool_attach();
    assert_ok(pp_open(fresh, "data", 0, &file));
    ck_assert_uint_eq(word_in_pool(file, 0), COMMITTED);
    assert_ok(pp_detach(fresh));
    assert_ok(control_stop(test_dir(), false));
}
END_TEST

/* The test's pool has a dirty page of inner/data. Returns a backend of another pool, in inner/. */
static pp_backend *
start_nested_pools(void)
{
    pp_backend *inner;
    pp_file *file;

    ck_assert_int_eq(mkdir("inner", 0700), 0);
    zero_file("inner/data", BLOCKS);
    start(NULL);
    assert_ok(pp_open(backend, "inner/data", 0, &file));
    assert_ok(word_commit(backend, file, 0, COMMITTED));
    assert_ok(launcher_start("inner", SMALL_POOL("io_method=auto")));
    assert_ok(pp_attach("inner", &inner));
    return inner;
}

START_TEST(a_nested_pool_gets_a_file_only_once_the_orphaned_pool_has_written_it)
{
    pp_backend *inner = start_nested_pools();
    pp_file *file;

    orphan_pool_and_hold_its_heir();
    assert_fails(pp_open(inner, "data", 0, &file), EBUSY, "another pool");
    word_store(&shared->syncs_are_held, false);
    await_workers_end();
    assert_ok(pp_open(inner, "data", 0, &file));
    ck_assert_uint_eq(word_in_pool(file, 0), COMMITTED);
    assert_ok(pp_detach(inner));
    assert_ok(control_stop("inner", false));
}
END_TEST

/* Either the nested pool is refused, or the first one has lost the file and knows it. */
START_TEST(two_pools_do_not_both_write_a_file_after_a_file_worker_dies)
{
    pp_backend *inner = start_nested_pools();
    pp_file *file;

    process_freeze(launcher);
    process_end(slot_pid(backend, FILE_WORKER_SLOT));

    int status = pp_open(inner, "data", 0, &file);

    kill(launcher, SIGCONT);
    pool_await_stat("workers_restarted", 1);
    worker_await_idle(backend, FILE_WORKER_SLOT);
    ck_assert(status == 0 || status == -EBUSY);
    ck_assert_int_eq(pp_checkpoint(backend) == 0, status == -EBUSY);
    ck_assert_uint_eq(word_on_disk("inner/data", 0), status == -EBUSY ? COMMITTED : 0);
    assert_ok(pp_detach(inner));
    assert_ok(control_stop("inner", false));
    assert_ok(control_stop(test_dir(), true));
}
END_TEST

START_TEST(after_all_its_processes_die_synced_data_is_intact_and_a_new_pool_starts)
{
    pp_page page;

    start(NULL);
    assert_ok(pp_sync(data));
    assert_ok(word_begin_edit(data, 1, UNCOMMITTED, &page));
    kill_whole_pool();
    assert_calls_fail();
    assert_a_new_pool_works();

    /* This backend has lingered through the new pool's whole life. */
    assert_fails(pp_commit(backend), ESHUTDOWN, "its launcher died");
    assert_ok(pp_detach(backend));
    ck_assert_uint_eq(word_on_disk("data", 1), 1);
}
END_TEST

static int
linger(pp_backend *own, int index, void *arg)
{
    pp_file *file;
    pp_view view;
    int status = pp_open(own, "data", 0, &file);

    (void) index, (void) arg;
    while (status == 0 && (status = pp_peek(file, 0, &view)) == 0) {
        word_store(&shared->acknowledged, true);
        test_pause();
    }
    word_store(&shared->acknowledged, (AO_t) -status);
    pause();
    return 0;
}

static int
run_a_lingerer(void *arg)
{
    return pp_run(test_dir(), SMALL_POOL("io_method=auto"), 1, linger, arg) != -ESHUTDOWN;
}

START_TEST(a_forked_backend_that_lingers_does_not_keep_the_directory_locked)
{
    start(NULL);
    assert_ok(pp_detach(backend));
    pool_stop();

    pid_t runner = child_start(run_a_lingerer, NULL);

    await_that(word_load(&shared->acknowledged));
    backend = pool_attach();
    process_end(slot_pid(backend, LAUNCHER_SLOT));
    await_that(word_load(&shared->acknowledged) == ESHUTDOWN);
    assert_a_new_pool_works();
    process_end(slot_pid(backend, 0));
    child_join(runner);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("launcher death");
    TCase *tcase = test_case(suite, "launcher");

    tcase_add_loop_test(tcase, the_workers_write_every_commit_and_no_open_edit_and_exit, 0, IO_MODES);
    tcase_add_test(tcase, a_stopped_backend_with_open_edits_does_not_hold_up_the_writing_out);
    tcase_add_test(tcase, edits_of_a_dead_backend_that_nobody_reclaimed_are_not_written);
    tcase_add_test(tcase, a_launcher_that_dies_half_way_through_a_rollback_leaves_no_half_edit);
    tcase_add_loop_test(tcase, backends_asleep_on_a_lock_or_a_call_get_eshutdown, 0, 2);
    tcase_add_loop_test(tcase, a_commit_that_races_with_the_death_is_written_or_refused, 0, 10);
    tcase_add_test(tcase, the_last_worker_finishes_what_three_dead_heirs_began);
    tcase_add_test(tcase, start_waits_for_the_old_workers_and_then_works);
    tcase_add_test(tcase, a_nested_pool_gets_a_file_only_once_the_orphaned_pool_has_written_it);
    tcase_add_test(tcase, two_pools_do_not_both_write_a_file_after_a_file_worker_dies);
    tcase_add_test(tcase, after_all_its_processes_die_synced_data_is_intact_and_a_new_pool_starts);
    tcase_add_test(tcase, a_forked_backend_that_lingers_does_not_keep_the_directory_locked);
    return suite;
}

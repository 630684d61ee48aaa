/*
 * test_slow_files.c - a file that hangs holds up no other. Nothing here is timed: the sick files hang until
 * the test cures them, so a call that waited for one would never return.
 */
#include "tests/support/deaths.h"
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "proc/control.h"
#include "proc/inspect.h"
#include "storage/stall.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    BUFFERS = 64,
    FIRST_DEPUTY_SLOT = LAUNCHER_SLOT + 4 /* after the publisher's, the WAL writer's and the warmer's */
};

static pp_backend *backend;

static void
start(void)
{
    backend = small_pool_start(SETTINGS("io_workers=1"));
}

static int
write_and_sync(pp_file *file)
{
    return try_write(file, 0, 10, 'x') || pp_sync(file);
}

static int
do_nothing(pp_file *file)
{
    return file == NULL;
}

/* Returns once one more call is hanging. */
static pid_t
start_hung_call(int (*call)(pp_file *file), const char *path)
{
    unsigned before = intercept_hanging();
    pid_t child = start_call(call, path);

    await_that(intercept_hanging() > before);
    return child;
}

static const char *
make_sick_file(int number)
{
    static char name[32];

    (void) snprintf(name, sizeof name, "sick%d", number);
    put_on_disk(name, "a10");
    return name;
}

/* Everything that needs a worker, and more pages than the pool has. */
static void
use_a_healthy_file(void)
{
    pp_file *file = must_open(backend, "new", PP_CREATE);

    must_write(file, 0, 200 * PAGE, 'h');
    assert_ok(pp_extend(file, 1, NULL));
    assert_in_pool(file, "h819200 _4096");
    assert_ok(pp_truncate(file, 5000));
    assert_ok(pp_sync(file));
    assert_ok(pp_close(file));
    assert_ok(pp_rename(backend, "new", "newer"));
    assert_on_disk("newer", "h5000");
    assert_ok(pp_unlink(backend, "newer", 0));
}

START_TEST(a_hung_write_holds_up_no_other_file)
{
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    backend = small_pool_start(SETTINGS(mode.method, mode.direct, "io_workers=1"));
    intercept_hang_sick(ON_WRITE);
    must_write(must_open(backend, "sick", PP_CREATE), 0, 48 * PAGE, 's');
    use_a_healthy_file();
    ck_assert_uint_gt(intercept_hanging(), 0);
    intercept_cure();
    small_pool_end(backend);
    assert_on_disk("sick", "s196608");
}
END_TEST

START_TEST(hung_syncs_or_opens_hold_up_no_other_file)
{
    int (*call)(pp_file *) = _i ? do_nothing : write_and_sync;
    pid_t callers[6];

    start();
    intercept_hang_sick(_i ? ON_OPEN : ON_SYNC);
    for (int i = 0; i < 3; i++)
        callers[i] = start_hung_call(call, make_sick_file(i));
    for (int i = 3; i < 6; i++)
        callers[i] = start_call(call, "sick0");
    use_a_healthy_file();
    ck_assert_uint_eq(intercept_hanging(), 3); /* a file keeps one worker, however many want it */
    ck_assert(pool_log_has("started a deputy for a stuck %s", _i ? "file worker" : "io worker"));
    intercept_cure();
    for (int i = 0; i < 6; i++)
        child_join(callers[i]);
    small_pool_end(backend);
}
END_TEST

static int
write_more_than_the_pool_holds(pp_file *file)
{
    return try_write(file, 0, 200 * PAGE, 's');
}

START_TEST(the_writers_of_a_stalled_file_leave_buffers_for_the_others)
{
    start();
    intercept_hang_sick(ON_WRITE);

    pid_t syncer = start_hung_call(write_and_sync, make_sick_file(0));

    await_that(stall_any(&backend->pool.storage));

    pid_t writer = start_hung_call(write_more_than_the_pool_holds, "sick0");

    ck_assert_uint_lt(pool_stat("dirty_buffers"), BUFFERS * 3 / 4);
    use_a_healthy_file();
    intercept_cure();
    child_join(syncer);
    child_join(writer);
    small_pool_end(backend);
    assert_on_disk("sick0", "s819200");
}
END_TEST

static int
pin_second_page(pp_file *file)
{
    pp_page page;

    return pp_pin(file, 1, 0, &page) || pp_release(&page);
}

START_TEST(in_a_pool_full_of_hung_pages_a_miss_waits_for_whichever_buffer_comes_free)
{
    start();

    pp_page page = must_pin(must_make(backend, "healthy", "h8192"), 0, 0);

    intercept_hang_sick(ON_WRITE);
    must_write(must_open(backend, "sick", PP_CREATE), 0, (BUFFERS - 1) * PAGE, 's');

    pid_t reader = start_hung_call(pin_second_page, "healthy");

    await_that(stall_any(&backend->pool.storage));
    if (_i)
        intercept_cure();
    else
        assert_ok(pp_release(&page));
    child_join(reader);
    intercept_cure();
    small_pool_end(backend);
}
END_TEST

START_TEST(a_disk_whose_syncs_all_hang_gets_its_share_of_deputies_and_is_still_written)
{
    enum {
        SYNCERS = MAX_DEPUTIES / 2 + 3
    };
    pid_t syncers[SYNCERS];

    backend = small_pool_start(SETTINGS("io_workers=1", "max_backends=16"));
    intercept_hang_sick(ON_SYNC);
    for (int i = 0; i < SYNCERS; i++)
        syncers[i] = start_call(write_and_sync, make_sick_file(i));
    await_that(intercept_hanging() > MAX_DEPUTIES / 2 &&
               word_load(&backend->pool.storage.table->stuck_workers) > MAX_DEPUTIES / 2);

    pp_file *file = must_open(backend, "healthy", PP_CREATE);

    assert_ok(pp_extend(file, 1, NULL));
    must_write(file, 0, 200 * PAGE, 'h');
    assert_ok(pp_flush(file));
    ck_assert_uint_eq(intercept_hanging(), 1 + MAX_DEPUTIES / 2);
    intercept_cure();
    for (int i = 0; i < SYNCERS; i++)
        child_join(syncers[i]);
    small_pool_end(backend);
}
END_TEST

static int
ask_for_a_checkpoint(void *arg)
{
    (void) arg;
    return control_checkpoint(test_dir()) != 0;
}

START_TEST(a_hung_checkpoint_is_logged_and_a_deputy_saves_the_other_files)
{
    start();
    must_write(must_make(backend, "sick", "a10"), 0, 5, 's');
    must_write(must_make(backend, "healthy", "a10"), 0, 5, 'h');
    intercept_hang_sick(ON_WRITE);

    pid_t asker = child_start(ask_for_a_checkpoint, NULL);

    await_that(intercept_count(ON_SYNC) > 0);
    assert_on_disk("healthy", "h5 a5");
    ck_assert(pool_log_has("checkpointer %d has spent a second on one checkpoint of sick",
                           slot_pid(backend, CHECKPOINTER_SLOT)));
    ck_assert(!process_is_dead(asker));
    ck_assert_uint_eq(pool_stat("checkpoints"), 0);
    intercept_cure();
    child_join(asker);
    assert_on_disk("sick", "s5 a5");
    small_pool_end(backend);
}
END_TEST

/* Leaves the I/O worker and one deputy stuck, and returns that. */
static pid_t
hang_two_syncs(pid_t syncers[2])
{
    start();
    intercept_hang_sick(ON_SYNC);
    for (int i = 0; i < 2; i++)
        syncers[i] = start_hung_call(write_and_sync, make_sick_file(i));
    await_that(slot_pid(backend, FIRST_DEPUTY_SLOT) != 0);
    return slot_pid(backend, FIRST_DEPUTY_SLOT);
}

static bool
is_listed(uint32_t slot, struct process_info *process)
{
    struct inspector *inspector;
    struct pool_info pool;

    assert_ok(inspect_open(NULL, &inspector));
    inspect_pool(inspector, &pool);

    bool listed = slot < pool.all_slots && inspect_process(inspector, slot, process);

    inspect_close(inspector);
    return listed;
}

static long
times_scheduled(pid_t pid)
{
    char line[256];
    long count = 0;

    (void) snprintf(line, sizeof line, "/proc/%d/status", pid);

    FILE *status = fopen(line, "re");

    ck_assert_ptr_nonnull(status);
    while (fgets(line, sizeof line, status))
        if (strstr(line, "ctxt_switches:"))
            count += strtol(strchr(line, ':') + 1, NULL, 10);
    ck_assert_int_eq(fclose(status), 0);
    return count;
}

START_TEST(a_deputy_is_listed_and_leaves_by_itself_and_then_the_launcher_rests)
{
    struct process_info process;
    pid_t syncers[2];
    pid_t deputy = hang_two_syncs(syncers);
    long before;

    ck_assert(is_listed(FIRST_DEPUTY_SLOT, &process));
    ck_assert_int_eq(process.pid, deputy);
    ck_assert_str_eq(process.role, "io worker");
    ck_assert(!is_listed(LAUNCHER_SLOT, &process));
    intercept_cure();
    child_join(syncers[0]);
    child_join(syncers[1]);
    await_that(process_state(deputy) == 'X');
    ck_assert(!is_listed(FIRST_DEPUTY_SLOT, &process));
    do {
        before = times_scheduled(small_pool_launcher());
        clock_sleep(100 * NS_PER_MS); /* four ticks */
    } while (times_scheduled(small_pool_launcher()) != before);
    ck_assert(!pool_log_has("its work will be redone"));
    use_a_healthy_file();
    small_pool_end(backend);
}
END_TEST

START_TEST(the_work_of_a_killed_deputy_is_redone)
{
    pid_t syncers[2];
    pid_t deputy = hang_two_syncs(syncers);

    process_end(deputy);
    await_that(intercept_hanging() == 3);
    intercept_cure();
    await_that(pool_log_has("io worker %d was killed by signal 9", deputy));
    child_join(syncers[0]);
    child_join(syncers[1]);
    assert_ok(pp_detach(backend));
    pool_assert_idle();
    pool_stop();
}
END_TEST

/* It dies in a sync, with a lock that the heir needs and a witness that the heir must ask. */
START_TEST(the_heir_waits_for_a_deputy_and_reclaims_it)
{
    pid_t syncers[2];
    pid_t deputy = hang_two_syncs(syncers);

    must_write(must_open(backend, "sick1", 0), 0, 5, 'y');
    child_kill(syncers[0]);
    child_kill(syncers[1]);
    process_freeze(deputy);
    child_kill(small_pool_launcher());
    intercept_cure();
    await_that(pool_log_has("the launcher died"));
    process_end(deputy);
    await_that(pool_log_has("pool stopped; every committed edit is written and synced"));
    ck_assert(pool_log_has("io worker %d is gone too", deputy));
    assert_on_disk("sick1", "y5 x5");
    assert_ok(pp_detach(backend));
}
END_TEST

static bool
file_worker_keeps(const char *name)
{
    char line[1024];
    bool found = false;

    (void) snprintf(line, sizeof line, "/proc/%d/maps", slot_pid(backend, FILE_WORKER_SLOT));

    FILE *maps = fopen(line, "re");

    while (maps && !found && fgets(line, sizeof line, maps))
        found = strstr(line, name) != NULL;
    ck_assert(!maps || fclose(maps) == 0);
    return found;
}

START_TEST(the_file_worker_catches_up_with_the_locks_that_a_deputy_took_and_dropped)
{
    start();
    assert_ok(pp_close(must_make(backend, "dropped", "a10")));
    ck_assert(file_worker_keeps("/dropped"));
    intercept_hang_sick(ON_OPEN);

    pid_t opener = start_hung_call(do_nothing, make_sick_file(0));

    must_make(backend, "taken", "a10");
    assert_ok(pp_unlink(backend, "dropped", 0));
    ck_assert(!file_worker_keeps("/taken"));

    int fd = open("taken", O_RDONLY | O_CLOEXEC);

    ck_assert_int_eq(flock(fd, LOCK_EX | LOCK_NB), -1);
    close(fd);
    if (_i)
        worker_replace(backend, FILE_WORKER_SLOT);
    intercept_cure();
    child_join(opener);
    await_that(file_worker_keeps("/taken") && !file_worker_keeps("/dropped"));
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

static int
write_a_page_and_sync(pp_backend *own, pp_file *file)
{
    return try_write(file, (uint64_t) own->pool.member.slot * PAGE, PAGE, 'x') || pp_sync(file);
}

START_TEST(syncs_that_come_during_one_fsync_share_the_next)
{
    struct actor syncers[SMALL_BACKENDS - 1];

    start();
    put_on_disk("data", "a32768");
    intercept_hold_next(ON_SYNC);
    for (int i = 0; i < SMALL_BACKENDS - 1; i++) {
        syncers[i] = actor_start(write_a_page_and_sync);
        intercept_await_held();
        slot_await_sleep(backend, syncers[i].slot, WAIT_IO);
    }
    intercept_let_go();
    for (int i = 0; i < SMALL_BACKENDS - 1; i++) {
        ck_assert_int_eq(actor_result(&syncers[i]), 0);
        child_kill(syncers[i].pid);
    }
    ck_assert_uint_eq(intercept_count(ON_SYNC), 2);
    ck_assert_uint_eq(word_load(&backend->pool.storage.files[0].sync_turn.begun), 2);
    assert_on_disk("data", "a4096 x28672");
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("slow files");
    TCase *tcase = test_case(suite, "slow files");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, a_hung_write_holds_up_no_other_file, 0, IO_MODES);
    tcase_add_loop_test(tcase, hung_syncs_or_opens_hold_up_no_other_file, 0, 2);
    tcase_add_test(tcase, the_writers_of_a_stalled_file_leave_buffers_for_the_others);
    tcase_add_loop_test(tcase, in_a_pool_full_of_hung_pages_a_miss_waits_for_whichever_buffer_comes_free, 0,
                        2);
    tcase_add_test(tcase, a_disk_whose_syncs_all_hang_gets_its_share_of_deputies_and_is_still_written);
    tcase_add_test(tcase, a_hung_checkpoint_is_logged_and_a_deputy_saves_the_other_files);
    tcase_add_test(tcase, a_deputy_is_listed_and_leaves_by_itself_and_then_the_launcher_rests);
    tcase_add_test(tcase, the_work_of_a_killed_deputy_is_redone);
    tcase_add_test(tcase, the_heir_waits_for_a_deputy_and_reclaims_it);
    tcase_add_loop_test(tcase, the_file_worker_catches_up_with_the_locks_that_a_deputy_took_and_dropped, 0,
                        2);
    tcase_add_test(tcase, syncs_that_come_during_one_fsync_share_the_next);
    return suite;
}

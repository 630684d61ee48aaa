/*
 * test_worker_death_in_calls.c - kills a worker at each entry to and exit from a system call, all along one
 * operation. Its caller must notice nothing, and the operation must be done once and whole. `make torture`
 * goes over each several times, and also steps a random way past the boundary.
 */
#include "proc/control.h"
#include "tests/support/deaths.h"
#include "tests/support/stepper.h"
#include "tests/support/tracer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEGMENT = 2 * SMALL_PAGE,
    CUT_AT = SMALL_PAGE + 100,
    WRITTEN = 1,
    DIRTY = 2,
    OTHER = 3,
    TORTURE_PASSES = 20,
    MOST_EXTRA_STEPS = 300
};

static pp_backend *backend;

/* What the last sync would have made durable. */
static struct {
    uint64_t first_word;
    off_t bytes;
    bool directory;
} * durable;

static AO_t *slot_to_die_when_done;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(call_execute) __real_call_execute, __wrap_call_execute;
int __wrap_fdatasync(int fd);
int __wrap_fsync(int fd);

int
__wrap_fdatasync(int fd)
{
    durable->bytes = lseek(fd, 0, SEEK_END);
    return pread(fd, &durable->first_word, sizeof durable->first_word, 0) < 0 ? -1 : 0;
}

int
__wrap_fsync(int fd)
{
    durable->directory = fcntl(fd, F_GETFD) >= 0;
    return 0;
}

int
__wrap_call_execute(struct aio *aio, uint32_t index)
{
    int status = __real_call_execute(aio, index);

    if (status == 0 && word_swap_if(slot_to_die_when_done, aio->member->slot, 0))
        (void) raise(SIGKILL);
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static pp_file *
open_file(const char *path, unsigned flags)
{
    pp_file *file;

    assert_ok(pp_open(backend, path, flags, &file));
    return file;
}

static void
fill(pp_file *file, pp_block blocks, uint64_t value)
{
    uint64_t page[SMALL_PAGE / sizeof value] = {value};

    for (pp_block block = 0; block < blocks; block++)
        ck_assert_int_eq(pp_pwrite(file, page, SMALL_PAGE, block * SMALL_PAGE), SMALL_PAGE);
}

/* It has `written` blocks on disk, and `blocks` dirty ones in the pool. */
static void
make_file(const char *path, unsigned flags, pp_block written, pp_block blocks, uint64_t value)
{
    pp_file *file = open_file(path, PP_CREATE | flags);

    fill(file, written, WRITTEN);
    assert_ok(pp_flush(file));
    fill(file, blocks, value);
    assert_ok(pp_close(file));
}

/* -1 if it is missing. */
static off_t
disk_bytes(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : -1;
}

static void
check_and_remove(const char *path, unsigned flags, uint64_t bytes, pp_block dirty_blocks)
{
    pp_file *file = open_file(path, flags);
    uint64_t size;

    assert_ok(pp_size(file, &size));
    ck_assert_uint_eq(size, bytes);
    assert_ok(pp_truncate(file, 6 * (uint64_t) SMALL_PAGE));
    for (pp_block block = 0; block < 6; block++)
        ck_assert_uint_eq(word_in_pool(file, block), block < dirty_blocks ? DIRTY : 0);
    assert_ok(pp_close(file));
    assert_ok(pp_unlink(backend, path, flags));
}

static void
make_three_segments(void)
{
    make_file("data", PP_SEGMENTED, 5, 5, DIRTY);
}

static int
call_truncate(pp_backend *caller)
{
    pp_file *file;

    return pp_open(caller, "data", PP_SEGMENTED, &file) || pp_truncate(file, CUT_AT);
}

static void
check_truncated(void)
{
    ck_assert(disk_bytes("data") == CUT_AT && disk_bytes("data.1") <= 0 && disk_bytes("data.2") <= 0);
    check_and_remove("data", PP_SEGMENTED, CUT_AT, 2);
}

static void
make_half_a_segment(void)
{
    make_file("data", PP_SEGMENTED, 1, 1, DIRTY);
}

static int
call_extend(pp_backend *caller)
{
    pp_file *file;
    pp_block first;

    return pp_open(caller, "data", PP_SEGMENTED, &file) || pp_extend(file, 2, &first) || first != 1;
}

static void
check_extended(void)
{
    ck_assert(disk_bytes("data") == SEGMENT && disk_bytes("data.1") == SMALL_PAGE);
    check_and_remove("data", PP_SEGMENTED, SEGMENT + SMALL_PAGE, 1);
}

static void
make_dirty_file(void)
{
    make_file("data", 0, 1, 3, DIRTY);
}

static void
make_two_files(void)
{
    make_dirty_file();
    make_file("target", 0, 4, 4, OTHER);
}

static int
call_rename(pp_backend *caller)
{
    return pp_rename(caller, "data", "target");
}

static void
check_renamed(void)
{
    ck_assert(disk_bytes("data") == -1 && durable->first_word == DIRTY && durable->directory);
    ck_assert_uint_eq(word_on_disk("target", 2), DIRTY);
    check_and_remove("target", 0, 3 * (uint64_t) SMALL_PAGE, 3);
}

static int
call_unlink(pp_backend *caller)
{
    return pp_unlink(caller, "data", PP_SEGMENTED);
}

static void
check_unlinked(void)
{
    ck_assert(disk_bytes("data") == -1 && disk_bytes("data.1") == -1 && disk_bytes("data.2") == -1);
    ck_assert(durable->directory);
}

static int
call_open(pp_backend *caller)
{
    pp_file *file;

    return pp_open(caller, "data", PP_CREATE, &file) || pp_sync(file);
}

/* Once the new file worker has started, no other pool can take the file. */
static void
check_opened(void)
{
    int fd = open("data", O_RDONLY | O_CLOEXEC);

    worker_await_idle(backend, FILE_WORKER_SLOT);
    ck_assert(fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0 && durable->directory);
    close(fd);
    check_and_remove("data", 0, 0, 0);
}

static int
call_sync(pp_backend *caller)
{
    pp_file *file;

    return pp_open(caller, "data", 0, &file) || pp_sync(file);
}

static int
call_checkpoint(pp_backend *caller)
{
    (void) caller;
    return control_checkpoint(test_dir());
}

static void
check_written(void)
{
    for (pp_block block = 0; block < 3; block++)
        ck_assert_uint_eq(word_on_disk("data", block), DIRTY);
    check_and_remove("data", 0, 3 * (uint64_t) SMALL_PAGE, 3);
}

static void
check_synced(void)
{
    ck_assert(durable->first_word == DIRTY && durable->bytes == 3 * (off_t) SMALL_PAGE && durable->directory);
    check_written();
}

static int
call_evict(pp_backend *caller)
{
    pp_file *file;

    return pp_open(caller, "data", 0, &file) || pp_evict(file);
}

/* The background writer writes out a PP_NO_FD file that a backend has left. */
static int
leave_file_to_the_writer(pp_backend *caller)
{
    pp_file *file;
    int status = pp_open(caller, "data", PP_NO_FD, &file) || pp_detach(caller);

    if (status == 0)
        pool_await_stat("dirty_buffers", 0);
    _exit(status);
}

static const struct scenario {
    const char *name;
    uint32_t worker;
    void (*arrange)(void);
    int (*call)(pp_backend *caller);
    void (*check)(void); /* and removes the files */
} scenarios[] = {
    {"truncate", IO_WORKER_SLOT, make_three_segments, call_truncate, check_truncated},
    {"extend", IO_WORKER_SLOT, make_half_a_segment, call_extend, check_extended},
    {"sync", IO_WORKER_SLOT, make_dirty_file, call_sync, check_synced},
    {"evict", IO_WORKER_SLOT, make_dirty_file, call_evict, check_written},
    {"rename", FILE_WORKER_SLOT, make_two_files, call_rename, check_renamed},
    {"unlink", FILE_WORKER_SLOT, make_three_segments, call_unlink, check_unlinked},
    {"open", FILE_WORKER_SLOT, NULL, call_open, check_opened},
    {"checkpoint", CHECKPOINTER_SLOT, make_dirty_file, call_checkpoint, check_synced},
    {"background write", WRITER_SLOT, make_dirty_file, leave_file_to_the_writer, check_written},
};

static int
be_caller(void *arg)
{
    const struct scenario *operation = arg;
    pp_backend *caller;

    if (pp_attach(test_dir(), &caller) == 0 && operation->call(caller) == 0)
        return pp_detach(caller);
    (void) fprintf(stderr, "%s: %s\n", operation->name, pp_errmsg());
    return 1;
}

static void
start(void)
{
    durable = shared_alloc(sizeof *durable);
    slot_to_die_when_done = shared_alloc(sizeof *slot_to_die_when_done);
    pool_start(SMALL_POOL("io_method=auto", "segment_size=2"));
    backend = pool_attach();
}

static void
stop(void)
{
    assert_ok(pp_detach(backend));
    pool_stop();
}

static void
arrange(const struct scenario *operation)
{
    if (operation->arrange)
        operation->arrange();
    durable->first_word = 0;
    durable->directory = false;
}

static void
check(const struct scenario *operation)
{
    await_that(backend_figure(backend, "backends") == 1);
    operation->check();
    pool_assert_idle();
    ck_assert_uint_eq(backend_figure(backend, "files") + backend_figure(backend, "used_buffers"), 0);
}

/* False if the operation was over before that boundary. */
static bool
kill_worker_at(const struct scenario *operation, uint64_t boundary, uint64_t extra_steps)
{
    arrange(operation);

    pid_t worker = worker_await_idle(backend, operation->worker);

    tracer_seize(worker);

    pid_t caller = child_start(be_caller, (void *) operation);
    bool in_time = tracer_advance(worker, boundary, extra_steps);

    tracer_kill(worker);
    child_join(caller);
    await_that(slot_pid(backend, operation->worker) != worker);
    check(operation);
    return in_time;
}

START_TEST(an_operation_is_done_whole_wherever_its_worker_dies)
{
    uint64_t random = test_seed(1);
    uint64_t kills = 0;

    for (int pass = 0; pass < (deaths_are_exhaustive() ? TORTURE_PASSES : 1); pass++) {
        bool in_time = true;

        for (uint64_t boundary = 0; in_time; boundary++, kills++)
            in_time =
                kill_worker_at(&scenarios[_i], boundary, pass ? test_random(&random) % MOST_EXTRA_STEPS : 0);
    }
    ck_assert_uint_gt(kills, 10);
    ck_assert_uint_eq(pool_stat("workers_restarted"), kills);
    printf("a worker in %-20s %5d kills\n", scenarios[_i].name, (int) kills);
    (void) fflush(stdout);
}
END_TEST

/* No system call need lie between a call's last store and its being marked as done. */
START_TEST(a_call_that_is_run_again_after_its_very_end_changes_nothing_more)
{
    arrange(&scenarios[_i]);
    word_store(slot_to_die_when_done, scenarios[_i].worker);
    child_join(child_start(be_caller, (void *) &scenarios[_i]));
    pool_await_stat("workers_restarted", 1);
    check(&scenarios[_i]);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("worker death in calls");
    TCase *tcase = test_case(suite, "calls");

    tcase_add_checked_fixture(tcase, start, stop);
    for (int i = 0; i < (int) (sizeof scenarios / sizeof *scenarios); i++)
        if (scenarios[i].worker == IO_WORKER_SLOT || scenarios[i].worker == FILE_WORKER_SLOT)
            tcase_add_loop_test(tcase, a_call_that_is_run_again_after_its_very_end_changes_nothing_more, i,
                                i + 1);
    if (stepper_works())
        tcase_add_loop_test(tcase, an_operation_is_done_whole_wherever_its_worker_dies, 0,
                            sizeof scenarios / sizeof *scenarios);
    return suite;
}

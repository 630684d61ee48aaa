/* test_worker_death.c - each kind of worker is replaced, and a syncer's death hides no failed fsync. */
#include "proc/control.h"
#include "proc/launcher.h"
#include "storage/path.h"
#include "tests/support/confine.h"
#include "tests/support/deaths.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCKS = 64,
    COMMITTED = 7
};

static pid_t launcher;
static pp_backend *backend;
static pp_file *data;

static struct {
    bool next_syncer_dies; /* between the kernel's answer and anything that it could do about it */
    pid_t takes_along;
    int answer;        /* that it died with */
    int witness_error; /* a mock of the kernel's, or 0 */
    unsigned syncs;
    AO_t syncs_are_held, sync_has_begun;
} * shared;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(fdatasync) __real_fdatasync, __wrap_fdatasync;
__typeof__(sync_file_range) __real_sync_file_range, __wrap_sync_file_range;

int
__wrap_fdatasync(int fd)
{
    word_store(&shared->sync_has_begun, true);
    await_that(!word_load(&shared->syncs_are_held));

    int result = __real_fdatasync(fd);

    shared->syncs++;
    if (shared->next_syncer_dies) {
        shared->next_syncer_dies = false;
        shared->answer = result == 0 ? 0 : errno;
        if (shared->takes_along)
            process_end(shared->takes_along);
        (void) raise(SIGKILL);
    }
    return result;
}

int
__wrap_sync_file_range(int fd, off_t offset, off_t count, unsigned flags)
{
    int result = __real_sync_file_range(fd, offset, count, flags);

    if (result != 0 || !shared->witness_error)
        return result;
    errno = shared->witness_error;
    shared->witness_error = 0;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
start(void)
{
    shared = shared_alloc(sizeof *shared);
    launcher = pool_start(SMALL_POOL("io_method=auto"));
    backend = pool_attach();
    assert_ok(pp_open(backend, "data", 0, &data));
    assert_ok(word_commit(backend, data, 0, COMMITTED));
}

static void
stop(void)
{
    pool_assert_idle();
    assert_ok(pp_detach(backend));
    pool_stop();
}

/* Needs every kind of worker. */
static int
use_the_pool(pp_backend *own, pp_file *file)
{
    pp_file *other;
    int status = 0;

    for (pp_block block = 1; status == 0 && block < BLOCKS; block++)
        status = word_commit(own, file, block, block);
    return status || pp_open(own, "other", PP_CREATE, &other) || pp_truncate(other, 1) ||
           control_checkpoint(test_dir());
}

START_TEST(each_kind_of_worker_is_logged_and_replaced_every_time)
{
    uint32_t slot = (uint32_t) _i;

    zero_file("data", BLOCKS);
    start();
    for (uint64_t deaths = 1; deaths <= 3; deaths++) {
        pid_t pid = slot_pid(backend, slot);

        worker_replace(backend, slot);
        ck_assert(pool_log_has("%s %d was killed by signal 9; its work will be redone",
                               member_role_name(member_worker_role(&backend->pool.member, slot)), pid));
        ck_assert_uint_eq(pool_stat("workers_restarted"), deaths);
    }
    assert_ok(use_the_pool(backend, data));
    for (pp_block block = 0; block < BLOCKS; block++)
        ck_assert_uint_eq(word_on_disk("data", block), block ? block : COMMITTED);
    stop();
}
END_TEST

START_TEST(a_worker_that_another_signal_ends_is_replaced)
{
    zero_file("data", BLOCKS);
    start();

    pid_t pid = worker_await_idle(backend, FILE_WORKER_SLOT);

    ck_assert_int_eq(kill(pid, SIGVTALRM), 0);
    pool_await_stat("workers_restarted", 1);
    assert_ok(use_the_pool(backend, data));
    ck_assert(pool_log_has("file worker %d was killed by signal %d", pid, SIGVTALRM));
    stop();
}
END_TEST

static int
sync_somehow(bool by_checkpointer)
{
    shared->next_syncer_dies = true;
    return by_checkpointer ? control_checkpoint(test_dir()) : pp_sync(data);
}

START_TEST(a_sync_whose_worker_dies_is_made_again)
{
    zero_file("data", BLOCKS);
    start();
    assert_ok(sync_somehow(_i));
    /* On overlayfs it takes one more to ask the witness. */
    ck_assert_uint_eq(shared->syncs, path_is_on_overlay(backend->pool.storage.dir_fd) ? 3 : 2);
    ck_assert_uint_eq(pool_stat("workers_restarted"), 1);
    stop();
}
END_TEST

START_TEST(a_dead_backends_long_sync_does_not_hold_up_the_next_backends_open)
{
    zero_file("data", BLOCKS);
    start();
    word_store(&shared->syncs_are_held, true);

    struct actor syncer = actor_start(act_by_syncing);

    await_that(word_load(&shared->sync_has_begun));
    child_kill(syncer.pid);
    pool_await_stat("backends", 1);

    struct actor next = actor_start(act_by_syncing);

    word_store(&shared->syncs_are_held, false);
    ck_assert_int_eq(actor_result(&next), 0);
    child_kill(next.pid);
    stop();
}
END_TEST

static int
launch_with_a_full_stderr(void *arg)
{
    int ends[2];

    (void) arg;
    if (pipe2(ends, O_NONBLOCK) != 0)
        return 1;
    while (write(ends[1], "x", 1) == 1)
        continue;
    return fcntl(ends[1], F_SETFL, 0) != 0 || dup2(ends[1], STDERR_FILENO) < 0 ||
           launcher_run(&(struct launch){test_dir(), SMALL_POOL("io_method=auto"), .log_to_stderr = true}) !=
               0;
}

START_TEST(a_launcher_whose_stderr_is_full_still_reclaims)
{
    shared = shared_alloc(sizeof *shared);
    zero_file("data", BLOCKS);
    launcher = child_start(launch_with_a_full_stderr, NULL);
    await_that(pp_attach(test_dir(), &backend) == 0);
    child_kill(actor_run(act_by_syncing).pid);
    worker_replace(backend, IO_WORKER_SLOT);
    pool_await_stat("backends_reclaimed", 1);
    assert_ok(pp_detach(backend));
    assert_ok(control_stop(test_dir(), false));
    child_join(launcher);
}
END_TEST

static void
assert_the_failure_sticks(void)
{
    ck_assert_uint_eq(pool_stat("workers_restarted"), 1);
    ck_assert(pool_log_has("fsync of data failed"));
    ck_assert_int_lt(pp_sync(data), 0);
    ck_assert_int_lt(pp_checkpoint(backend), 0);
    assert_ok(pp_detach(backend));
    ck_assert_int_lt(control_stop(test_dir(), false), 0);
    ck_assert_int_eq(waitpid(launcher, NULL, 0), launcher);
}

START_TEST(a_dead_syncers_witness_is_believed)
{
    zero_file("data", BLOCKS);
    start();
    shared->witness_error = EIO;
    assert_fails(sync_somehow(_i), EIO, "an earlier fsync of data failed");
    assert_the_failure_sticks();
}
END_TEST

START_TEST(the_heir_asks_the_witness_if_the_launcher_is_dead_too)
{
    zero_file("data", BLOCKS);
    start();
    shared->witness_error = EIO;
    shared->takes_along = launcher;
    ck_assert_int_eq(sync_somehow(false), -ESHUTDOWN);
    await_that(pool_log_has("pool stopped"));
    ck_assert(pool_log_has("fsync of data failed") && pool_log_has("committed edits are lost"));
}
END_TEST

static bool
runs(const char *const arguments[])
{
    pid_t child;
    int status;

    return posix_spawnp(&child, arguments[0], NULL, NULL, (char *const *) arguments, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

/*
 * Puts ext4 over the test's directory, on an image in a small tmpfs. The mounts and the loop device end with
 * the test's processes. Returns the image's descriptor, or -1.
 */
static int
mount_ext4(void)
{
    if (geteuid() != 0 || !confine_tmpfs(test_dir(), "size=8m") || chdir(test_dir()) != 0)
        return -1;

    int image = open("image", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    ck_assert_int_eq(ftruncate(image, 4 << 20), 0);
    if (!runs(SETTINGS("mkfs.ext4", "-q", "-b4096", "-O^has_journal", "image")) ||
        !runs(SETTINGS("mount", "-oloop", "image", test_dir())))
        return -1;
    ck_assert_int_eq(posix_fallocate(image, 0, 4 << 20), 0);
    ck_assert_int_eq(chdir(test_dir()), 0);
    return image;
}

/* That block of the image becomes a hole, and the tmpfs has no room to fill it. */
static void
make_first_block_unwritable(int image)
{
    int block = 0;

    pattern_file("data", SMALL_PAGE, 0, 1);

    int fd = open("data", O_RDWR | O_CLOEXEC);

    ck_assert(syncfs(fd) == 0 && ioctl(fd, FIBMAP, &block) == 0 && block > 0);
    ck_assert_int_eq(
        fallocate(image, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t) block * SMALL_PAGE, SMALL_PAGE),
        0);
    for (off_t end = 4 << 20; fallocate(image, FALLOC_FL_KEEP_SIZE, end, SMALL_PAGE) == 0;)
        end += SMALL_PAGE;
    ck_assert_int_eq(errno, ENOSPC);
    close(fd);
}

START_TEST(a_syncer_that_dies_with_the_kernels_only_report_of_an_error_does_not_hide_it)
{
    int image = mount_ext4();

    if (image < 0) {
        (void) fprintf(stderr, "skipped: a real failed fsync needs root, mkfs.ext4 and a loop device\n");
        return;
    }
    make_first_block_unwritable(image);
    start();

    int status = sync_somehow(_i);
    int fd = open("data", O_RDWR | O_CLOEXEC);

    ck_assert_int_ne(shared->answer, 0);
    ck_assert_msg(__real_fdatasync(fd) == 0, "the kernel has not forgotten, so this proves nothing");
    ck_assert_int_eq(status, -shared->answer);
    assert_the_failure_sticks();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("worker death");
    TCase *tcase = test_case(suite, "workers");

    tcase_add_loop_test(tcase, each_kind_of_worker_is_logged_and_replaced_every_time, IO_WORKER_SLOT,
                        LAUNCHER_SLOT);
    tcase_add_test(tcase, a_worker_that_another_signal_ends_is_replaced);
    tcase_add_loop_test(tcase, a_sync_whose_worker_dies_is_made_again, 0, 2);
    tcase_add_test(tcase, a_dead_backends_long_sync_does_not_hold_up_the_next_backends_open);
    tcase_add_test(tcase, a_launcher_whose_stderr_is_full_still_reclaims);
    tcase_add_loop_test(tcase, a_dead_syncers_witness_is_believed, 0, 2);
    tcase_add_test(tcase, the_heir_asks_the_witness_if_the_launcher_is_dead_too);
    tcase_add_loop_test(tcase, a_syncer_that_dies_with_the_kernels_only_report_of_an_error_does_not_hide_it,
                        0, 2);
    return suite;
}

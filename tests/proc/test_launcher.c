/* test_launcher.c - starting a pool with pp_run, and what a start that fails says and leaves behind. */
#include "tests/support/confine.h"
#include "tests/support/reader.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int
read_table(pp_backend *backend, int index, void *settings)
{
    reader_read(reader_open(backend, PP_RDONLY), 0, 4);
    if (settings)
        *(struct settings *) settings = backend->pool.header->settings;
    return index;
}

/* Returns the settings that were in force. */
static struct settings
run_and_read(const char *const settings[])
{
    struct settings *in_force = shared_alloc(sizeof *in_force);

    pattern_file(TABLE, SMALL_PAGE, 0, 4);
    assert_ok(pp_run(test_dir(), settings, 1, read_table, in_force));
    return *in_force;
}

static int
count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int entries = -2;

    ck_assert_ptr_nonnull(directory);
    while (readdir(directory))
        entries++;
    closedir(directory);
    return entries;
}

/* No file, descriptor or process may be left. */
static void
assert_start_fails(const char *const settings[], int backends, int code, const char *text)
{
    int files = count_entries(".");
    int descriptors = count_entries("/proc/self/fd");

    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    assert_fails(pp_run(test_dir(), settings, backends, read_table, NULL), code, text);
    ck_assert_int_eq(count_entries("."), files);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
}

static int
end_by_index(pp_backend *backend, int index, void *seen)
{
    ((pid_t *) seen)[index] = getpid();
    if (index == 1)
        return -1;
    if (index == 2)
        return 256;
    if (index == 3)
        (void) raise(SIGKILL);
    return index == 4 ? pp_detach(backend) : 0;
}

START_TEST(run_counts_the_backends_that_fail_or_are_killed)
{
    pid_t *seen = shared_alloc(6 * sizeof *seen);
    pp_backend *backend;

    ck_assert_int_eq(pp_run(NULL, SMALL_POOL("max_backends=6"), 6, end_by_index, seen), 3);
    for (int i = 0; i < 6; i++)
        ck_assert(seen[i] > 0 && seen[i] != getpid() && kill(seen[i], 0) < 0);
    assert_fails(pp_attach(NULL, &backend), ECONNREFUSED, "no pool is running");
}
END_TEST

static int
print_a_letter(pp_backend *backend, int index, void *file)
{
    (void) backend, (void) index;
    return fputc('b', file) == EOF;
}

START_TEST(what_the_caller_and_the_backends_have_buffered_is_written_once)
{
    FILE *file = fopen("output", "a+e");
    char text[8] = "";

    ck_assert(file && fputc('a', file) != EOF);
    assert_ok(pp_run("made/for/it", SMALL_POOL("max_backends=2"), 2, print_a_letter, file));
    rewind(file);
    ck_assert_ptr_nonnull(fgets(text, sizeof text, file));
    ck_assert_str_eq(text, "abb");
    ck_assert_int_eq(fclose(file), 0);
}
END_TEST

START_TEST(a_second_launcher_is_refused_and_the_first_is_unharmed)
{
    table_pool_start(4, SMALL_POOL("max_backends=1"));
    assert_fails(pp_run(test_dir(), NULL, 1, read_table, NULL), EBUSY, "already running");

    struct reader reader = reader_attach();

    reader_read(reader, 0, 4);
    pp_detach(reader.backend);
    pool_stop();
}
END_TEST

START_TEST(too_many_backends_or_none_are_refused)
{
    assert_start_fails(SMALL_POOL("max_backends=2"), 3, EUSERS, "max_backends is 2");
    assert_start_fails(NULL, 0, EINVAL, "at least one");
}
END_TEST

START_TEST(a_bad_setting_is_named_with_its_line_and_range)
{
    assert_start_fails(SETTINGS("max_backends=0"), 1, EINVAL, "max_backends = 0: must be from 1 to 1024");
    write_text("pinpool.conf", "# a comment\n\nio_workers = 33\n");
    assert_start_fails(NULL, 1, EINVAL, "io_workers = 33: must be from 1 to 32");
    ck_assert_msg(strstr(pp_errmsg(), "line 3") || strstr(pp_errmsg(), "conf:3"), "%s", pp_errmsg());
}
END_TEST

START_TEST(a_pool_that_is_too_big_for_memory_is_refused)
{
    assert_start_fails(SETTINGS("page_size=64kB", "shared_buffers=1073741824"), 1, ENOMEM,
                       "lower shared_buffers");
}
END_TEST

START_TEST(memory_that_cannot_be_had_is_an_error_and_no_signal)
{
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    assert_start_fails(SMALL_POOL("shared_buffers=8MB"), 1, EFBIG, "shared memory");
}
END_TEST

START_TEST(a_small_dev_shm_refuses_posix_memory_and_auto_takes_a_memfd)
{
    if (!confine_tmpfs("/dev/shm", "size=1m"))
        return;
    assert_start_fails(SMALL_POOL("shared_memory_type=posix"), 1, ENOSPC, "/dev/shm has only 1MB free");
    ck_assert_int_eq(count_entries("/dev/shm"), 0);
    ck_assert_uint_eq(run_and_read(SMALL_POOL("shared_memory_type=auto")).shared_memory_type, MEMORY_MEMFD);
}
END_TEST

static bool mutexes_are_refused;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(pthread_mutex_init) __real_pthread_mutex_init, __wrap_pthread_mutex_init;

/* As glibc answers where the kernel keeps no robust lists. */
int
__wrap_pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes)
{
    return mutexes_are_refused ? ENOTSUP : __real_pthread_mutex_init(mutex, attributes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

START_TEST(a_pool_does_not_start_without_robust_mutexes)
{
    mutexes_are_refused = true;
    assert_start_fails(SMALL_POOL("io_method=auto"), 1, ENOTSUP, "robust mutex");
}
END_TEST

START_TEST(where_io_uring_is_refused_asking_for_it_fails_and_auto_falls_back)
{
    if (!confine_refuse_call(SYS_io_uring_setup, ENOSYS))
        return;
    assert_start_fails(SMALL_POOL("io_method=io_uring"), 1, ENOSYS, "io_method=io_uring cannot be used");
    ck_assert_uint_eq(run_and_read(SMALL_POOL("io_method=auto")).io_method, IO_METHOD_WORKER);
}
END_TEST

static int
attach_beside(pp_backend *backend, int index, void *dir)
{
    pp_backend *attached;

    assert_ok(pp_attach(dir, &attached));
    read_table(attached, index, NULL);
    ck_assert_uint_eq(reader_stat(reader_open(backend, 0), "blocks_read"), 4);
    return pp_detach(attached);
}

START_TEST(a_directory_whose_path_is_longer_than_a_socket_address_works)
{
    char dir[PATH_BYTES];

    (void) snprintf(dir, sizeof dir, "%s/%0250d", test_dir(), 0);
    ck_assert(mkdir(dir, 0700) == 0 && chdir(dir) == 0);
    pattern_file(TABLE, SMALL_PAGE, 0, 4);
    assert_ok(pp_run(dir, SMALL_POOL("max_backends=2"), 1, attach_beside, dir));
}
END_TEST

static int
try_to_change_things(pp_backend *backend, int index, void *arg)
{
    pp_backend *attached;
    pp_file *file;

    assert_fails(pp_attach(test_dir(), &attached), ECONNREFUSED, "no pool");
    assert_fails(pp_open(backend, TABLE, 0, &file), EROFS, "private pool");
    assert_fails(pp_unlink(backend, TABLE, 0), EROFS, "private pool");
    return read_table(backend, index, arg);
}

START_TEST(a_private_pool_only_reads_and_makes_nothing_in_its_directory)
{
    pattern_file(TABLE, SMALL_PAGE, 0, 4);
    assert_ok(pp_run(test_dir(), SMALL_POOL("private=on"), 1, try_to_change_things, NULL));
    ck_assert_int_eq(count_entries("."), 1);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("launcher");
    TCase *tcase = test_case(suite, "launcher");

    tcase_add_test(tcase, run_counts_the_backends_that_fail_or_are_killed);
    tcase_add_test(tcase, what_the_caller_and_the_backends_have_buffered_is_written_once);
    tcase_add_test(tcase, a_second_launcher_is_refused_and_the_first_is_unharmed);
    tcase_add_test(tcase, too_many_backends_or_none_are_refused);
    tcase_add_test(tcase, a_bad_setting_is_named_with_its_line_and_range);
    tcase_add_test(tcase, a_pool_that_is_too_big_for_memory_is_refused);
    tcase_add_test(tcase, memory_that_cannot_be_had_is_an_error_and_no_signal);
    tcase_add_test(tcase, a_small_dev_shm_refuses_posix_memory_and_auto_takes_a_memfd);
    tcase_add_test(tcase, a_pool_does_not_start_without_robust_mutexes);
    tcase_add_test(tcase, where_io_uring_is_refused_asking_for_it_fails_and_auto_falls_back);
    tcase_add_test(tcase, a_directory_whose_path_is_longer_than_a_socket_address_works);
    tcase_add_test(tcase, a_private_pool_only_reads_and_makes_nothing_in_its_directory);
    return suite;
}

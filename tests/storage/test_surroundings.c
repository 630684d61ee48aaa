/* test_surroundings.c - a program that takes the library's descriptors, its umask, and refused system calls.
 */
#include "tests/support/confine.h"
#include "tests/support/deaths.h"
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "storage/beneath.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    DESCRIPTORS = 256,
    BLOCKS = 40
};

static bool was_open[DESCRIPTORS];
static bool replaces;

static bool
is_open(int fd)
{
    return fcntl(fd, F_GETFD) >= 0;
}

static bool
is_the_librarys(int fd)
{
    struct stat status;

    return !was_open[fd] && fstat(fd, &status) == 0 && !S_ISSOCK(status.st_mode);
}

static void
stream_blocks(pp_file *file, pp_block first, pp_block count)
{
    pp_stream *stream;
    pp_page page;

    assert_ok(pp_stream_range(file, first, first + count, 0, &stream));
    for (pp_block block = first; block < first + count; block++) {
        ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
        ck_assert(pattern_matches(page.data, PAGE, block));
        assert_ok(pp_release(&page));
    }
    assert_ok(pp_stream_close(stream));
}

static int
lose_descriptors(pp_backend *backend, int index, void *arg)
{
    pp_file *file = must_open(backend, "f", 0);
    bool taken[DESCRIPTORS] = {false};
    int count = 0;

    (void) index, (void) arg;
    stream_blocks(file, 0, BLOCKS / 2);

    int stranger = open("stranger", O_RDWR | O_CLOEXEC);

    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        taken[fd] = fd != stranger && is_the_librarys(fd);
        count += taken[fd];
        if (taken[fd])
            ck_assert_int_ge(replaces ? dup2(stranger, fd) : close(fd), 0);
    }
    ck_assert_int_ge(count, 2); /* the directory and the file */
    must_write(file, (BLOCKS - 1) * PAGE, 1, 'x');
    stream_blocks(file, BLOCKS / 2, BLOCKS / 2 - 1);
    assert_ok(pp_detach(backend));
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        ck_assert_msg(!taken[fd] || is_open(fd) == replaces, "descriptor %d", fd);
    ck_assert_int_eq(lseek(stranger, 0, SEEK_CUR), 0);
    return 0;
}

/* Under each method, by an attached backend and a forked one, and by close() and by dup2(). */
START_TEST(a_program_may_close_or_replace_the_librarys_descriptors)
{
    struct io_mode mode;

    if (!io_mode_get(_i / 4, &mode))
        return;

    const char *const *settings = SMALL_POOL(mode.method, mode.direct, "shared_buffers=64");

    replaces = _i & 1;
    pattern_file("f", PAGE, 0, BLOCKS);
    put_on_disk("stranger", "s200000");
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        was_open[fd] = is_open(fd);
    if (_i & 2) {
        assert_ok(pp_run(test_dir(), settings, 1, lose_descriptors, NULL));
    } else {
        pool_start(settings);
        lose_descriptors(pool_attach(), 0, NULL);
        pool_stop();
    }

    unsigned char expected[PAGE];
    uint64_t word;

    pattern_fill(expected, PAGE, BLOCKS - 1);
    expected[0] = 'x';
    memcpy(&word, expected, sizeof word);
    ck_assert_uint_eq(word_on_disk("f", BLOCKS - 1), word);
    assert_on_disk("stranger", "s200000");
}
END_TEST

START_TEST(a_data_file_never_gets_the_number_of_a_closed_standard_stream)
{
    pp_backend *backend = small_pool_start(NULL);

    put_on_disk("f", "a10");
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    assert_in_pool(must_open(backend, "f", 0), "a10");
    ck_assert(!is_open(STDIN_FILENO) && !is_open(STDOUT_FILENO));
    small_pool_end(backend);
}
END_TEST

static unsigned
mode_of(const char *path)
{
    struct stat status;

    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_mode & ALLPERMS;
}

START_TEST(a_file_and_its_segments_are_made_with_the_umask_of_the_caller)
{
    static const mode_t masks[] = {077, 002, 027};

    umask(022);

    pp_backend *backend = small_pool_start(NULL);

    umask(masks[_i]);

    pp_file *file = must_open(backend, "f", PP_CREATE | PP_SEGMENTED);

    ck_assert_uint_eq(umask(0), masks[_i]);
    must_write(file, 9 * PAGE, 1, 'x');
    assert_ok(pp_close(must_open(backend, "f", PP_CREATE | PP_SEGMENTED)));
    small_pool_end(backend);
    ck_assert_uint_eq(mode_of("f"), 0666 & ~masks[_i]);
    ck_assert_uint_eq(mode_of("f.2"), 0666 & ~masks[_i]);
}
END_TEST

/* The inode that the path leads to, or a negative errno. */
static int64_t
resolve(int root, const char *path)
{
    struct stat status;
    int fd = beneath_open(root, path, O_PATH | O_CLOEXEC);

    if (fd < 0)
        return -errno;
    ck_assert_int_eq(fstat(fd, &status), 0);
    close(fd);
    return (int64_t) status.st_ino;
}

START_TEST(without_openat2_a_path_leads_where_it_would_with_it)
{
    static const char *const links[][2] = {
        {"d/f", "root/to-f"}, {"d/e", "root/to-e"},  {"../f", "root/d/e/up"},      {"../outside", "root/out"},
        {"/", "root/slash"},  {"loop", "root/loop"}, {"nothing", "root/dangling"},
    };
    static const char *const paths[] = {
        "d/f",
        "./d//f",
        "d/e/../f",
        "to-f",
        "to-e/../f",
        "to-e/up",
        "d/",
        ".",
        "d/..",
        "..",
        "d/../..",
        "../root/d/f",
        "out",
        "slash",
        "slash/tmp",
        "loop",
        "dangling",
        "d/f/",
        "d/f/..",
        "nothing/..",
        "to-f/.",
        "/",
        "to-e/../../../outside",
    };
    int64_t expected[sizeof paths / sizeof *paths];

    ck_assert_int_eq(mkdir("root", 0700) || mkdir("root/d", 0700) || mkdir("root/d/e", 0700), 0);
    put_on_disk("root/d/f", "a10");
    put_on_disk("outside", "o10");
    for (size_t i = 0; i < sizeof links / sizeof *links; i++)
        ck_assert_int_eq(symlink(links[i][0], links[i][1]), 0);

    int root = open("root", O_PATH | O_CLOEXEC);

    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        expected[i] = resolve(root, paths[i]);
    if (!confine_refuse_call(SYS_openat2, _i ? EPERM : ENOSYS))
        return;
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        ck_assert_msg(resolve(root, paths[i]) == expected[i], "%s leads elsewhere", paths[i]);
    close(root);

    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_open(backend, "root/dangling", PP_CREATE);

    must_write(file, 0, 10, 'x');
    assert_ok(pp_sync(file));
    assert_ok(pp_rename(backend, "root/nothing", "root/to-e/g"));
    assert_fails(pp_open(backend, "root/slash/f", PP_CREATE, &file), EXDEV, "leaves the pool's directory");
    small_pool_end(backend);
    assert_on_disk("root/d/e/g", "x10");
}
END_TEST

START_TEST(a_sync_call_that_is_refused_is_not_taken_for_a_failed_one)
{
    int refusal = _i ? EPERM : ENOSYS;
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a10");

    assert_ok(pp_sync(file));
    must_write(file, 0, 5, 'x');
    intercept_fail_all(ON_SYNC, refusal);

    uint64_t fsyncs = intercept_count(ON_SYNC_DIRECTORY);

    assert_ok(pp_sync(file));
    ck_assert_uint_eq(intercept_count(ON_SYNC_DIRECTORY), fsyncs + 1);
    small_pool_end(backend);
}
END_TEST

START_TEST(a_sync_for_which_every_call_is_refused_fails_but_loses_nothing)
{
    if (!confine_refuse_call(SYS_fsync, ENOSYS))
        return;

    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a10");

    must_write(file, 0, 5, 'x');
    intercept_fail_all(ON_SYNC, ENOSYS);
    assert_fails(pp_sync(file), ENOSYS, "cannot sync f");
    intercept_fail_none();
    assert_ok(pp_sync(file));
    small_pool_end(backend);
}
END_TEST

START_TEST(a_dead_syncers_witness_that_cannot_be_asked_the_usual_way_is_synced)
{
    if (!confine_refuse_call(SYS_sync_file_range, ENOSYS))
        return;

    pp_backend *backend = small_pool_start(SETTINGS("io_workers=1"));

    put_on_disk("data", "a10");
    intercept_hold_next(ON_SYNC);

    pid_t syncer = start_call(pp_sync, "data");

    intercept_await_held();
    worker_replace(backend, IO_WORKER_SLOT);
    child_join(syncer);
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("surroundings");
    TCase *tcase = test_case(suite, "surroundings");

    tcase_add_checked_fixture(tcase, intercept_start, NULL);
    tcase_add_loop_test(tcase, a_program_may_close_or_replace_the_librarys_descriptors, 0, 4 * IO_MODES);
    tcase_add_test(tcase, a_data_file_never_gets_the_number_of_a_closed_standard_stream);
    tcase_add_loop_test(tcase, a_file_and_its_segments_are_made_with_the_umask_of_the_caller, 0, 3);
    tcase_add_loop_test(tcase, without_openat2_a_path_leads_where_it_would_with_it, 0, 2);
    tcase_add_loop_test(tcase, a_sync_call_that_is_refused_is_not_taken_for_a_failed_one, 0, 2);
    tcase_add_test(tcase, a_sync_for_which_every_call_is_refused_fails_but_loses_nothing);
    tcase_add_test(tcase, a_dead_syncers_witness_that_cannot_be_asked_the_usual_way_is_synced);
    return suite;
}

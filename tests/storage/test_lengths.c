/* test_lengths.c - lengths that could not be written, that were changed from outside, or that end within a
 * page. */
#include "tests/support/deaths.h"
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "proc/control.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define GIGABYTE ((uint64_t) 1 << 30)

static uint64_t
size_on_disk(const char *path)
{
    struct stat status;

    ck_assert_int_eq(stat(path, &status), 0);
    return (uint64_t) status.st_size;
}

/* Found by trying it, which is not how the pool finds it. */
static uint64_t
longest_file_here(void)
{
    int fd = open("probe", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    uint64_t longest = 0;

    (void) signal(SIGXFSZ, SIG_IGN);
    for (uint64_t step = LARGEST_FILE_BYTES; step > 0; step /= 2)
        if (longest + step <= LARGEST_FILE_BYTES && ftruncate(fd, (off_t) (longest + step)) == 0)
            longest += step;
    close(fd);
    ck_assert_int_eq(unlink("probe"), 0);
    return longest;
}

static void
limit_size_of_files(uint64_t bytes)
{
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}), 0);
}

/* The limit is the file system's, or else RLIMIT_FSIZE, for a plain file or one whose first segment is
 * longer. */
START_TEST(a_file_is_written_up_to_its_limit_and_no_byte_past_it_is_accepted)
{
    if (_i > 0)
        limit_size_of_files(GIGABYTE + 100);

    uint64_t limit = longest_file_here();
    pp_backend *backend = small_pool_start(SETTINGS("segment_size=2GB"));
    pp_file *file = must_open(backend, "f", PP_CREATE | (_i == 2 ? PP_SEGMENTED : 0));

    must_write(file, 0, 10, 'x');
    assert_fails(try_write(file, limit, 1, 'y'), EFBIG, "File too large");
    assert_fails(try_write(file, limit - 1, 2, 'y'), EFBIG, "File too large");
    assert_fails(pp_truncate(file, limit + 1), EFBIG, "File too large");
    assert_ok(pp_sync(file));
    assert_on_disk("f", "x10");
    must_write(file, limit - 1, 1, 'y');
    assert_fails(pp_extend(file, 1, NULL), EFBIG, "File too large");
    small_pool_end(backend);
    ck_assert_uint_eq(size_on_disk("f"), limit);
}
END_TEST

START_TEST(the_limit_on_a_file_is_for_each_of_its_segments)
{
    limit_size_of_files(GIGABYTE);

    pp_backend *backend = small_pool_start(SETTINGS("segment_size=1GB"));

    must_write(must_open(backend, "f", PP_CREATE | PP_SEGMENTED), 2 * GIGABYTE, 10, 'x');
    small_pool_end(backend);
    assert_on_disk("f.2", "x10");
}
END_TEST

START_TEST(a_segmented_file_does_not_take_on_more_segments_than_could_be_made)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_SEGMENTED);

    assert_fails(try_write(file, (uint64_t) 1 << 44, 1, 'x'), EFBIG, "segments at once");
    assert_fails(pp_truncate(file, (uint64_t) 1 << 44), EFBIG, "segments at once");
    assert_fails(pp_extend(file, UINT32_MAX, NULL), EFBIG, "segments at once");
    assert_ok(pp_truncate(file, 10));
    small_pool_end(backend);
    assert_on_disk("f", "_10");
    assert_on_disk("f.1", "missing");
}
END_TEST

START_TEST(a_segments_number_must_fit_in_its_name)
{
    char name[NAME_MAX] = "";
    pp_backend *backend = small_pool_start(NULL);

    memset(name, 'n', NAME_MAX - strlen(".9"));

    pp_file *file = must_open(backend, name, PP_CREATE | PP_SEGMENTED);

    assert_fails(try_write(file, 10 * 4 * PAGE, 1, 'x'), EFBIG, "");
    must_write(file, 10 * 4 * PAGE - 1, 1, 'x');
    small_pool_end(backend);
}
END_TEST

enum {
    WAYS_TO_GROW = 3
};

static int
grow(pp_file *file, int way)
{
    if (way == 0)
        return pp_extend(file, 8, NULL);
    if (way == 1)
        return pp_truncate(file, 20 * PAGE);
    must_write(file, 20 * PAGE, 1, 'x');
    return pp_flush(file);
}

START_TEST(a_file_whose_length_was_changed_from_outside_is_not_lengthened)
{
    static const struct {
        unsigned flags;
        const char *path, *before, *after, *message;
    } changes[] = {
        {0, "f", "a16384", "a4096", "f was cut"},
        {0, "f", "a16384", "a16384 o1", "f was appended to"},
        {PP_SEGMENTED, "f", "a16384", "a4096", "f was cut"},
        {PP_SEGMENTED, "f.1", "b16384", "", "f.1 was cut"},
        {PP_SEGMENTED, "f.2", "c5000", "c4999", "f.2 was cut"},
        {PP_SEGMENTED, "f.2", "c5000", "c5000 o1", "f.2 was appended to"},
        {PP_SEGMENTED, "f.3", "", "o1", "f.3 was appended to"},
    };
    int change = _i / WAYS_TO_GROW;
    pp_backend *backend = small_pool_start(NULL);

    put_on_disk("f", "a16384");
    put_on_disk("f.1", "b16384");
    put_on_disk("f.2", "c5000");

    pp_file *file = must_open(backend, "f", changes[change].flags);

    put_on_disk(changes[change].path, changes[change].after);
    assert_fails(grow(file, _i % WAYS_TO_GROW), ESTALE, changes[change].message);
    assert_on_disk(changes[change].path, changes[change].after);
    put_on_disk(changes[change].path, changes[change].before);
    assert_ok(grow(file, _i % WAYS_TO_GROW));
    small_pool_end(backend);
}
END_TEST

START_TEST(a_page_is_not_written_past_the_end_of_a_file_that_was_cut_from_outside)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a16384");

    must_write(file, 3 * PAGE, PAGE, 'x');
    put_on_disk("f", "a4096");
    assert_fails(pp_flush(file), ESTALE, "cut short");
    assert_on_disk("f", "a4096");
    assert_ok(pp_truncate(file, PAGE));
    small_pool_end(backend);
}
END_TEST

static int
ask_for_a_checkpoint(pp_file *file)
{
    (void) file;
    return control_checkpoint(test_dir());
}

/* One block of the file system may hold both pages. */
START_TEST(under_io_direct_other_writes_wait_for_that_of_a_partial_last_page)
{
    struct io_mode mode;

    if (!io_mode_get(1, &mode))
        return;

    pp_backend *backend = small_pool_start(SETTINGS(mode.method, mode.direct, "io_workers=1"));
    pp_file *file = must_make(backend, "f", "a8292");

    must_write(file, 2 * PAGE, 10, 'x');
    intercept_hold_next(ON_WRITE);

    pid_t flusher = start_call(pp_flush, "f");

    intercept_await_held();
    must_write(file, 0, 10, 'x');

    pid_t checkpointer = start_call(ask_for_a_checkpoint, "f");

    slot_await_sleep(backend, CHECKPOINTER_SLOT, WAIT_IO);
    ck_assert_uint_eq(intercept_count(ON_WRITE), 1);
    intercept_let_go();
    child_join(flusher);
    child_join(checkpointer);
    assert_on_disk("f", "x10 a8182 x10 a90");
    small_pool_end(backend);
}
END_TEST

START_TEST(under_io_direct_a_partial_last_page_waits_for_the_writes_in_the_ring)
{
    struct io_mode mode;

    if (!io_mode_get(IO_MODES - 1, &mode))
        return;

    pp_backend *backend = small_pool_start(SETTINGS(mode.method, mode.direct));
    pp_file *file = must_make(backend, "f", _i ? "a8292" : "a12288");

    must_write(file, 0, 10, 'x');
    must_write(file, 2 * PAGE, 10, 'x');
    assert_ok(pp_flush(file));
    ck_assert_uint_eq(intercept_deepest_ring(), _i ? 1 : 2);
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("lengths");
    TCase *tcase = test_case(suite, "lengths");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, a_file_is_written_up_to_its_limit_and_no_byte_past_it_is_accepted, 0, 3);
    tcase_add_test(tcase, the_limit_on_a_file_is_for_each_of_its_segments);
    tcase_add_test(tcase, a_segmented_file_does_not_take_on_more_segments_than_could_be_made);
    tcase_add_test(tcase, a_segments_number_must_fit_in_its_name);
    tcase_add_loop_test(tcase, a_file_whose_length_was_changed_from_outside_is_not_lengthened, 0,
                        7 * WAYS_TO_GROW);
    tcase_add_test(tcase, a_page_is_not_written_past_the_end_of_a_file_that_was_cut_from_outside);
    tcase_add_test(tcase, under_io_direct_other_writes_wait_for_that_of_a_partial_last_page);
    tcase_add_loop_test(tcase, under_io_direct_a_partial_last_page_waits_for_the_writes_in_the_ring, 0, 2);
    return suite;
}

/* test_files.c - opening files to read them: paths, kinds, segments, and the limits on their number. */
#include "tests/support/reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEGMENT = 4,
    MAX_FILES = 100
};

static pp_backend *backend;

static void
set_up(void)
{
    table_pool_start(32, SMALL_POOL("segment_size=4", "max_files=100"));
    backend = pool_attach();
}

static void
tear_down(void)
{
    pp_detach(backend);
    pool_assert_idle();
    pool_stop();
}

static struct reader
open_named(const char *path, unsigned flags)
{
    struct reader reader = {backend, NULL};

    assert_ok(pp_open(backend, path, flags, &reader.file));
    return reader;
}

static void
assert_refused(const char *path, unsigned flags, int code, const char *text)
{
    pp_file *file;

    assert_fails(pp_open(backend, path, flags, &file), code, text);
    ck_assert_uint_eq(pool_stat("files"), 0);
}

static int
open_each_outside(pp_backend *inner, int index, void *paths)
{
    pp_file *file;

    for (const char **path = paths; *path; path++) {
        assert_fails(pp_open(inner, *path, PP_SEGMENTED | PP_RDONLY, &file), EXDEV, "leave");
        assert_fails(pp_open(inner, *path, PP_SEGMENTED | PP_CREATE, &file), EXDEV, "leave");
    }
    return index;
}

START_TEST(a_path_cannot_leave_the_directory)
{
    char absolute[PATH_BYTES];

    /* The inner pool's neighbours are this test's own files. */
    ck_assert(mkdir("inner", 0700) == 0 && mkdir("inner/sub", 0700) == 0);
    (void) snprintf(absolute, sizeof absolute, "%s/" TABLE, test_dir());
    ck_assert(symlink("../" TABLE, "inner/up") == 0 && symlink(absolute, "inner/absolute") == 0 &&
              symlink("..", "inner/parent") == 0 && symlink("../new", "inner/dangling") == 0);
    pattern_file("inner/parts", SMALL_PAGE, 0, SEGMENT);
    ck_assert_int_eq(symlink("../" TABLE, "inner/parts.1"), 0);

    const char *paths[] = {"../table",     "sub/../../table", absolute,   "up",    "absolute",
                           "parent/table", "../new",          "dangling", "parts", NULL};

    assert_ok(pp_run("inner", SMALL_POOL("segment_size=4"), 1, open_each_outside, paths));
    ck_assert_int_ne(access("new", F_OK), 0);
}
END_TEST

START_TEST(every_name_inside_the_directory_leads_to_the_same_pages)
{
    const char *const paths[] = {TABLE, "./" TABLE, "sub/../" TABLE, "sub/soft", "sub/hard"};

    ck_assert(mkdir("sub", 0700) == 0 && symlink("../" TABLE, "sub/soft") == 0 &&
              link(TABLE, "sub/hard") == 0);
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        reader_read(open_named(paths[i], PP_RDONLY), 0, 1);
    ck_assert_uint_eq(pool_stat("reads"), 1);
}
END_TEST

START_TEST(what_is_not_a_regular_file_is_refused_without_waiting)
{
    static const unsigned flags[] = {PP_RDONLY, PP_CREATE, PP_SEGMENTED};

    ck_assert(mkfifo("pipe", 0600) == 0 && mkdir("folder", 0700) == 0);
    assert_refused("pipe", flags[_i], EINVAL, "pipe is a FIFO");
    assert_refused("folder", flags[_i], EISDIR, "folder is a directory");
    assert_refused(SOCKET_NAME, flags[_i], EINVAL, "is a socket");
}
END_TEST

START_TEST(a_bad_name_or_flag_is_refused)
{
    char long_path[LONGEST_PATH + 2] = "";

    memset(long_path, 'x', LONGEST_PATH + 1);
    assert_refused(long_path, 0, ENAMETOOLONG, "at most 1000 bytes");
    assert_refused("", 0, EINVAL, "empty");
    assert_refused(NULL, 0, EINVAL, "empty");
    assert_refused("missing", 0, ENOENT, "cannot open missing");
    assert_refused("missing", PP_SEGMENTED, ENOENT, "cannot open missing");
    assert_refused(TABLE, PP_SHARED, EINVAL, "flags");
    assert_refused(TABLE, PP_RDONLY | PP_CREATE, EINVAL, "flags");
    assert_refused(TABLE, PP_POSTGRES, EINVAL, "page_size=8kB");
}
END_TEST

START_TEST(a_partial_last_page_is_zero_past_the_end)
{
    static const char zeros[SMALL_PAGE];
    uint64_t bytes;
    pp_page page;

    pattern_file("short", SMALL_PAGE, 0, 2);
    ck_assert_int_eq(truncate("short", SMALL_PAGE + 104), 0);
    reader_read(open_named(TABLE, 0), 0, 32); /* so that no buffer is still zero */

    struct reader reader = open_named("short", PP_RDONLY);

    assert_ok(pp_size(reader.file, &bytes));
    ck_assert_uint_eq(bytes, SMALL_PAGE + 104);
    assert_ok(pp_pin(reader.file, 1, PP_SHARED, &page));
    ck_assert(pattern_matches(page.data, 104, 1));
    ck_assert_int_eq(memcmp((const char *) page.data + 104, zeros, SMALL_PAGE - 104), 0);
    assert_fails(pp_pin(reader.file, 2, 0, &page), ERANGE, "has 2 blocks");
}
END_TEST

/* A digit for each segment's pages, and a dash for one that is missing. */
static void
write_segments(const char *shape)
{
    char path[PATH_BYTES];

    for (pp_block i = 0; shape[i]; i++)
        if (shape[i] != '-')
            pattern_file(path_of_segment(path, "parts", i), SMALL_PAGE, i * SEGMENT, shape[i] - '0');
}

static const struct {
    const char *shape;
    pp_block blocks;
} sound[] = {{"0", 0}, {"4", 4}, {"442", 10}, {"44400", 12}, {"4100", 5}, {"42-0", 6}, {"444444444441", 45}};

START_TEST(segments_are_one_file_and_empty_ones_at_the_end_are_normal)
{
    pp_stream *stream;
    uint64_t bytes;
    pp_page page;

    write_segments(sound[_i].shape);

    struct reader reader = open_named("parts", PP_SEGMENTED | PP_RDONLY);

    assert_ok(pp_size(reader.file, &bytes));
    ck_assert_uint_eq(bytes, sound[_i].blocks * SMALL_PAGE);
    assert_ok(pp_stream_range(reader.file, 0, PP_END, 0, &stream));
    reader_expect(reader, stream, 0, sound[_i].blocks);
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 0);
}
END_TEST

static const struct {
    const char *shape, *text;
} unsound[] = {
    {"5", "parts has the wrong size"},       {"45", "parts.1 has the wrong size"},
    {"31", "parts has the wrong size"},      {"4304", "parts.1 has the wrong size"},
    {"4-4", "segment parts.1 is missing"},   {"-4", "segment parts is missing"},
    {"44--1", "segment parts.2 is missing"},
};

START_TEST(a_segment_of_the_wrong_size_or_a_missing_one_is_named)
{
    write_segments(unsound[_i].shape);
    assert_refused("parts", PP_SEGMENTED, EINVAL, unsound[_i].text);
    assert_refused("parts", PP_SEGMENTED | PP_CREATE, EINVAL, unsound[_i].text);
}
END_TEST

START_TEST(a_file_that_is_replaced_or_removed_from_outside_is_stale_and_never_mixed_up)
{
    struct reader reader = open_named(TABLE, PP_RDONLY);
    pp_page page;

    ck_assert_int_eq(unlink(TABLE), 0);
    assert_fails(pp_pin(reader.file, 0, 0, &page), ESTALE,
                 "table, block 0: the file was removed or replaced");
    pattern_file(TABLE, SMALL_PAGE, 0, 32);
    assert_fails(pp_pin(reader.file, 0, 0, &page), ESTALE, "removed or replaced");
    reader_read(open_named(TABLE, PP_RDONLY), 0, 32);
}
END_TEST

/* Its one page has the pattern of block `number`. */
static const char *
numbered_file(int number)
{
    static char path[16];

    (void) snprintf(path, sizeof path, "file%d", number);
    if (access(path, F_OK) != 0)
        pattern_file(path, SMALL_PAGE, number, 1);
    return path;
}

static void
assert_is_numbered(pp_file *file, int number)
{
    pp_page page;

    assert_ok(pp_pin(file, 0, PP_SHARED, &page));
    ck_assert(pattern_matches(page.data, SMALL_PAGE, number));
    assert_ok(pp_release(&page));
}

START_TEST(more_files_than_descriptors_can_be_open)
{
    pp_file *files[MAX_FILES];

    pp_detach(backend);
    pool_stop();
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){48, 48}), 0);
    set_up();
    for (int i = 0; i < MAX_FILES; i++)
        files[i] = open_named(numbered_file(i), i % 2 ? PP_NO_FD : 0).file;
    for (int i = 0; i < 3 * MAX_FILES; i++)
        assert_is_numbered(files[i % MAX_FILES], i % MAX_FILES);
}
END_TEST

START_TEST(a_backend_with_no_descriptor_to_spare_still_reads)
{
    struct reader reader = open_named(TABLE, 0);
    struct rlimit limit;

    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    reader_read(reader, 0, 32);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
}
END_TEST

START_TEST(max_files_limits_only_the_files_that_are_open_at_once)
{
    pp_file *files[MAX_FILES];
    pp_file *file;

    for (int i = 0; i < MAX_FILES; i++)
        files[i] = open_named(numbered_file(i), PP_RDONLY).file;
    assert_fails(pp_open(backend, TABLE, 0, &file), EMFILE, "raise max_files");
    /* Each takes over the entry of the one before, whose page is still cached. */
    for (int i = MAX_FILES; i < MAX_FILES + 20; i++) {
        assert_ok(pp_close(files[0]));
        files[0] = open_named(numbered_file(i), PP_RDONLY).file;
        assert_is_numbered(files[0], i);
    }
    for (int i = 1; i < MAX_FILES; i++)
        assert_is_numbered(files[i], i);
}
END_TEST

START_TEST(pages_stay_cached_after_a_close_unless_the_file_changes)
{
    for (int i = 0; i < 2; i++) {
        pp_file *file = open_named(numbered_file(7), PP_RDONLY).file;

        assert_is_numbered(file, 7);
        assert_ok(pp_close(file));
    }
    ck_assert_uint_eq(pool_stat("reads"), 1);
    pattern_file(numbered_file(7), SMALL_PAGE, 8, 2);
    assert_is_numbered(open_named(numbered_file(7), PP_RDONLY).file, 8);
}
END_TEST

/* A process does not see its own POSIX locks, but an open file description's query does. */
static bool
is_locked(int fd)
{
    struct flock query = {.l_type = F_WRLCK};

    ck_assert_int_eq(fcntl(fd, F_OFD_GETLK, &query), 0);
    return query.l_type != F_UNLCK;
}

START_TEST(posix_locks_survive_with_no_fd_and_not_without)
{
    int fd = open(TABLE, O_RDWR | O_CLOEXEC);
    struct reader earlier = reader_attach();
    pp_stream *stream;

    reader_read(earlier, 0, 1); /* this one has a descriptor already */

    struct reader reader = open_named(TABLE, _i ? PP_NO_FD : 0);

    ck_assert_int_eq(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}), 0);
    assert_ok(pp_stream_range(reader.file, 0, PP_END, 0, &stream));
    reader_expect(reader, stream, 0, 32);
    assert_ok(pp_stream_close(stream));
    assert_ok(pp_close(reader.file));
    reader_read(open_named(TABLE, 0), 0, 32);
    pp_detach(earlier.backend);
    pp_detach(backend);
    backend = NULL;
    ck_assert_int_eq(is_locked(fd), _i);
    close(fd);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("files");
    TCase *tcase = test_case(suite, "files");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, a_path_cannot_leave_the_directory);
    tcase_add_test(tcase, every_name_inside_the_directory_leads_to_the_same_pages);
    tcase_add_loop_test(tcase, what_is_not_a_regular_file_is_refused_without_waiting, 0, 3);
    tcase_add_test(tcase, a_bad_name_or_flag_is_refused);
    tcase_add_test(tcase, a_partial_last_page_is_zero_past_the_end);
    tcase_add_loop_test(tcase, segments_are_one_file_and_empty_ones_at_the_end_are_normal, 0,
                        sizeof sound / sizeof *sound);
    tcase_add_loop_test(tcase, a_segment_of_the_wrong_size_or_a_missing_one_is_named, 0,
                        sizeof unsound / sizeof *unsound);
    tcase_add_test(tcase, a_file_that_is_replaced_or_removed_from_outside_is_stale_and_never_mixed_up);
    tcase_add_test(tcase, more_files_than_descriptors_can_be_open);
    tcase_add_test(tcase, a_backend_with_no_descriptor_to_spare_still_reads);
    tcase_add_test(tcase, max_files_limits_only_the_files_that_are_open_at_once);
    tcase_add_test(tcase, pages_stay_cached_after_a_close_unless_the_file_changes);
    tcase_add_loop_test(tcase, posix_locks_survive_with_no_fd_and_not_without, 0, 2);
    return suite;
}

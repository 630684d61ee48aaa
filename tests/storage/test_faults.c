/* test_faults.c - a full disk, and writes, syncs, truncates and renames that fail. */
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "proc/backend.h"
#include "proc/control.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* A limit that the kernel itself enforces, in the middle of a write if need be. */
static void
limit_file_size(const pp_backend *backend, rlim_t bytes)
{
    const struct member *member = &backend->pool.member;
    struct rlimit limit;

    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = min_u64(bytes, limit.rlim_max);
    for (uint32_t slot = member->max_backends; slot < member_launcher_slot(member); slot++)
        ck_assert_int_eq(prlimit((pid_t) word_load(&member->slots[slot].pid), RLIMIT_FSIZE, &limit, NULL), 0);
}

START_TEST(a_full_disk_shows_at_extend_which_gives_back_what_it_got)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_open(backend, "f", PP_CREATE | (_i ? PP_SEGMENTED : 0));
    pp_block first = 1;

    must_write(file, 0, 5000, 'x');
    assert_ok(pp_flush(file));
    must_write(file, 5000, 10, 'y');
    intercept_fail_nth(ON_RESERVE, _i ? 3 : 1, ENOSPC);
    assert_fails(pp_extend(file, 20, &first), ENOSPC, "cannot extend f: No space left on device");
    ck_assert_uint_eq(first, 0);
    assert_on_disk("f", "x5000");
    assert_on_disk("f.2", _i ? "" : "missing");
    assert_in_pool(file, "x5000 y10");
    assert_ok(pp_extend(file, 1, &first));
    ck_assert_uint_eq(first, 2);
    small_pool_end(backend);
    assert_on_disk("f", "x5000 y10 _7278");
}
END_TEST

START_TEST(a_failed_write_is_reported_stays_dirty_and_is_tried_again)
{
    pp_backend *backend = small_pool_start_in_mode(_i, NULL);

    if (!backend)
        return;

    pp_file *file = must_make(backend, "f", "a16384");

    must_write(file, PAGE, 2 * PAGE, 'x');
    intercept_fail_all(ON_WRITE, EIO);
    assert_fails(pp_flush(file), EIO, "f, block 1: cannot write it: Input/output error");
    assert_fails(pp_sync(file), EIO, "f, block 1");
    assert_fails(pp_evict(file), EIO, "f, block 1");
    assert_fails(pp_checkpoint(backend), EIO, "f, block 1");
    assert_fails(control_checkpoint(test_dir()), EIO, "f, block 1");
    assert_fails(pp_rename(backend, "f", "g"), EIO, "f, block 1");
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 2);
    ck_assert_uint_eq(pool_stat("write_errors"), intercept_failures());
    assert_in_pool(file, "a4096 x8192 a4096");
    pool_assert_idle();
    intercept_fail_none();
    assert_ok(pp_sync(file));
    assert_on_disk("f", "a4096 x8192 a4096");
    small_pool_end(backend);
}
END_TEST

START_TEST(a_write_that_falls_short_leaves_its_pages_dirty)
{
    pp_backend *backend = small_pool_start_in_mode(_i, NULL);

    if (!backend)
        return;

    pp_file *file = must_make(backend, "f", "a16384");

    must_write(file, 0, 4 * PAGE, 'x');
    limit_file_size(backend, 2 * PAGE);
    assert_fails(pp_flush(file), EFBIG, "f, block 0");
    assert_on_disk("f", "x8192 a8192");
    limit_file_size(backend, RLIM_INFINITY);
    assert_ok(pp_flush(file));
    assert_on_disk("f", "x16384");
    small_pool_end(backend);
}
END_TEST

START_TEST(a_file_that_cannot_grow_has_its_other_pages_written_and_can_be_cut_back)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a5000");

    limit_file_size(backend, 1 << 20);
    must_write(file, 0, 6000, 'x');
    must_write(file, 2 << 20, 1, 'y');
    assert_fails(pp_sync(file), EFBIG, "cannot extend f");
    assert_on_disk("f", "x6000 _2192");
    assert_in_pool(file, "x6000 _2091152 y1");
    assert_ok(pp_truncate(file, 7000));
    assert_ok(pp_sync(file));
    assert_on_disk("f", "x6000 _1000");
    small_pool_end(backend);
}
END_TEST

START_TEST(reads_go_on_past_failing_writes_while_one_clean_buffer_is_left)
{
    pp_backend *backend = small_pool_start_in_mode(_i, NULL);

    if (!backend)
        return;

    pp_file *dirty = must_open(backend, "dirty", PP_CREATE);
    pp_file *clean = must_make(backend, "clean", "c81920");
    pp_page page;

    intercept_fail_all(ON_WRITE, ENOSPC);
    must_write(dirty, 0, 63 * PAGE, 'x');
    assert_in_pool(clean, "c81920");
    must_write(dirty, 63 * PAGE, PAGE, 'y');
    assert_fails(pp_pin(clean, 0, 0, &page), ENOBUFS, "No space left on device");
    assert_fails(pp_flush(dirty), ENOSPC, "dirty, block 0");
    assert_in_pool(dirty, "x258048 y4096");
    intercept_fail_none();
    assert_in_pool(clean, "c81920");
    small_pool_end(backend);
    assert_on_disk("dirty", "x258048 y4096");
}
END_TEST

START_TEST(a_write_to_part_of_a_page_that_cannot_be_read_changes_nothing)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a5000");

    intercept_fail_all(ON_READ, EIO);
    assert_fails(try_write(file, 4999, 10, 'x'), EIO, "f, block 1");
    must_write(file, 0, PAGE, 'y');
    intercept_fail_none();
    assert_in_pool(file, "y4096 a904");
    small_pool_end(backend);
}
END_TEST

static void
assert_stop_fails_and_ends_the_pool(pp_backend *backend)
{
    assert_ok(pp_detach(backend));
    pool_assert_idle();
    assert_fails(control_stop(test_dir(), false), EIO, "fsync");
    ck_assert_int_eq(waitpid(small_pool_launcher(), NULL, 0), small_pool_launcher());
}

START_TEST(after_a_failed_fsync_no_sync_of_that_file_or_checkpoint_succeeds_until_a_restart)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a10");
    pp_file *other = must_make(backend, "g", "b10");

    must_write(file, 0, 1, 'x');
    intercept_fail_nth(ON_SYNC, 1, EIO);
    assert_fails(_i ? pp_checkpoint(backend) : pp_sync(file), EIO, "cannot sync f");
    assert_fails(pp_sync(file), EIO, "an earlier fsync of f failed");
    must_write(file, 1, 1, 'y');
    assert_fails(pp_sync(file), EIO, "an earlier fsync of f failed");
    assert_ok(pp_evict(file));
    assert_ok(pp_close(file));
    assert_fails(pp_sync(must_make(backend, "f", "c20")), EIO, "an earlier fsync of f failed");
    assert_fails(pp_rename(backend, "f", "h"), EIO, "an earlier fsync of f failed");
    assert_fails(pp_checkpoint(backend), EIO, "fsync");
    assert_fails(control_checkpoint(test_dir()), EIO, "fsync");
    must_write(other, 0, 1, 'z');
    assert_ok(pp_sync(other));
    assert_stop_fails_and_ends_the_pool(backend);

    backend = small_pool_start(NULL);
    assert_ok(pp_sync(must_open(backend, "f", 0)));
    assert_ok(pp_checkpoint(backend));
    small_pool_end(backend);
}
END_TEST

START_TEST(a_failed_fsync_that_nobody_waited_for_is_remembered)
{
    pp_backend *backend = small_pool_start(SETTINGS(_i ? "checkpoint_timeout=10ms" : NULL));
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_SEGMENTED);

    /* Without the timer, it is the sync of the first segment as the file grows into the second. */
    intercept_fail_nth(ON_SYNC, 1, EIO);
    must_write(file, 0, _i ? 1 : 5 * PAGE, 'x');
    assert_ok(pp_flush(file));
    while (intercept_failures() == 0)
        test_pause();
    assert_fails(pp_sync(file), EIO, "an earlier fsync of f failed");
    assert_stop_fails_and_ends_the_pool(backend);
}
END_TEST

START_TEST(a_failed_fsync_outlasts_a_full_table_and_the_file_itself)
{
    pp_backend *backend = small_pool_start(SETTINGS("max_files=2"));
    pp_file *file = must_make(backend, "f", "a10");

    intercept_fail_nth(ON_SYNC, 1, EIO);
    assert_fails(pp_sync(file), EIO, "cannot sync f");
    assert_ok(pp_close(file));
    assert_ok(pp_close(must_make(backend, "g", "")));
    assert_ok(pp_close(must_make(backend, "h", "")));
    file = must_open(backend, "f", 0);
    assert_fails(pp_sync(file), EIO, "an earlier fsync of f failed");
    assert_ok(pp_close(file));
    assert_ok(pp_unlink(backend, "f", 0));
    assert_ok(pp_sync(must_open(backend, "f", PP_CREATE)));
    assert_fails(pp_checkpoint(backend), EIO, "an earlier fsync failed");
    assert_stop_fails_and_ends_the_pool(backend);
}
END_TEST

static int
sync_fails(pp_file *file)
{
    return pp_sync(file) != -EIO;
}

static int
checkpoint_fails(pp_file *file)
{
    (void) file;
    return pp_checkpoint(pool_attach()) != -EIO;
}

/* A pp_sync waits for its turn, and a checkpoint for the file's sync lock. */
START_TEST(a_sync_that_overlaps_a_failing_one_fails_too)
{
    pp_backend *backend = small_pool_start(NULL);
    const struct member *member = &backend->pool.member;
    bool waiting = false;

    must_write(must_make(backend, "f", "a10"), 0, 1, 'x');
    intercept_fail_nth(ON_SYNC, 1, EIO);
    intercept_hold_next(ON_SYNC);

    pid_t first = start_call(sync_fails, "f");

    intercept_await_held();

    pid_t second = start_call(_i ? checkpoint_fails : sync_fails, "f");

    for (; !waiting; test_pause()) {
        ck_assert_int_eq(waitpid(second, NULL, WNOHANG), 0);
        for (uint32_t slot = 0; slot < member->slot_count; slot++)
            waiting |= _i ? wait_key_kind(word_load(&member->waits[slot])) == WAIT_SYNC_LOCK
                          : slot != 1 && word_load(&member->waits[slot]) ==
                                             wait_key_of(WAIT_IO, backend->pool.aio.slot_handles);
    }
    intercept_let_go();
    child_join(first);
    child_join(second);
    assert_stop_fails_and_ends_the_pool(backend);
}
END_TEST

START_TEST(after_a_failed_fsync_of_a_directory_no_name_is_called_durable)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_open(backend, "f", PP_CREATE);

    put_on_disk("g", "g1");
    intercept_fail_nth(ON_SYNC_DIRECTORY, 1, EIO);
    assert_fails(pp_sync(file), EIO, "cannot sync a directory");
    assert_fails(pp_sync(file), EIO, "an earlier fsync of f failed");
    assert_fails(pp_rename(backend, "g", "h"), EIO, "an earlier fsync of a directory failed");
    assert_fails(pp_checkpoint(backend), EIO, "fsync");
    assert_stop_fails_and_ends_the_pool(backend);
}
END_TEST

START_TEST(a_failed_truncate_keeps_dirty_bytes_and_uncovers_no_old_ones)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a16384");

    must_write(file, 100, 20000, 'x');
    intercept_fail_all(ON_TRUNCATE, EIO);
    assert_fails(pp_truncate(file, 5000), EIO, "cannot truncate f");
    assert_fails(pp_truncate(file, 50000), EIO, "cannot extend f");
    intercept_fail_none();
    assert_in_pool(file, "a100 x20000");
    small_pool_end(backend);
    assert_on_disk("f", "a100 x20000");
}
END_TEST

/* Segments are emptied from the last to the first. */
START_TEST(a_truncate_that_fails_between_segments_leaves_a_whole_shorter_file)
{
    static const char *const left[] = {"x40000", "x32768", "x16384"};
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_SEGMENTED);

    must_write(file, 0, 40000, 'a');
    assert_ok(pp_flush(file));
    must_write(file, 0, 40000, 'x');
    intercept_fail_nth(ON_TRUNCATE, (uint64_t) _i + 1, EIO);
    assert_fails(pp_truncate(file, 5000), EIO, "cannot truncate f");
    assert_in_pool(file, left[_i]);
    assert_ok(pp_evict(file));
    assert_in_pool(file, left[_i]);
    small_pool_end(backend);
}
END_TEST

START_TEST(a_failed_rename_or_unlink_keeps_the_dirty_pages_of_the_file_that_was_to_go)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *source = must_make(backend, "source", "s10");
    pp_file *target = must_make(backend, "target", "t10");

    must_write(target, 0, 5000, 'x');
    assert_ok(pp_close(target));
    intercept_fail_all(_i ? ON_UNLINK : ON_RENAME, EIO);
    assert_fails(_i ? pp_unlink(backend, "target", 0) : pp_rename(backend, "source", "target"), EIO,
                 "target");
    must_write(source, 0, 1, 'y');
    small_pool_end(backend);
    assert_on_disk("source", "y1 s9");
    assert_on_disk("target", "x5000");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("faults");
    TCase *tcase = test_case(suite, "faults");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, a_full_disk_shows_at_extend_which_gives_back_what_it_got, 0, 2);
    tcase_add_loop_test(tcase, a_failed_write_is_reported_stays_dirty_and_is_tried_again, 0, IO_MODES);
    tcase_add_loop_test(tcase, a_write_that_falls_short_leaves_its_pages_dirty, 0, IO_MODES);
    tcase_add_test(tcase, a_file_that_cannot_grow_has_its_other_pages_written_and_can_be_cut_back);
    tcase_add_loop_test(tcase, reads_go_on_past_failing_writes_while_one_clean_buffer_is_left, 0, IO_MODES);
    tcase_add_test(tcase, a_write_to_part_of_a_page_that_cannot_be_read_changes_nothing);
    tcase_add_loop_test(
        tcase, after_a_failed_fsync_no_sync_of_that_file_or_checkpoint_succeeds_until_a_restart, 0, 2);
    tcase_add_loop_test(tcase, a_failed_fsync_that_nobody_waited_for_is_remembered, 0, 2);
    tcase_add_test(tcase, a_failed_fsync_outlasts_a_full_table_and_the_file_itself);
    tcase_add_loop_test(tcase, a_sync_that_overlaps_a_failing_one_fails_too, 0, 2);
    tcase_add_test(tcase, after_a_failed_fsync_of_a_directory_no_name_is_called_durable);
    tcase_add_test(tcase, a_failed_truncate_keeps_dirty_bytes_and_uncovers_no_old_ones);
    tcase_add_loop_test(tcase, a_truncate_that_fails_between_segments_leaves_a_whole_shorter_file, 0, 3);
    tcase_add_loop_test(tcase, a_failed_rename_or_unlink_keeps_the_dirty_pages_of_the_file_that_was_to_go, 0,
                        2);
    return suite;
}

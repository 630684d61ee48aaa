/* test_outside.c - files that other programs change, delete, replace or lock. */
#include "tests/support/writing.h"

#include "bufmgr/open_file.h"
#include "proc/control.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static pp_backend *backend;

static void
start(void)
{
    backend = small_pool_start(NULL);
}

static void
end(void)
{
    small_pool_end(backend);
}

/* Before Linux 6.13, two changes within one tick of the kernel's clock get the same ctime. */
static void
await_next_tick(void)
{
    struct timespec start;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &start);
    do {
        test_pause();
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
    } while (now.tv_sec == start.tv_sec ? now.tv_nsec <= start.tv_nsec : now.tv_sec < start.tv_sec);
}

static void
change_outside(const char *path, const char *runs)
{
    await_next_tick();
    put_on_disk(path, runs);
}

static void
replace_outside(const char *path, const char *runs)
{
    put_on_disk("replacement", runs);
    ck_assert_int_eq(rename("replacement", path), 0);
}

/* Leaves "f" closed, with two pages cached and the first of them dirty. */
static void
make_dirty(void)
{
    pp_file *file = must_make(backend, "f", "a8192");

    assert_in_pool(file, "a8192");
    must_write(file, 0, 10, 'x');
    assert_ok(pp_close(file));
}

static void
assert_at_next_open(const char *path, unsigned flags, const char *runs)
{
    pp_file *file = must_open(backend, path, flags);

    assert_in_pool(file, runs);
    assert_ok(pp_close(file));
}

START_TEST(a_change_to_a_closed_file_is_noticed_at_the_next_open)
{
    static const char *const changes[] = {"b8192", "c20000", "d100", "", "e4096"};

    make_dirty();
    assert_ok(pp_checkpoint(backend));
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        (_i ? replace_outside : change_outside)("f", changes[i]);
        assert_at_next_open("f", 0, changes[i]);
    }
}
END_TEST

START_TEST(a_change_is_noticed_even_if_the_modification_time_is_put_back)
{
    struct stat before;

    put_on_disk("f", "a8192");
    assert_at_next_open("f", PP_RDONLY, "a8192");
    ck_assert_int_eq(stat("f", &before), 0);
    change_outside("f", "b8192");
    ck_assert_int_eq(utimensat(AT_FDCWD, "f", (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    assert_at_next_open("f", PP_RDONLY, "b8192");
}
END_TEST

START_TEST(a_change_to_a_later_segment_is_noticed)
{
    put_on_disk("f", "a16384");
    put_on_disk("f.1", "b16384");
    assert_at_next_open("f", PP_SEGMENTED, "a16384 b16384");
    change_outside("f.1", "c16384");
    assert_at_next_open("f", PP_SEGMENTED, "a16384 c16384");
    await_next_tick();
    replace_outside("f.1", "d16384");
    assert_at_next_open("f", PP_SEGMENTED, "a16384 d16384");
    put_on_disk("f.2", "e1");
    assert_at_next_open("f", PP_SEGMENTED, "a16384 d16384 e1");
}
END_TEST

START_TEST(the_pools_own_changes_are_not_taken_for_another_programs)
{
    pp_file *file = must_open(backend, "f", PP_CREATE);
    pp_block first;

    must_write(file, 0, 2 * PAGE, 'x');
    assert_ok(pp_extend(file, 1, &first));
    assert_ok(pp_truncate(file, 5000));
    assert_ok(pp_close(file));
    await_next_tick();
    assert_ok(pp_checkpoint(backend));
    assert_at_next_open("f", 0, "x5000");
    await_next_tick();
    assert_ok(pp_rename(backend, "f", "g"));
    assert_at_next_open("g", 0, "x5000");
    ck_assert_uint_eq(pool_stat("reads"), 0);
}
END_TEST

START_TEST(a_series_of_writes_is_the_pools_own_and_hides_nothing_after_it)
{
    pp_file *file = must_make(backend, "f", "a20480");
    const struct outside_state *state = &file->entry->outside;

    for (uint64_t block = 0; block < 5; block += 2)
        must_write(file, block * PAGE, PAGE, 'x');
    assert_in_pool(file, "x4096 a4096 x4096 a4096 x4096");
    await_next_tick();
    assert_ok(pp_flush(file));
    ck_assert_uint_eq(word_load(&state->unnoted_ns), 0);
    assert_ok(pp_close(file));

    uint64_t reads = pool_stat("reads");

    assert_at_next_open("f", 0, "x4096 a4096 x4096 a4096 x4096");
    ck_assert_uint_eq(pool_stat("reads"), reads);
    change_outside("f", "b20480");
    assert_at_next_open("f", 0, "b20480");
}
END_TEST

START_TEST(a_change_is_not_hidden_by_a_later_write_or_rename_of_the_pools)
{
    make_dirty();
    change_outside("f", "b8192");
    await_next_tick();
    if (_i > 0)
        assert_ok(_i == 1 ? pp_checkpoint(backend) : pp_rename(backend, "f", "g"));
    assert_at_next_open(_i == 2 ? "g" : "f", 0, "x10 a4086 b4096");
}
END_TEST

START_TEST(evict_takes_up_a_change_to_an_open_file)
{
    pp_file *file = must_make(backend, "f", "a8192");

    assert_in_pool(file, "a8192");
    put_on_disk("f", "b20000");
    assert_ok(pp_evict(file));
    assert_in_pool(file, "b20000");
    put_on_disk("f", "c10");
    assert_ok(pp_evict(file));
    assert_in_pool(file, "c10");
}
END_TEST

START_TEST(a_file_that_is_deleted_and_made_again_gets_none_of_the_old_pages)
{
    if (_i) {
        make_dirty();
    } else {
        put_on_disk("f", "a8192");
        assert_at_next_open("f", PP_RDONLY, "a8192");
    }
    ck_assert_int_eq(unlink("f"), 0);
    put_on_disk("f", "b8192");
    assert_at_next_open("f", 0, "b8192");
    assert_ok(pp_checkpoint(backend));
    assert_on_disk("f", "b8192");
}
END_TEST

START_TEST(a_closed_file_that_is_deleted_or_replaced_does_not_fail_the_stop)
{
    make_dirty();
    if (_i)
        replace_outside("f", "b8192");
    else
        ck_assert_int_eq(unlink("f"), 0);
    end();
    assert_on_disk("f", _i ? "b8192" : "missing");
    start();
}
END_TEST

START_TEST(the_pages_of_an_open_file_that_is_replaced_never_reach_the_new_one)
{
    make_dirty();

    pp_file *file = must_open(backend, "f", 0);

    replace_outside("f", "b8192");
    assert_fails(pp_sync(file), ESTALE, "f was removed or replaced");
    assert_fails(pp_truncate(file, 0), ESTALE, "f was removed or replaced");
    assert_at_next_open("f", 0, "b8192");
    assert_ok(pp_close(file));
    assert_ok(pp_checkpoint(backend));
    assert_on_disk("f", "b8192");
}
END_TEST

START_TEST(a_file_that_is_moved_away_keeps_its_pages_until_it_is_found_again)
{
    make_dirty();
    ck_assert_int_eq(rename("f", "away"), 0);
    assert_fails(pp_checkpoint(backend), ESTALE, "f was removed or replaced");
    if (_i) {
        assert_at_next_open("away", 0, "x10 a8182");
    } else {
        assert_fails(control_stop(test_dir(), false), ESTALE, "f was removed or replaced");
        ck_assert_int_eq(rename("away", "f"), 0);
    }
    pool_stop();
    assert_on_disk(_i ? "away" : "f", "x10 a8182");
    assert_ok(pp_detach(backend));
    start();
}
END_TEST

START_TEST(the_pages_of_a_file_that_is_gone_do_not_keep_others_from_being_written)
{
    pp_file *gone = must_open(backend, "gone", PP_CREATE);
    pp_file *file = must_open(backend, "f", PP_CREATE);

    must_write(gone, 0, 48 * PAGE, 'g');
    ck_assert_int_eq(rename("gone", "away"), 0);
    must_write(file, 0, 200 * PAGE, 'x');
    assert_in_pool(file, "x819200");
    ck_assert_int_eq(rename("away", "gone"), 0);
}
END_TEST

static int
open_for_writing_fails(pp_backend *own, int index, void *arg)
{
    pp_file *file;

    (void) index, (void) arg;
    assert_fails(pp_open(own, "f", 0, &file), EBUSY, "another pool");
    return 0;
}

START_TEST(a_second_pool_cannot_write_the_same_file)
{
    make_dirty();
    ck_assert_int_eq(mkdir("second", 0700), 0);
    ck_assert_int_eq(link("f", "second/f"), 0);
    assert_ok(pp_run("second", SETTINGS("shared_buffers=16", "max_backends=1", "huge_pages=off"), 1,
                     open_for_writing_fails, NULL));
}
END_TEST

static int
lock_is_held(void *arg)
{
    struct flock lock = {.l_type = F_WRLCK};

    (void) arg;
    return fcntl(open("f", O_RDWR | O_CLOEXEC), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK;
}

/* In the second round, this process had the file open in the ordinary way before. */
START_TEST(posix_locks_survive_every_use_of_a_no_fd_file)
{
    pp_backend *own = pool_attach();
    pp_stream *stream;
    pp_block first;
    pp_page page;

    put_on_disk("f", "a8192");
    if (_i)
        assert_in_pool(must_open(own, "f", 0), "a8192");

    int fd = open("f", O_RDWR | O_CLOEXEC);

    ck_assert_int_eq(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}), 0);

    pp_file *file = must_open(own, "f", PP_NO_FD);

    must_write(file, 10, 100 * PAGE, 'x');
    assert_ok(pp_extend(file, 1, &first));
    assert_ok(pp_truncate(file, 9000));
    assert_ok(pp_sync(file));
    assert_ok(pp_evict(file));
    assert_ok(pp_stream_range(file, 0, PP_END, 0, &stream));
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
    assert_ok(pp_release(&page));
    assert_ok(pp_stream_close(stream));
    assert_ok(pp_close(file));
    assert_ok(pp_detach(own));
    assert_at_next_open("f", 0, "a10 x8990");
    end();
    child_join(child_start(lock_is_held, NULL));
    close(fd);
    start();
}
END_TEST

START_TEST(a_no_fd_file_is_written_out_when_a_backend_that_has_it_open_goes)
{
    pp_backend *own = pool_attach();

    must_write(must_open(own, "f", PP_CREATE | PP_NO_FD), 0, 5000, 'x');
    assert_ok(pp_detach(own));
    pool_await_stat("dirty_buffers", 0);
    assert_on_disk("f", "x5000");
}
END_TEST

/* On ext4 the new file gets the old one's inode number at once. */
START_TEST(a_handle_never_reads_a_file_that_was_made_in_place_of_its_own)
{
    pp_page page;

    put_on_disk("f", "a8192");

    pp_file *file = must_open(backend, "f", PP_RDONLY);

    ck_assert_int_eq(unlink("f"), 0);
    put_on_disk("f", "b8192");
    assert_fails(pp_pin(file, 0, 0, &page), ESTALE, "f, block 0");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("outside");
    TCase *tcase = test_case(suite, "outside");

    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_loop_test(tcase, a_change_to_a_closed_file_is_noticed_at_the_next_open, 0, 2);
    tcase_add_test(tcase, a_change_is_noticed_even_if_the_modification_time_is_put_back);
    tcase_add_test(tcase, a_change_to_a_later_segment_is_noticed);
    tcase_add_test(tcase, the_pools_own_changes_are_not_taken_for_another_programs);
    tcase_add_test(tcase, a_series_of_writes_is_the_pools_own_and_hides_nothing_after_it);
    tcase_add_loop_test(tcase, a_change_is_not_hidden_by_a_later_write_or_rename_of_the_pools, 0, 3);
    tcase_add_test(tcase, evict_takes_up_a_change_to_an_open_file);
    tcase_add_loop_test(tcase, a_file_that_is_deleted_and_made_again_gets_none_of_the_old_pages, 0, 2);
    tcase_add_loop_test(tcase, a_closed_file_that_is_deleted_or_replaced_does_not_fail_the_stop, 0, 2);
    tcase_add_test(tcase, the_pages_of_an_open_file_that_is_replaced_never_reach_the_new_one);
    tcase_add_loop_test(tcase, a_file_that_is_moved_away_keeps_its_pages_until_it_is_found_again, 0, 2);
    tcase_add_test(tcase, the_pages_of_a_file_that_is_gone_do_not_keep_others_from_being_written);
    tcase_add_test(tcase, a_second_pool_cannot_write_the_same_file);
    tcase_add_loop_test(tcase, posix_locks_survive_every_use_of_a_no_fd_file, 0, 2);
    tcase_add_test(tcase, a_no_fd_file_is_written_out_when_a_backend_that_has_it_open_goes);
    tcase_add_test(tcase, a_handle_never_reads_a_file_that_was_made_in_place_of_its_own);
    return suite;
}

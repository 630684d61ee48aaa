/* test_edits.c - pp_edit, commit and rollback, and PP_ZERO. */
#include "tests/support/writing.h"

#include "proc/backend.h"
#include "shmem/wait.h"

static pp_backend *backend;
static pp_file *file;

static void
start(void)
{
    backend = small_pool_start(SETTINGS("edit_log_size=2"));
    file = must_make(backend, "f", "a4096 b4096 c4096 d100");
}

static void
end(void)
{
    small_pool_end(backend);
}

static void
assert_unchanged(void)
{
    assert_in_pool(file, "a4096 b4096 c4096 d100");
    assert_ok(pp_flush(file));
    assert_on_disk("f", "a4096 b4096 c4096 d100");
}

START_TEST(a_commit_keeps_the_edits_on_all_pages_of_all_files)
{
    pp_file *other = must_make(backend, "g", "g4096");
    pp_page pages[] = {must_pin(file, 0, PP_EXCLUSIVE), must_pin(file, 2, PP_CLEANUP),
                       must_pin(other, 0, PP_EXCLUSIVE)};

    for (size_t i = 0; i < 3; i++)
        must_edit(&pages[i], 10, 20, 'x');
    assert_ok(pp_commit(backend));
    assert_ok(pp_rollback(backend));
    for (size_t i = 0; i < 3; i++)
        assert_ok(pp_release(&pages[i]));
    assert_in_pool(file, "a10 x20 a4066 b4096 c10 x20 c4066 d100");
    assert_in_pool(other, "g10 x20 g4066");
    ck_assert_uint_eq(pool_stat("commits"), 1);
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 3);
    assert_on_disk("g", "g4096");
}
END_TEST

START_TEST(a_rollback_undoes_overlapping_edits_back_to_the_last_commit_and_keeps_the_lock)
{
    pp_page page = must_pin(file, 0, PP_EXCLUSIVE);
    pp_backend *other = pool_attach();
    pp_page refused;

    must_edit(&page, 0, 7, 'w');
    assert_ok(pp_commit(backend));
    must_edit(&page, 3, 100, 'x');
    must_edit(&page, 50, 100, 'y');
    must_edit(&page, 0, 8, 'z');
    assert_page(page, "z8 x42 y100 a3946");
    assert_ok(pp_rollback(backend));
    assert_page(page, "w7 a4089");
    assert_fails(pp_pin(must_open(other, "f", 0), 0, PP_SHARED | PP_NOWAIT, &refused), EAGAIN, "block 0");
    must_edit(&page, 4095, 1, 'v');
    assert_ok(pp_commit(backend));
    assert_page(page, "w7 a4088 v1");
    assert_ok(pp_detach(other));
}
END_TEST

START_TEST(letting_go_of_an_edited_page_rolls_back_every_open_edit)
{
    pp_page first = must_pin(file, 0, PP_EXCLUSIVE);
    pp_page second = must_pin(file, 1, PP_EXCLUSIVE);

    must_edit(&first, 0, 10, 'x');
    must_edit(&second, 0, 10, 'y');
    assert_fails(_i ? pp_unlock(&first) : pp_release(&first), ECANCELED, "f, block 0");
    ck_assert_uint_eq(pool_stat("pinned_buffers"), _i ? 2 : 1);
    assert_page(second, "b4096");
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&second));
    assert_unchanged();
}
END_TEST

START_TEST(letting_go_of_any_other_page_or_pin_leaves_the_edits_open)
{
    pp_page edited = must_pin(file, 0, PP_EXCLUSIVE);
    pp_page other = must_pin(file, 1, PP_EXCLUSIVE);
    pp_page copy;

    must_edit(&other, 0, 1, 'w');
    assert_ok(pp_commit(backend));
    must_edit(&edited, 0, 10, 'x');
    assert_ok(pp_retain(&edited, &copy));
    assert_ok(pp_release(&copy));
    assert_ok(pp_release(&other));
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&edited));
    assert_in_pool(file, "x10 a4086 w1 b4095 c4096 d100");
}
END_TEST

START_TEST(detaching_rolls_back_open_edits)
{
    pp_backend *other = pool_attach();
    pp_file *same = must_open(other, "f", 0);
    pp_page page = must_pin(same, 0, PP_EXCLUSIVE);

    must_edit(&page, 0, 10, 'x');
    must_pin(same, 1, PP_ZERO);
    assert_ok(pp_detach(other));
    assert_unchanged();
}
END_TEST

START_TEST(an_edit_needs_the_exclusive_lock_through_its_own_pin)
{
    pp_page unlocked = must_pin(file, 0, 0);
    pp_page shared = must_pin(file, 1, PP_SHARED);
    void *bytes = &bytes;

    must_pin(file, 0, PP_EXCLUSIVE);
    assert_fails(pp_edit(&unlocked, 0, 1, &bytes), EINVAL, "needs the exclusive lock");
    ck_assert_ptr_null(bytes);
    assert_fails(pp_edit(&shared, 0, 1, &bytes), EINVAL, "needs the exclusive lock");
    assert_fails(pp_edit(&(pp_page){0}, 0, 1, &bytes), EINVAL, "not held");
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 0);
}
END_TEST

START_TEST(an_edit_must_lie_inside_the_page_and_the_file)
{
    pp_page whole = must_pin(file, 0, PP_EXCLUSIVE);
    pp_page last = must_pin(file, 3, PP_EXCLUSIVE);
    void *bytes;

    assert_fails(pp_edit(&whole, 4090, 7, &bytes), EINVAL, "past the end of the page");
    assert_fails(pp_edit(&whole, 2, SIZE_MAX, &bytes), EINVAL, "past the end of the page");
    assert_fails(pp_edit(&whole, SIZE_MAX, 2, &bytes), EINVAL, "past the end of the page");
    assert_fails(pp_edit(&last, 90, 11, &bytes), ERANGE, "f, block 3");
    must_edit(&last, 90, 10, 'x');
    assert_ok(pp_commit(backend));
    assert_page(last, "d90 x10 _3996");
}
END_TEST

START_TEST(nothing_changes_through_a_read_only_handle)
{
    pp_file *reader = must_open(backend, "f", PP_RDONLY);
    pp_page page = must_pin(reader, 0, PP_EXCLUSIVE);
    pp_page zeroed;
    pp_block first;
    void *bytes;

    assert_fails(pp_edit(&page, 0, 1, &bytes), EROFS, "f is open read-only");
    assert_ok(pp_release(&page));
    assert_fails(pp_pin(reader, 0, PP_ZERO, &zeroed), EROFS, "f is open read-only");
    assert_fails(try_write(reader, 0, 1, 'x'), EROFS, "f is open read-only");
    assert_fails(pp_extend(reader, 1, &first), EROFS, "f is open read-only");
    assert_fails(pp_truncate(reader, 0), EROFS, "f is open read-only");
    assert_unchanged();
}
END_TEST

START_TEST(a_full_log_refuses_the_edit_and_keeps_the_earlier_ones_open)
{
    pp_page pages[] = {must_pin(file, 0, PP_EXCLUSIVE), must_pin(file, 1, PP_EXCLUSIVE),
                       must_pin(file, 2, PP_EXCLUSIVE)};
    pp_page zeroed;
    void *bytes;

    must_edit(&pages[0], 0, PAGE, 'x');
    must_edit(&pages[1], 0, PAGE, 'y');
    assert_fails(pp_edit(&pages[2], 0, 1, &bytes), E2BIG, "edit_log_size");
    assert_ok(pp_release(&pages[2]));
    assert_fails(pp_pin(file, 2, PP_ZERO, &zeroed), E2BIG, "f, block 2");
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 2);
    assert_ok(_i ? pp_commit(backend) : pp_rollback(backend));
    must_edit(&pages[0], 0, 1, 'z');
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&pages[0]));
    assert_ok(pp_release(&pages[1]));
    assert_in_pool(file, _i ? "z1 x4095 y4096 c4096 d100" : "z1 a4095 b4096 c4096 d100");
}
END_TEST

START_TEST(pwrite_is_refused_while_edits_are_open_and_is_not_bound_by_the_log)
{
    pp_page page = must_pin(file, 0, PP_EXCLUSIVE);

    must_edit(&page, 0, 10, 'x');
    assert_fails(try_write(file, PAGE, 1, 'y'), EBUSY, "open edits");
    assert_ok(pp_rollback(backend));
    assert_fails(try_write(file, 0, 1, 'y'), EDEADLK, "block 0");
    assert_ok(pp_release(&page));
    assert_unchanged();
    must_write(file, 1, 10 * PAGE, 'z');
    assert_in_pool(file, "a1 z40960");
}
END_TEST

/* The loops over PP_ZERO take a page that is not cached, and then one that is. */
static pp_page
pin_zeroed(pp_block block, bool cached)
{
    pp_view view;

    if (cached)
        assert_ok(pp_peek(file, block, &view));
    return must_pin(file, block, PP_ZERO);
}

START_TEST(a_zeroed_page_is_not_read_and_is_kept_by_a_commit)
{
    pp_page page = pin_zeroed(1, _i);
    pp_page last = pin_zeroed(3, _i);

    assert_page(page, "_4096");
    assert_ok(pp_commit(backend));
    must_edit(&page, 5, 5, 'x');
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&page));
    assert_ok(pp_release(&last));
    assert_ok(pp_flush(file));
    assert_on_disk("f", "a4096 _5 x5 _4086 c4096 _100");
    ck_assert_uint_eq(pool_stat("reads"), _i ? 2 : 0);
}
END_TEST

START_TEST(a_zeroed_page_that_is_rolled_back_can_only_be_released)
{
    pp_page page = pin_zeroed(1, _i);
    void *bytes;

    must_edit(&page, 0, 10, 'x');
    assert_ok(pp_rollback(backend));
    assert_fails(pp_edit(&page, 0, 1, &bytes), EINVAL, "can only be released");
    assert_fails(pp_unlock(&page), EINVAL, "can only be released");
    assert_ok(pp_release(&page));
    assert_unchanged();

    page = must_pin(file, 1, PP_EXCLUSIVE);
    must_edit(&page, 0, 10, 'y');
    assert_ok(pp_commit(backend));
    assert_ok(pp_unlock(&page));
}
END_TEST

START_TEST(a_zeroed_page_is_an_open_edit)
{
    pp_page page = pin_zeroed(1, _i);

    assert_ok(pp_sync(file));
    assert_on_disk("f", "a4096 b4096 c4096 d100");
    assert_fails(pp_release(&page), ECANCELED, "f, block 1");
    assert_unchanged();
}
END_TEST

START_TEST(rolling_back_a_zeroed_page_keeps_what_was_committed_and_not_yet_written)
{
    must_write(file, PAGE, 10, 'x');

    pp_page page = must_pin(file, 1, PP_ZERO);

    assert_fails(pp_release(&page), ECANCELED, "f, block 1");
    assert_ok(pp_evict(file));
    assert_on_disk("f", "a4096 x10 b4086 c4096 d100");
}
END_TEST

START_TEST(a_zeroed_page_must_be_in_the_file_and_cannot_be_shared)
{
    pp_page page;

    assert_fails(pp_pin(file, 4, PP_ZERO, &page), ERANGE, "f, block 4");
    assert_fails(pp_pin(file, 0, PP_ZERO | PP_SHARED, &page), EINVAL, "flags");
    assert_unchanged();
}
END_TEST

static int
read_second_page(void *expected)
{
    pp_backend *reader = pool_attach();
    pp_page page = must_pin(must_open(reader, "f", 0), 1, PP_SHARED);

    assert_page(page, expected);
    return pp_detach(reader);
}

START_TEST(a_reader_waits_for_a_zeroed_page_and_sees_how_it_ended)
{
    bool commit = _i / 2;
    pp_page page = pin_zeroed(1, _i % 2);
    pid_t reader = child_start(read_second_page, commit ? "x10 _4086" : "b4096");

    while (!wait_is_for_page(word_load(&backend->pool.member.waits[1])))
        test_pause();
    must_edit(&page, 0, 10, 'x');
    assert_ok(commit ? pp_commit(backend) : pp_rollback(backend));
    assert_ok(pp_release(&page));
    child_join(reader);
}
END_TEST

START_TEST(an_edit_spoils_a_view_of_its_page_and_writing_the_page_does_not)
{
    pp_backend *other = pool_attach();
    pp_file *same = must_open(other, "f", 0);
    pp_page page = must_pin(file, 0, PP_EXCLUSIVE);
    pp_view view;

    assert_ok(pp_peek(same, 0, &view));
    ck_assert(pp_view_valid(&view));
    must_edit(&page, 0, 1, 'x');
    ck_assert(!pp_view_valid(&view));
    assert_ok(_i ? pp_commit(backend) : pp_rollback(backend));
    ck_assert(!pp_view_valid(&view));
    assert_ok(pp_peek(same, 0, &view));
    assert_ok(pp_flush(file));
    assert_page(view, _i ? "x1 a4095" : "a4096");
    ck_assert(pp_view_valid(&view));
    assert_ok(pp_detach(other));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("edits");
    TCase *tcase = test_case(suite, "edits");

    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_test(tcase, a_commit_keeps_the_edits_on_all_pages_of_all_files);
    tcase_add_test(tcase, a_rollback_undoes_overlapping_edits_back_to_the_last_commit_and_keeps_the_lock);
    tcase_add_loop_test(tcase, letting_go_of_an_edited_page_rolls_back_every_open_edit, 0, 2);
    tcase_add_test(tcase, letting_go_of_any_other_page_or_pin_leaves_the_edits_open);
    tcase_add_test(tcase, detaching_rolls_back_open_edits);
    tcase_add_test(tcase, an_edit_needs_the_exclusive_lock_through_its_own_pin);
    tcase_add_test(tcase, an_edit_must_lie_inside_the_page_and_the_file);
    tcase_add_test(tcase, nothing_changes_through_a_read_only_handle);
    tcase_add_loop_test(tcase, a_full_log_refuses_the_edit_and_keeps_the_earlier_ones_open, 0, 2);
    tcase_add_test(tcase, pwrite_is_refused_while_edits_are_open_and_is_not_bound_by_the_log);
    tcase_add_loop_test(tcase, a_zeroed_page_is_not_read_and_is_kept_by_a_commit, 0, 2);
    tcase_add_loop_test(tcase, a_zeroed_page_that_is_rolled_back_can_only_be_released, 0, 2);
    tcase_add_loop_test(tcase, a_zeroed_page_is_an_open_edit, 0, 2);
    tcase_add_test(tcase, rolling_back_a_zeroed_page_keeps_what_was_committed_and_not_yet_written);
    tcase_add_test(tcase, a_zeroed_page_must_be_in_the_file_and_cannot_be_shared);
    tcase_add_loop_test(tcase, a_reader_waits_for_a_zeroed_page_and_sees_how_it_ended, 0, 4);
    tcase_add_loop_test(tcase, an_edit_spoils_a_view_of_its_page_and_writing_the_page_does_not, 0, 2);
    return suite;
}

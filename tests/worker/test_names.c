/* test_names.c - rename, unlink, hard links, and a file table that is full. */
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TABLE_ENTRIES = 4
};

static pp_backend *backend;

static void
start(void)
{
    intercept_start();
    intercept_replace_syncs(NULL);
    backend = small_pool_start(SETTINGS("max_files=4"));
}

static void
end(void)
{
    small_pool_end(backend);
}

/* Leaves it closed, with 5000 of the letter in dirty pages. */
static void
make_dirty(const char *path, unsigned flags, char letter)
{
    pp_file *file = must_open(backend, path, PP_CREATE | flags);

    must_write(file, 0, 5000, letter);
    assert_ok(pp_close(file));
}

static void
assert_missing(const char *path)
{
    pp_file *file;

    assert_fails(pp_open(backend, path, 0, &file), ENOENT, path);
    assert_on_disk(path, "missing");
}

START_TEST(closing_keeps_dirty_pages_for_the_next_open)
{
    make_dirty("f", 0, 'x');
    assert_in_pool(must_open(backend, "f", PP_CREATE), "x5000");
    ck_assert_uint_eq(intercept_count(ON_READ) + intercept_count(ON_WRITE), 0);
}
END_TEST

START_TEST(a_rename_takes_the_pages_along_and_leaves_none_to_the_old_name)
{
    ck_assert_int_eq(mkdir("sub", 0700), 0);
    make_dirty("f", 0, 'x');
    assert_ok(pp_rename(backend, "f", "sub/g"));
    assert_missing("f");
    assert_on_disk("sub/g", "x5000");
    assert_in_pool(must_open(backend, "sub/g", 0), "x5000");
    ck_assert_uint_eq(pool_stat("reads"), 0);

    pp_file *again = must_open(backend, "f", PP_CREATE);

    assert_ok(pp_truncate(again, 5000));
    assert_in_pool(again, "_5000");
}
END_TEST

START_TEST(a_rename_drops_the_dirty_pages_of_the_file_that_it_replaces)
{
    make_dirty("old", 0, 'o');
    if (_i)
        make_dirty("new", 0, 'n');
    else
        put_on_disk("new", "n5000");
    assert_ok(pp_rename(backend, "new", "old"));
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 0);
    assert_in_pool(must_open(backend, "old", 0), "n5000");
    assert_ok(pp_checkpoint(backend));
    assert_on_disk("old", "n5000");
}
END_TEST

START_TEST(a_handle_and_its_open_edit_follow_a_file_through_renames)
{
    pp_file *file = must_make(backend, "f", "a8192");
    pp_page page = must_pin(file, 0, PP_EXCLUSIVE);

    must_edit(&page, 0, 10, 'x');
    assert_ok(pp_rename(backend, "f", "g"));
    assert_ok(pp_rename(backend, "g", "h"));
    assert_ok(pp_rename(backend, "h", "i"));
    put_on_disk("f", "f8192");
    assert_on_disk("i", "a8192");
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&page));
    assert_ok(pp_evict(file));
    assert_on_disk("i", "x10 a8182");
    assert_on_disk("f", "f8192");
    assert_fails(pp_pin(file, 2, 0, &page), ERANGE, "i, block 2");
}
END_TEST

START_TEST(a_file_that_any_backend_has_open_cannot_be_replaced_or_unlinked)
{
    pp_backend *other = pool_attach();

    make_dirty("f", 0, 'x');
    make_dirty("g", 0, 'y');

    pp_file *file = must_open(_i ? other : backend, "f", PP_RDONLY);

    assert_fails(pp_rename(backend, "g", "f"), EBUSY, "f is open");
    assert_fails(pp_unlink(backend, "f", 0), EBUSY, "f is open");
    assert_in_pool(file, "x5000");
    assert_ok(_i ? 0 : pp_close(file));
    assert_ok(pp_detach(other));
    assert_ok(pp_rename(backend, "g", "f"));
    assert_on_disk("f", "y5000");
}
END_TEST

START_TEST(a_rename_or_unlink_that_is_refused_loses_nothing)
{
    ck_assert_int_eq(mkdir("sub", 0700), 0);
    make_dirty("f", 0, 'x');
    make_dirty("s", PP_SEGMENTED, 's');
    assert_fails(pp_rename(backend, "absent", "f"), ENOENT, "absent");
    assert_fails(pp_rename(backend, "f", "absent/g"), ENOENT, "absent");
    assert_fails(pp_rename(backend, "f", "sub"), EISDIR, "sub");
    assert_fails(pp_rename(backend, "f", ""), EINVAL, "empty");
    assert_fails(pp_rename(backend, "f", "../g"), EXDEV, "../g");
    assert_fails(pp_rename(backend, "s", "f"), EINVAL, "s is a segmented file");
    assert_fails(pp_rename(backend, "f", "s"), EINVAL, "s is a segmented file");
    assert_fails(pp_unlink(backend, "absent", 0), ENOENT, "absent");
    assert_fails(pp_unlink(backend, "sub", 0), EISDIR, "sub");
    assert_fails(pp_unlink(backend, "s", 0), EINVAL, "s is a segmented file");
    assert_fails(pp_unlink(backend, "f", PP_CREATE), EINVAL, "flags");
    assert_ok(pp_rename(backend, "f", "./f"));
    assert_ok(pp_checkpoint(backend));
    assert_on_disk("f", "x5000");
    assert_on_disk("s", "s5000");
}
END_TEST

START_TEST(a_name_that_is_unlinked_and_made_again_gets_none_of_the_old_pages)
{
    unsigned flags = _i ? PP_SEGMENTED : 0;
    pp_file *file = must_open(backend, "f", PP_CREATE | flags);

    must_write(file, 0, 40000, 'x');
    assert_ok(pp_flush(file));
    must_write(file, 0, 20000, 'y');
    assert_ok(pp_close(file));
    assert_ok(pp_unlink(backend, "f", flags));
    ck_assert_uint_eq(pool_stat("used_buffers"), 0);
    assert_missing("f");
    assert_missing("f.1");
    assert_missing("f.2");

    file = must_open(backend, "f", PP_CREATE | flags);
    assert_in_pool(file, "");
    must_write(file, 40000, 1, 'z');
    assert_ok(pp_evict(file));
    assert_in_pool(file, "_40000 z1");
}
END_TEST

START_TEST(all_names_of_a_file_share_its_pages)
{
    pp_file *file = must_make(backend, "f", "a4096");
    pp_page refused;

    ck_assert_int_eq(_i ? symlink("f", "g") : link("f", "g"), 0);

    pp_file *same = must_open(backend, "g", 0);

    must_write(file, 0, 5000, 'x');
    assert_in_pool(same, "x5000");
    must_pin(file, 0, PP_EXCLUSIVE);
    assert_fails(pp_pin(same, 0, PP_SHARED, &refused), EDEADLK, "block 0");
    ck_assert_uint_eq(pool_stat("files"), 1);
}
END_TEST

START_TEST(removing_one_name_of_a_file_keeps_its_dirty_pages_for_the_other)
{
    put_on_disk("f", "a10");
    put_on_disk("new", "n1");
    ck_assert_int_eq(_i % 2 ? symlink("f", "g") : link("f", "g"), 0);
    make_dirty("g", 0, 'x');
    assert_ok(_i / 2 ? pp_rename(backend, "new", "g") : pp_unlink(backend, "g", 0));
    assert_in_pool(must_open(backend, "f", 0), "x5000");
    assert_ok(pp_checkpoint(backend));
    assert_on_disk("f", "x5000");
    assert_on_disk("g", _i / 2 ? "n1" : "missing");
}
END_TEST

static const char *
numbered(int number)
{
    static char name[16];

    (void) snprintf(name, sizeof name, "f%d", number);
    return name;
}

START_TEST(a_full_table_writes_and_syncs_a_closed_file_to_make_room)
{
    for (int i = 0; i < 3 * TABLE_ENTRIES; i++)
        make_dirty(numbered(i), 0, (char) ('a' + i));
    ck_assert_uint_eq(intercept_count(ON_SYNC), 2 * TABLE_ENTRIES);
    for (int i = 0; i < 3 * TABLE_ENTRIES; i++) {
        pp_file *file = must_open(backend, numbered(i), 0);
        char runs[] = "?5000";

        runs[0] = (char) ('a' + i);
        assert_in_pool(file, runs);
        assert_ok(pp_close(file));
    }
}
END_TEST

START_TEST(a_table_full_of_open_files_refuses_another_and_does_not_make_it)
{
    pp_file *file = NULL;
    pp_file *refused;

    for (int i = 0; i < TABLE_ENTRIES; i++)
        must_write(file = must_open(backend, numbered(i), PP_CREATE), 0, 10, 'x');
    assert_fails(pp_open(backend, "g", PP_CREATE, &refused), EMFILE, "max_files");
    assert_on_disk("g", "missing");
    assert_ok(pp_close(file));
    assert_in_pool(must_open(backend, "g", PP_CREATE), "");
    assert_on_disk(numbered(TABLE_ENTRIES - 1), "x10");
}
END_TEST

START_TEST(a_full_table_keeps_files_that_cannot_be_written)
{
    pp_file *refused;

    for (int i = 0; i < TABLE_ENTRIES; i++)
        make_dirty(numbered(i), 0, 'x');
    intercept_fail_all(ON_WRITE, ENOSPC);
    assert_fails(pp_open(backend, "g", PP_CREATE, &refused), ENOSPC, "cannot write it");
    intercept_fail_none();
    must_open(backend, "g", PP_CREATE);
    assert_ok(pp_checkpoint(backend));
    for (int i = 0; i < TABLE_ENTRIES; i++)
        assert_on_disk(numbered(i), "x5000");
}
END_TEST

START_TEST(a_full_table_makes_room_past_a_file_that_is_gone)
{
    for (int i = 0; i < TABLE_ENTRIES; i++)
        make_dirty(numbered(i), 0, 'x');
    ck_assert_int_eq(_i ? rename("f0", "away") : unlink("f0"), 0);
    must_open(backend, "g", PP_CREATE);
    ck_assert_int_eq(_i ? rename("away", "f0") : 0, 0);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("names");
    TCase *tcase = test_case(suite, "names");

    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_test(tcase, closing_keeps_dirty_pages_for_the_next_open);
    tcase_add_test(tcase, a_rename_takes_the_pages_along_and_leaves_none_to_the_old_name);
    tcase_add_loop_test(tcase, a_rename_drops_the_dirty_pages_of_the_file_that_it_replaces, 0, 2);
    tcase_add_test(tcase, a_handle_and_its_open_edit_follow_a_file_through_renames);
    tcase_add_loop_test(tcase, a_file_that_any_backend_has_open_cannot_be_replaced_or_unlinked, 0, 2);
    tcase_add_test(tcase, a_rename_or_unlink_that_is_refused_loses_nothing);
    tcase_add_loop_test(tcase, a_name_that_is_unlinked_and_made_again_gets_none_of_the_old_pages, 0, 2);
    tcase_add_loop_test(tcase, all_names_of_a_file_share_its_pages, 0, 2);
    tcase_add_loop_test(tcase, removing_one_name_of_a_file_keeps_its_dirty_pages_for_the_other, 0, 4);
    tcase_add_test(tcase, a_full_table_writes_and_syncs_a_closed_file_to_make_room);
    tcase_add_test(tcase, a_table_full_of_open_files_refuses_another_and_does_not_make_it);
    tcase_add_test(tcase, a_full_table_keeps_files_that_cannot_be_written);
    tcase_add_loop_test(tcase, a_full_table_makes_room_past_a_file_that_is_gone, 0, 2);
    return suite;
}

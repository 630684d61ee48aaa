/* test_large_commits.c - how much a transaction may hold, and the shadows in which it keeps old bytes. */
#include "tests/support/transacting.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

static const struct {
    const char *setting;
    pp_block most;
} pools[] = {{"shared_buffers=16", 8}, {"shared_buffers=35", 8}, {"shared_buffers=1024", 256}};

enum {
    POOLS = sizeof pools / sizeof *pools,
    FILE_PAGES = 300
};

#define UNTOUCHED "a1228800"

static void
start_with(const char *setting)
{
    sides_start(SETTINGS(setting, "edit_log_size=1"));
    sides_replace_data(UNTOUCHED);
}

static void
edit_page(pp_block block, size_t offset, size_t length, char letter)
{
    pp_page page = must_pin(me.file, block, PP_EXCLUSIVE);

    must_edit(&page, offset, length, letter);
    assert_ok(pp_release(&page));
}

/* The small edits come first and leave no room in the log for a whole page, so each page needs a shadow. */
static void
fill_with_shadows(pp_block pages, char letter)
{
    for (pp_block block = 0; block < pages; block++)
        edit_page(block, 100, 8, '!');
    for (pp_block block = 0; block < pages; block++)
        edit_page(block, 0, PAGE, letter);
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 2 * pages);
}

static const char *
filled(pp_block pages, char letter)
{
    static char runs[64];

    (void) snprintf(runs, sizeof runs, "%c%d a%d", letter, (int) pages * PAGE,
                    (FILE_PAGES - (int) pages) * PAGE);
    return runs;
}

START_TEST(a_transaction_edits_all_that_it_may_keep_with_the_smallest_log)
{
    pp_block most = pools[_i].most;

    start_with(pools[_i].setting);
    must_begin();
    fill_with_shadows(most, 'x');
    assert_ok(pp_rollback(me.backend));
    assert_everywhere(UNTOUCHED);
    must_begin();
    fill_with_shadows(most, 'y');
    assert_ok(pp_commit(me.backend));
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 0);
    assert_everywhere(filled(most, 'y'));
    must_begin();
    must_write(me.file, 0, most * PAGE, 'z');
    assert_ok(pp_commit(me.backend));
    assert_everywhere(filled(most, 'z'));
    sides_end();
}
END_TEST

START_TEST(one_page_more_is_too_big_and_only_a_write_of_it_spoils_the_rest)
{
    pp_block most = pools[_i].most;
    pp_stream *stream;
    pp_page page;

    start_with(pools[_i].setting);
    must_begin();
    fill_with_shadows(most, 'x');
    assert_fails(try_read(me.file, most * PAGE, 1), E2BIG, "shared_buffers");
    assert_fails(pp_pin(me.file, most, PP_SHARED | PP_HOLD, &page), E2BIG, "shared_buffers");
    assert_fails(pp_pin(me.file, most, PP_ZERO, &page), E2BIG, "shared_buffers");
    assert_ok(pp_stream_range(me.file, most, 1, PP_SHARED | PP_HOLD, &stream));
    assert_fails(pp_stream_next(stream, &page, NULL), E2BIG, "shared_buffers");
    ck_assert_int_eq(try_read(me.file, 0, most * PAGE), most * PAGE);
    ck_assert_uint_eq(size_of(me.file), FILE_PAGES * PAGE);
    assert_ok(pp_commit(me.backend));

    must_begin();
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
    ck_assert_uint_eq(page.block, most);
    assert_ok(pp_release(&page));
    assert_ok(pp_rollback(me.backend));

    must_begin();
    fill_with_shadows(most, 'y');
    assert_fails(try_write(me.file, most * PAGE, 1, 'y'), E2BIG, "shared_buffers");
    assert_fails(try_write(me.file, most * PAGE, PAGE, 'y'), E2BIG, "shared_buffers");
    assert_fails(pp_commit(me.backend), ECANCELED, "rolled back");
    assert_everywhere(filled(most, 'x'));
    sides_end();
}
END_TEST

START_TEST(a_full_transaction_can_still_lock_a_page_that_it_does_not_keep)
{
    start_with("shared_buffers=32");
    must_begin();
    ck_assert_int_eq(try_read(me.file, 0, 8 * PAGE), 8 * PAGE);

    pp_page page = must_pin(me.file, 8, 0);

    assert_fails(pp_lock(&page, PP_EXCLUSIVE | PP_HOLD), E2BIG, "block 8");
    ck_assert_uint_eq(lock_on_page(8), 0);
    assert_ok(pp_lock(&page, PP_EXCLUSIVE));
    assert_fails(pp_edit(&page, 0, 1, &(void *){NULL}), E2BIG, "8 pages");
    sides_end();
}
END_TEST

START_TEST(an_edit_that_finds_no_buffer_for_a_shadow_changes_nothing)
{
    pp_page theirs[13];

    start_with("shared_buffers=16");
    must_begin();
    fill_with_shadows(1, 'x');
    for (pp_block i = 0; i < 13; i++)
        theirs[i] = must_pin(other.file, 10 + i, 0);

    pp_page page = must_pin(me.file, 1, PP_EXCLUSIVE);

    assert_fails(pp_edit(&page, 0, PAGE, &(void *){NULL}), ENOBUFS, "block 1");
    assert_ok(pp_release(&theirs[0]));
    must_edit(&page, 0, PAGE, 'x');
    assert_ok(pp_release(&page));
    assert_ok(pp_commit(me.backend));
    assert_everywhere(filled(2, 'x'));
    sides_end();
}
END_TEST

START_TEST(edits_that_repeat_a_range_take_no_room)
{
    start_with("shared_buffers=16");

    pp_page pages[] = {must_pin(me.file, 0, PP_EXCLUSIVE), must_pin(me.file, 1, PP_EXCLUSIVE)};

    if (_i)
        must_begin();
    for (size_t round = 0; round < 200; round++) {
        for (size_t i = 0; i < 4; i++)
            must_edit(&pages[i % 2], i * 1000 + round, 900 - 2 * round, (char) ('b' + round % 20));
    }
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 2);
    assert_ok(pp_rollback(me.backend));
    assert_page(pages[0], "a4096");
    assert_page(pages[1], "a4096");
    sides_end();
}
END_TEST

START_TEST(thousands_of_small_edits_of_a_page_take_one_shadow)
{
    sides_start(NULL);

    pp_page page = must_pin(me.file, 0, PP_EXCLUSIVE);

    must_begin();
    for (size_t offset = 0; offset + 1 < PAGE; offset++)
        must_edit(&page, offset, 2, 'x');
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 2);
    assert_ok(_i ? pp_commit(me.backend) : pp_rollback(me.backend));
    assert_page(page, _i ? "x4096" : "a4096");
    sides_end();
}
END_TEST

/* The pages are dirty from an earlier commit, so they do have to be written. */
static void
open_shadows_on_dirty_pages(void)
{
    start_with("shared_buffers=32");
    must_write(me.file, 0, 6 * PAGE, 'w');
    must_begin();
    fill_with_shadows(6, 'x');
    ck_assert_int_eq(try_append(me.file, PAGE + 1, 'y'), FILE_PAGES * PAGE);
}

START_TEST(a_flush_and_evictions_see_past_shadows)
{
    open_shadows_on_dirty_pages();
    ck_assert_int_eq(try_read(other.file, 6 * PAGE, 100 * PAGE), 100 * PAGE);
    assert_ok(pp_checkpoint(other.backend));
    assert_on_disk("data", filled(6, 'w'));
    assert_ok(_i ? pp_commit(me.backend) : pp_rollback(me.backend));
    assert_everywhere(_i ? "x24576 a1204224 y4097" : filled(6, 'w'));
    sides_end();
}
END_TEST

START_TEST(a_stop_writes_what_was_committed_and_ends_the_transaction)
{
    open_shadows_on_dirty_pages();
    pool_stop();
    assert_fails(pp_commit(me.backend), ESHUTDOWN, "");
    assert_on_disk("data", filled(6, 'w'));
    assert_ok(pp_detach(me.backend));
    assert_ok(pp_detach(other.backend));
}
END_TEST

/* Commits only lower-case letters. A page is in mid-edit most of the time. */
static int
rewrite_for_ever(void *arg)
{
    AO_t *rounds = arg;
    pp_backend *backend = pool_attach();
    pp_file *file = must_open(backend, "data", open_flags);
    int status = 0;

    for (AO_t round = 0; status == 0; round = word_add(rounds, 1) + 1) {
        status = pp_begin(backend, 0);
        for (uint64_t offset = 0; offset < 4 * PAGE; offset += PAGE / 4)
            status |= try_write(file, offset, PAGE / 4, '!');
        if (round % 2)
            status |= try_write(file, 0, 4 * PAGE, (char) ('a' + round % 26)) | pp_commit(backend);
        else
            status |= pp_rollback(backend);
    }
    return status;
}

START_TEST(no_open_edit_reaches_the_disk_while_shadows_come_and_go)
{
    AO_t *rounds = shared_alloc(sizeof *rounds);

    start_with("shared_buffers=16");
    sides_replace_data("a16384");

    pid_t writer = child_start(rewrite_for_ever, rounds);

    for (int flushes = 0; flushes < 500 || word_load(rounds) < 5000; flushes++) {
        ck_assert(!process_is_dead(writer));
        process_freeze(writer);
        if (flushes % 4)
            kill(writer, SIGCONT);
        assert_ok(pp_flush(me.file));
        kill(writer, SIGCONT);
        ck_assert_pstr_eq(strchr(runs_on_disk("data"), '!'), NULL);
    }
    child_kill(writer);
    ck_assert_str_eq(runs_in_pool(me.file) + 1, "16384");
    sides_end();
}
END_TEST

/* Pages are written whole, so nothing can be changed in the one that the limit cuts through. */
START_TEST(nothing_is_changed_in_a_page_that_could_not_be_written)
{
    struct rlimit limit = {64 * 1024 * PAGE + 512, RLIM_INFINITY};
    pp_block cut = limit.rlim_cur / PAGE;
    pp_page page;

    zero_file("long", cut + 2);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
    sides_start(NULL);

    pp_file *file = must_open(me.backend, "long", open_flags);

    for (pp_block block = cut; block < cut + 2; block++) {
        page = must_pin(file, block, PP_EXCLUSIVE);
        assert_fails(pp_edit(&page, 0, 1, &(void *){NULL}), EFBIG, "ulimit -f");
        assert_fails(pp_edit(&page, 0, 0, &(void *){NULL}), EFBIG, "ulimit -f");
        assert_ok(pp_release(&page));
        assert_fails(pp_pin(file, block, PP_ZERO, &page), EFBIG, "ulimit -f");
        assert_fails(try_write(file, block * PAGE, 1, 'x'), EFBIG, "ulimit -f");
    }
    assert_fails(try_append(file, 1, 'x'), EFBIG, "ulimit -f");
    assert_ok(word_commit(me.backend, file, cut - 1, 7));
    assert_ok(pp_flush(file));
    ck_assert_uint_eq(word_on_disk("long", cut - 1), 7);
    sides_end();
}
END_TEST

static void
add_tests(TCase *tcase)
{
    tcase_add_loop_test(tcase, a_transaction_edits_all_that_it_may_keep_with_the_smallest_log, 0, POOLS);
    tcase_add_loop_test(tcase, one_page_more_is_too_big_and_only_a_write_of_it_spoils_the_rest, 0, POOLS);
    tcase_add_test(tcase, a_full_transaction_can_still_lock_a_page_that_it_does_not_keep);
    tcase_add_test(tcase, an_edit_that_finds_no_buffer_for_a_shadow_changes_nothing);
    tcase_add_loop_test(tcase, edits_that_repeat_a_range_take_no_room, 0, 2);
    tcase_add_loop_test(tcase, thousands_of_small_edits_of_a_page_take_one_shadow, 0, 2);
    tcase_add_loop_test(tcase, a_flush_and_evictions_see_past_shadows, 0, 2);
    tcase_add_test(tcase, a_stop_writes_what_was_committed_and_ends_the_transaction);
    tcase_add_test(tcase, no_open_edit_reaches_the_disk_while_shadows_come_and_go);
    tcase_add_test(tcase, nothing_is_changed_in_a_page_that_could_not_be_written);
}

Suite *
test_suite(void)
{
    Suite *suite = suite_create("large commits");

    for_each_kind_of_file(suite, add_tests);
    return suite;
}

/* test_writeback.c - how dirty pages reach the kernel, and whom that may hold up. */
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "bufmgr/open_file.h"
#include "bufmgr/writeback.h"
#include "proc/backend.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

START_TEST(writes_are_sorted_and_merged_up_to_the_limit)
{
    static const pp_block blocks[] = {12, 3, 9, 0, 5, 1, 13, 4, 2, 15, 6};
    pp_backend *backend = small_pool_start_in_mode(_i, "io_combine_limit=4");

    if (!backend)
        return;

    pp_file *file = must_make(backend, "f", "a65536");

    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        must_write(file, blocks[i] * PAGE, PAGE, 'x');
    assert_ok(pp_flush(file));
    assert_ok(pp_flush(file));
    /* Direct writes overlap, and may be shared among the workers. */
    if (!backend->pool.member.settings.io_direct)
        ck_assert_str_eq(intercept_writes(PAGE), "0+4 4+3 9+1 12+2 15+1");
    assert_on_disk("f", "x28672 a8192 x4096 a8192 x8192 a4096 x4096");
    ck_assert_uint_eq(pool_stat("writes"), 5);
    ck_assert_uint_eq(pool_stat("blocks_written"), 11);
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 0);
    ck_assert_uint_eq(intercept_count(ON_SYNC), 0);
    small_pool_end(backend);
}
END_TEST

START_TEST(a_write_ends_at_its_segment)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_SEGMENTED);

    must_write(file, 2 * PAGE, 7 * PAGE, 'x');
    assert_ok(pp_flush(file));
    ck_assert_str_eq(intercept_writes(PAGE), "2+2 0+4 0+1");
    assert_on_disk("f", "_8192 x8192");
    assert_on_disk("f.1", "x16384");
    assert_on_disk("f.2", "x4096");
    small_pool_end(backend);
}
END_TEST

START_TEST(many_direct_writes_are_in_flight_at_once)
{
    pp_backend *backend = small_pool_start_in_mode(IO_MODES - 1, "io_combine_limit=2");

    if (!backend)
        return;

    pp_file *file = must_open(backend, "f", PP_CREATE);

    must_write(file, 0, 48 * PAGE, 'x');
    assert_ok(pp_flush(file));
    ck_assert_uint_eq(intercept_deepest_ring(), 24);
    assert_on_disk("f", "x196608");
    small_pool_end(backend);
}
END_TEST

START_TEST(a_sync_under_a_held_lock_writes_what_was_committed_and_no_open_edit)
{
    bool commit = _i / IO_MODES;
    pp_backend *backend = small_pool_start_in_mode(_i % IO_MODES, NULL);

    if (!backend)
        return;

    pp_file *file = must_make(backend, "f", "a8192");
    pp_page pages[] = {must_pin(file, 0, PP_EXCLUSIVE), must_pin(file, 1, PP_EXCLUSIVE)};

    must_edit(&pages[0], 0, 100, 'c');
    assert_ok(pp_commit(backend));
    must_edit(&pages[0], 50, 100, 'x');
    must_edit(&pages[1], 0, 10, 'y');
    must_edit(&pages[0], 0, 60, 'z');
    child_join(start_call(pp_sync, "f"));
    assert_on_disk("f", "c100 a8092");
    assert_ok(pp_sync(file));
    assert_ok(pp_checkpoint(backend));
    assert_on_disk("f", "c100 a8092");
    assert_page(pages[0], "z60 x90 a3946");

    assert_ok(commit ? pp_commit(backend) : pp_rollback(backend));
    assert_ok(pp_sync(file));
    assert_on_disk("f", commit ? "z60 x90 a3946 y10 a4086" : "c100 a8092");
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 0);
    small_pool_end(backend);
}
END_TEST

START_TEST(an_editor_does_not_wait_for_a_write_and_leaves_the_page_dirty)
{
    pp_backend *backend = small_pool_start_in_mode(_i, NULL);

    if (!backend)
        return;

    pp_file *file = must_make(backend, "f", "a8192");

    must_write(file, 0, 2 * PAGE, 'x');
    intercept_hold_next(ON_WRITE);

    pid_t flusher = start_call(pp_flush, "f");

    intercept_await_held();
    must_write(file, 0, 10, 'y');
    assert_in_pool(file, "y10 x8182");
    intercept_let_go();
    child_join(flusher);
    assert_on_disk("f", "x8192");
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 1);
    assert_ok(pp_flush(file));
    assert_on_disk("f", "y10 x8182");
    small_pool_end(backend);
}
END_TEST

static bool
a_worker_waits_for_io(const struct member *member)
{
    for (uint32_t slot = member->max_backends; slot < member_launcher_slot(member); slot++)
        if (wait_key_kind(word_load(&member->waits[slot])) == WAIT_IO)
            return true;
    return false;
}

static int
truncate_to_10(pp_file *file)
{
    return pp_truncate(file, 10);
}

START_TEST(neither_a_second_write_nor_a_truncate_overtakes_a_write_in_flight)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a4096");

    must_write(file, 0, PAGE, 'x');
    intercept_hold_next(ON_WRITE);

    pid_t first = start_call(pp_flush, "f");

    intercept_await_held();
    must_write(file, 0, PAGE, 'y');

    /* A second flush would only wait for its turn, and no worker would try to write. */
    pid_t second = start_call(_i ? truncate_to_10 : pp_sync, "f");

    for (; !a_worker_waits_for_io(&backend->pool.member); test_pause())
        ck_assert_int_eq(waitpid(second, NULL, WNOHANG), 0);
    assert_on_disk("f", "a4096");
    intercept_let_go();
    child_join(first);
    child_join(second);
    assert_ok(pp_flush(file));
    assert_on_disk("f", _i ? "y10" : "y4096");
    small_pool_end(backend);
}
END_TEST

enum {
    HOT_PAGE_BYTES = 64 << 10,
    HOT_FLUSHES = 200
};

struct hot_page {
    _Atomic uint64_t committed;
    _Atomic bool done;
};

/* The Nth commit leaves the pattern of block N. Between commits comes an edit that is rolled back. */
static int
edit_without_rest(void *arg)
{
    struct hot_page *hot = arg;
    pp_backend *backend = pool_attach();
    pp_page page = must_pin(must_open(backend, "f", 0), 0, PP_EXCLUSIVE);
    void *bytes;

    for (uint64_t round = 1; !hot->done; round++) {
        bool commit = round % 2;

        if (pp_edit(&page, 0, HOT_PAGE_BYTES, &bytes) != 0)
            return 1;
        pattern_fill(bytes, HOT_PAGE_BYTES, commit ? hot->committed + 1 : 0);
        if ((commit ? pp_commit : pp_rollback)(backend) != 0)
            return 1;
        hot->committed += commit;
    }
    return pp_detach(backend);
}

START_TEST(a_hot_page_neither_starves_a_flush_nor_is_torn_by_it)
{
    static uint64_t words[HOT_PAGE_BYTES / sizeof(uint64_t)];
    struct hot_page *hot = shared_alloc(sizeof *hot);
    pp_backend *backend = small_pool_start(SETTINGS("page_size=64kB"));
    pp_file *file = must_make(backend, "f", "a65536");
    pid_t editor = child_start(edit_without_rest, hot);

    for (uint64_t flush = 0, before = 0; flush < HOT_FLUSHES; flush++) {
        while (hot->committed <= before)
            test_pause();
        before = hot->committed;
        assert_ok(pp_flush(file));

        FILE *disk = fopen("f", "re");

        ck_assert_uint_eq(fread(words, sizeof words, 1, disk), 1);
        ck_assert_int_eq(fclose(disk), 0);

        uint64_t number = (words[0] >> 16) - 1;

        ck_assert(pattern_matches(words, sizeof words, number));
        ck_assert_uint_ge(number, before);
    }
    hot->done = true;
    child_join(editor);
    small_pool_end(backend);
}
END_TEST

/* Sets this process's access to all buffer descriptors but the first and last few hundred. */
static void
protect_most_descriptors(const struct bufmgr *bufmgr, int protection)
{
    size_t memory_page = (size_t) getpagesize();
    char *start = (char *) bufmgr_descriptor(bufmgr, 256);
    char *end = (char *) bufmgr_descriptor(bufmgr, bufmgr->buffers - 256);

    start += memory_page - (uintptr_t) start % memory_page;
    end -= (uintptr_t) end % memory_page;
    ck_assert_int_eq(mprotect(start, (size_t) (end - start), protection), 0);
}

START_TEST(a_sync_neither_looks_at_nor_writes_the_pages_of_other_files)
{
    pp_backend *backend = small_pool_start(SETTINGS("shared_buffers=5000"));
    struct bufmgr *bufmgr = &backend->pool.bufmgr;
    pp_file *small = must_make(backend, "small", "a8192");
    pp_file *large = must_open(backend, "large", PP_CREATE);
    struct dirty_page *pages;
    size_t count;

    must_write(small, 0, PAGE, 'x');
    must_write(large, 0, 4900 * PAGE, 'l');
    must_write(small, PAGE, PAGE, 'y');

    /* A worker finds the pages in the same way. */
    protect_most_descriptors(bufmgr, PROT_NONE);
    assert_ok(writeback_plan(bufmgr, small->id, &pages, &count));
    free(pages);
    ck_assert_uint_eq(count, 2);
    assert_ok(pp_sync(small));
    assert_ok(pp_sync(small));
    protect_most_descriptors(bufmgr, PROT_READ | PROT_WRITE);

    ck_assert_str_eq(intercept_writes(PAGE), "0+2");
    ck_assert_uint_eq(intercept_count(ON_SYNC), 1);
    ck_assert_uint_eq(pool_stat("dirty_buffers"), 4900);
    assert_ok(pp_truncate(large, 0));
    small_pool_end(backend);
}
END_TEST

static int
checkpoint_in_child(void *arg)
{
    (void) arg;
    return pp_checkpoint(pool_attach()) != 0;
}

START_TEST(a_blocked_sync_holds_up_no_open_read_or_eviction_even_with_one_io_worker)
{
    pp_backend *backend = small_pool_start_in_mode(_i % IO_MODES, "io_workers=1");

    if (!backend)
        return;

    pp_file *synced = must_make(backend, "synced", "a8192");
    pp_stream *stream;
    pp_page page;

    must_write(synced, 0, 10, 'x');
    intercept_hold_next(ON_SYNC);

    pid_t syncer = _i / IO_MODES ? child_start(checkpoint_in_child, NULL) : start_call(pp_sync, "synced");

    intercept_await_held();
    assert_in_pool(must_open(backend, "synced", 0), "x10 a8182");
    must_write(synced, 0, 5, 'y');

    /* These fill the pool with dirty pages for which their file has no room yet. */
    pp_file *grown = must_open(backend, "grown", PP_CREATE);

    must_write(grown, 0, 100 * PAGE, 'g');
    put_on_disk("read", "r409600");
    assert_in_pool(must_open(backend, "read", PP_NO_FD), "r409600");
    assert_ok(pp_stream_range(grown, 0, PP_END, PP_SHARED, &stream));
    for (int block = 0; block < 100; block++) {
        ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
        assert_page(page, "g4096");
        assert_ok(pp_release(&page));
    }
    ck_assert_int_eq(waitpid(syncer, NULL, WNOHANG), 0);
    intercept_let_go();
    child_join(syncer);
    small_pool_end(backend);
}
END_TEST

/* Growing into a new segment syncs the one before it, and so has to wait its turn. */
START_TEST(a_blocked_sync_of_a_growing_segmented_file_holds_up_no_read_of_another)
{
    pp_backend *backend = small_pool_start(SETTINGS(_i ? "io_workers=1" : "io_workers=3"));
    pp_file *grown = must_open(backend, "grown", PP_CREATE | PP_SEGMENTED);

    must_write(grown, 0, 10, 'x');
    intercept_hold_next(ON_SYNC);

    pid_t syncer = child_start(checkpoint_in_child, NULL);

    intercept_await_held();
    must_write(grown, 0, 48 * PAGE, 'g');
    put_on_disk("read", "r409600");
    assert_in_pool(must_open(backend, "read", PP_NO_FD), "r409600");
    intercept_let_go();
    child_join(syncer);
    small_pool_end(backend);
}
END_TEST

START_TEST(a_sync_does_not_rely_on_one_that_began_before_its_write)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a4096");

    intercept_hold_next(ON_SYNC);

    pid_t syncer = start_call(pp_sync, "f");

    intercept_await_held();
    must_write(file, 0, 10, 'x');
    assert_ok(pp_flush(file));
    intercept_let_go();
    child_join(syncer);
    assert_ok(pp_sync(file));
    ck_assert_uint_eq(intercept_count(ON_SYNC), 2);
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("writeback");
    TCase *tcase = test_case(suite, "writeback");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, writes_are_sorted_and_merged_up_to_the_limit, 0, IO_MODES);
    tcase_add_test(tcase, a_write_ends_at_its_segment);
    tcase_add_test(tcase, many_direct_writes_are_in_flight_at_once);
    tcase_add_loop_test(tcase, a_sync_under_a_held_lock_writes_what_was_committed_and_no_open_edit, 0,
                        2 * IO_MODES);
    tcase_add_loop_test(tcase, an_editor_does_not_wait_for_a_write_and_leaves_the_page_dirty, 0, IO_MODES);
    tcase_add_loop_test(tcase, neither_a_second_write_nor_a_truncate_overtakes_a_write_in_flight, 0, 2);
    tcase_add_test(tcase, a_hot_page_neither_starves_a_flush_nor_is_torn_by_it);
    tcase_add_test(tcase, a_sync_neither_looks_at_nor_writes_the_pages_of_other_files);
    tcase_add_loop_test(tcase, a_blocked_sync_holds_up_no_open_read_or_eviction_even_with_one_io_worker, 0,
                        2 * IO_MODES);
    tcase_add_loop_test(tcase, a_blocked_sync_of_a_growing_segmented_file_holds_up_no_read_of_another, 0, 2);
    tcase_add_test(tcase, a_sync_does_not_rely_on_one_that_began_before_its_write);
    return suite;
}

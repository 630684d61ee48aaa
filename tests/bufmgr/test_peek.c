/* test_peek.c - views: a look at a page that holds nothing, and is checked afterwards. */
#include "tests/support/reader.h"

enum {
    BLOCKS = 128
};

static struct reader me, editor;

static void
set_up(void)
{
    table_pool_start(BLOCKS, SMALL_POOL("max_backends=2"));
    me = reader_attach();
    editor = reader_attach();
}

static void
tear_down(void)
{
    ck_assert_uint_eq(reader_pins(me), 0);
    pp_detach(me.backend);
    pp_detach(editor.backend);
    pool_assert_idle();
    pool_stop();
}

static pp_view
peek(pp_block block)
{
    pp_view view;

    require(pp_peek(me.file, block, &view) == 0);
    require(pattern_matches(view.data, SMALL_PAGE, block) && pp_view_valid(&view));
    return view;
}

static pp_page
begin_edit(struct reader reader, char letter)
{
    pp_page page = reader_pin(reader, 0, PP_EXCLUSIVE);
    void *bytes;

    assert_ok(pp_edit(&page, 0, 1, &bytes));
    *(char *) bytes = letter;
    return page;
}

START_TEST(peeking_reads_the_page_in_once)
{
    peek(7);
    peek(7);
    ck_assert_uint_eq(reader_stat(me, "own_reads"), 1);
    ck_assert_uint_eq(reader_stat(me, "own_hits"), 1);
    ck_assert(!pp_view_valid(&(pp_view){0}));
}
END_TEST

START_TEST(a_lock_without_an_edit_neither_stops_nor_spoils_a_view)
{
    pp_view view = peek(0);
    pp_page page = reader_pin(editor, 0, PP_CLEANUP | PP_NOWAIT);

    peek(0);
    assert_ok(pp_release(&page));
    ck_assert(pp_view_valid(&view));
}
END_TEST

START_TEST(an_edit_spoils_a_view_for_good)
{
    pp_view view = peek(0);
    pp_view neighbour = peek(1);
    pp_page page = begin_edit(editor, 'x');

    ck_assert(!pp_view_valid(&view));
    assert_ok((_i ? pp_commit : pp_rollback)(editor.backend));
    assert_ok(pp_release(&page));
    ck_assert(!pp_view_valid(&view));
    ck_assert(pp_view_valid(&neighbour));
}
END_TEST

START_TEST(eviction_spoils_a_view)
{
    pp_view view = peek(0);

    reader_read(editor, 1, BLOCKS - 1);
    ck_assert_uint_eq(reader_cached(me, 0, 1), 0);
    ck_assert(!pp_view_valid(&view));
    view = peek(0);
    assert_ok(pp_evict(editor.file));
    ck_assert(!pp_view_valid(&view));
}
END_TEST

START_TEST(peeking_counts_as_a_use)
{
    for (pp_block block = 1; block < BLOCKS; block++) {
        peek(0);
        reader_read(editor, block, 1);
    }
    ck_assert_uint_eq(reader_stat(me, "own_reads"), 1);
}
END_TEST

static void *
peek_in_thread(void *view)
{
    require(pp_peek(me.file, 0, view) == 0);
    return NULL;
}

START_TEST(peeking_waits_out_another_backend_s_edit)
{
    pp_page page = begin_edit(editor, 'x');
    pthread_t thread;
    pp_view view;

    ck_assert_int_eq(pthread_create(&thread, NULL, peek_in_thread, &view), 0);
    reader_await_wait(editor, reader_slot(me), WAIT_EDIT);
    assert_ok((_i ? pp_commit : pp_rollback)(editor.backend));
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert(_i ? *(const char *) view.data == 'x' : pattern_matches(view.data, SMALL_PAGE, 0));
    ck_assert(pp_view_valid(&view));
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(lock_timeout_bounds_the_wait_for_an_edit)
{
    pp_view view;

    begin_edit(editor, 'x');
    assert_ok(pp_set(me.backend, "lock_timeout", "2ms"));
    assert_fails(pp_peek(me.file, 0, &view), ETIMEDOUT, "table, block 0");
    ck_assert(!pp_view_valid(&view));
}
END_TEST

START_TEST(a_backend_sees_its_own_open_edit)
{
    pp_page page = begin_edit(me, 'x');
    pp_view view;

    assert_ok(pp_peek(me.file, 0, &view));
    ck_assert(*(const char *) view.data == 'x' && pp_view_valid(&view));
    assert_ok(pp_rollback(me.backend));
    ck_assert(!pp_view_valid(&view));
    assert_ok(pp_release(&page));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("peek");
    TCase *tcase = test_case(suite, "peek");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, peeking_reads_the_page_in_once);
    tcase_add_test(tcase, a_lock_without_an_edit_neither_stops_nor_spoils_a_view);
    tcase_add_loop_test(tcase, an_edit_spoils_a_view_for_good, 0, 2);
    tcase_add_test(tcase, eviction_spoils_a_view);
    tcase_add_test(tcase, peeking_counts_as_a_use);
    tcase_add_loop_test(tcase, peeking_waits_out_another_backend_s_edit, 0, 2);
    tcase_add_test(tcase, lock_timeout_bounds_the_wait_for_an_edit);
    tcase_add_test(tcase, a_backend_sees_its_own_open_edit);
    return suite;
}

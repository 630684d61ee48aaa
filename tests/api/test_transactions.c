/* test_transactions.c - which locks a transaction keeps, how it ends, and what it refuses. */
#include "tests/support/transacting.h"

static void
start(void)
{
    sides_start(NULL);
}

static void
must_end(bool commit)
{
    assert_ok(commit ? pp_commit(me.backend) : pp_rollback(me.backend));
}

static void
must_release(pp_page page)
{
    assert_ok(pp_release(&page));
}

START_TEST(begin_is_refused_in_a_transaction_and_with_open_edits)
{
    pp_page page = must_pin(me.file, 0, PP_EXCLUSIVE);

    assert_fails(pp_begin(NULL, 0), EINVAL, "NULL");
    assert_fails(pp_begin(me.backend, PP_HOLD), EINVAL, "flags");
    must_edit(&page, 0, 1, 'x');
    assert_fails(pp_begin(me.backend, 0), EBUSY, "open edits");
    assert_fails(try_append(me.file, 1, 'y'), EBUSY, "open edits");
    must_end(true);
    must_begin();
    must_edit(&page, 1, 1, 'y');
    assert_fails(pp_begin(me.backend, 0), EBUSY, "already");
    must_release(page);
    must_end(true);
    assert_everywhere("x1 y1 a4094 b4096 c4096 d100");
}
END_TEST

START_TEST(changes_to_several_files_are_made_together_or_not_at_all)
{
    pp_file *second = must_open(me.backend, "second", open_flags | PP_CREATE);

    must_begin();
    must_write(me.file, PAGE - 1, 2, 'x');
    must_write(second, 0, 5, 'y');

    pp_page page = must_pin(me.file, 2, PP_EXCLUSIVE);

    must_edit(&page, 0, 3, 'z');
    must_release(page);
    assert_in_pool(me.file, "a4095 x2 b4095 z3 c4093 d100");
    assert_fails(try_read(other.file, 0, 1), ETIMEDOUT, "block 0");
    must_end(_i);
    assert_everywhere(_i ? "a4095 x2 b4095 z3 c4093 d100" : ORIGINAL);
    assert_in_pool(second, _i ? "y5" : "");
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 0);
}
END_TEST

START_TEST(reads_writes_and_edits_keep_their_locks_and_other_pins_do_not)
{
    must_begin();
    ck_assert_int_eq(try_read(me.file, 0, 1), 1);
    must_write(me.file, PAGE, 1, 'x');

    pp_page edited = must_pin(me.file, 2, PP_EXCLUSIVE);

    must_edit(&edited, 0, 1, 'y');
    assert_ok(pp_unlock(&edited));
    assert_page(edited, "y1 c4095");
    assert_fails(pp_edit(&edited, 0, 1, &(void *){NULL}), EINVAL, "exclusive lock");
    must_release(edited);
    must_release(must_pin(me.file, 3, PP_EXCLUSIVE));
    ck_assert_uint_eq(lock_on_page(0), PP_SHARED);
    ck_assert_uint_eq(lock_on_page(1), PP_EXCLUSIVE);
    ck_assert_uint_eq(lock_on_page(2), PP_EXCLUSIVE);
    ck_assert_uint_eq(lock_on_page(3), 0);
    ck_assert_uint_eq(lock_on_end(), 0);
    must_end(_i);
    for (pp_block block = 0; block < 4; block++)
        ck_assert_uint_eq(lock_on_page(block), 0);
}
END_TEST

START_TEST(hold_needs_a_transaction_and_a_lock)
{
    pp_page page = must_pin(me.file, 0, 0);
    pp_page refused;
    pp_stream *stream;

    assert_fails(pp_pin(me.file, 0, PP_SHARED | PP_HOLD, &refused), EINVAL, "needs a transaction");
    assert_fails(pp_lock(&page, PP_SHARED | PP_HOLD), EINVAL, "needs a transaction");
    assert_fails(pp_stream_range(me.file, 0, 1, PP_SHARED | PP_HOLD, &stream), EINVAL, "needs a transaction");
    must_begin();
    assert_fails(pp_pin(me.file, 0, PP_HOLD, &refused), EINVAL, "needs a lock");
    assert_fails(pp_lock(&page, PP_HOLD), EINVAL, "flags");
    assert_fails(pp_stream_range(me.file, 0, 1, PP_HOLD, &stream), EINVAL, "needs a lock");
    assert_ok(pp_stream_range(me.file, 0, 1, PP_SHARED | PP_HOLD, &stream));
    must_end(true);
    assert_fails(pp_stream_next(stream, &refused, NULL), EINVAL, "needs a transaction");
    ck_assert_uint_eq(lock_on_page(0), 0);
}
END_TEST

START_TEST(hold_keeps_the_lock_of_a_pin_of_pp_lock_and_of_a_stream)
{
    unsigned mode = _i ? PP_EXCLUSIVE : PP_SHARED;
    pp_page page = must_pin(me.file, 1, 0);
    pp_stream *stream;

    must_begin();
    must_release(must_pin(me.file, 0, (_i == 2 ? PP_CLEANUP : mode) | PP_HOLD));
    assert_ok(pp_lock(&page, mode | PP_HOLD));
    must_release(page);
    assert_ok(pp_stream_range(me.file, 2, 2, mode | PP_HOLD, &stream));
    while (pp_stream_next(stream, &page, NULL) == 1)
        must_release(page);
    assert_ok(pp_stream_close(stream));
    for (pp_block block = 0; block < 4; block++)
        ck_assert_uint_eq(lock_on_page(block), mode);
    must_end(true);
    ck_assert_uint_eq(pool_stat("pinned_buffers"), 0);
}
END_TEST

/* Of two modes, or 0. */
static unsigned
stronger(unsigned a, unsigned b)
{
    return a > b ? a : b;
}

enum {
    HANDLES = 3,
    STEPS = 1500
};

struct model {
    pp_page pages[HANDLES];
    unsigned modes[HANDLES];
    unsigned kept;
};

/* An upgrade takes the place of the shared lock. Any other second lock nests, and is undone at once. */
static void
lock_again(struct model *model, size_t i, unsigned mode, unsigned hold)
{
    assert_ok(pp_lock(&model->pages[i], mode | hold));
    if (model->modes[i] >= mode)
        assert_ok(pp_unlock(&model->pages[i]));
    model->modes[i] = stronger(model->modes[i], mode);
}

static void
take_a_step(struct model *model, uint64_t *random)
{
    size_t i = test_random(random) % HANDLES;
    unsigned mode = test_random(random) % 3 ? PP_SHARED : PP_EXCLUSIVE;
    unsigned hold = test_random(random) % 3 ? 0 : PP_HOLD;
    uint64_t choice = test_random(random) % 10;

    if (choice < 2) {
        must_end(choice);
        must_begin();
        model->kept = 0;
    } else if (choice == 2) {
        ck_assert_int_ge(mode == PP_SHARED ? try_read(me.file, 0, 1) : try_write(me.file, 0, 1, 'a'), 0);
        model->kept = stronger(model->kept, mode);
    } else if (choice < 6 && model->pages[i].data) {
        assert_ok(choice == 3 && model->modes[i] ? pp_unlock(&model->pages[i])
                                                 : pp_release(&model->pages[i]));
        model->modes[i] = 0;
    } else {
        if (model->pages[i].data)
            lock_again(model, i, mode, hold);
        else
            model->pages[i] = must_pin(me.file, 0, (model->modes[i] = mode) | hold);
        model->kept = stronger(model->kept, hold ? mode : 0);
    }
}

START_TEST(the_backend_always_holds_the_strongest_mode_that_a_handle_or_the_transaction_needs)
{
    struct model model = {0};
    uint64_t random = test_seed(1);

    must_begin();
    for (int step = 0; step < STEPS; step++) {
        take_a_step(&model, &random);

        unsigned needed = model.kept;

        for (size_t i = 0; i < HANDLES; i++)
            needed = stronger(needed, model.modes[i]);
        ck_assert_msg(lock_on_page(0) == needed, "step %d: the lock is not %#x", step, needed);
    }
}
END_TEST

START_TEST(a_shared_hold_through_an_exclusive_handle_outlasts_the_handle)
{
    pp_page page = must_pin(me.file, 0, PP_EXCLUSIVE);

    must_begin();
    assert_ok(pp_lock(&page, PP_SHARED | PP_HOLD));
    ck_assert_uint_eq(lock_on_page(0), PP_EXCLUSIVE);
    must_release(page);
    ck_assert_uint_eq(lock_on_page(0), PP_SHARED);
}
END_TEST

START_TEST(a_failed_upgrade_leaves_the_shared_lock)
{
    pp_page page = must_pin(me.file, 0, PP_SHARED);
    pp_page theirs = must_pin(other.file, 0, PP_SHARED);

    assert_fails(pp_lock(&page, PP_EXCLUSIVE), EDEADLK, "already holds");
    must_begin();
    assert_fails(pp_lock(&page, PP_EXCLUSIVE | PP_HOLD | PP_NOWAIT), EAGAIN, "block 0");
    must_release(theirs);
    ck_assert_uint_eq(lock_on_page(0), PP_SHARED);
    assert_ok(pp_lock(&page, PP_EXCLUSIVE));
    ck_assert_uint_eq(lock_on_page(0), PP_EXCLUSIVE);
    assert_ok(pp_unlock(&page));
    ck_assert_uint_eq(lock_on_page(0), 0);
}
END_TEST

START_TEST(a_failed_write_spoils_the_transaction_and_a_failed_read_or_edit_does_not)
{
    pp_file *read_only = must_open(me.backend, "data", PP_RDONLY);
    pp_page theirs = must_pin(other.file, 3, PP_EXCLUSIVE);

    assert_ok(pp_set(me.backend, "lock_timeout", "1ms"));
    must_begin();
    must_write(me.file, 0, 1, 'x');
    if (_i == 0)
        assert_fails(try_write(me.file, PAGE, 3 * PAGE, 'y'), ETIMEDOUT, "block 3");
    else if (_i == 1)
        assert_fails(try_append(me.file, 1, 'y'), ETIMEDOUT, "block 3");
    else
        assert_fails(try_write(read_only, 0, 1, 'y'), EROFS, "data");
    assert_fails(pp_commit(me.backend), ECANCELED, "rolled back");
    ck_assert_uint_eq(lock_on_page(0), 0);
    ck_assert_uint_eq(lock_on_end(), 0);

    pp_page page = must_pin(me.file, 1, PP_EXCLUSIVE);

    must_begin();
    must_write(me.file, 1, 1, 'z');
    assert_fails(try_read(me.file, 3 * PAGE, 1), ETIMEDOUT, "block 3");
    assert_fails(pp_edit(&page, PAGE, 1, &(void *){NULL}), EINVAL, "past the end");
    must_end(true);
    must_release(page);
    must_release(theirs);
    assert_everywhere("a1 z1 a4094 b4096 c4096 d100");
}
END_TEST

START_TEST(calls_that_cannot_be_undone_are_refused_and_spoil_nothing)
{
    pp_file *spare = must_open(me.backend, "spare", open_flags | PP_CREATE);

    must_begin();
    must_write(me.file, 0, 1, 'x');
    assert_fails(pp_truncate(spare, 0), EBUSY, "transaction");
    assert_fails(pp_evict(spare), EBUSY, "transaction");
    assert_ok(pp_close(spare));
    assert_fails(pp_rename(me.backend, "spare", "moved"), EBUSY, "transaction");
    assert_fails(pp_unlink(me.backend, "spare", 0), EBUSY, "transaction");
    assert_fails(pp_close(me.file), EBUSY, "keeps a lock");
    spare = must_open(me.backend, "spare", open_flags);
    ck_assert_uint_eq(size_of(spare), 0);
    assert_fails(pp_close(spare), EBUSY, "keeps a lock");
    must_end(true);
    assert_ok(pp_close(spare));
    assert_ok(pp_unlink(me.backend, "spare", 0));
    assert_everywhere("x1 a4095 b4096 c4096 d100");
}
END_TEST

START_TEST(handles_show_the_old_bytes_after_a_whole_uncached_page_is_rolled_back)
{
    static const unsigned modes[] = {0, PP_SHARED, PP_EXCLUSIVE};

    must_begin();
    must_write(me.file, 2 * PAGE, 3 * PAGE, 'x');
    ck_assert_uint_eq(pool_stat("reads"), 0);

    pp_page pages[] = {must_pin(me.file, 2, modes[_i]), must_pin(me.file, 3, modes[_i]),
                       must_pin(me.file, 4, modes[_i])};

    assert_page(pages[2], "x4096");
    must_end(false);
    assert_page(pages[0], "c4096");
    assert_page(pages[1], "d100 _3996");
    assert_page(pages[2], "_4096");
    ck_assert_uint_eq(lock_on_page(2), modes[_i]);
    if (modes[_i] == PP_EXCLUSIVE)
        assert_fails(pp_edit(&pages[2], 0, 1, &(void *){NULL}), ERANGE, "block 4");
    for (size_t i = 0; i < 3; i++)
        must_release(pages[i]);
    assert_everywhere(ORIGINAL);
}
END_TEST

START_TEST(a_shared_handle_shows_the_old_bytes_after_pp_zero_is_rolled_back)
{
    must_begin();

    pp_page page = must_pin(me.file, 1, PP_ZERO);

    must_edit(&page, 0, 5, 'x');
    must_release(page);
    page = must_pin(me.file, 1, PP_SHARED);
    assert_page(page, "x5 _4091");
    must_end(false);
    assert_page(page, "b4096");
}
END_TEST

START_TEST(a_rollback_that_cannot_read_the_old_bytes_says_so_and_leaves_none_of_the_new)
{
    must_begin();
    must_write(me.file, PAGE, PAGE, 'x');

    pp_page page = must_pin(me.file, 1, _i ? PP_EXCLUSIVE : PP_SHARED);

    put_on_disk("data", "");
    assert_fails(pp_rollback(me.backend), ESTALE, "block 1");
    assert_page(page, "_4096");
    assert_fails(pp_edit(&page, 0, 1, &(void *){NULL}), EINVAL, "block 1");
    must_release(page);
    ck_assert_uint_eq(lock_on_end(), 0);
    sides_replace_data(ORIGINAL);
    assert_everywhere(ORIGINAL);
}
END_TEST

START_TEST(a_view_of_an_own_write_ends_with_the_transaction)
{
    pp_view view;

    must_begin();
    must_write(me.file, 0, _i & 2 ? PAGE : 1, 'x');
    assert_ok(pp_peek(me.file, 0, &view));
    ck_assert(*(const char *) view.data == 'x' && pp_view_valid(&view));
    must_end(_i & 1);
    ck_assert(!pp_view_valid(&view));
}
END_TEST

START_TEST(detaching_rolls_back_and_frees_what_was_kept)
{
    must_begin();
    ck_assert_int_eq(try_read(me.file, 0, 1), 1);
    must_write(me.file, 2 * PAGE - 1, 4 * PAGE, 'x');
    assert_ok(pp_detach(me.backend));
    ck_assert_uint_eq(lock_on_page(0), 0);
    ck_assert_uint_eq(lock_on_end(), 0);
    me.backend = pool_attach();
    me.file = must_open(me.backend, "data", open_flags);
    assert_everywhere(ORIGINAL);
}
END_TEST

static void
add_tests(TCase *tcase)
{
    tcase_add_checked_fixture(tcase, start, sides_end);
    tcase_add_test(tcase, begin_is_refused_in_a_transaction_and_with_open_edits);
    tcase_add_loop_test(tcase, changes_to_several_files_are_made_together_or_not_at_all, 0, 2);
    tcase_add_loop_test(tcase, reads_writes_and_edits_keep_their_locks_and_other_pins_do_not, 0, 2);
    tcase_add_test(tcase, hold_needs_a_transaction_and_a_lock);
    tcase_add_loop_test(tcase, hold_keeps_the_lock_of_a_pin_of_pp_lock_and_of_a_stream, 0, 3);
    tcase_add_test(tcase, the_backend_always_holds_the_strongest_mode_that_a_handle_or_the_transaction_needs);
    tcase_add_test(tcase, a_shared_hold_through_an_exclusive_handle_outlasts_the_handle);
    tcase_add_test(tcase, a_failed_upgrade_leaves_the_shared_lock);
    tcase_add_loop_test(tcase, a_failed_write_spoils_the_transaction_and_a_failed_read_or_edit_does_not, 0,
                        3);
    tcase_add_test(tcase, calls_that_cannot_be_undone_are_refused_and_spoil_nothing);
    tcase_add_loop_test(tcase, handles_show_the_old_bytes_after_a_whole_uncached_page_is_rolled_back, 0, 3);
    tcase_add_test(tcase, a_shared_handle_shows_the_old_bytes_after_pp_zero_is_rolled_back);
    tcase_add_loop_test(tcase, a_rollback_that_cannot_read_the_old_bytes_says_so_and_leaves_none_of_the_new,
                        0, 2);
    tcase_add_loop_test(tcase, a_view_of_an_own_write_ends_with_the_transaction, 0, 4);
    tcase_add_test(tcase, detaching_rolls_back_and_frees_what_was_kept);
}

Suite *
test_suite(void)
{
    Suite *suite = suite_create("transactions");

    for_each_kind_of_file(suite, add_tests);
    return suite;
}

/* test_logged.c - what was awaited is there after a crash, whatever it was. */
#include "tests/support/crashing.h"

START_TEST(a_transaction_over_two_files_is_replayed_with_its_growth)
{
    put_on_disk("f", "a5000");
    logged_pool_start(_i ? SETTINGS("wal_buffer_size=1")
                         : NULL); /* so small a ring that the pages are lent */

    pp_file *first = open_logged("f", 0);
    pp_file *second = open_logged("g", PP_SEGMENTED);

    assert_ok(pp_begin(backend, 0));
    must_write(first, 4090, 1000, 'x');
    must_write(second, 5 * PAGE, 10, 'y');
    assert_ok(pp_commit(backend));
    must_write(first, 4095, 2, 'z');
    assert_ok(pp_await(backend, PP_LATEST, 0));
    assert_on_disk("f", "a5000");
    crash_and_recover();
    assert_on_disk("f", "a4090 x5 z2 x993");
    assert_on_disk("g", "_16384");
    assert_on_disk("g.1", "_4096 y10");
    logged_pool_end();
}
END_TEST

START_TEST(a_commit_that_is_not_durable_is_lost_whole_and_its_mark_says_so)
{
    logged_pool_start(SETTINGS("wal_delay=1min"));

    pp_file *file = open_logged("f", 0);
    uint64_t kept, lost, next;

    must_write(file, 0, 10, 'a');
    assert_ok(pp_mark(backend, &kept));
    assert_ok(pp_await(backend, kept, 0));
    must_write(file, 5, 10, 'b');
    assert_ok(pp_mark(backend, &lost));
    crash_and_recover();
    assert_on_disk("f", "a10");
    assert_ok(pp_await(backend, kept, 0));
    assert_fails(pp_await(backend, lost, 0), ENOTRECOVERABLE, "lost");
    assert_ok(pp_mark(backend, &next));
    ck_assert_uint_gt(next, lost);
    assert_ok(pp_await(backend, next, PP_NOWAIT));
    assert_fails(pp_await(backend, next + 1, 0), EINVAL, "not a mark");
    logged_pool_end();
}
END_TEST

START_TEST(extends_truncates_renames_and_unlinks_recover_in_order_with_commits)
{
    logged_pool_start(NULL);

    pp_file *file = open_logged("f", 0);
    pp_file *doomed = open_logged("g", 0);
    pp_file *unlinked = open_logged("h", 0);

    must_write(doomed, 0, 100, 'd');
    must_write(unlinked, 0, 100, 'u');
    assert_ok(pp_close(doomed));
    assert_ok(pp_close(unlinked));
    must_write(file, 0, 3 * PAGE, 'a');
    assert_ok(pp_truncate(file, 100));
    assert_ok(pp_rename(backend, "f", "g"));
    assert_ok(pp_unlink(backend, "h", 0));
    must_write(file, 200, 10, 'b');
    assert_ok(pp_extend(file, 1, NULL));
    must_write(open_logged("f", 0), 0, 7, 'n');
    await_crash_and_recover();
    assert_on_disk("g", "a100 _100 b10 _7982");
    assert_on_disk("f", "n7");
    assert_on_disk("h", "missing");
    logged_pool_end();
}
END_TEST

START_TEST(no_record_is_replayed_over_a_later_change_that_was_not_logged)
{
    logged_pool_start(NULL);

    pp_file *file = open_logged("f", 0);

    must_write(file, 0, 100, 'a');
    if (_i) {
        assert_ok(pp_evict(file));
        put_on_disk("f", "b50");
    } else {
        pp_file *plain;

        assert_fails(pp_open(backend, "f", 0, &plain), EINVAL, "must agree");
        assert_ok(pp_close(file));
        plain = must_open(backend, "f", 0);
        must_write(plain, 0, 50, 'b');
        assert_ok(pp_truncate(plain, 50));
        assert_ok(pp_sync(plain));
    }
    await_crash_and_recover();
    assert_on_disk("f", "b50");
    logged_pool_end();
}
END_TEST

START_TEST(the_log_stays_within_its_bound_and_a_clean_stop_leaves_none)
{
    logged_pool_start(SETTINGS("max_wal_size=1MB"));

    pp_file *file = open_logged("f", 0);

    for (int i = 0; i < 3000; i++) {
        must_write(file, (uint64_t) i % 3 * PAGE, PAGE, (char) ('a' + i / 3 % 26));
        if (i % 100 == 0)
            ck_assert_uint_le(log_bytes(), 1 << 20);
    }
    ck_assert_uint_gt(pool_stat("wal_bytes"), 10 << 20);
    await_crash_and_recover();
    assert_on_disk("f", "l12288");
    must_write(open_logged("f", 0), 0, 1, 'z');
    logged_pool_end();
    assert_on_disk("f", "z1 l12287");
    ck_assert_uint_eq(log_bytes(), 0);
}
END_TEST

START_TEST(a_checksummed_page_that_was_torn_is_mended_and_sealed)
{
    logged_pool_start(NULL);

    pp_file *file = open_logged("f", PP_CHECKSUM);

    assert_ok(pp_extend(file, 1, NULL));
    for (int i = 0; i < 2; i++) {
        pp_page page = must_pin(file, 0, PP_EXCLUSIVE);

        must_edit(&page, 100 * (size_t) i, 100, (char) ('a' + i));
        assert_ok(pp_commit(backend));
        assert_ok(pp_release(&page));
        if (i == 0)
            assert_ok(pp_checkpoint(backend));
    }
    assert_ok(pp_await(backend, PP_LATEST, 0));
    put_on_disk("f", "j4096");
    crash_and_recover();

    pp_page page = must_pin(open_logged("f", PP_CHECKSUM), 0, PP_SHARED);

    ck_assert_str_eq(runs_of(page.data, PAGE - 8), "a100 b100 _3888");
    assert_ok(pp_release(&page));
    logged_pool_end();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("logged");
    TCase *tcase = test_case(suite, "logged");

    tcase_add_loop_test(tcase, a_transaction_over_two_files_is_replayed_with_its_growth, 0, 2);
    tcase_add_test(tcase, a_commit_that_is_not_durable_is_lost_whole_and_its_mark_says_so);
    tcase_add_test(tcase, extends_truncates_renames_and_unlinks_recover_in_order_with_commits);
    tcase_add_loop_test(tcase, no_record_is_replayed_over_a_later_change_that_was_not_logged, 0, 2);
    tcase_add_test(tcase, the_log_stays_within_its_bound_and_a_clean_stop_leaves_none);
    tcase_add_test(tcase, a_checksummed_page_that_was_torn_is_mended_and_sealed);
    return suite;
}

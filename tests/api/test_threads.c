/*
 * test_threads.c - backends that are threads. ThreadSanitizer sees a race only between accesses to one
 * address, so these share the first backend's mapping, where pp_attach would give each its own.
 */
#include "tests/support/workload.h"

#include <string.h>

enum {
    THREADS = 4,
    STEPS = 2500
};

struct scene {
    const char *const *settings;
    pp_block blocks;
    unsigned open_flags;
    const char *figure; /* that must have grown, or the scene is not what its name says */
};

static pthread_barrier_t start;

static pp_backend *
attach_beside(const pp_backend *first)
{
    struct conversation conversation;
    pp_backend *backend;

    assert_ok(protocol_order(&conversation, test_dir(), ORDER_ATTACH));
    assert_ok(backend_start(&conversation, &first->pool, &backend));
    ck_assert_ptr_eq(backend->pool.bufmgr.pages, first->pool.bufmgr.pages);
    return backend;
}

static void *
work(void *arg)
{
    pthread_barrier_wait(&start);
    workload_run(arg, STEPS);
    return NULL;
}

static void
contend(struct scene scene)
{
    struct workload workloads[THREADS];
    pthread_t threads[THREADS];
    uint64_t edits = 0;

    table_pool_start(scene.blocks, scene.settings);

    struct reader first = reader_attach();

    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        workloads[i] = (struct workload){reader_open(attach_beside(first.backend), scene.open_flags),
                                         scene.blocks, test_seed(1) + i, 0};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workloads[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
        edits += workloads[i].edits;
        pp_detach(workloads[i].reader.backend);
    }
    ck_assert_uint_gt(reader_stat(first, scene.figure), STEPS / 10);
    ck_assert_uint_eq(workload_count_edits(first, scene.blocks), edits);
    pp_detach(first.backend);
    pool_assert_idle();
    pool_stop();
}

START_TEST(threads_contend_for_one_page)
{
    contend((struct scene){SMALL_POOL("shared_buffers=16"), 1, 0, "commits"});
}
END_TEST

START_TEST(threads_contend_for_cached_pages)
{
    contend((struct scene){SMALL_POOL("shared_buffers=64"), 12, 0, "hits"});
}
END_TEST

START_TEST(threads_evict_each_other_s_pages_and_finish_each_other_s_reads)
{
    contend((struct scene){SMALL_POOL("io_method=sync"), 40, 0, "evictions"});
}
END_TEST

START_TEST(threads_race_the_workers_for_their_reads)
{
    contend((struct scene){SMALL_POOL("io_method=worker", "shared_buffers=32"), 80, 0, "evictions"});
}
END_TEST

START_TEST(threads_wait_for_reads_that_only_workers_may_do)
{
    contend((struct scene){SMALL_POOL("io_method=worker", "shared_buffers=32"), 48, PP_NO_FD, "evictions"});
}
END_TEST

static void *
fail_on_another_block(void *arg)
{
    struct reader reader = reader_attach();
    pp_page page;

    require(pp_pin(reader.file, 77, 0, &page) == -ERANGE && strstr(pp_errmsg(), "block 77"));
    pp_detach(reader.backend);
    return arg;
}

START_TEST(each_thread_has_its_own_last_error)
{
    pthread_t thread;
    pp_page page;

    table_pool_start(1, SMALL_POOL("max_backends=2"));

    struct reader reader = reader_attach();

    ck_assert_int_eq(pp_pin(reader.file, 55, 0, &page), -ERANGE);
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_on_another_block, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert_ptr_nonnull(strstr(pp_errmsg(), "block 55"));
    pp_detach(reader.backend);
    pool_stop();
}
END_TEST

static void *
lock_and_end(void *arg)
{
    struct reader *reader = arg;

    *reader = reader_attach();
    reader_pin(*reader, 0, PP_EXCLUSIVE);
    return NULL;
}

START_TEST(a_thread_that_ends_without_detaching_keeps_what_it_holds)
{
    struct reader ended;
    pthread_t thread;
    pp_page page;

    table_pool_start(1, SMALL_POOL("max_backends=2"));
    ck_assert_int_eq(pthread_create(&thread, NULL, lock_and_end, &ended), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);

    struct reader reader = reader_attach();

    assert_fails(pp_pin(reader.file, 0, PP_SHARED | PP_NOWAIT, &page), EAGAIN, "another backend");
    pp_detach(ended.backend);
    assert_ok(pp_pin(reader.file, 0, PP_SHARED | PP_NOWAIT, &page));
    pp_detach(reader.backend);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("threads");
    TCase *tcase = test_case(suite, "threads");

    tcase_add_test(tcase, threads_contend_for_one_page);
    tcase_add_test(tcase, threads_contend_for_cached_pages);
    tcase_add_test(tcase, threads_evict_each_other_s_pages_and_finish_each_other_s_reads);
    tcase_add_test(tcase, threads_race_the_workers_for_their_reads);
    tcase_add_test(tcase, threads_wait_for_reads_that_only_workers_may_do);
    tcase_add_test(tcase, each_thread_has_its_own_last_error);
    tcase_add_test(tcase, a_thread_that_ends_without_detaching_keeps_what_it_holds);
    return suite;
}

/* test_contention.c - eight processes contend for a 16-page pool, and for one page. */
#include "tests/support/workload.h"

#include <stdatomic.h>

enum {
    BACKENDS = 8
};

struct contest {
    pp_block blocks;
    int steps;
    pthread_barrier_t barrier;
    atomic_ulong edits;
};

static struct contest *
contest_create(pp_block blocks, int steps)
{
    struct contest *contest = shared_alloc(sizeof *contest);
    pthread_barrierattr_t shared;

    contest->blocks = blocks;
    contest->steps = steps;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&contest->barrier, &shared, BACKENDS);
    pattern_file(TABLE, SMALL_PAGE, 0, blocks);
    return contest;
}

static int
contend(pp_backend *backend, int index, void *arg)
{
    struct contest *contest = arg;
    struct workload workload = {reader_open(backend, 0), contest->blocks, test_seed(1) + index, 0};

    pthread_barrier_wait(&contest->barrier);
    workload_run(&workload, contest->steps);
    contest->edits += workload.edits;
    return 0;
}

/* In a new pool, so this also shows that the edits reached the file. */
static int
count_edits(pp_backend *backend, int index, void *arg)
{
    const struct contest *contest = arg;

    ck_assert_uint_gt(contest->edits, 0);
    ck_assert_uint_eq(workload_count_edits(reader_open(backend, 0), contest->blocks), contest->edits);
    return index;
}

static void
hold_contest(struct contest *contest, const char *const settings[])
{
    assert_ok(pp_run(test_dir(), settings, BACKENDS, contend, contest));
    assert_ok(pp_run(test_dir(), settings, 1, count_edits, contest));
}

START_TEST(eight_backends_share_sixteen_buffers)
{
    struct io_mode mode;

    if (io_mode_get(_i, &mode))
        hold_contest(contest_create(48, _i % 2 ? 200 : 1500), SMALL_POOL(mode.method, mode.direct));
}
END_TEST

START_TEST(eight_backends_share_one_hot_page)
{
    hold_contest(contest_create(1, 20000), SMALL_POOL("io_method=auto"));
}
END_TEST

static int
attach_and_contend(void *arg)
{
    pp_backend *backend = pool_attach();

    contend(backend, (int) backend->pool.member.slot, arg);
    return pp_detach(backend);
}

START_TEST(eight_attached_backends_share_sixteen_buffers_and_leave_nothing)
{
    struct contest *contest = contest_create(48, 1500);
    pid_t children[BACKENDS];

    pool_start(SMALL_POOL("io_method=auto"));
    for (int i = 0; i < BACKENDS; i++)
        children[i] = child_start(attach_and_contend, contest);
    for (int i = 0; i < BACKENDS; i++)
        child_join(children[i]);
    pool_assert_idle();
    pool_stop();
    assert_ok(pp_run(test_dir(), SMALL_POOL("io_method=auto"), 1, count_edits, contest));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("contention");
    TCase *tcase = test_case(suite, "contention");

    tcase_add_loop_test(tcase, eight_backends_share_sixteen_buffers, 0, IO_MODES);
    tcase_add_test(tcase, eight_backends_share_one_hot_page);
    tcase_add_test(tcase, eight_attached_backends_share_sixteen_buffers_and_leave_nothing);
    return suite;
}

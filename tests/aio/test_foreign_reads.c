/* test_foreign_reads.c - under every I/O method, one backend finishes the read that another has started. */
#include "tests/support/reader.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    BLOCKS = 32,
    RUN = 8,
    LOCKED_BLOCK = 20
};

enum fate {
    SLEEPS,
    WAITS_FOR_A_LOCK,
    EXITS,
    IS_KILLED,
    FATES
};

enum step {
    STARTER_IS_READY = 1,
    WORKERS_ARE_STOPPED,
    READ_IS_STARTED,
    READ_IS_FINISHED
};

struct play {
    enum fate fate;
    uint32_t starter_slot;
    atomic_int step;
};

static void
await_step(const struct play *play, int step)
{
    while (play->step < step)
        test_pause();
}

static void
start_and_leave_it(struct reader reader, struct play *play)
{
    play->starter_slot = reader_slot(reader);
    play->step = STARTER_IS_READY;
    await_step(play, WORKERS_ARE_STOPPED);
    assert_ok(pp_prefetch(reader.file, 0, RUN));
    play->step = READ_IS_STARTED;
    if (play->fate == SLEEPS)
        await_step(play, READ_IS_FINISHED);
    else if (play->fate == WAITS_FOR_A_LOCK)
        reader_read(reader, LOCKED_BLOCK, 1);
    else if (play->fate == IS_KILLED)
        (void) raise(SIGKILL);
}

/* The workers are stopped meanwhile, so that nobody else can do it. */
static void
finish(struct reader reader, struct play *play)
{
    pp_page locked = reader_pin(reader, LOCKED_BLOCK, PP_EXCLUSIVE);

    await_step(play, STARTER_IS_READY);
    reader_pause_workers(reader, true);
    play->step = WORKERS_ARE_STOPPED;
    await_step(play, READ_IS_STARTED);
    if (play->fate == WAITS_FOR_A_LOCK)
        reader_await_wait(reader, play->starter_slot, WAIT_CONTENT_LOCK);
    while (play->fate >= EXITS && reader_stat(reader, "backends") > 1)
        test_pause();
    ck_assert_uint_eq(reader_cached(reader, 0, RUN), 0);
    ck_assert_uint_eq(reader_stat(reader, "ios_in_flight"), 1);

    reader_read(reader, 0, RUN);
    ck_assert_uint_eq(reader_stat(reader, "ios_in_flight"), 0);
    /* The kernel may cancel what a process that is gone had in its ring. Then the pages were read again. */
    if (play->fate < EXITS || reader.backend->pool.member.settings.io_method != IO_METHOD_IO_URING) {
        ck_assert_uint_eq(reader_stat(reader, "own_foreign_completions"), 1);
        ck_assert_uint_eq(reader_stat(reader, "own_reads"), 1);
    }
    play->step = READ_IS_FINISHED;
    reader_pause_workers(reader, false);
    assert_ok(pp_release(&locked));
}

static int
take_part(pp_backend *backend, int index, void *play)
{
    (index == 0 ? start_and_leave_it : finish)(reader_open(backend, 0), play);
    return 0;
}

START_TEST(a_read_is_finished_by_another_when_its_starter_sleeps_waits_exits_or_is_killed)
{
    struct play *play = shared_alloc(sizeof *play);
    struct io_mode mode;

    if (!io_mode_get(_i % IO_MODES, &mode))
        return;
    play->fate = _i / IO_MODES;
    pattern_file(TABLE, SMALL_PAGE, 0, BLOCKS);
    ck_assert_int_eq(
        pp_run(test_dir(), SMALL_POOL("shared_buffers=128", mode.method, mode.direct), 2, take_part, play),
        play->fate == IS_KILLED);
    ck_assert_int_eq(play->step, READ_IS_FINISHED);
}
END_TEST

static int
read_through_an_attached_backend(pp_backend *backend, int index, void *open_flags)
{
    struct reader forked = reader_open(backend, 0);
    struct reader attached = reader_open(pool_attach(), *(unsigned *) open_flags);

    assert_ok(pp_prefetch(forked.file, 0, RUN));
    reader_read(attached, 0, RUN);
    ck_assert_uint_eq(reader_stat(attached, "reads"), 1);
    pp_detach(attached.backend);
    return index;
}

START_TEST(a_backend_that_cannot_reach_the_ring_or_the_file_has_a_worker_finish_the_read)
{
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    pattern_file(TABLE, SMALL_PAGE, 0, BLOCKS);
    for (unsigned flags = 0; flags <= PP_NO_FD; flags += PP_NO_FD)
        assert_ok(pp_run(test_dir(), SMALL_POOL("shared_buffers=128", mode.method, mode.direct), 1,
                         read_through_an_attached_backend, &flags));
}
END_TEST

static int
read_a_cut_file(pp_backend *backend, int index, void *arg)
{
    struct reader reader = reader_open(backend, 0);
    pp_page page;

    (void) arg;
    ck_assert_int_eq(truncate(TABLE, 5 * SMALL_PAGE / 2), 0);
    assert_ok(pp_prefetch(reader.file, 0, RUN));
    reader_read(reader, 0, 2);
    ck_assert_uint_eq(reader_stat(reader, "reads"), 1);
    assert_fails(pp_pin(reader.file, 2, 0, &page), ESTALE, "table, block 2: the file was cut short");
    assert_fails(pp_pin(reader.file, 7, 0, &page), ESTALE, "table, block 7: the file was cut short");
    pattern_file(TABLE, SMALL_PAGE, 0, BLOCKS);
    reader_read(reader, 0, RUN);
    return index;
}

START_TEST(a_file_that_is_cut_short_from_outside_gives_its_whole_pages_and_then_estale)
{
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    pattern_file(TABLE, SMALL_PAGE, 0, BLOCKS);
    assert_ok(pp_run(test_dir(), SMALL_POOL("shared_buffers=128", mode.method, mode.direct), 1,
                     read_a_cut_file, NULL));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("foreign_reads");
    TCase *tcase = test_case(suite, "foreign_reads");

    tcase_add_loop_test(tcase, a_read_is_finished_by_another_when_its_starter_sleeps_waits_exits_or_is_killed,
                        0, IO_MODES * FATES);
    tcase_add_loop_test(tcase, a_backend_that_cannot_reach_the_ring_or_the_file_has_a_worker_finish_the_read,
                        0, IO_MODES);
    tcase_add_loop_test(tcase, a_file_that_is_cut_short_from_outside_gives_its_whole_pages_and_then_estale, 0,
                        IO_MODES);
    return suite;
}

/*
 * test_death_in_the_kernel.c - direct I/O goes on in the kernel after its submitter has died.
 *
 * A disk is too quick to be caught at it every time, so these tests can also hide a ring's completions. To
 * the pool that is a disk which takes as long as the test likes.
 */
#include "aio/ring.h"
#include "proc/control.h"
#include "tests/support/deaths.h"

#include <signal.h>
#include <unistd.h>

enum {
    URING_DIRECT = IO_MODES - 1,
    READ_BLOCKS = 2,
    BLOCKS = 1024,
    LARGE_READ_BLOCKS = 256,
    MANY_LOOKS = 300
};

static pp_backend *backend;
static pp_file *data;

static struct {
    AO_t disk_is_stuck;
    AO_t looks; /* for a completion that was hidden */
    AO_t reader_is_ready, blocks_to_read, test_is_over;
} * shared;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(ring_peek) __real_ring_peek, __wrap_ring_peek;

bool
__wrap_ring_peek(const struct ring *ring, struct ring_event *event)
{
    if (!__real_ring_peek(ring, event))
        return false;
    if (!word_load(&shared->disk_is_stuck))
        return true;
    word_add(&shared->looks, 1);
    deaths_pause();
    return false;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Gives the pool ample chance to lose patience. */
static void
await_many_looks(void)
{
    AO_t enough = word_load(&shared->looks) + MANY_LOOKS;

    await_that(word_load(&shared->looks) >= enough);
}

/* The first submits reads to its ring and dies at once. The second keeps the pool running. */
static int
read_and_die(pp_backend *own, int index, void *arg)
{
    pp_file *file;

    (void) arg;
    if (index > 0) {
        while (!word_load(&shared->test_is_over))
            test_pause();
        return 0;
    }
    if (pp_open(own, "data", 0, &file) != 0)
        return 1;
    word_store(&shared->reader_is_ready, true);
    await_that(word_load(&shared->blocks_to_read));
    return pp_prefetch(file, 0, (uint32_t) word_load(&shared->blocks_to_read)) || raise(SIGKILL);
}

static int
run_pool(void *buffers)
{
    return pp_run(test_dir(), SMALL_POOL("io_method=io_uring", "io_direct=on", buffers), 2, read_and_die,
                  NULL) != 1;
}

/* Returns the process that waits for the pool, or 0 if it cannot run here. */
static pid_t
start_pool_with_reader(const char *buffers)
{
    if (!io_mode_get(URING_DIRECT, &(struct io_mode){0}))
        return 0;
    shared = shared_alloc(sizeof *shared);
    pattern_file("data", SMALL_PAGE, 0, BLOCKS);

    pid_t runner = child_start(run_pool, (void *) buffers);

    await_that(word_load(&shared->reader_is_ready));
    backend = pool_attach();
    assert_ok(pp_open(backend, "data", 0, &data));
    return runner;
}

static void
have_reader_die(uint32_t blocks)
{
    word_store(&shared->blocks_to_read, blocks);
    await_that(backend_figure(backend, "backends_reclaimed") == 1);
    ck_assert_uint_eq(backend_figure(backend, "blocks_read"), blocks);
}

static void
end_pool_with_reader(pid_t runner)
{
    pool_assert_idle();
    assert_ok(pp_detach(backend));
    word_store(&shared->test_is_over, true);
    child_join(runner);
}

static int
pin_one_more(pp_backend *own, pp_file *file)
{
    pp_page page;

    (void) own;
    return pp_pin(file, BLOCKS - 1, PP_SHARED, &page) || !pattern_matches(page.data, SMALL_PAGE, BLOCKS - 1);
}

static int
zero_first_page(pp_backend *own, pp_file *file)
{
    pp_page page;

    (void) own;
    return pp_pin(file, 0, PP_ZERO, &page);
}

static int
truncate_to_nothing(pp_backend *own, pp_file *file)
{
    (void) own;
    return pp_truncate(file, 0);
}

static actor_fn *const reuses[] = {pin_one_more, zero_first_page, truncate_to_nothing};

START_TEST(a_buffer_is_not_reused_until_a_dead_backends_read_into_it_has_ended)
{
    pid_t runner = start_pool_with_reader("shared_buffers=32");
    pp_page pages[32 - READ_BLOCKS];
    pp_file *other;

    if (!runner)
        return;
    word_store(&shared->disk_is_stuck, true);
    have_reader_die(READ_BLOCKS);
    zero_file("other", 32);
    assert_ok(pp_open(backend, "other", 0, &other));
    for (pp_block block = 0; block < 32 - READ_BLOCKS; block++)
        assert_ok(pp_pin(other, block, 0, &pages[block]));

    struct actor reuser = actor_start(reuses[_i]);

    await_many_looks();
    ck_assert(!actor_is_done(&reuser));
    word_store(&shared->disk_is_stuck, false);
    ck_assert_int_eq(actor_result(&reuser), 0);
    child_kill(reuser.pid);
    for (pp_block block = 0; block < 32 - READ_BLOCKS; block++)
        assert_ok(pp_release(&pages[block]));
    end_pool_with_reader(runner);
}
END_TEST

/* With the real disk. A late read would land on what is written here. */
START_TEST(pages_written_just_after_their_reader_died_stay_as_written)
{
    pid_t runner = start_pool_with_reader("shared_buffers=512");
    uint64_t page[SMALL_PAGE / sizeof(uint64_t)];

    if (!runner)
        return;
    have_reader_die(LARGE_READ_BLOCKS);
    for (pp_block block = LARGE_READ_BLOCKS; block-- > 0;) {
        pattern_fill(page, SMALL_PAGE, BLOCKS + block);
        ck_assert_int_eq(pp_pwrite(data, page, SMALL_PAGE, block * SMALL_PAGE), SMALL_PAGE);
    }
    pool_await_stat("ios_in_flight", 0);
    for (pp_block block = 0; block < LARGE_READ_BLOCKS; block++) {
        ck_assert_int_eq(pp_pread(data, page, SMALL_PAGE, block * SMALL_PAGE), SMALL_PAGE);
        ck_assert(pattern_matches(page, SMALL_PAGE, BLOCKS + block));
    }
    end_pool_with_reader(runner);
}
END_TEST

static int
flush_data(pp_backend *own, pp_file *file)
{
    (void) own;
    return pp_flush(file);
}

static int
ask_for_checkpoint(pp_backend *own, pp_file *file)
{
    (void) own, (void) file;
    return control_checkpoint(test_dir());
}

static void
commit_every_other_block(uint64_t value)
{
    for (pp_block block = 0; block < 8; block += 2)
        assert_ok(word_commit(backend, data, block, value));
}

/* Two writes of one block that are in the kernel together could reach the disk in either order. */
START_TEST(a_block_is_not_written_again_until_a_dead_workers_write_of_it_has_ended)
{
    struct io_mode mode;

    if (!io_mode_get(URING_DIRECT, &mode))
        return;
    shared = shared_alloc(sizeof *shared);
    pattern_file("data", SMALL_PAGE, 0, 8);
    pool_start(SMALL_POOL(mode.method, mode.direct));
    backend = pool_attach();
    assert_ok(pp_open(backend, "data", 0, &data));
    commit_every_other_block(1);
    word_store(&shared->disk_is_stuck, true);

    struct actor flusher = actor_start(flush_data);

    await_many_looks();
    process_freeze(slot_pid(backend, IO_WORKER_SLOT));
    commit_every_other_block(2);
    worker_replace(backend, IO_WORKER_SLOT);

    struct actor checkpointer = actor_start(ask_for_checkpoint);

    await_many_looks();
    ck_assert(!actor_is_done(&flusher) && !actor_is_done(&checkpointer));
    ck_assert_uint_ne(word_on_disk("data", 0), 2);

    word_store(&shared->disk_is_stuck, false);
    ck_assert_int_eq(actor_result(&flusher), 0);
    ck_assert_int_eq(actor_result(&checkpointer), 0);
    for (pp_block block = 0; block < 8; block += 2)
        ck_assert_uint_eq(word_on_disk("data", block), 2);
    child_kill(flusher.pid);
    child_kill(checkpointer.pid);
    pool_assert_idle();
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("death in the kernel");
    TCase *tcase = test_case(suite, "rings");

    tcase_add_loop_test(tcase, a_buffer_is_not_reused_until_a_dead_backends_read_into_it_has_ended, 0,
                        sizeof reuses / sizeof *reuses);
    tcase_add_loop_test(tcase, pages_written_just_after_their_reader_died_stay_as_written, 0, 3);
    tcase_add_test(tcase, a_block_is_not_written_again_until_a_dead_workers_write_of_it_has_ended);
    return suite;
}

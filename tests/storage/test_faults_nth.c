/*
 * test_faults_nth.c - for every N, the Nth call of one kind fails, in whichever process makes it.
 *
 * The step that meets the failure either gets past it, or reports it and then works at a second try. The pool
 * stays sound, and the files end up right. A failed sync alone is final.
 */
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "proc/backend.h"
#include "proc/control.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The steps make no assertions, since those allocate. This is what they return for wrong bytes. */
#define WRONG (-EILSEQ)

static pp_backend *backend;
static pp_file *plain;
static pp_file *segmented;

static int
attach(void)
{
    return pp_attach(test_dir(), &backend);
}

static int
open_plain(void)
{
    return pp_open(backend, "plain", 0, &plain);
}

static int
write_more_than_the_pool_holds(void)
{
    return try_write(plain, 100, 20 * PAGE, 'x');
}

static int
sync_plain(void)
{
    return pp_sync(plain);
}

static int
read_plain(void)
{
    static char bytes[32 * PAGE];
    ssize_t length = pp_pread(plain, bytes, sizeof bytes, 0);

    return length < 0                                                    ? (int) length
           : strcmp(runs_of(bytes, (size_t) length), "a100 x81920") != 0 ? WRONG
                                                                         : 0;
}

static int
extend_plain(void)
{
    pp_block first;
    int status = pp_extend(plain, 2, &first);

    return status == 0 && first != 21 ? WRONG : status;
}

static int
edit_two_pages(void)
{
    pp_page pages[2] = {0};
    void *bytes;
    int status = 0;

    for (pp_block block = 0; status == 0 && block < 2; block++)
        if ((status = pp_pin(plain, block, block ? PP_EXCLUSIVE : PP_ZERO, &pages[block])) == 0 &&
            (status = pp_edit(&pages[block], 0, 10, &bytes)) == 0)
            memset(bytes, 'e', 10);
    if ((status == 0 ? pp_commit : pp_rollback)(backend) != 0 || pp_release(&pages[0]) != 0 ||
        pp_release(&pages[1]) != 0)
        return WRONG;
    return status;
}

static int
truncate_plain(void)
{
    return pp_truncate(plain, 10000);
}

static int
create_segmented(void)
{
    return pp_open(backend, "segmented", PP_CREATE | PP_SEGMENTED | PP_NO_FD, &segmented);
}

static int
extend_segmented(void)
{
    pp_block first;
    int status = pp_extend(segmented, 5, &first);

    return status == 0 && first != 0 ? WRONG : status;
}

static int
write_segmented(void)
{
    return try_write(segmented, 0, 9 * PAGE, 's');
}

static int
evict_segmented(void)
{
    return pp_evict(segmented);
}

static int
stream_segmented(void)
{
    pp_stream *stream;
    pp_page page;
    int status = pp_stream_range(segmented, 0, PP_END, PP_SHARED | PP_BULK, &stream);
    int right = 0;

    if (status < 0)
        return status;
    while ((status = pp_stream_next(stream, &page, NULL)) == 1) {
        right += strcmp(runs_of(page.data, PAGE), "s4096") == 0;
        pp_release(&page);
    }
    return pp_stream_close(stream) != 0 || (status == 0 && right != 9) ? WRONG : status;
}

static int
truncate_segmented(void)
{
    return pp_truncate(segmented, 5000);
}

static int
checkpoint(void)
{
    return pp_checkpoint(backend);
}

/* These two can also fail after the directory has changed, as they make that durable. */
static int
rename_plain(void)
{
    return access("plain", F_OK) == 0 ? pp_rename(backend, "plain", "renamed") : 0;
}

static int
unlink_doomed(void)
{
    return access("doomed", F_OK) == 0 ? pp_unlink(backend, "doomed", PP_SEGMENTED) : 0;
}

static int
leave_a_dirty_page(void)
{
    return try_write(plain, 9999, 2, 'z');
}

static int
stop(void)
{
    return control_stop(test_dir(), false);
}

static int (*const steps[])(void) = {
    attach,
    open_plain,
    write_more_than_the_pool_holds,
    sync_plain,
    read_plain,
    extend_plain,
    edit_two_pages,
    truncate_plain,
    create_segmented,
    extend_segmented,
    write_segmented,
    evict_segmented,
    stream_segmented,
    truncate_segmented,
    checkpoint,
    rename_plain,
    unlink_doomed,
    leave_a_dirty_page,
    stop,
};

struct fault {
    enum primitive primitive;
    int error;
    uint64_t nth;
};

static int
take_step(size_t step)
{
    intercept_spare(false);

    int status = steps[step]();

    intercept_spare(true);
    return status;
}

/* Looking at the pool makes the launcher open and allocate, so the plan is put aside meanwhile. */
static void
assert_idle(void)
{
    intercept_suspend(true);
    pool_assert_idle();
    intercept_suspend(false);
}

static void
assert_clean_error(const struct fault *fault, size_t step, int status)
{
    ck_assert_msg(intercept_failures() == 1 && status == -fault->error &&
                      strstr(pp_errmsg(), strerror(fault->error)),
                  "call %" PRIu64 ", step %zu: %d: %s", fault->nth, step, status, pp_errmsg());
}

static void
assert_sync_failure_is_final(size_t step)
{
    if (steps[step] == stop)
        return;
    pool_assert_idle();
    assert_fails(checkpoint(), EIO, "fsync");
    assert_fails(stop(), EIO, "fsync");
}

/* False if a failed sync ended them. */
static bool
take_all_steps(const struct fault *fault)
{
    bool is_sync = fault->primitive == ON_SYNC || fault->primitive == ON_SYNC_DIRECTORY;

    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        if (steps[step] == stop)
            assert_idle();

        int status = take_step(step);

        if (status == 0)
            continue;
        assert_clean_error(fault, step, status);
        if (is_sync) {
            assert_sync_failure_is_final(step);
            return false;
        }
        pool_assert_idle();
        status = take_step(step);
        ck_assert_msg(status == 0, "call %" PRIu64 ", step %zu again: %s", fault->nth, step, pp_errmsg());
    }
    ck_assert_msg(!is_sync || intercept_failures() == 0, "sync %" PRIu64 " failed unreported", fault->nth);
    return true;
}

static void
reset_files(void)
{
    static const char *const made[] = {"renamed", "segmented", "segmented.1", "segmented.2"};

    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        unlink(made[i]);
    put_on_disk("plain", "a5000");
    put_on_disk("doomed", "d16384");
    put_on_disk("doomed.1", "d1");
}

static void
assert_files_are_right(void)
{
    assert_on_disk("plain", "missing");
    assert_on_disk("renamed", "e10 _4086 e10 x5893 z2");
    assert_on_disk("segmented", "s5000");
    assert_on_disk("segmented.1", "");
    assert_on_disk("segmented.2", "");
    assert_on_disk("doomed", "missing");
    assert_on_disk("doomed.1", "missing");
}

/* A worker that fails to start is not this test's subject. */
static void
start_and_settle(const struct io_mode *mode)
{
    pp_backend *first =
        small_pool_start(SETTINGS(mode->method, mode->direct, "shared_buffers=16", "io_workers=1"));
    const struct member *member = &first->pool.member;

    for (uint32_t slot = member->max_backends; slot < member_launcher_slot(member); slot++)
        while (!word_load(&member->waits[slot]))
            test_pause();
    assert_ok(pp_detach(first));
}

/* Ends when the steps make fewer than N such calls. */
static void
fail_each_in_turn(struct fault fault, const struct io_mode *mode)
{
    intercept_start();
    intercept_replace_syncs(NULL);
    do {
        fault.nth++;
        reset_files();
        start_and_settle(mode);
        intercept_spare(true);
        intercept_fail_nth(fault.primitive, fault.nth, fault.error);

        bool finished = take_all_steps(&fault);

        intercept_fail_none();
        ck_assert_int_eq(waitpid(small_pool_launcher(), NULL, 0), small_pool_launcher());
        assert_ok(pp_detach(backend));
        if (finished)
            assert_files_are_right();
    } while (intercept_failures() > 0);
    ck_assert_uint_gt(fault.nth, 1);
}

static const struct fault file_faults[] = {
    {ON_ALLOCATE, ENOMEM, 0}, {ON_OPEN, ENFILE, 0},    {ON_SYNC, EIO, 0},   {ON_SYNC_DIRECTORY, EIO, 0},
    {ON_TRUNCATE, EIO, 0},    {ON_RESERVE, ENOSPC, 0}, {ON_RENAME, EIO, 0}, {ON_UNLINK, EIO, 0},
};

START_TEST(each_allocation_and_file_operation_can_fail)
{
    fail_each_in_turn(file_faults[_i], &(struct io_mode){"io_method=sync", "io_direct=off"});
}
END_TEST

START_TEST(each_read_and_write_can_fail)
{
    struct io_mode mode;

    if (io_mode_get(_i % IO_MODES, &mode))
        fail_each_in_turn((struct fault){_i / IO_MODES ? ON_WRITE : ON_READ, EIO, 0}, &mode);
}
END_TEST

static int
write_one_page(pp_backend *own, int index, void *arg)
{
    pp_file *file;

    (void) index, (void) arg;
    return pp_open(own, "f", 0, &file) != 0 || try_write(file, 0, 10, 'x') != 0;
}

START_TEST(each_allocation_can_fail_while_a_pool_starts)
{
    uint64_t nth = 0;

    intercept_start();
    intercept_replace_syncs(NULL);
    intercept_spare(true);
    do {
        put_on_disk("f", "a10");
        intercept_fail_nth(ON_ALLOCATE, ++nth, ENOMEM);

        int status = pp_run(test_dir(),
                            SETTINGS("shared_buffers=16", "max_backends=1", "io_workers=1", "huge_pages=off"),
                            1, write_one_page, NULL);

        ck_assert_msg(status >= 0 || (status == -ENOMEM && strstr(pp_errmsg(), strerror(ENOMEM))),
                      "allocation %" PRIu64 ": %d: %s", nth, status, pp_errmsg());
        if (status >= 0)
            assert_on_disk("f", status == 0 ? "x10" : "a10");
        ck_assert_int_ne(access("pinpool.sock", F_OK), 0);
    } while (intercept_failures() > 0);
    ck_assert_uint_gt(nth, 1);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("faults_nth");
    TCase *tcase = test_case(suite, "faults_nth");

    tcase_add_loop_test(tcase, each_allocation_and_file_operation_can_fail, 0,
                        sizeof file_faults / sizeof *file_faults);
    tcase_add_loop_test(tcase, each_read_and_write_can_fail, 0, 2 * IO_MODES);
    tcase_add_test(tcase, each_allocation_can_fail_while_a_pool_starts);
    return suite;
}

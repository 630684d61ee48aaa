/* test_stop.c - a stop saves every committed edit and no other, whatever the backends are doing. */
#include "tests/support/deaths.h"
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include "bufmgr/edit_log.h"
#include "bufmgr/file_end.h"
#include "bufmgr/open_file.h"
#include "bufmgr/page.h"
#include "proc/backend.h"
#include "proc/control.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

START_TEST(a_stop_writes_and_syncs_past_open_edits)
{
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;

    pp_backend *backend = small_pool_start(SETTINGS(mode.method, mode.direct));
    pp_file *file = must_make(backend, "f", "a4096 b4096 c4096");

    must_write(file, 0, 100, 'x');
    must_write(file, 3 * PAGE, 7, 'y');

    pp_page edited = must_pin(file, 0, PP_EXCLUSIVE);

    must_edit(&edited, 50, 100, 'z');
    must_pin(file, 1, PP_ZERO);
    must_pin(file, 3, PP_ZERO);
    pool_stop();
    assert_on_disk("f", "x100 a3996 b4096 c4096 y7");
    ck_assert_uint_eq(intercept_count(ON_SYNC), 1);
    assert_fails(pp_commit(backend), ESHUTDOWN, "the pool has stopped");
    assert_page(edited, "x100 a3996");
    assert_ok(pp_detach(backend));
}
END_TEST

START_TEST(every_call_that_changes_a_file_fails_after_a_stop)
{
    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "f", "a8192");
    pp_page page = must_pin(file, 0, PP_EXCLUSIVE);
    pp_page zeroed;
    pp_file *made;
    pp_block first;
    void *bytes;

    pool_stop();
    assert_fails(pp_edit(&page, 0, 1, &bytes), ESHUTDOWN, "stopped");
    assert_fails(pp_rollback(backend), ESHUTDOWN, "stopped");
    assert_fails(pp_pin(file, 1, PP_ZERO, &zeroed), ESHUTDOWN, "stopped");
    assert_fails(try_write(file, PAGE, 1, 'x'), ESHUTDOWN, "stopped");
    assert_fails(pp_extend(file, 1, &first), ESHUTDOWN, "stopped");
    assert_fails(pp_truncate(file, PAGE), ESHUTDOWN, "stopped");
    assert_fails(pp_flush(file), ESHUTDOWN, "stopped");
    assert_fails(pp_sync(file), ESHUTDOWN, "stopped");
    assert_fails(pp_evict(file), ESHUTDOWN, "stopped");
    assert_fails(pp_checkpoint(backend), ESHUTDOWN, "stopped");
    assert_fails(pp_rename(backend, "f", "g"), ESHUTDOWN, "stopped");
    assert_fails(pp_unlink(backend, "f", 0), ESHUTDOWN, "stopped");
    assert_fails(pp_open(backend, "g", PP_CREATE, &made), ESHUTDOWN, "stopped");
    assert_on_disk("f", "a8192");
    assert_on_disk("g", "missing");
    assert_ok(pp_detach(backend));
}
END_TEST

static int
wait_for_first_page(void *arg)
{
    pp_backend *backend = pool_attach();
    pp_page page;

    (void) arg;
    assert_fails(pp_pin(must_open(backend, "f", 0), 0, PP_SHARED, &page), ESHUTDOWN, "stopped");
    return pp_detach(backend);
}

START_TEST(a_stop_wakes_a_backend_that_waits_for_a_lock)
{
    pp_backend *backend = small_pool_start(NULL);

    must_pin(must_make(backend, "f", "a4096"), 0, PP_EXCLUSIVE);

    pid_t waiter = child_start(wait_for_first_page, NULL);

    while (wait_key_kind(word_load(&backend->pool.member.waits[1])) != WAIT_CONTENT_LOCK)
        test_pause();
    pool_stop();
    child_join(waiter);
    assert_ok(pp_detach(backend));
}
END_TEST

/* The state of a pp_pwrite past the end, stopped just before or just after the one store that commits it. */
START_TEST(a_backend_that_halts_in_mid_commit_has_its_page_and_size_saved_or_neither)
{
    pp_backend *backend = small_pool_start(NULL);
    struct bufmgr *bufmgr = &backend->pool.bufmgr;
    pp_file *file = must_make(backend, "f", "a100");
    buffer_id buffer;

    assert_ok(page_acquire_blank(file, 1, PP_EXCLUSIVE, PIN_PAST_END, &buffer));
    memset(bufmgr_page(bufmgr, buffer), 'x', PAGE);
    assert_ok(file_end_acquire(file, PP_EXCLUSIVE));
    assert_ok(edit_grow_file(bufmgr, file->id, 2 * PAGE));
    if (_i)
        word_store(bufmgr->commits, commit_next(word_load(bufmgr->commits), 0));
    pool_stop();
    assert_on_disk("f", _i ? "a100 _3996 x4096" : "a100");
    assert_ok(pp_detach(backend));
}
END_TEST

enum {
    RACERS = 3,
    RACES = 12,
    MOST_APPENDED = 1 << 20
};

struct racer {
    char name[16];
    bool appends;
    _Atomic uint64_t acknowledged;
};

/* Writes the number at the start of two pages, in one commit. */
static int
commit_number(pp_backend *backend, pp_file *file, uint64_t number)
{
    pp_page pages[2] = {0};
    void *bytes;
    int status = 0;

    for (pp_block block = 0; status == 0 && block < 2; block++)
        if ((status = pp_pin(file, block, PP_EXCLUSIVE, &pages[block])) == 0 &&
            (status = pp_edit(&pages[block], 0, sizeof number, &bytes)) == 0)
            memcpy(bytes, &number, sizeof number);
    if (status == 0)
        status = pp_commit(backend);
    pp_release(&pages[0]);
    pp_release(&pages[1]);
    return status;
}

static int
race(void *arg)
{
    struct racer *racer = arg;
    pp_backend *backend = pool_attach();
    pp_file *file = must_open(backend, racer->name, 0);
    int status = 0;

    while (status == 0 && !(racer->appends && racer->acknowledged == MOST_APPENDED)) {
        status = racer->appends ? try_write(file, racer->acknowledged, 1, 'x')
                                : commit_number(backend, file, racer->acknowledged + 1);
        racer->acknowledged += status == 0;
    }
    ck_assert_msg(status == 0 || status == -ESHUTDOWN, "%d: %s", status, pp_errmsg());
    return pp_detach(backend);
}

static void
assert_disk_has_what_was_acknowledged(const struct racer *racer)
{
    uint64_t words[2][PAGE / sizeof(uint64_t)];
    char runs[32];

    if (racer->appends) {
        (void) snprintf(runs, sizeof runs, "x%zu", (size_t) racer->acknowledged);
        assert_on_disk(racer->name, runs);
        return;
    }

    FILE *disk = fopen(racer->name, "re");

    ck_assert_uint_eq(fread(words, sizeof words, 1, disk), 1);
    ck_assert_int_eq(fclose(disk), 0);
    ck_assert_uint_eq(words[0][0], racer->acknowledged);
    ck_assert_uint_eq(words[1][0], racer->acknowledged);
}

/* In odd races the backends are under SIGSTOP, each wherever it caught them, for the whole of the stop. */
START_TEST(a_commit_that_races_with_a_stop_is_either_saved_or_refused)
{
    struct racer *racers = shared_alloc(RACERS * sizeof *racers);
    pid_t children[RACERS];

    assert_ok(pp_detach(small_pool_start(NULL)));
    for (int i = 0; i < RACERS; i++) {
        (void) snprintf(racers[i].name, sizeof racers[i].name, "f%d", i);
        racers[i].appends = i == 0;
        put_on_disk(racers[i].name, racers[i].appends ? "" : "_8192");
        children[i] = child_start(race, &racers[i]);
    }
    for (int i = 0; i < RACERS; i++)
        while (racers[i].acknowledged == 0)
            test_pause();
    for (int i = 0; _i % 2 && i < RACERS; i++)
        process_freeze(children[i]);
    pool_stop();
    for (int i = 0; i < RACERS; i++) {
        ck_assert_int_eq(kill(children[i], SIGCONT), 0);
        child_join(children[i]);
        assert_disk_has_what_was_acknowledged(&racers[i]);
    }
}
END_TEST

static pp_backend *
start_with_two_dirty_files(void)
{
    pp_backend *backend = small_pool_start(NULL);

    must_write(must_make(backend, "f", "a4096"), 0, 5000, 'x');
    must_write(must_make(backend, "g", "b4096"), 0, 10, 'y');
    return backend;
}

static void
assert_both_saved(pp_backend *backend)
{
    assert_on_disk("f", "x5000");
    assert_on_disk("g", "y10 b4086");
    ck_assert_uint_ge(intercept_count(ON_SYNC), 2);
    assert_ok(pp_detach(backend));
}

START_TEST(a_failed_stop_names_the_cause_and_keeps_the_pages_for_a_second)
{
    static const enum primitive failing[] = {ON_WRITE, ON_TRUNCATE, ON_OPEN};
    pp_backend *backend = start_with_two_dirty_files();
    pp_backend *refused;

    intercept_fail_all(failing[_i], ENOSPC);
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_fails(control_stop(test_dir(), false), ENOSPC, "No space left on device");
        ck_assert_ptr_nonnull(strstr(pp_errmsg(), "stop it again"));
    }
    intercept_fail_none();
    assert_fails(pp_checkpoint(backend), ESHUTDOWN, "stopped");
    ck_assert_int_eq(pp_attach(test_dir(), &refused), -ESHUTDOWN);
    ck_assert_uint_gt(pool_stat("dirty_buffers"), 0);
    pool_assert_sound();
    pool_stop();
    assert_both_saved(backend);
}
END_TEST

START_TEST(a_stop_whose_sync_fails_saves_the_rest_and_ends_with_the_error)
{
    pp_backend *backend = start_with_two_dirty_files();
    int status;

    intercept_fail_nth(ON_SYNC, 1, EIO);
    assert_fails(control_stop(test_dir(), false), EIO, "sync of f failed");
    ck_assert_int_eq(waitpid(small_pool_launcher(), &status, 0), small_pool_launcher());
    ck_assert(WIFEXITED(status) && WEXITSTATUS(status) != 0);
    assert_both_saved(backend);
}
END_TEST

START_TEST(an_immediate_stop_drops_dirty_pages_also_after_a_failed_stop)
{
    pp_backend *backend = start_with_two_dirty_files();

    if (_i) {
        intercept_fail_all(ON_WRITE, EIO);
        assert_fails(control_stop(test_dir(), false), EIO, "f, block 0");
        intercept_fail_none();
    }
    assert_ok(control_stop(test_dir(), true));
    child_join(small_pool_launcher());
    assert_fails(pp_checkpoint(backend), ESHUTDOWN, "stopped");
    assert_ok(pp_detach(backend));

    backend = small_pool_start(NULL);
    assert_in_pool(must_open(backend, "g", 0), "b4096");
    small_pool_end(backend);
}
END_TEST

/* A terminal or a service manager signals the workers as well. */
START_TEST(sigterm_and_sigint_act_as_a_stop_even_if_the_workers_get_them_too)
{
    pp_backend *backend = start_with_two_dirty_files();
    const struct member *member = &backend->pool.member;

    for (uint32_t slot = member->max_backends; slot <= member_launcher_slot(member); slot++)
        ck_assert_int_eq(kill((pid_t) word_load(&member->slots[slot].pid), _i ? SIGINT : SIGTERM), 0);
    child_join(small_pool_launcher());
    ck_assert_uint_eq(member_total(member, COUNT_WORKERS_RESTARTED), 0);
    assert_both_saved(backend);
}
END_TEST

static int
stop_in_child(void *arg)
{
    (void) arg;
    assert_ok(control_stop(test_dir(), false));
    return 0;
}

static int
truncate_whatever_the_outcome(pp_file *file)
{
    int status = pp_truncate(file, 10);

    return status == -ESHUTDOWN ? 0 : status;
}

START_TEST(a_stop_waits_for_a_truncate_that_has_begun)
{
    pp_backend *backend = start_with_two_dirty_files();

    intercept_hold_next(ON_TRUNCATE);

    pid_t truncater = start_call(truncate_whatever_the_outcome, "f");

    intercept_await_held();

    pid_t stopper = child_start(stop_in_child, NULL);

    child_join(truncater);
    intercept_let_go();
    child_join(stopper);
    child_join(small_pool_launcher());
    assert_on_disk("f", "x10");
    assert_ok(pp_detach(backend));
}
END_TEST

static int
write_and_leave(pp_backend *backend, int index, void *arg)
{
    pp_file *file;

    (void) index, (void) arg;
    return pp_open(backend, "f", PP_CREATE, &file) != 0 || try_write(file, 0, 5000, 'x') != 0;
}

START_TEST(pp_run_saves_what_its_backends_committed_or_says_why_not)
{
    const char *const *settings = SETTINGS("shared_buffers=16", "max_backends=1", "huge_pages=off");

    intercept_fail_all(ON_WRITE, ENOSPC);
    assert_fails(pp_run(test_dir(), settings, 1, write_and_leave, NULL), ENOSPC, "f, block 0");
    intercept_fail_none();
    assert_ok(pp_run(test_dir(), settings, 1, write_and_leave, NULL));
    assert_on_disk("f", "x5000");
}
END_TEST

START_TEST(a_commit_that_found_the_pool_open_just_before_a_stop_is_refused)
{
    pp_backend *backend = small_pool_start(NULL);
    struct bufmgr *bufmgr = &backend->pool.bufmgr;
    const struct lifeline *gate = bufmgr->gate;
    struct lifeline gate_as_last_seen;
    pp_page page = must_pin(must_make(backend, "f", "a100"), 0, PP_EXCLUSIVE);

    must_edit(&page, 0, 10, 'x');
    memcpy(&gate_as_last_seen, gate, sizeof *gate);
    pool_stop();
    bufmgr->gate = &gate_as_last_seen;
    assert_fails(pp_commit(backend), ESHUTDOWN, "stopped");
    bufmgr->gate = gate;
    assert_on_disk("f", "a100");
    assert_ok(pp_detach(backend));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("stop");
    TCase *tcase = test_case(suite, "stop");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, a_stop_writes_and_syncs_past_open_edits, 0, IO_MODES);
    tcase_add_test(tcase, every_call_that_changes_a_file_fails_after_a_stop);
    tcase_add_test(tcase, a_stop_wakes_a_backend_that_waits_for_a_lock);
    tcase_add_loop_test(tcase, a_backend_that_halts_in_mid_commit_has_its_page_and_size_saved_or_neither, 0,
                        2);
    tcase_add_loop_test(tcase, a_commit_that_races_with_a_stop_is_either_saved_or_refused, 0, RACES);
    tcase_add_loop_test(tcase, a_failed_stop_names_the_cause_and_keeps_the_pages_for_a_second, 0, 3);
    tcase_add_test(tcase, a_stop_whose_sync_fails_saves_the_rest_and_ends_with_the_error);
    tcase_add_loop_test(tcase, an_immediate_stop_drops_dirty_pages_also_after_a_failed_stop, 0, 2);
    tcase_add_loop_test(tcase, sigterm_and_sigint_act_as_a_stop_even_if_the_workers_get_them_too, 0, 2);
    tcase_add_test(tcase, a_stop_waits_for_a_truncate_that_has_begun);
    tcase_add_test(tcase, pp_run_saves_what_its_backends_committed_or_says_why_not);
    tcase_add_test(tcase, a_commit_that_found_the_pool_open_just_before_a_stop_is_refused);
    return suite;
}

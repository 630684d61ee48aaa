/* test_log_catalog.c - which files are logged, whatever happens to their names and to their creators. */
#include "tests/support/crashing.h"

#include "bufmgr/open_file.h"
#include "tests/support/wrappers/intercept.h"
#include "wal/catalog.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(path_create) __real_path_create, __wrap_path_create;

int
__wrap_path_create(int dir_fd, const char *path, mode_t mask)
{
    return strcmp(path, "refused") == 0 ? path_fail_open(EACCES, path)
                                        : __real_path_create(dir_fd, path, mask);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool
is_logged(const char *path)
{
    pp_file *file = must_open(backend, path, PP_RDONLY);
    bool logged = word_load(&file->entry->is_logged);

    assert_ok(pp_close(file));
    return logged;
}

START_TEST(writers_agree_on_the_flag_and_readers_need_not)
{
    pp_file *refused;

    logged_pool_start(NULL);

    pp_backend *second = pool_attach();
    pp_file *file = must_open(second, "f", PP_CREATE | (_i ? PP_LOGGED : 0));
    unsigned other_flag = _i ? 0 : PP_LOGGED;

    must_write(file, 0, 10, 'a');
    assert_fails(pp_open(backend, "f", other_flag, &refused), EINVAL, "must agree");
    assert_in_pool(must_open(backend, "f", other_flag | PP_RDONLY), "a10");
    ck_assert_int_eq(is_logged("f"), _i);
    assert_ok(pp_detach(second));
    file = must_open(backend, "f", other_flag);
    ck_assert_int_eq(is_logged("f"), !_i);
    must_write(file, 0, 5, 'b');
    await_crash_and_recover();
    assert_on_disk("f", _i ? "a10" : "b5 a5");
    logged_pool_end();
}
END_TEST

START_TEST(a_file_stays_logged_across_restarts_and_renames_until_it_is_unlinked)
{
    logged_pool_start(NULL);
    assert_ok(pp_close(open_logged("f", 0)));
    crash_and_recover();
    assert_ok(pp_rename(backend, "f", "g"));
    logged_pool_end();
    put_on_disk("f", "");
    logged_pool_start(NULL);
    ck_assert(is_logged("g") && !is_logged("f"));
    assert_ok(pp_unlink(backend, "g", 0));
    put_on_disk("g", "");
    ck_assert(!is_logged("g"));
    logged_pool_end();
}
END_TEST

/* ---- Creations, and calls that race with them ---- */

static int
create_logged(pp_backend *own, pp_file *file)
{
    return pp_open(own, "f", PP_CREATE | PP_LOGGED, &file);
}

struct stalled_call {
    pp_file *data;
    pid_t wal_writer;
    struct actor caller;
};

/* Has the call wait for an earlier commit, as the WAL writer is frozen. */
static struct stalled_call
stall_call(actor_fn *act)
{
    pp_file *data = open_logged("data", 0);
    pid_t wal_writer = slot_await_sleep(backend, WAL_WRITER_SLOT, WAIT_COMMITS);

    process_freeze(wal_writer);
    must_write(data, 0, 1, 'a');
    open_flags = PP_RDONLY;

    struct actor caller = actor_start(act);

    slot_await_sleep(backend, FILE_WORKER_SLOT, WAIT_LOG);
    return (struct stalled_call){data, wal_writer, caller};
}

static struct stalled_call
stall_creation(void)
{
    logged_pool_start(SETTINGS("io_workers=1"));
    return stall_call(create_logged);
}

/* Were it left unlogged, its rename or unlink would wait for no commit, and could outlast one in a crash. */
START_TEST(a_file_is_logged_from_its_creation_though_its_creator_is_killed)
{
    if (_i == 1)
        ck_assert(mkdir("d", 0700) == 0 && symlink("d/link", "f") == 0 &&
                  symlink("../target", "d/link") == 0);

    struct stalled_call stalled = stall_creation();

    child_kill(stalled.caller.pid);
    kill(stalled.wal_writer, SIGCONT);
    ck_assert(is_logged("f"));
    crash_and_recover();
    ck_assert(is_logged("f"));
    logged_pool_end();
}
END_TEST

/* Returns once the call has given way to the stalled one, or has ended. */
static struct actor
start_rival(const struct stalled_call *stalled, actor_fn *act)
{
    struct actor rival = actor_start(act);
    const volatile aio_ref *blocker = &call_of(stalled->data->bufmgr->aio, rival.slot)->blocker;

    await_that(*blocker || actor_is_done(&rival));
    return rival;
}

static const struct {
    const char *link, *target;
    unsigned format;
} rival_creations[] = {{"f", "g", 0}, {"g", "f", 0}, {"g", "f", PP_SEGMENTED}};
static unsigned rival_format;

static int
create_unlogged(pp_backend *own, pp_file *file)
{
    return pp_open(own, "g", PP_CREATE | rival_format, &file);
}

/* A deputy could otherwise make the file unlogged, and the first call then list it. */
START_TEST(a_logged_creation_keeps_off_another_that_a_link_leads_to_its_name)
{
    const char *target = rival_creations[_i].target;

    ck_assert_int_eq(symlink(target, rival_creations[_i].link), 0);
    rival_format = rival_creations[_i].format;

    struct stalled_call stalled = stall_creation();
    struct actor rival = start_rival(&stalled, create_unlogged);

    ck_assert_int_ne(access(target, F_OK), 0);
    kill(stalled.wal_writer, SIGCONT);

    /* Either may have the file first. The other then disagrees with it. */
    int logged = actor_result(&stalled.caller);

    ck_assert_int_eq(logged + actor_result(&rival), -EINVAL);
    /* To the log, a segmented file is known by the link's name, so the target's is left as it was. */
    ck_assert_int_eq(catalog_has(AT_FDCWD, target), logged == 0 || rival_format == PP_SEGMENTED);
    logged_pool_end();
}
END_TEST

static int
replace_link(pp_backend *own, pp_file *file)
{
    (void) file;
    return pp_rename(own, "plain", "link");
}

/* The creation would otherwise list one name, and open the file that has come to another. */
START_TEST(a_logged_creation_keeps_a_rename_off_the_links_that_it_goes_through)
{
    struct stat link;

    ck_assert(symlink("link", "f") == 0 && symlink("target", "link") == 0);
    put_on_disk("plain", "");

    struct stalled_call stalled = stall_creation();
    struct actor rival = start_rival(&stalled, replace_link);

    ck_assert(lstat("link", &link) == 0 && S_ISLNK(link.st_mode));
    kill(stalled.wal_writer, SIGCONT);
    assert_ok(actor_result(&stalled.caller));
    ck_assert(catalog_has(AT_FDCWD, "target") && access("target", F_OK) == 0);

    /* The rename may have found the file open. */
    int renamed = actor_result(&rival);

    ck_assert(renamed == 0 || renamed == -EBUSY);
    logged_pool_end();
}
END_TEST

static int
unlink_segmented(pp_backend *own, pp_file *file)
{
    (void) file;
    return pp_unlink(own, "whole", PP_SEGMENTED);
}

/* The unlink has decided, and would take the file away under its opener. */
START_TEST(an_open_through_a_link_waits_for_the_unlink_of_the_segment_at_its_end)
{
    logged_pool_start(NULL);
    assert_ok(pp_close(open_logged("whole", PP_SEGMENTED)));
    logged_pool_end(); /* or its entry in the table would keep the two calls apart */
    logged_pool_start(SETTINGS("io_workers=1"));
    if (_i == 1)
        put_on_disk("whole.1", "");
    ck_assert_int_eq(symlink("whole.1", "g"), 0);
    rival_format = 0;

    struct stalled_call stalled = stall_call(unlink_segmented);
    struct actor rival = start_rival(&stalled, create_unlogged);

    ck_assert(!actor_is_done(&rival));
    kill(stalled.wal_writer, SIGCONT);
    assert_ok(actor_result(&stalled.caller));
    assert_ok(actor_result(&rival));
    assert_on_disk("whole", "missing");
    assert_on_disk("whole.1", "");
    logged_pool_end();
}
END_TEST

START_TEST(no_name_stays_listed_for_a_file_that_was_not_made_under_it)
{
    pp_file *refused;

    logged_pool_start(NULL);
    assert_ok(pp_close(open_logged("gone", 0)));
    ck_assert_int_eq(symlink("target", "link"), 0);
    assert_ok(pp_close(open_logged("link", 0)));
    ck_assert(catalog_has(AT_FDCWD, "target") && !catalog_has(AT_FDCWD, "link"));

    assert_fails(pp_open(backend, "refused", PP_CREATE | PP_LOGGED, &refused), EACCES, "refused");
    ck_assert(!catalog_has(AT_FDCWD, "refused"));
    ck_assert_int_eq(symlink("behind", "refused"), 0);
    assert_fails(pp_open(backend, "refused", PP_CREATE | PP_LOGGED, &refused), EACCES, "refused");
    assert_fails(pp_open(backend, "refused", PP_CREATE | PP_LOGGED | PP_SEGMENTED, &refused), EACCES,
                 "refused");
    ck_assert(!catalog_has(AT_FDCWD, "refused") && !catalog_has(AT_FDCWD, "behind"));
    ck_assert(symlink("../outside", "out") == 0 && symlink("/outside", "absolute") == 0);
    assert_fails(pp_open(backend, "out", PP_CREATE | PP_LOGGED, &refused), EXDEV, "leaves");
    assert_fails(pp_open(backend, "absolute", PP_CREATE | PP_LOGGED, &refused), EXDEV, "leaves");

    logged_pool_end();
    ck_assert_int_eq(unlink("gone"), 0);
    put_on_disk("plain", "");
    logged_pool_start(NULL);
    assert_ok(pp_rename(backend, "plain", "gone"));
    ck_assert(!catalog_has(AT_FDCWD, "gone"));
    logged_pool_end();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("log catalog");
    TCase *tcase = test_case(suite, "catalog");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, writers_agree_on_the_flag_and_readers_need_not, 0, 2);
    tcase_add_test(tcase, a_file_stays_logged_across_restarts_and_renames_until_it_is_unlinked);
    tcase_add_loop_test(tcase, a_file_is_logged_from_its_creation_though_its_creator_is_killed, 0, 2);
    tcase_add_loop_test(tcase, a_logged_creation_keeps_off_another_that_a_link_leads_to_its_name, 0, 3);
    tcase_add_test(tcase, a_logged_creation_keeps_a_rename_off_the_links_that_it_goes_through);
    tcase_add_loop_test(tcase, an_open_through_a_link_waits_for_the_unlink_of_the_segment_at_its_end, 0, 2);
    tcase_add_test(tcase, no_name_stays_listed_for_a_file_that_was_not_made_under_it);
    return suite;
}

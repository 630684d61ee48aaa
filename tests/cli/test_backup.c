/* test_backup.c - pinpool backup: one moment of the logged files, whatever happens to them meanwhile. */
#include "tests/support/backups.h"

#include "proc/backend.h"
#include "proc/control.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNFINISHED "../copy/" WAL_UNFINISHED_BACKUP

static bool
exists(const char *path)
{
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct stat
status_of(const char *path)
{
    struct stat status;

    ck_assert_msg(lstat(path, &status) == 0, "%s is missing", path);
    return status;
}

static void
assert_whole(void)
{
    ck_assert(!exists(UNFINISHED));
    assert_contains(pinpool_ok("wal", "-D", "../copy").out, "state: stopped");
}

static int
must_not_run(pp_backend *unused, int index, void *arg)
{
    (void) unused, (void) index, (void) arg;
    return 1;
}

static void
assert_unfinished(void)
{
    ck_assert(exists(UNFINISHED));
    assert_contains(pinpool_exits(1, "start", "-D", "../copy").err, "not finished");
    assert_fails(pp_run("../copy", SETTINGS("private=on"), 1, must_not_run, NULL), EUCLEAN, "not finished");
    assert_contains(pinpool_exits(1, "wal", "--salvage", "-D", "../copy").err, "not finished");
    assert_contains(pinpool_exits(1, "backup", "-D", "../copy", "../second").err, "not finished");
    assert_contains(pinpool_exits(1, "backup", "../copy").err, "not finished");
}

/* ---- With nothing going on ---- */

START_TEST(a_backup_has_every_kind_of_file_and_remembers_which_are_logged)
{
    char target[16] = "";

    source_start(NULL);
    assert_ok(mkdir("sub", 0750) | mkdir("sub/empty", 0711) | symlink("sub/f", "link") |
              mkfifo("fifo", 0600));
    make_logged("sub/f", 0, 5000, 'f');
    make_logged("empty", 0, 0, 0);
    make_logged("long", PP_SEGMENTED, 20000, 's');
    must_write(must_open(backend, ".plain", PP_CREATE), 0, 10, 'p');
    assert_ok(pp_truncate(must_open(backend, "sparse", PP_CREATE), 64 << 20));
    assert_ok(chmod("sub/f", 0640) | link("sub/f", "alias"));
    assert_ok(mkdir("pinpool.fences", 0700) | symlink("../pinpool.fences", "sub/f-journal"));
    if (_i)
        pinpool_ok("stop");

    struct outcome outcome = pinpool_ok("backup", "--json", "../copy");
    const json_t *report = outcome_json(outcome);

    assert_contains(outcome.err, "copied ");
    assert_contains(outcome.err, "fifo is left out");
    ck_assert_int_eq(member_integer(report, "logged_files"), 3);
    ck_assert_int_eq(member_integer(report, "other_files"), 2);
    ck_assert_uint_eq(json_array_size(json_object_get(report, "changed")), 0);
    assert_whole();
    assert_ok(chdir("../copy"));
    assert_on_disk("sub/f", "f5000");
    assert_on_disk("long", "s16384");
    assert_on_disk("long.1", "s3616");
    assert_on_disk(".plain", "p10");
    ck_assert_int_eq(status_of("empty").st_size, 0);
    ck_assert_int_eq(status_of("sparse").st_size, 64 << 20);
    ck_assert_int_le(status_of("sparse").st_blocks, status_of("../data/sparse").st_blocks + 64);
    ck_assert_uint_eq(status_of("sub/f").st_mode, S_IFREG | 0640);
    ck_assert_uint_eq(status_of("sub/empty").st_mode, status_of("../data/sub/empty").st_mode);
    ck_assert_uint_eq(status_of("alias").st_ino, status_of("sub/f").st_ino);
    ck_assert_int_eq(readlink("link", target, sizeof target - 1), 5);
    ck_assert(!exists("pinpool.log") && !exists("pinpool.sock") && !exists("pinpool.running"));
    ck_assert(!exists("pinpool.fences") && !exists("sub/f-journal"));
    ck_assert_uint_eq(json_array_size(outcome_json(pinpool_ok("files", "-D", ".", "--json"))), 3);
}
END_TEST

START_TEST(a_restored_pool_knows_which_marks_it_has)
{
    uint64_t kept, lost;

    source_start(NULL);

    pp_file *file = make_logged("f", 0, 10, 'a');

    assert_ok(pp_mark(backend, &kept));
    ck_assert_int_ge(member_integer(outcome_json(pinpool_ok("backup", "--json", "../copy")), "mark"), kept);
    must_write(file, 0, 10, 'b');
    assert_ok(pp_mark(backend, &lost));
    source_stop();
    assert_contains(pinpool_exits(1, "backup", "../second").err, "need recovery");
    ck_assert(!exists("../second"));
    assert_ok(rename("../data", "../old") | rename("../copy", "../data"));
    source_start(NULL);
    assert_in_pool(must_open(backend, "f", PP_LOGGED), "a10");
    assert_ok(pp_await(backend, kept, 0));
    assert_fails(pp_await(backend, lost, 0), ENOTRECOVERABLE, "lost");
}
END_TEST

START_TEST(the_destination_must_be_new_or_empty_and_outside)
{
    source_start(NULL);
    write_text("plain", "aaa");
    assert_ok(mkdir("../copy", 0700) | symlink("data", "../alias"));
    write_text("../copy/.hidden", "x");
    assert_contains(pinpool_exits(1, "backup", "../copy").err, "is not empty");
    assert_contains(pinpool_exits(1, "backup", "../copy/.hidden").err, "Not a directory");
    assert_contains(pinpool_exits(1, "backup", "../alias/new/deeper").err, "is inside");
    assert_contains(pinpool_exits(1, "backup", "-D", "../absent", "../second").err, "No such file");
    assert_contains(pinpool_exits(2, "backup").err, "DEST is missing");
    ck_assert(!exists("new") && !exists("../second") && !exists(UNFINISHED));

    assert_ok(unlink("../copy/.hidden"));
    assert_contains(pinpool_ok("backup", "../copy").out, "0 logged and 1 other");
    pinpool_ok("backup", "../new/deeper/");
    assert_on_disk("../new/deeper/plain", "a3");
    ck_assert(!exists("../copy/" WAL_DIRECTORY) && !exists("../copy/" WAL_CHECKPOINT_NAME));
}
END_TEST

/* ---- Held up in its first file: it has progress to show, and its stderr is a full pipe ---- */

struct held {
    pid_t pid;
    int pipe;
};

static struct held
hold_backup(void)
{
    static const char filling[4096] = {0};
    struct stat status;
    int ends[2];

    assert_ok(pipe2(ends, O_CLOEXEC));
    for (int room = fcntl(ends[1], F_SETPIPE_SZ, sizeof filling); room > 0; room -= sizeof filling)
        ck_assert_int_eq(write(ends[1], filling, sizeof filling), sizeof filling);

    pid_t pid = fork();

    if (pid == 0) {
        dup2(ends[1], STDERR_FILENO);
        dup2(open("../report", O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
        execl(build_path("pinpool"), "pinpool", "backup", "../copy", NULL);
        _exit(127);
    }
    close(ends[1]);
    while (stat(UNFINISHED "/1", &status) != 0 || status.st_size == 0) {
        ck_assert_int_eq(waitpid(pid, NULL, WNOHANG), 0);
        test_pause();
    }
    return (struct held){pid, ends[0]};
}

/* Returns its stderr, and then its stdout. */
static const char *
release_backup(struct held held, int code)
{
    static char text[1 << 16];
    int fds[] = {held.pipe, open("../report", O_RDONLY | O_CLOEXEC)};
    size_t length = 0;
    int status;

    for (int i = 0; i < 2; i++) {
        while (length < sizeof text - 1 && read(fds[i], text + length, 1) == 1)
            length += text[length] != '\0';
        close(fds[i]);
    }
    ck_assert_int_eq(waitpid(held.pid, &status, 0), held.pid);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == code, "status %#x: %.1000s", status, text);
    return text;
}

/* Whichever file is being copied, and whichever are yet to be, each is changed in its own way. */
START_TEST(what_is_done_during_the_copying_is_in_the_backup)
{
    static const char *const paths[] = {"cut",     "moved",     "victim", "unlinked",
                                        "evicted", "forgotten", "ousted"};
    pp_file *files[7];

    source_start(NULL);
    for (int i = 0; i < 7; i++)
        files[i] = make_logged(paths[i], 0, 9000, paths[i][0]);
    assert_ok(pp_close(make_logged("long", PP_SEGMENTED, 40000, 'l')));
    put_on_disk("joins", "j100");
    put_on_disk("intruder", "i100");
    if (_i) /* so that none is bound when the backup begins */
        for (int i = 0; i < 7; i++)
            assert_ok(pp_evict(files[i]));

    struct held held = hold_backup();

    assert_ok(pp_truncate(files[0], 100));
    must_write(files[0], 5000, 1, 'x');
    assert_ok(pp_close(files[2]) | pp_close(files[3]) | pp_close(files[5]) | pp_close(files[6]));
    assert_ok(pp_rename(backend, "moved", "victim"));
    must_write(files[1], 0, 1, 'x');
    make_logged("moved", 0, 7, 'n');
    assert_ok(pp_unlink(backend, "unlinked", 0) | pp_unlink(backend, "long", PP_SEGMENTED));
    must_write(files[4], 0, 100, 'x');
    assert_ok(pp_evict(files[4]) | pp_close(files[4]));
    put_on_disk("evicted", "o50");
    must_write(must_open(backend, "evicted", PP_LOGGED), 0, 1, 'y');
    assert_ok(pp_rename(backend, "forgotten", "plain"));
    assert_ok(pp_close(must_open(backend, "plain", 0)));
    assert_ok(pp_rename(backend, "intruder", "ousted"));
    make_logged("joins", 0, 1, 'x');
    assert_ok(mkdir("late", 0777));
    make_logged("late/new", PP_SEGMENTED, 17000, 'n');
    assert_ok(pp_checkpoint(backend));

    const char *said = release_backup(held, 0);

    assert_contains(said, "not logged: intruder\n");
    assert_contains(said, "not logged: ousted\n");
    assert_contains(said, "not logged: plain\n");
    assert_contains(said, "6 logged and 2 other");
    assert_whole();
    assert_ok(chdir("../copy"));
    assert_on_disk("cut", "c100 _4900 x1");
    assert_on_disk("victim", "x1 m8999");
    assert_on_disk("moved", "n7");
    assert_on_disk("evicted", "y1 o49");
    assert_on_disk("plain", "f9000");
    assert_on_disk("ousted", "i100");
    assert_on_disk("joins", "x1 j99");
    assert_on_disk("late/new.1", "n616");
    ck_assert(!exists("unlinked") && !exists("long") && !exists("long.1") && !exists("forgotten"));
}
END_TEST

START_TEST(the_file_in_hand_is_copied_again_if_it_changes_outside_the_log)
{
    source_start(NULL);

    pp_file *file = make_logged("f", 0, 9000, 'a');

    if (_i == 0)
        assert_ok(pp_evict(file));

    struct held held = hold_backup();

    if (_i > 0) {
        must_write(file, 0, 10, 'b');
        assert_ok(pp_evict(file));
    }
    assert_ok(pp_close(file));
    put_on_disk("f", "o50");
    if (_i == 2)
        make_logged("f", 0, 1, 'c');
    assert_ok(pp_await(backend, PP_LATEST, 0));
    release_backup(held, 0);
    assert_on_disk("../copy/f", _i == 2 ? "c1 o49" : "o50");
}
END_TEST

START_TEST(only_the_other_files_that_changed_are_named)
{
    source_start(NULL);
    make_logged("f", 0, 10, 'a');

    pp_file *busy = must_make(backend, "busy", "b100");

    must_write(must_make(backend, "calm", "c100"), 0, 1, 'x');

    struct held held = hold_backup();

    must_write(busy, 0, 1, 'x'); /* and it stays in the pool */

    const char *said = release_backup(held, 0);

    assert_contains(said, "not logged: busy\n");
    ck_assert_ptr_null(strstr(said, "calm"));
    assert_on_disk("../copy/calm", "x1 c99");
}
END_TEST

START_TEST(the_log_is_kept_for_a_backup_but_only_within_its_bound)
{
    source_start("max_wal_size=4MB");

    pp_file *file = make_logged("f", 0, 10, 'a');
    struct held held = hold_backup();

    for (int i = 0; i < (_i ? 100 : 24); i++) {
        must_write(file, 0, 64 << 10, i % 2 ? 'b' : 'c'); /* only bytes that change are logged */
        assert_ok(i % 8 == 7 ? pp_checkpoint(backend) : 0);
    }
    ck_assert_uint_le(log_bytes(), 4 << 20);
    assert_contains(release_backup(held, _i), _i ? "raise max_wal_size" : "1 logged");
    if (_i)
        assert_unfinished();
    else
        assert_on_disk("../copy/f", "b65536");
}
END_TEST

static bool
log_is_held(void)
{
    for (uint32_t slot = 0; slot < backend->pool.member.slot_count; slot++)
        if (word_load(&backend->pool.wal.slots[slot].reads_from))
            return true;
    return false;
}

START_TEST(a_killed_backup_holds_nothing_and_cannot_pass_for_a_whole_one)
{
    source_start(NULL);
    make_logged("f", 0, 10, 'a');

    struct held held = hold_backup();

    ck_assert(log_is_held());
    child_kill(held.pid);
    while (log_is_held())
        test_pause();
    assert_unfinished();
    ck_assert(!exists("../copy/f"));
}
END_TEST

START_TEST(a_backup_fails_if_its_pool_stops)
{
    source_start(NULL);
    make_logged("f", 0, 10, 'a');

    struct held held = hold_backup();

    assert_ok(control_stop(".", _i));
    assert_contains(release_backup(held, 1), "not finished");
    ck_assert(exists(UNFINISHED));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("backup");
    TCase *quiet = test_case(suite, "quiet");
    TCase *held = test_case(suite, "held");

    tcase_add_checked_fixture(quiet, NULL, source_stop);
    tcase_add_checked_fixture(held, NULL, source_stop);
    tcase_add_loop_test(quiet, a_backup_has_every_kind_of_file_and_remembers_which_are_logged, 0, 2);
    tcase_add_test(quiet, a_restored_pool_knows_which_marks_it_has);
    tcase_add_test(quiet, the_destination_must_be_new_or_empty_and_outside);
    tcase_add_loop_test(held, what_is_done_during_the_copying_is_in_the_backup, 0, 2);
    tcase_add_loop_test(held, the_file_in_hand_is_copied_again_if_it_changes_outside_the_log, 0, 3);
    tcase_add_test(held, only_the_other_files_that_changed_are_named);
    tcase_add_loop_test(held, the_log_is_kept_for_a_backup_but_only_within_its_bound, 0, 2);
    tcase_add_test(held, a_killed_backup_holds_nothing_and_cannot_pass_for_a_whole_one);
    tcase_add_loop_test(held, a_backup_fails_if_its_pool_stops, 0, 2);
    return suite;
}

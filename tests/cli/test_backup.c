/* test_backup.c - pinpool backup: one moment of the logged files, whatever happens to them meanwhile. */
#include "tests/support/command.h"
#include "tests/support/writing.h"

#include "proc/backend.h"
#include "proc/control.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNFINISHED "../copy/" WAL_UNFINISHED_BACKUP

static pp_backend *backend;

/* The pool is in "data", which is the working directory, so that backups can lie beside it. */
static void
start(const char *setting)
{
    char dir[PATH_MAX];

    (void) snprintf(dir, sizeof dir, "%s/data", test_dir());
    setenv("PINPOOL_DIR", dir, 1);
    pinpool_ok("start", "-c", "page_size=4kB", "-c", "shared_buffers=256", "-c", "segment_size=16kB", "-c",
               "max_backends=8", "-c", "huge_pages=off", "-c", "io_workers=2", "-c",
               setting ? setting : "io_method=worker");
    assert_ok(chdir(dir));
    assert_ok(pp_attach(NULL, &backend));
}

static void
stop(void)
{
    if (backend && pinpool("status").code == 0)
        pinpool_ok("stop", "-m", "immediate");
    pp_detach(backend);
    backend = NULL;
}

static pp_file *
make_logged(const char *path, unsigned flags, size_t length, char letter)
{
    pp_file *file = must_open(backend, path, PP_CREATE | PP_LOGGED | flags);

    if (length > 0)
        must_write(file, 0, length, letter);
    return file;
}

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

    start(NULL);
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

    start(NULL);

    pp_file *file = make_logged("f", 0, 10, 'a');

    assert_ok(pp_mark(backend, &kept));
    ck_assert_int_ge(member_integer(outcome_json(pinpool_ok("backup", "--json", "../copy")), "mark"), kept);
    must_write(file, 0, 10, 'b');
    assert_ok(pp_mark(backend, &lost));
    stop();
    assert_contains(pinpool_exits(1, "backup", "../second").err, "need recovery");
    ck_assert(!exists("../second"));
    assert_ok(rename("../data", "../old") | rename("../copy", "../data"));
    start(NULL);
    assert_in_pool(must_open(backend, "f", PP_LOGGED), "a10");
    assert_ok(pp_await(backend, kept, 0));
    assert_fails(pp_await(backend, lost, 0), ENOTRECOVERABLE, "lost");
}
END_TEST

START_TEST(the_destination_must_be_new_or_empty_and_outside)
{
    start(NULL);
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

    start(NULL);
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
    start(NULL);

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
    start(NULL);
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

static uint64_t
log_bytes(void)
{
    struct log_files list;
    uint64_t bytes = 0;

    assert_ok(log_files_list(AT_FDCWD, &list));
    for (size_t i = 0; i < list.count; i++)
        bytes += WAL_BLOCK_BYTES + list.files[i].bytes;
    free(list.files);
    return bytes;
}

START_TEST(the_log_is_kept_for_a_backup_but_only_within_its_bound)
{
    start("max_wal_size=4MB");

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
    start(NULL);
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
    start(NULL);
    make_logged("f", 0, 10, 'a');

    struct held held = hold_backup();

    assert_ok(control_stop(".", _i));
    assert_contains(release_backup(held, 1), "not finished");
    ck_assert(exists(UNFINISHED));
}
END_TEST

/* ---- Under load ---- */

enum {
    ACCOUNTS = 24, /* in each of two files, one to a page */
    STEPS = 10,
    CHILDREN = 3
};

struct payment {
    uint32_t from, to;
};

static struct board {
    AO_t stop;
    AO_t done[CHILDREN];
} * board;

static int
add_to(pp_file *file, pp_block block, int64_t amount)
{
    pp_page page;
    int64_t balance;
    void *bytes;
    int status = pp_pin(file, block, PP_EXCLUSIVE, &page);

    if (status < 0)
        return status;
    memcpy(&balance, page.data, sizeof balance);
    balance += amount;
    if ((status = pp_edit(&page, 0, sizeof balance, &bytes)) == 0)
        memcpy(bytes, &balance, sizeof balance);
    pp_release(&page);
    return status;
}

static int
make_transfers(void *done)
{
    uint64_t random = test_seed(1) + (uint64_t) ((AO_t *) done - board->done);

    assert_ok(pp_attach(NULL, &backend));

    pp_file *plain = must_open(backend, "debtors", PP_LOGGED);
    pp_file *sealed = must_open(backend, "creditors", PP_LOGGED | PP_SEGMENTED | PP_CHECKSUM);
    pp_file *journal = must_open(backend, "journal", PP_LOGGED);

    for (; !word_load(&board->stop); word_add(done, 1)) {
        struct payment transfer = {test_random(&random) % ACCOUNTS, test_random(&random) % ACCOUNTS};

        assert_ok(pp_begin(backend, 0));
        assert_ok(add_to(plain, transfer.from, -1));
        assert_ok(add_to(sealed, transfer.to, 1));
        assert_ok(pp_append(journal, &transfer, sizeof transfer, NULL));
        assert_ok(pp_commit(backend));
        if (test_random(&random) % 16 == 0)
            assert_ok(pp_flush(transfer.to % 2 ? plain : sealed));
    }
    return pp_detach(backend);
}

/* The balances must be exactly what the journal makes them. Returns its length. */
static uint64_t
check_transfers(void)
{
    int64_t expected[2][ACCOUNTS] = {0};
    FILE *journal = fopen("journal", "re");
    struct payment transfer;
    uint64_t count = 0;

    for (; fread(&transfer, sizeof transfer, 1, journal) == 1; count++) {
        expected[0][transfer.from % ACCOUNTS]--;
        expected[1][transfer.to % ACCOUNTS]++;
    }
    (void) fclose(journal);
    for (int i = 0; i < 2 * ACCOUNTS; i++) {
        char path[PATH_BYTES] = "debtors";
        int account = i / 2;
        int fd = open(i % 2 ? path_of_segment(path, "creditors", (uint64_t) account / 4) : path, O_RDONLY);
        int64_t balance;

        ck_assert_int_eq(pread(fd, &balance, 8, (off_t) (i % 2 ? account % 4 : account) * PAGE), 8);
        ck_assert_int_eq(balance, expected[i % 2][account]);
        close(fd);
    }
    return count;
}

static char
letter_of(uint64_t step)
{
    return (char) ('a' + step / STEPS % 26);
}

static void
take_step(uint64_t step, pp_file **file)
{
    switch (step % STEPS) {
    case 0:
    case 5:
        *file = make_logged(step % STEPS ? "long" : "new", step % STEPS ? PP_SEGMENTED : 0, 0, 0);
        break;
    case 1:
    case 6:
        must_write(*file, 0, 20000, letter_of(step));
        break;
    case 2:
        assert_ok(pp_truncate(*file, 5000));
        break;
    case 3:
        assert_ok(step / STEPS % 2 ? pp_evict(*file) : 0);
        assert_ok(pp_close(*file));
        break;
    case 4:
        assert_ok(pp_rename(backend, "new", "current"));
        break;
    case 7:
        assert_ok(pp_close(*file));
        assert_ok(pp_unlink(backend, "long", PP_SEGMENTED));
        break;
    case 8:
        assert_ok(pp_rename(backend, "current", "sub/away"));
        break;
    default:
        assert_ok(pp_rename(backend, "sub/away", "current"));
    }
}

/* Each step's number is committed before the step is taken. */
static int
change_names(void *done)
{
    assert_ok(pp_attach(NULL, &backend));

    pp_file *counter = must_open(backend, "step", PP_LOGGED);
    pp_file *file = NULL;

    for (uint64_t step = 0; !word_load(&board->stop); step++, word_add(done, 1)) {
        ck_assert_int_eq(pp_pwrite(counter, &step, sizeof step, 0), sizeof step);
        take_step(step, &file);
    }
    return pp_detach(backend);
}

/* Do the files look as they should after that step? */
static bool
is_after(uint64_t step)
{
    static const char *const paths[] = {"new", "current", "sub/away", "long", "long.1"};
    enum {
        NONE = -1
    };
    static const int sizes[STEPS][5] = {{0, 5000, NONE, NONE, NONE},     {20000, 5000, NONE, NONE, NONE},
                                        {5000, 5000, NONE, NONE, NONE},  {5000, 5000, NONE, NONE, NONE},
                                        {NONE, 5000, NONE, NONE, NONE},  {NONE, 5000, NONE, 0, NONE},
                                        {NONE, 5000, NONE, 16384, 3616}, {NONE, 5000, NONE, NONE, NONE},
                                        {NONE, NONE, 5000, NONE, NONE},  {NONE, 5000, NONE, NONE, NONE}};

    for (int i = 0; i < 5; i++) {
        int size = sizes[step % STEPS][i];
        char runs[32] = "";

        if (size > 0)
            (void) snprintf(runs, sizeof runs, "%c%d", letter_of(i == 1 ? step - 4 : step), size);
        if (strcmp(runs_on_disk(paths[i]), size == NONE ? "missing" : runs) != 0)
            return false;
    }
    return true;
}

static void
check_names(void)
{
    int fd = open("step", O_RDONLY);
    uint64_t step;

    ck_assert_int_eq(read(fd, &step, sizeof step), sizeof step);
    close(fd);
    ck_assert_msg(is_after(step) || is_after(step - 1), "not as at step %d:\n%s", (int) step,
                  program_exits(0, "ls", "-lR"));
}

START_TEST(each_backup_under_transfers_and_name_changes_is_one_moment)
{
    const char *rounds = getenv("PINPOOL_TEST_BACKUPS");
    pid_t children[CHILDREN];
    struct io_mode mode;

    if (!io_mode_get(2 + _i, &mode))
        return;
    board = shared_alloc(sizeof *board);
    start(mode.direct);
    assert_ok(mkdir("sub", 0777));
    assert_ok(pp_extend(make_logged("debtors", 0, 0, 0), ACCOUNTS, NULL));
    assert_ok(pp_extend(make_logged("creditors", PP_SEGMENTED | PP_CHECKSUM, 0, 0), ACCOUNTS, NULL));
    make_logged("journal", 0, 0, 0);
    make_logged("step", 0, 0, 0);
    for (int i = 0; i < CHILDREN; i++)
        children[i] = child_start(i ? make_transfers : change_names, &board->done[i]);
    while (word_load(&board->done[0]) < STEPS)
        test_pause();
    for (long round = rounds ? strtol(rounds, NULL, 10) : 3; round > 0; round--) {
        uint64_t acknowledged = word_load(&board->done[1]) + word_load(&board->done[2]);

        pinpool_ok("backup", "../copy");
        assert_ok(chdir("../copy"));
        ck_assert_uint_ge(check_transfers(), acknowledged);
        check_names();
        pinpool_ok("scan", "--checksum", "--segmented", "-c", "page_size=4kB", "-c", "segment_size=16kB",
                   "-c", "shared_buffers=64", "creditors");
        assert_ok(chdir("../data"));
        program_exits(0, "rm", "-r", "../copy");
    }
    word_store(&board->stop, true);
    for (int i = 0; i < CHILDREN; i++)
        child_join(children[i]);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("backup");
    TCase *quiet = test_case(suite, "quiet");
    TCase *held = test_case(suite, "held");
    TCase *load = test_case(suite, "load");

    tcase_add_checked_fixture(quiet, NULL, stop);
    tcase_add_checked_fixture(held, NULL, stop);
    tcase_add_checked_fixture(load, NULL, stop);
    tcase_add_loop_test(quiet, a_backup_has_every_kind_of_file_and_remembers_which_are_logged, 0, 2);
    tcase_add_test(quiet, a_restored_pool_knows_which_marks_it_has);
    tcase_add_test(quiet, the_destination_must_be_new_or_empty_and_outside);
    tcase_add_loop_test(held, what_is_done_during_the_copying_is_in_the_backup, 0, 2);
    tcase_add_loop_test(held, the_file_in_hand_is_copied_again_if_it_changes_outside_the_log, 0, 3);
    tcase_add_test(held, only_the_other_files_that_changed_are_named);
    tcase_add_loop_test(held, the_log_is_kept_for_a_backup_but_only_within_its_bound, 0, 2);
    tcase_add_test(held, a_killed_backup_holds_nothing_and_cannot_pass_for_a_whole_one);
    tcase_add_loop_test(held, a_backup_fails_if_its_pool_stops, 0, 2);
    tcase_add_loop_test(load, each_backup_under_transfers_and_name_changes_is_one_moment, 0, 2);
    return suite;
}

/* test_wal_damage.c - each kind of damage to a crashed directory: what start says, and that its advice works.
 */
#include "tests/support/command.h"
#include "tests/support/writing.h"

#include "wal/log_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMALL                                                                                                \
    "-c", "page_size=4kB", "-c", "shared_buffers=256", "-c", "segment_size=16kB", "-c", "max_backends=4",    \
        "-c", "max_wal_size=4MB", "-c", "huge_pages=off", "-c", "io_workers=1"

enum {
    COMMITS = 10,
    COMMIT_BYTES = 64 << 10 /* so that they take three log files */
};

static pp_backend *backend;
static uint64_t marks[COMMITS];

static void
start(void)
{
    pinpool_ok("start", SMALL);
    assert_ok(pp_attach(NULL, &backend));
}

static void
stop(const char *mode)
{
    pinpool_ok("stop", "-m", mode);
    pp_detach(backend);
    backend = NULL;
}

static void
tear_down(void)
{
    if (backend)
        stop("immediate");
}

/* Beside the working directory, and from now on the pool's. */
static void
move_to(const char *name)
{
    char *dir;

    ck_assert_int_gt(asprintf(&dir, "%s/%s", test_dir(), name), 0);
    (void) mkdir(dir, 0700);
    assert_ok(chdir(dir) | setenv("PINPOOL_DIR", dir, 1));
    free(dir);
}

/* Each commit gives all of "letters" the next letter, and adds a byte to "sub/tally". All are acknowledged.
 */
static void
crash_in(const char *name)
{
    move_to(name);
    assert_ok(mkdir("sub", 0700));
    put_on_disk("sub/tally", "t16384");
    put_on_disk("sub/tally.1", "t100");
    start();

    pp_file *letters = must_open(backend, "letters", PP_CREATE | PP_LOGGED);
    pp_file *tally = must_open(backend, "sub/tally", PP_LOGGED | PP_SEGMENTED);

    for (int i = 0; i < COMMITS; i++) {
        assert_ok(pp_begin(backend, 0));
        must_write(letters, 0, COMMIT_BYTES, (char) ('a' + i));
        assert_ok(pp_append(tally, "x", 1, NULL));
        assert_ok(pp_commit(backend) | pp_mark(backend, &marks[i]));
        assert_ok(pp_await(backend, marks[i], 0));
    }
    stop("immediate");
    program_exits(0, "cp", "-a", ".", "../saved");
}

static void
assert_letters_after(int commits)
{
    char runs[32];

    (void) snprintf(runs, sizeof runs, "%c%d", 'a' + commits - 1, COMMIT_BYTES);
    assert_on_disk("letters", runs);
}

/* The pool has that many commits, knows that it lost the rest, and logs again. */
static void
assert_starts_with(int commits)
{
    char runs[32];

    start();
    assert_letters_after(commits);
    (void) snprintf(runs, sizeof runs, "t100 x%d", commits);
    assert_on_disk("sub/tally.1", runs);
    assert_ok(pp_await(backend, marks[commits - 1], 0));
    if (commits < COMMITS)
        assert_fails(pp_await(backend, marks[COMMITS - 1], 0), ENOTRECOVERABLE, "lost");
    must_write(must_open(backend, "letters", PP_LOGGED), 0, 1, '!');
    assert_ok(pp_await(backend, PP_LATEST, 0));
}

static const char *
fingerprint(void)
{
    return program_exits(
        0, "sh", "-c", "find . -type f ! -name pinpool.log ! -name pinpool.running -exec cksum {} + | sort");
}

static void
assert_refused(const char *cause, const char *way_on)
{
    const char *before = fingerprint();
    const char *said = pinpool_exits(1, "start", SMALL).err;

    assert_contains(said, cause);
    assert_contains(said, way_on);
    ck_assert_str_eq(fingerprint(), before);
}

static void
salvage(const char *gives_up)
{
    assert_contains(pinpool_ok("wal", "--salvage").err, gives_up);
}

static void
assert_log_ends(int code, const char *reason)
{
    const json_t *listing = outcome_json(pinpool_exits(code, "wal", "--json", "--frames"));

    ck_assert_str_eq(member_string(json_object_get(listing, "end"), "reason"), reason);
}

static void
put_log_back(void)
{
    program_exits(0, "rm", "-rf", WAL_DIRECTORY);
    program_exits(0, "cp", "-a", ("../saved/" WAL_DIRECTORY), ".");
}

/* ---- The log ---- */

static const json_t *
frame_of(int commit)
{
    char epoch[24];

    (void) snprintf(epoch, sizeof epoch, "%lu", marks[commit]);
    return json_array_get(
        json_object_get(outcome_json(pinpool_ok("wal", "--json", "--frames", "--from", epoch)), "frames"), 0);
}

static struct log_file
file_holding(uint64_t position)
{
    struct log_files list;
    size_t i = 0;

    assert_ok(log_files_list(AT_FDCWD, &list));
    while (log_file_end(&list.files[i]) <= position)
        ck_assert_uint_lt(++i, list.count);

    struct log_file file = list.files[i];

    free(list.files);
    return file;
}

static void
flip_bit(const char *path, uint64_t offset)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    char byte;

    ck_assert_int_eq(pread(fd, &byte, 1, (off_t) offset), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, (off_t) offset), 1);
    close(fd);
}

static void
damage_frame(const json_t *frame, uint64_t offset)
{
    char name[LOG_FILE_NAME_BYTES];
    uint64_t position = (uint64_t) member_integer(frame, "position") + offset;
    struct log_file file = file_holding(position);

    flip_bit(log_file_name(name, file.position), WAL_BLOCK_BYTES + position - file.position);
}

/* How many commits lie wholly before that position? */
static int
commits_before(uint64_t position)
{
    const json_t *frames = json_object_get(outcome_json(pinpool_ok("wal", "--json", "--frames")), "frames");
    int count = 0;

    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);

        count += (uint64_t) member_integer(frame, "epoch") >= marks[0] &&
                 (uint64_t) (member_integer(frame, "position") + member_integer(frame, "bytes")) <= position;
    }
    return count;
}

START_TEST(a_torn_last_frame_ends_the_log_and_recovery_says_so)
{
    crash_in("data");
    assert_log_ends(0, "complete");
    damage_frame(frame_of(COMMITS - 1), _i ? COMMIT_BYTES : 0);
    assert_log_ends(0, "torn");
    assert_starts_with(COMMITS - 1);
    assert_contains(program_exits(0, "cat", "pinpool.log"), "is torn");
}
END_TEST

/* Each of these tests takes both ways on: it puts back what was lost if _i is even, and salvages if not. */

START_TEST(damage_before_an_acknowledged_frame_stops_the_start)
{
    int damaged = _i / 2 ? COMMITS - 2 : 2;

    crash_in("data");
    damage_frame(frame_of(damaged), _i / 2 ? offsetof(struct wal_piece, epoch) : 5000);
    assert_refused("the log is damaged at position", "Put the whole of pinpool.wal back");
    assert_log_ends(1, "damaged");
    if (_i % 2)
        salvage("the log is damaged");
    else
        put_log_back();
    assert_starts_with(_i % 2 ? damaged : COMMITS);
}
END_TEST

START_TEST(a_log_file_that_is_missing_or_spoilt_stops_the_start)
{
    static const char *const causes[] = {"is missing", "is missing", "cut short", "the header of"};
    char name[LOG_FILE_NAME_BYTES];
    int kind = _i / 2;

    crash_in("data");

    /* The first kind takes the last file that has frames, which leaves no later frame to tell of it. */
    struct log_file file =
        file_holding((uint64_t) member_integer(frame_of(kind ? 5 : COMMITS - 1), "position"));
    int sound = commits_before(file.position);

    log_file_name(name, file.position);
    if (kind == 3)
        flip_bit(name, offsetof(struct wal_file_header, run));
    else
        assert_ok(kind == 2 ? truncate(name, 2 * WAL_BLOCK_BYTES) : unlink(name));
    assert_refused(causes[kind], "pinpool wal --salvage -D ");
    assert_log_ends(1, kind < 2 ? "missing" : "damaged");
    if (_i % 2)
        salvage(causes[kind]);
    else
        put_log_back();
    assert_starts_with(_i % 2 ? sound : COMMITS);
}
END_TEST

/* As when the disk that it is linked to is not mounted. */
START_TEST(a_log_that_is_gone_altogether_stops_the_start)
{
    crash_in("data");
    assert_ok(rename(WAL_DIRECTORY, "../unmounted") | symlink("../disk", WAL_DIRECTORY));
    assert_refused("No such file", "Put the whole of pinpool.wal back");
    if (_i == 0) {
        assert_ok(rename("../unmounted", "../disk"));
        assert_starts_with(COMMITS);
        return;
    }
    salvage("No such file");
    start();
    assert_fails(pp_await(backend, marks[0], 0), ENOTRECOVERABLE, "lost");
}
END_TEST

START_TEST(another_directorys_log_is_neither_replayed_nor_removed)
{
    crash_in("other");
    program_exits(0, "rm", "-r", "../saved");
    crash_in("data");
    if (_i == 2) {
        start();
        stop("fast");
    }
    program_exits(0, "rm", "-r", WAL_DIRECTORY);
    assert_ok(symlink("../other/" WAL_DIRECTORY, WAL_DIRECTORY));
    assert_refused("another directory's log",
                   _i == 2 ? "Move that pinpool.wal away" : "own pinpool.wal back");
    assert_contains(pinpool_exits(1, "wal", "--salvage").err,
                    _i == 2 ? "Move that" : "move that one away and");
    if (_i < 2)
        assert_log_ends(1, "foreign");
    assert_ok(rename(WAL_DIRECTORY, "../away"));
    if (_i == 1) {
        salvage("No such file");
        start();
    } else {
        if (_i == 0)
            put_log_back();
        assert_starts_with(COMMITS);
    }
    stop("fast");
    move_to("other");
    start();
    assert_letters_after(COMMITS);
}
END_TEST

static int
do_nothing(pp_backend *unused, int index, void *arg)
{
    (void) unused, (void) index, (void) arg;
    return 0;
}

START_TEST(a_checkpoint_file_that_is_missing_or_damaged_stops_the_start)
{
    const char *cause = _i / 2 ? "pinpool.checkpoint is missing" : "pinpool.checkpoint is damaged";

    crash_in("data");
    if (_i / 2)
        assert_ok(unlink(WAL_CHECKPOINT_NAME));
    else
        flip_bit(WAL_CHECKPOINT_NAME, offsetof(struct wal_checkpoint, needs_replay));
    assert_refused(cause, "Put a sound copy of it back");
    assert_contains(pinpool_exits(1, "wal").err, cause);
    assert_contains(pinpool_exits(1, "backup", "../copy").err, "need recovery");
    assert_fails(pp_run(".", SETTINGS("private=on"), 1, do_nothing, NULL), EUCLEAN, "need recovery");
    if (_i % 2 == 0) {
        program_exits(0, "cp", "../saved/" WAL_CHECKPOINT_NAME, ".");
        assert_starts_with(COMMITS);
        return;
    }
    salvage(cause);
    start();
    assert_fails(pp_await(backend, marks[0], 0), ENOTRECOVERABLE, "lost");
}
END_TEST

/* The intent is the last that can be read. Its outcome, and a new file of that name, are in the lost part. */
START_TEST(salvage_does_not_repeat_an_operation_whose_outcome_is_lost)
{
    move_to("data");
    start();

    pp_file *file = must_open(backend, "f", PP_CREATE | PP_LOGGED);

    must_write(file, 0, 10, 'o');
    assert_ok(pp_close(file));
    assert_ok(_i ? pp_rename(backend, "f", "g") : pp_unlink(backend, "f", 0));
    assert_ok(pp_mark(backend, &marks[0]));
    file = must_open(backend, "f", PP_CREATE | PP_LOGGED);
    must_write(file, 0, 20, 'n');
    assert_ok(pp_sync(file));
    stop("immediate");
    damage_frame(frame_of(0), 0);
    salvage("does not finish");
    assert_on_disk("f", "n20");
    assert_on_disk("g", _i ? "o10" : "missing");
}
END_TEST

/* ---- The files ---- */

START_TEST(a_logged_file_that_is_missing_or_replaced_stops_the_start)
{
    static const struct {
        const char *moved, *then, *cause;
    } cases[] = {
        {"sub/tally", "true", "sub/tally is missing"},
        {"sub", "true", "sub/tally is missing"},
        {"sub", "echo > sub", "sub/tally is missing"},
        {"sub/tally", "cp ../moved sub/tally", "sub/tally has been replaced"},
        {"sub/tally", "mkdir sub/tally", "sub/tally has been replaced"},
        {"sub/tally.1", "true", "sub/tally has 16384 bytes, and had 16484"},
    };
    const char *moved = cases[_i / 2].moved;

    crash_in("data");
    assert_ok(rename(moved, "../moved"));
    program_exits(0, "sh", "-c", cases[_i / 2].then);
    assert_refused(cases[_i / 2].cause, "Put it back");
    if (_i % 2) {
        salvage(cases[_i / 2].cause);
        start();
        assert_letters_after(COMMITS);
        return;
    }
    program_exits(0, "rm", "-rf", moved);
    assert_ok(rename("../moved", moved));
    assert_starts_with(COMMITS);
}
END_TEST

START_TEST(a_copy_of_a_lost_file_will_do_in_a_copy_of_the_directory)
{
    crash_in("data");
    assert_ok(rename("../saved/letters", "letters"));
    assert_refused("letters has been replaced", "start in a copy of the whole directory");
    program_exits(0, "cp", "-a", ".", "../copy");
    move_to("copy");
    assert_starts_with(COMMITS);
}
END_TEST

START_TEST(salvage_loses_nothing_of_a_sound_log_and_keeps_off_a_running_pool)
{
    crash_in("data");
    pinpool_ok("wal", "--salvage");
    assert_starts_with(COMMITS);
    assert_contains(pinpool_exits(1, "wal", "--salvage").err, "already");
    assert_log_ends(0, "running");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("wal_damage");
    TCase *log = test_case(suite, "log");
    TCase *files = test_case(suite, "files");

    tcase_add_checked_fixture(log, NULL, tear_down);
    tcase_add_checked_fixture(files, NULL, tear_down);
    tcase_add_loop_test(log, a_torn_last_frame_ends_the_log_and_recovery_says_so, 0, 2);
    tcase_add_loop_test(log, damage_before_an_acknowledged_frame_stops_the_start, 0, 4);
    tcase_add_loop_test(log, a_log_file_that_is_missing_or_spoilt_stops_the_start, 0, 8);
    tcase_add_loop_test(log, a_log_that_is_gone_altogether_stops_the_start, 0, 2);
    tcase_add_loop_test(log, another_directorys_log_is_neither_replayed_nor_removed, 0, 3);
    tcase_add_loop_test(log, a_checkpoint_file_that_is_missing_or_damaged_stops_the_start, 0, 4);
    tcase_add_loop_test(log, salvage_does_not_repeat_an_operation_whose_outcome_is_lost, 0, 2);
    tcase_add_loop_test(files, a_logged_file_that_is_missing_or_replaced_stops_the_start, 0, 12);
    tcase_add_test(files, a_copy_of_a_lost_file_will_do_in_a_copy_of_the_directory);
    tcase_add_test(files, salvage_loses_nothing_of_a_sound_log_and_keeps_off_a_running_pool);
    return suite;
}

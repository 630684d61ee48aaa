/* test_on_demand.c - pp_attach_or_start, idle_timeout, and the figures that tell one start from another. */
#include "tests/support/deaths.h"
#include "tests/support/program.h"

#include "proc/control.h"
#include "proc/inspect.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TINY(...)                                                                                            \
    SETTINGS("shared_buffers=16", "max_backends=16", "io_workers=1", "huge_pages=off", __VA_ARGS__)

enum {
    PROCESSES = 3,
    THREADS = 3,
    HEAD_START_MS = 100
};

static uint64_t
figure(pp_backend *backend, const char *name)
{
    uint64_t value;

    assert_ok(pp_stat(backend, name, &value));
    return value;
}

static struct pool_info
look_at(const char *dir)
{
    struct inspector *inspector;
    struct pool_info info;

    assert_ok(inspect_open(dir, &inspector));
    inspect_pool(inspector, &info);
    inspect_close(inspector);
    return info;
}

static void
await_stop(void)
{
    while (access("pinpool.sock", F_OK) == 0)
        test_pause();
}

START_TEST(it_makes_the_directory_and_leaves_the_pool_nothing_of_the_caller)
{
    pp_backend *backend;
    sigset_t blocked;
    char path[64];
    int ends[2];

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGQUIT);
    ck_assert(pipe(ends) == 0 && sigprocmask(SIG_BLOCK, &blocked, NULL) == 0 &&
              signal(SIGTRAP, SIG_IGN) != SIG_ERR);
    assert_ok(pp_attach_or_start("new/dir", TINY("max_files=7"), &backend));
    ck_assert(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    ck_assert(close(ends[1]) == 0 && read(ends[0], path, 1) == 0);

    struct pool_info pool = look_at("new/dir");

    ck_assert(getpgid(pool.launcher_pid) != getpgrp() && getsid(pool.launcher_pid) != getsid(0));
    (void) snprintf(path, sizeof path, "/proc/%d/status", pool.launcher_pid);

    const char *status = program_exits(0, "cat", path);

    ck_assert(!(strtoull(strstr(status, "SigBlk:") + 7, NULL, 16) >> (SIGQUIT - 1) & 1));
    ck_assert(!(strtoull(strstr(status, "SigIgn:") + 7, NULL, 16) >> (SIGTRAP - 1) & 1));
    ck_assert_uint_eq(pool.settings.max_files, 7);
    ck_assert_uint_eq(pool.settings.idle_timeout, 10000);
    ck_assert_uint_eq(figure(backend, "buffers"), 16);
    assert_ok(pp_detach(backend));
    assert_ok(pp_attach_or_start("new/dir", SETTINGS("ignored=now"), &backend));
    assert_ok(pp_detach(backend));
    assert_ok(control_stop("new/dir", false));
}
END_TEST

START_TEST(a_failed_start_returns_its_cause)
{
    pp_backend *backend;

    assert_fails(pp_attach_or_start("new", SETTINGS("io_workers=99"), &backend), EINVAL, "from 1 to 32");
    ck_assert(!backend && access("new", F_OK) != 0);
    assert_fails(pp_attach_or_start(NULL, SETTINGS("shared_buffers=7TB"), &backend), ENOMEM,
                 "shared_buffers");
    setenv("PINPOOL_PROGRAM", "./absent", 1);
    assert_fails(pp_attach_or_start(NULL, NULL, &backend), ENOENT, "cannot run ./absent");
    setenv("PINPOOL_PROGRAM", "/bin/sh", 1);
    assert_fails(pp_attach_or_start("absent", NULL, &backend), ENOEXEC, "started no pool");
}
END_TEST

static void *
attach_and_note(void *incarnation)
{
    pp_backend *backend;

    assert_ok(pp_attach_or_start(NULL, TINY("idle_timeout=0"), &backend));
    *(uint64_t *) incarnation = figure(backend, "incarnation");
    assert_ok(pp_detach(backend));
    return NULL;
}

static int
race_with_threads(void *incarnations)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        assert_ok(pthread_create(&threads[i], NULL, attach_and_note, (uint64_t *) incarnations + i));
    for (int i = 0; i < THREADS; i++)
        assert_ok(pthread_join(threads[i], NULL));
    return 0;
}

START_TEST(racing_threads_of_several_processes_get_one_pool)
{
    uint64_t(*incarnations)[THREADS] = shared_alloc(PROCESSES * sizeof *incarnations);
    pid_t children[PROCESSES];

    setenv("PINPOOL_DIR", "new", 1);
    for (int i = 0; i < PROCESSES; i++)
        children[i] = child_start(race_with_threads, incarnations[i]);
    for (int i = 0; i < PROCESSES; i++)
        child_join(children[i]);
    for (int i = 0; i < PROCESSES * THREADS; i++)
        ck_assert_uint_eq(incarnations[i / THREADS][i % THREADS], incarnations[0][0]);
    assert_ok(control_stop("new", false));
}
END_TEST

/* Each round comes back a little later, so they meet each step of the stop. */
START_TEST(an_attach_that_races_with_an_idle_stop_succeeds_and_nothing_is_lost)
{
    uint64_t last = 0;

    write_text("pinpool.conf", "idle_timeout = 1ms\n");
    for (uint64_t round = 0, starts = 0; starts < 8; round++) {
        pp_backend *backend;
        pp_file *file;
        uint64_t stored = 0;

        assert_ok(pp_attach_or_start(NULL, TINY("max_files=8"), &backend));
        assert_ok(pp_open(backend, "count", PP_CREATE, &file));
        ck_assert_int_ge(pp_pread(file, &stored, sizeof stored, 0), 0);
        ck_assert_uint_eq(stored++, round);
        ck_assert_int_eq(pp_pwrite(file, &stored, sizeof stored, 0), sizeof stored);
        ck_assert_uint_eq(figure(backend, "clean_start"), 1);
        starts += figure(backend, "incarnation") != last;
        last = figure(backend, "incarnation");
        assert_ok(pp_detach(backend));
        usleep((useconds_t) round * 200);
    }
    await_stop();
}
END_TEST

static int
reconnect(void *unused)
{
    pp_backend *backend;

    (void) unused;
    assert_ok(pp_attach_or_start(NULL, TINY("max_files=9"), &backend));
    return pp_detach(backend);
}

/* The command is frozen between its two halves. With _i it is killed there, and the program goes ahead. */
START_TEST(a_program_that_reconnects_does_not_get_in_before_a_restart)
{
    pool_start(TINY("max_files=7"));

    pp_backend *backend = pool_attach();
    pid_t checkpointer = slot_pid(backend, member_checkpointer_slot(&backend->pool.member));

    process_freeze(checkpointer);

    struct running_command restart =
        program_start((const char *const[]){build_path("pinpool"), "restart", NULL}, true);

    await_that(!member_pool_open(&backend->pool.member));
    process_freeze(restart.pid);
    ck_assert_int_eq(kill(checkpointer, SIGCONT), 0);
    assert_ok(pp_detach(backend));
    await_stop();

    pid_t program = child_start(reconnect, NULL);

    clock_sleep(HEAD_START_MS * NS_PER_MS);
    ck_assert_int_eq(kill(restart.pid, _i ? SIGKILL : SIGCONT), 0);
    ck_assert_int_eq(command_finish(restart).code, _i ? 128 + SIGKILL : 0);
    child_join(program);
    ck_assert_uint_eq(look_at(NULL).settings.max_files, _i ? 9 : 7);
    assert_ok(control_stop(NULL, false));
}
END_TEST

START_TEST(clean_start_tells_how_the_last_pool_ended)
{
    pid_t launcher = pool_start(TINY("max_files=8"));

    ck_assert_uint_eq(pool_stat("clean_start"), 1);
    assert_ok(control_stop(NULL, true));
    child_join(launcher);
    launcher = pool_start(TINY("max_files=8"));
    ck_assert_uint_eq(pool_stat("clean_start"), 0);
    child_kill(launcher);
    pool_start(TINY("max_files=8"));
    ck_assert_uint_eq(pool_stat("clean_start"), 0);
    pool_stop();
    pool_start(TINY("max_files=8"));
    ck_assert_uint_eq(pool_stat("clean_start"), 1);
    pool_stop();
}
END_TEST

static int
note_incarnation(pp_backend *backend, int index, void *incarnation)
{
    (void) index;
    return pp_stat(backend, "incarnation", incarnation);
}

START_TEST(private_pools_differ_in_incarnation_too)
{
    uint64_t *incarnations = shared_alloc(2 * sizeof *incarnations);

    for (int i = 0; i < 2; i++)
        assert_ok(pp_run(NULL, TINY("private=on"), 1, note_incarnation, &incarnations[i]));
    ck_assert_uint_ne(incarnations[0], incarnations[1]);
}
END_TEST

/* The library's place, the command's, and PATH. */
static const char *const installations[][3] = {{"tree/libpinpool.so", "tree/pinpool", "/absent"},
                                               {"lib/libpinpool.so", "bin/pinpool", "/absent"},
                                               {"lib/libpinpool.so", "tree/pinpool", "/absent:../tree"}};

START_TEST(the_shared_library_finds_the_command)
{
    pp_backend *backend;

    program_exits(0, "mkdir", "tree", "lib", "bin", "elsewhere");
    ck_assert(symlink(build_path("libpinpool.so"), installations[_i][0]) == 0 &&
              symlink(build_path("pinpool"), installations[_i][1]) == 0);

    void *library = dlopen(installations[_i][0], RTLD_NOW);

    ck_assert_msg(library, "%s", dlerror());

    __typeof__(pp_attach_or_start) *attach_or_start = dlsym(library, "pp_attach_or_start");
    __typeof__(pp_detach) *detach = dlsym(library, "pp_detach");

    ck_assert(setenv("PATH", installations[_i][2], 1) == 0 && chdir("elsewhere") == 0);
    ck_assert_int_eq(attach_or_start(NULL, TINY("max_files=8"), &backend), 0);
    ck_assert_int_eq(detach(backend), 0);
    assert_ok(control_stop(NULL, false));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("on demand");
    TCase *tests = test_case(suite, "on demand");

    tcase_add_test(tests, it_makes_the_directory_and_leaves_the_pool_nothing_of_the_caller);
    tcase_add_test(tests, a_failed_start_returns_its_cause);
    tcase_add_test(tests, racing_threads_of_several_processes_get_one_pool);
    tcase_add_test(tests, an_attach_that_races_with_an_idle_stop_succeeds_and_nothing_is_lost);
    tcase_add_loop_test(tests, a_program_that_reconnects_does_not_get_in_before_a_restart, 0, 2);
    tcase_add_test(tests, clean_start_tells_how_the_last_pool_ended);
    tcase_add_test(tests, private_pools_differ_in_incarnation_too);
    tcase_add_loop_test(tests, the_shared_library_finds_the_command, 0, 3);
    return suite;
}

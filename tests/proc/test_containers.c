/* test_containers.c - a pool as pid 1, across pid namespaces, without /proc, and under a seccomp filter. */
#include "proc/backend.h"
#include "proc/control.h"
#include "proc/launcher.h"
#include "tests/support/command.h"
#include "tests/support/confine.h"
#include "tests/support/deaths.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define POOL SMALL_POOL("io_method=auto")
#define POOL_OPTIONS "-cpage_size=4kB", "-cshared_buffers=16", "-cmax_backends=8", "-cio_workers=1"

enum {
    COMMITTED = 7
};

static int
exit_code_of(pid_t child)
{
    int status;

    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static int
try_namespaces(void *arg)
{
    (void) arg;
    return !confine_namespaces(CLONE_NEWPID) || !confine_tmpfs("/proc", "size=4k");
}

/* The test itself stays outside them, where it has /proc and can still fork. */
static bool
has_namespaces(void)
{
    return exit_code_of(child_start(try_namespaces, NULL)) == 0;
}

struct container {
    int (*init)(void *arg);
    void *arg;
    pid_t runner; /* exits as pid 1 does */
    AO_t *init_pid;
};

static int
be_runner(void *arg)
{
    struct container *container = arg;

    ck_assert(confine_namespaces(CLONE_NEWPID));
    (void) signal(SIGTERM, SIG_DFL);             /* check has a handler */
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1); /* it cannot work with another namespace's /proc */

    pid_t init = child_start(container->init, container->arg);

    word_store(container->init_pid, (AO_t) init);
    return exit_code_of(init);
}

static struct container
container_start(int (*init)(void *arg), const void *arg)
{
    struct container container = {init, (void *) arg, .init_pid = shared_alloc(sizeof(AO_t))};

    container.runner = child_start(be_runner, &container);
    await_that(word_load(container.init_pid));
    return container;
}

static void
container_signal(struct container container, int signal)
{
    ck_assert_int_eq(kill((pid_t) word_load(container.init_pid), signal), 0);
}

static int
be_command(void *argv)
{
    return !freopen("stderr", "w", stderr) || execv(build_path("pinpool"), argv);
}

static int
stay_until_stopped(pp_backend *backend, int index, void *arg)
{
    (void) arg;
    await_that(pp_stat(backend, "hits", &(uint64_t){0}) == -ESHUTDOWN);
    return index;
}

static int
be_program(void *arg)
{
    return pp_run(test_dir(), POOL, 1, stay_until_stopped, arg) != 0;
}

/* Returns once it has a commit that is not on disk. */
static struct container
start_pool_as_pid_one(int way)
{
    zero_file("data", 1);

    struct container container =
        way == 0 ? container_start(be_command, ARGUMENTS("pinpool", "start", "--foreground", POOL_OPTIONS))
        : way == 1
            ? container_start(be_program, NULL)
            : container_start(be_command, ARGUMENTS("pinpool", "run", POOL_OPTIONS, "--", "sleep", "600"));
    pp_backend *backend;
    pp_file *file;

    await_that(pp_attach(test_dir(), &backend) == 0);
    assert_ok(pp_open(backend, "data", 0, &file));
    assert_ok(word_commit(backend, file, 0, COMMITTED));
    pp_detach(backend);
    return container;
}

static json_t *
status_now(void)
{
    return outcome_json(pinpool_ok("status", "--json"));
}

START_TEST(as_pid_one_the_launcher_s_death_loses_no_commit)
{
    if (!has_namespaces())
        return;

    struct container container = start_pool_as_pid_one(_i);
    pid_t launcher = (pid_t) member_integer(status_now(), "pid");

    ck_assert_int_eq(getpgid(launcher), getpgid(0)); /* the pid is the one that we know it by */
    ck_assert_int_eq(kill(launcher, SIGKILL), 0);
    ck_assert_int_eq(exit_code_of(container.runner), _i ? 1 : 128 + SIGKILL);
    ck_assert_uint_eq(word_on_disk("data", 0), COMMITTED);
}
END_TEST

START_TEST(sigterm_to_pid_one_stops_the_pool_cleanly)
{
    if (!has_namespaces())
        return;

    struct container container = start_pool_as_pid_one(_i);

    container_signal(container, SIGTERM);
    ck_assert_int_ge(exit_code_of(container.runner), 0);
    ck_assert(pool_log_has("pool stopped\n"));
    ck_assert_uint_eq(word_on_disk("data", 0), COMMITTED);
}
END_TEST

static int
note_own_pid_and_fail(void *orphan)
{
    word_store(orphan, (AO_t) getpid());
    return 1;
}

static int
leave_an_orphan(void *orphan)
{
    return child_start(note_own_pid_and_fail, orphan) < 0;
}

/* A zombie can still be signalled, so this ends only if somebody reaps it. */
static int
outlive_an_orphan(pp_backend *backend, int index, void *arg)
{
    AO_t *orphan = shared_alloc(sizeof *orphan);

    (void) backend, (void) arg;
    child_join(child_start(leave_an_orphan, orphan));
    await_that(word_load(orphan) && kill((pid_t) word_load(orphan), 0) != 0);
    return index;
}

static int
run_beside_own_child(void *arg)
{
    pid_t own = child_start(note_own_pid_and_fail, &(AO_t){0});

    return pp_run(test_dir(), POOL, 1, outlive_an_orphan, arg) != 0 || exit_code_of(own) != 1;
}

START_TEST(as_pid_one_orphans_are_reaped_but_not_the_program_s_own_children)
{
    const char *script =
        "orphan=$(sh -c 'sleep 0.02 & echo $!'); while kill -0 $orphan 2>&-; do sleep 0.01; done";

    if (!has_namespaces())
        return;
    child_join(
        container_start(be_command, ARGUMENTS("pinpool", "run", POOL_OPTIONS, "--", "sh", "-c", script))
            .runner);
    child_join(container_start(run_beside_own_child, NULL).runner);
}
END_TEST

static int
start_a_daemon(void *arg)
{
    assert_fails(launcher_start(test_dir(), arg), EINVAL, "--foreground");
    return 0;
}

START_TEST(pid_one_does_not_start_a_pool_that_would_end_with_it)
{
    if (has_namespaces())
        child_join(container_start(start_a_daemon, POOL).runner);
}
END_TEST

static int
edit_and_stay(pp_backend *backend, pp_file *file)
{
    pp_page page;

    (void) backend;
    return word_begin_edit(file, 0, COMMITTED + 1, &page);
}

static void
assert_edit_is_undone(void)
{
    pp_backend *backend = pool_attach();
    pp_file *file;

    assert_ok(pp_open(backend, "data", 0, &file));
    ck_assert_uint_ne(word_in_pool(file, 0), COMMITTED + 1);
    pp_detach(backend);
}

START_TEST(a_backend_outside_the_pool_s_namespace_is_listed_and_reclaimed)
{
    if (!has_namespaces())
        return;

    struct container container = start_pool_as_pid_one(0);
    struct actor actor = actor_run(edit_and_stay);
    json_t *backends = outcome_json(pinpool_ok("backends", "--json"));

    ck_assert_uint_eq(json_array_size(backends), 1);
    ck_assert(json_is_null(json_object_get(json_array_get(backends, 0), "pid")));
    child_kill(actor.pid);
    assert_edit_is_undone();
    assert_ok(control_stop(test_dir(), false));
    child_join(container.runner);
}
END_TEST

static int
edit_and_exec(pp_backend *backend, pp_file *file)
{
    return edit_and_stay(backend, file) || execlp("sleep", "sleep", "600", NULL);
}

/* Takes a pool through all that rests on its socket, its pidfds and its leases. */
static int
use_a_pool_hard(void *arg)
{
    (void) arg;
    zero_file("data", 1);
    pool_start(POOL);

    struct actor alive = actor_run(edit_and_stay);

    assert_ok(control_checkpoint(test_dir()));
    ck_assert_uint_eq(pool_stat("backends_reclaimed"), 0);
    child_kill(alive.pid);
    assert_edit_is_undone();

    struct actor replaced = actor_start(edit_and_exec);

    pool_await_stat("backends_reclaimed", 2);
    assert_edit_is_undone();
    child_kill(replaced.pid);
    pool_stop();
    return 0;
}

static int
do_without_proc(void *arg)
{
    char deep[256];
    pp_backend *backend;

    ck_assert(confine_tmpfs("/proc", "size=4k"));
    (void) snprintf(deep, sizeof deep, "%0200d", 0);
    assert_fails(pp_run(deep, POOL, 1, stay_until_stopped, NULL), ENAMETOOLONG, "/proc is missing");
    assert_fails(pp_attach(deep, &backend), ECONNREFUSED, "no pool is running");
    return use_a_pool_hard(arg);
}

START_TEST(a_pool_works_without_proc)
{
    if (has_namespaces())
        child_join(child_start(do_without_proc, NULL));
}
END_TEST

static void *
attach_when_alone(void *dir)
{
    pp_backend *backend;

    await_that(process_state(getpid()) == 'Z');
    _exit(pp_attach(dir, &backend) != 0);
}

static int
leave_it_to_a_thread(void *dir)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, attach_when_alone, dir) == 0)
        syscall(SYS_exit, 0);
    return 1;
}

START_TEST(a_thread_attaches_after_the_main_one_has_exited)
{
    char long_name[256];

    (void) snprintf(long_name, sizeof long_name, "%0200d", 0);
    ck_assert_int_eq(symlink(".", long_name), 0);
    pool_start(POOL);
    child_join(child_start(leave_it_to_a_thread, long_name));
    pool_stop();
}
END_TEST

START_TEST(a_pool_works_where_the_optional_calls_are_refused)
{
    static const int calls[] = {SYS_pidfd_open, SYS_io_uring_setup, SYS_openat2, SYS_sched_getaffinity};

    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (!confine_refuse_call(calls[i], _i ? EPERM : ENOSYS))
            return;
    use_a_pool_hard(NULL);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("containers");
    TCase *tcase = test_case(suite, "containers");

    tcase_add_loop_test(tcase, as_pid_one_the_launcher_s_death_loses_no_commit, 0, 2);
    tcase_add_loop_test(tcase, sigterm_to_pid_one_stops_the_pool_cleanly, 0, 3);
    tcase_add_test(tcase, as_pid_one_orphans_are_reaped_but_not_the_program_s_own_children);
    tcase_add_test(tcase, pid_one_does_not_start_a_pool_that_would_end_with_it);
    tcase_add_test(tcase, a_backend_outside_the_pool_s_namespace_is_listed_and_reclaimed);
    tcase_add_test(tcase, a_pool_works_without_proc);
    tcase_add_test(tcase, a_thread_attaches_after_the_main_one_has_exited);
    tcase_add_loop_test(tcase, a_pool_works_where_the_optional_calls_are_refused, 0, 2);
    return suite;
}

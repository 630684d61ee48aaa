/* pool.c - a pool for a test. */
#include "tests/support/harness.h"

#include "proc/control.h"
#include "proc/inspect.h"
#include "proc/launcher.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t launcher;
static int ready_pipe[2];

static void
report_ready(void *arg)
{
    (void) arg;
    if (write(ready_pipe[1], "", 1) != 1)
        _exit(1);
    close(ready_pipe[1]);
    ready_pipe[1] = -1;
}

static int
be_launcher(void *arg)
{
    if (launcher_run(arg) == 0)
        return 0;
    if (ready_pipe[1] >= 0) /* later failures reach whoever stops it */
        (void) fprintf(stderr, "launcher: %s\n", pp_errmsg());
    return 1;
}

pid_t
pool_start(const char *const settings[])
{
    struct launch launch = {.dir = test_dir(), .settings = settings, .on_ready = report_ready};
    char ready;

    ck_assert_int_eq(pipe2(ready_pipe, O_CLOEXEC), 0);
    launcher = child_start(be_launcher, &launch);
    close(ready_pipe[1]);
    ck_assert_msg(read(ready_pipe[0], &ready, 1) == 1, "the pool did not start");
    close(ready_pipe[0]);
    return launcher;
}

void
pool_stop(void)
{
    assert_ok(control_stop(test_dir(), false));
    child_join(launcher);
}

pp_backend *
pool_attach(void)
{
    pp_backend *backend;

    assert_ok(pp_attach(test_dir(), &backend));
    return backend;
}

uint64_t
pool_stat(const char *name)
{
    struct inspector *inspector;
    struct stat_info stat = {.name = ""};

    assert_ok(inspect_open(test_dir(), &inspector));
    for (size_t i = 0; strcmp(stat.name, name) != 0; i++)
        if (!inspect_stat(inspector, i, &stat))
            ck_abort_msg("no figure is named %s", name);
    inspect_close(inspector);
    return stat.value;
}

void
pool_await_stat(const char *name, uint64_t value)
{
    while (pool_stat(name) != value)
        test_pause();
}

static void
print_problem(void *arg, const char *problem)
{
    (void) arg;
    (void) fprintf(stderr, "check: %s\n", problem);
}

void
pool_assert_sound(void)
{
    struct inspector *inspector;

    assert_ok(inspect_open(test_dir(), &inspector));
    ck_assert_uint_eq(inspect_check(inspector, print_problem, NULL), 0);
    inspect_close(inspector);
}

void
pool_assert_idle(void)
{
    pool_await_stat("ios_in_flight", 0);
    pool_await_stat("pinned_buffers", 0);
    pool_assert_sound();
}

static bool
opens(int fd)
{
    return fd >= 0 && close(fd) == 0;
}

static bool
io_uring_works(void)
{
#ifdef HAVE_LIBURING
    struct io_uring_params params = {0};

    return opens((int) syscall(SYS_io_uring_setup, 1, &params));
#else
    return false;
#endif
}

bool
io_mode_get(int index, struct io_mode *mode)
{
    static const char *const methods[] = {"io_method=sync", "io_method=worker", "io_method=io_uring"};
    bool direct = index % 2;

    *mode = (struct io_mode){methods[index / 2], direct ? "io_direct=on" : "io_direct=off"};
    if ((index / 2 < 2 || io_uring_works()) &&
        (!direct || opens(open(test_dir(), O_TMPFILE | O_RDWR | O_DIRECT, 0600))))
        return true;
    (void) fprintf(stderr, "skipped: %s %s does not work here\n", mode->method, mode->direct);
    return false;
}

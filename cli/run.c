/* run.c - run: a pool that lasts as long as some copies of a program. */
#include "cli/child_pool.h"
#include "cli/cli.h"

#include "base/descriptor.h"
#include "proc/control.h"
#include "proc/init.h"
#include "shmem/settings.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct copies {
    char **argv;
    pid_t pids[MAX_BACKENDS]; /* 0 once reaped */
    int started, running;
    bool failed;
};

static void
signal_copies(const struct copies *copies, int signal_number)
{
    for (int i = 0; i < copies->started; i++)
        if (copies->pids[i])
            kill(copies->pids[i], signal_number);
}

/* Returns 0 or an errno. */
static int
spawn_copy(struct copies *copies, const sigset_t *mask)
{
    posix_spawnattr_t attributes;
    char index[16];

    (void) snprintf(index, sizeof index, "%d", copies->started);
    if (setenv("PINPOOL_INDEX", index, 1) != 0)
        return errno;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    int code = posix_spawnp(&copies->pids[copies->started], copies->argv[0], NULL, &attributes, copies->argv,
                            environ);

    posix_spawnattr_destroy(&attributes);
    if (code == 0) {
        copies->started++;
        copies->running++;
    }
    return code;
}

static void
reap_copies(struct copies *copies)
{
    for (int i = 0; i < copies->started; i++) {
        int status;

        if (!copies->pids[i] || waitpid(copies->pids[i], &status, WNOHANG) <= 0)
            continue;
        copies->pids[i] = 0;
        copies->running--;
        copies->failed |= status != 0;
        if (WIFSIGNALED(status))
            print_note("copy %d of %s died: %s", i, copies->argv[0], strsignal(WTERMSIG(status)));
        else if (status != 0)
            print_note("copy %d of %s exited with %d", i, copies->argv[0], WEXITSTATUS(status));
    }
}

/* True if they all succeeded. The signals that ask us to end stay blocked, so that the pool is saved. */
static bool
run_copies(char **argv, int count)
{
    struct copies copies = {.argv = argv};
    sigset_t awaited;
    sigset_t original;
    int code = 0;

    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGHUP);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, &original);
    while (code == 0 && copies.started < count)
        code = spawn_copy(&copies, &original);
    if (code != 0) {
        print_note("cannot run %s: %s", argv[0], strerror(code));
        signal_copies(&copies, SIGTERM);
    }
    while (copies.running > 0) {
        siginfo_t info;
        int signal_number = sigwaitinfo(&awaited, &info);

        if (signal_number == SIGCHLD)
            reap_copies(&copies);
        else if (signal_number > 0 && !(signal_number == SIGINT && info.si_code == SI_KERNEL))
            signal_copies(&copies, signal_number); /* they got a terminal's ^C by themselves */
    }
    return code == 0 && !copies.failed;
}

/* An absolute path, since a copy may change its directory. */
static bool
export_dir(const char *dir)
{
    char *absolute = realpath(dir, NULL);
    bool exported = absolute && setenv("PINPOOL_DIR", absolute, 1) == 0;

    if (!exported)
        print_note("cannot set PINPOOL_DIR to %s: %s", dir, strerror(errno));
    free(absolute);
    return exported;
}

static int
run(const struct arguments *arguments)
{
    descriptor_fill_standard();
    if (init_step_aside() < 0)
        return print_pool_failure();

    struct launch launch = {.dir = arguments->dir, .settings = arguments->settings};
    pid_t launcher = child_pool_start(&launch, -1);

    if (launcher < 0)
        return EXIT_FAILED;

    bool succeeded =
        export_dir(arguments->dir) && run_copies(arguments->operands, arguments->jobs ? arguments->jobs : 1);
    int status = child_has_ended(launcher) ? 0 : control_stop(arguments->dir, false);

    /* Someone else may be stopping it just now. */
    if (status != 0 && status != -ECONNREFUSED)
        return print_pool_failure();
    if (status != 0)
        kill(launcher, SIGTERM);
    return child_pool_wait(launcher) && succeeded ? EXIT_OK : EXIT_FAILED;
}

const struct command run_command = {
    .name = "run",
    .summary = "run copies of a program with a pool of their own",
    .details = "Starts a pool, runs N copies of COMMAND (default: 1), and stops the pool cleanly\n"
               "after the last. Each copy gets PINPOOL_DIR, and its number from 0 in\n"
               "PINPOOL_INDEX. SIGTERM, SIGINT and SIGHUP are passed on. Exits with 1 if any\n"
               "copy failed.",
    .example = "pinpool run -D data -j 4 -- ./server --port 8080",
    .takes = TAKES_SETTINGS | TAKES_JOBS | TAKES_PROGRAM,
    .run = run,
};

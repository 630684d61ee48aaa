/* spawn.c - runs a launcher in another process, and brings its verdict back through a pipe. */
#include "proc/launcher.h"

#include "proc/init.h"
#include "proc/protocol.h"
#include "proc/verdict.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* If the launcher is killed, the pipe ends only when the processes that it forked have, too. */
static int
fork_and_hear(int (*be_child)(const struct launch *launch, int pipe), const struct launch *launch,
              struct init *init)
{
    int ends[2];
    int status = verdict_pipe(ends);

    if (status < 0)
        return status;
    (void) fflush(NULL); /* or each backend would print what is buffered again */

    pid_t child = fork();

    if (child == 0) {
        close(ends[0]);
        init_end(init);
        _exit(be_child(launch, ends[1]));
    }
    if (child < 0)
        status = fail_errno("cannot fork the launcher");
    close(ends[1]);
    if (child > 0) {
        bool reaped = init_serve(init, child, ends[0], &(int){0});

        status = verdict_receive(ends[0], "the pool's launcher");
        if (!reaped)
            TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    close(ends[0]);
    return status;
}

static int
spawn(int (*be_child)(const struct launch *launch, int pipe), const struct launch *launch)
{
    struct init init;
    int status = init_begin(&init);

    if (status == 0)
        status = fork_and_hear(be_child, launch, &init);
    init_end(&init);
    return status;
}

static int
be_launcher(const struct launch *launch, int pipe)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    /* A pid 1 with children of its own cannot reap our backends' orphans: it could not tell them apart. */
    if (getppid() == 1)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    verdict_send(pipe, launcher_run(launch));
    return EXIT_SUCCESS;
}

int
launcher_run_in_child(const struct launch *launch)
{
    return spawn(be_launcher, launch);
}

static void
report_ready(void *arg)
{
    int *pipe = arg;

    verdict_send(*pipe, 0);
    descriptor_close(pipe);
}

/* A daemon keeps nothing of its caller's open: not a terminal, not a pipe that somebody reads to its end. */
int
launcher_become_daemon(const struct launch *launch, int pipe)
{
    struct launch daemon = *launch;
    pid_t pid = setsid() < 0 ? -1 : fork();

    if (pid > 0)
        return EXIT_SUCCESS;
    if (pid < 0 || dup2(pipe, DAEMON_VERDICT_FD) < 0) {
        verdict_send(pipe, fail_errno("cannot fork the launcher"));
        return EXIT_FAILURE;
    }
    pipe = DAEMON_VERDICT_FD;
    for (int fd = STDIN_FILENO; fd < DAEMON_VERDICT_FD; fd++)
        close(fd); /* the launcher puts /dev/null there */
    closefrom(DAEMON_VERDICT_FD + 1);
    daemon.on_ready = report_ready;
    daemon.arg = &pipe;

    int status = chdir("/") == 0 ? launcher_run(&daemon) : fail_errno("cannot start the launcher");

    if (pipe >= 0)
        verdict_send(pipe, status);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int
launcher_locate(const char *dir, char absolute[PATH_MAX])
{
    char working[PATH_MAX] = "";
    int status = protocol_directory(&dir);

    if (status < 0)
        return status;
    if (*dir != '/' && !getcwd(working, sizeof working))
        return fail_errno("cannot find %s", dir);
    if (snprintf(absolute, PATH_MAX, "%s%s%s", working, *working ? "/" : "", dir) >= PATH_MAX)
        return fail_os(ENAMETOOLONG, "cannot use %.200s... as the pool's directory", dir);
    return 0;
}

int
launcher_run_as_daemon(const struct launch *launch)
{
    char absolute[PATH_MAX];
    struct launch daemon = *launch;
    int status = launcher_locate(launch->dir, absolute);

    if (status < 0)
        return status;
    if (getpid() == 1)
        return fail(EINVAL, "a pool in the background would end with this process, which is pid 1; "
                            "use \"pinpool start --foreground\"");
    daemon.dir = absolute;
    return spawn(launcher_become_daemon, &daemon);
}

int
launcher_start(const char *dir, const char *const settings[])
{
    return launcher_run_as_daemon(&(struct launch){.dir = dir, .settings = settings});
}

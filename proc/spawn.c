/* spawn.c - runs a launcher in another process, and brings its verdict back through a pipe. */
#include "proc/launcher.h"

#include "proc/protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void
send_verdict(int pipe, int status)
{
    struct reply_message verdict = {.status = status};

    (void) snprintf(verdict.message, sizeof verdict.message, "%s", status < 0 ? error_message() : "");
    if (TEMP_FAILURE_RETRY(write(pipe, &verdict, sizeof verdict)) < 0)
        return; /* nobody is left to tell */
}

/* If the launcher is killed, the pipe ends only when the processes that it forked have, too. */
static int
spawn(int (*be_child)(const struct launch *launch, int pipe), const struct launch *launch)
{
    struct reply_message verdict;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno("cannot start the launcher");
    (void) fflush(NULL); /* or each backend would print what is buffered again */

    pid_t child = fork();

    if (child == 0) {
        close(ends[0]);
        _exit(be_child(launch, ends[1]));
    }

    int status = child < 0 ? fail_errno("cannot fork the launcher") : 0;

    close(ends[1]);
    if (status == 0 && TEMP_FAILURE_RETRY(read(ends[0], &verdict, sizeof verdict)) != sizeof verdict)
        status = fail(ESHUTDOWN, "the pool's launcher died");
    else if (status == 0)
        status = verdict.status < 0 ? fail(-verdict.status, "%s", verdict.message) : verdict.status;
    close(ends[0]);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return status;
}

static int
be_launcher(const struct launch *launch, int pipe)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    send_verdict(pipe, launcher_run(launch));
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

    send_verdict(*pipe, 0);
    descriptor_close(pipe);
}

/* A daemon keeps nothing of its caller's open: not a terminal, not a pipe that somebody reads to its end. */
static int
be_daemon(const struct launch *launch, int pipe)
{
    enum {
        PIPE_FD = STDERR_FILENO + 1
    };
    struct launch daemon = *launch;
    pid_t pid = setsid() < 0 ? -1 : fork();

    if (pid > 0)
        return EXIT_SUCCESS;
    if (pid < 0 || dup2(pipe, PIPE_FD) < 0) {
        send_verdict(pipe, fail_errno("cannot fork the launcher"));
        return EXIT_FAILURE;
    }
    pipe = PIPE_FD;

    int null = open("/dev/null", O_RDWR);

    for (int fd = STDIN_FILENO; fd < PIPE_FD; fd++)
        dup2(null, fd);
    closefrom(PIPE_FD + 1);
    daemon.on_ready = report_ready;
    daemon.arg = &pipe;

    int status = chdir("/") == 0 ? launcher_run(&daemon) : fail_errno("cannot start the launcher");

    if (pipe >= 0)
        send_verdict(pipe, status);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int
launcher_start(const char *dir, const char *const settings[])
{
    int status = protocol_directory(&dir);

    if (status < 0)
        return status;

    char *working = *dir == '/' ? NULL : get_current_dir_name();
    char *absolute = NULL;

    if (*dir != '/' && (!working || asprintf(&absolute, "%s/%s", working, dir) < 0)) {
        free(working);
        return fail_errno("cannot find %s", dir);
    }
    status = spawn(be_daemon, &(struct launch){.dir = absolute ? absolute : dir, .settings = settings});
    free(working);
    free(absolute);
    return status;
}

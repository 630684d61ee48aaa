/* child_pool.c - a pool whose launcher is a child of this command. */
#include "cli/child_pool.h"

#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int ready_fd; /* in the launcher */

static void
report_ready(void *unused)
{
    (void) unused;
    if (write(ready_fd, "", 1) != 1)
        print_note("cannot report that the pool is ready: %s", strerror(errno));
}

static int
be_launcher(struct launch launch, void (*on_ready)(void *), pid_t parent)
{
    launch.ignores_idleness = true;
    launch.on_ready = on_ready;
    if (setpgid(0, 0) != 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) != 0)
        return print_failure("cannot set up the launcher: %s", strerror(errno));
    if (getppid() != parent)
        return EXIT_FAILED;
    /* This is not the terminal's foreground group, and must still be able to print why it failed. */
    (void) signal(SIGTTOU, SIG_IGN);
    return launcher_run(&launch) < 0 ? print_pool_failure() : EXIT_OK;
}

pid_t
child_pool_start(const struct launch *launch, int private_fd)
{
    pid_t parent = getpid();
    int ready[2];
    char byte;

    /* If it were ignored, as it may be from our parent, children would leave no status. */
    (void) signal(SIGCHLD, SIG_DFL);
    if (pipe2(ready, O_CLOEXEC) != 0) {
        print_note("cannot make a pipe: %s", strerror(errno));
        return -1;
    }

    pid_t launcher = fork();

    if (launcher == 0) {
        if (private_fd >= 0)
            close(private_fd);
        close(ready[0]);
        ready_fd = ready[1];
        _exit(be_launcher(*launch, report_ready, parent));
    }
    if (launcher < 0)
        print_note("cannot fork the launcher: %s", strerror(errno));
    close(ready[1]);
    if (launcher > 0 && TEMP_FAILURE_RETRY(read(ready[0], &byte, 1)) != 1) {
        child_pool_wait(launcher);
        launcher = -1;
    }
    close(ready[0]);
    return launcher;
}

pid_t
child_pool_fork(const struct launch *launch)
{
    pid_t parent = getpid();
    pid_t launcher = fork();

    if (launcher == 0)
        _exit(be_launcher(*launch, NULL, parent));
    if (launcher > 0)
        setpgid(launcher, launcher); /* the caller may signal the group before the child has run */
    return launcher;
}

bool
child_pool_wait(pid_t launcher)
{
    int status = 0;

    if (TEMP_FAILURE_RETRY(waitpid(launcher, &status, 0)) < 0) {
        print_note("cannot wait for the launcher: %s", strerror(errno));
        return false;
    }
    if (WIFSIGNALED(status))
        print_note("the launcher died: %s", strsignal(WTERMSIG(status)));
    return status == 0;
}

bool
child_has_ended(pid_t child)
{
    siginfo_t info = {0};

    return waitid(P_PID, (id_t) child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

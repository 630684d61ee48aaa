/* verdict.c - a child's status and message, through a pipe. */
#include "proc/verdict.h"

#include "base/descriptor.h"
#include "base/error.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct verdict {
    int status;
    char message[ERROR_MESSAGE_BYTES];
};

_Static_assert(sizeof(struct verdict) <= PIPE_BUF, "two children's verdicts must not mingle");

int
verdict_pipe(int ends[2])
{
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno("cannot make a pipe");
    ends[0] = descriptor_lift(ends[0]);
    ends[1] = descriptor_lift(ends[1]);
    if (ends[0] >= 0 && ends[1] >= 0)
        return 0;
    descriptor_close(&ends[0]);
    descriptor_close(&ends[1]);
    return fail_os(EMFILE, "cannot make a pipe");
}

void
verdict_send(int pipe, int status)
{
    struct verdict verdict = {.status = status};

    (void) snprintf(verdict.message, sizeof verdict.message, "%s", status < 0 ? error_message() : "");
    if (TEMP_FAILURE_RETRY(write(pipe, &verdict, sizeof verdict)) < 0)
        return; /* nobody is left to tell */
}

int
verdict_receive(int pipe, const char *sender)
{
    struct verdict verdict;

    if (TEMP_FAILURE_RETRY(read(pipe, &verdict, sizeof verdict)) != sizeof verdict)
        return fail(ESHUTDOWN, "%s died", sender);
    return verdict.status < 0 ? fail(-verdict.status, "%s", verdict.message) : verdict.status;
}

int
verdict_of_child(int (*fn)(void *arg), void *arg, const char *sender)
{
    int ends[2];
    int status = verdict_pipe(ends);

    if (status < 0)
        return status;

    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        verdict_send(ends[1], fn(arg));
        _exit(EXIT_SUCCESS);
    }
    if (child < 0)
        status = fail_errno("cannot fork %s", sender);
    close(ends[1]);
    if (child > 0) {
        status = verdict_receive(ends[0], sender);
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    close(ends[0]);
    return status;
}

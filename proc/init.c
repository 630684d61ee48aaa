/* init.c - the duties of pid 1. */
#include "proc/init.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "proc/verdict.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static bool
has_children(void)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static int
take_signals(struct init *self, bool reaps)
{
    static const int passed_on[] = {SIGTERM, SIGINT, SIGHUP};
    struct sigaction action;
    sigset_t signals;

    self->reaps = reaps;
    sigprocmask(SIG_BLOCK, NULL, &self->caller_mask);
    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++)
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL &&
            !sigismember(&self->caller_mask, passed_on[i]))
            sigaddset(&signals, passed_on[i]);
    if (reaps)
        sigaddset(&signals, SIGCHLD);
    self->signal_fd = descriptor_lift(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    if (self->signal_fd < 0)
        return fail_errno("cannot take signals");
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return 0;
}

int
init_begin(struct init *self)
{
    *self = (struct init){.signal_fd = -1};
    return getpid() == 1 ? take_signals(self, !has_children()) : 0;
}

bool
init_serve(const struct init *self, pid_t child, int pipe, int *status)
{
    struct pollfd polls[] = {{.fd = pipe, .events = POLLIN}, {.fd = self->signal_fd, .events = POLLIN}};
    struct signalfd_siginfo signal;
    bool reaped = false;
    int ending;

    while (self->signal_fd >= 0 && !polls[0].revents && TEMP_FAILURE_RETRY(poll(polls, 2, -1)) > 0) {
        /* A terminal sends its ^C to the whole group, so the child has had that one. */
        while (read(self->signal_fd, &signal, sizeof signal) == sizeof signal)
            if (!reaped && signal.ssi_signo != SIGCHLD &&
                !(signal.ssi_signo == SIGINT && signal.ssi_code == SI_KERNEL))
                kill(child, (int) signal.ssi_signo);
        for (pid_t pid; self->reaps && (pid = waitpid(-1, &ending, WNOHANG)) > 0;) {
            if (pid == child && !reaped) {
                *status = ending;
                reaped = true;
            }
        }
    }
    return reaped;
}

void
init_end(struct init *self)
{
    if (self->signal_fd >= 0)
        sigprocmask(SIG_SETMASK, &self->caller_mask, NULL);
    descriptor_close(&self->signal_fd);
}

int
init_step_aside(void)
{
    struct init self;
    int ends[2];
    int status;

    if (getpid() != 1)
        return 0;
    (void) signal(SIGCHLD, SIG_DFL); /* if it were ignored, the child would leave no status */
    if ((status = verdict_pipe(ends)) < 0 || (status = take_signals(&self, true)) < 0)
        return status;

    pid_t child = fork();

    if (child < 0)
        return fail_errno("cannot fork");
    /* Nothing is ever written to the pipe. The child and the pool's processes just keep it open. */
    if (child == 0) {
        close(ends[0]);
        init_end(&self);
        return 0;
    }
    close(ends[1]);
    if (!init_serve(&self, child, ends[0], &status))
        waitpid(child, &status, 0);
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

/* tracer.c - takes a process from one system call to the next. */
#include "tests/support/tracer.h"

#include <check.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

void
tracer_seize(pid_t pid)
{
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, pid, 0L, (long) PTRACE_O_TRACESYSGOOD), 0);
    ck_assert(ptrace(PTRACE_INTERRUPT, pid, 0L, 0L) == 0 && waitpid(pid, NULL, 0) == pid);
}

static bool
advance(pid_t pid, int request, uint64_t stops)
{
    for (; stops > 0; stops--) {
        siginfo_t event;

        if (ptrace(request, pid, 0L, 0L) != 0 || waitid(P_ALL, 0, &event, WEXITED | WNOWAIT) != 0)
            ck_abort_msg("cannot trace process %d", pid);
        if (event.si_pid != pid || (event.si_code == CLD_EXITED && event.si_status == 0))
            return false;
        if (event.si_code != CLD_TRAPPED || (event.si_status & 0x7f) != SIGTRAP)
            ck_abort_msg("the traced process failed by itself, with %d", event.si_status);
        waitpid(pid, NULL, 0);
    }
    return true;
}

bool
tracer_advance(pid_t pid, uint64_t boundaries, uint64_t instructions)
{
    return advance(pid, PTRACE_SYSCALL, boundaries) && advance(pid, PTRACE_SINGLESTEP, instructions);
}

void
tracer_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    for (int status; waitpid(pid, &status, 0) == pid && WIFSTOPPED(status);)
        continue;
}

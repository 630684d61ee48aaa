/* stepper.c - runs a child for exactly N instructions. The child speaks in signals, which it never gets. */
#include "tests/support/stepper.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
enum {
    HAS_BREAKPOINTS = true,
    COUNTER_OFFSET = offsetof(struct user, regs.rip)
};
#else
enum {
    HAS_BREAKPOINTS = false,
    COUNTER_OFFSET = 0
};
#endif

enum {
    INT3 = 0xcc,
    MARK_EDGE = SIGSTOP,
    MARK_CALL = SIGUSR1,
    MARK_TOGGLE = SIGUSR2
};

bool
stepper_works(void)
{
    int status = -1;
    pid_t child = fork();

    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, 0L, 0L) != 0);
    if (waitpid(child, &status, 0) == child && status == 0 && HAS_BREAKPOINTS)
        return true;
    (void) fprintf(stderr, "skipped: stepping needs ptrace, and an x86-64 processor\n");
    return false;
}

void
stepper_begin(void)
{
    ptrace(PTRACE_TRACEME, 0, 0L, 0L);
    (void) raise(MARK_EDGE);
}

void
stepper_end(void)
{
    (void) raise(MARK_EDGE);
}

void
stepper_call_parent(void)
{
    (void) raise(MARK_CALL);
}

void
stepper_toggle_counting(void)
{
    (void) raise(MARK_TOGGLE);
}

/* The signal that stopped it, or 0 if it is gone. */
static int
await_stop(pid_t child)
{
    int status;

    return waitpid(child, &status, 0) == child && WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static int
resume(const struct stepper *self, int request)
{
    return ptrace(request, self->child, 0L, 0L) == 0 ? await_stop(self->child) : 0;
}

static uintptr_t
program_counter(const struct stepper *self)
{
    return (uintptr_t) ptrace(PTRACE_PEEKUSER, self->child, (long) COUNTER_OFFSET, 0L);
}

/* False if `signal` is no request of the child's. */
static bool
serve(const struct stepper *self, int signal)
{
    if (signal == MARK_CALL)
        self->on_call();
    return signal == MARK_CALL || (signal == MARK_TOGGLE && resume(self, PTRACE_CONT) == MARK_TOGGLE);
}

/* SIGTRAP after one instruction, or else what stopped the child. */
static int
step(const struct stepper *self, uintptr_t *address)
{
    for (uintptr_t from = *address; *address == from;) {
        int signal = resume(self, PTRACE_SINGLESTEP);

        if (signal == SIGTRAP)
            *address = program_counter(self);
        else if (!serve(self, signal))
            return signal;
    }
    return SIGTRAP;
}

bool
stepper_await_begin(struct stepper *self, pid_t child)
{
    self->child = child;
    return await_stop(child) == MARK_EDGE &&
           ptrace(PTRACE_SETOPTIONS, child, 0L, (long) PTRACE_O_EXITKILL) == 0;
}

bool
stepper_record(struct stepper *self)
{
    uintptr_t address = program_counter(self);
    int signal = SIGTRAP;

    for (self->length = 0; signal == SIGTRAP && self->length < STEPPER_MOST_STEPS; self->length++) {
        uint32_t visit = (uint32_t) self->length;

        while (visit > 0 && self->addresses[visit - 1] != address)
            visit--;
        self->addresses[self->length] = address;
        self->last_visit[self->length] = visit;
        signal = step(self, &address);
    }
    /* The last address follows the end's signal, so a child that runs freely stops before it gets there. */
    self->length--;
    return signal == MARK_EDGE;
}

static bool
run_to_address(const struct stepper *self, uintptr_t address)
{
    long text = ptrace(PTRACE_PEEKTEXT, self->child, address, 0L);
    int signal;

    do {
        ptrace(PTRACE_POKETEXT, self->child, address, (text & ~0xffL) | INT3);
        signal = resume(self, PTRACE_CONT);
        ptrace(PTRACE_POKETEXT, self->child, address, text);
    } while (serve(self, signal));
    return signal == SIGTRAP && ptrace(PTRACE_POKEUSER, self->child, (long) COUNTER_OFFSET, address) == 0;
}

/* Each hop goes to the furthest step whose address does not come up on the way there. */
bool
stepper_hop_to(struct stepper *self, size_t steps)
{
    for (size_t at = 0, next; at < steps; at = next) {
        for (next = steps; self->last_visit[next] > at;)
            next--;
        if (!run_to_address(self, self->addresses[next]))
            return false;
    }
    return true;
}

void
stepper_step_to(struct stepper *self, size_t steps)
{
    uintptr_t address = program_counter(self);

    while (steps > 0 && step(self, &address) == SIGTRAP)
        steps--;
}

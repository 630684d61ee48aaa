/* turns.c - taking a connection's turn, calling the library, and doing the chores. */
#include "connection.h"

#include <time.h>

enum {
    SIGNAL_CHECK_MS = 20,
    NS_PER_MS = 1000000,
    NS_PER_S = 1000000000
};

unsigned fork_count;

int
connection_check(const struct connection *self)
{
    if (self->is_closed)
        return refuse(EBADF, "the connection is closed");
    if (connection_is_inherited(self))
        return refuse(ECHILD, "this connection was made before a fork and is the parent's: connect again");
    return 0;
}

static uint64_t
now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * NS_PER_S + (uint64_t) now.tv_nsec;
}

/* ---- Chores ---- */

/* Without memory, the handle stays until the backend is detached. */
void
connection_add_chore(struct connection *self, struct chore chore)
{
    if (self->chore_count == self->chore_capacity) {
        size_t capacity = 2 * self->chore_capacity + 4;
        struct chore *chores = realloc(self->chores, capacity * sizeof *chores);

        if (!chores)
            return;
        self->chores = chores;
        self->chore_capacity = capacity;
    }
    self->chores[self->chore_count++] = chore;
    self->has_work = true;
}

/* Look-ahead that is in flight is waited for. */
static void
close_stream(struct chore *chore)
{
    PyThreadState *thread = PyEval_SaveThread();

    pp_stream_close(chore->stream);
    PyEval_RestoreThread(thread);
}

/* A file that a view or the transaction still needs stays in the list. Others may add to that meanwhile. */
static void
do_chores(struct connection *self)
{
    size_t kept = 0;

    for (size_t i = 0; i < self->chore_count; i++) {
        struct chore chore = self->chores[i];

        pp_release(&chore.page);
        if (chore.stream)
            close_stream(&chore);
        free(chore.memory);
        if (chore.file)
            self->chores[kept++] = chore;
    }
    self->chore_count = 0;
    for (size_t i = 0; i < kept; i++)
        if (pp_close(self->chores[i].file) == -EBUSY)
            self->chores[self->chore_count++] = self->chores[i];
}

static void
detach_if_unused(struct connection *self)
{
    pp_backend *backend = self->backend;

    if (!backend || !self->is_closed || self->pins > 0)
        return;
    self->backend = NULL;

    PyThreadState *thread = PyEval_SaveThread();

    pp_detach(backend);
    PyEval_RestoreThread(thread);
}

static void
do_work(struct connection *self)
{
    while (self->has_work && self->backend) {
        self->has_work = false;
        if (self->owes_rollback)
            pp_rollback(self->backend);
        self->owes_rollback = false;
        do_chores(self);
        detach_if_unused(self);
    }
}

/* ---- Turns ---- */

static bool
await_handover(struct connection *self)
{
    uint64_t deadline = now_ns() + (uint64_t) SIGNAL_CHECK_MS * NS_PER_MS;
    struct timespec until = {(time_t) (deadline / NS_PER_S), (long) (deadline % NS_PER_S)};

    self->waiters++;

    PyThreadState *thread = PyEval_SaveThread();
    int status = sem_clockwait(&self->handover, CLOCK_MONOTONIC, &until);

    PyEval_RestoreThread(thread);
    if (status == 0 || sem_trywait(&self->handover) == 0)
        return true;
    self->waiters--;
    return false;
}

int
connection_take_turn(struct connection *self)
{
    for (;;) {
        if (connection_check(self) < 0)
            return -1;
        if (!self->is_taken)
            break;
        if (pthread_equal(self->holder, pthread_self()))
            return refuse(EBUSY,
                          "a signal handler or a finalizer cannot use the connection inside another call");
        /* The other thread will never run again. */
        if (!Py_IsInitialized())
            return refuse(EBUSY,
                          "another thread was using the connection when the interpreter began to exit");
        if (await_handover(self))
            break;
        if (PyErr_CheckSignals() < 0)
            return -1;
    }
    self->is_taken = true;
    self->holder = pthread_self();
    return 0;
}

/* In a child, the turn is never given back: a parent's thread may have left the backend half changed. */
void
connection_leave(struct connection *self)
{
    if (connection_is_inherited(self))
        return;
    do_work(self);
    self->holder = 0;
    self->is_taken = self->waiters > 0;
    if (self->is_taken) {
        self->waiters--;
        sem_post(&self->handover);
    }
}

void
connection_settle(struct connection *self)
{
    self->has_work = true;
    if (self->is_taken)
        return;
    if (connection_is_inherited(self)) {
        detach_if_unused(self);
        return;
    }
    self->is_taken = true;
    self->holder = pthread_self();
    connection_leave(self);
}

int
connection_enter(struct connection *self, const struct lease *lease)
{
    if (connection_take_turn(self) < 0)
        return -1;

    int is_mine = self->owner ? badge_is_mine(&self->owner) : 1;

    do_work(self); /* or the call might join a transaction that is about to be rolled back */
    if (is_mine == 0)
        refuse(EBUSY, "another thread or task has a transaction open on this connection");
    if (is_mine == 1 && (lease ? lease_check(lease) : connection_check(self)) == 0)
        return 0;
    connection_leave(self);
    return -1;
}

/* ---- Calls ---- */

/* A handler that returns leaves the wait as it was, with its place in the queue and its deadline. */
void
connection_on_wait(void *connection)
{
    struct connection *self = connection;
    uint64_t now_ms = now_ns() / NS_PER_MS;

    if (!self->thread || self->was_raised || now_ms - self->signals_checked_ms < SIGNAL_CHECK_MS)
        return;
    self->signals_checked_ms = now_ms;
    if (gettid() != getpid())
        return;
    PyEval_RestoreThread(self->thread);
    self->was_raised = PyErr_CheckSignals() < 0;
    PyEval_SaveThread();
    if (connection_is_inherited(self))
        siglongjmp(self->escape, 1);
    if (self->was_raised)
        pp_interrupt(self->backend);
}

/* The child of a handler that forks must not go on with the parent's wait. */
static __attribute__((noinline)) ssize_t
run_once(struct connection *self, struct call *call)
{
    if (sigsetjmp(self->escape, 0))
        return -ECHILD;
    return call->function(call);
}

/* An interrupt that came too late for one call hits the next, which is repeated. */
ssize_t
connection_run(struct connection *self, struct call *call)
{
    ssize_t result;

    if (connection_check(self) < 0)
        return -1;
    call->backend = self->backend;
    self->was_raised = false;
    do {
        /* Set under the GIL: the next thread to get that may close us, and must interrupt the call. */
        self->thread = PyThreadState_Get();
        PyEval_SaveThread();
        result = run_once(self, call);
        PyEval_RestoreThread(self->thread);
        self->thread = NULL;
    } while (result == -EINTR && !self->was_raised && !self->is_closed && !call->is_final);
    self->lost_deadlock |= result == -EDEADLK;
    if (self->was_raised || ((result == -EINTR || result == -ECHILD) && connection_check(self) < 0))
        return -1;
    return result < 0 ? refuse((int) -result, pp_errmsg()) : result;
}

ssize_t
connection_call(struct connection *self, const struct lease *lease, struct call *call)
{
    if (connection_enter(self, lease) < 0)
        return -1;
    call->file = lease ? lease->file : NULL;

    ssize_t result = connection_run(self, call);

    connection_leave(self);
    return result;
}

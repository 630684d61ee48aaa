/*
 * connection.h - one backend, and the rules that let any Python code use it.
 *
 * The library wants one caller at a time. Python has threads, and runs finalizers, signal handlers and
 * __index__ methods at almost any step. So:
 *
 * - Only whoever has the connection's *turn* calls the library. Other threads queue for it, and a call from
 *   inside a call is refused. Arguments are converted before the turn is taken.
 * - Letting go of something never waits or fails. It leaves a *chore*, which is done at once if the turn is
 *   free, or else by whoever has it, before leaving. So a handle that was open when a turn began outlasts it.
 *
 * The GIL guards all of these fields.
 */
#ifndef PYTHON_CONNECTION_H
#define PYTHON_CONNECTION_H

#include "module.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <sys/queue.h>

struct connection;

/* How the objects that have a handle of the library begin: files, pages and streams. */
struct lease {
    PyObject ob_base;
    struct connection *connection;
    pp_file *file;                   /* its own, or the one that it is in. NULL once it has ended */
    void (*end)(struct lease *self); /* leaves its chore before it runs any other code */
    LIST_ENTRY(lease) link;
};

/* Whichever of these it has are let go. */
struct chore {
    pp_page page;
    pp_stream *stream;
    void *memory; /* that the stream reads */
    pp_file *file;
};

struct connection {
    PyObject ob_base;
    pp_backend *backend; /* NULL once detached */
    size_t page_size;
    unsigned forks; /* fork_count when it was made */
    bool is_closed;
    size_t pins; /* a closed connection stays attached until the last has gone: see pin.h */
    LIST_HEAD(, lease) leases;

    bool is_taken;
    pthread_t holder; /* 0 while the turn is being handed over */
    unsigned waiters;
    sem_t handover;

    struct chore *chores;
    size_t chore_count, chore_capacity;
    bool has_work; /* a chore may have become possible */

    PyObject *owner; /* the badge of whoever has the open transaction, or NULL */
    bool owes_rollback;
    bool lost_deadlock; /* since the last transaction began */

    /* While the library is being called, without the GIL. */
    PyThreadState *thread;
    uint64_t signals_checked_ms;
    bool was_raised; /* by a signal handler */
    sigjmp_buf escape;
};

/* Goes up in the child. */
extern unsigned fork_count;

static inline bool
connection_is_inherited(const struct connection *self)
{
    return self->forks != fork_count;
}

/* Those that return an int give -1 with an exception. */
int connection_check(const struct connection *self);
int connection_take_turn(struct connection *self);
/* The same, but not during another caller's transaction, nor if the lease has ended. That may be NULL. */
int connection_enter(struct connection *self, const struct lease *lease);
/* Leaves any exception as it is. */
void connection_leave(struct connection *self);

/* The arguments and results of a function that calls the library. */
struct call {
    ssize_t (*function)(struct call *call);
    bool is_final; /* -EINTR has undone something, so it cannot be repeated */
    pp_backend *backend;
    pp_file *file;
    pp_stream *stream;
    pp_page page;
    const char *name, *second_name;
    void *memory;
    uint64_t length, offset;
    unsigned flags;
};

/*
 * With the turn: runs it without the GIL, and runs signal handlers while it waits. Returns its result, or -1
 * with an exception. A handler may raise one though the call succeeds, so the caller must look for new
 * handles.
 */
ssize_t connection_run(struct connection *self, struct call *call);
/* The same, with a turn of its own, on the lease's file if there is one. */
ssize_t connection_call(struct connection *self, const struct lease *lease, struct call *call);
/* For pp_on_wait(). */
void connection_on_wait(void *connection);

void connection_add_chore(struct connection *self, struct chore chore);
/* Does what is owed now, if the turn is free. */
void connection_settle(struct connection *self);

/* None for a call that succeeded. */
static inline PyObject *
none_unless_failed(ssize_t result)
{
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

void *lease_new(PyTypeObject *type, struct connection *connection, void (*end)(struct lease *self));
void lease_begin(struct lease *self, pp_file *file);
void lease_hand_over(struct lease *self, struct lease *heir);
int lease_check(const struct lease *self);
void lease_end(struct lease *self);
/* Those in that file; all, if it is NULL. */
void leases_end(struct connection *connection, const pp_file *file);
/* A method, which ignores its arguments. */
PyObject *lease_close(PyObject *self, PyObject *unused);
void lease_dealloc(PyObject *self);

#endif

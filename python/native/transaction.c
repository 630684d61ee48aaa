/* transaction.c - Transaction. It is in C so that no signal handler can raise between its steps. */
#include "transaction.h"

#include "page.h"

struct transaction {
    PyObject ob_base;
    struct connection *connection;
    bool is_durable;
    bool is_open;
    bool began_with_pages;
    bool lost_deadlock;
};

void
transaction_abandon(struct connection *connection)
{
    if (connection->owner) {
        connection->owes_rollback = connection->has_work = true;
        Py_CLEAR(connection->owner);
    }
}

static PyObject *
transaction_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *connection;
    int is_durable;

    if (!PyArg_ParseTuple(args, "O!p", connection_type, &connection, &is_durable))
        return NULL;

    struct transaction *self = object_new(type);

    if (self) {
        self->connection = (struct connection *) Py_NewRef(connection);
        self->is_durable = is_durable;
    }
    return (PyObject *) self;
}

static ssize_t
call_begin(struct call *call)
{
    return pp_begin(call->backend, 0);
}

/* The library would let the transaction change a page under another caller's lock, as both are one backend.
 */
static int
begin(struct transaction *self)
{
    struct connection *connection = self->connection;

    if (connection->owner)
        return refuse(EBUSY, "a transaction is already open on this connection");

    int pages = pages_require_mine(connection);
    PyObject *badge = pages < 0 ? NULL : badge_new();

    if (!badge || connection_run(connection, &(struct call){.function = call_begin}) < 0) {
        /* A signal handler may have raised though it began, and then later calls would join it. */
        connection->owes_rollback = connection->has_work = true;
        Py_XDECREF(badge);
        return -1;
    }
    connection->owner = badge;
    connection->lost_deadlock = false;
    self->began_with_pages = pages > 0;
    self->is_open = true;
    if (connection->is_closed)
        transaction_abandon(connection);
    return 0;
}

static PyObject *
transaction_enter(struct transaction *self, PyObject *Py_UNUSED(unused))
{
    if (connection_enter(self->connection, NULL) < 0)
        return NULL;

    int status = begin(self);

    connection_leave(self->connection);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static void
roll_back(struct transaction *self)
{
    if (self->is_open) {
        self->is_open = false;
        self->lost_deadlock = self->connection->lost_deadlock;
        transaction_abandon(self->connection);
        connection_settle(self->connection);
    }
}

static ssize_t
call_commit(struct call *call)
{
    return pp_commit(call->backend);
}

static ssize_t
call_await_latest(struct call *call)
{
    return pp_await(call->backend, PP_LATEST, 0);
}

/* Frameworks may leave a `with` in another context than they entered it in, so having the object is enough.
 */
static ssize_t
commit(struct transaction *self)
{
    struct connection *connection = self->connection;

    if (connection_take_turn(connection) < 0)
        return -1;

    ssize_t status = self->is_open ? 0 : refuse(EINVAL, "the transaction is not open");

    if (status == 0) {
        self->is_open = false;
        status = connection_run(connection, &(struct call){.function = call_commit, .is_final = true});
        self->lost_deadlock = connection->lost_deadlock;
        connection->has_work = true; /* files that it kept open */
        Py_CLEAR(connection->owner);
    }
    if (status == 0 && self->is_durable)
        status = connection_run(connection, &(struct call){.function = call_await_latest});
    connection_leave(connection);
    return status;
}

static PyObject *
transaction_exit(struct transaction *self, PyObject *const *args, Py_ssize_t count)
{
    ssize_t status = count > 0 && args[0] == Py_None ? commit(self) : 0;

    roll_back(self);
    return none_unless_failed(status);
}

/* A deadlock that one of the caller's own pages is part of would only come back. */
static PyObject *
transaction_get_is_worth_retrying(struct transaction *self, void *Py_UNUSED(unused))
{
    return PyBool_FromLong(self->lost_deadlock && !self->began_with_pages);
}

static void
transaction_dealloc(struct transaction *self)
{
    roll_back(self);
    Py_DECREF((PyObject *) self->connection);
    object_free(self);
}

static PyMethodDef methods[] = {
    {"__enter__", METHOD(transaction_enter), METH_NOARGS, NULL},
    {"__exit__", METHOD(transaction_exit), METH_FASTCALL, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "_is_worth_retrying", .get = (getter) transaction_get_is_worth_retrying},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "What Pool.transaction() returns. Its block commits, unless an exception leaves it."},
    {Py_tp_new, transaction_new},
    {Py_tp_dealloc, transaction_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec transaction_spec = {"pinpool.Transaction", sizeof(struct transaction), 0, FINAL_TYPE, slots};

/* connection.c - Connection: the calls on a backend. pinpool.Pool gives them their public form. */
#include "connection.h"

#include "transaction.h"

#include <fcntl.h>

/* They belong to the tuple. Free the array with PyMem_Free. */
static const char **
texts_of(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **texts = PyMem_Calloc((size_t) count + 1, sizeof *texts);

    if (!texts)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; texts && i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &texts[i])) {
            PyMem_Free(texts);
            return NULL;
        }
    }
    return texts;
}

static int
attach(struct connection *self, const char *dir, const char *const settings[], bool starts)
{
    PyThreadState *thread = PyEval_SaveThread();
    int status = starts ? pp_attach_or_start(dir, settings, &self->backend) : pp_attach(dir, &self->backend);

    PyEval_RestoreThread(thread);
    if (status < 0 || (status = pp_on_wait(self->backend, connection_on_wait, self)) < 0)
        return refuse(-status, pp_errmsg());
    self->page_size = pp_page_size(self->backend);
    return 0;
}

static PyObject *
connection_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *dir = NULL;
    PyObject *settings;
    int starts;

    if (!PyArg_ParseTuple(args, "O&O!p", to_path_or_none, &dir, &PyTuple_Type, &settings, &starts))
        return NULL;

    const char **texts = texts_of(settings);
    struct connection *self = texts ? object_new(type) : NULL;

    if (self) {
        self->forks = fork_count;
        sem_init(&self->handover, 0, 0);
        if (attach(self, dir ? PyBytes_AsString(dir) : NULL, texts, starts) < 0)
            Py_CLEAR(self);
    }
    PyMem_Free(texts);
    Py_XDECREF(dir);
    return (PyObject *) self;
}

/* A call that is under way is interrupted, and finishes the closing. */
static PyObject *
connection_close(struct connection *self, PyObject *Py_UNUSED(unused))
{
    if (!self->is_closed) {
        self->is_closed = true;
        if (self->thread)
            pp_interrupt(self->backend);
        transaction_abandon(self);
        leases_end(self, NULL);
        connection_settle(self);
    }
    return Py_NewRef(Py_None);
}

static void
connection_dealloc(struct connection *self)
{
    self->is_closed = true;
    connection_settle(self);
    for (size_t i = 0; i < self->chore_count; i++)
        free(self->chores[i].memory);
    free(self->chores);
    sem_destroy(&self->handover);
    object_free(self);
}

/* For a call that is no part of a transaction, whoever has one open. */
static ssize_t
call_aside(struct connection *self, struct call *call)
{
    if (connection_take_turn(self) < 0)
        return -1;

    ssize_t result = connection_run(self, call);

    connection_leave(self);
    return result;
}

static ssize_t
call_set(struct call *call)
{
    return pp_set(call->backend, call->name, call->second_name);
}

static PyObject *
connection_set(struct connection *self, PyObject *args)
{
    struct call call = {.function = call_set};

    return PyArg_ParseTuple(args, "ss", &call.name, &call.second_name)
               ? none_unless_failed(connection_call(self, NULL, &call))
               : NULL;
}

static ssize_t
call_stat(struct call *call)
{
    return pp_stat(call->backend, call->name, &call->length);
}

static PyObject *
connection_stat(struct connection *self, PyObject *name)
{
    struct call call = {.function = call_stat};

    return PyArg_Parse(name, "s", &call.name) && call_aside(self, &call) >= 0
               ? PyLong_FromUnsignedLongLong(call.length)
               : NULL;
}

static ssize_t
call_checkpoint(struct call *call)
{
    return pp_checkpoint(call->backend);
}

static PyObject *
connection_checkpoint(struct connection *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(connection_call(self, NULL, &(struct call){.function = call_checkpoint}));
}

static ssize_t
call_rename(struct call *call)
{
    return pp_rename(call->backend, call->name, call->second_name);
}

static PyObject *
connection_rename(struct connection *self, PyObject *args)
{
    struct call call = {.function = call_rename, .is_final = true};

    return PyArg_ParseTuple(args, "yy", &call.name, &call.second_name)
               ? none_unless_failed(connection_call(self, NULL, &call))
               : NULL;
}

static ssize_t
call_unlink(struct call *call)
{
    return pp_unlink(call->backend, call->name, call->flags);
}

static PyObject *
connection_unlink(struct connection *self, PyObject *args)
{
    struct call call = {.function = call_unlink, .is_final = true};
    int segmented;

    if (!PyArg_ParseTuple(args, "yp", &call.name, &segmented))
        return NULL;
    call.flags = segmented ? PP_SEGMENTED : 0;
    return none_unless_failed(connection_call(self, NULL, &call));
}

static ssize_t
call_mark(struct call *call)
{
    return pp_mark(call->backend, &call->offset);
}

static PyObject *
connection_mark(struct connection *self, PyObject *Py_UNUSED(unused))
{
    struct call call = {.function = call_mark};

    return call_aside(self, &call) < 0 ? NULL : PyLong_FromUnsignedLongLong(call.offset);
}

static ssize_t
call_await(struct call *call)
{
    int status = pp_await(call->backend, call->offset, call->flags);

    return status == -EINPROGRESS ? 0 : status < 0 ? status : 1;
}

static PyObject *
connection_await_mark(struct connection *self, PyObject *args)
{
    unsigned long long mark;
    int blocks;
    int remote;

    if (!PyArg_ParseTuple(args, "Kpp", &mark, &blocks, &remote))
        return NULL;

    ssize_t result =
        call_aside(self, &(struct call){.function = call_await,
                                        .offset = mark,
                                        .flags = (blocks ? 0 : PP_ASYNC) | (remote ? PP_REMOTE : 0)});

    return result < 0 ? NULL : PyBool_FromLong(result);
}

static ssize_t
call_event_fd(struct call *call)
{
    int fd;
    int status = pp_event_fd(call->backend, &fd);

    return status < 0 ? status : fd;
}

/* The copy is made within the turn, since the original is closed with the connection. */
static PyObject *
connection_copy_event_fd(struct connection *self, PyObject *Py_UNUSED(unused))
{
    if (connection_take_turn(self) < 0)
        return NULL;

    int fd = (int) connection_run(self, &(struct call){.function = call_event_fd});

    if (fd >= 0 && (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        PyErr_SetFromErrno(PyExc_OSError);
    connection_leave(self);
    return fd < 0 ? NULL : PyLong_FromLong(fd);
}

static ssize_t
call_event_clear(struct call *call)
{
    return pp_event_clear(call->backend);
}

static PyObject *
connection_clear_event(struct connection *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(call_aside(self, &(struct call){.function = call_event_clear}));
}

static PyObject *
connection_get_page_size(struct connection *self, void *Py_UNUSED(unused))
{
    return PyLong_FromSize_t(self->page_size);
}

static PyObject *
connection_get_closed(struct connection *self, void *Py_UNUSED(unused))
{
    return PyBool_FromLong(self->is_closed);
}

static PyMethodDef methods[] = {
    {"close", METHOD(connection_close), METH_NOARGS, NULL},
    {"set", METHOD(connection_set), METH_VARARGS, NULL},
    {"stat", METHOD(connection_stat), METH_O, NULL},
    {"checkpoint", METHOD(connection_checkpoint), METH_NOARGS, NULL},
    {"rename", METHOD(connection_rename), METH_VARARGS, NULL},
    {"unlink", METHOD(connection_unlink), METH_VARARGS, NULL},
    {"mark", METHOD(connection_mark), METH_NOARGS, NULL},
    {"await_mark", METHOD(connection_await_mark), METH_VARARGS, NULL},
    {"copy_event_fd", METHOD(connection_copy_event_fd), METH_NOARGS, NULL},
    {"clear_event", METHOD(connection_clear_event), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "page_size", .get = (getter) connection_get_page_size},
    {.name = "closed", .get = (getter) connection_get_closed},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, connection_new},
    {Py_tp_dealloc, connection_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec connection_spec = {"pinpool._native.Connection", sizeof(struct connection), 0, FINAL_TYPE, slots};

/* stream.c - Stream. The library never calls Python for a block: a list of them is copied first. */
#include "stream.h"

#include "page.h"
#include "transaction.h"

struct block_list {
    size_t next, count;
    pp_block blocks[];
};

struct stream {
    struct lease lease;
    pp_stream *handle;
    struct block_list *list; /* NULL for a range */
    PyObject *page;          /* the last that it gave */
    bool has_finished;
};

static struct block_list *
list_blocks(PyObject *iterable)
{
    PyObject *tuple = PySequence_Tuple(iterable);

    if (!tuple)
        return NULL;

    size_t count = (size_t) PyTuple_Size(tuple);
    struct block_list *list = calloc(1, sizeof *list + count * sizeof *list->blocks);

    if (!list)
        PyErr_NoMemory();
    while (list && list->count < count) {
        if (to_amount(PyTuple_GetItem(tuple, (Py_ssize_t) list->count), &list->blocks[list->count])) {
            list->count++;
        } else {
            free(list);
            list = NULL;
        }
    }
    Py_DECREF(tuple);
    return list;
}

static pp_block
next_block(void *arg, void *Py_UNUSED(extra))
{
    struct block_list *list = arg;

    return list->next < list->count ? list->blocks[list->next++] : PP_END;
}

static void
release_page(struct stream *self)
{
    PyObject *page = self->page;

    self->page = NULL;
    if (page)
        lease_end((struct lease *) page);
    Py_XDECREF(page);
}

static void
end_stream(struct lease *lease)
{
    struct stream *self = (struct stream *) lease;

    connection_add_chore(lease->connection, (struct chore){.stream = self->handle, .memory = self->list});
    release_page(self);
}

static ssize_t
call_open(struct call *call)
{
    return call->memory ? pp_stream_open(call->file, next_block, call->memory, 0, call->flags, &call->stream)
                        : pp_stream_range(call->file, 0, PP_END, call->flags, &call->stream);
}

/* Takes call->memory over. */
static PyObject *
open_in_turn(struct lease *file, struct call *call)
{
    struct stream *self = lease_new(stream_type, file->connection, end_stream);

    call->file = file->file;
    if (self && connection_run(file->connection, call) == 0 && lease_check(file) == 0) {
        self->handle = call->stream;
        self->list = call->memory;
        lease_begin(&self->lease, file->file);
        return (PyObject *) self;
    }
    connection_add_chore(file->connection, (struct chore){.stream = call->stream, .memory = call->memory});
    Py_XDECREF((PyObject *) self);
    return NULL;
}

PyObject *
stream_open(struct lease *file, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"blocks", "exclusive", "bulk", NULL};
    struct call call = {.function = call_open};
    PyObject *blocks = Py_None;
    int exclusive = false;
    int bulk = false;

    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O$pp:stream", names, &blocks, &exclusive, &bulk) ||
        (blocks != Py_None && !(call.memory = list_blocks(blocks))))
        return NULL;
    if (connection_enter(file->connection, file) < 0) {
        free(call.memory);
        return NULL;
    }
    call.flags = transaction_lock_flags(file->connection, exclusive) | (bulk ? PP_BULK : 0);

    PyObject *stream = open_in_turn(file, &call);

    connection_leave(file->connection);
    return stream;
}

static ssize_t
call_next(struct call *call)
{
    return pp_stream_next(call->stream, &call->page, NULL);
}

static PyObject *
stream_next(struct stream *self)
{
    struct connection *connection = self->lease.connection;

    if (self->has_finished)
        return NULL;
    release_page(self);
    if (connection_enter(connection, &self->lease) < 0)
        return NULL;

    PyObject *page =
        page_from_call(&self->lease, &(struct call){.function = call_next, .stream = self->handle});
    PyObject *other_threads_page = self->page;

    self->page = Py_XNewRef(page);
    self->has_finished = !page && !PyErr_Occurred();
    connection_leave(connection);
    Py_XDECREF(other_threads_page);
    if (self->has_finished)
        lease_end(&self->lease);
    return page;
}

static PyMethodDef methods[] = {
    {"close", lease_close, METH_NOARGS,
     "close($self, /)\n--\n\nRelease the last page, and those read ahead."},
    {"__enter__", object_enter, METH_NOARGS, NULL},
    {"__exit__", lease_close, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "An iterator over pages. Each is released at the next step, or when the stream goes."},
    {Py_tp_dealloc, lease_dealloc},
    {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, stream_next},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec stream_spec = {"pinpool.Stream", sizeof(struct stream), 0, INNER_TYPE, slots};

/* page.c - Page. Python never gets a writable pointer: an edit is a copy. */
#include "page.h"

#include "pin.h"

struct page {
    struct lease lease;
    pp_page locked;
    struct pin *pin;
    PyObject *view;  /* the last that `data` gave */
    PyObject *badge; /* of the caller who pinned it */
    bool is_checked; /* by the present pages_require_mine() */
};

static void
end_page(struct lease *lease)
{
    struct page *self = (struct page *) lease;
    PyObject *pin = (PyObject *) self->pin;
    PyObject *view = self->view;
    PyObject *badge = self->badge;

    connection_add_chore(lease->connection, (struct chore){.page = self->locked});
    self->pin = NULL;
    self->view = self->badge = NULL;
    pin_retire_view(view);
    Py_XDECREF(pin);
    Py_XDECREF(badge);
}

static int
furnish(struct page *self, const struct lease *parent)
{
    pp_page second;

    if (lease_check(parent) < 0)
        return -1;

    int status = pp_retain(&self->locked, &second);

    if (status < 0)
        return refuse(-status, pp_errmsg());
    return (self->pin = pin_new(parent->connection, second)) ? 0 : -1;
}

/* Whatever can run other code comes first, so that nobody meets a page that is half made. */
PyObject *
page_from_call(const struct lease *parent, struct call *call)
{
    PyObject *badge = badge_new();
    struct page *self = badge ? lease_new(page_type, parent->connection, end_page) : NULL;

    if (!self) {
        Py_XDECREF(badge);
        return NULL;
    }

    ssize_t result = connection_run(parent->connection, call);

    self->locked = call->page;
    self->badge = badge;
    if (result >= 0 && call->page.data && furnish(self, parent) == 0) {
        lease_begin(&self->lease, parent->file);
        return (PyObject *) self;
    }
    end_page(&self->lease);
    Py_DECREF((PyObject *) self);
    return NULL;
}

static struct page *
find_page(struct lease *from, bool is_checked)
{
    while (from && (from->end != end_page || ((struct page *) from)->is_checked != is_checked))
        from = LIST_NEXT(from, link);
    return (struct page *) from;
}

/* Looking at a badge can release any page, so each search starts afresh. */
int
pages_require_mine(struct connection *connection)
{
    struct page *page;
    int count = 0;

    while ((page = find_page(LIST_FIRST(&connection->leases), true)))
        page->is_checked = false;
    for (; (page = find_page(LIST_FIRST(&connection->leases), false)); count++) {
        Py_INCREF((PyObject *) page);
        page->is_checked = true;

        int is_mine = badge_is_mine(&page->badge);

        Py_DECREF((PyObject *) page);
        if (is_mine < 0)
            return -1;
        if (is_mine == 0)
            return refuse(EBUSY, "a transaction cannot begin while another thread or task has a page of this "
                                 "connection");
    }
    return count;
}

/* The program may have released the last view itself. */
static PyObject *
page_get_data(struct page *self, void *Py_UNUSED(unused))
{
    if (self->view && PyObject_Size(self->view) < 0) {
        PyErr_Clear();
        Py_CLEAR(self->view);
    }
    if (lease_check(&self->lease) < 0)
        return NULL;
    if (self->view)
        return Py_NewRef(self->view);

    PyObject *pin = Py_NewRef((PyObject *) self->pin);
    PyObject *view = PyMemoryView_FromObject(pin);

    if (view && self->pin && !self->view)
        self->view = Py_NewRef(view);
    Py_DECREF(pin);
    return view;
}

static PyObject *
page_get_block(struct page *self, void *Py_UNUSED(unused))
{
    return PyLong_FromUnsignedLongLong(self->locked.block);
}

static ssize_t
call_edit(struct call *call)
{
    void *bytes;
    int status = pp_edit(&call->page, call->offset, call->length, &bytes);

    if (status == 0)
        memmove(bytes, call->memory, call->length);
    return status;
}

static ssize_t
call_edit_and_commit(struct call *call)
{
    ssize_t status = call_edit(call);

    if (status < 0 || (status = pp_commit(call->backend)) < 0)
        pp_rollback(call->backend);
    return status;
}

static PyObject *
page_write(struct page *self, PyObject *args)
{
    struct connection *connection = self->lease.connection;
    struct call call = {.page = self->locked};
    Py_buffer data;

    if (!PyArg_ParseTuple(args, "y*O&:write", &data, to_amount, &call.offset))
        return NULL;
    call.memory = data.buf;
    call.length = (uint64_t) data.len;

    ssize_t result = connection_enter(connection, &self->lease);

    if (result == 0) {
        call.function = connection->owner ? call_edit : call_edit_and_commit;
        result = connection_run(connection, &call);
        connection_leave(connection);
    }
    PyBuffer_Release(&data);
    return none_unless_failed(result);
}

/* So that `file.pin(0).data` is of use, the lock passes to a Page that lasts as long as the views. */
static void
bequeath(struct page *self)
{
    struct pin *pin = self->pin;
    struct page *heir = lease_new(page_type, self->lease.connection, end_page);

    if (!heir) {
        PyErr_Clear();
        return;
    }
    heir->locked = self->locked;
    heir->badge = self->badge;
    pin->heir = (PyObject *) heir;
    lease_hand_over(&self->lease, &heir->lease);
    Py_XDECREF(self->view);
    Py_DECREF((PyObject *) pin);
}

static void
page_dealloc(struct page *self)
{
    if (self->lease.file && self->pin && self->pin->is_exported) {
        PyObject *type, *value, *traceback;

        PyErr_Fetch(&type, &value, &traceback);
        bequeath(self);
        PyErr_Restore(type, value, traceback);
    }
    lease_dealloc((PyObject *) self);
}

static PyMethodDef methods[] = {
    {"write", METHOD(page_write), METH_VARARGS,
     "write($self, data, offset, /)\n--\n\n"
     "Change the page at that offset in it, which needs exclusive=True. Outside a transaction it commits."},
    {"release", lease_close, METH_NOARGS, "release($self, /)\n--\n\nUnlock and unpin the page."},
    {"__enter__", object_enter, METH_NOARGS, NULL},
    {"__exit__", lease_close, METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "data", .get = (getter) page_get_data, .doc = "A read-only memoryview of the page in the pool."},
    {.name = "block", .get = (getter) page_get_block, .doc = "The page's number in its file."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A page that is pinned and locked, until it is released, or it and its views are gone."},
    {Py_tp_dealloc, page_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec page_spec = {"pinpool.Page", sizeof(struct page), 0, INNER_TYPE, slots};

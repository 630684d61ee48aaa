/* lease.c - what files, pages and streams have in common: each ends once, whoever asks first. */
#include "connection.h"

void *
lease_new(PyTypeObject *type, struct connection *connection, void (*end)(struct lease *self))
{
    struct lease *self = object_new(type);

    if (self) {
        self->connection = (struct connection *) Py_NewRef((PyObject *) connection);
        self->end = end;
    }
    return self;
}

void
lease_begin(struct lease *self, pp_file *file)
{
    self->file = file;
    LIST_INSERT_HEAD(&self->connection->leases, self, link);
}

void
lease_hand_over(struct lease *self, struct lease *heir)
{
    lease_begin(heir, self->file);
    LIST_REMOVE(self, link);
    self->file = NULL;
}

int
lease_check(const struct lease *self)
{
    PyTypeObject *type = Py_TYPE((PyObject *) self);

    if (connection_check(self->connection) < 0)
        return -1;
    return self->file ? 0
                      : refuse(EBADF, type == page_type     ? "the page was released"
                                      : type == stream_type ? "the stream is closed"
                                                            : "the file is closed");
}

/* `end` can run code that frees the lease. */
void
lease_end(struct lease *self)
{
    if (!self->file)
        return;

    PyObject *connection = Py_NewRef((PyObject *) self->connection);
    PyObject *type, *value, *traceback;

    PyErr_Fetch(&type, &value, &traceback);
    LIST_REMOVE(self, link);
    self->file = NULL;
    self->end(self);
    connection_settle((struct connection *) connection);
    Py_DECREF(connection);
    PyErr_Restore(type, value, traceback);
}

void
leases_end(struct connection *connection, const pp_file *file)
{
    for (struct lease *lease = LIST_FIRST(&connection->leases); lease;) {
        if (!file || lease->file == file) {
            lease_end(lease);
            lease = LIST_FIRST(&connection->leases);
        } else {
            lease = LIST_NEXT(lease, link);
        }
    }
}

PyObject *
lease_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    lease_end((struct lease *) self);
    return Py_NewRef(Py_None);
}

void
lease_dealloc(PyObject *self)
{
    struct lease *lease = (struct lease *) self;

    lease_end(lease);
    Py_XDECREF((PyObject *) lease->connection);
    object_free(self);
}

/* file.c - File: the calls on an open file. pinpool.File adds to it what is better said in Python. */
#include "page.h"
#include "stream.h"
#include "transaction.h"

enum {
    ASYNC_RUN_PAGES = 32
};

struct file {
    struct lease lease;
    pp_file *handle;
};

static ssize_t
call_on(struct file *self, struct call *call)
{
    return connection_call(self->lease.connection, &self->lease, call);
}

/* ---- Opening and closing ---- */

static void
end_file(struct lease *lease)
{
    connection_add_chore(lease->connection, (struct chore){.file = ((struct file *) lease)->handle});
}

static ssize_t
call_open(struct call *call)
{
    return pp_open(call->backend, call->name, call->flags, &call->file);
}

static int
open_in_turn(struct file *self, struct call *call)
{
    struct connection *connection = self->lease.connection;
    ssize_t result = connection_run(connection, call);

    self->handle = call->file;
    if (result < 0 || connection_check(connection) < 0) {
        end_file(&self->lease);
        return -1;
    }
    lease_begin(&self->lease, self->handle);
    return 0;
}

static PyObject *
file_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct call call = {.function = call_open};
    struct connection *connection;

    if (!PyArg_ParseTuple(args, "O!yI", connection_type, &connection, &call.name, &call.flags))
        return NULL;

    struct file *self = lease_new(type, connection, end_file);
    int status = self ? connection_enter(connection, NULL) : -1;

    if (status == 0) {
        status = open_in_turn(self, &call);
        connection_leave(connection);
    }
    if (status < 0)
        Py_CLEAR(self);
    return (PyObject *) self;
}

/* A file that is merely collected leaves its pages and streams open. */
static PyObject *
file_close(struct file *self, PyObject *Py_UNUSED(unused))
{
    if (self->lease.file)
        leases_end(self->lease.connection, self->lease.file);
    return Py_NewRef(Py_None);
}

static PyObject *
file_get_closed(struct file *self, void *Py_UNUSED(unused))
{
    return PyBool_FromLong(!self->lease.file);
}

/* ---- Copying ---- */

static ssize_t
call_pread(struct call *call)
{
    return pp_pread(call->file, call->memory, call->length, call->offset);
}

/* Makes a call that fills call->memory, and returns that as bytes. */
static PyObject *
read_bytes(struct file *self, struct call *call, ssize_t (*make)(struct file *self, struct call *call))
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t) call->length);

    if (!bytes)
        return NULL;
    call->memory = PyBytes_AsString(bytes);

    ssize_t length = make(self, call);

    if (length == (ssize_t) call->length)
        return bytes;

    PyObject *shorter = length < 0 ? NULL : PyBytes_FromStringAndSize(call->memory, length);

    Py_DECREF(bytes);
    return shorter;
}

static PyObject *
file_pread(struct file *self, PyObject *const *args, Py_ssize_t count)
{
    struct call call = {.function = call_pread};

    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "pread() takes exactly 2 arguments (%zd given)", count);
    return to_amount(args[0], &call.length) && to_amount(args[1], &call.offset)
               ? read_bytes(self, &call, call_on)
               : NULL;
}

/* Gives the buffer back. */
static ssize_t
call_on_buffer(struct file *self, struct call *call, Py_buffer *buffer)
{
    call->memory = buffer->buf;
    call->length = (uint64_t) buffer->len;

    ssize_t result = call_on(self, call);

    PyBuffer_Release(buffer);
    return result;
}

static PyObject *
copy_at_offset(struct file *self, PyObject *args, const char *format, ssize_t (*function)(struct call *call))
{
    struct call call = {.function = function};
    Py_buffer buffer;

    if (!PyArg_ParseTuple(args, format, &buffer, to_amount, &call.offset))
        return NULL;

    ssize_t length = call_on_buffer(self, &call, &buffer);

    return length < 0 ? NULL : PyLong_FromSsize_t(length);
}

static PyObject *
file_pread_into(struct file *self, PyObject *args)
{
    return copy_at_offset(self, args, "w*O&:pread_into", call_pread);
}

static ssize_t
call_pwrite(struct call *call)
{
    return pp_pwrite(call->file, call->memory, call->length, call->offset);
}

static PyObject *
file_pwrite(struct file *self, PyObject *args)
{
    return copy_at_offset(self, args, "y*O&:pwrite", call_pwrite);
}

static ssize_t
call_append(struct call *call)
{
    return pp_append(call->file, call->memory, call->length, &call->offset);
}

static PyObject *
file_append(struct file *self, PyObject *data)
{
    struct call call = {.function = call_append};
    Py_buffer buffer;

    return PyObject_GetBuffer(data, &buffer, PyBUF_SIMPLE) == 0 && call_on_buffer(self, &call, &buffer) == 0
               ? PyLong_FromUnsignedLongLong(call.offset)
               : NULL;
}

/* ---- Reading without a wait ---- */

/* A pin past the end takes the transaction's lock on that end, for which pp_pread might otherwise wait. */
static int
keep_end(const struct call *call)
{
    pp_page none;
    int status = pp_pin(call->file, INT64_MAX, call->flags, &none);

    return status == -ERANGE ? 0 : status;
}

static void
start_reads(pp_file *file, pp_block first, pp_block last)
{
    pp_page page;

    for (pp_block block = first; block <= last; block++)
        if (pp_pin(file, block, PP_ASYNC, &page) == 0)
            pp_release(&page);
}

/* Copies the pages that can be locked now. If the first cannot, it leaves PP_ASYNC in call->flags. */
static ssize_t
call_pread_some(struct call *call)
{
    uint64_t page_size = pp_page_size(call->backend);
    uint64_t done = 0;
    ssize_t status = call->flags & PP_HOLD ? keep_end(call) : 0;

    for (uint64_t wanted = 0; status == (ssize_t) wanted && done < call->length;) {
        uint64_t offset = call->offset + done;
        pp_page page;

        wanted = Py_MIN(call->length - done, page_size - offset % page_size);
        if ((status = pp_pin(call->file, offset / page_size, call->flags, &page)) == 0) {
            status = pp_pread(call->file, (char *) call->memory + done, wanted, offset);
            done += (uint64_t) Py_MAX(status, 0);
            pp_release(&page);
        } else if (status == -EINPROGRESS) {
            start_reads(call->file, offset / page_size + 1, (call->offset + call->length - 1) / page_size);
        }
    }
    if (status < 0 && status != -ERANGE && status != -EINPROGRESS)
        return status;
    if (status != -EINPROGRESS || done > 0)
        call->flags &= ~(unsigned) PP_ASYNC;
    return (ssize_t) done;
}

static ssize_t
call_with_lock_flags(struct file *self, struct call *call)
{
    struct connection *connection = self->lease.connection;

    if (connection_enter(connection, &self->lease) < 0)
        return -1;
    call->file = self->handle;
    call->flags = transaction_lock_flags(connection, false) | PP_ASYNC;

    ssize_t result = connection_run(connection, call);

    connection_leave(connection);
    return result;
}

static PyObject *
file_pread_some(struct file *self, PyObject *args)
{
    struct call call = {.function = call_pread_some};

    if (!PyArg_ParseTuple(args, "O&O&:pread_async", to_amount, &call.length, to_amount, &call.offset))
        return NULL;
    call.length = Py_MIN(call.length, ASYNC_RUN_PAGES * self->lease.connection->page_size);

    PyObject *bytes = read_bytes(self, &call, call_with_lock_flags);

    if (!bytes || !(call.flags & PP_ASYNC))
        return bytes;
    Py_DECREF(bytes);
    return Py_NewRef(Py_None);
}

/* ---- Pages ---- */

static ssize_t
call_pin(struct call *call)
{
    return pp_pin(call->file, call->offset, call->flags, &call->page);
}

static PyObject *
file_pin(struct file *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"block", "exclusive", "wait", NULL};
    struct connection *connection = self->lease.connection;
    struct call call = {.function = call_pin, .file = self->handle};
    int exclusive = false;
    int waits = true;

    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&|$pp:pin", names, to_amount, &call.offset, &exclusive,
                                     &waits) ||
        connection_enter(connection, &self->lease) < 0)
        return NULL;
    call.flags = transaction_lock_flags(connection, exclusive) | (waits ? 0 : PP_NOWAIT);

    PyObject *page = page_from_call(&self->lease, &call);

    connection_leave(connection);
    return page;
}

/* ---- The file as a whole ---- */

static ssize_t
call_size(struct call *call)
{
    return pp_size(call->file, &call->length);
}

static PyObject *
file_size(struct file *self, PyObject *Py_UNUSED(unused))
{
    struct call call = {.function = call_size};

    return call_on(self, &call) < 0 ? NULL : PyLong_FromUnsignedLongLong(call.length);
}

static ssize_t
call_extend(struct call *call)
{
    return pp_extend(call->file, (uint32_t) call->length, &call->offset);
}

static PyObject *
file_extend(struct file *self, PyObject *count)
{
    struct call call = {.function = call_extend};

    if (!to_amount(count, &call.length))
        return NULL;

    ssize_t result = call.length > UINT32_MAX ? refuse(EFBIG, "that is too many pages for one call")
                                              : call_on(self, &call);

    return result < 0 ? NULL : PyLong_FromUnsignedLongLong(call.offset);
}

static ssize_t
call_truncate(struct call *call)
{
    return pp_truncate(call->file, call->length);
}

static PyObject *
file_truncate(struct file *self, PyObject *length)
{
    struct call call = {.function = call_truncate};

    return to_amount(length, &call.length) ? none_unless_failed(call_on(self, &call)) : NULL;
}

static ssize_t
call_flush(struct call *call)
{
    return pp_flush(call->file);
}

static PyObject *
file_flush(struct file *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(call_on(self, &(struct call){.function = call_flush}));
}

static ssize_t
call_sync(struct call *call)
{
    return pp_sync(call->file);
}

static PyObject *
file_sync(struct file *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(call_on(self, &(struct call){.function = call_sync}));
}

static ssize_t
call_evict(struct call *call)
{
    return pp_evict(call->file);
}

static PyObject *
file_evict(struct file *self, PyObject *Py_UNUSED(unused))
{
    return none_unless_failed(call_on(self, &(struct call){.function = call_evict}));
}

static PyMethodDef methods[] = {
    {"pread", METHOD(file_pread), METH_FASTCALL,
     "pread($self, length, offset, /)\n--\n\nRead that many bytes, or fewer at the end of the file."},
    {"pread_into", METHOD(file_pread_into), METH_VARARGS,
     "pread_into($self, buffer, offset, /)\n--\n\nFill the buffer, and return how many bytes were read."},
    {"pwrite", METHOD(file_pwrite), METH_VARARGS,
     "pwrite($self, data, offset, /)\n--\n\nWrite all of the data, and return its length."},
    {"append", METHOD(file_append), METH_O,
     "append($self, data, /)\n--\n\nWrite at the end, whole or not at all, and return the offset."},
    {"_pread_some", METHOD(file_pread_some), METH_VARARGS, NULL},
    {"pin", METHOD(file_pin), KEYWORDS,
     "pin($self, block, *, exclusive=False, wait=True)\n--\n\nLock that page, and return it."},
    {"stream", METHOD(stream_open), KEYWORDS,
     "stream($self, blocks=None, *, exclusive=False, bulk=False)\n--\n\n"
     "Iterate over those pages, or all, reading ahead."},
    {"size", METHOD(file_size), METH_NOARGS, "size($self, /)\n--\n\nThe file's length in bytes."},
    {"extend", METHOD(file_extend), METH_O,
     "extend($self, count, /)\n--\n\nAdd that many pages of zeros, and return the first one's number."},
    {"truncate", METHOD(file_truncate), METH_O, "truncate($self, length, /)\n--\n\nSet the file's length."},
    {"flush", METHOD(file_flush), METH_NOARGS,
     "flush($self, /)\n--\n\nGive what is committed to the kernel."},
    {"sync", METHOD(file_sync), METH_NOARGS, "sync($self, /)\n--\n\nPut what is committed on the disk."},
    {"evict", METHOD(file_evict), METH_NOARGS, "evict($self, /)\n--\n\nFlush, and drop the cached pages."},
    {"close", METHOD(file_close), METH_NOARGS,
     "close($self, /)\n--\n\nClose it, with its pages and streams."},
    {"__enter__", object_enter, METH_NOARGS, NULL},
    {"__exit__", METHOD(file_close), METH_VARARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "closed", .get = (getter) file_get_closed},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, file_new},
    {Py_tp_dealloc, lease_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {0},
};

PyType_Spec file_spec = {"pinpool._native.File", sizeof(struct file), 0, FINAL_TYPE | Py_TPFLAGS_BASETYPE,
                         slots};

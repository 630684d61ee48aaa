/* pin.c - Pin, and what keeps its views true: when the page is released, and across a fork. */
#include "pin.h"

#include <sys/mman.h>

/* A library's thread may fork without the GIL. */
static pthread_mutex_t exported_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pin) exported;

/* ---- Forks ---- */

/* The parent may release a page before the child has run at all. */
static void
before_fork(void)
{
    pthread_mutex_lock(&exported_lock);
    for (struct pin *pin = LIST_FIRST(&exported); pin; pin = LIST_NEXT(pin, link))
        if ((pin->copy = malloc(pin->connection->page_size)))
            memcpy(pin->copy, pin->page.data, pin->connection->page_size);
}

static void
forget_copies(void)
{
    for (struct pin *pin = LIST_FIRST(&exported); pin; pin = LIST_NEXT(pin, link)) {
        free(pin->copy);
        pin->copy = NULL;
    }
    pthread_mutex_unlock(&exported_lock);
}

static bool
make_private(const void *data, size_t length)
{
    size_t lead = (uintptr_t) data % (size_t) getpagesize();

    return mmap((char *) data - lead, lead + length, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

/* Two passes, as several of the pool's pages may be in one of the kernel's. */
static void
after_fork_in_child(void)
{
    fork_count++;
    for (struct pin *pin = LIST_FIRST(&exported); pin; pin = LIST_NEXT(pin, link)) {
        if (!make_private(pin->page.data, pin->connection->page_size)) {
            free(pin->copy);
            pin->copy = NULL;
        }
    }
    for (struct pin *pin = LIST_FIRST(&exported); pin; pin = LIST_NEXT(pin, link))
        if (pin->copy)
            memcpy((void *) pin->page.data, pin->copy, pin->connection->page_size);
    forget_copies();
}

static int watch_error;

static void
watch(void)
{
    watch_error = pthread_atfork(before_fork, forget_copies, after_fork_in_child);
}

int
pins_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch);
    return watch_error ? refuse(watch_error, "cannot watch for forks") : 0;
}

/* ---- Views ---- */

static PyObject *
drop_weak_reference(PyObject *Py_UNUSED(pin), PyObject *reference)
{
    Py_DECREF(reference);
    return Py_NewRef(Py_None);
}

/* The weak reference owns itself, and through its callback the pin. */
static bool
keep_while_alive(PyObject *pin, PyObject *view)
{
    static PyMethodDef definition = {"drop", drop_weak_reference, METH_O, NULL};
    PyObject *callback = PyCFunction_New(&definition, pin);
    bool is_kept = callback && PyWeakref_NewRef(view, callback);

    Py_XDECREF(callback);
    return is_kept;
}

/* torch.frombuffer() keeps the pointer and only the memoryview, so even a released one must keep the pin. */
void
pin_retire_view(PyObject *view)
{
    if (view && Py_REFCNT(view) > 1) {
        PyObject *pin = PyObject_GetAttrString(view, "obj");

        if (pin && keep_while_alive(pin, view))
            Py_XDECREF(PyObject_CallMethod(view, "release", NULL));
        PyErr_Clear();
        Py_XDECREF(pin);
    }
    Py_XDECREF(view);
}

/* ---- The type ---- */

struct pin *
pin_new(struct connection *connection, pp_page page)
{
    struct pin *self = object_new(pin_type);

    if (!self) {
        connection_add_chore(connection, (struct chore){.page = page});
        return NULL;
    }
    self->connection = (struct connection *) Py_NewRef((PyObject *) connection);
    self->page = page;
    connection->pins++;
    return self;
}

static int
pin_get_buffer(struct pin *self, Py_buffer *view, int flags)
{
    if (!self->is_exported) {
        if (connection_check(self->connection) < 0)
            return -1;
        pthread_mutex_lock(&exported_lock);
        LIST_INSERT_HEAD(&exported, self, link);
        pthread_mutex_unlock(&exported_lock);
        self->is_exported = true;
    }
    return PyBuffer_FillInfo(view, (PyObject *) self, (void *) self->page.data,
                             (Py_ssize_t) self->connection->page_size, true, flags);
}

static void
pin_dealloc(struct pin *self)
{
    if (self->is_exported) {
        pthread_mutex_lock(&exported_lock);
        LIST_REMOVE(self, link);
        pthread_mutex_unlock(&exported_lock);
    }
    Py_XDECREF(self->heir);
    connection_add_chore(self->connection, (struct chore){.page = self->page});
    self->connection->pins--;
    connection_settle(self->connection);
    Py_DECREF((PyObject *) self->connection);
    object_free(self);
}

static PyType_Slot slots[] = {
    {Py_tp_doc, "Keeps a page in place while there are views of it."},
    {Py_tp_dealloc, pin_dealloc},
    {Py_bf_getbuffer, pin_get_buffer},
    {0},
};

PyType_Spec pin_spec = {"pinpool._native.Pin", sizeof(struct pin), 0, INNER_TYPE, slots};

/* module.h - the extension's types, and what its files share. It uses only the stable ABI, and pinpool.h. */
#ifndef PYTHON_MODULE_H
#define PYTHON_MODULE_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <pinpool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern PyTypeObject *connection_type, *file_type, *page_type, *pin_type, *stream_type, *transaction_type;
extern PyType_Spec connection_spec, file_spec, page_spec, pin_spec, stream_spec, transaction_spec;

#define FINAL_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
#define INNER_TYPE (FINAL_TYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)
#define METHOD(function) ((PyCFunction) (void (*)(void))(function))
#define KEYWORDS (METH_VARARGS | METH_KEYWORDS)

/* Zeroed. */
void *object_new(PyTypeObject *type);
/* The last step of a tp_dealloc. */
void object_free(void *object);
PyObject *object_enter(PyObject *self, PyObject *unused);

/* Raises the OSError of that errno, and returns -1. */
int refuse(int error, const char *message);
/* For "O&": a uint64_t that fits in an off_t. One that is negative is EINVAL, as for os.pread. */
int to_amount(PyObject *object, void *amount);
/* For "O&": a bytes object, as PyUnicode_FSConverter gives, or NULL for None. */
int to_path_or_none(PyObject *object, void *path);

/*
 * A caller is a thread, a task or a greenlet: whatever has a contextvars.Context of its own. A badge
 * remembers one. Both calls may collect garbage, and so run any code.
 */
PyObject *badge_new(void);
/* 1 or 0, or -1 with an exception. */
int badge_is_mine(PyObject **badge);

#endif

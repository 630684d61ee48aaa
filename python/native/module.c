/* module.c - pinpool._native, and what its files share. */
#include "module.h"

#include "pin.h"

PyTypeObject *connection_type, *file_type, *page_type, *pin_type, *stream_type, *transaction_type;

static PyObject *badge_variable;
static PyObject *reset_name;

void *
object_new(PyTypeObject *type)
{
    return PyType_GenericAlloc(type, 0);
}

void
object_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *) object);

    ((freefunc) PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *) type);
}

PyObject *
object_enter(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return Py_NewRef(self);
}

int
refuse(int error, const char *message)
{
    PyObject *arguments = Py_BuildValue("(iN)", error, PyUnicode_DecodeFSDefault(message));

    if (arguments)
        PyErr_SetObject(PyExc_OSError, arguments);
    Py_XDECREF(arguments);
    return -1;
}

int
to_amount(PyObject *object, void *amount)
{
    long long value = PyLong_AsLongLong(object);

    if (value < 0 && !PyErr_Occurred())
        refuse(EINVAL, "an offset, a length or a block cannot be negative");
    *(uint64_t *) amount = (uint64_t) value;
    return value >= 0;
}

int
to_path_or_none(PyObject *object, void *path)
{
    return object == Py_None ? 1 : PyUnicode_FSConverter(object, path);
}

/* It is the token of a ContextVar, which only the Context that made it can use, and only once. */
PyObject *
badge_new(void)
{
    return PyObject_CallMethod(badge_variable, "set", "(O)", Py_None);
}

int
badge_is_mine(PyObject **badge)
{
    PyObject *token = Py_NewRef(*badge);
    PyObject *next = badge_new();
    PyObject *result = next ? PyObject_CallMethodObjArgs(badge_variable, reset_name, token, NULL) : NULL;
    int is_mine = result ? 1 : PyErr_ExceptionMatches(PyExc_ValueError) ? 0 : -1;

    if (is_mine == 0)
        PyErr_Clear();
    if (is_mine == 1 && *badge == token) {
        *badge = next;
        next = token;
    }
    Py_XDECREF(result);
    Py_XDECREF(next);
    Py_DECREF(token);
    return is_mine;
}

static int
prepare_badges(void)
{
    PyObject *contextvars = PyImport_ImportModule("contextvars");

    badge_variable = contextvars ? PyObject_CallMethod(contextvars, "ContextVar", "s", "pinpool") : NULL;
    Py_XDECREF(contextvars);
    return badge_variable && (reset_name = PyUnicode_InternFromString("reset")) ? 0 : -1;
}

static int
add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *) PyType_FromSpec(spec);
    return *type ? PyModule_AddType(module, *type) : -1;
}

static int
fill(PyObject *module)
{
    return prepare_badges() || pins_watch_forks() || add_type(module, &connection_spec, &connection_type) ||
           add_type(module, &file_spec, &file_type) || add_type(module, &page_spec, &page_type) ||
           add_type(module, &pin_spec, &pin_type) || add_type(module, &stream_spec, &stream_type) ||
           add_type(module, &transaction_spec, &transaction_type) ||
           PyModule_AddIntMacro(module, PP_RDONLY) || PyModule_AddIntMacro(module, PP_CREATE) ||
           PyModule_AddIntMacro(module, PP_SEGMENTED) || PyModule_AddIntMacro(module, PP_CHECKSUM) ||
           PyModule_AddIntMacro(module, PP_POSTGRES) || PyModule_AddIntMacro(module, PP_NO_FD) ||
           PyModule_AddIntMacro(module, PP_LOGGED) ||
           PyModule_AddStringConstant(module, "version", pp_version());
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC
PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pinpool._native", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);

    if (module && fill(module))
        Py_CLEAR(module);
    return module;
}

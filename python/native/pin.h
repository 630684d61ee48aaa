/*
 * pin.h - Pin: the object behind every view of a page.
 *
 * Nothing can take a pointer back from a slice or an array. So the views have a pin of their own, with no
 * lock, and it lasts as long as this object does. Counting exports would not do: numpy.ndarray(buffer=...)
 * gives the buffer back at once, and keeps the pointer and this object.
 *
 * The child of a fork has the views but not the pins. It gets private copies of their pages, in the same
 * place.
 */
#ifndef PYTHON_PIN_H
#define PYTHON_PIN_H

#include "connection.h"

struct pin {
    PyObject ob_base;
    struct connection *connection;
    pp_page page;
    PyObject *heir; /* the Page that keeps the lock, if the program dropped its own without releasing it */
    bool is_exported;
    LIST_ENTRY(pin) link; /* among those that are */
    void *copy;           /* during a fork */
};

int pins_watch_forks(void);
/* Takes the handle over, even if it fails. */
struct pin *pin_new(struct connection *connection, pp_page page);

/* Makes a memoryview of a pin unusable, if it can, and drops that reference to it. */
void pin_retire_view(PyObject *view);

#endif

/* stream.h - Stream: an iterator over a file's pages, which reads ahead. */
#ifndef PYTHON_STREAM_H
#define PYTHON_STREAM_H

#include "connection.h"

/* File.stream() */
PyObject *stream_open(struct lease *file, PyObject *args, PyObject *keywords);

#endif

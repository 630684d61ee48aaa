/* operations.h - the table of file operations. Each function's context is the process's bufmgr. */
#ifndef WORKER_OPERATIONS_H
#define WORKER_OPERATIONS_H

#include "aio/operation.h"
#include "bufmgr/operations.h"

extern const struct operation operations[OPERATIONS];

#endif

/* check.h - verifies the invariants of a pool that is in use. */
#ifndef PROC_CHECK_H
#define PROC_CHECK_H

#include "proc/inspect.h"
#include "proc/pool.h"

unsigned check_pool(const struct pool *pool, inspect_report_fn *report, void *arg);

#endif

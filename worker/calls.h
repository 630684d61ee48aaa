/* calls.h - what a worker does for each row of operations.c. Each can be run again after a death at any
 * point. */
#ifndef WORKER_CALLS_H
#define WORKER_CALLS_H

#include "bufmgr/bufmgr.h"

typedef int errand_fn(void *context, uint32_t handle);
typedef int call_fn(void *context, struct call *call);

/* file_calls.c */
errand_fn run_clean, run_clean_at_any_cost;
call_fn run_flush, run_sync, run_sync_directories, run_checkpoint;
call_fn run_grow, run_extend, run_truncate, run_evict;

/* logging.c */
call_fn run_set_logging;
errand_fn run_make_log_room;

/* open_call.c */
call_fn run_open, run_find_to_warm;

/* name_calls.c */
call_fn run_rename, run_unlink, run_sweep;

#endif

/* calls.h - what a worker does for each call. Each can be run again after a death at any point. */
#ifndef WORKER_CALLS_H
#define WORKER_CALLS_H

#include "bufmgr/bufmgr.h"

/* Those that make pages and lengths reach the disk. */
void file_calls_register(struct bufmgr *self);

/* The file worker's. `context` is its bufmgr. */
int open_call_run(void *context, struct call *call);
void name_calls_register(struct bufmgr *self);

#endif

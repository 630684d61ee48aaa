/* internals_probe.h - times the operations of pinpool's buffer table. */
#ifndef BENCH_CONTESTANTS_INTERNALS_PROBE_H
#define BENCH_CONTESTANTS_INTERNALS_PROBE_H

#include "bench/trial/trial.h"
#include "bufmgr/bufmgr.h"

/* The pool holds no page and has no other backend. It is left that way. */
void probe_table(struct trial *trial, struct bufmgr *bufmgr);

#endif

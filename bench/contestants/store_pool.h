/* store_pool.h - a pool in the store's directory. */
#ifndef BENCH_CONTESTANTS_STORE_POOL_H
#define BENCH_CONTESTANTS_STORE_POOL_H

#include "bench/contestants/pinpool_part.h"
#include "bench/contestants/transfers.h"

/* Runs one backend. Its argument is the trial. */
void store_pool_run(struct trial *trial, pp_main_fn *fn);
uint64_t store_pool_stat(pp_backend *backend, const char *name);
/* transfers_run(), which also fails unless the pool's log did the work. */
void store_pool_transfer(struct trial *trial, pp_backend *backend, const struct store *store);

#endif

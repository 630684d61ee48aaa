/* bdb.h - what the two parts of the Berkeley DB contestant share. */
#ifndef BENCH_CONTESTANTS_BDB_H
#define BENCH_CONTESTANTS_BDB_H

#include "bench/trial/work.h"

#include <db.h>

static inline void
require(int status, const char *action)
{
    if (status != 0)
        trial_fail("Berkeley DB cannot %s: %s", action, db_strerror(status));
}

/* A handle with a cache as large as the job's pool, not yet opened. */
DB_ENV *environment_new(const struct trial *trial);
void environment_open(DB_ENV *environment, const struct trial *trial, uint32_t flags);

void bdb_run_transfers(struct trial *trial);

#endif

/* store_pool.c - runs a pool for a store, and makes sure that the store uses its log. */
#include "bench/contestants/store_pool.h"

#include "bench/contestants/pool_settings.h"

enum {
    MOST_LAG_MS = 2000 /* twice remote_interval */
};

void
store_pool_run(struct trial *trial, pp_main_fn *fn)
{
    char dir[PATH_MAX];

    if (require(pp_run(FORMAT(dir, "%s", store_path(trial, "")), pool_settings(trial), 1, fn, trial)) > 0)
        trial_fail("a backend failed: see %s", store_path(trial, "pinpool.log"));
}

uint64_t
store_pool_stat(pp_backend *backend, const char *name)
{
    uint64_t value;

    require(pp_stat(backend, name, &value));
    return value;
}

void
store_pool_transfer(struct trial *trial, pp_backend *backend, const struct store *store)
{
    uint64_t timed = transfers_run(trial, store);

    if (*trial->bucket != '\0' && store_pool_stat(backend, "remote_lag_ms") > MOST_LAG_MS)
        trial_fail("publishing has not kept up with the transfers");
    require(pp_checkpoint(backend));

    uint64_t commits = store_pool_stat(backend, "wal_commits");
    uint64_t syncs = store_pool_stat(backend, "wal_syncs");

    if (commits < timed)
        trial_fail("the transfers were not logged: the log has %" PRIu64 " commits of %" PRIu64, commits,
                   timed);
    /* A process that waits for each of its commits has at most one in each sync. */
    if (trial->job.durable && syncs * trial->job.processes < timed)
        trial_fail("the transfers did not wait for the log: %" PRIu64 " of them had %" PRIu64 " syncs", timed,
                   syncs);
    trial_record(trial, "wal_commits", (double) commits);
    trial_record(trial, "wal_syncs", (double) syncs);
    trial_record(trial, "wal_bytes", (double) store_pool_stat(backend, "wal_bytes"));
}

/* internals.c - measures what pinpool's public API does not show. */
#include "bench/contestants/internals_probe.h"
#include "bench/contestants/pinpool_part.h"
#include "bench/contestants/pool_settings.h"
#include "proc/backend.h"
#include "proc/inspect.h"

static void
measure_overhead(struct trial *trial)
{
    double pool_bytes = (double) trial->job.pool_pages * PAGE_BYTES;
    struct inspector *inspector;
    struct pool_info pool;

    require(inspect_open(trial->data_dir, &inspector));
    inspect_pool(inspector, &pool);
    inspect_close(inspector);
    trial_record(trial, "overhead_percent", 100 * (double) pool.overhead_bytes / pool_bytes);
    trial_record(trial, "overhead_bytes", (double) pool.overhead_bytes);
    trial_record(trial, "segment_bytes", (double) pool.segment_bytes);
}

static int
take_part(pp_backend *backend, int index, void *arg)
{
    struct trial *trial = arg;

    (void) index;
    if (trial->job.work == WORK_PROBE)
        probe_table(trial, &backend->pool.bufmgr);
    else
        measure_overhead(trial);
    return 0;
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    if (require(pp_run(trial->data_dir, pool_settings(trial), 1, take_part, trial)) > 0)
        trial_fail("the backend failed: see %s/pinpool.log", trial->data_dir);
    return 0;
}

/* pinpool.c - runs a pool for one trial, through whichever libpinpool.so the loader finds. */
#include "bench/contestants/pinpool_part.h"
#include "bench/contestants/pool_settings.h"

static void
work_on_open_file(struct part *part)
{
    enum work work = part->trial->job.work;

    require(pp_open(part->backend, part->trial->file, work == WORK_COUNT ? PP_POSTGRES : 0, &part->file));
    if (work == WORK_COUNT)
        table_count(part);
    else if (work == WORK_LIFE)
        life_measure(part);
    else if (work == WORK_HANDOVER)
        life_hand_over(part);
    else if (work == WORK_CHECKPOINT)
        trial_record(part->trial, "ns", pages_checkpoint(part));
    else
        pages_work(part);
    require(pp_close(part->file));
}

static int
take_part(pp_backend *backend, int index, void *arg)
{
    struct part part = *(struct part *) arg;
    const struct job *job = &part.trial->job;

    part.ready_ns = clock_ns();
    part.index = (unsigned) index;
    part.backend = backend;
    if (job->attached) {
        require(pp_detach(backend)); /* or the pool would count twice as many backends as there are */
        require(pp_attach(part.trial->data_dir, &part.backend));
    }
    if (work_is_calls(job->work))
        calls_take_part(&part);
    else
        work_on_open_file(&part);
    if (job->attached)
        require(pp_detach(part.backend));
    return 0;
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);
    struct part part = {.trial = trial, .launched_ns = clock_ns()};

    if (require(pp_run(trial->data_dir, pool_settings(trial), (int) trial->job.processes, take_part, &part)) >
        0)
        trial_fail("a backend failed: see %s/pinpool.log", trial->data_dir);
    return 0;
}

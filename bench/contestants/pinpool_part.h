/* pinpool_part.h - what the parts of the pinpool contestant share. It uses the public API only. */
#ifndef BENCH_CONTESTANTS_PINPOOL_PART_H
#define BENCH_CONTESTANTS_PINPOOL_PART_H

#include "bench/trial/work.h"

#include "pinpool.h"

/* One backend's part in a trial. */
struct part {
    struct trial *trial;
    unsigned index;
    pp_backend *backend;
    pp_file *file;
    uint64_t launched_ns, ready_ns; /* when pp_run was called, and when this backend began to run */
};

static inline int
require(int status)
{
    if (status < 0)
        trial_fail("%s", pp_errmsg());
    return status;
}

void pages_read(pp_file *file, uint32_t block);
void pages_work(struct part *part);
/* Loads and dirties the job's pages, and returns how many nanoseconds a checkpoint then took. */
double pages_checkpoint(struct part *part);
void calls_take_part(struct part *part);
void table_count(struct part *part);
void life_measure(struct part *part);
void life_hand_over(struct part *part);

#endif

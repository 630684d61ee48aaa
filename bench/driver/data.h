/* data.h - the files that trials work on. Each is made at its first use, and kept for later runs. */
#ifndef BENCH_DRIVER_DATA_H
#define BENCH_DRIVER_DATA_H

#include "bench/driver/arena.h"

/* Sets trial->file, and puts that file in or out of the OS cache, as the job asks. */
void data_prepare(const struct arena *arena, bool for_postgres, struct trial *trial);

#endif

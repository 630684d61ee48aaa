/* measure.h - runs a row's rounds. */
#ifndef BENCH_DRIVER_MEASURE_H
#define BENCH_DRIVER_MEASURE_H

#include "bench/driver/arena.h"

#include <jansson.h>

/* Puts the row into `results`, as results.h describes. False if a contestant failed. */
bool measure_row(const struct arena *arena, const struct row *row, json_t *results);

#endif

/* chart.h - the ratios as an SVG chart. */
#ifndef BENCH_DRIVER_CHART_H
#define BENCH_DRIVER_CHART_H

#include <jansson.h>

void chart_save(const json_t *results, const char *path);

#endif
